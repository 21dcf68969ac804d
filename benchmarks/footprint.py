"""The time and the memory that a compiled call takes on one thread. Import this before plaingrad."""

import ctypes
import os
import time
import timeit

os.environ["PLAINGRAD_NUM_THREADS"] = "1"

from plaingrad.backends.cpu.runtime import arena
from plaingrad.backends.cpu.runtime.blocks import ARENA


def seconds(call):
    """The least processor time of many warm calls."""
    call()
    repeats = max(5, int(0.3 / timeit.timeit(call, number=1)))
    return min(timeit.repeat(call, timer=time.thread_time, number=1, repeat=repeats))


def peak_bytes(call):
    """All that a call takes from the system for its arrays and tapes, be it touched or only reserved."""
    acquire, empty, release = map(arena.MODULE.library.function, (arena.ACQUIRE, arena.EMPTY, arena.RELEASE))
    memory = acquire()
    empty(memory)
    release(memory)
    call()
    return ctypes.c_int64.from_address(memory + ARENA.offsets["held"]).value
