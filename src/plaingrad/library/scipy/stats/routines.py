"""The compiled routines under the distributions and the tests of `scipy.stats`."""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy.stats
from scipy import integrate, special
from scipy.stats import _ansari_swilk_statistics, _biasedurn, _stats, _stats_pythran

from plaingrad.ir import FLOAT, INDEX, ArrayType
from plaingrad.library.scipy.stats.methods import double
from plaingrad.library.support.arguments import read_size
from plaingrad.library.support.axes import positions
from plaingrad.library.support.operands import NDArray, strong
from plaingrad.library.support.pure_calls import INT, agrees, declare, modelled, pure_call
from plaingrad.library.support.replicas import Replica, substitutes, traced
from plaingrad.library.support.results import weak
from plaingrad.primitives.elementwise import where
from plaingrad.primitives.promotion import convert
from plaingrad.primitives.surrogates import held
from plaingrad.staging.hooks import implements
from plaingrad.staging.staged import Array, ArrayLike, Staged

MOST_CONCENTRATED = 1e6  # Beyond it, the series of von Mises' distribution is too long.

declare(_stats._kendall_dis, lambda x, y: [INT])


@substitutes(_stats.geninvgauss_logpdf)
def _inverse_gaussian(x: float, p: float, b: float) -> Any:
    if x <= 0:
        return np.float64(-np.inf)
    bessel = special.kve(p, b)
    return np.where(np.isinf(bessel), np.nan, b - np.log(2 * bessel))[()] + (p - 1) * np.log(x) - b * (x + 1 / x) / 2


@substitutes(_stats.genhyperbolic_logpdf)
def _hyperbolic(x: float, p: float, a: float, b: float) -> Any:
    gap, radius = np.sqrt((a + b) * (a - b)), np.sqrt(1 + x * x)
    factor = p * np.log(gap) - np.log(2 * np.pi) / 2 - np.log(special.kve(p, gap)) + gap
    return factor + (p - 0.5) * np.log(radius / a) + np.log(special.kve(p - 0.5, a * radius)) - a * radius + b * x


@substitutes(_stats.genhyperbolic_pdf)
def _hyperbolic_density(x: float, p: float, a: float, b: float) -> Any:
    return np.exp(_hyperbolic(x, p, a, b))


def _hyperbolic_share(low: float, high: float, p: float, a: float, b: float) -> Any:
    """The range is cut at the mean, so that the quadrature cannot miss the peak."""
    gap, total = np.sqrt((a + b) * (a - b)), 0.0
    cut = _held(np.clip(b / gap * special.kve(p + 1, gap) / special.kve(p, gap), low, high))
    for start, end in (low, cut), (cut, high):
        total += integrate.quad(_hyperbolic_density, start, end, (p, a, b), epsabs=0, epsrel=1e-10)[0]
    return np.clip(total, 0, 1)


_held = traced(held)
# These hand `quad` the address of a density in C.
substitutes(type(scipy.stats.geninvgauss)._cdf)(scipy.stats.rv_continuous._cdf)


@substitutes(type(scipy.stats.genhyperbolic)._cdf)
def _hyperbolic_cdf(self: object, x: NDArray, *shapes: NDArray) -> Any:
    return np.vectorize(_hyperbolic_share, [float])(-np.inf, x, *shapes)


@substitutes(type(scipy.stats.genhyperbolic)._sf)
def _hyperbolic_sf(self: object, x: NDArray, *shapes: NDArray) -> Any:
    return np.vectorize(_hyperbolic_share, [float])(x, np.inf, *shapes)


@implements(_stats.von_mises_cdf)
def von_mises_cdf(k: ArrayLike, x: ArrayLike) -> Staged:
    """The derivatives are those of its Fourier series."""
    k, x = np.broadcast_arrays(double(k), double(x))
    (value,) = pure_call(_stats.von_mises_cdf, [x.type], k, x)
    is_short = held(k) <= MOST_CONCENTRATED
    orders = 1 + positions(read_size(convert(20 + 9 * np.sqrt(np.max(where(is_short, held(k), 0), initial=0)), INDEX)))
    waves = np.sum(special.ive(orders, k[..., None]) * np.sin(orders * x[..., None]) / orders, -1)
    return modelled(value, (x / 2 + waves / special.i0e(k)) / np.pi, is_short)


