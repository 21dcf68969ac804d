"""The special functions in native code, over their whole range, against SciPy and mpmath."""

import math
import runpy
from pathlib import Path

import mpmath as mp
import numpy as np
import pytest
import scipy.special as S
from numpy.testing import assert_allclose

import plaingrad as pg

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

_random = np.random.default_rng(0)
POSITIVE = np.concatenate([np.geomspace(1e-300, 1e300, 200), np.geomspace(1e-3, 1e3, 400), _random.uniform(0, 12, 400)])
EDGES = [0.0, -0.0, np.inf, -np.inf, np.nan, 1.0, -1.0, 2.0, -2.0, 0.5, -0.5]
LINE = np.concatenate([POSITIVE, -POSITIVE, EDGES])
UNIT = np.concatenate([np.geomspace(1e-300, 1, 300), 1 - np.geomspace(1e-16, 1, 300), _random.random(300), EDGES])
MODERATE = LINE[~(abs(LINE) > 30) | np.isinf(LINE)]
POINTS = np.array([0.0, 1, 2, 5, 40, -1, -2, -6, 0.3, 2.6, 17.25, -0.4, -3.7, np.nan])


def compiled(function):
    return pg.jit(lambda *args: function(*args), fallback="error")


# The absolute tolerances are for the functions that oscillate, near their zeros.
@pytest.mark.parametrize(
    ("function", "points", "rtol", "atol"),
    [
        (S.erfcx, LINE, 1e-14, 0),
        (S.erfinv, np.concatenate([UNIT, -UNIT]), 3e-15, 0),
        (S.erfcinv, 2 * UNIT, 3e-15, 0),
        (S.ndtri, UNIT, 3e-15, 0),
        (S.ndtr, LINE, 3e-13, 1e-300),
        (S.log_ndtr, LINE, 5e-13, 1e-300),
        (S.expit, LINE, 1e-15, 1e-300),
        (S.log_expit, LINE, 1e-15, 0),
        (S.logit, UNIT, 1e-15, 0),
        (S.exprel, MODERATE, 1e-15, 0),
        (S.entr, LINE, 1e-15, 0),
        (S.gamma, MODERATE, 1e-14, 0),
        (S.rgamma, MODERATE, 3e-14, 0),
        (S.gammasgn, LINE, 0, 0),
        (S.gammaln, LINE, 1e-13, 1e-15),
        (S.digamma, POSITIVE, 3e-15, 0),
        (S.digamma, np.array(EDGES), 1e-13, 0),
        (lambda x: S.polygamma(1, x), MODERATE[~np.isinf(MODERATE)], 1e-14, 0),
        (lambda x: S.polygamma(4, x), MODERATE[~np.isinf(MODERATE)], 1e-13, 1e-13),
        (lambda x: S.polygamma(25, x), POSITIVE[(POSITIVE > 1e-3) & (POSITIVE < 1e6)], 2e-14, 0),
        (S.j0, MODERATE, 1e-15, 2e-15),
        (S.j1, MODERATE, 1e-15, 2e-15),
        (S.y0, MODERATE, 1e-15, 2e-15),
        (S.y1, MODERATE, 1e-15, 2e-15),
        (S.i0, LINE[~np.isinf(LINE)], 3e-15, 0),
        (S.i1, LINE[~np.isinf(LINE)], 3e-15, 0),
        (S.i0e, LINE, 3e-15, 0),
        (S.i1e, LINE, 3e-15, 0),
        (S.k0e, LINE, 5e-15, 0),
        (S.k1e, LINE, 5e-15, 0),
        (S.k0, LINE, 5e-15, 1e-300),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_functions_of_one_argument(function, points, rtol, atol):
    assert_allclose(compiled(function)(points), function(points), rtol, atol, strict=True)


@pytest.mark.parametrize(
    ("function", "exact", "points"),
    [
        (S.digamma, mp.digamma, -POSITIVE[(POSITIVE > 1e-3) & (POSITIVE < 30) & (POSITIVE % 1 > 0)]),
        (S.digamma, mp.digamma, np.array([-5.99967388, -6.99984056])),
        (S.gammaln, lambda x: mp.re(mp.loggamma(x)), np.array([5e-324, 1e-310, -1e-310])),
    ],
)
def test_where_scipy_loses_digits_or_overflows(function, exact, points):
    assert_allclose(compiled(function)(points), [float(exact(x)) for x in points], 1e-13, 1e-14)


def test_beta_at_poles_and_zeros():
    a, b = POINTS[:, None], POINTS
    expected = S.beta(a, b)
    assert_allclose(compiled(S.beta)(a, b), expected, 2e-13, 1e-15)
    assert_allclose(np.exp(compiled(S.betaln)(a, b)), abs(expected), 2e-13, 1e-15)


@pytest.mark.parametrize("function", [S.binom, S.comb, S.xlogy, S.xlog1py, S.rel_entr, S.kl_div, S.huber, S.boxcox])
def test_functions_of_two_arguments_at_poles_and_zeros(function):
    assert_allclose(compiled(function)(POINTS[:, None], POINTS), function(POINTS[:, None], POINTS), 2e-13, 1e-15)


def test_counts_are_whole():
    n, k = np.arange(40)[:, None], np.arange(40)
    assert np.array_equal(compiled(S.comb)(n, k), np.vectorize(lambda n, k: S.comb(n, k, exact=True))(n, k))
    assert np.array_equal(compiled(S.factorial)(k[:19]), S.factorial(k[:19], exact=True))


def test_gamma_of_a_whole_number_is_exact():
    assert compiled(S.gamma)(np.arange(1.0, 24)).tolist() == [math.factorial(n) for n in range(23)]


def test_betaln_of_very_different_sizes():
    a, b = np.array([1e4, 1e9, 1e15, 1e200]), np.array([0.5, 2.0, 3.5, 1.25])
    with mp.workdps(250):
        expected = [float(mp.log(mp.beta(*pair))) for pair in zip(a, b)]
    assert_allclose(compiled(S.betaln)(a, b), expected, 1e-15)


def regularised_gamma(a, x):
    return mp.gammainc(a, 0, x, regularized=True)


def regularised_beta(a, b, x):
    return mp.betainc(a, b, 0, x, regularized=True)


def student(df, t):
    return 0.5 + mp.sign(t) * regularised_beta(0.5, df / 2, t * t / (df + t * t)) / 2


@pytest.mark.parametrize(
    ("function", "exact", "points"),
    [
        (S.erfcx, lambda x: mp.exp(x * x) * mp.erfc(x), [-2, 0, 3, 11, 1e6]),
        (S.log_ndtr, lambda x: mp.log(mp.ncdf(x)), [-1e5, -30, -1, 0, 6]),
        (S.ndtri, lambda p: mp.sqrt(2) * mp.erfinv(2 * p - 1), [1e-6, 0.4, 0.9]),
        (S.gammaln, mp.loggamma, [0.01, 1, 30]),
        (S.rgamma, mp.rgamma, [-3, 0, 0.5, 4]),
        (S.exprel, lambda x: mp.hyp1f1(1, 2, x), [0, 1e-9, -1.5]),
        (S.j1, mp.j1, [0, 1e-5, -3, 20]),
        (S.i0, lambda x: mp.besseli(0, x), [0, -2, 15]),
        (lambda n: S.binom(n, 4.0), lambda n: mp.binomial(n, 4), [2, 4, 8, 9.5]),
        (lambda a: S.betaln(a, 2.0), lambda a: mp.log(mp.beta(a, 2)), [0.1, 2, 1e7]),
        (lambda a: S.gammainc(a, 3.0), lambda a: regularised_gamma(a, 3), [0.05, 1, 2, 9]),
        (lambda b: S.betainc(2.0, b, 0.9), lambda b: regularised_beta(2, b, mp.mpf(0.9)), [0.2, 1, 3]),
    ],
)
def test_three_derivatives(function, exact, points):
    assert_derivatives(function, exact, points, 3)


@pytest.mark.parametrize(
    ("function", "exact", "points"),
    [
        (lambda a: S.gammainc(a, 400.0), lambda a: regularised_gamma(a, 400), [380, 420]),
        (lambda a: S.betainc(a, 2 * a, 0.3), lambda a: regularised_beta(a, 2 * a, mp.mpf(0.3)), [0.1, 1, 4, 90]),
        (lambda df: S.stdtr(df, -1.5), lambda df: student(df, mp.mpf(-1.5)), [0.5, 2, 50]),
        (lambda df: S.stdtr(df, 1e-9), lambda df: student(df, mp.mpf(1e-9)), [0.5, 50]),
        (lambda df: S.stdtr(df, df - 2), lambda df: student(df, df - 2), [2, 2.15]),
    ],
)
def test_two_derivatives_in_a_shape_parameter(function, exact, points):
    assert_derivatives(function, exact, points, 2)


def derivative_of(function):
    return pg.grad(lambda x: np.sum(function(x)))


def assert_derivatives(function, exact, points, count):
    derivatives = [derivative_of(function)]
    while len(derivatives) < count:
        derivatives.append(derivative_of(derivatives[-1]))
    found = pg.jit(lambda x: [derivative(x) for derivative in derivatives], fallback="error", backend="vm")(
        np.array(points, float)
    )
    with mp.workdps(30):
        expected = np.array([list(mp.diffs(exact, mp.mpf(x), count))[1:] for x in points], float).T
    assert_allclose(found[0], expected[0], 1e-12, 1e-25)
    assert_allclose(found[1:], expected[1:], 1e-9, 1e-14)


@pytest.mark.parametrize("x", [0.2, 0.63, 0.64])
def test_the_series_of_sinc_on_each_side_of_its_change_of_formula(x):
    series = pg.jit(lambda x: pg.jet(np.sinc, (x,), ([1.0] + [0.0] * 11,), factorial_scaled=False)[1], backend="vm")
    assert_allclose(series(x), np.array(mp.taylor(mp.sincpi, x, 12)[1:], float), atol=1e-12)


def test_the_coefficients_are_those_that_the_tool_derives():
    tool = runpy.run_path(str(Path(__file__).parents[3] / "tools" / "derive_special.py"))
    assert tool["TARGET"].read_text(encoding="utf-8") == tool["source"]()
