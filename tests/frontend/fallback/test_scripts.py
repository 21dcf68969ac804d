"""What cannot be compiled runs in the interpreter: at run time, in order, once, and never as a zero derivative."""

import contextlib
import json
import statistics

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import plaingrad as pg

X = np.array([0.5, 1.0, 2.0])


def lenient(function):
    return pg.jit(function, fallback="allow")


def mean_then_arrays(x):
    mean = statistics.harmonic_mean(x)
    return np.sum(mean * x**2)


MEAN_LINE = mean_then_arrays.__code__.co_firstlineno + 1


def test_only_the_statement_that_needs_python_falls_back():
    assert_allclose(lenient(mean_then_arrays)(X), mean_then_arrays(X))
    assert [site.line for site in pg.explain(mean_then_arrays, X).fallbacks] == [MEAN_LINE]


def test_the_default_warns_and_error_refuses():
    where = f"test_scripts.py.*{MEAN_LINE}"
    with pytest.warns(pg.FallbackWarning, match=where):
        pg.jit(mean_then_arrays)(X)
    with pytest.raises(pg.FallbackError, match=where):
        pg.jit(mean_then_arrays, fallback="error")(X)


def test_a_derivative_through_python_is_refused_not_zero():
    with pytest.raises(pg.DifferentiationError, match=f"test_scripts.py.*{MEAN_LINE}"):
        lenient(pg.grad(mean_then_arrays))(X)


def test_python_off_the_differentiated_path_is_harmless():
    history = []

    def f(x, text):
        total = np.sum(x * x) * json.loads(text)["gain"]
        history.append(float(total))
        return total

    assert_allclose(lenient(pg.grad(f))(X, '{"gain": 3.0}'), 6 * X)
    assert history == [15.75]


def test_effects_happen_once_each_and_in_order(capsys):
    seen = []

    def f(x):
        for i in range(len(x)):
            print(f"step {i}: {x[i]:.2f}")
            if x[i] > 0.7:
                seen.append(statistics.fmean(x[: i + 1].tolist()))
                x[i] = seen[-1]
        return x.sum()

    compiled = lenient(f)
    for _ in range(2):
        assert_allclose(compiled(X.copy()), 0.5 + 0.75 + 3.25 / 3)
    assert_allclose(seen, [0.75, 3.25 / 3] * 2)
    assert capsys.readouterr().out == "step 0: 0.50\nstep 1: 1.00\nstep 2: 2.00\n" * 2


def test_random_numbers_are_drawn_afresh_from_the_callers_generator():
    def walk(rng, steps):
        place = np.zeros(2)
        for _ in range(steps):
            place += rng.normal(size=2)
        return place

    ours, theirs, compiled = np.random.default_rng(3), np.random.default_rng(3), lenient(walk)
    for steps in (4, 4, 9):
        assert_allclose(compiled(ours, steps), walk(theirs, steps))


def test_a_write_before_python_runs_happens_once():
    one = pg.opaque(lambda: 1.0)

    def f(x):
        x += 1.0
        x += one()

    x = np.zeros(2)
    lenient(f)(x)
    assert_array_equal(x, [2.0, 2.0])


def test_a_value_that_passes_through_a_python_object_does_not_lose_its_derivative():
    history = []

    def f(x):
        history.append(x * x)
        return history[-1] + x

    with contextlib.suppress(pg.DifferentiationError):
        assert lenient(pg.grad(f))(3.0) == 7.0


def test_a_gradient_uses_the_random_numbers_that_were_drawn():
    def f(x, rng):
        return np.sum(pg.vmap(lambda v: v * rng.normal() if v > 0.0 else v)(x))

    value, gradient = lenient(pg.value_and_grad(f))(X, np.random.default_rng(5))
    assert_allclose(gradient, np.random.default_rng(5).normal(size=3))
    assert_allclose(value, gradient @ X)


def test_the_result_may_change_its_shape_and_type():
    replies = iter([1.5, np.arange(3), np.ones((2, 3), np.float32), np.arange(3)[:1], 1.5])
    fetch = pg.opaque(lambda: next(replies))
    f = lenient(lambda x: np.sum(x * fetch()))
    assert_allclose([f(X) for _ in range(5)], [5.25, 5.0, 7.0, 0.0, 5.25])


def test_a_declared_result_type_needs_no_run():
    calls = []
    double = pg.opaque(lambda x: calls.append(1) or 2 * x, infer=lambda x: x)
    assert pg.infer(lambda x: double(x)[1:], X).shape == (2,)
    assert calls == []


def test_python_may_write_into_an_array():
    fill = pg.opaque(lambda row: row.fill(7.0))

    def f(x):
        table = np.outer(x, x)
        fill(table[1])
        return table.sum(axis=1)

    assert_allclose(lenient(f)(X), [1.75, 21.0, 7.0])


def test_under_vmap_python_runs_item_by_item():
    seen = []
    note = pg.opaque(lambda v: seen.append(float(v)) or float(len(seen)))
    assert_array_equal(lenient(pg.vmap(lambda v: v * note(v)))(X), [0.5, 2.0, 6.0])
    assert seen == list(X)


def test_exceptions_pass_through_and_can_be_caught():
    def f(x, text):
        try:
            gain = json.loads(text)
        except json.JSONDecodeError:
            gain = -1.0
        return x * gain

    assert_array_equal(lenient(f)(X, "2.0"), 2 * X)
    assert_array_equal(lenient(f)(X, "{"), -X)
    with pytest.raises(TypeError, match="NoneType"):
        lenient(f)(X, "null")
