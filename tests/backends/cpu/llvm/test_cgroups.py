"""Threads and kept memory follow the quotas of control groups, here in trees that the tests lay out."""

import math
import os

import pytest
from support.native_code import run_python

from plaingrad.backends.cpu.llvm import cgroups, host

V2 = "30 20 0:26 {root} {top} rw,nosuid shared:4 - cgroup2 cgroup2 rw,nsdelegate"
V1 = """31 20 0:27 {root} {top}/cpu,cpuacct rw - cgroup cgroup rw,cpu,cpuacct
32 20 0:28 {root} {top}/cpuset rw - cgroup cgroup rw,cpuset
33 20 0:29 {root} {top}/memory rw master:9 - cgroup cgroup rw,memory"""
IN_V1 = "5:cpuset:/\n4:cpu,cpuacct:{0}\n3:memory:{0}\n0::/"
NO_LIMIT_IN_V1 = 2**63 - 4096


def v1_quota(group, quota):
    return {f"cpu,cpuacct/{group}/cpu.cfs_quota_us": quota, f"cpu,cpuacct/{group}/cpu.cfs_period_us": 100_000}


# The mounts, the group at their top, the process's groups, the files, and the processors and bytes that they allow.
TREES = {
    "v2 in a container": (V2, "/", "0::/", {"cpu.max": "150000 100000", "memory.max": 4096}, 1.5, 4096),
    "v2 with no quota": (V2, "/", "0::/a", {"a/cpu.max": "max 100000", "a/memory.max": "max"}, math.inf, math.inf),
    "v2 under a tighter ancestor": (
        V2, "/", "0::/a/b/c",
        {"a/cpu.max": "100 50", "a/b/c/cpu.max": "800 100", "a/b/memory.max": 500, "a/b/c/memory.max": 900}, 2, 500,
    ),
    "v2 beside a tighter group": (V2, "/", "0::/a", {"a/cpu.max": "3 1", "b/cpu.max": "1 1"}, 3, math.inf),
    "v2 throttled below its limit": (V2, "/", "0::/", {"memory.max": 900, "memory.high": 600}, math.inf, 600),
    "v2 outside its namespace": (V2, "/", "0::/../b", {"cpu.max": "1 1"}, math.inf, math.inf),
    "v1 with no quota": (
        V1, "/", IN_V1.format("/a"),
        {**v1_quota("a", -1), "memory/a/memory.limit_in_bytes": NO_LIMIT_IN_V1}, math.inf, NO_LIMIT_IN_V1,
    ),
    "v1 under a tighter ancestor": (
        V1, "/", IN_V1.format("/a/b"),
        {**v1_quota("a", 50_000), **v1_quota("a/b", -1), "memory/a/memory.limit_in_bytes": 700}, 0.5, 700,
    ),
    "v1 in a container": (
        V1, "/docker/x", IN_V1.format("/docker/x"),
        {**v1_quota(".", 200_000), "memory/memory.stat": "cache 1\nhierarchical_memory_limit 800"}, 2, 800,
    ),
    "damaged files": (V2, "/", "junk\n0::/", {"cpu.max": "1 0", "memory.max": "-"}, math.inf, math.inf),
    "no control groups": ("", "/", "", {}, math.inf, math.inf),
}  # fmt: skip


def lay_out(folder, mounts, root, groups, files):
    """Returns the folder that stands for /proc/self."""
    top = folder / "control groups"
    for name, contents in files.items():
        (top / name).parent.mkdir(parents=True, exist_ok=True)
        (top / name).write_text(f"{contents}\n")
    (folder / "mountinfo").write_text(mounts.format(root=root, top=str(top).replace(" ", r"\040")) + "\n")
    (folder / "cgroup").write_text(groups + "\n")
    return folder


@pytest.mark.parametrize("name", TREES)
def test_the_tightest_quota_holds(name, tmp_path, monkeypatch):
    *tree, processors, memory = TREES[name]
    monkeypatch.setattr(cgroups, "PROCESS", lay_out(tmp_path, *tree))
    assert (cgroups.processors(), cgroups.memory_bytes()) == (processors, memory)


def test_a_system_with_no_proc_has_no_quota(tmp_path, monkeypatch):
    monkeypatch.setattr(cgroups, "PROCESS", tmp_path / "missing")
    assert cgroups.processors() == cgroups.memory_bytes() == math.inf


@pytest.mark.parametrize(("quota", "setting", "threads"), [(20, "", 1), (250, "", 3), (9900, "", 8), (100, "5", 5)])
def test_threads_are_the_quota_rounded_up(quota, setting, threads, tmp_path, monkeypatch):
    monkeypatch.setattr(cgroups, "PROCESS", lay_out(tmp_path, V2, "/", "0::/", {"cpu.max": f"{quota} 100"}))
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(8), raising=False)
    monkeypatch.setattr(os, "cpu_count", lambda: 8)
    monkeypatch.setenv("PLAINGRAD_NUM_THREADS", setting)
    assert host.thread_count() == threads


def test_the_runtime_starts_within_the_quotas(tmp_path):
    process = lay_out(tmp_path, V2, "/", "0::/", {"cpu.max": "1 1", "memory.max": 800 << 20})
    script = f"""
        import ctypes, pathlib
        from plaingrad.backends.cpu.llvm import cgroups
        from plaingrad.backends.cpu.runtime import arena, pool
        cgroups.PROCESS = pathlib.Path({str(process)!r})
        print(pool.MODULE.function(pool.THREADS)(), ctypes.c_int64.from_address(arena.MODULE[arena.CAP]).value >> 20)
    """
    assert run_python(script, PLAINGRAD_NUM_THREADS="") == "1 100"
