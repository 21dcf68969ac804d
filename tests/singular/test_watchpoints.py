"""Which points reach the slow path, and that true kinks keep their conventions whether they do or not."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special

import plaingrad as pg

X = np.array([0.0, 0.0, 2.0])
DATA = np.array([0.0, 3.0, 0.0])


def rectified_layers(x):
    return np.sum(np.maximum(np.maximum(x, 0) - x[0], 0))


def pairwise(x):
    return np.sum(np.sqrt(np.sum((x[:, None, None] - x[None, :, None]) ** 2, axis=-1)))


def smallest_of_three(x):
    return min(x[0], x[1], x[2])


FAST = {
    "relu": (lambda x: np.sum(np.maximum(x, 0)), [0.5, 0.5, 1]),
    "relu by where": (lambda x: np.sum(np.where(x > 0, x, 0)), [0, 0, 1]),
    "layers": (rectified_layers, [-1.75, 0.25, 1]),
    "abs": (lambda x: np.sum(abs(x)), [0, 0, 1]),
    "clip": (lambda x: np.sum(np.clip(x, 0, 2)), [0.5, 0.5, 0.5]),
    "min": (np.min, [0.5, 0.5, 0]),
    "python's min": (smallest_of_three, [1, 0, 0]),
    "norm": (lambda x: np.linalg.norm(x[:2]), [0, 0, 0]),
    "zero diagonal": (pairwise, [-2, -2, 4]),
    "discarded root": (lambda x: np.sum(np.where(x > 1, np.sqrt(2 * x), 3 * x)), [3, 3, 0.5]),
    "zero factor": (lambda x: np.sum(np.sqrt(DATA * (x + 3))), [0, 0.5, 0]),
    "clamped root": (lambda x: np.sum(np.sqrt(np.maximum(x - 1, 0))), [0, 0, 0.5]),
    "whole power": (lambda x: np.sum(x ** (DATA + 1)), [1, 0, 1]),
}


@pytest.mark.parametrize("name", FAST)
def test_a_lone_kink_or_a_zero_that_stays_takes_the_fast_path(name, slow_paths):
    function, expected = FAST[name]
    assert_allclose(pg.grad(function)(X), expected)
    assert not slow_paths


def test_a_function_with_no_pole_in_reach_has_no_slow_path():
    def loss(x):
        shares = np.exp(x - np.max(x))
        return np.log(np.sum(shares)) + np.sum(np.log1p(x * x) / np.sqrt(1 + x * x))

    assert "limit" not in str(pg.graph(pg.grad(loss), X))


KINKS = {
    "side taken": (lambda x: x if x >= 0 else -2 * abs(x), 1),
    "other side taken": (lambda x: np.sqrt(x) if x > 0 else 0.0 * x, 0),
    "pole on the side taken": (lambda x: np.where(x >= 0, np.exp(np.log(x) - x), 0), 1),
    "bound of a prior": (lambda x: -np.inf if x < 0 else np.logaddexp(np.log(x) + 1, np.log1p(-x)), np.e - 1),
    "sum of conventions": (lambda x: abs(x) + np.where(x > 0, x, 0), 0),
    "python's max and min": (lambda x: max(x, 0) + 0.1 * min(x, 0), 1.1),
    "root of a square": (lambda x: np.sqrt(np.expm1(x * x)) + 3 * x, 3),
    "missing value": (lambda x: np.where(x != 0, x + 1, 0), 0),
    "guarded pole": (lambda x: 0.0 if x == 0 else 1 / x, 0),
    "guarded entropy": (lambda x: 0.0 if x == 0 else x * math.log(x), 0),
    "sigmoid and abs": (lambda x: np.where(x >= 0, 1, np.exp(-abs(x))) / (1 + np.exp(-abs(x))) + abs(x), 0.25),
}


@pytest.mark.parametrize("name", KINKS)
@pytest.mark.parametrize("transform", [pg.grad, pg.jacfwd])
def test_true_kinks_and_jumps_keep_their_conventions(name, transform):
    function, expected = KINKS[name]
    assert_allclose(transform(function)(np.float64(0)), expected, atol=1e-9)


def test_a_second_derivative_is_that_of_the_side_taken():
    assert_allclose(pg.hessian(lambda x: np.exp(np.where(x >= 0, np.log(x) - x, np.nan)))(0.0), -2)


@pytest.mark.parametrize(
    ("function", "point"),
    [
        (lambda p: special.ndtr(special.ndtri(p)), 0.0),
        (lambda p: special.expit(special.logit(p)), 1.0),
        (lambda x: special.erf(special.erfinv(x)), -1.0),
        (lambda x: special.gammainc(0.5, x) ** 2 * np.pi / 4, 0.0),
        (lambda x: 1 / special.gamma(x), 0.0),
        (lambda x: special.jv(0.5, x) ** 2 * np.pi / 2, 0.0),
    ],
)
def test_poles_of_special_functions(function, point):
    assert_allclose(pg.grad(function)(point), 1, rtol=1e-6)


def test_ties_of_a_maximum_share_equally_beside_a_watched_point():
    def loss(x):
        return np.max(x[:3]) + np.sqrt(x[3]) ** 2

    value, (first, _) = pg.jet(np.max, (np.ones(3),), ((np.array([3.0, 0, 0]), np.zeros(3)),))
    assert (value, first) == (1, 1)
    assert_allclose(pg.grad(loss)(np.array([1.0, 1, 0, 0])), [0.5, 0.5, 0, 1])


def test_a_mask_that_changes_a_shape_keeps_the_side_taken():
    assert_array_equal(pg.grad(lambda x: np.mean(x[x != 0] ** 2))(X), [0, 0, 4])
    assert_array_equal(pg.jvp(lambda x: x[x != 0] ** 2, (X,), (np.ones(3),))[1], [4])
    assert_array_equal(pg.vjp(lambda x: x[x != 0] ** 2, X)[1](np.ones(1))[0], [0, 0, 4])


@pytest.mark.parametrize("backend", ["cpu", "vm"])
def test_a_loop_that_ends_on_an_equality_ends(backend):
    def countdown(x):
        total = 0.0
        while x != 0:
            total, x = total + x, x - 1
        return total

    assert pg.jit(pg.grad(countdown), backend=backend)(3.0) == 3


def first_vector(p):
    return np.linalg.eigh(np.array([[p[0], p[1]], [p[1], 1.0]]))[1][0, 0] ** 2


NO_LIMIT = {
    "infinite derivative": (lambda x: np.sum(np.sqrt(np.sqrt(x)) ** 2), np.zeros(1)),
    "logarithmic derivative": (lambda x: np.sum(np.sqrt(x) ** 2 * np.log(x)), np.zeros(1)),
    "one of two equal eigenvectors": (first_vector, np.array([1.0, 0.0])),
}


@pytest.mark.parametrize("name", NO_LIMIT)
def test_a_derivative_with_no_limit_is_not_finite(name):
    function, point = NO_LIMIT[name]
    assert not np.isfinite(pg.grad(function)(point)).all()
    assert not np.isfinite(pg.jacfwd(function)(point)).all()


def test_debug_nans_names_the_singular_line():
    def loss(p):
        matrix = np.array([[p[0], p[1]], [p[1], 1.0]])
        vectors = np.linalg.eigh(matrix)[1]
        return vectors[0, 0] ** 2

    with pytest.raises(FloatingPointError, match=r"NaN first appears here.*singular point.*\n.*linalg.eigh"):
        pg.jit(pg.grad(loss), debug_nans=True)(np.array([1.0, 0.0]))
    assert pg.jit(pg.grad(lambda x: np.sqrt(x) ** 2), debug_nans=True)(0.0) == pytest.approx(1)


def test_a_small_gap_that_matters_keeps_its_large_derivative():
    assert_allclose(pg.grad(first_vector)(np.array([1.0, 1e-9]))[0], -0.25e9, rtol=1e-5)
