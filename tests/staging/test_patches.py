"""A patch of a library, a builtin or a class is seen when it starts and when it ends, and never by the compiler."""

import builtins
import math
import random
import subprocess
import sys
import time
import types
from unittest import mock

import numpy as np
import pytest
import scipy.special
import scipy.stats
from numpy.testing import assert_allclose

import plaingrad as pg

pytestmark = pytest.mark.filterwarnings("ignore")


class Base:
    """A base."""

    def __init__(self, x):
        self.value = x

    def scale(self):
        return 2.0


class Other(Base):
    def scale(self):
        return 3.0


class Model(Base):
    def __init__(self, x):
        Base.__init__(self, x)


MODEL = Model(1.0)


def imports(x):
    from math import floor

    return floor(x)


def ninefold(*args):
    return 9.0


CASES = {
    "a ufunc": (lambda x: np.sin(x), mock.patch("numpy.sin", np.cos)),
    "a ufunc on constants": (lambda x: x * np.exp(1.0), mock.patch("numpy.exp", lambda x: 2 * x)),
    "a reduction": (lambda x: np.linalg.norm([x, x]), mock.patch("numpy.linalg.norm", return_value=7.0)),
    "a constant": (lambda x: x * np.pi, mock.patch("numpy.pi", 3.0)),
    "math": (lambda x: math.sqrt(x), mock.patch("math.sqrt", ninefold)),
    "a window": (lambda x: x * np.kaiser(3, 1.0)[0], mock.patch("numpy.kaiser", lambda n, beta: np.ones(n))),
    "scipy": (lambda x: scipy.special.erf(x), mock.patch("scipy.special.erf", ninefold)),
    "a method of an object": (lambda x: scipy.stats.norm.pdf(x), mock.patch.object(scipy.stats.norm, "pdf", ninefold)),
    "a clock": (lambda x: time.time() > 10, mock.patch("time.time", return_value=5.0)),
    "a draw": (lambda x: np.random.rand() > 1, mock.patch("numpy.random.rand", ninefold)),
    "a builtin": (lambda x: abs(x), mock.patch("builtins.abs", lambda x: 2 * x)),
    "another builtin": (lambda x: x * ord("a"), mock.patch.object(builtins, "ord", ninefold)),
    "a new attribute": (lambda x: getattr(np, "gain", x), mock.patch("numpy.gain", 4.0, create=True)),
    "an imported name": (imports, mock.patch("math.floor", ninefold)),
    "a module": (imports, mock.patch.dict(sys.modules, math=types.SimpleNamespace(floor=ninefold, __name__="math"))),
    "a list of a library": (lambda x: len(sys.argv), mock.patch("sys.argv", ["a"] * 99)),
    "a special method": (
        lambda x: Model(x).value,
        mock.patch.object(Base, "__init__", lambda s, x: s.__dict__.update(value=7)),
    ),
    "a docstring": (lambda x: Base.__doc__, mock.patch.object(Base, "__doc__", "Another.")),
    "a property": (lambda x: MODEL.value, mock.patch.object(Base, "value", property(ninefold), create=True)),
    "__getattribute__": (lambda x: MODEL.value, mock.patch.object(Base, "__getattribute__", ninefold, create=True)),
}


@pytest.mark.parametrize("starts_patched", [False, True])
@pytest.mark.parametrize("name", CASES)
def test_a_patch_is_seen_while_it_lasts(name, starts_patched):
    f, patch = CASES[name]
    compiled, plain = pg.jit(f, backend="vm"), f(1.5)
    assert starts_patched or compiled(1.5) == pytest.approx(plain)
    with patch:
        assert compiled(1.5) == f(1.5) != plain
    assert compiled(1.5) == pytest.approx(plain)


def test_mock_of_random_ends_with_its_with_block():
    def noisy(x):
        return x + random.random()

    compiled = pg.jit(noisy)
    with mock.patch("random.random", lambda: 0.5):
        assert compiled(1.0) == 1.5
    assert compiled(1.0) != 1.5


def test_a_compile_uses_up_nothing_of_a_mock():
    with mock.patch("time.time", side_effect=[1.0, 2.0]), mock.patch("builtins.open", mock.mock_open(read_data="4")):
        compiled = pg.jit(lambda x: x * time.time() + np.sinh(x) * 0 + float(open("data").read()))
        assert [compiled(3.0), compiled(3.0)] == [7.0, 10.0]


def test_a_number_that_is_kept_in_a_library_stops_being_a_constant(monkeypatch):
    compiled = pg.jit(lambda: sys.gain, fallback="error", backend="vm")
    for gain in np.arange(5.0).tolist():
        monkeypatch.setattr(sys, "gain", gain, raising=False)
        assert compiled() == gain
    assert compiled.cache_info().misses == 2


def test_new_bases_and_a_new_name_are_seen():
    cls = type("Changing", (Base,), {})
    instance = cls(1.0)
    compiled = pg.jit(lambda: (instance.scale(), type(instance).__name__), fallback="error", backend="vm")
    assert compiled() == (2.0, "Changing")
    cls.__bases__ = (Other,)
    assert compiled() == (3.0, "Changing")
    cls.__name__ = "Changed"
    assert compiled() == (3.0, "Changed")


def test_the_compilers_own_rules_do_not_see_a_patch(monkeypatch):
    derivative = pg.grad(lambda x: np.sin(x) + np.sinc(x))
    before = derivative(1.0)
    monkeypatch.setattr(np, "sin", np.cos)
    assert_allclose(derivative(1.0), before - math.cos(1) - math.sin(1))
    assert np.sin is np.cos


def test_a_patch_from_before_the_first_compile_leaves_no_trace():
    script = """
import numpy as np, scipy.special, plaingrad as pg
from unittest import mock
def f(x): return scipy.special.expit(x) + np.mean([x])
with mock.patch("scipy.special.expit", lambda x: 2 * x), mock.patch("numpy.mean", lambda x: 3 * x[0]):
    print(pg.jit(pg.grad(f), backend="vm")(0.0))
print(pg.jit(pg.grad(f), backend="vm")(0.0))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == ["5.0", "1.25"]
