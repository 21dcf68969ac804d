"""Probability distributions of one variable, in standard form: with no `loc` and no `scale`."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from plaingrad.library.scipy.special.logarithms import xlog1py, xlogy
from plaingrad.library.scipy.special.probabilities import ndtr, ndtri
from plaingrad.primitives.elementwise import where
from plaingrad.primitives.special import incomplete, sigmoids
from plaingrad.primitives.special.densities import beta_density, gamma_density
from plaingrad.primitives.special.family import is_whole
from plaingrad.primitives.special.gammas import LOG_ROOT_TAU, gammaln, log_beta, log_gamma_ratio
from plaingrad.primitives.special.incomplete import betainc, betaincc, betaincinv
from plaingrad.primitives.special.logarithms import power
from plaingrad.primitives.special.sigmoids import ROOT_HALF, erf, erfinv, log_ndtr
from plaingrad.primitives.special.student import log_student_density, stdtr, stdtrit
from plaingrad.primitives.surrogates import at_most, held, surrogate
from plaingrad.staging.staged import Real, Staged

Formula = Callable[..., Staged]
LAPLACE_END = 1074 * math.log(2) - math.log(1.5)  # SciPy takes the logarithm of a density that underflows here.
UNDERFLOW = 2000  # The exponential of minus this is 0, even times a power of it.


def _all_positive(*shapes: Staged) -> Staged | np.bool_:
    return functools.reduce(operator.and_, [shape > 0 for shape in shapes], np.True_)


@dataclass(frozen=True)
class Distribution:
    """Each formula takes a point of the support, or a probability, and then the shape parameters."""

    shapes: tuple[str, ...]
    log_density: Formula
    cdf: Formula
    sf: Formula
    ppf: Formula | None = None
    support: Callable[..., tuple[Real, Real]] = lambda *shapes: (-np.inf, np.inf)
    valid: Callable[..., Staged | np.bool_] = _all_positive
    # `logcdf` and `logsf`, where the logarithms of `cdf` and `sf` would underflow in the tails.
    tails: dict[str, Formula] = field(default_factory=dict)
    # The density, where the exponential of its logarithm would lose digits or the derivatives at an end.
    density: Formula | None = None
    # Whether the support lacks its lower end, at which the density and all its derivatives vanish.
    is_open: bool = False


def _symmetric(
    shapes: tuple[str, ...],
    log_density: Formula,
    cdf: Formula,
    ppf: Formula,
    logcdf: Formula | None = None,
    density: Formula | None = None,
) -> Distribution:
    def mirrored(formula: Formula) -> Formula:
        return lambda x, *rest: formula(-x, *rest)

    tails = {"logcdf": logcdf, "logsf": mirrored(logcdf)} if logcdf else {}
    return Distribution(shapes, log_density, cdf, mirrored(cdf), ppf, tails=tails, density=density)


def log_of_share(share: Staged, rest: Staged) -> Staged:
    """The logarithm of a probability, from it and its complement."""
    # The derivatives of the logarithm of a tiny share would overflow before they met those of the share.
    small = surrogate(np.log(share), np.log(share / held(share)))
    return where(share < 0.5, small, np.log1p(-where(share < 0.5, 0, rest)))


def _half_line(*shapes: Staged) -> tuple[Real, Real]:
    return 0, np.inf


def _unit_interval(*shapes: Staged) -> tuple[Real, Real]:
    return 0, 1


def _log_gamma_density(x: Staged, a: Staged) -> Staged:
    return xlogy(a - 1, x) - x - gammaln(a)


def _gamma_density(x: Staged, a: Staged) -> Staged:
    return surrogate(np.exp(_log_gamma_density(x, a)), gamma_density(a, x))


def _reciprocal(x: Staged) -> Staged:
    """For the inverse gamma distribution, which is flat long before the derivatives of 1 / x overflow."""
    return surrogate(1 / x, where(x < 1e-60, 0, 1 / x))


def _steep_at_zero(ppf: Formula) -> Formula:
    """At 0, such a quantile has an infinite derivative, and none in its shape."""
    return lambda q, shape: where(q == 0, np.sqrt(q), ppf(q, shape))


def _weibull_point(x: Staged, c: Staged) -> Staged:
    return at_most(x, np.nextafter(UNDERFLOW ** (1 / held(c)), np.inf))


def _weibull_exponent(x: Staged, c: Staged) -> Staged:
    return power(_weibull_point(x, c), c)


def _weibull_density(x: Staged, c: Staged) -> Staged:
    model = c * power(_weibull_point(x, c), c - 1) * np.exp(-_weibull_exponent(x, c))
    return surrogate(c * x ** (c - 1) * np.exp(-(x**c)), model)


def _gumbel_exponent(x: Staged) -> Staged:
    return np.exp(at_most(-x, math.log(UNDERFLOW)))


def _cauchy_density(x: Staged) -> Staged:
    return 1 / math.pi / (1 + x * x)


def _log_binomial_mass(k: Staged, n: Staged, p: Staged) -> Staged:
    fewer = np.minimum(k, n - k)
    return xlogy(k, p) + xlog1py(n - k, -p) - log_gamma_ratio(n + 1, -fewer) - gammaln(fewer + 1)


def _exact_if_certain(mass: Staged, p: Staged) -> Staged:
    return surrogate(where((p == 0) | (p == 1), np.rint(mass), np.minimum(mass, 1)), mass)


def _negative_binomial_mass(k: Staged, n: Staged, p: Staged) -> Staged:
    mass = beta_density(n + 1, k + 1, p) * (n / (n + k)) / (n + k + 1)
    return _exact_if_certain(where(k == 0, power(p, n), mass), p)


def _is_probability(p: Staged) -> Staged:
    return (p >= 0) & (p <= 1)


CONTINUOUS = {
    "norm": _symmetric((), lambda x: -0.5 * x * x - LOG_ROOT_TAU, ndtr, ndtri, log_ndtr),
    "t": _symmetric(
        ("df",), lambda x, df: log_student_density(df, x), lambda x, df: stdtr(df, x), lambda q, df: stdtrit(df, q)
    ),
    "cauchy": _symmetric(
        (),
        lambda x: -math.log(math.pi) - 2 * np.log(np.hypot(1, x)),
        lambda x: np.arctan2(1, -x) / math.pi,
        lambda q: where(
            q < 0.5,
            -1 / np.tan(math.pi * q),
            where(q < 0.75, np.tan(math.pi * (q - 0.5)), 1 / np.tan(math.pi * (1 - q))),
        ),
        density=_cauchy_density,
    ),
    "laplace": _symmetric(
        (),
        lambda x: surrogate(where(abs(x) > LAPLACE_END, -np.inf, -abs(x) - math.log(2)), -abs(x)),
        lambda x: where(x > 0, 1 - 0.5 * np.exp(-x), 0.5 * np.exp(x)),
        lambda q: where(q > 0.5, -np.log(2 * (1 - q)), np.log(2 * q)),
    ),
    "logistic": _symmetric((), sigmoids.log_logistic_density, sigmoids.expit, sigmoids.logit, sigmoids.log_expit),
    "uniform": Distribution((), np.zeros_like, lambda x: x, lambda x: 1 - x, lambda q: q, _unit_interval),
    "expon": Distribution(
        (),
        lambda x: -x,
        lambda x: -np.expm1(-x),
        lambda x: np.exp(-x),
        lambda q: -np.log1p(-q),
        _half_line,
        tails={"logsf": lambda x: -x},
    ),
    "gamma": Distribution(
        ("a",),
        _log_gamma_density,
        lambda x, a: incomplete.gammainc(a, x),
        lambda x, a: incomplete.gammaincc(a, x),
        lambda q, a: incomplete.gammaincinv(a, q),
        _half_line,
        density=_gamma_density,
    ),
    "chi2": Distribution(
        ("df",),
        lambda x, df: _log_gamma_density(0.5 * x, 0.5 * df) - math.log(2),
        lambda x, df: incomplete.gammainc(0.5 * df, 0.5 * x),
        lambda x, df: incomplete.gammaincc(0.5 * df, 0.5 * x),
        lambda q, df: 2 * incomplete.gammaincinv(0.5 * df, q),
        _half_line,
        density=lambda x, df: 0.5 * _gamma_density(0.5 * x, 0.5 * df),
    ),
    "lognorm": Distribution(
        ("s",),
        lambda x, s: -0.5 * (np.log(x) / s) ** 2 - np.log(s * x) - LOG_ROOT_TAU,
        lambda x, s: ndtr(np.log(x) / s),
        lambda x, s: ndtr(-np.log(x) / s),
        _steep_at_zero(lambda q, s: np.exp(s * ndtri(q))),
        _half_line,
        tails={"logcdf": lambda x, s: log_ndtr(np.log(x) / s), "logsf": lambda x, s: log_ndtr(-np.log(x) / s)},
        is_open=True,
    ),
    "halfnorm": Distribution(
        (),
        lambda x: math.log(2) - 0.5 * x * x - LOG_ROOT_TAU,
        lambda x: erf(ROOT_HALF * x),
        lambda x: 2 * ndtr(-x),
        lambda q: erfinv(q) / ROOT_HALF,
        _half_line,
    ),
    "halfcauchy": Distribution(
        (),
        lambda x: surrogate(math.log(2 / math.pi) - np.log1p(x * x), -2 * np.log(np.hypot(1, x))),
        lambda x: np.arctan(x) * (2 / math.pi),
        lambda x: np.arctan2(1, x) * (2 / math.pi),
        lambda q: np.tan(math.pi / 2 * q),
        _half_line,
        density=lambda x: 2 * _cauchy_density(x),
    ),
    "weibull_min": Distribution(
        ("c",),
        lambda x, c: np.log(c) + xlogy(c - 1, x) - power(x, c),
        lambda x, c: -np.expm1(-_weibull_exponent(x, c)),
        lambda x, c: np.exp(-_weibull_exponent(x, c)),
        lambda q, c: power(-np.log1p(-q), 1 / c),
        _half_line,
        tails={"logsf": lambda x, c: -power(x, c)},
        density=_weibull_density,
    ),
    "gumbel_r": Distribution(
        (),
        lambda x: -x - np.exp(-x),
        lambda x: np.exp(-_gumbel_exponent(x)),
        lambda x: -np.expm1(-_gumbel_exponent(x)),
        lambda q: -np.log(-np.log(q)),
        tails={"logcdf": lambda x: -np.exp(-x)},
        density=lambda x: surrogate(np.exp(-x - np.exp(-x)), _gumbel_exponent(x) * np.exp(-_gumbel_exponent(x))),
    ),
    "invgamma": Distribution(
        ("a",),
        lambda x, a: -(a + 1) * np.log(x) - gammaln(a) - 1 / x,
        lambda x, a: incomplete.gammaincc(a, _reciprocal(x)),
        lambda x, a: incomplete.gammainc(a, _reciprocal(x)),
        _steep_at_zero(lambda q, a: 1 / incomplete.gammainccinv(a, q)),
        _half_line,
        density=lambda x, a: surrogate(
            np.exp(-(a + 1) * np.log(x) - gammaln(a) - 1 / x), a * (a + 1) * gamma_density(a + 2, _reciprocal(x))
        ),
        is_open=True,
    ),
    "beta": Distribution(
        ("a", "b"),
        lambda x, a, b: xlogy(a - 1, x) + xlog1py(b - 1, -x) - log_beta(a, b),
        lambda x, a, b: betainc(a, b, x),
        lambda x, a, b: betaincc(a, b, x),
        lambda q, a, b: betaincinv(a, b, q),
        _unit_interval,
        density=lambda x, a, b: beta_density(a, b, x),
    ),
}

# The formulas of these are given whole numbers.
DISCRETE = {
    "poisson": Distribution(
        ("mu",),
        lambda k, mu: xlogy(k, mu) - gammaln(k + 1) - mu,
        lambda k, mu: incomplete.gammaincc(k + 1, mu),
        lambda k, mu: incomplete.gammainc(k + 1, mu),
        support=_half_line,
        valid=lambda mu: mu >= 0,
        density=lambda k, mu: _gamma_density(mu, k + 1),
    ),
    "binom": Distribution(
        ("n", "p"),
        _log_binomial_mass,
        lambda k, n, p: betaincc(k + 1, n - k, p),
        lambda k, n, p: betainc(k + 1, n - k, p),
        support=lambda n, p: (0, n),
        valid=lambda n, p: (n >= 0) & is_whole(n) & _is_probability(p),
        density=lambda k, n, p: _exact_if_certain(beta_density(k + 1, n - k + 1, p) / (n + 1), p),
    ),
    "bernoulli": Distribution(
        ("p",),
        lambda k, p: xlogy(k, p) + xlog1py(1 - k, -p),
        lambda k, p: 1 - p,
        lambda k, p: p,
        support=_unit_interval,
        valid=_is_probability,
        density=lambda k, p: where(k == 0, 1 - p, p),
    ),
    "nbinom": Distribution(
        ("n", "p"),
        lambda k, n, p: n * np.log(p) + xlog1py(k, -p) + log_gamma_ratio(n, k) - gammaln(k + 1),
        lambda k, n, p: betainc(n, k + 1, p),
        lambda k, n, p: betaincc(n, k + 1, p),
        support=_half_line,
        valid=lambda n, p: (n > 0) & (p > 0) & (p <= 1),
        tails={"logcdf": lambda k, n, p: log_of_share(betainc(n, k + 1, p), betaincc(n, k + 1, p))},
        density=_negative_binomial_mass,
    ),
}
