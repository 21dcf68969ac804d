"""A read that is hoisted into the guards sees what the same call has written, and libraries' objects keep writes."""

import contextvars
import datetime
import functools
import inspect
import io
import logging
import os
import sys
import time
import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import plaingrad as pg

pytestmark = pytest.mark.filterwarnings("ignore::plaingrad.FallbackWarning")
X = np.array([1.0, 2.0])
COUNT = 0.0
PROGRAMS = []


def program(make):
    """It makes new state, and returns a function of a vector that uses it."""
    PROGRAMS.append(make)
    return make


@program
def environment():
    def f(x):
        before = float(os.environ["PLAINGRAD_TEST"])
        os.environ["PLAINGRAD_TEST"] = str(before + 1)
        return x.sum() * before + float(os.getenv("PLAINGRAD_TEST"))

    return f


@program
def environment_in_a_loop():
    def f(x):
        total = 0.0
        for i in range(40):
            total += x[0] * float(os.environ.get("PLAINGRAD_TEST"))
            os.environ["PLAINGRAD_TEST"] = str(i)
        return total

    return f


@program
def level_of_a_logger():
    logger, text = logging.Logger("own", logging.WARNING), io.StringIO()
    logger.addHandler(logging.StreamHandler(text))

    def f(x):
        logger.setLevel(logging.INFO)
        logger.info("a")
        logger.log(level=logging.INFO, msg="b")
        return x.sum() * text.tell()

    return f


@program
def handler_of_the_programs():
    class Counter(logging.Handler):
        def emit(self, record):
            self.count += 1

    logger, counter = logging.Logger("own"), Counter()
    counter.count = 0
    logger.addHandler(counter)
    return lambda x: logger.warning("a") or x.sum() * counter.count


@program
def context_variable_that_is_reset_on_one_path():
    variable = contextvars.ContextVar("variable", default=2.0)

    def f(x):
        before = variable.get()
        token = variable.set(before + 1)
        if x[0] > 0:
            variable.reset(token)
        return x.sum() * before

    return f


@program
def context_variable_in_a_cached_function():
    variable = contextvars.ContextVar("variable", default=2.0)
    cached = functools.cache(lambda: variable.get())

    def f(x):
        token = variable.set(3.0)
        scale = cached()
        variable.reset(token)
        return x.sum() * scale

    return f


@program
def filter_that_lasts():
    warnings.simplefilter("error", UserWarning)
    warnings.simplefilter("ignore", pg.FallbackWarning)

    def f(x):
        warnings.simplefilter("ignore", UserWarning)
        warnings.warn("a", UserWarning, stacklevel=1)
        return x.sum()

    return f


@program
def recursion_limit():
    return lambda x: x.sum() * sys.getrecursionlimit()


@program
def print_options():
    def f(x):
        with np.printoptions(precision=3):
            inside = np.get_printoptions()["precision"]
        return x.sum() * inside + np.get_printoptions()["precision"]

    return f


@program
def number_of_a_class():
    class Counter:
        count = 0.0

    def f(x):
        Counter.count += 1
        return x.sum() * inspect.getattr_static(Counter, "count") + vars(Counter)["count"]

    return f


@program
def global_through_its_dict():
    namespace = globals()
    namespace["COUNT"] = 0.0

    def f(x):
        global COUNT
        COUNT += 1
        return x.sum() * sys.modules[__name__].__dict__["COUNT"] + namespace["COUNT"]

    return f


@program
def ids_from_before_the_call():
    item = [1]
    scales = {id(item): 5.0}
    return lambda x: x.sum() * scales.get(id(item), 1.0)


@program
def attribute_of_a_wrapped_function():
    def f(x):
        def inner():
            pass

        inner.scale = 2.0
        outer = functools.wraps(inner)(lambda: None)
        inner.scale = 3.0
        return x.sum() * outer.scale

    return f


@program
def dict_of_locals():
    def f(x):
        scale = 2.0
        names = locals()
        scale = 3.0
        locals()
        return x.sum() * names["scale"] + scale

    return f


@program
def singleton():
    class Once(type):
        def __call__(cls):
            if not made:
                made.append(super().__call__())
            return made[0]

    class Model(metaclass=Once):
        scale = 2.0

    made = []
    return lambda x: x.sum() * Model().scale


@program
def qmc_engine():
    engine = stats.qmc.Halton(2, seed=1)
    return lambda x: (engine.random(2) @ x).sum() + engine.num_generated


@program
def distribution_with_its_own_generator():
    normal = stats.multivariate_normal(X, np.eye(2), seed=2)
    return lambda x: normal.rvs() @ x


@program
def polynomial_that_numpy_knows():
    polynomial = np.poly1d([1.0, 2.0, 3.0])
    return lambda x: np.polymul(polynomial, x)[0] + polynomial(2.0)


ONLY_VALUES = (ids_from_before_the_call, dict_of_locals)


@pytest.mark.parametrize("make", PROGRAMS, ids=lambda make: make.__name__)
def test_calls_in_a_row_give_what_python_gives(make, monkeypatch):
    def results(transform):
        monkeypatch.setenv("PLAINGRAD_TEST", "1")
        with warnings.catch_warnings():
            function = transform(make())
            return contextvars.copy_context().run(lambda: [function(sign * X) for sign in (1, 1, -1, 1)])

    def differentiated(function):
        compiled = pg.jit(pg.value_and_grad(function), backend="vm")
        return lambda x: compiled(x)[0]

    expected = results(lambda function: function)
    assert_allclose(results(functools.partial(pg.jit, backend="vm")), expected)
    if make not in ONLY_VALUES:
        assert_allclose(results(differentiated), expected)


def test_reading_the_dict_of_a_class_compiles_once():
    class Constants:
        scale = 2.0

    compiled = pg.jit(lambda x: x * vars(Constants)["scale"] * Constants.__dict__["scale"], backend="vm")
    assert compiled(1.0) == 4.0
    Constants.scale = 3.0
    assert compiled(1.0) == 9.0 and compiled.cache_info().misses == 1


@pytest.mark.skipif(not hasattr(time, "tzset"), reason="the time zone cannot be set")
def test_a_naive_time_follows_the_time_zone():
    def f(x):
        return x * datetime.datetime(2020, 1, 1).timestamp()

    compiled = pg.jit(f, backend="vm")
    try:
        with pytest.MonkeyPatch.context() as patch:
            for zone in "UTC0", "EST5":
                patch.setenv("TZ", zone)
                time.tzset()
                assert compiled(1.0) == f(1.0)
    finally:
        time.tzset()
