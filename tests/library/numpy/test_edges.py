"""NumPy's functions on inputs at their edges, against the installed NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import plaingrad as pg

pytestmark = pytest.mark.filterwarnings("ignore::plaingrad.FallbackWarning", "ignore::RuntimeWarning")


def same(function, *args, rtol=1e-9, fallback="error"):
    expected, found = function(*args), pg.jit(function, fallback=fallback)(*args)
    assert np.shape(found) == np.shape(expected)
    assert np.asarray(found).dtype == np.asarray(expected).dtype
    if np.asarray(expected).dtype.kind in "fc":
        assert_allclose(found, expected, rtol=rtol)
    else:
        assert_array_equal(found, expected)


@pytest.mark.parametrize("name", ["inv", "det", "solve"])
def test_numpy_linalg_works_in_double_precision_on_float32(name):
    a = np.array([[4097, 4096], [4098, 4097]], np.float32)
    function = getattr(np.linalg, name)
    same(lambda *args: function(*args), *([a, np.ones(2, np.float32)] if name == "solve" else [a]), rtol=1e-5)


def test_interp_at_a_repeated_last_knot():
    """As when a distribution function that ends in 1, 1 is inverted."""
    same(lambda x, xp, fp: np.interp(x, xp, fp), 2.0, np.array([0, 1, 2, 2.0]), np.array([0, 1, 6, 9.0]))


def test_interp_at_knot_beside_infinite_value():
    args = np.array([0.0, 1.0, 1.5, 2.0, 3.0]), np.arange(4.0), np.array([5.0, 6.0, np.inf, 7.0])
    same(lambda x, knots, values: np.interp(x, knots, values), *args)


def test_isin_compares_uint64_with_int64_exactly():
    same(lambda a, b: np.isin(a, b), np.array([2**62, 3], np.uint64), np.array([2**62 + 1, 3]))


def test_arange_of_large_unsigned_ints_has_its_elements():
    same(lambda a, b: np.arange(a, b), np.uint64(2**60), np.uint64(2**60 + 3))


def test_correlate_of_bools():
    same(lambda a, v: np.correlate(a, v, "same"), np.array([1, 0, 1], bool), np.array([1, 1, 0, 1], bool))


def test_a_window_of_a_float_length():
    """As from `np.hanning(rate * seconds)`."""
    same(lambda m: np.hanning(m), 5.0)


@pytest.mark.parametrize(
    ("function", "argument", "error"),
    [
        pytest.param(lambda w: np.bincount(np.arange(2), w), np.array([1j, 2]), TypeError, id="complex weights"),
        pytest.param(lambda x: np.histogram(x, 10), np.array([1, 1 + 2e-16]), ValueError, id="bins of no width"),
        pytest.param(lambda x: np.cov(x, ddof=1.5), np.arange(4.0), ValueError, id="fractional ddof"),
        pytest.param(lambda x: np.nanmean(x, dtype=int), np.arange(3.0), TypeError, id="nanmean as ints"),
        pytest.param(lambda n: np.arange(n, 260, dtype=np.uint8), 256, OverflowError, id="arange past its dtype"),
        pytest.param(lambda x: np.sum(x, initial=None), np.zeros(0), ValueError, id="sum with no start"),
        pytest.param(lambda x: np.array([x[0]], np.int8), np.array([300]), OverflowError, id="element past its dtype"),
        pytest.param(lambda a: [np.linalg.svd(a), 0][1], np.full((2, 2), np.nan), np.linalg.LinAlgError, id="unused"),
    ],
)
def test_what_numpy_refuses_is_refused(function, argument, error):
    with pytest.raises(error):
        function(argument)
    with pytest.raises(error):
        pg.jit(function)(argument)


@pytest.mark.parametrize(
    "function",
    [
        lambda a: (a.T * 2).ravel("K"),
        lambda a: np.exp(a.T).flatten("A"),
        lambda a: np.asfortranarray(a + 1).reshape(3, 2, order="A"),
        lambda a: np.ravel(np.copy(a.T), "K"),
    ],
)
def test_ravel_in_memory_order_of_a_transposed_result(function):
    same(function, np.arange(6.0).reshape(2, 3), rtol=1e-15, fallback="warn")


@pytest.mark.parametrize("size", [5, 20, 100])
def test_ties_and_the_sides_of_a_partition_come_in_numpys_order(size):
    def orders(x):
        return np.stack([np.argsort(x), np.argpartition(x, 3), np.partition(x, 3)])

    same(orders, np.random.default_rng(0).integers(0, 4, (3, size)) + 0.0)


def test_the_derivative_of_a_partition_follows_its_elements():
    x = np.random.default_rng(0).normal(size=50)
    assert_array_equal(pg.jacrev(lambda x: np.partition(x, 7))(x) @ x, np.partition(x, 7))


def iterated_twice(x):
    elements = x.flat
    return sum(elements) + sum(element * element for element in elements)


def indexed_later(x):
    elements = x.flat
    return elements[4] + sum(element for element in x.T.flat)


def test_a_flat_iterator_that_is_kept_has_a_position():
    x = np.arange(6.0).reshape(2, 3)
    same(iterated_twice, x, fallback="warn")
    same(indexed_later, x)
    assert isinstance(pg.jit(lambda x: x.flat)(x), np.flatiter)
