"""The methods of `scipy.stats`' distributions: location and scale, the ends of the support, and bad parameters."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import scipy.stats
from numpy.linalg import LinAlgError

from plaingrad.ir import FLOAT
from plaingrad.library.arguments import only
from plaingrad.library.linalg.operands import require_finite, solution
from plaingrad.library.results import agreed_size, fresh
from plaingrad.library.scipy.distributions import CONTINUOUS, DISCRETE, LOG_ROOT_TAU, Distribution
from plaingrad.library.scipy.special import real
from plaingrad.primitives.checks import require
from plaingrad.primitives.control import cond
from plaingrad.primitives.elementwise import where
from plaingrad.primitives.hooks import implements
from plaingrad.primitives.linalg.matrices import diagonal, identity_like
from plaingrad.primitives.linalg.spectra import eigvalsh
from plaingrad.primitives.linalg.triangular import cholesky, solve_lower
from plaingrad.primitives.promotion import convert
from plaingrad.primitives.shapes import StopGradient, element_count, reshape, zeros
from plaingrad.primitives.special.family import is_whole
from plaingrad.primitives.staged import Value

# SciPy takes a covariance for singular if an eigenvalue is no more than this share of the largest.
SINGULAR_RATIO = 1e6 * np.finfo(FLOAT).eps


def _double(x: Value) -> Value:
    return convert(real(x), FLOAT)


class Shifted:
    """A distribution with its parameters. Its methods need not mind bad ones, or NaN."""

    placement: dict[str, float] = {"loc": 0.0}  # noqa: RUF012
    methods: tuple[str, ...] = ("cdf", "sf", "logcdf", "logsf")

    def __init__(self, distribution: Distribution, shapes: Sequence[Value], loc: Value) -> None:
        self.distribution, self.shapes, self.loc = distribution, shapes, loc
        self.low, self.high = distribution.support(*shapes)
        self.valid = distribution.valid(*shapes)

    def standard(self, x: Value) -> Value:
        raise NotImplementedError

    def before_support(self, z: Value) -> Value:
        raise NotImplementedError

    def cdf(self, x: Value) -> Value:
        return self._cumulative(x, self.distribution.cdf, 0, 1)

    def sf(self, x: Value) -> Value:
        return self._cumulative(x, self.distribution.sf, 1, 0)

    def logcdf(self, x: Value) -> Value:
        formula = self.distribution.tails.get("logcdf")
        return self._cumulative(x, formula, -np.inf, 0) if formula else _log_of_share(self.cdf(x), self.sf(x))

    def logsf(self, x: Value) -> Value:
        formula = self.distribution.tails.get("logsf")
        return self._cumulative(x, formula, 0, -np.inf) if formula else _log_of_share(self.sf(x), self.cdf(x))

    def _cumulative(self, x: Value, formula: Callable[..., Value], before: float, after: float) -> Value:
        z = self.standard(x)
        value = where(self.before_support(z), before, where(z >= self.high, after, formula(z, *self.shapes)))
        return where(np.isnan(z), np.nan, value)


def _log_of_share(share: Value, rest: Value) -> Value:
    return where(share < 0.5, np.log(share), np.log1p(-rest))


class Continuous(Shifted):
    placement = {"loc": 0.0, "scale": 1.0}  # noqa: RUF012
    methods = (*Shifted.methods, "logpdf", "pdf", "ppf")

    def __init__(self, distribution: Distribution, shapes: Sequence[Value], loc: Value, scale: Value) -> None:
        super().__init__(distribution, shapes, loc)
        self.scale = scale
        self.valid = self.valid & (scale > 0)

    def standard(self, x: Value) -> Value:
        return (x - self.loc) / self.scale

    def before_support(self, z: Value) -> Value:
        return z <= self.low

    def logpdf(self, x: Value) -> Value:
        z = self.standard(x)
        value = self.distribution.log_density(z, *self.shapes) - np.log(self.scale)
        if self.low == -np.inf:
            return value
        return where((z >= self.low) & (z <= self.high), value, where(np.isnan(z), np.nan, -np.inf))

    def pdf(self, x: Value) -> Value:
        return np.exp(self.logpdf(x))

    def ppf(self, q: Value) -> Value:
        assert self.distribution.ppf is not None
        ends = where(q == 0, float(self.low), where(q == 1, self.high, np.nan))
        return where((q > 0) & (q < 1), self.distribution.ppf(q, *self.shapes), ends) * self.scale + self.loc


class Discrete(Shifted):
    methods = (*Shifted.methods, "logpmf", "pmf")

    def standard(self, x: Value) -> Value:
        return np.floor(x - self.loc)

    def before_support(self, z: Value) -> Value:
        return z < self.low

    def logpmf(self, x: Value) -> Value:
        k = self.standard(x)
        possible = is_whole(x - self.loc) & (k >= self.low) & (k <= self.high)
        return where(possible, self.distribution.log_density(k, *self.shapes), where(np.isnan(k), np.nan, -np.inf))

    def pmf(self, x: Value) -> Value:
        return np.exp(self.logpmf(x))


def _define(kind: Any, distribution: Distribution, original: Any) -> None:
    """Compile a bound method of SciPy's as the method of that name of `kind`."""
    parameter = functools.partial(inspect.Parameter, kind=inspect.Parameter.POSITIONAL_OR_KEYWORD)
    point = next(iter(inspect.signature(original).parameters))
    required = [parameter(name) for name in (point, *distribution.shapes)]
    signature = inspect.Signature(required + [parameter(name, default=x) for name, x in kind.placement.items()])

    @implements(original)
    def evaluate(*args: Value, **kwargs: Value) -> Value:
        bound = signature.bind(*args, **kwargs)
        bound.apply_defaults()
        x, *parameters = map(_double, bound.args)
        count = len(distribution.shapes)
        placed = kind(distribution, parameters[:count], *parameters[count:])
        return fresh(where(placed.valid, getattr(placed, original.__name__)(x), np.nan))


