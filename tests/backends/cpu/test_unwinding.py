"""Ctrl-C arrives soon, and leaves the caller's state as it was at the head of some iteration."""

import _thread
import signal
import threading
import time

import numpy as np
import pytest

import plaingrad as pg

PROGRAMS = []


@pytest.fixture(autouse=True)
def compiled_at_once(monkeypatch):
    monkeypatch.setenv("PLAINGRAD_EAGER", "1")


class Model:
    def __init__(self, size):
        self.x, self.steps, self.time, self.slot = np.zeros(size), 0, 0.0, 0


def program(function):
    """Each adds one to `time` and to the first element of `x`, `n` times."""
    PROGRAMS.append(function)
    return function


@program
def in_place(m, n):
    for _ in range(n):
        m.x += 1
        m.time += 1


@program
def rebinding(m, n):
    while m.time < n:
        m.x = np.sqrt((m.x + 1) ** 2)
        m.time += 1


@program
def inner_loop(m, n):
    for _ in range(n):
        for i in range(len(m.x)):
            m.x[i] = abs(m.x[i]) + 1
        m.time += 1
        m.steps += 1


@program
def long_inner_loop(m, n):
    for _ in range(min(n, 7)):
        for _ in range(n):
            m.x[0] = np.sqrt((m.x[0] + 1) ** 2)
            m.time += 1


@program
def promoted_sum(m, n):
    for _ in range(n):
        m.x[m.slot] += 1
        m.time = abs(m.time) + 1


@program
def loop_that_only_reads(m, n):
    m.x += 1
    m.time += 1
    y = 0.5
    for _ in range(n):
        y = np.cos(y)
    return y


@program
def callback(m, n):
    for _ in range(n):
        m.x = np.round(np.fft.irfft(np.fft.rfft(m.x), len(m.x))) + 1
        m.time += 1


@pytest.mark.parametrize("function", PROGRAMS, ids=lambda function: function.__name__)
@pytest.mark.parametrize(("backend", "size"), [("vm", 2), ("cpu", 4), ("cpu", 300_000)])
def test_progress_is_kept(function, backend, size):
    compiled = pg.jit(function, backend=backend, fallback="error")
    compiled(Model(size), 2), compiled(Model(size), 3)
    model, timer = Model(size), threading.Timer(0.3, _thread.interrupt_main)
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        start = time.monotonic()
        timer.start()
        with pytest.raises(KeyboardInterrupt):
            compiled(model, 10**13)
        assert time.monotonic() - start < 5
    finally:
        timer.cancel()
        signal.signal(signal.SIGINT, before)
    is_in_inner_loop = backend == "vm" and function is inner_loop and model.x[0] == model.time + 1
    assert (model.x[0] == model.time or is_in_inner_loop) and model.time > 0


def test_signal_that_comes_during_a_short_call_leaves_it_whole():
    def step(m):
        m.time += 1
        m.x[:] = np.floor(np.sin(m.x) / 4 + m.x + 1.5)

    compiled, model = pg.jit(step), Model(2000)
    compiled(model), compiled(model)
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        threading.Timer(0.05, _thread.interrupt_main).start()
        with pytest.raises(KeyboardInterrupt):
            while True:
                compiled(model)
    finally:
        signal.signal(signal.SIGINT, before)
    assert model.x[0] == model.time
