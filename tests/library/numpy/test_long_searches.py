"""Long arrays take other searches than short ones, with the same answers."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import plaingrad as pg

RNG = np.random.default_rng(0)


def test_the_first_extremum_or_nan_is_found_in_any_block():
    def f(x):
        return np.argmax(x, axis=1), np.argmin(x, axis=1), np.argmax(x[2]), np.argmax(x > 9, axis=1)

    x = RNG.random((6, 8400))
    x[0, [8399, 8300]], x[1, [4000, 4150]], x[2, [139, 140, 3000]] = 10, -1, 2
    x[3, [7, 4195, 4198]], x[4] = [np.inf, np.nan, np.nan], -np.inf
    for found, expected in zip(pg.jit(f, fallback="error")(x), f(x)):
        assert_array_equal(found, expected)


@pytest.mark.parametrize(("dtype", "backend"), [(np.float32, "cpu"), (np.float64, "vm")])
def test_points_on_and_beside_edges_fall_in_their_bins(dtype, backend):
    def f(x, edges, weights):
        return np.histogram(x, edges, weights=weights)[0]

    compiled, weights = pg.jit(f, fallback="error", backend=backend), RNG.random(5000)
    even = np.linspace(-0.3, 0.7, 31, dtype=dtype)
    for edges in even, even**3, 1e5 + even / 10, even * 0, np.r_[even[:-1], np.inf], even[:2], np.r_[even[:2], np.inf]:
        edges = edges.astype(dtype)
        points = np.r_[
            edges, np.nextafter(edges, 9e9), np.nextafter(edges, -9e9), RNG.normal(size=99), np.inf, -np.inf, np.nan
        ]
        x = RNG.choice(points.astype(dtype), len(weights))
        assert_allclose(compiled(x, edges, weights), f(x, edges, weights), atol=1e-9)


def test_integers_are_counted_and_weights_have_derivatives():
    x, weights = RNG.integers(-3, 24, 5000), RNG.random(5000)
    assert_array_equal(
        pg.jit(lambda x: np.histogram(x, 10, (0, 20))[0], backend="vm")(x), np.histogram(x, 10, (0, 20))[0]
    )
    gradient = pg.grad(lambda weights: np.histogram(x, 10, (0, 20), weights=weights)[0][2])(weights)
    assert_array_equal(gradient, (x == 4) | (x == 5))
