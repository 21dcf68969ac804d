"""The methods of `scipy.stats`' distributions: location and scale, the ends of the support, and bad parameters."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.stats

from plaingrad.ir import FLOAT
from plaingrad.library.scipy.special.ufuncs import real
from plaingrad.library.scipy.stats.distributions import CONTINUOUS, DISCRETE, Distribution, Formula, log_of_share
from plaingrad.library.support.operands import strong
from plaingrad.primitives.elementwise import where
from plaingrad.primitives.promotion import convert
from plaingrad.primitives.special.family import is_whole
from plaingrad.primitives.surrogates import finite, held, surrogate, with_held_decisions
from plaingrad.staging.hooks import implements
from plaingrad.staging.staged import ArrayLike, Staged


def double(x: ArrayLike) -> Staged:
    return convert(real(x), FLOAT)


class Shifted:
    """A distribution with its parameters. Its methods need not mind bad ones, or NaN."""

    placement: dict[str, int] = {"loc": 0}  # noqa: RUF012
    methods: tuple[str, ...] = ("cdf", "sf", "logcdf", "logsf")

    def __init__(self, distribution: Distribution, shapes: Sequence[Staged], loc: Staged) -> None:
        self.distribution, self.shapes, self.loc = distribution, shapes, loc
        self.low, self.high = distribution.support(*shapes)
        self.valid = distribution.valid(*shapes)

    def cumulative(self, x: Staged, formula: Formula, before: float, after: float) -> Staged:
        """The formula on the support, and these constants outside it."""
        raise NotImplementedError

    def logarithm(self, share: Staged, rest: Staged) -> Staged:
        return log_of_share(share, rest)

    def density(self, z: Staged) -> Staged:
        formula = self.distribution.density
        return formula(z, *self.shapes) if formula else np.exp(self.distribution.log_density(z, *self.shapes))

    def cdf(self, x: Staged) -> Staged:
        return self.cumulative(x, self.distribution.cdf, 0, 1)

    def sf(self, x: Staged) -> Staged:
        return self.cumulative(x, self.distribution.sf, 1, 0)

    def logcdf(self, x: Staged) -> Staged:
        formula = self.distribution.tails.get("logcdf")
        return self.cumulative(x, formula, -np.inf, 0) if formula else self.logarithm(self.cdf(x), self.sf(x))

    def logsf(self, x: Staged) -> Staged:
        formula = self.distribution.tails.get("logsf")
        return self.cumulative(x, formula, 0, -np.inf) if formula else self.logarithm(self.sf(x), self.cdf(x))


class Continuous(Shifted):
    """At an end of the support, the derivatives are those from inside."""

    placement = {"loc": 0, "scale": 1}  # noqa: RUF012
    methods = (*Shifted.methods, "logpdf", "pdf", "ppf")

    def __init__(self, distribution: Distribution, shapes: Sequence[Staged], loc: Staged, scale: Staged) -> None:
        super().__init__(distribution, shapes, loc)
        self.scale = scale
        self.valid = self.valid & (scale > 0)

    def _standard(self, x: Staged) -> tuple[Staged, Staged]:
        """The point in standard form, and a stand-in for it that has finite derivatives if it is infinite."""
        offset = x - self.loc
        z = double(offset / self.scale)
        if self.high < np.inf:
            return z, z
        stand_in = finite(double(offset)) / self.scale
        return z, where(z > 0, stand_in, 1) if self.distribution.is_open else stand_in

    def _is_before(self, z: Staged) -> Staged:
        return z <= self.low if self.distribution.is_open else z < self.low

    def _on_support(self, z: Staged, value: Staged, outside: float) -> Staged:
        if self.low == -np.inf:
            return value
        return where(self._is_before(z) | (z > self.high), outside, where(np.isnan(z), np.nan, value))

    def cumulative(self, x: Staged, formula: Formula, before: float, after: float) -> Staged:
        z, stand_in = self._standard(x)
        inside = formula(stand_in, *self.shapes)
        value = where(np.isnan(z), np.nan, where(z <= self.low, before, where(z >= self.high, after, inside)))
        return surrogate(value, self._on_support(z, inside, 0))

    def logpdf(self, x: Staged) -> Staged:
        z, _ = self._standard(x)
        return self._on_support(z, self.distribution.log_density(z, *self.shapes) - np.log(double(self.scale)), -np.inf)

    def pdf(self, x: Staged) -> Staged:
        z, stand_in = self._standard(x)
        return self._on_support(z, surrogate(self.density(z), self.density(stand_in)) / self.scale, 0)

    def ppf(self, q: ArrayLike) -> Staged:
        assert self.distribution.ppf is not None
        q = double(q)
        inside = where((q >= 0) & (q <= 1), self.distribution.ppf(q, *self.shapes), np.nan)
        z = surrogate(where(q == 0, float(self.low), where(q == 1, self.high, inside)), inside)
        return z * self.scale + self.loc


class Discrete(Shifted):
    methods = (*Shifted.methods, "logpmf", "pmf")

    def cumulative(self, x: Staged, formula: Formula, before: float, after: float) -> Staged:
        k = np.floor(double(x - self.loc))
        value = where(k < self.low, before, where(k >= self.high, after, formula(k, *self.shapes)))
        return where(np.isnan(k), np.nan, value)

    def logarithm(self, share: Staged, rest: Staged) -> Staged:
        return surrogate(np.log(share), log_of_share(share, rest))

    def _on_support(self, x: Staged, formula: Formula, outside: float) -> Staged:
        k = held(double(x - self.loc))
        possible = is_whole(k) & (k >= self.low) & (k <= self.high)
        return where(possible, formula(k), where(np.isnan(k), np.nan, outside))

    def logpmf(self, x: Staged) -> Staged:
        return self._on_support(x, lambda k: self.distribution.log_density(k, *self.shapes), -np.inf)

    def pmf(self, x: Staged) -> Staged:
        return self._on_support(x, self.density, 0)


FAMILIES: dict[str, tuple[Any, Distribution]] = {
    name: (kind, distribution)
    for kind, table in ((Continuous, CONTINUOUS), (Discrete, DISCRETE))
    for name, distribution in table.items()
}


@functools.cache
def signature_of(name: str, *leading: str) -> inspect.Signature:
    distribution = getattr(scipy.stats, name)
    placement = (Discrete if isinstance(distribution, scipy.stats.rv_discrete) else Continuous).placement
    parameter = functools.partial(inspect.Parameter, kind=inspect.Parameter.POSITIONAL_OR_KEYWORD)
    required = [parameter(name) for name in (*leading, *(distribution.shapes or "").replace(",", " ").split())]
    return inspect.Signature(required + [parameter(name, default=x) for name, x in placement.items()])


def parameters_of(
    name: str, args: Sequence[ArrayLike], kwargs: dict[str, ArrayLike], *leading: str
) -> tuple[ArrayLike, ...]:
    """The `leading` arguments, and then all the parameters of the distribution in order."""
    bound = signature_of(name, *leading).bind(*args, **kwargs)
    bound.apply_defaults()
    return bound.args


def _evaluate(name: str, method: str, point: str, /, *args: ArrayLike, **kwargs: ArrayLike) -> Staged:
    kind, distribution = FAMILIES[name]
    x, *parameters = map(strong, parameters_of(name, args, kwargs, point))
    count = len(distribution.shapes)

    def formula() -> Staged:
        placed = kind(distribution, list(map(double, parameters[:count])), *parameters[count:])
        value: Staged = getattr(placed, method)(x)
        # As a factor, the NaN of bad parameters reaches the derivatives too.
        return value * where(placed.valid, 1.0, np.nan)

    return with_held_decisions(formula)


for _name, (_kind, _) in FAMILIES.items():
    for _method in _kind.methods:
        _original = getattr(getattr(scipy.stats, _name), _method)
        _point = next(iter(inspect.signature(_original).parameters))
        implements(_original)(functools.partial(_evaluate, _name, _method, _point))
