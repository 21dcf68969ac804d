"""Derivatives that call Python, on threads that share outer state."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import plaingrad as pg

nap = pg.opaque(lambda: time.sleep(0.001))


def gradient_of(loss):
    return pg.jit(pg.grad(loss), fallback="allow", backend="vm")


@pytest.mark.parametrize("make", [lambda: np.zeros(4), lambda: [0] * 4, lambda: dict.fromkeys(range(4), 0)])
def test_threads_that_write_separate_items_keep_them_all(make):
    counts = make()

    def loss(x, i):
        for _ in range(5):
            counts[i] += 1
            nap()
        return x * x

    gradient = gradient_of(loss)
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda i: [gradient(3.0, i) for _ in range(4)], range(4)))
    assert found == [[6.0] * 4] * 4
    assert [counts[i] for i in range(4)] == [20] * 4


def while_another_thread_repeats(step, action):
    """The result of the action, and the number of steps."""
    done = threading.Event()

    def repeat():
        count = 0
        while not done.wait(0.0003):
            step()
            count += 1
        return count

    with ThreadPoolExecutor(1) as pool:
        steps = pool.submit(repeat)
        try:
            result = action()
        finally:
            done.set()
    return result, steps.result()


def test_a_counter_under_a_lock_is_shared_with_plain_python():
    lock, state = threading.Lock(), {"count": 0}

    def count():
        with lock:
            state["count"] += 1

    def loss(x):
        count()
        nap()
        return x * x

    gradient = gradient_of(loss)
    found, steps = while_another_thread_repeats(count, lambda: [gradient(3.0) for _ in range(10)])
    assert found == [6.0] * 10
    assert state["count"] == steps + 10


def test_what_another_thread_writes_beside_a_setting_is_kept():
    state = {"ticks": 0, "scale": 2.0}

    def tick():
        state["ticks"] += 1

    def loss(x):
        for _ in range(20):
            nap()
        return state["scale"] * x

    found, steps = while_another_thread_repeats(tick, lambda: gradient_of(loss)(3.0))
    assert (found, state["ticks"]) == (2.0, steps)


def test_an_object_that_holds_its_own_lock_counts_every_call():
    class Model:
        def __init__(self):
            self.lock, self.calls, self.data = threading.Lock(), 0, np.arange(3.0)

        def loss(self, x):
            with self.lock:
                self.calls += 1
            return x * self.data.sum()

    gradient = gradient_of((model := Model()).loss)
    assert gradient(1.0) == 3
    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(gradient, np.ones(40))) == {3}
    assert model.calls == 41


def test_a_refusal_in_mid_call_releases_the_lock():
    lock, halve = threading.Lock(), pg.opaque(lambda x: x / 2)

    def loss(x):
        with lock:
            return halve(x)

    with pytest.raises(pg.DifferentiationError):
        gradient_of(loss)(1.0)
    assert not lock.locked()
