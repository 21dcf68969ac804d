"""Whatever is wrong with an entry of the disk cache or with its folder, the outcome is a miss."""

import os
import signal
import stat

import pytest
from support.native_code import native, run_python

from plaingrad.backends.cpu.llvm import cache, linker
from plaingrad.backends.cpu.llvm.types import I64

KEY = "a" * 64


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("PLAINGRAD_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


def entries(folder):
    return sorted(folder.glob("*/*"))


def answer(number=42, level=0):
    return native(I64, level=level)(lambda f: number)()


def test_a_hit_compiles_nothing(monkeypatch):
    answer()
    monkeypatch.delattr(linker, "_optimised")
    assert answer() == 42


def test_the_text_the_options_and_the_cpu_are_in_the_key(folder, monkeypatch):
    assert [answer(), answer(43), answer(level=2), answer()] == [42, 43, 42, 42]
    assert len(entries(folder)) == 3
    assert cache.key("ab", "c") != cache.key("a", "bc")
    before = cache.key("text")
    monkeypatch.setenv("PLAINGRAD_CPU", "generic")
    assert cache.key("text") != before


def test_every_flipped_bit_and_every_truncation_is_a_miss(folder):
    cache.write(KEY, b"payload")
    [path] = entries(folder)
    good = path.read_bytes()
    flips = [(int.from_bytes(good) ^ (1 << bit)).to_bytes(len(good)) for bit in range(8 * len(good))]
    for damaged in flips + [good[:length] for length in range(len(good))]:
        path.write_bytes(damaged)
        assert cache.read(KEY) is None


def test_a_damaged_entry_is_compiled_again_and_replaced(folder):
    answer()
    [path] = entries(folder)
    good = path.read_bytes()
    path.write_bytes(good[:-100])
    assert answer() == 42
    assert path.read_bytes() == good


def test_an_entry_under_another_name_is_a_miss(folder):
    cache.write(KEY, b"payload")
    [path] = entries(folder)
    path.rename(path.with_name("a" * 63 + "b"))
    assert cache.read("a" * 63 + "b") is None


def test_a_folder_that_cannot_be_made_costs_a_compile(folder):
    folder.write_text("a file is in the way")
    assert answer() == 42


def test_a_read_only_folder_still_serves(folder):
    answer()
    for path in [*folder.iterdir(), folder]:
        path.chmod(0o500)
    assert [answer(), answer(43)] == [42, 43]


def write_past_a_size_limit(on_signal):
    return run_python(f"""
        import os, resource, signal
        from plaingrad.backends.cpu.llvm import cache
        if (child := os.fork()) == 0:
            signal.signal(signal.SIGXFSZ, signal.{on_signal})
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
            cache.write("{KEY}", bytes(5000))
            os._exit(0)
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
    """)


def test_a_full_disk_leaves_nothing_behind(folder):
    assert write_past_a_size_limit("SIG_IGN") == "0"
    assert entries(folder) == []


def test_a_kill_in_mid_write_leaves_the_old_entry():
    cache.write(KEY, b"old")
    assert int(write_past_a_size_limit("SIG_DFL")) == -signal.SIGXFSZ
    assert cache.read(KEY) == b"old"


def test_two_processes_writing_one_entry_always_read_a_whole_one():
    script = f"""
        import os
        from plaingrad.backends.cpu.llvm import cache
        payloads = [b"a" * 50_000, b"b" * 90_000]
        child = os.fork()
        for _ in range(100):
            cache.write("{KEY}", payloads[child == 0])
            assert cache.read("{KEY}") in payloads
        if child:
            print(os.waitpid(child, 0)[1])
    """
    assert run_python(script) == "0"


def test_the_least_recently_used_entries_go_first(folder, monkeypatch):
    monkeypatch.setattr(cache, "capacity", lambda: 16 * 2500)
    used, unused, new = ("a" * 63 + digit for digit in "012")
    for time, key in enumerate([used, unused]):
        cache.write(key, bytes(1000))
        os.utime(folder / "a" / key, (time, time))
    (folder / "a" / "notes.txt").write_bytes(bytes(9000))
    cache.read(used)
    cache.write(new, bytes(1000))
    assert [path.name for path in entries(folder)] == [used, new, "notes.txt"]


def test_the_folder_is_private(folder):
    cache.write(KEY, b"payload")
    assert [stat.S_IMODE(path.stat().st_mode) for path in (folder, folder / "a", *entries(folder))] == [
        0o700,
        0o700,
        0o600,
    ]


@pytest.mark.parametrize("part", [".", "a"])
def test_a_folder_that_anyone_can_write_is_not_trusted(folder, part):
    cache.write(KEY, b"payload")
    (folder / part).chmod(0o777)
    assert cache.read(KEY) is None
