"""A function under `functools.cache` may be called on runtime values, and its cache stays the truth."""

import functools
import math

import numpy as np
import pytest
from support.behaviour import X, Y, assert_alike, assert_right_derivative, assert_same_behaviour

import plaingrad as pg


def test_a_size_may_depend_on_the_data():
    orders = functools.lru_cache(lambda n: np.arange(1.0, n + 1))

    def series(x):
        return np.sum(x[0] ** orders(int(3 + 4 * x[1])))

    assert_same_behaviour(series, (X,), (Y,))
    assert_right_derivative(series, X, Y)


def test_a_function_of_numbers_alone_is_inlined():
    wave = functools.cache(lambda t, n=2: (math.sin(np.pi * t) if t > 1 else t, n * t))
    assert_right_derivative(lambda x: wave(x[0])[0] * wave(x[1], n=3)[1], X, Y)


@pytest.mark.parametrize("transform", [lambda f: f, pg.value_and_grad])
def test_effects_writes_and_stale_results_are_those_of_python(transform, capsys):
    def history(compile):
        gain = 1.0
        table = functools.cache(lambda n: np.ones(n))
        scaled = functools.cache(lambda n: gain * n)
        noisy = functools.cache(lambda n: print(n) or n)

        def f(x):
            n = int(2 + x[0])
            table(n)[0] += 1
            return np.sum(table(n)) * x[1] + scaled(n) + noisy(n)

        compiled, results = compile(f), []
        for x in X, Y, X, X:
            results.append(compiled(x))
            gain += 1
            table(3)[1] *= 2
        return [r[0] if isinstance(r, tuple) else r for r in results], table(3), capsys.readouterr().out

    assert_alike(history(lambda f: pg.jit(transform(f), fallback="allow", backend="vm")), history(lambda f: f))
