"""A high order on many elements, a tile at a time, gives each element the series that it has alone."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import plaingrad as pg
from plaingrad.transforms.taylor.series import UNROLLED_ORDER
from plaingrad.transforms.taylor.tiles import TILE

ORDER = UNROLLED_ORDER + 2


def expand(column, row, scalar):
    return pg.derivative(lambda a, b, c: np.exp(a) * np.exp(2 * b) / np.exp(c), (column, row, scalar), ORDER)


compiled = pg.jit(expand, fallback="error")


@pytest.mark.parametrize(("rows", "columns"), [(2, TILE), (3, TILE + 1), (TILE - 1, 5), (0, 3), (1, 1), (700, 33)])
def test_operands_broadcast_over_whole_and_partial_tiles(rows, columns):
    """The sizes are static at first, and then runtime values."""
    value, derivative = compiled(np.linspace(0, 1, rows)[:, None], np.linspace(0, 1, columns), 0.5)
    assert derivative.shape == (rows, columns)
    assert_allclose(derivative, 2**ORDER * value, rtol=1e-11)


def test_the_padding_adds_nothing_to_a_gradient():
    """The last tile is filled up with zeros, at which the series are not finite."""

    def total(x, scale):
        return np.sum(pg.derivative(lambda x, s: s / x, (x, scale), ORDER)[1])

    x = np.linspace(1, 2, TILE + 3)
    derivative = pg.grad(total, 1)(x, 2.0)
    assert_allclose(derivative, np.sum(np.prod(np.arange(1.0, ORDER + 1)) * (-1) ** ORDER / x ** (ORDER + 1)))
