"""`logsumexp`, `softmax` and `log_softmax`, which take exponentials relative to the largest element."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
import scipy.special

from plaingrad.library.scipy.special.ufuncs import real
from plaingrad.library.support.axes import Axes, read_axes
from plaingrad.library.support.operands import filled, operand, strong
from plaingrad.library.support.results import Results, fresh
from plaingrad.primitives.control import cond
from plaingrad.primitives.elementwise import where
from plaingrad.primitives.promotion import convert, result_dtype
from plaingrad.primitives.surrogates import held, surrogate
from plaingrad.staging.hooks import implements
from plaingrad.staging.staged import ArrayLike, Staged


def _shifted(x: Staged, peak: Staged, axes: Axes) -> tuple[Staged, Staged]:
    """The constant `peak`, and `x` less it, with derivatives as if the peak moved with the largest elements.

    No result depends on the shift. With this one, an element that dominates has an exponent that is exactly constant,
    so its derivatives are sums of small terms and not differences of large ones.
    """
    is_top = held(x) == peak
    count = np.sum(is_top, axes, x.dtype, keepdims=True)
    level = np.sum(where(is_top, x, 0), axes, keepdims=True) / np.maximum(count, 1)
    return surrogate(peak, level), surrogate(held(x) - peak, where(is_top & (count == 1), 0, x - level))


def _finite_or_zero(x: Staged) -> Staged:
    return where(np.isfinite(x), x, 0)


def _log_of_sum(top: Staged, rest: Staged) -> Staged:
    """log(top + rest), which keeps a small `rest` if `top` is 1. Where there is no term, its derivatives are finite."""
    total, is_void = top + rest, held(top + rest) == 0
    is_near_one = (held(top) == 1) & (held(rest) > -0.5)
    logarithm = where(is_near_one, np.log1p(rest + (top - 1) + is_void), np.log(total + is_void))
    return surrogate(where(is_void, -np.inf, logarithm), logarithm)


def _or_plainly(value: Staged, sign: Staged, a: Staged, weights: Staged, axes: Axes, is_signed: bool) -> list[Staged]:
    """Where the result is not finite, SciPy gives that of the plain formula, in which 0 times infinity is NaN."""
    is_finite = np.isfinite(held(value))

    def patched() -> list[Staged]:
        total = np.sum(weights * np.exp(a), axes, keepdims=True)
        plain = np.log(abs(total) if is_signed else total)
        return [where(is_finite, held(value), plain), where(is_finite, sign, np.sign(total))]

    found, sign = cond(is_finite.all(), lambda: [held(value), sign], patched)
    return [surrogate(found, value), sign]


@implements(scipy.special.logsumexp)
def logsumexp(
    a: ArrayLike, axis: Axes = None, b: ArrayLike | None = None, keepdims: bool = False, return_sign: bool = False
) -> Results:
    given = list(map(operand, [a] if b is None else [a, b]))
    dtype = result_dtype(*given, 1.0)
    a, *weights = np.broadcast_arrays(*[np.atleast_1d(real(convert(x, dtype))) for x in given])
    axes = read_axes(axis, a.ndim)
    if axis is not None or return_sign or a.ndim > 1:
        filled(a)
    counted = where(held(weights[0]) == 0, -np.inf, held(a)) if weights else held(a)
    peak, shifted = _shifted(a, _finite_or_zero(np.max(counted, axes, keepdims=True, initial=-np.inf)), axes)
    terms, is_top = np.exp(shifted), held(shifted) == 0
    if weights:
        terms = surrogate(where(held(weights[0]) == 0, 0, weights[0] * terms), weights[0] * terms)
    top, rest = (np.sum(where(mask, terms, 0), axes, keepdims=True) for mask in (is_top, ~is_top))
    sign = np.sign(held(top + rest))
    logarithm = _log_of_sum(sign * top, sign * rest) if return_sign else _log_of_sum(top, rest)
    parts = [logarithm + peak, sign]
    if weights:
        parts = _or_plainly(logarithm + peak, sign, held(a), held(weights[0]), axes, return_sign)
    value, sign = (fresh(part if keepdims else np.squeeze(part, axes)) for part in parts)
    return (value, sign) if return_sign else value


def _below_peak(x: ArrayLike, axis: Axes, shift: Callable[[Staged], Staged]) -> Staged:
    """Ints are subtracted as ints, as in SciPy."""
    x = strong(x)
    if x.dtype.kind in "biu":
        return x - np.max(x, axis, keepdims=True)
    return _shifted(x, shift(np.max(held(real(x)), axis, keepdims=True)), axis)[1]


@implements(scipy.special.softmax)
def softmax(x: ArrayLike, axis: Axes = None) -> Staged:
    weights = np.exp(_below_peak(x, axis, lambda peak: peak))
    return weights / np.sum(weights, axis, keepdims=True)


@implements(scipy.special.log_softmax)
def log_softmax(x: ArrayLike, axis: Axes = None) -> Staged:
    shifted = _below_peak(x, axis, _finite_or_zero)
    return shifted - np.log(np.sum(np.exp(shifted), axis, keepdims=True))
