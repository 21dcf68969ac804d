"""Speculation inside other people's packages: traps, values taken from the call at hand, and pruned branches."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from support.gradients import POINT, assert_compiles_whole

import plaingrad as pg

CHECKED = """
import json, warnings, zlib

def energy(p):
    if p[0] < 0:
        raise ValueError(json.dumps({"p": p.tolist()}))
    if p[1] > 10:
        warnings.warn("large")
    return np.sum(p**2)

def two_blocks(p):
    first = zlib.crc32(p.tobytes()) % 2
    second = len(json.dumps(p.tolist()))
    return p[0] * (first + second)

def smooth(p):
    if p[0] == 0:
        return 1.0
    return 1.0 + json.loads("3.0") * p[0]
"""


def test_a_path_that_reports_bad_input_does_not_stop_the_rest(install):
    package = install(CHECKED)
    assert_compiles_whole(lambda p: package.energy(p))


@pytest.mark.filterwarnings("ignore::plaingrad.FallbackWarning")
@pytest.mark.parametrize("transform", [lambda f: f, pg.grad])
def test_a_call_that_takes_such_a_path_does_what_python_does(install, transform):
    package, calls = install(CHECKED), np.zeros(1)

    def f(p):
        calls[0] += 1
        return package.energy(p)

    compiled = pg.jit(transform(f), backend="vm")
    compiled(POINT)
    with pytest.warns(UserWarning, match="large"):
        assert np.sum(compiled(np.array([1.0, 20.0]))) in (401.0, 42.0)
    with pytest.raises(ValueError, match=r'{"p": \[-1.0, 2.0\]}'):
        compiled(np.array([-1.0, 2.0]))
    assert calls[0] == 3


@pytest.mark.filterwarnings("ignore::plaingrad.FallbackWarning")
def test_a_tie_beside_a_trap_does_not_give_the_slope_of_the_special_case(install):
    package = install(CHECKED)
    gradient = pg.grad(lambda p: package.smooth(p))
    assert_allclose([gradient(np.full(1, x))[0] for x in (0.0, 1.0, 0.0)], [np.nan, 3.0, np.nan])


def test_an_int_that_the_data_decides_is_taken_from_the_call_and_checked(install):
    package = install("""
        def by_class(p, labels):
            kinds = np.unique(labels)
            return sum({f"class {k}": np.sum(p[labels == kinds[k]] ** (k + 1)) for k in range(len(kinds))}.values())

        def first(p):
            return np.sum(p[np.flatnonzero(p > 1).squeeze()] ** 2)
    """)
    assert_compiles_whole(lambda p: package.first(p), POINT, POINT + 1, POINT)
    compiled = pg.jit(lambda p, labels: package.by_class(p, labels), backend="vm", fallback="allow")
    for labels in [0, 1], [1, 1], [2, 0]:
        assert_allclose(compiled(POINT, np.array(labels)), package.by_class(POINT, np.array(labels)))


def test_branches_that_cannot_be_joined_are_pruned(install):
    package = install("""
        def scaled(p):
            options = {}
            for name, limit in ("a", 1.0), ("b", 2.0):
                if p[1] > limit:
                    options[name] = p[0] * limit
            return sum(options.values()) * p[1]
    """)
    value, _ = assert_compiles_whole(lambda p: package.scaled(p), POINT, POINT + 0.1)
    assert value.cache_info().misses == 1
    loose = pg.jit(lambda p: package.scaled(p), backend="vm", fallback="allow")
    for p in POINT, POINT + 1, POINT - 1:
        assert_allclose(loose(p), package.scaled(p))


def test_an_error_names_both_lines(install):
    package = install(CHECKED)
    with pytest.raises(pg.FallbackError, match=r"(?s)^test_foreign_calls.py:\d+: .*in two_blocks, at theirs.py:\d+"):
        pg.jit(lambda p: package.two_blocks(p), fallback="error")(POINT)


@pytest.mark.parametrize("transform", [lambda f: f, pg.grad])
def test_explain_lists_all_that_blocks_a_call(install, transform):
    package = install(CHECKED)
    sites = pg.explain(transform(lambda p: package.two_blocks(p)), POINT).fallbacks
    assert {site.location.text.partition(" ")[0] for site in sites} >= {"first", "second"}


def test_a_return_inside_a_generators_with_block_has_one_type(install):
    package = install("""
        import contextlib
        settings = {"checks": True}

        @contextlib.contextmanager
        def unchecked():
            old, settings["checks"] = settings["checks"], False
            try:
                yield
            finally:
                settings["checks"] = old

        def root(p):
            with unchecked():
                if p[0] < 0:
                    raise ValueError("negative")
                return np.sqrt(p[0]) * p[1]
    """)
    value, _ = assert_compiles_whole(lambda p: package.root(p))
    with pytest.raises(ValueError, match="negative"):
        value(-POINT)
    assert package.settings == {"checks": True}


SPECIAL_CASES = """
def threshold(x):
    return 1.0 if abs(x) < 1e-10 else np.expm1(x) / x

def tolerance(x, tol=1e-8):
    return 1.0 if abs(x) < tol else np.expm1(x) / x

class Settings:
    eps = np.array([1e-8])

def variable(x):
    angle = np.sin(x)
    return 1.0 if angle < Settings.eps[0] and angle > -Settings.eps[0] else np.expm1(x) / x

def relative(x):
    return 1.0 if abs(x) < 1e-10 * (1 + x) else np.expm1(x) / x

def trimmed(x):
    terms = np.array([x / 2, 1.0])
    while abs(terms[0]) < 1e-14:
        terms = terms[1:]
    return terms.sum()

def two_ends(x):
    low, high = -1 / x if x > 0 else -np.inf, -1 / x if x < 0 else np.inf
    return (np.log1p(x) / x if x != 0 else 1.0) * (low < 1 < high) * -1

def cancelling(x):
    return 1.0 if x == 0 else 1 + x + (np.log(abs(np.exp(x) - 1) + 1e-16) - np.log(abs(x)))

def pruned(x):
    terms = {}
    if x != 0:
        terms["a"] = np.sin(x)
    return sum(terms.values()) + x

def speculated(x):
    n = int(x != 0)
    return sum((np.sin(x),) * n) * np.ones((1,) * n).sum()

def by_rank(p):
    return np.ones((2,) * int(p[0])).sum() * p[1]
"""


@pytest.mark.parametrize("name", ["threshold", "tolerance", "variable", "relative", "trimmed", "two_ends"])
def test_a_packages_special_case_has_the_limit_of_the_derivative(install, name):
    function = getattr(install(SPECIAL_CASES), name)
    assert_allclose(pg.jit(pg.grad(lambda x: function(x)), backend="vm")(0.0), 0.5)


@pytest.mark.parametrize("name", ["cancelling", "pruned", "speculated"])
def test_a_special_case_whose_limit_is_out_of_reach_has_no_derivative(install, name):
    function = getattr(install(SPECIAL_CASES), name)
    assert np.isnan(pg.jit(pg.grad(lambda x: function(x)), backend="vm")(0.0))


def test_calls_that_alternate_between_two_ints_compile_once_for_each(install):
    package = install(SPECIAL_CASES)
    gradient = pg.jit(pg.grad(lambda p: package.by_rank(p)), backend="vm")
    for rank in [1, 2] * 10:
        assert_allclose(gradient(np.array([rank + 0.5, 1.0])), [0, 2**rank])
    assert gradient.cache_info().misses == 2
