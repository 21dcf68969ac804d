"""The statistics of `scipy.stats` that describe a sample."""

from __future__ import annotations

import numpy as np
import scipy.stats

from plaingrad.library.numpy.core.reductions import reduced_axes, std
from plaingrad.library.scipy.special.logarithms import entr, rel_entr
from plaingrad.library.scipy.special.ufuncs import real
from plaingrad.library.support.axes import count_along
from plaingrad.library.support.operands import filled
from plaingrad.library.support.results import fresh
from plaingrad.primitives.checks import require
from plaingrad.primitives.elementwise import where
from plaingrad.primitives.promotion import convert
from plaingrad.primitives.surrogates import held, with_held_decisions
from plaingrad.staging.hooks import implements
from plaingrad.staging.staged import ArrayLike, Real, Staged


def _sample(a: ArrayLike) -> Staged:
    return real(filled(a))


@implements(scipy.stats.zscore)
def zscore(a: ArrayLike, axis: int | None = 0, ddof: Real = 0) -> Staged:
    a = _sample(a)
    mean, spread = a.mean(axis, keepdims=True), std(a, axis, ddof=ddof, keepdims=True)
    is_undefined = (spread <= abs(np.finfo(a.dtype).eps * mean)) | (count_along(a, reduced_axes(axis, a.ndim)) <= ddof)
    return where(is_undefined, np.nan, (a - mean) / spread)


def _standardised_moment(a: ArrayLike, order: int, axis: int | None) -> tuple[Staged, Staged]:
    """The moment, which is NaN for a sample that is constant to rounding, and the size of the sample."""
    a = _sample(a)
    deviations = a - a.mean(axis, keepdims=True)
    variance = np.mean(deviations**2, axis)
    is_constant = variance <= (np.finfo(a.dtype).eps * a.mean(axis)) ** 2
    moment = where(is_constant, np.nan, np.mean(deviations**order, axis) / variance ** (order / 2))
    return moment, convert(count_along(a, reduced_axes(axis, a.ndim)), a.dtype)


@implements(scipy.stats.skew)
def skew(a: ArrayLike, axis: int | None = 0, bias: bool = True) -> Staged:
    moment, n = _standardised_moment(a, 3, axis)
    return moment if bias else where(n > 2, np.sqrt(n * (n - 1)) / (n - 2), 1) * moment


@implements(scipy.stats.kurtosis)
def kurtosis(a: ArrayLike, axis: int | None = 0, fisher: bool = True, bias: bool = True) -> Staged:
    moment, n = _standardised_moment(a, 4, axis)
    if not bias:
        moment = where(n > 3, (n - 1) / ((n - 2) * (n - 3)) * ((n + 1) * moment - 3 * (n - 1)) + 3, moment)
    return moment - 3 if fisher else moment


@implements(scipy.stats.entropy)
def entropy(pk: ArrayLike, qk: ArrayLike | None = None, base: ArrayLike | None = None, axis: int = 0) -> Staged:
    weights = np.broadcast_arrays(*[_sample(x) for x in (pk, qk) if x is not None])
    # A share of 0 has an infinite derivative, and does not move with the total.
    totals = [x.sum(axis, keepdims=True) for x in weights]
    shares = [x / where(held(x) == 0, held(total), total) for x, total in zip(weights, totals)]
    total = np.sum(with_held_decisions(entr if qk is None else rel_entr, *shares), axis)
    if base is None:
        return total
    require(~(real(base) <= 0), ValueError, "`base` must be a positive number or `None`.")
    return fresh(convert(total / np.log(real(base)), total.dtype))
