"""Each deviation from Python is the one that docs/python.md states."""

import math

import numpy as np
from behaviour import X, Y, assert_same_behaviour

import plaingrad as pg


def compiled(function):
    return pg.jit(function, fallback="error", backend="vm")


def test_a_transform_shares_the_arrays_of_an_argument_but_not_its_containers():
    def f(state):
        state["array"][0] = 7.0
        state["number"] = 9.0
        return state["array"].sum()

    state = {"array": np.zeros(2), "number": 1.0}
    compiled(pg.grad(f))(state)
    assert (state["array"][0], state["number"]) == (7.0, 1.0)


def test_the_terms_of_a_series_may_need_more_than_64_bits():
    assert_same_behaviour(lambda x: sum(x[0] ** n / math.factorial(n) + x[1] / 2 ** (3 * n) for n in range(30)), (X,))


def test_a_long_string_is_a_loop():
    def f(x):
        weights, total = {"A": x[0], "C": x[1], "G": 1.0, "T": x[2]}, 0.0
        for letter in "ACGTTGCA" * 100:
            total = total * 0.5 + weights[letter]
        return total

    assert_same_behaviour(f, (X,), (Y,))
    assert len(str(pg.graph(f, X)).splitlines()) < 100
