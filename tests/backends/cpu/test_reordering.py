"""Equal operands give equal bits wherever they fall, and no reordering overflows where NumPy's order does not."""

import numpy as np
import pytest
import scipy.spatial.distance
from numpy.testing import assert_allclose, assert_array_equal

import plaingrad as pg


def native(function, *args, has_runtime_sizes=False):
    compiled = pg.jit(function, fallback="error")
    if has_runtime_sizes:
        compiled(*(np.ones(np.add(x.shape, 1), x.dtype) for x in args))
    return compiled(*args)


def test_product_of_alternating_factors_does_not_overflow():
    def product(x):
        return np.prod(x)

    assert_allclose(pg.jit(product)(np.tile([2.0, 0.5], 50_000)), 1)


def test_distance_matrix_is_exactly_symmetric():
    def distances(x):
        return np.sqrt(((x[:, None] - x[None]) ** 2).sum(-1))

    matrix = pg.jit(distances)(np.random.default_rng(0).normal(size=(30, 20)))
    scipy.spatial.distance.squareform(matrix)  # It refuses a matrix that is not symmetric.


def row_sums_in_loops(x):
    out = np.zeros(len(x))
    for i in range(len(x)):
        total = 0.0
        for j in range(x.shape[1]):
            total += np.exp(x[i, j] * 0.1) * x[0, j]
        out[i] = total
    return out


def polynomial_rows_in_loops(x):
    out, first = np.zeros(len(x)), x[:, 0].copy()
    for i in range(len(x)):
        for j in range(x.shape[1]):
            out[i] += np.sin(first[i] * j) / (j + 1)
    return out


def mapped_loop(x):
    def item(a):
        total = 0.0
        for j in range(200):
            total += np.sin(a * j) / (j + 1)
        return total

    return pg.vmap(item)(x[:, 0])


def mapped_gradient(x):
    matrix = x[0, :9].reshape(3, 3) / 2

    def item(v):
        for _ in range(20):
            v = np.tanh(matrix @ v)
        return v.sum()

    return pg.vmap(pg.grad(item))(x[:, :3])


def softmax(x):
    shares = np.exp(x - x.max(1, keepdims=True))
    return shares / shares.sum(1, keepdims=True)


def layer(x):
    return softmax(np.tanh(x * 0.1) @ (x[:24].T + np.arange(24, dtype=x.dtype)) * 0.01)


ROW_BY_ROW = [
    lambda x: (x.sum(1), x.var(1), np.linalg.norm(x, axis=1), (x * x[0]).sum(1), (1 + x / 9).prod(1)),
    lambda x: (x @ x[0], x @ x[:2].T, x @ x[:4].T, x @ x[:19].T, (x[:3] @ x.T).T, x.T.copy().sum(0)),
    lambda x: (np.sin(x[:, 0] * 1e3), np.tanh(x[:, 1]) ** x[:, 0] ** 2, np.log(abs(x[:, 2])) * x[:, 0] + x[:, 1]),
    lambda x: (softmax(x),),
    lambda x: (layer(x),),
    lambda x: (row_sums_in_loops(x), polynomial_rows_in_loops(x), mapped_loop(x), mapped_gradient(x)),
]


@pytest.mark.parametrize("function", ROW_BY_ROW)
@pytest.mark.parametrize(("shape", "dtype"), [((67, 21), "d"), ((1025, 77), "f"), ((259, 300), "runtime")])
def test_equal_rows_give_equal_bits(function, shape, dtype):
    row = np.random.default_rng(1).normal(size=shape[1])
    x = np.tile(row, (shape[0], 1)).astype(float if dtype == "runtime" else dtype)
    for result in native(function, x, has_runtime_sizes=dtype == "runtime"):
        assert_array_equal(result, np.broadcast_to(result[0], result.shape))


def total_in_a_loop(x):
    total, doubled = x.dtype.type(0), np.empty_like(x)
    for i in range(len(x)):
        total += x[i]
        doubled[i] = x[i] / 2
    return total, doubled


def product_in_a_loop(x):
    product = 1.0
    for factor in x:
        product *= factor
    return product


def alternating(size, dtype, share):
    """Its terms are that share of the largest float."""
    return np.resize(np.array([1, -1], dtype) * dtype(np.finfo(dtype).max * share), size)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("size", "share"), [(4, 0.9), (7, 0.9), (14, 0.9), (1001, 1 / 17), (300_001, 1 / 17)])
def test_sums_of_huge_alternating_terms_do_not_overflow(size, share, dtype):
    def sums(x, rows):
        return x.sum(), x.mean(), np.nansum(x), (x * x.dtype.type(0.5)).sum(), x.cumsum(), rows.sum(1), rows.T.sum(0)

    x, rows = alternating(size, dtype, share), np.tile(alternating(min(size, 5001), dtype, share), (7, 1))
    for got, expected in zip(native(sums, x, rows, has_runtime_sizes=size in (7, 1001)), sums(x, rows)):
        assert np.isfinite(expected).all()
        assert_allclose(got, expected, atol=1e3 * np.finfo(dtype).eps * x[0])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("size", [101, 1_000_001])
def test_a_loop_over_huge_alternating_terms_does_not_overflow(size, dtype):
    x = alternating(size, dtype, 0.9)
    total, halves = native(total_in_a_loop, x)
    assert total == x[0]
    assert_array_equal(halves, x / 2)


@pytest.mark.parametrize("special", [np.inf, np.nan])
def test_a_sum_that_is_truly_not_finite_stays_so(special):
    x = np.ones((9, 5000))
    x[4, 77] = special
    assert_array_equal(native(lambda x: x.sum(1), x), x.sum(1))
    assert_array_equal(native(total_in_a_loop, x[4])[0], special)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.complex128])
@pytest.mark.parametrize("size", [4, 40, 2000])
def test_products_neither_overflow_nor_lose_digits_to_underflow(size, dtype):
    def products(x, rows):
        return x.prod(), np.nanprod(x), x.cumprod(), rows.prod(1), rows.T.prod(0), rows.prod(), product_in_a_loop(x)

    large = np.finfo(dtype).max ** (0.7 if size == 4 else 0.07)
    x = np.resize(np.array([large, 1.001 / large], dtype), size)
    rows = np.tile(x, (3, 1))
    for got, expected in zip(native(products, x, rows, has_runtime_sizes=size == 40), products(x, rows)):
        assert_allclose(got, expected, rtol=1e4 * np.finfo(dtype).eps)
