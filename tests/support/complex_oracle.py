"""Checks of programs on complex numbers: values against NumPy, and derivatives against differences."""

import copy

import numpy as np

import plaingrad as pg


def sample(*shape, dtype=complex, seed=0):
    re, im = np.random.default_rng([seed, *shape]).normal(size=(2, *shape))
    return (re + 1j * im if np.dtype(dtype).kind == "c" else re).astype(dtype)


def leaves(tree):
    return [leaf for item in tree for leaf in leaves(item)] if isinstance(tree, tuple | list) else [tree]


def assert_same(found, expected):
    for x, y in zip(leaves(found), leaves(expected), strict=True):
        assert type(x) is type(y)
        x, y = np.asarray(x), np.asarray(y)
        assert (x.dtype, x.shape) == (y.dtype, y.shape)
        tolerance = 300 * np.finfo(y.dtype).eps if y.dtype.kind in "fc" else 0
        np.testing.assert_allclose(x, y, tolerance, tolerance)


def assert_compiles(f, *args, backends=("vm", "cpu")):
    """The results, and the arguments afterwards, are those of plain NumPy."""
    plain = copy.deepcopy(args)
    expected = f(*plain)
    for backend in backends:
        given = copy.deepcopy(args)
        assert_same((pg.jit(f, backend=backend, fallback="error")(*given), given), (expected, plain))


def assert_differentiates(f, x, step=1e-6, backend="cpu"):
    """`jvp` matches differences, and `vjp` is its transpose under the real part of the unconjugated product."""
    tangent = sample(*np.shape(x), dtype=np.result_type(x), seed=1)
    derivative = (f(x + step * tangent) - f(x - step * tangent)) / (2 * step)
    cotangent = sample(*np.shape(derivative), dtype=np.result_type(derivative), seed=2)

    def both(x, tangent, cotangent):
        return pg.jvp(f, (x,), (tangent,))[1], *pg.vjp(f, x)[1](cotangent)

    pushed, pulled = pg.jit(both, backend=backend)(x, tangent, cotangent)
    np.testing.assert_allclose(pushed, derivative, 1e-6, 1e-6)
    assert np.result_type(pulled) == np.result_type(x)
    np.testing.assert_allclose(np.sum(pulled * tangent).real, np.sum(cotangent * derivative).real, 1e-6, 1e-6)
