"""What packages do around their mathematics folds away under guards, and follows a change to what it reads."""

import bisect
import collections.abc
import contextvars
import dataclasses
import datetime
import enum
import functools
import importlib.util
import inspect
import logging
import numbers
import operator
import os
import pathlib
import platform
import re
import statistics
import sys
import threading
import time
import typing
import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose
from support.gradients import POINT, assert_compiles_whole
from support.one_liners import function_of

import plaingrad as pg

LOG, LOCAL, VARIABLE = logging.getLogger("bookkeeping"), threading.local(), contextvars.ContextVar("k", default=3.0)
ELEMENT, EPOCH, PATH = re.compile(r"([A-Z][a-z]?)(\d*)"), datetime.datetime(2000, 1, 1), pathlib.Path("a/b.csv")
MODES, MISSING, NAMES = typing.Literal["a", "b"], object(), {"a", "b"}
MODULES = bisect, collections, importlib, inspect, numbers, operator, platform, statistics, sys


def scaled(x: float, a: float = 2.0, *rest, k=3.0, **more) -> float:
    return x * a * k


@functools.singledispatch
def measure(x):
    return 1.0


@measure.register
def _(x: np.ndarray):
    return np.sum(x**3)


class Unit(enum.Enum):
    METRE = "m"


@dataclasses.dataclass(frozen=True, slots=True)
class Pair:
    a: float
    b: float = 1.0


class Table(collections.abc.Mapping):
    def __init__(self, **entries):
        self.entries = entries

    def __getitem__(self, key):
        return self.entries[key]

    def __iter__(self):
        return iter(self.entries)

    def __len__(self):
        return len(self.entries)


class Checked:
    def __new__(cls, value):
        made = super().__new__(cls)
        made.scale = 2.0
        return made

    def __init__(self, value):
        self.value = value

    def __setattr__(self, name, value):
        super().__setattr__(name, value * getattr(self, "scale", 1.0))


def tagged(function):
    @functools.wraps(function)
    def wrapper(*args):
        return function(*args)

    wrapper.tag = 2
    return wrapper


def without_values(x):
    try:
        return x.values
    except AttributeError:
        return x


def recording(x):
    with warnings.catch_warnings(record=True):
        warnings.simplefilter("error")
        return np.arcsin(x[0] / x[1])


LINES = """
np.sum(np.log(x + sys.float_info.min)) * (sys.version_info >= (3, 8)) * len(platform.system())
x @ x * len(typing.get_args(MODES)) * len(typing.get_type_hints(scaled)) * scaled.__code__.co_argcount
x @ x * (isinstance(x, collections.abc.Iterable) + isinstance(x[0], numbers.Real))
b = inspect.signature(scaled).bind(x[0], k=x[1]); b.apply_defaults(); scaled(*b.args, **b.kwargs)
x @ x * len(inspect.signature(lambda a, b=2: a).parameters) * len(inspect.getfullargspec(scaled).args)
measure(x) + measure(x[0])
x @ x * sum(int(n or 1) for _, n in ELEMENT.findall("H2SO4")) * int(re.match("[0-9]+", "12 atoms").group())
start = time.perf_counter(); y = x @ x; LOG.debug(f"{y} took {time.perf_counter() - start}"); y
before = np.seterr(divide="ignore"); y = np.sum(1 / x); np.seterr(**before); y
recording(x)
depth = getattr(LOCAL, "depth", 0); LOCAL.depth = depth + 1; y = x @ x * LOCAL.depth; LOCAL.depth = depth; y
token = VARIABLE.set(2.0); y = x @ x * VARIABLE.get(); VARIABLE.reset(token); y * VARIABLE.get()
x @ x * int(os.environ.get("NOT_SET", "2")) * ("notthere" not in sys.modules) * len(PATH.suffix)
x @ x * (datetime.datetime(2020, 3, 1) - EPOCH).days * EPOCH.timetuple().tm_yday
x @ x * (np.array(EPOCH, "datetime64[D]") - np.array(EPOCH, "datetime64[Y]") + 1).astype(int)
own = object(); x @ x * ({}.get(1, own) is own) * ({}.get(1, MISSING) is MISSING) * len(NAMES - {"a"})
np.sum(without_values(x) ** 2) * (importlib.util.find_spec("notthere") is None) * hasattr(x, "__array_interface__")
statistics.NormalDist(x[0], x[1]).cdf(1.0) * bisect.bisect([0.0, 1.0, 2.0], x[1]) * operator.methodcaller("sum")(x)
x @ x * (Unit("m") is Unit.METRE) * len(dataclasses.fields(Pair(x[0])))
t = Table(a=x[0], k=x[1]); scaled(1.0, **t) + sum(t.values()) * t.get("c", 2)
Checked(x[0]).value * x[1]
d = {"a": x[0]}; d.__setitem__("b", x[1]); d.__getitem__("a") * d["b"] * d.__len__() * d.__contains__("b")
g = tagged(scaled); g(x[0]) * g.tag * len(g.__name__) * x[1]
a = 3; x @ x * locals()["a"] * eval("a + 1") * globals()["scaled"](1.0)
c, d = Checked(x[0]), Checked(x[1]); {c: 1.0, d: 2.0}[d] * {id(c): c.value}[id(c)] * x[1]
xp = x.__array_namespace__(); xp.sum(xp.asarray(x, device=x.device) ** 2)
np.sum(np.require(x, float, ["W"]) ** 2) * int(10 * x[0] + 0.5).bit_length() * np.abs(np.emath.arcsin(x + 0.1j)).sum()
""".strip().splitlines()


