"""The methods of `scipy.stats`' distributions: location and scale, the ends of the support, and bad parameters."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import scipy.stats

from plaingrad.ir import FLOAT
from plaingrad.library.results import fresh
from plaingrad.library.scipy.special import real
from plaingrad.library.scipy.stats.distributions import CONTINUOUS, DISCRETE, Distribution
from plaingrad.primitives.elementwise import where
from plaingrad.primitives.hooks import implements
from plaingrad.primitives.promotion import convert
from plaingrad.primitives.special.family import is_whole
from plaingrad.primitives.staged import Value


def double(x: Value) -> Value:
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


FAMILIES: dict[str, tuple[Any, Distribution]] = {
    name: (kind, distribution)
    for kind, table in ((Continuous, CONTINUOUS), (Discrete, DISCRETE))
    for name, distribution in table.items()
}


@functools.cache
def _signature(name: str, *leading: str) -> inspect.Signature:
    kind, distribution = FAMILIES[name]
    parameter = functools.partial(inspect.Parameter, kind=inspect.Parameter.POSITIONAL_OR_KEYWORD)
    required = [parameter(name) for name in (*leading, *distribution.shapes)]
    return inspect.Signature(required + [parameter(name, default=x) for name, x in kind.placement.items()])


def parameters_of(name: str, args: Sequence[Value], kwargs: dict[str, Value], *leading: str) -> tuple[Value, ...]:
    """The `leading` arguments, and then all the parameters of the distribution in order."""
    bound = _signature(name, *leading).bind(*args, **kwargs)
    bound.apply_defaults()
    return bound.args


def _evaluate(name: str, method: str, point: str, /, *args: Value, **kwargs: Value) -> Value:
    kind, distribution = FAMILIES[name]
    x, *parameters = map(double, parameters_of(name, args, kwargs, point))
    count = len(distribution.shapes)
    placed = kind(distribution, parameters[:count], *parameters[count:])
    return fresh(where(placed.valid, getattr(placed, method)(x), np.nan))


for _name, (_kind, _) in FAMILIES.items():
    for _method in _kind.methods:
        _original = getattr(getattr(scipy.stats, _name), _method)
        _point = next(iter(inspect.signature(_original).parameters))
        implements(_original)(functools.partial(_evaluate, _name, _method, _point))
