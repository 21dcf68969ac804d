"""Scenarios for the thread pool. Each runs in a process of its own, which has four threads."""

import ctypes
import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor

from plaingrad.backends.cpu.llvm.builder import Prototype
from plaingrad.backends.cpu.llvm.types import I32, I64, PTR
from plaingrad.backends.cpu.llvm.values import Variable
from plaingrad.backends.cpu.runtime import pool, stack
from support.native_code import native

TASK = ctypes.CFUNCTYPE(ctypes.c_int32, ctypes.c_void_p, ctypes.c_int64, ctypes.c_int64)
POLL = ctypes.CFUNCTYPE(ctypes.c_int32, ctypes.c_void_p)


def parallel(task, chunks, poll=None):
    callback = TASK(lambda _, chunk, worker: task(chunk, worker) or 0)
    return pool.MODULE.function(pool.PARALLEL)(callback, None, chunks, poll and POLL(lambda _: poll()))


def on_every_thread(task, poll=None):
    barrier = threading.Barrier(4, timeout=30)

    def meet(chunk, worker):
        barrier.wait()
        return task(chunk, worker)

    return parallel(meet, 4, poll)


def all_threads_take_part():
    seen = {}
    on_every_thread(lambda chunk, worker: seen.update({worker: threading.get_ident()}))
    assert sorted(seen) == [0, 1, 2, 3] and len(set(seen.values())) == 4 and seen[0] == threading.get_ident()


def workers_start_when_needed_and_sleep_when_idle():
    before = len(os.listdir("/proc/self/task"))
    assert parallel(lambda *_: 0, 1) == parallel(lambda *_: 1, 0) == 0
    assert len(os.listdir("/proc/self/task")) == before
    all_threads_take_part()
    time.sleep(0.2)
    used = time.process_time()
    time.sleep(0.2)
    assert time.process_time() - used < 0.1
    all_threads_take_part()


def each_chunk_runs_once_under_contention():
    def count(f, counts, chunk, worker):
        Variable(I64, f.gep(I64, counts, chunk)).value += 1
        return 0

    @native(I32, PTR)
    def repeat(f, counts):
        with f.range(0, 20_000) as job:
            pool.parallel(f, f.module.define(pool.task_signature("count"), count), counts, job % 20 + 1)
        return 0

    tables = [(ctypes.c_int64 * 21)() for _ in range(4)]
    repeat(tables[0])
    with ThreadPoolExecutor(3) as threads:
        list(threads.map(repeat, tables[1:]))
    assert [list(table) for table in tables] == [list(range(20_000, -1, -1000))] * 4


def the_lowest_failure_wins_and_stops_the_job():
    ran, later_failed = [], threading.Event()

    def task(chunk, worker):
        ran.append(chunk)
        if chunk == 2:
            later_failed.wait(30)
            time.sleep(0.02)
        elif chunk > 2:
            later_failed.set()
        return chunk + 100 if chunk >= 2 else 0

    assert parallel(task, 1000) == 102
    assert len(ran) <= 6
    assert parallel(lambda *_: 0, 10) == 0


def a_nested_job_runs_serially():
    inner = []
    on_every_thread(lambda outer, _: parallel(lambda chunk, worker: inner.append((outer, chunk, worker)), 3))
    assert sorted(inner) == [(outer, chunk, 0) for outer in range(4) for chunk in range(3)]


def a_waiting_caller_polls():
    stop = threading.Event()
    assert on_every_thread(lambda _, worker: worker and not stop.wait(30), poll=lambda: stop.set() or 9) == 9


def a_child_forked_during_a_job_has_its_own_workers():
    started, forked = threading.Event(), threading.Event()
    job = threading.Thread(target=on_every_thread, args=(lambda *_: started.set() or not forked.wait(30),))
    job.start()
    started.wait(30)
    if (child := os.fork()) == 0:
        all_threads_take_part()
        return
    forked.set()
    job.join()
    assert os.waitpid(child, 0)[1] == 0
    all_threads_take_part()


def endless_recursion_stops_on_every_thread():

    signature = Prototype("descend", I64, (PTR,))

    def descend(f, limit):
        with f.if_(stack.is_exhausted(f, limit)):
            f.ret(0)
        return f.call(signature, limit) + 1

    depth = native(I64)(lambda f: f.call(f.module.define(signature, descend), stack.limit(f)))
    depths = []
    on_every_thread(lambda *_: depths.append(depth()))
    assert len(depths) == 4 and min(depths) > 50_000
    threading.stack_size(128 << 10)
    with ThreadPoolExecutor(1) as small:
        assert 100 < small.submit(depth).result() < 50_000


SCENARIOS = [
    workers_start_when_needed_and_sleep_when_idle,
    each_chunk_runs_once_under_contention,
    the_lowest_failure_wins_and_stops_the_job,
    a_nested_job_runs_serially,
    a_waiting_caller_polls,
    a_child_forked_during_a_job_has_its_own_workers,
    endless_recursion_stops_on_every_thread,
]
