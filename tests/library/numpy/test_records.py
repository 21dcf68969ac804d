"""Structured arrays as arguments."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import plaingrad as pg


def particles(count=3):
    table = np.zeros(count, [("mass", float), ("name", "U4"), ("place", float, (2,)), ("kind", np.int8)])
    table["mass"], table["place"] = np.arange(1.0, count + 1), np.arange(2.0 * count).reshape(count, 2)
    return table


def by_fields(centre, table):
    return np.sum(table["mass"][:, None] * (table["place"] - centre) ** 2) / len(table)


def by_rows(centre, table):
    return sum(row["mass"] * np.sum((row["place"] - centre) ** 2) for row in table) / table.shape[0]


@pytest.mark.parametrize("inertia", [by_fields, by_rows])
def test_fields_are_data(inertia):
    slope = pg.jit(pg.grad(inertia), fallback="error", backend="vm")
    for table in particles(), particles(4), particles(5)[::-1]:
        expected = 2 * table["mass"] @ (1 - table["place"]) / len(table)
        assert_allclose(slope(np.ones(2), table), expected)


def scaled(table):
    table["mass"][1:] *= 2
    return table["mass"].sum(), table[1], table


def sorted_between_reads(table):
    masses = table["mass"]
    masses[0] = 9
    first = masses[0]
    table.sort(order="mass")
    return first + masses[0] + table["mass"][1], table[1], table


def assigned(table):
    row = table[0]
    row["mass"], table["kind"] = 7, 1
    table[2] = table[0]
    return table[table["mass"] > 2]["mass"].sum() + table.size, row, table


@pytest.mark.parametrize("function", [scaled, sorted_between_reads, assigned])
def test_writes_reach_the_array(function):
    mine, theirs = particles(), particles()
    total, row, table = pg.jit(function, fallback="allow", backend="vm")(mine)
    assert (total, row) == function(theirs)[:2] and table is mine and np.shares_memory(row["place"], mine)
    assert_array_equal(mine, theirs)
