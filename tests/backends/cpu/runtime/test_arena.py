"""Arenas give aligned blocks that keep their contents, and hold no more than their cap."""

import ctypes
import resource
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest
from support.native_code import native, run_python

from plaingrad.backends.cpu.llvm.types import I64, PTR, VOID
from plaingrad.backends.cpu.runtime import arena
from plaingrad.backends.cpu.runtime.blocks import ARENA


@pytest.fixture(scope="module")
def c():
    return SimpleNamespace(
        acquire=native(PTR)(arena.acquire),
        release=native(VOID, PTR)(arena.release),
        for_worker=native(PTR, PTR, I64)(arena.for_worker),
        alloc=native(PTR, PTR, I64)(arena.alloc),
        free=native(VOID, PTR)(arena.free),
        grow=native(PTR, PTR, PTR, I64, I64)(arena.grow),
        capacity=native(I64, PTR)(arena.capacity),
    )


@pytest.fixture
def cap():
    cell = ctypes.c_int64.from_address(arena.MODULE.library[arena.CAP])
    before = cell.value
    yield cell
    cell.value = before


@pytest.fixture
def memory(c, cap):
    """An arena that holds nothing."""
    before, cap.value = cap.value, 0
    c.release(c.acquire())
    cap.value = before
    memory = c.acquire()
    assert held(memory) == 0
    yield memory
    c.release(memory)


def held(memory):
    return ctypes.c_int64.from_address(memory + ARENA.offsets["held"]).value


def view(block, size):
    return np.frombuffer((ctypes.c_char * size).from_address(block), np.uint8)


def next_call(c, memory):
    c.release(memory)
    assert c.acquire() == memory


def test_blocks_are_aligned_and_waste_at_most_a_quarter(c, memory):
    for size in [*range(0, 700, 7), *(2**power + step for power in range(8, 25) for step in (-1, 0, 1))]:
        block = c.alloc(memory, size)
        assert block % 64 == 0
        assert size <= c.capacity(block) <= max(64, 1.25 * size)
        c.free(block)
        assert c.alloc(memory, size) == block


def test_live_blocks_keep_their_contents_through_any_use(c, memory, cap):
    rng, live = np.random.default_rng(0), []
    cap.value = 4 << 20
    for step in range(3000):
        size, action = int(2 ** rng.uniform(0, 20)), rng.integers(4)
        block, used, mark = live.pop(rng.integers(len(live))) if live and action >= 1 else (None, 0, 0)
        if action == 1 or (action == 2 and block):
            size = max(size, used)
            block = c.grow(memory, block, used, size)
        assert not used or (view(block, used) == mark).all()
        if action == 3:
            c.free(block)
            continue
        block = block or c.alloc(memory, size)
        assert block % 64 == 0 and c.capacity(block) >= size
        view(block, size)[:] = step % 251
        live.append((block, size, step % 251))
        if step % 500 == 0:
            live.clear()
            next_call(c, memory)


def test_a_release_frees_what_a_failed_call_left(c, memory):
    def fail():
        blocks = [c.alloc(c.for_worker(memory, worker), size) for worker in (0, 1, 5) for size in (8, 8, 1 << 20)]
        next_call(c, memory)
        return blocks

    first = fail()
    assert len(set(first)) == 9
    assert fail() == first


def test_an_idle_arena_keeps_no_more_than_its_cap(c, memory, cap):
    cap.value = 3 << 20
    worker = c.for_worker(memory, 1)
    for each in [memory, worker] * 5:
        c.alloc(each, 1 << 20)
    next_call(c, memory)
    assert 0 < held(memory) + held(worker) <= cap.value


def test_blocks_of_growing_sizes_do_not_pile_up_past_the_cap(c, memory, cap):
    cap.value = 4 << 20
    for size in range(1 << 18, 3 << 20, 1 << 17):
        c.free(c.alloc(memory, size))
        assert held(memory) <= cap.value + 8192


def test_blocks_that_a_call_uses_in_turn_stay_although_it_is_over_the_cap(c, memory, cap):
    cap.value = 1 << 20
    c.alloc(memory, 4 << 20)
    sizes = []
    for _ in range(3):
        c.free(c.alloc(memory, 1 << 16))
        sizes.append(held(memory))
        c.free(c.grow(memory, None, 0, 4 << 20))
    assert sizes[-1] == held(memory)
    next_call(c, memory)
    assert held(memory) <= cap.value


def record_tapes(c, memory, sizes):
    """The addresses that each tape had past its first pages."""
    tapes, seen = [None] * len(sizes), [set() for _ in sizes]
    for shift in range(16, -1, -1):
        for i, size in enumerate(sizes):
            tapes[i] = c.grow(memory, tapes[i], size >> shift + 1, size >> shift)
            ctypes.memset(tapes[i], 1, size >> shift)
            if size >> shift >= 4096:
                seen[i].add(tapes[i])
    for tape in tapes:
        c.free(tape)
    return seen


def test_a_growing_tape_leaves_no_dead_blocks(c, memory):
    record_tapes(c, memory, [32 << 20])
    assert held(memory) < 33 << 20


def test_a_warm_call_finds_its_tapes_again(c, memory):
    sizes = [1 << 20, 16 << 20, 64 << 10]
    record_tapes(c, memory, sizes)
    for _ in range(2):
        next_call(c, memory)
        before = held(memory), resource.getrusage(resource.RUSAGE_SELF).ru_minflt
        assert [len(addresses) for addresses in record_tapes(c, memory, sizes)] == [1, 1, 1]
        assert held(memory) == before[0]
        assert resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before[1] < 100


@pytest.mark.parametrize("size", [1 << 55, 1 << 62, -1, -(1 << 63)])
def test_too_much_gives_null_and_harms_nothing(c, memory, size):
    assert c.alloc(memory, size) is None
    assert c.grow(memory, None, 0, size) is None
    for length in 100, 10_000, 1 << 20:
        tape = c.grow(memory, None, 0, length)
        view(tape, length)[:] = 7
        assert c.grow(memory, tape, length, size) is None
        assert (view(tape, length) == 7).all()
        c.free(tape)


def test_idle_blocks_make_way_under_a_memory_limit():
    script = """
        import resource
        from support.native_code import native
        from plaingrad.backends.cpu.llvm.types import I64, PTR
        from plaingrad.backends.cpu.runtime import arena

        @native(PTR, I64)
        def call(f, size):
            memory = arena.acquire(f)
            block = arena.alloc(f, memory, size)
            arena.release(f, memory)
            return block

        used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used + (100 << 20),) * 2)
        print([call(megabytes << 20) is not None for megabytes in (64, 80, 200, 64)])
    """
    assert run_python(script) == "[True, True, False, True]"


@pytest.mark.parametrize("size", [1 << 15, 1 << 20])
def test_large_blocks_differ_in_their_low_address_bits(c, memory, size):
    offsets = sorted(c.alloc(memory, size) % 4096 for _ in range(8))
    assert np.diff(offsets).min() >= 256


def test_concurrent_calls_never_share_an_arena():
    @native(I64, I64)
    def clashes(f, mark):
        count = f.variable(I64, 0)
        with f.range(0, 20_000):
            memory = arena.acquire(f)
            block = arena.alloc(f, memory, 8)
            f.store(mark, block)
            arena.free(f, arena.alloc(f, memory, 8))
            count.value += f.cast("zext", f.load(I64, block).ne(mark), I64)
            arena.release(f, memory)
        return count.value

    with ThreadPoolExecutor(8) as threads:
        assert sum(threads.map(clashes, range(8))) == 0
