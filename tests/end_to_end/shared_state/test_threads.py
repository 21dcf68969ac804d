"""Threads that share state with compiled code lose no write, where plain Python would lose none."""

import math
import queue
import threading
import time
import types
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support.scenarios import as_in_python

import plaingrad as pg


def in_threads(function, count=2):
    with ThreadPoolExecutor(count) as pool:
        return list(pool.map(function, range(count)))


@as_in_python
def test_strips_of_a_grid_exchange_their_edges_at_a_barrier(jit):
    u, barrier = np.zeros(12), threading.Barrier(2, timeout=60)
    u[0] = 1.0

    def relax(k):
        start = 1 + 5 * k
        for _ in range(8):
            new = 0.5 * (u[start - 1 : start + 4] + u[start + 1 : start + 6])
            barrier.wait()
            u[start : start + 5] = new
            barrier.wait()

    in_threads(jit(relax))
    return u


@as_in_python
def test_histogram_under_a_lock_counts_every_sample(jit):
    counts, lock, barrier = np.zeros(3, int), threading.Lock(), threading.Barrier(4, timeout=60)

    def fill(k):
        barrier.wait()
        for i in range(50):
            with lock:
                counts[(i + k) % 3] += 1

    in_threads(jit(fill), 4)
    return counts


@as_in_python
def test_work_is_claimed_once_with_acquire_and_release(jit):
    jobs, lock, done = types.SimpleNamespace(next=0), threading.Lock(), np.zeros(30)

    def work(_):
        while True:
            lock.acquire()
            mine = jobs.next
            jobs.next += 1
            lock.release()
            if mine >= 30:
                return
            done[mine] += math.sqrt(mine)

    in_threads(jit(work), 3)
    return jobs, done


@as_in_python
def test_chains_write_their_own_keys_attributes_and_columns(jit):
    table, pair = {0: 0.0, 1: 0.0}, types.SimpleNamespace(a=0.0, b=0.0)
    trace, barrier = np.zeros((20, 2)), threading.Barrier(2, timeout=60)

    def chain(k):
        x = 0.1 + k
        barrier.wait()
        for i in range(20):
            trace[i, k] = x = math.cos(x)
        table[k] = x
        if k:
            pair.a = x
        else:
            pair.b = x
        barrier.wait()

    in_threads(jit(chain))
    return table, pair, trace


@as_in_python
def test_threads_append_to_one_list(jit):
    found, barrier = [], threading.Barrier(2, timeout=60)

    def scan(k):
        barrier.wait()
        for i in range(k, 40, 2):
            if i % 3 == 0:
                found.append(i)
        barrier.wait()

    in_threads(jit(scan))
    return sorted(found)


@as_in_python
def test_pool_inside_the_function_fills_rows_that_it_then_reads(jit):
    def assemble(x):
        matrix = np.zeros((3, len(x)))
        x = x + 1

        def fill(i):
            matrix[i] = x**i

        with ThreadPoolExecutor(2) as pool:
            list(pool.map(fill, range(3)))
        return matrix @ x

    return jit(assemble)(np.arange(4.0))


@as_in_python
def test_server_thread_answers_in_a_shared_buffer(jit):
    buffer, requests = np.zeros(3), queue.Queue()

    def serve():
        while requests.get(timeout=60):
            buffer[:] = np.cos(buffer)
            requests.task_done()

    def iterate(count):
        for _ in range(count):
            buffer[0] += 0.25
            requests.put(True)
            requests.join()
        return buffer.sum()

    threading.Thread(target=serve, daemon=True).start()
    total = jit(iterate)(4)
    requests.put(False)
    return total, buffer


@as_in_python
def test_threads_take_turns_on_a_condition(jit):
    state, condition = {"turn": 0, "x": 1.0}, threading.Condition()

    def play(k):
        for _ in range(4):
            with condition:
                assert condition.wait_for(lambda: state["turn"] % 2 == k, 20)
                state["x"] = state["x"] * 0.5 + k
                state["turn"] += 1
                condition.notify_all()

    in_threads(jit(play))
    return state


@as_in_python
def test_thread_local_scratch_is_each_threads_own(jit):
    local, barrier = threading.local(), threading.Barrier(2, timeout=60)

    def work(k):
        local.scratch = np.full(3, k + 1.0)
        barrier.wait()
        local.scratch *= 2
        return local.scratch.sum()

    return in_threads(jit(work))


def by_attribute(control, flags, total):
    while not control.stop and total[0] < 1e12:
        total[0] = math.sin(total[0]) + total[0] + 2


def by_element(control, flags, total):
    for _ in range(10**12):
        total[0] = math.sin(total[0]) + total[0] + 2
        if flags[0] == 1:
            break


@pytest.mark.parametrize("spin", [by_attribute, by_element])
def test_a_loop_with_no_call_of_python_sees_a_flag_that_another_thread_sets(spin):
    control, flags, total = types.SimpleNamespace(stop=False), np.zeros(1), np.zeros(1)

    def stop_it_once_it_runs():
        while not total[0]:
            time.sleep(0.01)
        control.stop, flags[0] = True, 1

    threading.Thread(target=stop_it_once_it_runs, daemon=True).start()
    pg.jit(spin, fallback="error")(control, flags, total)
    assert 0 < total[0] < 1e11


def test_a_loop_that_sets_its_own_flag_stays_compiled():
    def run(state):
        while not state.done:
            state.steps += 1
            if state.steps > 5:
                state.done = True

    compiled, state = pg.jit(run), types.SimpleNamespace(done=False, steps=0)
    compiled(state)
    assert (state.steps, compiled.dispatcher.modes) == (6, [])
