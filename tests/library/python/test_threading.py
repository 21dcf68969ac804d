"""A lock that compiled code makes."""

import threading

import pytest

import plaingrad as pg


def test_it_is_left_out():
    def f(x):
        with threading.Lock():
            return 2 * x

    assert pg.jit(f, fallback="error", backend="vm")(1.0) == 2


@pytest.mark.filterwarnings("ignore::plaingrad.FallbackWarning")
def test_it_is_one_lock_wherever_python_sees_it():
    def f(x):
        lock = threading.Lock()
        with lock:
            thread = threading.Thread(target=seen.append, args=(lock,))
            thread.start()
            thread.join()
            return lock, seen[0].locked()

    seen = []
    lock, was_held = pg.jit(f, backend="vm")(1.0)
    assert lock is seen[0] and was_held and not lock.locked()
