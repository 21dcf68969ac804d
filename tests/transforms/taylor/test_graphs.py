"""Taylor mode is right on every kind of graph, written out and looped, inside and outside reverse mode."""

import numpy as np
import pytest
from corpus.differentiable_graphs import PROGRAMS, SIZE, compiled, gradient
from numpy.testing import assert_allclose

from plaingrad.primitives.control import trace
from plaingrad.primitives.shapes import reshape
from plaingrad.staging.staged import wrap
from plaingrad.transforms.taylor import PowerSeries, collect, dense, jet
from plaingrad.transforms.taylor.series import UNROLLED_ORDER

RNG = np.random.default_rng(11)
X, DIRECTION = RNG.uniform(0.5, 1.5, SIZE), RNG.normal(0, 0.3, SIZE)

each_program = pytest.mark.parametrize("f", PROGRAMS.values(), ids=PROGRAMS)


def coefficients(f, order):
    """The coefficients of f(x + t DIRECTION), from order 1."""

    def expanded(x):
        terms = collect([reshape(DIRECTION, x.shape).atom, *[None] * (order - 1)])
        (y,) = jet(trace(lambda x: [f(x)], [x.type]), [PowerSeries(x.atom, terms)], order)
        return wrap(dense(y.terms, y.value.type, order))

    return expanded


def difference(run):
    return (run(X + 1e-6 * DIRECTION) - run(X - 1e-6 * DIRECTION)) / 2e-6


def check_each_order_is_the_derivative_of_the_last(f, order, size):
    run = compiled(coefficients(f, order), size)
    expected = np.array([difference(compiled(f)), *difference(run)[:-1]]) / np.arange(1, order + 1)
    assert_allclose(run(X), expected, rtol=1e-4, atol=1e-8 * np.abs(expected).max())


@each_program
@pytest.mark.parametrize(("order", "size"), [(1, SIZE), (3, SIZE), (3, None), (UNROLLED_ORDER + 1, None)])
def test_series(f, order, size):
    check_each_order_is_the_derivative_of_the_last(f, order, size)


@each_program
def test_series_of_a_gradient(f):
    check_each_order_is_the_derivative_of_the_last(lambda x: np.sum(gradient(f)(x) * DIRECTION), 2, SIZE)


@each_program
def test_gradient_of_a_series(f):
    def second(x):
        return coefficients(f, 2)(x)[1]

    assert_allclose(compiled(gradient(second))(X) @ DIRECTION, difference(compiled(second)), rtol=1e-4, atol=1e-8)
