"""The iterations that meet a boundary run apart, so that the others have plain indices."""

import numpy as np
import pytest
from support.behaviour import assert_right_derivative, assert_same_behaviour

import plaingrad as pg
from plaingrad import passes
from plaingrad.primitives.control import For


def periodic(x):
    y, n = np.empty(len(x)), len(x)
    for i in range(n):
        y[i] = x[i - 1] * x[(i + 2) % n] - x[(i - 1) % n]
    return y


def clamped(x):
    y = np.zeros(len(x))
    for i in range(len(x)):
        y[i] = x[max(i - 2, 0)] * x[min(i + 1, len(x) - 1)]
    return y


def one_sided(x):
    y, n = np.zeros(len(x)), len(x)
    for i in reversed(range(n)):
        if i > 0:
            y[i] += np.sin(x[i] - x[i - 1])
        if i != n - 1:
            y[i] += np.sin(x[i] * x[i + 1])
    return y


@pytest.mark.parametrize("f", [periodic, clamped, one_sided])
def test_a_peeled_loop_is_right_at_every_length(f):
    vectors = [np.cos(np.arange(n)) for n in (40, 33, 5, 4, 3, 2, 1, 0)]
    assert_same_behaviour(f, *((x,) for x in vectors), backend="cpu")
    assert_right_derivative(lambda x: np.sum(f(x) ** 2), *vectors[:5], backend="cpu")


@pytest.mark.parametrize("f", [periodic, clamped, one_sided])
def test_the_long_loop_tests_no_boundary(f):
    graph = passes.lower(pg.graph(f, np.ones(40)).region, lambda primitive: True)
    (loop,) = (node for node in graph.nodes if isinstance(node.primitive, For) and node.inputs[0].value > 30)
    names = {node.primitive.name for node in loop.regions[0].walk()}
    assert names.isdisjoint(["check_index", "remainder", "maximum", "minimum", "if", "where"])


def test_an_index_past_the_end_fails_after_the_earlier_writes():
    def shift(x):
        for i in range(len(x)):
            x[i] = x[i - 1] + x[i + 1]

    mine, theirs = np.arange(40.0), np.arange(40.0)
    for function, x in (pg.jit(shift, fallback="error"), mine), (shift, theirs):
        with pytest.raises(IndexError):
            function(x)
    assert mine.tolist() == theirs.tolist()
