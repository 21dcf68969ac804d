"""Compares all that a compiled function does with what it does in plain Python."""

import contextlib
import copy
import io

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import plaingrad as pg
from plaingrad.api.dispatch import Dispatcher
from plaingrad.api.reporting import Reporter
from plaingrad.staging.errors import Refusal

# Vectors that take different paths through branches and loops.
X = np.array([1.31, 0.74, 1.63, 0.52, 1.17, 0.93])
Y = np.array([0.43, 1.87, 0.66, 2.71, 0.35, 1.41])


def functions_of(module):
    """The public functions that a module of test programs defines."""
    found = [value for name, value in vars(module).items() if type(value) is type(functions_of) and name[0] != "_"]
    return [function for function in found if function.__module__ == module.__name__]


def assert_alike(actual, expected):
    """Equal to rounding. A Python number and a NumPy scalar of its dtype count as one type."""
    if type(actual) is type(expected) is int:
        assert actual == expected
        return
    if isinstance(expected, bool | int | float | complex | np.number | np.bool_ | np.ndarray):
        assert isinstance(actual, np.ndarray) == isinstance(expected, np.ndarray), (actual, expected)
        rtol = 1e-4 if np.result_type(expected) in (np.float32, np.complex64) else 1e-9
        assert_allclose(actual, expected, rtol=rtol, atol=rtol * 1e-3, strict=True)
        return
    assert type(actual) is type(expected), (actual, expected)
    if isinstance(expected, np.random.Generator):
        assert actual.bit_generator.state == expected.bit_generator.state
    elif isinstance(expected, dict):
        assert_alike(list(actual.items()), list(expected.items()))
    elif isinstance(expected, list | tuple):
        assert len(actual) == len(expected), (actual, expected)
        for mine, theirs in zip(actual, expected):
            assert_alike(mine, theirs)
    elif hasattr(expected, "__dict__") and not callable(expected):
        assert_alike(dict(sorted(vars(actual).items())), dict(sorted(vars(expected).items())))
    else:
        assert actual == expected, (actual, expected)


def observe(function, args, expected_errors=Exception):
    """What a call returns or raises, what it prints, and what becomes of copies of its arguments."""
    args = copy.deepcopy(args)
    np.random.seed(0)
    with contextlib.redirect_stdout(io.StringIO()) as printed, np.errstate(all="ignore"):
        try:
            return function(*args), printed.getvalue(), args
        except Refusal:
            raise
        except expected_errors as error:
            return type(error), printed.getvalue(), None


def assert_same_behaviour(function, *calls, fallback="error", backend="vm", raises=()):
    """Each of `calls` is a tuple of arguments. They share one compiled function."""
    compiled = pg.jit(function, fallback=fallback, backend=backend)
    for args in calls:
        assert_alike(observe(compiled, args, raises), observe(function, args, raises))
    if fallback == "allow":
        _assert_same_in_other_forms(function, calls, backend, raises)
    return compiled


def _assert_same_in_other_forms(function, calls, backend, raises):
    """With even the smallest regions compiled, and with sites, which may be refused but are never wrong."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PLAINGRAD_EAGER", "1")
        eager, sites = pg.jit(function, fallback="allow", backend=backend), as_a_transform(function, backend=backend)
        for form, allowed in (eager, ()), (sites, Refusal):
            with contextlib.suppress(allowed):
                for args in calls:
                    assert_alike(observe(form, args, raises), observe(function, args, raises))


def as_a_transform(function, fallback="allow", backend="vm"):
    """The function itself, compiled as a transform is: into one graph, which calls Python at its sites."""
    dispatcher = Dispatcher(backend, Reporter(fallback), is_fixed=True)

    def call(*args, **kwargs):
        return dispatcher.call(function, args, kwargs)

    call.cache_info = dispatcher.cache_info
    return call


def assert_right_derivative(function, *points, fallback="error", backend="vm"):
    compiled = pg.jit(pg.value_and_grad(function), fallback=fallback, backend=backend)
    for x in points:
        step = 1e-6 * np.cos(np.arange(x.size)).reshape(x.shape)
        value, gradient = observe(compiled, (x,), ())[0]
        below, at, above = (observe(function, (x + k * step,), ())[0] for k in (-1, 0, 1))
        assert_allclose(value, at, rtol=1e-9)
        assert_allclose(2 * np.sum(gradient * step), above - below, rtol=1e-5, atol=1e-14 * (1 + abs(at)))


def differences(function, x, *rest):
    return np.array([(function(x + e, *rest) - function(x - e, *rest)) / 2e-5 for e in 1e-5 * np.eye(len(x))])


def right_or_refused(function, x=(0.7, 1.3)):
    """An error is acceptable here. A wrong number is not."""
    with contextlib.suppress(pg.DifferentiationError, pg.FallbackError):
        gradient = pg.jit(pg.grad(function), fallback="allow")(x := np.array(x))
        assert_allclose(gradient, differences(function, x), rtol=1e-3)


def in_a_loop(function):
    """The function, called on each iteration of a loop whose length depends on the data."""

    def repeated(x):
        total = 0.0
        while total == 0.0 or x[0] < 1.5:
            total += function(x)
            x = x * 1.9
        return total

    return repeated


def assert_identical(actual, expected):
    """As `assert_alike`, and each number has just the type that it should."""
    assert type(actual) is type(expected), (actual, expected)
    if isinstance(expected, list | tuple | dict):
        assert len(actual) == len(expected), (actual, expected)
        for pair in zip(*(x.items() if isinstance(x, dict) else x for x in (actual, expected))):
            assert_identical(*pair)
    elif isinstance(expected, np.ndarray | np.generic) and expected.dtype.kind in "iu":
        assert_array_equal(actual, expected, strict=True)
    else:
        assert_alike(actual, expected)


def assert_exact(function, calls, fallback="error", backend="vm"):
    """As `assert_same_behaviour`, for exact types and any exception."""
    compiled = pg.jit(function, fallback=fallback, backend=backend)
    for args in calls:
        assert_identical(observe(compiled, args), observe(function, args))
