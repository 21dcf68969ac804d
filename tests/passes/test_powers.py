"""Powers of simple or repeated bases."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support.behaviour import assert_exact

import plaingrad as pg
from plaingrad.backends.cpu import lowering
from plaingrad.passes import lower


def lowered_names(f, *args):
    return [node.primitive.name for node in lower(pg.graph(f, *args).region, lowering.runs).walk()]


@pytest.mark.parametrize("f", [lambda k: (-1) ** k, lambda k: (-1.0) ** k, lambda k: 2**k])
def test_signs_and_powers_of_two_need_no_power(f):
    assert "power" not in lowered_names(f, 3)
    assert_exact(f, [(k,) for k in (0, 1, 2, 7, 62, 63, 64, 101, -1, -4)], backend="cpu")


def test_a_constant_base_overflows_where_its_power_does():
    assert_exact(lambda k: (-3) ** k, [(k,) for k in (2, 39, 40, 41)])


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int64])
def test_integer_arrays_wrap_around(dtype):
    def f(k):
        return 2**k, (-1.0) ** k

    k = np.arange(100, dtype=dtype)
    assert_array_equal(pg.jit(f, fallback="error")(k), f(k))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_repeated_base_has_one_logarithm(dtype):
    def f(x, y):
        return x[:, None] ** y

    x = np.array([0.3, -0.3, 7, -7, 1, -1, 0.0, -0.0, 1e-40, -1e-310, np.inf, -np.inf, np.nan], dtype)
    y = np.array(
        [*range(-5, 6), 0.5, -2.5, 71, 601, 901, -901, 2**23 + 1, 2**52 + 1, 1e30, np.inf, -np.inf, np.nan], dtype
    )
    assert "power_from_log" in lowered_names(f, x, y)
    with np.errstate(all="ignore"):
        found, expected = pg.jit(f, fallback="error")(x, y), f(x, y)
    assert_allclose(found, expected, rtol=3 * np.finfo(dtype).eps, atol=np.finfo(dtype).smallest_subnormal)
    assert_array_equal(np.signbit(found[expected == 0]), np.signbit(expected[expected == 0]))
