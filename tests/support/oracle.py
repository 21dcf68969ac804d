"""Checks of each transform against plain NumPy, for a function of a float array and other arguments.

Nothing here trusts a derivative of the compiler's until a difference of plain calls has backed it.
"""

import numpy as np
from numpy.testing import assert_allclose

import plaingrad as pg

BACKEND = "cpu"  # A test may patch this.


def native(function):
    return pg.jit(function, fallback="error", backend=BACKEND)


def direction(x):
    return np.random.default_rng(7).normal(size=x.shape) * np.maximum(np.abs(x), 1e-3)


def difference(function, x, rest):
    step = 1e-6 * direction(x)
    return (function(x + step, *rest) - function(x - step, *rest)) / 2e-6


def wide_difference(function, x, size=2e-4):
    """A five-point difference, with a step that a solver's own error does not swamp."""
    step = size * direction(x)
    near, far = function(x + step) - function(x - step), function(x + 2 * step) - function(x - 2 * step)
    return (8 * near - far) / (12 * size)


def check_jit(f, x, *rest):
    assert_allclose(native(f)(x, *rest), f(x, *rest), rtol=1e-9)


def check_grad(f, x, *rest):
    before = x.copy()
    value, gradient = native(pg.value_and_grad(f))(x, *rest)
    assert np.array_equal(x, before)
    assert type(gradient) is np.ndarray and gradient.shape == x.shape and gradient.dtype == x.dtype
    assert_allclose(value, f(x, *rest), rtol=1e-9)
    assert_allclose(np.sum(gradient * direction(x)), difference(f, x, rest), rtol=1e-5)


def check_jvp(f, x, *rest):
    _, derivative = native(lambda x, v: pg.jvp(lambda x: f(x, *rest), (x,), (v,)))(x, direction(x))
    assert_allclose(derivative, difference(f, x, rest), rtol=1e-5)


def _second_difference(f, x, rest):
    check_grad(f, x, *rest)
    return difference(native(pg.grad(f)), x, rest)


def check_reverse_over_reverse(f, x, *rest):
    v, expected = direction(x), _second_difference(f, x, rest)
    product = native(pg.grad(lambda x: np.sum(pg.grad(f)(x, *rest) * v)))(x)
    assert_allclose(product, expected, rtol=1e-4, atol=1e-6 * np.abs(expected).max() + 1e-8)


def check_vmap_of_grad(f, x, *rest, others=()):
    check_grad(f, x, *rest)
    batch = np.stack([x, x + 1e-5 * direction(x), *others])
    values, gradients = native(pg.vmap(pg.value_and_grad(f), (0, *[None] * len(rest))))(batch, *rest)
    assert_allclose(values, [f(row, *rest) for row in batch], rtol=1e-9)
    single = native(pg.grad(f))
    expected = np.stack([single(row, *rest) for row in batch])
    assert_allclose(gradients, expected, rtol=1e-7, atol=1e-9 * np.abs(expected).max())


def check_grad_of_vmap(f, x, *rest, others=()):
    batch = np.stack([x, x + 1e-5 * direction(x), *others])

    def total(batch):
        return np.sum(pg.vmap(lambda row: f(row, *rest))(batch) ** 2)

    expected = difference(lambda batch: sum(f(row, *rest) ** 2 for row in batch), batch, ())
    assert_allclose(np.sum(native(pg.grad(total))(batch) * direction(batch)), expected, rtol=1e-4)


def check_jet(f, x, *rest):
    v = direction(x)
    expand = native(lambda x: pg.jet(lambda x: f(x, *rest), (x,), ((v, 0 * v, 0 * v, 0 * v),)))
    value, series = expand(x)
    assert_allclose(value, f(x, *rest), rtol=1e-9)
    assert_allclose(series[0], difference(f, x, rest), rtol=1e-5)
    lower = difference(lambda x: np.array(expand(x)[1][:3]), x, ())
    assert_allclose(series[1:], lower, rtol=1e-4, atol=1e-7 * np.abs(series[:3]).max())
