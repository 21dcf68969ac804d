"""Packages that fill a cache on first use, return what no join covers, or need Python for no fault of theirs."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from support.gradients import POINT, assert_compiles_whole

import plaingrad as pg

SOURCE = """
import functools, inspect, os, re, zlib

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

def parse(text):
    units = []
    while text:
        found = re.match("([A-Z])([0-9]*)", text)
        units.append((found[1], int(found[2])) if found[2] else found[1])
        text = text[found.end():]
    return units

def count(tree):
    if isinstance(tree, str):
        return {tree: 1}
    if isinstance(tree, tuple):
        return {key: n * tree[1] for key, n in count(tree[0]).items()}
    return {key: n for part in tree for key, n in count(part).items()}

def mass(formula, p):
    counts = count(parse(formula))
    return counts["H"] * p[0] ** 2 + counts["O"] * p[1]

@functools.cache
def arity(function):
    return len(inspect.signature(function).parameters)

def flagged(path, p):
    return p @ p * (arity(mass) + os.path.exists(path))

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


def test_a_constant_string_is_parsed_while_compiling(install):
    package = install(SOURCE)
    assert_compiles_whole(lambda p: package.mass("H2O", p))


def test_whether_a_file_exists_is_asked_as_each_call_starts(install, tmp_path):
    package, path = install(SOURCE), str(tmp_path / "flag")
    value, _ = assert_compiles_whole(lambda p: package.flagged(path, p))
    (tmp_path / "flag").touch()
    assert_allclose(value(POINT), 3 * POINT @ POINT)


def test_what_follows_a_statement_of_pythons_is_reported(install):
    package = install(SOURCE)
    with pytest.raises(pg.FallbackError):
        pg.jit(lambda p: package.digest(p), fallback="error", backend="vm")(POINT)
