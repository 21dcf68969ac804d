"""Array operations become few loop nests, which give NumPy's results at any size."""

import numpy as np
import pytest
from support.native_graphs import agree, graph_of, native, program_of

import plaingrad as pg
from plaingrad.primitives.indexing import POINT, Accumulate, Scatter, ScatterAdd
from plaingrad.primitives.products import scale_matmul
from plaingrad.primitives.shapes import Iota

rng = np.random.default_rng(0)
both_ways = pytest.mark.parametrize("runtime_sizes", [False, True], ids=["static", "runtime"])


def nests_in(function, *args):
    graph = graph_of(function, args)
    return sum(node.primitive.name == "nest" for node in program_of(graph).schedule(graph))


def test_sums_over_one_chain_share_a_nest():
    def moments(x, y):
        wave = np.sin(x) * y
        return [np.sum(wave) / 3, np.sum(wave * x), np.exp(wave), np.max(wave)]

    assert nests_in(moments, np.ones(100), np.ones(100)) == 1


def test_a_cheap_value_is_computed_again_and_never_stored():
    def scatter_of(points, means):
        gap = points[:, None, :] - means
        return [np.sum(gap * np.sum(gap * gap, axis=2, keepdims=True), axis=0)]

    graph = graph_of(scatter_of, [np.ones((50, 7)), np.ones((20, 7))])
    assert max(var.type.size for node in program_of(graph).schedule(graph) for var in node.results) == 50 * 20


@both_ways
@pytest.mark.parametrize("shape", [(0, 5), (5, 0), (1, 1), (37, 3), (3, 37), (700, 301)], ids=str)
def test_reductions_along_every_axis(shape, runtime_sizes):
    def reductions(x, flags):
        sums = [np.sum(x, axis) for axis in (0, 1, None)]
        return [*sums, np.max(x.T, 0, initial=-9), np.any(flags, 0), np.all(flags, 1), np.prod(flags + 1, 1)]

    x = rng.normal(size=shape)
    agree(reductions, x, x > 2, runtime_sizes=runtime_sizes)


@both_ways
def test_a_maximum_keeps_nan_wherever_it_is(runtime_sizes):
    agree(
        lambda x: [np.max(x, 0), np.min(x, 1)], np.where(np.eye(41, 40, -1), np.nan, 1.0), runtime_sizes=runtime_sizes
    )


def test_a_long_float32_sum_does_not_drift():
    x = np.full(5_000_000, 0.1, np.float32)
    (total,) = native(graph_of(lambda x: [np.sum(x)], [x]))(x)
    assert total == pytest.approx(float(x[0]) * len(x), rel=2e-7)


def test_a_runtime_size_of_one_repeats():
    def blend(x, y):
        return [np.exp(x) * y + Iota()(x.shape[1])]

    for shapes in [[(9, 1), (9, 21)], [(1, 21), (9, 21)], [(9, 21), (9, 1)], [(9, 21), (9, 21)]]:
        agree(blend, *(rng.normal(size=shape) for shape in shapes), runtime_sizes=True)


@both_ways
@pytest.mark.parametrize("size", [5, 50, 200_000])
def test_a_write_reads_its_own_array_as_it_was(size, runtime_sizes):
    def shifted(x):
        y = x + 1
        y[1:] = y[:-1] * y[1:]
        y[::-1] += y
        return [y]

    agree(shifted, rng.normal(size=size), runtime_sizes=runtime_sizes)


@both_ways
def test_scatters_keep_their_order(runtime_sizes):
    def scatters(x, values, rows):
        return [Scatter()(x, values, rows), ScatterAdd()(x, values, rows), ScatterAdd()(x[:, 0], values[:, 1], rows)]

    arguments = rng.normal(size=(6, 19)), rng.normal(size=(50, 19)), rng.integers(6, size=50)
    agree(scatters, *arguments, runtime_sizes=runtime_sizes)


@pytest.mark.parametrize("dtype", ["f4", "f8", "i4", "?"])
def test_products_of_every_shape(dtype):
    shapes = [[(3, 4), (4, 2)], [(40, 1), (1, 30)], [(1, 70), (70, 9)], [(2, 1, 9, 8), (1, 3, 8, 7)], [(5, 0), (0, 6)]]
    shapes += [[(4, 9, 8), (1, 8, 7)], [(50, 3, 3)] * 2, [(20, 6, 6)] * 2, [(300, 4), (4, 4)], [(3, 300), (300, 3)]]
    arrays = [(3 * rng.normal(size=shape)).astype(dtype) for pair in shapes for shape in pair]
    agree(lambda *xs: [a @ b for a, b in zip(xs[::2], xs[1::2])], *arrays)


@pytest.mark.parametrize("m, k, n", [(2, 3, 2), (30, 2, 20), (9, 8, 7)])
def test_zero_times_anything_is_zero_in_a_scaled_product(m, k, n):
    a, b = rng.normal(size=(m, k)), rng.normal(size=(k, n))
    a[0, 1], b[1, 1], b[1, 0] = 0, np.nan, np.inf
    agree(lambda a, b: [scale_matmul(a, b)], a, b)


