"""Reverse rules that use the structure of their inputs agree with forward mode, which does not."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import plaingrad as pg

RNG = np.random.default_rng(0)


def on_vm(function):
    return pg.jit(function, backend="vm", fallback="error")


def assert_modes_agree(f, *points):
    """Points of several sizes make the sizes runtime values."""
    reverse, forward = on_vm(pg.grad(f)), on_vm(lambda x, v: pg.jvp(f, (x,), (v,))[1])
    for x in points:
        v = RNG.normal(size=x.shape)
        assert_allclose(np.sum(reverse(x) * v), forward(x, v), rtol=1e-9)


def positive_definite(*shape):
    a = RNG.normal(size=(*shape, shape[-1]))
    return a @ a.swapaxes(-1, -2) / shape[-1] + np.eye(shape[-1])


def of_factor(a):
    return np.sum(np.sin(np.linalg.cholesky(a) + 1))


def test_cholesky_goes_back_in_blocks():
    assert_modes_agree(of_factor, *map(positive_definite, (200, 288, 5, 1)))
    assert_modes_agree(of_factor, positive_definite(2, 193))
    assert "for(" in str(pg.graph(pg.grad(of_factor), positive_definite(200)))


def test_the_blocks_have_derivatives_too():
    assert_modes_agree(lambda a: np.sum(pg.grad(of_factor)(a) ** 2), positive_definite(200))


@pytest.mark.parametrize("gram", [lambda x: x @ x.T, lambda x: x.T @ x, np.cov, lambda x: np.cov(x, rowvar=False)])
def test_a_gram_matrix_takes_one_product(gram):
    def f(x):
        return np.sum(np.sin(np.cumsum(gram(x), axis=0)))

    assert_modes_agree(f, x := RNG.normal(size=(4, 7)))
    assert str(pg.graph(pg.grad(f), x)).count("scale_matmul") == 1


def test_a_transpose_that_is_held_constant_is_no_gram_matrix():
    assert_modes_agree(lambda x: np.sum(np.sin(np.cumsum(x @ pg.stop_gradient(x).T, 0))), RNG.normal(size=(4, 7)))
