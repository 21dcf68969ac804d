"""The quotas of Linux control groups, v1 and v2: the tightest of this process's own group and its ancestors."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

PROCESS = Path("/proc/self")


def processors() -> float:
    """How many processors the process may keep busy, which is infinite if it has no quota."""
    quotas = [math.inf]
    for group in _groups("cpu"):
        text = _read(group / "cpu.max") or _read(group / "cpu.cfs_quota_us") + _read(group / "cpu.cfs_period_us")
        match text.split():
            case [quota, period] if quota.isdecimal() and period.isdecimal() and int(period):
                quotas.append(int(quota) / int(period))
    return min(quotas)


def memory_bytes() -> float:
    """How much memory the process may use before it is throttled or killed, which is infinite if it has no limit."""
    limits = []
    for group in _groups("memory"):
        limits += [_read(group / name).strip() for name in ("memory.max", "memory.high", "memory.limit_in_bytes")]
        # In v1, this also covers the ancestors that a container does not see.
        limits += re.findall(r"(?m)^hierarchical_memory_limit (\d+)", _read(group / "memory.stat"))
    return min((int(limit) for limit in limits if limit.isdecimal()), default=math.inf)


def _groups(controller: str) -> Iterator[Path]:
    """The folders of the groups that may hold a quota of this controller's."""
    for controllers, path in re.findall(r"(?m)^\d+:([^:\n]*):(.*)", _read(PROCESS / "cgroup")):
        if not controllers or controller in controllers.split(","):
            for root, mount_point in _mounts(controller if controllers else None):
                own = PurePosixPath(path)
                if own.is_relative_to(root) and ".." not in (inner := own.relative_to(root)).parts:
                    yield from (mount_point / part for part in (inner, *inner.parents))


def _mounts(controller: str | None) -> Iterator[tuple[str, Path]]:
    """For each mount of the controller's v1 hierarchy, or else of the v2 one: the group at its top, and its folder."""
    pattern = r"(?m)^\S+ \S+ \S+ (\S+) (\S+) .* - (cgroup2?) \S+ (\S+)"
    for root, mount_point, kind, options in re.findall(pattern, _read(PROCESS / "mountinfo")):
        if controller in options.split(",") if kind == "cgroup" else controller is None:
            yield _unescape(root), Path(_unescape(mount_point))


def _unescape(field: str) -> str:
    return re.sub(r"\\([0-7]{3})", lambda octal: chr(int(octal[1], 8)), field)


def _read(path: Path) -> str:
    try:
        return path.read_text(errors="surrogateescape")
    except OSError:
        return ""
