"""Rough handling, each piece of which needs a process of its own. Every one ends with calls that must still work."""

import multiprocessing
import os
import resource
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from inspect import CO_GENERATOR

import numpy as np
import pytest
from numpy.testing import assert_allclose

import plaingrad as pg

LARGE = np.linspace(0.0, 1.0, 300_000)  # Enough for the thread pool.
SCENARIOS = []


def scenario(function):
    SCENARIOS.append(function.__name__)
    return function


def waves(x):
    return np.sum(np.sin(x) * np.exp(x))


GRADIENT = pg.grad(waves)


def still_works(scale=1.5):
    """A warm function that uses the pool, and a function that no process has compiled."""
    assert_allclose(GRADIENT(LARGE), (np.sin(LARGE) + np.cos(LARGE)) * np.exp(LARGE))
    assert pg.jit(lambda x, scale: x * scale, static_argnums=1)(2.0, scale) == 2 * scale
    return True


def in_the_background(work):
    """Start a thread that repeats `work` for as long as the process lives."""
    started = threading.Event()

    def repeat():
        for iteration in range(sys.maxsize):
            work(iteration)
            started.set()

    threading.Thread(target=repeat, daemon=True).start()
    started.wait()


@scenario
def eight_threads_call_and_compile():
    shared, start = pg.jit(waves), threading.Barrier(8)

    def work(number):
        start.wait()
        for iteration in range(20):
            assert_allclose(shared(LARGE + number), waves(LARGE + number))
            assert_allclose(pg.grad(lambda x: number * x**3)(float(iteration)), 3 * number * iteration**2)
        return still_works(float(number))

    sys.setswitchinterval(1e-4)
    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(work, range(8)))
    assert shared.cache_info().misses == 1
    assert sys.getrecursionlimit() == 1000


@scenario
def fork_pools_after_and_during_use():
    context = multiprocessing.get_context("fork")
    still_works()
    with context.Pool(2) as pool:
        assert all(pool.map(still_works, [2.0, 3.0]))
    in_the_background(lambda _: GRADIENT(LARGE))
    in_the_background(lambda iteration: pg.jit(lambda n: n + 0.5, static_argnums=0)(iteration))
    with context.Pool(2, maxtasksperchild=1) as pool:
        assert all(pool.map(still_works, [4.0, 5.0, 6.0, 7.0], chunksize=1))


@scenario
def a_spawn_pool_during_use():
    in_the_background(lambda _: GRADIENT(LARGE))
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        assert_allclose(pool.map(GRADIENT, [LARGE])[0], GRADIENT(LARGE))


def halve_until_negative(x):
    while x >= 0.0:
        x = x / 2
    return x


def stir(x):
    while x[0] < 2.0:
        x = np.sin(x)
    return x


def descend(x):
    return x if x > 1.0 else np.sin(descend(x * 0.5)) + descend(x * 0.25)


def branch_for_ever(depth):
    return 1.0 if depth == 0 else np.sin(branch_for_ever(depth - 1)) + branch_for_ever(depth - 1)


def count(n):
    total = 0.0
    for i in range(n):
        total = np.sqrt(total + i)
    return total


def halve_each(x):
    result = np.zeros(len(x))
    for i in range(len(x)):
        result[i] = halve_until_negative(x[i])
    return result


def add_up(n):
    total = 0.0
    for i in range(n):
        total += np.sin(i)
    return total


def interrupt(function, *args):
    threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt):
        function(*args)


# Each function, with an argument for which it ends and one for which it does not.
ENDLESS = [
    (halve_until_negative, -1.0, 1.0),
    (count, 3, 2**62),
    (add_up, 3, 2**62),
    (halve_each, -1 - LARGE, np.r_[-1 - LARGE[1:], 1.0]),
    (stir, LARGE + 2, LARGE),
    (branch_for_ever, 2, 200),
    (pg.vmap(halve_until_negative), -1 - LARGE, np.r_[-1 - LARGE[1:], 1.0]),
    (pg.vmap(halve_until_negative), -1 - LARGE, LARGE),
]


@scenario
def ctrl_c_ends_endless_work():
    signal.signal(signal.SIGINT, signal.default_int_handler)
    for function, ending, endless in ENDLESS:
        compiled = pg.jit(function, fallback="error")
        expected = compiled(ending)
        interrupt(compiled, endless)
        assert np.array_equal(compiled(ending), expected) and compiled.cache_info().misses == 1


@scenario
def ctrl_c_at_any_point_of_a_compile():
    def f(x, n):
        for i in range(1, len(x)):
            x[i] += x[i - 1] * n
        return np.sum(x**2)

    def run_for(calls):
        """Interrupt a first call as Python starts its so-manyth function, and then call again."""
        compiled, left = pg.jit(pg.grad(f), static_argnums=1), iter(range(calls))

        def trace(frame, event, argument):
            # Python cannot protect clean-up code from an interrupt, and drops one that lands in a finaliser.
            is_clean_up = frame.f_code.co_name in ("__exit__", "__del__") or frame.f_code.co_flags & CO_GENERATOR
            if next(left, None) is None and not is_clean_up:
                raise KeyboardInterrupt

        sys.settrace(trace)
        try:
            compiled(np.ones(2), calls)
        except KeyboardInterrupt:
            pass
        finally:
            sys.settrace(None)
        with ThreadPoolExecutor(1) as other:  # It would wait for ever on a lock that was left held.
            assert list(other.submit(compiled, np.ones(2), 1).result()) == [6.0, 4.0]
        assert list(compiled(np.ones(2), 1)) == [6.0, 4.0]
        return next(left, None) is not None

    run_for(sys.maxsize)
    calls = 10
    while not run_for(calls):
        calls = calls * 3 // 2


@scenario
def endless_recursion_on_any_thread():
    def overflow(function, argument):
        with pytest.raises(RecursionError):
            function(argument)

    compiled = pg.jit(descend, fallback="error")
    overflow(compiled, 0.5)
    overflow(pg.grad(descend), 0.5)
    overflow(pg.vmap(descend), LARGE)
    threading.stack_size(256 << 10)
    with ThreadPoolExecutor(1) as small:
        small.submit(overflow, compiled, 0.5).result()
    assert compiled(2.0) == 2.0


def chaos(x, n):
    for _ in range(n):
        x = 3.9 * x * (1 - x)
    return x


def hoard(n):
    items = []
    for i in range(n):
        items.append(np.full(100, i))
    return np.sum(np.array(items)[::7])


@scenario
def too_much_memory_under_a_cap():
    os.environ["PLAINGRAD_TAPE_MB"] = "inf"
    cases = [
        (pg.jit(lambda n: np.arange(n) * 2.0, fallback="error"), 5, 2**28),
        (pg.jit(lambda n: np.ones((n, n, n)), fallback="error"), 2, 2**19),
        (pg.jit(lambda n: pg.grad(chaos)(0.3, n), fallback="error"), 5, 2**40),
        (pg.jit(hoard, fallback="error"), 5, 2**40),
    ]
    expected = [compiled(small) for compiled, small, _ in cases]
    still_works()
    with open("/proc/self/statm") as sizes:
        cap = int(sizes.read().split()[0]) * resource.getpagesize() + (200 << 20)
    resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
    for (compiled, small, huge), result in zip(cases, expected):
        with pytest.raises(MemoryError):
            compiled(huge)
        assert np.array_equal(compiled(small), result)
    assert np.ones(100 << 20, np.int8).all()  # What the failed calls took is free again.


def run(name):
    globals()[name]()
    print("passed" if still_works() else "failed")
