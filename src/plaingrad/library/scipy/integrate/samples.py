"""The trapezoid and Simpson's rules of `scipy.integrate`."""

from __future__ import annotations

import operator

import numpy as np
import scipy.integrate

from plaingrad.ir import FLOAT
from plaingrad.library.numpy.lib import calculus
from plaingrad.library.support.operands import filled, inexact, operand, strong
from plaingrad.library.support.results import agreed_size, fresh
from plaingrad.primitives.checks import require
from plaingrad.primitives.control import cond
from plaingrad.primitives.promotion import convert
from plaingrad.primitives.shapes import reshape
from plaingrad.staging.errors import Unsupported
from plaingrad.staging.hooks import implements
from plaingrad.staging.staged import ArrayLike, Real, Staged


def _samples(y: ArrayLike, x: ArrayLike | None, dx: Real, axis: int) -> tuple[Staged, Real]:
    """The samples and the gaps between them, along the last axis. Ints stay ints, whose sums may wrap."""
    y, axis = strong(y), operator.index(axis)
    if not -y.ndim <= axis < y.ndim:
        raise IndexError("the samples lack this axis")
    y = np.moveaxis(y, axis, -1)
    if x is None:
        if strong(dx).ndim:
            raise Unsupported("an array as dx is not compiled")
        return y, operand(dx)
    x, intervals = strong(x), y[..., 1:].shape[-1]
    if x.ndim not in (1, y.ndim):
        raise ValueError("If given, shape of x must be 1-D or the same as y.")
    gaps = np.diff(x if x.ndim == 1 else np.moveaxis(x, axis, -1))
    agreed_size(gaps.shape[-1], intervals, ValueError, "If given, length of x along axis must be the same as y.")
    return y, reshape(gaps, (*gaps.shape[:-1], intervals))


@implements(scipy.integrate.trapezoid)
def trapezoid(y: ArrayLike, x: ArrayLike | None = None, dx: Real = 1.0, axis: int = -1) -> Staged:
    """Unlike NumPy's, its result has the precision of `y`."""
    if x is not None and (strong(x).dtype.kind == "b" or strong(x).ndim not in (1, strong(y).ndim)):
        raise Unsupported("trapezoid is compiled for places that are numbers, along one axis or all")
    total, dtype = calculus.trapezoid(y, x, dx, operator.index(axis)), inexact(y).dtype
    return fresh(convert(total, dtype))


@implements(scipy.integrate.cumulative_trapezoid)
def cumulative_trapezoid(
    y: ArrayLike, x: ArrayLike | None = None, dx: Real = 1.0, axis: int = -1, initial: ArrayLike | None = None
) -> Staged:
    y, gaps = _samples(y, x, dx, axis)
    require(y.shape[-1] > 0, ValueError, "At least one point is required along `axis`.")
    if initial is not None:
        require(strong(initial) == 0, ValueError, "`initial` must be `None` or `0`.")
    totals = np.cumulative_sum(gaps * (y[..., 1:] + y[..., :-1]) / 2, axis=-1, include_initial=initial is not None)
    return np.moveaxis(totals, -1, axis)


@implements(scipy.integrate.simpson)
def simpson(y: ArrayLike, x: ArrayLike | None = None, *, dx: Real = 1.0, axis: int = -1) -> Staged:
    y, gaps = _samples(filled(y), x, dx, axis)
    if np.finfo(inexact(y).dtype).bits != 64 or strong(gaps).dtype.kind == "c":
        raise Unsupported("simpson is compiled for double precision and real places")
    count, gaps = strong(y.shape[-1]), convert(strong(gaps), FLOAT)
    require(count > 0, IndexError if x is None else ValueError, "there are no samples")

    def ratio(a: Real, b: Staged) -> Staged:
        return np.where(b == 0, 0, a / b)

    # A parabola goes through each two intervals.
    left, middle, right = y[..., :-2:2], y[..., 1:-1:2], y[..., 2::2]
    if x is None:
        total, gaps = np.sum(left + 4.0 * middle + right, -1) * (gaps / 3), gaps[None]
    else:
        h0, h1 = gaps[..., :-1:2], gaps[..., 1::2]
        span = h0 + h1
        weighted = left * (2 - ratio(1, ratio(h0, h1))) + middle * (span * ratio(span, h0 * h1))
        total = np.sum(span / 6 * (weighted + right * (2 - ratio(h0, h1))), -1)

    def with_last_interval() -> list[Staged]:
        """An odd interval at the end lies under the parabola through the last three samples, or else under a line."""
        first, second, third = np.unstack(np.take(y, np.maximum(count - np.arange(3, 0, -1), 0), -1), axis=-1)
        a, b = np.unstack(np.take(gaps, np.maximum(count - np.arange(3, 1, -1), 0), -1, mode="clip"), axis=-1)
        curved = ratio(b * (2 * b + 3 * a), 6 * (a + b)) * third + ratio(b * (b + 3 * a), 6 * a) * second
        curved = curved - ratio(b**3, 6 * a * (a + b)) * first
        return [reshape(np.where(count == 2, b / 2 * (second + third), total + curved), total.shape)]

    return fresh(cond(count % 2 == 0, with_last_interval, lambda: [total])[0])
