"""A cheap recurrence on arrays is run again, where the backward loop may go forwards."""

import numpy as np
import pytest
from support.behaviour import assert_right_derivative

import plaingrad as pg

RATES, X = np.linspace(0.0, 0.3, 40), np.linspace(0.5, 1.5, 6)


def tapes_an_array(f):
    pushes = (node for node in pg.graph(pg.grad(f), X).region.walk() if node.primitive.name == "push")
    return any(atom.type.shape for node in pushes for atom in node.inputs[1:])


def present_value(payments):
    value, discount = np.zeros(len(RATES)), np.ones(len(RATES))
    for payment in payments:
        value += payment * discount
        discount *= 1 - RATES
    return np.sum(value**2)


def chebyshev(weights):
    total, before, present = np.zeros(len(RATES)), np.ones(len(RATES)), RATES.copy()
    for weight in weights:
        total += weight**2 * before
        before, present = present, 2 * RATES * present - before
    return np.sum(np.sin(total))


def in_an_outer_loop(weights):
    result, start = 0.0, RATES + 1
    for _ in range(5):
        result, power = np.sin(result), start
        for weight in weights:
            result += weight * np.sum(weight * power)
            power = power * RATES
        start = np.cos(start)
    return result


def normalised(weights):
    total, power = 0.0, RATES + 1
    for weight in weights:
        total += np.sum(np.sin(weight * power))
        power = power * RATES / np.sum(power)
    return total


@pytest.mark.parametrize("f", [present_value, chebyshev, in_an_outer_loop, normalised])
def test_only_an_elementwise_recurrence_is_repeated(f):
    assert tapes_an_array(f) == (f in (in_an_outer_loop, normalised))
    assert_right_derivative(f, X, X[:4] - 1, backend="cpu" if f is chebyshev else "vm")
