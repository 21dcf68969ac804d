"""Strings that the data chooses among constants compile, alone and in lists that grow."""

import numpy as np
import pytest
from support.behaviour import X, Y, assert_right_derivative, assert_same_behaviour

import plaingrad as pg

pytestmark = pytest.mark.filterwarnings("ignore::plaingrad.ZeroDerivativeWarning")

SCALES = {"Steep": 3.0, "Mild": 2.0, "Flat": 1.0}
MANY = [f"method {n}" for n in range(20)]


def methods(x):
    names = []
    for name, least in [("Steep", 1.0), ("Mild", 0.5), ("Flat", 0.0)]:
        if x[0] > least:
            names.append(name)
    while len(names) < 2 * x[1]:
        names.append("Flat")
    return names


def compared(x):
    return x[1] ** 2 if methods(x)[0] == "Mild" else x[1] * (methods(x)[-1] != "Flat")


def searched(x):
    names = methods(x)
    return x[2] * names.count("Flat") + x[3] * ("Steep" in names) + x[4] * (names[0] in ("Mild", "Flat"))


def looked_up(x):
    return sum(SCALES[name] * x[0] ** len(name.lower()) for name in methods(x))


def rearranged(x):
    names = ["Mild" if x[2] > 1 else "Other", *methods(x)]
    names.remove("Flat")
    names.insert(1, "New")
    names[int(x[0])] = "Set"
    return x[0] * names.index("Set") + x[1] * names[-1].startswith("S")


def in_records(x):
    found = [("high" if v > 1 else "low", v * v) for v in x if v > 0.5]
    return sum(square for name, square in found if name == "high")


def among_many(x):
    names = []
    for n, name in enumerate(MANY):
        if 8 * x[0] < n:
            names.append(name)
    best = names[0] if x[1] > 1 else names[1]
    return x[0] * MANY.index(best)


def formatted(x):
    return x[0] ** 2 if f"{methods(x)[0]}!".upper() == "STEEP!" else x[1]


@pytest.mark.parametrize("function", [compared, searched, looked_up, rearranged, in_records, among_many, formatted])
def test_a_name_chosen_by_the_data_compiles(function):
    assert_same_behaviour(function, (X,), (Y,))
    assert_right_derivative(function, X, Y)


def test_a_list_of_names_is_returned():
    assert_same_behaviour(methods, (X,), (Y,), (-X,), backend="cpu")
    assert_same_behaviour(lambda x: [(None if v > 1.5 else "low") for v in x if v > 0.5], (X,), (Y,), fallback="allow")


def test_names_are_formatted_into_a_message():
    def check(x):
        if len(names := methods(x)) > 3:
            raise ValueError(f"{names[0]} is not among {', '.join(names[1:])}")
        return np.sum(x)

    with pytest.raises(ValueError, match="Flat is not among Flat, Flat, Flat"):
        pg.jit(pg.grad(check), fallback="error", backend="vm")(Y)
