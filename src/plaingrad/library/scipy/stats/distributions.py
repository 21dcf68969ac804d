"""Probability distributions of one variable, in standard form: with no `loc` and no `scale`."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from plaingrad.library.scipy.special import ndtr, ndtri, xlog1py, xlogy
from plaingrad.primitives.elementwise import where
from plaingrad.primitives.special.family import is_whole
from plaingrad.primitives.special.gammas import gammaln, log_beta
from plaingrad.primitives.special.incomplete import (
    betainc,
    betaincc,
    betaincinv,
    gammainc,
    gammaincc,
    gammainccinv,
    gammaincinv,
    log_student_density,
    stdtr,
    stdtrit,
)
from plaingrad.primitives.special.sigmoids import ROOT_HALF, erf, erfinv, expit, log_ndtr, logit
from plaingrad.primitives.staged import Value

Formula = Callable[..., Value]
LOG_ROOT_TAU = 0.5 * math.log(2 * math.pi)


def _all_positive(*shapes: Value) -> Value:
    return functools.reduce(operator.and_, [shape > 0 for shape in shapes], np.True_)


@dataclass(frozen=True)
class Distribution:
    """Each formula takes a point of the support, or a probability, and then the shape parameters."""

    shapes: tuple[str, ...]
    log_density: Formula
    cdf: Formula
    sf: Formula
    ppf: Formula | None = None
    support: Callable[..., tuple[Value, Value]] = lambda *shapes: (-np.inf, np.inf)
    valid: Formula = _all_positive
    # `logcdf` and `logsf`, where the logarithms of `cdf` and `sf` would underflow in the tails.
    tails: dict[str, Formula] = field(default_factory=dict)


def _symmetric(
    shapes: tuple[str, ...], log_density: Formula, cdf: Formula, ppf: Formula, logcdf: Formula | None = None
) -> Distribution:
    def mirrored(formula: Formula) -> Formula:
        return lambda x, *rest: formula(-x, *rest)

    tails = {"logcdf": logcdf, "logsf": mirrored(logcdf)} if logcdf else {}
    return Distribution(shapes, log_density, cdf, mirrored(cdf), ppf, tails=tails)


def _half_line(*shapes: Value) -> tuple[Value, Value]:
    return 0, np.inf


def _unit_interval(*shapes: Value) -> tuple[Value, Value]:
    return 0, 1


def _log_gamma_density(x: Value, a: Value) -> Value:
    return xlogy(a - 1, x) - x - gammaln(a)


def _log_lognormal_density(x: Value, s: Value) -> Value:
    return where(x == 0, -np.inf, -0.5 * (np.log(x) / s) ** 2 - np.log(s * x) - LOG_ROOT_TAU)


def _log_binomial_mass(k: Value, n: Value, p: Value) -> Value:
    return xlogy(k, p) + xlog1py(n - k, -p) - np.log1p(n) - log_beta(k + 1, n - k + 1)


def _is_probability(p: Value) -> Value:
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
    ),
    "laplace": _symmetric(
        (),
        lambda x: -abs(x) - math.log(2),
        lambda x: where(x > 0, 1 - 0.5 * np.exp(-x), 0.5 * np.exp(x)),
        lambda q: where(q > 0.5, -np.log(2 * (1 - q)), np.log(2 * q)),
    ),
    "logistic": _symmetric(
        (), lambda x: -np.logaddexp(0, x) - np.logaddexp(0, -x), expit, logit, lambda x: -np.logaddexp(0, -x)
    ),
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
        lambda x, a: gammainc(a, x),
        lambda x, a: gammaincc(a, x),
        lambda q, a: gammaincinv(a, q),
        _half_line,
    ),
    "chi2": Distribution(
        ("df",),
        lambda x, df: _log_gamma_density(0.5 * x, 0.5 * df) - math.log(2),
        lambda x, df: gammainc(0.5 * df, 0.5 * x),
        lambda x, df: gammaincc(0.5 * df, 0.5 * x),
        lambda q, df: 2 * gammaincinv(0.5 * df, q),
        _half_line,
    ),
    "lognorm": Distribution(
        ("s",),
        _log_lognormal_density,
        lambda x, s: ndtr(np.log(x) / s),
        lambda x, s: ndtr(-np.log(x) / s),
        lambda q, s: np.exp(s * ndtri(q)),
        _half_line,
        tails={"logcdf": lambda x, s: log_ndtr(np.log(x) / s), "logsf": lambda x, s: log_ndtr(-np.log(x) / s)},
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
        lambda x: math.log(2 / math.pi) - 2 * np.log(np.hypot(1, x)),
        lambda x: np.arctan(x) * (2 / math.pi),
        lambda x: np.arctan2(1, x) * (2 / math.pi),
        lambda q: np.tan(math.pi / 2 * q),
        _half_line,
    ),
    "weibull_min": Distribution(
        ("c",),
        lambda x, c: np.log(c) + xlogy(c - 1, x) - x**c,
        lambda x, c: -np.expm1(-(x**c)),
        lambda x, c: np.exp(-(x**c)),
        lambda q, c: (-np.log1p(-q)) ** (1 / c),
        _half_line,
        tails={"logsf": lambda x, c: -(x**c)},
    ),
    "gumbel_r": Distribution(
        (),
        lambda x: -x - np.exp(-x),
        lambda x: np.exp(-np.exp(-x)),
        lambda x: -np.expm1(-np.exp(-x)),
        lambda q: -np.log(-np.log(q)),
        tails={"logcdf": lambda x: -np.exp(-x)},
    ),
    "invgamma": Distribution(
        ("a",),
        lambda x, a: where(x == 0, -np.inf, -(a + 1) * np.log(x) - 1 / x - gammaln(a)),
        lambda x, a: gammaincc(a, 1 / x),
        lambda x, a: gammainc(a, 1 / x),
        lambda q, a: 1 / gammainccinv(a, q),
        _half_line,
    ),
    "beta": Distribution(
        ("a", "b"),
        lambda x, a, b: xlogy(a - 1, x) + xlog1py(b - 1, -x) - log_beta(a, b),
        lambda x, a, b: betainc(a, b, x),
        lambda x, a, b: betaincc(a, b, x),
        lambda q, a, b: betaincinv(a, b, q),
        _unit_interval,
    ),
}

# The formulas of these are given whole numbers.
DISCRETE = {
    "poisson": Distribution(
        ("mu",),
        lambda k, mu: xlogy(k, mu) - gammaln(k + 1) - mu,
        lambda k, mu: gammaincc(k + 1, mu),
        lambda k, mu: gammainc(k + 1, mu),
        support=_half_line,
        valid=lambda mu: mu >= 0,
    ),
    "binom": Distribution(
        ("n", "p"),
        _log_binomial_mass,
        lambda k, n, p: betaincc(k + 1, n - k, p),
        lambda k, n, p: betainc(k + 1, n - k, p),
        support=lambda n, p: (0, n),
        valid=lambda n, p: (n >= 0) & is_whole(n) & _is_probability(p),
    ),
    "bernoulli": Distribution(
        ("p",),
        lambda k, p: xlogy(k, p) + xlog1py(1 - k, -p),
        lambda k, p: 1 - p,
        lambda k, p: p,
        support=_unit_interval,
        valid=_is_probability,
    ),
    "nbinom": Distribution(
        ("n", "p"),
        lambda k, n, p: n * np.log(p) + xlog1py(k, -p) - np.log(n + k) - log_beta(n, k + 1),
        lambda k, n, p: betainc(n, k + 1, p),
        lambda k, n, p: betaincc(n, k + 1, p),
        support=_half_line,
        valid=lambda n, p: (n > 0) & (p > 0) & (p <= 1),
    ),
}