@pytest.mark.parametrize("line", LINES)
def test_compiles_whole(line):
    assert_compiles_whole(function_of(line, globals()))


def test_settings_are_read_again_on_each_call(monkeypatch, caplog):
    def f(x):
        LOG.info("at %s", x[0])
        return x @ x * float(os.getenv("SCALE", "1")) * VARIABLE.get() * getattr(LOCAL, "scale", 1.0) * measure(x[0])

    def after_changes():
        monkeypatch.setenv("SCALE", "2")
        LOCAL.scale = 5.0
        VARIABLE.set(7.0)
        results.extend([compiled(POINT), f(POINT)])

    compiled, results = pg.jit(f, backend="vm", fallback="error"), []
    assert compiled(POINT) == f(POINT) and not caplog.records
    with caplog.at_level(logging.INFO, LOG.name):
        (thread := threading.Thread(target=after_changes)).start()
        thread.join()
    assert_allclose(*results)
    assert [record.getMessage() for record in caplog.records] == ["at 0.7"] * 2


@pytest.mark.parametrize("transform", [pg.jit, pg.grad])
def test_settings_that_are_not_restored_last(transform):
    def f(x):
        np.seterr(over="ignore")
        VARIABLE.set(7.0)
        warnings.simplefilter("ignore", BytesWarning)
        return x @ x

    def run():
        with np.errstate(all="warn"), warnings.catch_warnings():
            transform(f)(POINT)
            return np.geterr(), VARIABLE.get(), warnings.filters[0][:3]

    modes = {"divide": "warn", "over": "ignore", "under": "warn", "invalid": "warn"}
    assert contextvars.copy_context().run(run) == (modes, 7.0, ("ignore", None, BytesWarning))


@pytest.mark.filterwarnings("ignore::plaingrad.FallbackWarning")
@pytest.mark.parametrize("transform", [pg.jit, pg.grad])
def test_python_sees_a_setting_while_it_lasts(transform):
    seen = []

    def f(x):
        before, token = np.seterr(divide="raise"), VARIABLE.set(2.0)
        pg.opaque(lambda: seen.append((np.geterr()["divide"], VARIABLE.get())))()
        np.seterr(**before)
        VARIABLE.reset(token)
        return x @ x

    compiled, modes = transform(f), np.geterr()
    compiled(POINT), compiled(POINT)
    assert (seen, np.geterr(), VARIABLE.get()) == ([("raise", 2.0)] * 2, modes, 3.0)


@pytest.mark.filterwarnings("ignore::plaingrad.FallbackWarning")
def test_a_time_or_a_record_that_is_used_is_the_real_one():
    def f(x):
        start = time.perf_counter()
        with warnings.catch_warnings(record=True) as given:
            warnings.simplefilter("always")
            warnings.warn("once", stacklevel=1)
        return x @ x, time.perf_counter() - start, len(given)

    _, elapsed, count = pg.jit(f, backend="vm")(POINT)
    assert 0 < elapsed < 60 and count == 1


def test_a_module_with_a_class_of_its_own_and_a_class_with_no_module():
    class Backend(type(sys)):
        square = staticmethod(lambda x: x @ x * LOCAL.__dict__.get("factor", 2.0))

    exec("class Model:\n    def value(self, x): return 3 * x[0]", names := {})
    backend, model = Backend("backend"), names["Model"]()
    assert_compiles_whole(lambda x: backend.square(x) * model.value(x))
