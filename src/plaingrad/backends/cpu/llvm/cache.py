"""The disk cache of compiled code. Whatever is wrong with an entry or with the folder, the outcome is a miss.

An entry is a file named by its key, which holds a SHA-256 of the key and the payload, and then the payload.
"""

from __future__ import annotations

import hashlib
import os
import re
import stat
import tempfile
from contextlib import suppress
from functools import cache
from pathlib import Path

from plaingrad.backends.cpu.llvm import host

_DEFAULT_MEGABYTES = 256
_DIGEST_BYTES = hashlib.sha256().digest_size
_SHARDS = 16  # a write looks at one shard only, so that its cost stays small when the cache is full
_OUR_FILES = re.compile(r"[0-9a-f]{64}(\.\w+\.part)?")


def folder() -> Path:
    if chosen := os.environ.get("PLAINGRAD_CACHE_DIR"):
        return Path(chosen)
    import platformdirs

    # With no home folder, one version of platformdirs raises, and another leaves a "~" in the path.
    with suppress(RuntimeError, KeyError):
        if (usual := platformdirs.user_cache_path("plaingrad")).is_absolute():
            return usual
    raise FileNotFoundError("this user has no cache folder")


def capacity() -> int:
    """The most bytes that the folder holds. With none, it is neither read nor written."""
    setting = os.environ.get("PLAINGRAD_CACHE_MB") or str(_DEFAULT_MEGABYTES)
    if not setting.isdecimal():
        raise ValueError(f"PLAINGRAD_CACHE_MB must be a whole number, not {setting!r}")
    return int(setting) << 20


def key(*parts: str) -> str:
    """The key of what `parts` determine, for this processor and this version of LLVM."""
    digest = hashlib.sha256()
    for part in (_toolchain(), repr(host.cpu()), *parts):
        digest.update(hashlib.sha256(part.encode(errors="backslashreplace")).digest())
    return digest.hexdigest()


@cache
def _toolchain() -> str:
    """What stands between a text and its object: LLVM, and the way in which the linker drives it."""
    import llvmlite

    paths = [path for name in ("linker", "host") for path in sorted(Path(__file__).parent.glob(f"{name}.py*"))]
    driver = [hashlib.sha256(path.read_bytes()).hexdigest() for path in paths]
    return repr((llvmlite.__version__, host.llvm().llvm_version_info, host.llvm().get_process_triple(), driver))


def read(key: str) -> bytes | None:
    if not capacity():
        return None
    try:
        path = _shard(key) / key
        with open(path, "rb") as file:
            # Whoever may write to the root could have swapped the shard since it was checked.
            entry = file.read() if os.fstat(file.fileno()).st_uid == os.geteuid() else b""
    except OSError:
        return None
    payload = entry[_DIGEST_BYTES:]
    if entry[:_DIGEST_BYTES] != _digest(key, payload):
        return None
    with suppress(OSError):
        path.touch()  # eviction goes by the time of last use
    return payload


def write(key: str, payload: bytes) -> None:
    if not capacity():
        return
    with suppress(OSError):
        shard = _shard(key)
        descriptor, partial = tempfile.mkstemp(prefix=f"{key}.", suffix=".part", dir=shard)
        try:
            with open(descriptor, "wb") as file:
                file.write(_digest(key, payload) + payload)
            os.replace(partial, shard / key)
        finally:
            Path(partial).unlink(missing_ok=True)
        _evict(shard)


def _digest(key: str, payload: bytes) -> bytes:
    return hashlib.sha256(key.encode() + payload).digest()


def _shard(key: str) -> Path:
    """The folder for `key`. Its entries are run as code, so it is refused unless it is this user's alone."""
    root = folder()
    root.mkdir(mode=0o700, parents=True, exist_ok=True)
    status = root.stat()
    is_open = status.st_mode & stat.S_IWOTH and not status.st_mode & stat.S_ISVTX
    if is_open or status.st_uid not in (0, os.geteuid()):
        raise PermissionError(f"another user can replace what is in {root}")
    shard = root / key[0]
    shard.mkdir(mode=0o700, exist_ok=True)
    status = shard.lstat()
    if not stat.S_ISDIR(status.st_mode) or status.st_uid != os.geteuid() or status.st_mode & 0o022:
        raise PermissionError(f"{shard} is not private")
    return shard


def _evict(shard: Path) -> None:
    """Keep the most recently used files that fit. What a killed writer left behind ages out like the rest."""
    files = []
    for path in shard.iterdir():
        if _OUR_FILES.fullmatch(path.name):
            with suppress(FileNotFoundError):
                status = path.stat()
                files.append((status.st_mtime_ns, status.st_size, path))
    room = capacity() // _SHARDS
    for _, size, path in sorted(files, reverse=True):
        room -= size
        if room < 0:
            path.unlink(missing_ok=True)
