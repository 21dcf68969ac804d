"""Structured arrays that the function itself makes."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support.gradients import POINT, assert_compiles_whole

import plaingrad as pg

PARTICLE = np.dtype([("mass", float), ("place", float, (2,)), ("kind", np.int32)])


def by_fields(p):
    table = np.zeros(3, [("mass", float), ("place", float, (2,))])
    table["mass"], table["place"] = p[0] ** np.arange(3), p
    table[1]["mass"] += p[1]
    return np.sum(table["mass"][:, None] * table["place"] ** 2)


def by_rows(p):
    table = np.array([(p[0], p, 1.7), (2.0, (p[1], 1.0), 2)], dtype=PARTICLE)
    return sum(row["mass"] * row["kind"] * row["place"][0] for row in table)


@pytest.mark.parametrize("function", [by_fields, by_rows])
def test_compiles_whole(function):
    assert_compiles_whole(function)


def test_one_that_is_returned_shares_memory_with_its_fields():
    def f(p):
        table = np.zeros(2, PARTICLE)
        table["mass"] = p
        return table, table["mass"]

    table, mass = pg.jit(f, fallback="allow", backend="vm")(POINT)
    assert_array_equal(table, f(POINT)[0], strict=True)
    assert np.shares_memory(table, mass)


@pytest.mark.filterwarnings("ignore::plaingrad.FallbackWarning")
def test_python_may_read_and_write_one_inside_a_derivative():
    def f(p):
        table = np.zeros(2, PARTICLE)
        table["mass"] = 2.0, 1.0
        table.sort(order="mass")
        return table["mass"] @ p

    assert_array_equal(pg.grad(f)(POINT), [1.0, 2.0])
