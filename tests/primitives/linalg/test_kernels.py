"""The inline kernels in native code, at each size where another takes over, and on matrices that are awkward."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import plaingrad as pg

_random = np.random.default_rng(0)


def compiled(function):
    return pg.jit(lambda *args: function(*args), fallback="error")


def awkward(rows, columns):
    """Random matrices, and ones that are diagonal, triangular, zero, huge and tiny."""
    a = _random.normal(size=(rows, columns))
    special = [np.eye(rows, columns), -np.triu(a), 0 * a, 1e200 * a, 1e-200 * a]
    return np.array([*_random.normal(size=(20, rows, columns)), *special])


@pytest.mark.parametrize("shape", [(1, 1), (3, 3), (7, 4), (4, 7), (30, 20)])
@pytest.mark.parametrize("mode", ["reduced", "complete"])
def test_qr_has_the_signs_of_lapack(shape, mode):
    a = awkward(*shape)
    (q, r), expected = compiled(np.linalg.qr)(a, mode), np.linalg.qr(a, mode)
    sizes = abs(a).max((1, 2), keepdims=True) + 1e-300
    assert_allclose(q, expected.Q, atol=1e-13, strict=True)
    assert_allclose(r / sizes, expected.R / sizes, atol=1e-13, strict=True)


@pytest.mark.parametrize(
    ("side", "dtype"), [(1, float), (2, float), (3, float), (3, np.float32), (4, float), (5, float)]
)
def test_eigenvalues_of_symmetric_matrices(side, dtype):
    a = np.concatenate([awkward(side, side)[: None if dtype is float else -2], np.ones((1, side, side))]).astype(dtype)
    sizes = abs(a).max((1, 2))[:, None] + np.finfo(dtype).tiny
    found, expected = compiled(np.linalg.eigvalsh)(a), np.linalg.eigvalsh(a)
    assert_allclose(found / sizes, expected / sizes, atol=30 * np.finfo(dtype).eps, strict=True)


def test_the_derivatives_of_eigenvalues_that_are_equal():
    energy = pg.grad(lambda a: np.sum(np.linalg.eigvalsh(a) ** 2))
    assert_allclose(energy(3 * np.eye(3)), 6 * np.eye(3))


def test_one_compilation_serves_loops_and_lapack():
    def systems(a, b):
        return np.linalg.solve(a, b), np.linalg.det(a), np.linalg.cholesky(a @ a.T), np.linalg.qr(a).R

    function = pg.jit(systems, fallback="error")
    for side in 2, 3, 24, 25, 0:
        a, b = _random.normal(size=(side, side)) + 5 * np.eye(side), _random.normal(size=side)
        for found, expected in zip(function(a, b), systems(a, b)):
            assert_allclose(found, expected, 1e-9, 1e-12, strict=True)
    for side in 3, 25:
        with pytest.raises(np.linalg.LinAlgError, match="Singular"):
            function(np.ones((side, side)), np.ones(side))
