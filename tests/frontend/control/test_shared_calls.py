"""A long function is staged once and called, wherever nothing can tell that from inlining it."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from support.behaviour import X, Y, assert_right_derivative, assert_same_behaviour, in_a_loop

import plaingrad as pg
from plaingrad.frontend.control import shared_calls
from plaingrad.passes import inlining

TABLE = np.array([0.5, 1.5, 2.5])
gain = 1.0


@pytest.fixture(autouse=True)
def every_function_is_long(monkeypatch):
    monkeypatch.setattr(shared_calls, "LONG", 0)
    monkeypatch.setattr(shared_calls, "VERY_LONG", 0)
    monkeypatch.setattr(inlining, "MOST_GROWTH", 0)
    monkeypatch.setattr(inlining, "SHORT", 0)


def curve(t, power=2):
    if t < 0:
        raise ValueError("negative")
    return gain * np.sin(t) ** power * TABLE[1] if t > 1 else 0


def parts(v):
    return {"doubled": 2 * v, "sizes": np.array([2, 3]), "top": (np.max(v), "name")}


def same_or_less(v):
    return v if v[0] > 1 else v[1:]


def scale(v):
    v *= 2
    return v[0]


def is_table(v):
    return v is TABLE


def numbers(x):
    return curve(x[0]) + curve(x[1]) * curve(x[2], 3) + curve(curve(x[3]) + 1)


def containers(x):
    first, second = parts(x + 1), parts(x * x)
    first["doubled"][0] = second["top"][0]
    return np.sum(first["doubled"].reshape(second["sizes"])[1] * second["doubled"][:3]) + first["doubled"][0]


def aliases(x):
    a, b = x + 1, x * x
    same_or_less(a)[1] = 3.0
    same_or_less(b)[1] = 4.0
    return np.sum(a * b)


def writes(x):
    a, b = x + 1, x * x
    return scale(a) + scale(b) + np.sum(a * b)


def identities(x):
    return x[0] * (is_table(x[:3] + 1) + 2 * is_table(x[:3] + 2) + 4 * is_table(TABLE))


def outer_state(x):
    global gain
    before = curve(x[0] + 1) + curve(x[1] + 1)
    gain = 3.0
    after = curve(x[0] + 1)
    gain = 1.0
    return before * after


def caught(x):
    total = curve(x[0]) + curve(x[1])
    try:
        return total + curve(x[0] - 1)
    except ValueError:
        return total * x[1]


@pytest.mark.parametrize("function", [numbers, containers, aliases, writes, identities, outer_state, caught])
def test_sharing_changes_no_result(function):
    assert_same_behaviour(function, (X,), (Y,), (-X,), raises=ValueError)
    assert_right_derivative(function, X, Y)


def test_one_copy_is_differentiated_and_compiled():
    def thrice(x):
        return curve(x[0]) * curve(x[1]) * curve(x[2])

    assert str(pg.graph(thrice, X)).count("sin(%") == str(pg.graph(pg.grad(thrice), X)).count("cos(%") == 1
    assert_right_derivative(in_a_loop(numbers), X, Y, backend="cpu")


def test_a_function_that_ends_up_with_one_call_is_inlined():
    assert "call[" not in str(pg.graph(in_a_loop(lambda x: curve(x[0])), X))


@pytest.mark.parametrize(
    "transform",
    [
        pg.hessian,
        lambda f: lambda x: pg.vmap(pg.grad(f))(np.stack([x, x[::-1]])),
        lambda f: lambda x: pg.jet(f, (x,), ((x, x, x),))[1],
        lambda f: lambda x: pg.jacfwd(lambda x: f(x) * x, sparse=True)(x).toarray(),
    ],
)
def test_transforms_go_through_a_call(transform, monkeypatch):
    shared = pg.jit(transform(numbers), fallback="error", backend="vm")(X)
    monkeypatch.setattr(shared_calls, "LONG", np.inf)
    assert_allclose(shared, pg.jit(transform(numbers), fallback="error", backend="vm")(X))


def test_a_write_before_an_exception_is_kept():
    def note(t):
        if t < 1:
            TABLE[0] = t
            raise ValueError("small")
        return t

    with pytest.raises(ValueError, match="small"):
        pg.jit(lambda x: note(x[0]) + note(x[2]) + note(x[1]), fallback="error", backend="vm")(X)
    written, TABLE[0] = TABLE[0], 0.5
    assert written == X[1]


def test_a_kink_in_the_function_is_seen_from_a_comparison_outside_it():
    def decay(t):
        return np.exp(-abs(t))

    def sigmoid(t):
        return (1 if t >= 0 else decay(t)) / (1 + decay(t))

    assert pg.jit(pg.grad(sigmoid), backend="vm")(np.float64(0)) == pytest.approx(0.25)


def test_a_long_call_is_compiled_once_the_data_leads_to_it():
    def region(x):
        x[5] += 1
        return curve(x[1]) if sum(x[i] for i in range(3)) < 3.5 else x[0] ** 2

    for function in region, pg.grad(region):
        compiled = pg.jit(function, fallback="error", backend="vm")
        compiled(X.copy())
        assert compiled.cache_info().misses == 1
        compiled(y := Y.copy())
        assert (compiled.cache_info().misses, y[5]) == (2, Y[5] + 1)
    assert_right_derivative(region, X, Y)
    assert_right_derivative(region, Y, X)


def test_a_tie_is_not_hidden_by_a_call_that_is_left_out():
    def ratio(t):
        return np.expm1(t) / t

    def line(t):
        return abs(t) * 0.5 + t * 1.5

    assert pg.grad(lambda t: 1.0 if t == 0 else ratio(t))(np.float64(0)) == pytest.approx(0.5)
    assert pg.grad(lambda t: abs(t) if t >= 0 else line(t))(np.float64(0)) == pytest.approx(1.0)


def test_a_call_on_lists_like_its_callers_is_not_inlined_again():
    def settle(values):
        return np.cos(values[0]) if values[0] < 1 else settle([values[1] / 2, values[0] / 2])

    assert str(pg.graph(lambda x: settle([x[0], x[1]]), X)).count("cos(%") == 1
    assert_right_derivative(lambda x: settle([x[0], x[1]]), 3 * X, Y)
