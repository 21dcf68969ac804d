"""Custom rules and checkpoints under `vmap`, with the derivative taken outside it."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import plaingrad as pg

X = np.array([[0.5, -1.0, 2.0], [1.5, 3.0, 0.25]])
W = np.array([1.0, 2.0, 3.0])


@pg.custom_jvp
def rounded_product(x, w):
    return np.round(x) * w


@rounded_product.defjvp
def _(primals, tangents):
    (x, w), (dx, dw) = primals, tangents
    return rounded_product(x, w), (dx * w * x if x[1] > 0 else -dx) + x * dw


@pg.custom_vjp
def rounded_by_vjp(x, w):
    return np.round(x) * w


@pg.custom_vjp
def with_ragged_residuals(x, w):
    return np.round(x) * w


def backward(residuals, cotangent):
    x, w, *_ = residuals
    return cotangent * w * x if x[1] > 0 else -cotangent, x * cotangent


rounded_by_vjp.defvjp(lambda x, w: (rounded_by_vjp(x, w), (x, w)), backward)
with_ragged_residuals.defvjp(lambda x, w: (np.round(x) * w, (x, w, x[x > 0])), backward)


def on_vm(function):
    return pg.jit(function, backend="vm", fallback="error")


@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("mode", [pg.jacrev, pg.jacfwd])
@pytest.mark.parametrize("function", [rounded_product, rounded_by_vjp, with_ragged_residuals])
def test_the_rule_of_each_item_is_used(function, mode, axis):
    def total(x, w):
        return np.sum(pg.vmap(function, (axis, None))(x, w))

    dx, dw = on_vm(mode(total, (0, 1)))(np.moveaxis(X, 0, axis), W)
    assert_allclose(np.moveaxis(dx, axis, 0), [[-1, -1, -1], W * X[1]])
    assert_allclose(dw, X.sum(0))


def test_a_batched_rule_is_batched_and_differentiated_again():
    def total(x):
        return np.sum(pg.vmap(pg.vmap(lambda row: rounded_product(row, W)))(x))

    assert_allclose(pg.hvp(total)(X[None], np.ones((1, 2, 3))), [[[0, 0, 0], W]])


def test_a_rule_may_close_over_the_item():
    def scaled(x, gain):
        f = pg.custom_jvp(lambda x: x)
        f.defjvp(lambda primals, tangents: (primals[0], gain * tangents[0]))
        return f(x)

    assert on_vm(pg.grad(lambda x: np.sum(pg.vmap(scaled, (None, 0))(x, W))))(1.0) == W.sum()


def test_a_checkpoint_survives():
    def total(x):
        return np.sum(pg.vmap(pg.checkpoint(lambda row: np.sin(np.sin(row))))(x))

    assert "checkpoint" in str(pg.graph(total, X))
    assert_allclose(on_vm(pg.grad(total))(X), np.cos(np.sin(X)) * np.cos(X))
