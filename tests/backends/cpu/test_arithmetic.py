"""Every elementwise primitive, in every dtype, on the values at which processors trap or NumPy is particular."""

import itertools

import numpy as np
import pytest
from support.native_graphs import agree

from plaingrad.backends.cpu import maths
from plaingrad.backends.cpu.lowering import runs
from plaingrad.primitives.elementwise import UFUNCS, Cast, less, scale, where

REALS = [np.dtype(code) for code in ["?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f4", "f8"]]
EXACT = [p for ufunc, p in UFUNCS.items() if runs(p) and (p.name not in maths.NAMES or p.name == "fmod")]


def edges(dtype):
    if dtype.kind == "f":
        return np.array([0.0, -0.0, 1, -1, 0.5, 2.5, -2.5, 7, 0.1, 1e30, np.inf, -np.inf, np.nan], dtype)
    if dtype.kind == "b":
        return np.array([False, True])
    limits = np.iinfo(dtype)
    numbers = [0, 1, -1, 2, -7, 7, limits.bits - 1, limits.bits, 100, limits.max, limits.min, limits.min + 1]
    return np.array([n for n in numbers if n >= limits.min], dtype)


def pairs(first, second=None):
    return [np.array(column) for column in zip(*itertools.product(edges(first), edges(second or first)))]


def has_loop(primitive, dtype):
    return any(np.dtype(loop[0]) == dtype == np.dtype(loop[primitive.ufunc.nin - 1]) for loop in primitive.ufunc.types)


@pytest.mark.parametrize("dtype", REALS, ids=str)
def test_exact_functions_give_numpys_results(dtype):
    chosen = [p for p in EXACT if has_loop(p, dtype)]
    agree(lambda x, y: [p(*(x, y)[: p.ufunc.nin]) for p in chosen], *pairs(dtype), rtol=1e-300)


@pytest.mark.parametrize("dtype", ["i1", "i8", "u4"])
def test_integer_powers_wrap(dtype):
    bases, exponents = pairs(np.dtype(dtype))
    agree(lambda x, y: [UFUNCS[np.power](x, y)], bases, np.maximum(exponents, 0))


def test_casts_between_all_dtypes():
    sources = [edges(dtype) if dtype.kind != "f" else np.array([0, 0.9, 1.5, 100.7], dtype) for dtype in REALS]
    agree(lambda *arrays: [Cast(dtype)(x) for x in arrays for dtype in REALS], *sources, rtol=1e-300)


def test_floats_become_integers_across_their_whole_range():
    signed, unsigned = np.array([-0.9, -128.5, -(2.0**63)]), np.array([2.0**63, 2.0**64 - 2048, 3e9])
    agree(lambda x, y: [Cast(np.dtype("i8"))(x), Cast(np.dtype("u8"))(y)], signed, unsigned)
    agree(lambda x: [Cast(np.dtype(bool))(x)], edges(np.dtype(float)))


def test_signed_and_unsigned_compare_exactly():
    agree(lambda x, y: [less(x, y), less(y, x), x == y], *pairs(np.dtype("i8"), np.dtype("u8")))


@pytest.mark.parametrize("runtime_sizes", [False, True])
def test_scale_makes_zero_times_anything_zero(runtime_sizes):
    def products(x, y):
        return [scale(x, y), scale(x[-1], y[0]), scale(x[-1], y[-1]), where(x > 0, scale(x, y) + 1, x)]

    agree(products, *pairs(np.dtype(float)), runtime_sizes=runtime_sizes, rtol=1e-300)


def test_integer_division_is_exact_on_both_sides_of_what_floats_hold():
    rng = np.random.default_rng(0)
    y = rng.integers(1, 2 ** rng.integers(1, 30, 4000)) * rng.choice([-1, 1], 4000)
    sizes = np.sort(rng.integers(2 ** rng.integers(49, 55, 4000)))
    x = sizes // y * y + rng.integers(-1, 2, 4000)
    agree(lambda x, y: [x // y, -x % y, x // 7, x % -8, x // 4], x, y)
