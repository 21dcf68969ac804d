"""A bound on the iterations of a `while` is found only where it holds."""

import pytest

from plaingrad.api.inspection import scratch_dispatcher
from plaingrad.frontend.driver import Request
from plaingrad.passes import simplify
from plaingrad.passes.induction import most_iterations
from plaingrad.primitives.control import While


def counted(x):
    n = 1
    while n < 4 and x > 1:
        if x > 100:
            break
        x, n = x / 2, n + 1
    return x


def left_early(x):
    for _ in range(5):
        if (x := x / 2) < 1:
            break
    return x


def counted_sometimes(x):
    n = 0
    while n < 4 and x > 1:
        x /= 2
        if x > 10:
            n += 1
    return x


def counted_or_large(x):
    n = 0
    while n < 4 or x > 1:
        x, n = x / 2, n + 1
    return x


@pytest.mark.parametrize(
    ("function", "bound"), [(counted, 3), (left_early, 5), (counted_sometimes, None), (counted_or_large, None)]
)
def test_the_most_iterations_of_a_while(function, bound):
    dispatcher, root = scratch_dispatcher(function)
    graph = simplify(dispatcher.stage(Request(root, (50.0,), {})).graph)
    assert [most_iterations(node) for node in graph.all_nodes() if isinstance(node.primitive, While)] == [bound]