def test_writes_to_separate_windows_share_a_nest():
    def stacked(x):
        wave = np.sin(x)
        return [np.stack([wave, wave * x, wave + 1])]

    assert nests_in(stacked, np.ones(100)) == 1
    agree(stacked, rng.normal(size=100))


@pytest.mark.parametrize(
    "windows",
    [np.s_[0:80:2, 1:80:2], np.s_[0:40, 39:79], np.s_[0:80:2, 2:82:2], np.s_[79:39:-1, 1:41], np.s_[0:120:3, 1:81:2]],
    ids=str,
)
def test_windows_that_may_overlap_are_written_in_order(windows):
    def overlapping(x, y):
        z, wave = x + 0, np.sin(y)
        z[windows[0]] += wave
        z[windows[1]] = wave * y
        return [z]

    agree(overlapping, rng.normal(size=120), rng.normal(size=40))


@both_ways
def test_an_update_copies_only_the_row_and_the_column_that_it_reads(runtime_sizes):
    def eliminated(x):
        y = x + 0
        y[1:, 1:] = y[1:, 1:] - y[1:, 2, None] * y[3, 1:]
        return [y]

    x = rng.normal(size=(30, 40))
    assert nests_in(eliminated, x) == 2
    agree(eliminated, x, runtime_sizes=runtime_sizes)


@both_ways
@pytest.mark.parametrize("shape", [(3, 90_001), (2, 3, 50_000), (5, 301, 200)], ids=str)
def test_threads_cut_an_inner_loop_where_the_outer_ones_are_short(shape, runtime_sizes):
    def sums(x):
        wave = np.sin(x)
        return [np.sum(wave, 0), np.sum(wave, -1), np.max(wave, 1)]

    agree(sums, rng.normal(size=shape), runtime_sizes=runtime_sizes)


@both_ways
@pytest.mark.parametrize("shape", [(45,), (70, 33), (900, 3)], ids=str)
def test_neighbouring_elements_are_interleaved_in_registers(shape, runtime_sizes):
    def stacked(x):
        wave = np.sin(x)
        three = np.stack([wave, x, wave * x], -1)
        five = x[..., None] * np.arange(5.0)
        for place, values in (2, wave), (1, x), (3, wave * x):
            five = Accumulate((1,) * x.ndim + (POINT,))(five, values, *[0] * x.ndim, place, *x.shape)
        return [three, five, np.stack([x > 0, wave > 0], -1)]

    agree(stacked, rng.normal(size=shape), runtime_sizes=runtime_sizes)


def test_nests_that_do_the_same_work_share_their_code():
    def layers(x, y):
        return [np.tanh(np.tanh(x) @ y) @ y, np.tanh(y[::-1]) @ x]

    x, y = rng.normal(size=(2, 30, 30))
    agree(layers, x, y)
    assert str(program_of(graph_of(layers, [x, y])).module).count("define internal void @nest") == 2


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_a_product_with_its_own_transpose_is_mirrored(dtype):
    def grams(x, items):
        return [x.T @ x, x @ x.T, items @ np.swapaxes(items, 1, 2), scale_matmul(x[1:].T, x[1:]), x[1:].T @ x[:-1]]

    agree(grams, rng.normal(size=(541, 301)).astype(dtype), rng.normal(size=(3, 70, 140)).astype(dtype))


def test_a_row_is_updated_from_another_in_one_pass_even_if_they_are_the_same():
    def combined(x, i, j):
        y = x + 0
        y[i] -= 2 * y[j]
        return [y]

    x = rng.normal(size=(5, 100))
    assert nests_in(combined, x, 1, 2) == 2
    for i, j in (1, 2), (3, 3):
        agree(combined, x, i, j)


def test_a_row_that_a_later_write_shifts_is_read_as_it_was():
    def shifted(x):
        y = x + 0
        old = y[1, :-1] * 2
        y[0, :-1] = old
        y[1, 1:] = old + 1
        return [y]

    agree(shifted, rng.normal(size=(3, 200)))


def test_a_transposed_product_does_not_share_the_nest_of_an_unrelated_update():
    def backward_step(weights, total, derivative):
        return [weights.T @ derivative, total + derivative[:, None] * derivative]

    arguments = *rng.normal(size=(2, 32, 32)), rng.normal(size=32)
    assert nests_in(backward_step, *arguments) == 2
    agree(backward_step, *arguments)


def test_a_masked_load_stays_before_the_store_that_overwrites_it():
    def f(p, n):
        x, y, s = p[1 : 4 - n % 2].copy(), p[4 - n % 2 : 2 * (3 - n % 2) + 1].copy(), float(p[0])
        for _ in range(n % 3 + 1, -1, -1):
            x[1:][:] = s
        return s + (2 * x + 3 * y).sum()

    assert list(pg.grad(f)(np.ones(7), 2)) == [5, 2, 0, 0, 3, 3, 3]
