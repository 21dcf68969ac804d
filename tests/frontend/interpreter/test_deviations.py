"""Each deviation from Python is the one that docs/reference/python.md states."""

import math

import numpy as np
from support.behaviour import X, Y, assert_same_behaviour

import plaingrad as pg


def compiled(function):
    return pg.jit(function, fallback="error", backend="vm")


def test_a_transform_changes_the_containers_of_its_argument():
    def f(state):
        state["array"][0] = 7.0
        state["number"] = 2 * state.pop("gone")
        state["log"].append(state["array"])
        return state["array"].sum() * state["number"]

    state = {"array": (array := np.zeros(2)), "number": 1.0, "gone": 3.0, "log": (log := [])}
    assert compiled(pg.grad(f))(state)["gone"] == 14
    assert (list(state), array[0], state["number"]) == (["array", "number", "log"], 7.0, 6.0)
    assert state["array"] is array is log[0]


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
