"""Packages that fill a cache on first use, return what no join covers, or need Python for no fault of theirs."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from support.gradients import POINT, assert_compiles_whole

import plaingrad as pg

SOURCE = """
import zlib

BACKENDS, LOG = {}, {}

class Backend:
    def total(self, x):
        return np.sum(x**2)

def energy(p):
    if "numpy" not in BACKENDS:
        BACKENDS["numpy"] = Backend()
    return BACKENDS["numpy"].total(p)

def logged(p):
    LOG[len(LOG)] = 1.0
    return p @ p

def products(p):
    found = {}
    if p[0] > 0:
        found["water"] = p[0] ** 2
    found["soot"] = p[1] ** 3
    return found

def digest(p):
    try:
        return zlib.crc32(p.tobytes())
    except MemoryError:
        return 0
"""


def test_the_first_use_of_a_cache_may_be_under_a_derivative(install):
    package = install(SOURCE)
    gradient = pg.jit(pg.grad(lambda p: package.energy(p)), fallback="error", backend="vm")
    assert_allclose(gradient(POINT), 2 * POINT)
    backend = package.BACKENDS["numpy"]
    assert_allclose(gradient(2 * POINT), 4 * POINT)
    assert package.BACKENDS["numpy"] is backend


def test_a_dict_that_never_stops_growing_is_left_to_python(install):
    package = install(SOURCE)
    gradient = pg.jit(pg.grad(lambda p: package.logged(p)), fallback="allow", backend="vm")
    for _ in range(12):
        assert_allclose(gradient(POINT), 2 * POINT)
    assert list(package.LOG) == list(range(12))
    assert gradient.cache_info().misses < 8


def test_a_result_whose_keys_depend_on_the_path_follows_each_call(install):
    package = install(SOURCE)
    assert_compiles_whole(lambda p: sum(package.products(p).values()), POINT, 2 * POINT)
    total = pg.jit(lambda p: sum(package.products(p).values()), fallback="allow", backend="vm")
    assert [total(np.array([x, 2.0])) for x in (1, -1, 3)] == [9, 8, 17]


def test_what_follows_a_statement_of_pythons_is_reported(install):
    package = install(SOURCE)
    with pytest.raises(pg.FallbackError):
        pg.jit(lambda p: package.digest(p), fallback="error", backend="vm")(POINT)
