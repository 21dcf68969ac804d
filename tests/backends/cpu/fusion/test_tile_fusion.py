"""Nests that work row by row share strips, and give the VM's results however the strips fall."""

import numpy as np
import pytest
from support.native_code import run_python
from support.native_graphs import agree, graph_of, program_of

from plaingrad.backends.cpu.fusion import parallel, tile_fusion
from plaingrad.backends.cpu.lowering import strip_mining
from plaingrad.primitives.indexing import Gather, Write
from plaingrad.primitives.products import scale_matmul

rng = np.random.default_rng(0)
both_ways = pytest.mark.parametrize("runtime_sizes", [False, True], ids=["static", "runtime"])


@pytest.fixture(autouse=True)
def small_strips(monkeypatch):
    monkeypatch.setattr(tile_fusion, "WORTH_THREADS", 0)
    monkeypatch.setattr(parallel, "WORTH_THREADS", 1 << 8)
    monkeypatch.setattr(parallel, "_CHUNK", 1 << 6)
    monkeypatch.setattr(strip_mining, "_STRIP_BYTES", 1 << 10)


def scheduled(function, *args):
    graph = graph_of(function, args)
    return [node for node in program_of(graph).schedule(graph) if node.primitive.name in ("nest", "chain")]


def softmax(x):
    shares = np.exp(x - np.max(x, -1, keepdims=True))
    return shares / np.sum(shares, -1, keepdims=True)


def attention(q, k, v):
    weights = softmax(q @ np.swapaxes(k, -1, -2))
    return [weights @ v, scale_matmul(np.swapaxes(weights, -1, -2), v)]


def test_only_the_result_of_a_softmax_is_stored_whole():
    (node,) = scheduled(lambda x: [softmax(x)], np.ones((100, 30)))
    assert [var.type.shape for var in node.results] == [(100, 30)]


def test_batched_products_join_a_chain():
    (node,) = scheduled(attention, *[np.ones((6, 3, 20, 9))] * 3)
    assert [var.type.shape for var in node.results] == [(6, 3, 20, 9)] * 2


@both_ways
@pytest.mark.parametrize("shape", [(0, 9), (17, 0), (101, 7), (96, 150), (5, 7, 11), (3, 43, 20)], ids=str)
def test_rows_and_the_sums_across_them(shape, runtime_sizes):
    def normalised(x):
        shares = np.exp(x - np.max(x, -1, keepdims=True, initial=0))
        y = shares / np.sum(shares, -1, keepdims=True)
        across = np.sum(y * x, tuple(range(x.ndim - 1)))
        return [y, np.max(y, initial=0), np.sum(y, 0), y * across]

    agree(normalised, rng.normal(size=shape), runtime_sizes=runtime_sizes)


@both_ways
def test_products_in_a_chain(runtime_sizes):
    def both(q, k, v, x, w):
        return [*attention(q, k, v), softmax(np.tanh(x @ w) @ w.T), (x @ w[:, 0]) @ x]

    shapes = [(6, 3, 20, 9)] * 3 + [(203, 12), (12, 17)]
    agree(both, *(rng.normal(size=shape) for shape in shapes), runtime_sizes=runtime_sizes)


def test_a_step_that_needs_other_rows_waits_for_the_chain():
    def crossing(x, rows):
        y = softmax(x)
        return [y + y.T, np.sum(Gather()(y, rows) * y, 1), y[::-1] * y, y * np.sum(y, 1), y @ y]

    agree(crossing, rng.normal(size=(40, 40)), rng.integers(40, size=40))


@both_ways
def test_a_write_does_not_overtake_the_reads_of_a_chain(runtime_sizes):
    def overwriting(x):
        y = x + 1
        y[::-1] = softmax(y)
        z = softmax(y)
        y[:, 1:] += z[:, :1] * np.sum(z * y[::-1], 1, keepdims=True)
        return [y, z]

    agree(overwriting, rng.normal(size=(64, 33)), runtime_sizes=runtime_sizes)


def test_the_bits_do_not_depend_on_the_number_of_threads():
    script = """
        import hashlib, numpy as np, plaingrad as pg

        def sums(x):
            shares = np.exp(x) / np.sum(np.exp(x), 1, keepdims=True)
            return np.concatenate([np.sum(shares * x, 0), np.sum(x[:5].T @ x[:5], 1), [np.sum(np.sin(x))]])

        print(hashlib.sha256(pg.jit(sums)(np.random.default_rng(0).normal(size=(3001, 300)))).hexdigest())
    """
    assert run_python(script, PLAINGRAD_NUM_THREADS="1") == run_python(script, PLAINGRAD_NUM_THREADS="3")


def test_an_update_of_a_constant_keeps_the_rest_of_it():
    def framed(x):
        y = Write((1, 1))(np.arange(40.0 * 9).reshape(40, 9), softmax(x), 0, 1, 40, 7)
        return [softmax(y / 100)]

    agree(framed, rng.normal(size=(40, 7)))
