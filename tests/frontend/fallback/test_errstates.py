"""NumPy's modes for floating-point errors, and the filters of warnings, mean what they do in Python."""

import statistics
import warnings

import numpy as np
import pytest
from support.behaviour import assert_identical

import plaingrad as pg

GOOD, ZERO, NEGATIVE, HUGE, TINY = (np.array([2.0, value]) for value in (1.0, 0.0, -1.0, 1e300, 1e-300))
POINTS = [GOOD, ZERO, NEGATIVE, HUGE, TINY, np.array([np.nan, np.inf])]


def outcome(function, x, **modes):
    with np.errstate(**{"all": "ignore", **modes}):
        try:
            return function(x.copy())
        except (FloatingPointError, RuntimeWarning) as error:
            return type(error)


def logarithms(x):
    return np.log(x).sum()


def in_a_loop(x):
    total = 0
    for v in x:
        total += v * v / v
    return total


def hidden_by_what_follows(x):
    np.sqrt(x)
    return np.where(x > 0, 1 / (1 + np.exp(x)), 0).sum()


def in_place(x):
    x *= x
    np.divide(1, x, out=x)
    return x.prod()


def of_ints(x):
    n = x.astype(np.int32)
    return n[0] // n[1], n[1] * 2**30 * 2


def partly_ignored(x):
    with np.errstate(divide="ignore"):
        y = np.log(x)
    return y * x


@np.errstate(over="raise", invalid="ignore")
def decorated(x):
    return np.sqrt(x) * x


def caught(x):
    try:
        with np.errstate(all="raise"):
            return np.log(x[1])
    except FloatingPointError:
        return -1.0


def warnings_as_errors(x):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        return np.log(x)


def calls_decorated(x):
    return decorated(x) / x


PROGRAMS = [logarithms, in_a_loop, hidden_by_what_follows, in_place, of_ints, partly_ignored, calls_decorated, caught]
MODES = [{}, {"all": "raise"}, {"divide": "raise"}]


@pytest.mark.parametrize("program", PROGRAMS)
def test_each_mode_raises_just_where_numpy_does(program):
    compiled = pg.jit(program, fallback="error", backend="cpu" if program in PROGRAMS[:2] else "vm")
    for modes in MODES:
        for x in POINTS:
            assert_identical(outcome(compiled, x, **modes), outcome(program, x, **modes))


def test_a_warning_may_be_made_an_error_inside():
    compiled, before = pg.jit(warnings_as_errors, fallback="error"), list(warnings.filters)
    for modes in {"all": "warn"}, {}:
        for x in POINTS:
            assert_identical(outcome(compiled, x, **modes), outcome(warnings_as_errors, x, **modes))
    assert warnings.filters == before


@pytest.mark.parametrize(
    "transformed",
    [pg.grad(logarithms), pg.hessian(logarithms), pg.vmap(np.log), lambda x: pg.jvp(logarithms, (x,), (x,))[1]],
)
def test_a_transform_raises_where_its_function_does(transformed):
    assert outcome(transformed, NEGATIVE, all="raise") is FloatingPointError
    assert_identical(outcome(transformed, GOOD, all="raise"), outcome(transformed, GOOD))


def test_a_derivative_raises_nothing_of_its_own():
    assert outcome(pg.grad(lambda x: np.sqrt(x).sum()), ZERO, all="raise")[1] == np.inf


def test_a_handler_is_called_once_for_each_error():
    def calls_of(function):
        found = []
        outcome(function, ZERO, all="call", call=lambda kind, _: found.append(kind))
        return found

    assert calls_of(pg.jit(partly_ignored)) == calls_of(partly_ignored) == ["invalid value"]


def test_a_part_in_python_has_the_modes_and_the_filters():
    def quiet_mean(x):
        with warnings.catch_warnings(action="ignore"):
            warnings.warn("hidden", stacklevel=1)
        return statistics.fmean(np.float16(1) / x.astype(np.float16))

    with warnings.catch_warnings(action="error"):
        assert outcome(pg.jit(quiet_mean, fallback="allow"), ZERO, divide="raise") is FloatingPointError


def test_seterr_inside_lasts():
    def strict(x):
        np.seterr(all="raise")
        return np.log(x)

    assert outcome(pg.jit(strict, fallback="allow"), ZERO) is FloatingPointError


def test_modes_that_only_warn_share_their_code():
    compiled = pg.jit(logarithms)
    for _ in range(100):
        compiled(GOOD), outcome(compiled, GOOD), outcome(compiled, GOOD, over="warn")
    assert compiled.cache_info().misses == 1


def test_callers_errstate_still_raises():
    with np.errstate(all="raise"), pytest.raises(FloatingPointError):
        pg.jit(logarithms)(np.array([-1.0, 2.0]))


def test_catch_warnings_restores_the_filters():
    def guarded(x):
        with warnings.catch_warnings():
            warnings.simplefilter("error")
            return np.exp(x)

    with warnings.catch_warnings():
        before = list(warnings.filters)
        pg.jit(guarded)(1.0)
        assert warnings.filters == before
