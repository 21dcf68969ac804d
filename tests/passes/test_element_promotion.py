"""A loop that touches one element of an array carries that element."""

import numpy as np
import pytest
from support.behaviour import X, Y, assert_right_derivative, assert_same_behaviour

import plaingrad as pg
from plaingrad.primitives.control import Loop, carried_params

LONG = np.cos(np.arange(40.0))


def horner(x):
    y = np.zeros(len(x))
    for i in range(len(x)):
        for k in range(12):
            y[i] = y[i] * x[i] + k
    return y


def nearest(x):
    best = np.full(len(x), 9.0)
    for i in range(len(x)):
        for k in range(20):
            if (distance := (x[i] - 0.37 * k) ** 2) < best[i]:
                best[i] = distance
    return best


def halved(x):
    y = 7 * x
    for i in range(len(x)):
        while y[i] > 1:
            y[i] *= 0.6
            y[i] += 0.01
    return y


def reads_its_neighbour(x):
    y = np.ones(len(x))
    for i in range(len(x)):
        for _ in range(9):
            y[i] = y[i] * x[i] / 2 + y[i - 1] / 4
    return y


def comes_back_to_an_element(x):
    y = np.ones(3)
    for i in range(len(x)):
        y[i % 3] = np.sin(y[i % 3] * x[i])
    return y


def out_of_bounds_only_if_entered(x):
    y = x.copy()
    for _ in range(len(x) - 40):
        y[45] = 2 * y[45]
    return y


@pytest.mark.parametrize(
    "f", [horner, nearest, halved, reads_its_neighbour, comes_back_to_an_element, out_of_bounds_only_if_entered]
)
def test_values_and_derivatives_are_pythons(f):
    assert_same_behaviour(f, (LONG,), (X,), (Y[:1],), backend="cpu")
    assert_right_derivative(lambda x: np.sum(f(x) ** 2), LONG, X)


@pytest.mark.parametrize("f", [horner, nearest, halved])
def test_the_inner_loop_carries_no_array(f):
    *_, inner = (node for node in pg.graph(f, LONG).region.walk() if isinstance(node.primitive, Loop))
    assert not any(param.type.shape for param in carried_params(inner))
