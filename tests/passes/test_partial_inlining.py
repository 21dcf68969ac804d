"""The leaves of a branching recursion make no call and no array."""

import numpy as np
import pytest
from support.behaviour import assert_right_derivative, assert_same_behaviour

import plaingrad as pg
from plaingrad.passes import inline_base_cases
from plaingrad.passes.partial_inlining import base_case

X, VECTOR = np.linspace(0.5, 1.5, 7), pg.ArrayType((None,), float)


def halves(x):
    if len(x) == 1:
        return x[0] ** 2
    middle = len(x) // 2
    return np.sin(halves(2 * x[:middle] - x[0])) + halves(x[middle:] * x[-1])


def halves_of_arrays(x):
    if len(x) > 2:
        return np.concatenate([halves_of_arrays(x[::2] + 1), halves_of_arrays(x[1::2] ** 2)])
    return x * x[0]


def walk(children, values, node):
    if children[node, 0] < 0:
        return values[node]
    total = 0.0
    for side in range(2):
        total += values[node] * walk(children, values, children[node, side])
    return total


def countdown(x):
    return x[0] if len(x) == 1 else 0.5 * countdown(x[1:] + 1)


def test_the_leaves_compute_elements_and_the_function_loses_its_base_case():
    graph = inline_base_cases(before := pg.graph(halves, VECTOR).region)
    (function,) = graph.functions
    assert base_case(before.functions[0]) and not base_case(function)
    outside_calls = [node for node in function.body.nodes if not node.primitive.reads_by_index]
    assert not any(result.type.shape for node in outside_calls for result in node.results)


def test_a_linear_recursion_stays():
    assert not any(map(base_case, pg.graph(countdown, VECTOR).region.functions))


@pytest.mark.parametrize("f", [halves, lambda x: np.sum(halves_of_arrays(x) * np.arange(len(x)))])
def test_values_and_derivatives(f):
    assert_same_behaviour(f, (X[:2],), (X[:1],), (X,), backend="cpu")
    assert_right_derivative(f, X[:2], X, X[:1], backend="cpu")


def test_a_check_in_the_test_still_fails():
    tree = np.array([[1, 2], [-1, -1], [3, 4], [-1, -1], [-1, -1]])
    assert base_case(pg.graph(walk, tree, X, 0).region.functions[0])
    calls = [(tree, X, 0), (tree, X, 1), (tree, X, 9), (tree[:4], X, 0), (tree, X[:4], 0)]
    assert_same_behaviour(walk, *calls, backend="cpu", raises=IndexError)
