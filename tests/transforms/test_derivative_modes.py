"""Forward and reverse mode agree with differences on every kind of graph, and nest in any order."""

import numpy as np
import pytest
from corpus.differentiable_graphs import PROGRAMS, SIZE, compiled, derivative, gradient
from numpy.testing import assert_allclose

RNG = np.random.default_rng(11)
X, DIRECTION = RNG.uniform(0.5, 1.5, SIZE), RNG.normal(size=SIZE)

each_program = pytest.mark.parametrize("f", PROGRAMS.values(), ids=PROGRAMS)


def forward(f):
    return derivative(f, DIRECTION)


def reverse(f):
    return lambda x: np.sum(gradient(f)(x) * DIRECTION)


def difference(f):
    run = compiled(f)
    return (run(X + 1e-6 * DIRECTION) - run(X - 1e-6 * DIRECTION)) / 2e-6


@each_program
@pytest.mark.parametrize("size", [SIZE, None])
def test_first_order(f, size):
    expected = difference(f)
    for mode in (forward, reverse):
        assert_allclose(compiled(mode(f), size)(X), expected, rtol=1e-6)


@each_program
@pytest.mark.parametrize(("inner", "size"), [(forward, SIZE), (reverse, SIZE), (reverse, None)])
def test_second_order(f, inner, size):
    expected = difference(inner(f))
    for outer in (forward, reverse):
        assert_allclose(compiled(outer(inner(f)), size)(X), expected, rtol=1e-5)


@pytest.mark.parametrize("name", ["while_loop_with_a_branch", "size_changes_round_a_loop", "tree_recursion"])
def test_third_order(name):
    second = reverse(reverse(PROGRAMS[name]))
    assert_allclose(compiled(reverse(second))(X), difference(second), rtol=1e-5)
