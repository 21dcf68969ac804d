"""What stays compiled, what is given up, and what is kept alive. Work is counted in instructions, not timed."""

import collections
import gc
import math
import sys
import threading
import weakref

import numpy as np
import pytest

import plaingrad as pg

report = collections.deque(maxlen=0).append  # Only Python can call it, and it does nothing.


def count_events(function, event, is_counted):
    events = []

    def trace(frame, kind, _):
        frame.f_trace_opcodes = event == "opcode"
        if kind == event and is_counted(frame.f_code.co_filename):
            events.append(None)
        return trace if is_counted(frame.f_code.co_filename) else None

    before = sys.gettrace()
    sys.settrace(trace)
    try:
        function()
    finally:
        sys.settrace(before)
    return len(events)


def steps_run(function):
    return count_events(function, "opcode", __file__.__eq__)


def calls_of_the_compiler(function):
    return count_events(function, "call", lambda file: file.startswith(pg.__path__[0]))


def warm(function):
    compiled = pg.jit(function, fallback="allow")
    for _ in range(3):
        np.testing.assert_allclose(compiled(), function())
    return compiled


def rare_report():
    x = 0.0
    for i in range(20_000):
        x += math.sin(i)
        if i % 5000 == 0:
            report(x)
    return x


def rare_report_in_an_inner_loop():
    x = 0.0
    for i in range(5000):
        for j in range(4):
            x += i * j
            if j == 1 and i % 2000 == 7:
                report(x)
    return x


def rare_report_in_an_inner_while():
    x = 0.0
    for i in range(5000):
        k = 0
        while k < 4:
            k += 1
            x += k
            if i == 1000:
                report(x)
    return x


def long_loop_beside_python():
    results = {}
    for i in range(40):
        x = 0.0
        for j in range(500):
            x += math.sin(i * j)
        results[f"run {i}"] = x
    return list(results.values())


def checked(x):
    if x > 0.999999:
        report("large")
    return x * x


def helper_that_reports():
    s = 0.0
    for i in range(20_000):
        s += checked(math.sin(i))
    return s


def trajectory():
    x, out = np.ones(2), []
    for i in range(20_000):
        x = 0.999 * x + 0.1
        out.append(x.copy())
        if i % 2000 == 0:
            report(len(out))
    return out


def sampling_until_enough():
    x, samples = 0.0, []
    while len(samples) < 10_000:
        x += 0.1
        if math.sin(x) > 0:
            samples.append(x)
            if len(samples) % 2000 == 0:
                report(x)
    return samples


class Simulation:
    def __init__(self):
        self.x, self.history = 1.0, []

    def step(self, i):
        self.x = 0.999 * self.x + math.sin(i)
        self.history.append((i, self.x))


def history_in_an_object():
    simulation = Simulation()
    for i in range(20_000):
        simulation.step(i)
        if i % 2000 == 0:
            report(simulation.history[-1])
    return simulation.history


@pytest.mark.parametrize(
    "function",
    [
        rare_report,
        rare_report_in_an_inner_loop,
        rare_report_in_an_inner_while,
        long_loop_beside_python,
        helper_that_reports,
        trajectory,
        sampling_until_enough,
        history_in_an_object,
    ],
)
def test_a_hot_loop_stays_compiled_and_is_not_compiled_again(function):
    compiled = warm(function)
    compiles = compiled.cache_info().misses
    assert steps_run(compiled) < steps_run(function) / 20
    assert compiled.cache_info().misses == compiles <= 6


def inserted(tree, key):
    if tree is None:
        return [key, None, None]
    side = 1 if key < tree[0] else 2
    tree[side] = inserted(tree[side], key)
    return tree


KEYS = [str(i * 7919 % 1009) for i in range(500)]


def builds_a_tree():
    tree = None
    for key in iter(KEYS):
        report(key)
        tree = inserted(tree, key)
    return len(tree)


def counts_words():
    seen = set()
    for key in KEYS:
        word = key.center(5)
        seen.add(word)
    return len(seen)


@pytest.mark.parametrize("function", [builds_a_tree, counts_words])
def test_what_gains_nothing_is_left_to_python_as_it_was(function):
    compiled = warm(function)
    compiled()
    assert calls_of_the_compiler(compiled) < 20


def test_a_first_call_sheds_its_points_while_it_runs():
    def function(keys):
        seen = set()
        for key in keys:
            word = key.center(5)
            seen.add(word)
            seen.discard(key)

    compiled, keys = pg.jit(function, fallback="allow"), lambda: map(str, range(10_000))
    assert steps_run(lambda: compiled(keys())) < 2 * steps_run(lambda: function(keys()))


def test_neither_arguments_nor_a_dropped_function_are_kept_alive():
    def make(table):
        def function(a):
            s = 0.0
            for i in range(100):
                s += table[i] * a[i]
                if i == 5:
                    report(s)
            return s

        return function

    table, argument = np.ones(100), np.ones(100)
    compiled, alive = pg.jit(make(table), fallback="allow"), [weakref.ref(table), weakref.ref(argument)]
    assert compiled(argument) == 100
    del table, argument
    gc.collect()
    assert alive[1]() is None
    del compiled
    gc.collect()
    assert alive[0]() is None


def test_threads_share_one_function():
    compiled, results = pg.jit(rare_report_in_an_inner_loop, fallback="allow"), []
    threads = [threading.Thread(target=lambda: results.extend(compiled() for _ in range(3))) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert results == 12 * [rare_report_in_an_inner_loop()]


def test_a_line_is_warned_of_once_refused_each_time_and_explained():
    line = rare_report_in_an_inner_loop.__code__.co_firstlineno + 6
    compiled = pg.jit(rare_report_in_an_inner_loop)
    with pytest.warns(pg.FallbackWarning) as warned:
        compiled(), compiled()
    assert [warning.lineno for warning in warned] == [line]
    strict = pg.jit(rare_report_in_an_inner_loop, fallback="error")
    for _ in range(2):
        with pytest.raises(pg.FallbackError, match=f":{line}:"):
            strict()
    assert [site.line for site in pg.explain(rare_report_in_an_inner_loop).fallbacks] == [line]
