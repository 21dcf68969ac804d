"""Counters that a loop keeps by hand are computed from its own counter."""

import numpy as np
import pytest
from support.behaviour import assert_right_derivative, assert_same_behaviour

import plaingrad as pg
from plaingrad.primitives.control import For, carried

X = np.linspace(1.0, 2.0, 120)


def carried_ints(f, *args):
    loops = [node for node in pg.graph(f, *args).region.walk() if isinstance(node.primitive, For)]
    counted = (each for loop in loops for each in carried(loop) if each.param.type.dtype.kind == "i")
    return [each for each in counted if each.following.node.primitive.name not in ("maximum", "where")]


def strided(x, n):
    total, at = x[0], 30
    for _ in range(n):
        total += x[at] ** 2
        at -= 3
    return total * at


def packed_triangle(x, n):
    total, at = x[0], 0
    for i in range(n):
        for j in range(i):
            total += x[at] * x[j]
            at += 1
    return total * at


def box(x, n):
    total, at = x[0], 0
    for i in range(n):
        for _ in range(len(x) // 20):
            for _ in range(5):
                total += x[at] * x[i]
                at += 1
    return total * at


@pytest.mark.parametrize("backend", ["vm", "cpu"])
@pytest.mark.parametrize("f", [strided, packed_triangle, box])
def test_a_counter_is_not_carried(f, backend):
    assert not carried_ints(f, X, 3)
    assert_same_behaviour(f, *[(X, n) for n in (3, 0, 1, -2, 4, 15, 60)], backend=backend, raises=IndexError)


def test_the_gradient_tapes_no_counter():
    gradient = pg.grad(lambda x: packed_triangle(x, 9) ** 2)
    assert "push" not in [node.primitive.name for node in pg.graph(gradient, X).region.walk()]
    assert_right_derivative(lambda x: packed_triangle(x, 4) ** 2, X[:8])


def test_a_closed_form_wraps_around_as_the_additions_do():
    def f(step, n):
        at = np.int64(5)
        for i in range(n):
            at += step - np.int64(i) * (2**55 + 1)
        return at

    with np.errstate(over="ignore"):
        assert pg.jit(f, fallback="error")(np.int64(2**62 + 1), 200) == f(np.int64(2**62 + 1), 200)


def test_the_caller_sees_the_counter_as_it_was_at_an_exception():
    def f(state, x, n):
        for i in range(n):
            for _ in range(i):
                state["at"] += 1
                state["total"] += x[state["at"]]

    assert_same_behaviour(f, *[({"at": 0, "total": 0.0}, X, n) for n in (5, 30)], backend="cpu", raises=IndexError)
