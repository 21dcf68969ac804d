"""Whatever tile is chosen for a nest, and on whatever processor, the results are the VM's."""

import math

import numpy as np
import pytest
from support.native_graphs import agree, graph_of, native

from plaingrad.backends.cpu.fusion import loop_order, tiling
from plaingrad.backends.cpu.llvm import host
from plaingrad.primitives.elementwise import scale
from plaingrad.primitives.indexing import Gather, ScatterAdd
from plaingrad.primitives.shapes import Iota

rng = np.random.default_rng(0)
both_ways = pytest.mark.parametrize("runtime_sizes", [False, True], ids=["static", "runtime"])


@pytest.fixture(params=["", "x86-64-v3", "x86-64"] if host.cpu().vector_bytes == 64 else [""])
def any_processor(request, monkeypatch):
    monkeypatch.setenv("PLAINGRAD_CPU", request.param)


def each_plan(monkeypatch):
    """Make the largest nest take each of its candidates in turn."""
    monkeypatch.setattr(tiling, "_WORTH_ROWS", 0)
    choice, counts = 0, [1]

    def forced(loops):
        options = tiling.candidates(loop_order.simplified(loops))
        counts.append(len(options))
        return options[choice % len(options)]

    monkeypatch.setattr(tiling, "plan", forced)
    while choice < max(counts):
        yield
        choice += 1


@pytest.mark.parametrize("shape, dtype", [((13, 3, 21), "f8"), ((5, 16, 10), "f4")], ids=str)
def test_every_plan_gives_the_same_results(monkeypatch, shape, dtype):
    def mixed(x, turned, column):
        y = x * turned.T + column
        return [y, y > 0, np.sum(y, 2), np.max(y, 0), np.sum(y * x, (0, 1)), np.sum(y)]

    arrays = [rng.normal(size=each).astype(dtype) for each in (shape, shape[::-1], (shape[1], 1))]
    for _ in each_plan(monkeypatch):
        agree(mixed, *arrays)


@both_ways
def test_every_plan_gathers_and_counts_alike(monkeypatch, runtime_sizes):
    def lookups(table, rows):
        counted = Iota()(rows.shape[0])[:, None] + Iota()(table.shape[1])
        return [Gather()(table, rows) + Gather()(table[:, 0], counted)]

    for _ in each_plan(monkeypatch):
        agree(lookups, rng.normal(size=(40, 21)), rng.integers(40, size=19), runtime_sizes=runtime_sizes)


@pytest.mark.usefixtures("any_processor")
def test_a_runtime_row_of_any_length_touches_only_its_own_elements():
    def partly(x, flags, small):
        y, marks = x + 0, flags | False
        y[1:-1] += np.log(x[2:])
        marks[1:-1] = small[2:] > 0
        return [y, marks, np.sum(x), np.min(x, initial=9), np.all(x > 0), np.sum(small * small, dtype=small.dtype)]

    def arguments(n):
        return rng.uniform(1, 2, n), np.ones(n, bool), rng.integers(-9, 9, n).astype("i2")

    graph = graph_of(partly, arguments(3), runtime_sizes=True)
    compiled = native(graph)
    for n in range(200):
        args = arguments(n)
        for found, expected in zip(compiled(*args), partly(*args), strict=True):
            np.testing.assert_allclose(found, expected, rtol=1e-13)


@pytest.mark.usefixtures("any_processor")
def test_static_rows_that_do_not_fill_their_registers():
    def rows(*xs):
        return [each for x in xs for each in (np.log(x[:, 1:]), np.min(x[:, 1:], 1), np.sum(x[:, 1:], 0))]

    agree(rows, *(rng.uniform(1, 2, (5, n + 1)) for n in (5, 8, 17, 23, 29, 33, 64)))


@pytest.mark.usefixtures("any_processor")
def test_steps_of_every_short_length_and_either_sign():
    def stepped(x):
        y = x + 0
        y[::-1] = x * 2
        y[::3] += x[::-3]
        return [y, *(x[::step] + 1 for step in (2, -2, 4, 5))]

    agree(stepped, rng.normal(size=211))


def test_a_scatter_ends_where_its_indices_do():
    agree(lambda *args: [ScatterAdd()(*args)], np.zeros(20), rng.normal(size=45), rng.integers(20, size=45))


@both_ways
@pytest.mark.usefixtures("any_processor")
def test_zero_times_anything_is_zero_in_an_iteration_that_first_tries_plain_products(runtime_sizes):
    def derivatives(x):
        a, b, c = x[0], x[1], x[2]
        chain = scale(scale(a, b) + 1, c)
        total = a + 0
        total[:, 1:] += scale(chain, b)[:, 1:]
        return [chain, total, np.sum(scale(chain, a), 0), np.sum(scale(a, c), 1), scale(b, c) > 0]

    x = rng.normal(size=(3, 70, 45))
    spoilt = rng.random(x.shape[1:]) < 0.02
    x[:, spoilt] = rng.permuted(np.tile([[0], [0], [np.inf]], spoilt.sum()), axis=0)
    x[:, 3, 5] = 1, np.nan, 2
    agree(derivatives, x, runtime_sizes=runtime_sizes)


@both_ways
@pytest.mark.parametrize("view", [np.s_[:], np.s_[:, :30]], ids=["whole", "short rows"])
def test_a_long_float64_sum_is_as_accurate_as_a_pairwise_one(view, runtime_sizes):
    x = np.full((150_000, 32), 0.1)
    total = native(graph_of(lambda x: [np.sum(x[view])], [x], runtime_sizes=runtime_sizes))
    assert total(x)[0] == pytest.approx(0.1 * x[view].size, rel=1e-15)
    x[7, 7] = math.inf
    assert total(x)[0] == math.inf