for _kind, _table in ((Continuous, CONTINUOUS), (Discrete, DISCRETE)):
    for _name, _distribution in _table.items():
        for _method in _kind.methods:
            _define(_kind, _distribution, getattr(getattr(scipy.stats, _name), _method))


def _normal_parameters(mean: Value, cov: Value) -> tuple[Value, Value]:
    """The mean as a vector, and the covariance as a matrix of its size."""
    cov = _double(1.0 if cov is None else cov)
    if cov.ndim > 2:
        raise ValueError(f"Array 'cov' must be at most two-dimensional, but cov.ndim = {cov.ndim}")
    mean = zeros(cov.shape[:1] if cov.ndim == 2 else [1], FLOAT) if mean is None else _double(mean)
    if mean.ndim > 1 and mean.type.size != 1:
        raise ValueError("Array 'mean' must be a vector")
    size = element_count(mean.shape)
    mean = reshape(mean, [size])
    for side in cov.shape:
        agreed_size(
            side, size, ValueError, "Dimension mismatch: 'cov' has a side of {}, and 'mean' the length {}", side, size
        )
    if cov.ndim == 2:
        return mean, reshape(cov, (size, size))
    return mean, np.diag(np.zeros_like(mean) + cov)


def _require_definite(cov: Value, whitening: Value) -> None:
    """Raise as SciPy does. The eigenvalues that it judges by are needed only if a bound on their ratio fails."""

    def judge() -> list[Value]:
        values = eigvalsh(cov)
        least, threshold = np.min(values), SINGULAR_RATIO * np.max(abs(values))
        require(least >= -threshold, ValueError, "The input matrix must be symmetric positive semidefinite.")
        message = "When `allow_singular is False`, the input matrix must be symmetric positive definite."
        require(least > threshold, LinAlgError, message)
        return []

    cond(np.sum(diagonal(cov)) * np.sum(whitening * whitening) * SINGULAR_RATIO < 1, list, judge)


@implements(scipy.stats.multivariate_normal.logpdf)
def multivariate_normal_logpdf(x: Value, mean: Value = None, cov: Value = 1, allow_singular: bool = False) -> Value:
    only("allow_singular", allow_singular, False)
    mean, cov = _normal_parameters(mean, cov)
    require_finite(cov)
    factor = cholesky(cov)
    held = StopGradient()(factor)
    _require_definite(StopGradient()(cov), solve_lower(held, identity_like(held)))
    x = _double(x)
    if x.ndim < 2:
        # A vector is one point, unless the points are numbers.
        x = np.atleast_1d(x)
        x = x[:, None] if mean.shape[0] == 1 else x[None, :]
    white = solution(solve_lower, [factor], (x - mean)[..., None])[..., 0]
    value = -0.5 * np.sum(white * white, -1) - np.sum(np.log(diagonal(factor))) - mean.shape[0] * LOG_ROOT_TAU
    return fresh(np.squeeze(value))


@implements(scipy.stats.multivariate_normal.pdf)
def multivariate_normal_pdf(x: Value, mean: Value = None, cov: Value = 1, allow_singular: bool = False) -> Value:
    return np.exp(multivariate_normal_logpdf(x, mean, cov, allow_singular))