@implements(_ansari_swilk_statistics.swilk)
def shapiro_wilk(x: Staged, a: Array, init: bool = False) -> tuple[Staged, ...]:
    """The squared correlation of the sorted sample with the coefficients, and Royston's approximation of its tail."""
    types = [a.type, *[ArrayType((), FLOAT)] * 2, INT]
    a[...], value, chance, fault = pure_call(_with_coefficients, types, x, a, init)
    spreads, n = (x[::-1] - x)[: a.shape[0]], strong(x.shape[0])
    w = modelled(value, model := (a @ spreads) ** 2 / (2 * (a @ a) * n * np.var(x)), agrees(value, model))
    centre, spread = (
        where(n <= 11, np.polyval(few, n), np.polyval(many, np.log(n)))
        for few, many in (
            ([-6.714e-4, 0.025054, -0.39978, 0.544], [0.0038915, -0.083751, -0.31082, -1.5861]),
            ([-0.0020322, 0.062767, -0.77857, 1.3822], [0.0030302, -0.082676, -0.4803]),
        )
    )
    score = where(n <= 11, -np.log(0.459 * n - 2.273 - np.log1p(-w)), np.log1p(-w))
    tail = where(n == 3, 6 / np.pi * np.arcsin(np.sqrt(w)) - 2, special.ndtr((centre - score) / np.exp(spread)))
    return weak(w), weak(modelled(chance, tail, agrees(chance, tail))), weak(fault)


def _with_coefficients(x: NDArray, a: NDArray, init: bool) -> tuple[Any, ...]:
    return (a := a.copy()), *_ansari_swilk_statistics.swilk(x, a, init)


def _after_trial(shares: NDArray, chance: Any) -> Any:
    """The distribution of the number of successes, along the first axis, after one more trial."""
    return shares * (1 - chance) + np.roll(shares * chance, 1, 0)


@substitutes(_stats_pythran._poisson_binom)
def _poisson_binomial(k: NDArray, chances: NDArray, kind: str) -> Any:
    shares = np.zeros((len(chances) + 1, len(k)))
    shares[0] = 1
    for chance in chances:
        shares = _after_trial(shares, chance)
    return (shares if kind == "pmf" else np.cumsum(shares, 0))[k, np.arange(len(k))]


class Fisher(Replica, stands_for=_biasedurn._PyFishersNCHypergeometric):
    """The distribution of the marked balls among those that are drawn from an urn."""

    def __init__(self, drawn: Any, marked: Any, total: Any, odds: Any, accuracy: float) -> None:
        self._given = drawn, marked, total, odds, accuracy
        self.counts = np.arange(int(drawn) + 1)
        self.shares = self._distribution(int(drawn), int(marked), int(total) - int(marked), odds)

    def _distribution(self, drawn: int, marked: int, others: int, odds: Any) -> Any:
        taken, left = self.counts, drawn - self.counts
        orderings = special.gammaln(np.stack([taken, marked - taken, left, others - left]) + 1.0)
        return special.softmax(taken * np.log(odds) - np.sum(orderings, 0))

    def probability(self, x: Any) -> Any:
        return np.sum(self.shares * (self.counts == int(x)))

    def moments(self) -> tuple[Any, Any]:
        mean = self.shares @ self.counts
        return mean, self.shares @ np.square(self.counts - mean)

    def rebuild(self) -> Any:
        return self.stands_for(*self._given)


class Wallenius(Fisher, stands_for=_biasedurn._PyWalleniusNCHypergeometric):
    def _distribution(self, drawn: int, marked: int, others: int, odds: Any) -> Any:
        shares, weight = 1.0 * (self.counts == 0), odds * np.maximum(marked - self.counts, 0)
        for step in range(drawn):
            total = weight + np.maximum(others - step + self.counts, 0)
            shares = _after_trial(shares, weight / (total + (total == 0)))
        return shares


@substitutes(_stats_pythran.siegelslopes)
def _repeated_medians(y: NDArray, x: NDArray, method: str) -> tuple[Any, Any]:
    slopes, intercepts = np.empty_like(x), np.empty_like(x)
    for j in range(len(x)):
        is_apart = x != x[j]
        runs = x[j] - x[is_apart]
        slopes[j] = np.median((y[j] - y[is_apart]) / runs)
        intercepts[j] = np.median((y[is_apart] * x[j] - y[j] * x[is_apart]) / runs)
    slope = np.median(slopes)
    return slope, np.median(intercepts if method == "separate" else y - slope * x)
