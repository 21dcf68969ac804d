"""The tables and the cold paths of a package do not make its graph long."""

import numpy as np
import pytest
from support.gradients import assert_compiles_whole

import plaingrad as pg

TABLES = """
import math

SCALE = 2.5
GUESSES = [{"a": 0.5 + n} for n in range(6)]
SERIES = [[[1 / (1 + k), 0.1 * k, 1.0 + n] for k in range(count)] for n, count in enumerate([200, 3, 100])]

def scaled(p):
    return SCALE * p[0] + len({guess["a"] for guess in GUESSES}) * p[1]

def series(p):
    total = 0.0
    for i in range(len(SERIES)):
        for k in range(len(SERIES[i])):
            total += SERIES[i][k][0] * math.cos(SERIES[i][k][1] + SERIES[i][k][2] * p[0])
    return total * p[1]
"""
RETRIES = f"""
def last_resort(x):
    return x * ({" + ".join(f"np.sin({n} * x)" for n in range(1, 61))})

def halve(x, tries=0):
    if tries == 2:
        return last_resort(x)
    return halve(x / 2, tries + 1) if x > 1 else x * x
"""
X = np.array([0.5, 2.0])


def test_the_floats_of_a_package_are_constants_until_one_changes(install):
    package = install(TABLES)
    compiled = pg.jit(lambda p: package.scaled(p), fallback="error", backend="vm")
    for package.SCALE in 2.5, 3.5, -0.0, 4.5:
        assert compiled(X) == package.scaled(X)
    assert compiled.cache_info().misses == 2


def test_a_loop_over_a_long_table_stays_a_loop_beside_a_short_one(install):
    package = install(TABLES)
    assert_compiles_whole(lambda p: package.series(p))
    assert str(pg.graph(package.series, X)).count("cos(") == 5


def test_a_long_path_that_a_recursion_does_not_take_is_compiled_later(install, monkeypatch):
    monkeypatch.setattr("plaingrad.frontend.control.shared_calls.VERY_LONG", 100)
    package = install(RETRIES)
    compiled = pg.jit(lambda x: package.halve(x), fallback="error", backend="vm")
    for x, misses in (0.5, 1), (1.5, 1), (9.0, 2):
        assert compiled(x) == pytest.approx(package.halve(x))
        assert compiled.cache_info().misses == misses
