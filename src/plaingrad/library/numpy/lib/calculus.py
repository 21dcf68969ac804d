"""Calculus on sampled functions: finite differences, the trapezoid rule and linear interpolation."""

from __future__ import annotations

import operator

import numpy as np

from plaingrad.ir import BOOL, FLOAT
from plaingrad.library.numpy.core.joining import concatenate
from plaingrad.library.numpy.core.sorting import argsort, searchsorted
from plaingrad.library.support import sizes
from plaingrad.library.support.axes import Axes, along, flat, read_axes, read_axis, take_unchecked
from plaingrad.library.support.operands import as_array, as_real, inexact, operand, strong, with_elements
from plaingrad.library.support.results import Results, agreed_size, fresh
from plaingrad.primitives.checks import require
from plaingrad.primitives.complexes import make_complex
from plaingrad.primitives.elementwise import equal, less, where
from plaingrad.primitives.promotion import convert
from plaingrad.primitives.shapes import broadcast, replaced, reshape
from plaingrad.primitives.surrogates import surrogate
from plaingrad.staging.hooks import implements
from plaingrad.staging.staged import ArrayLike, Numeric, Real, Staged


def _cut(a: Staged, axis: int, start: int | None, stop: int | None) -> Staged:
    return a[along(axis, slice(start, stop))]


@implements(np.diff)
def diff(
    a: ArrayLike, n: int = 1, axis: int = -1, prepend: ArrayLike | None = None, append: ArrayLike | None = None
) -> ArrayLike:
    if (n := operator.index(n)) == 0:
        return a
    a = as_array(a)
    if n < 0:
        raise ValueError(f"order must be non-negative but got {n}")
    if not a.ndim:
        raise ValueError("diff requires input that is at least one dimensional")
    axis = read_axis(axis, a.ndim)
    parts = [strong(x) for x in (prepend, a, append) if x is not None]
    a = concatenate([x if x.ndim else broadcast(x, replaced(a.shape, axis, 1)) for x in parts], axis)
    for _ in range(n):
        a = (np.not_equal if a.dtype == BOOL else np.subtract)(_cut(a, axis, 1, None), _cut(a, axis, None, -1))
    return a


@implements(np.ediff1d)
def ediff1d(ary: ArrayLike, to_end: ArrayLike | None = None, to_begin: ArrayLike | None = None) -> Staged:
    a = flat(strong(ary))
    parts = [strong(x) for x in (to_begin, a[1:] - a[:-1], to_end) if x is not None]
    return concatenate(parts, None, dtype=a.dtype)


def _parabola_slope(f: Staged | list[Staged], near: Staged, far: Staged) -> Staged:
    """The slope of the parabola through three samples, at the first. The others lie at these offsets from it."""
    weights = -1 / near - 1 / far, far / (far - near) / near, near / (near - far) / far
    return weights[0] * f[0] + weights[1] * f[1] + weights[2] * f[2]


def _derivatives_between(f: Staged, gaps: Staged, order: int) -> list[Staged]:
    """The derivatives at the first sample, the inner ones and the last, with these gaps between them."""
    inner = _parabola_slope([f[1:-1], f[:-2], f[2:]], -gaps[:-1], gaps[1:])
    # Between even gaps the middle sample has no weight, even if it is NaN.
    inner = where(np.all(gaps == gaps[0]) & ~np.isfinite(inner), (f[2:] - f[:-2]) / (2 * gaps[0]), inner)
    h = gaps.reshape(-1)
    if order == 1:
        return [(f[1] - f[0]) / h[0], inner, (f[-1] - f[-2]) / h[-1]]
    return [_parabola_slope(f, h[0], h[0] + h[1]), inner, _parabola_slope(f[::-1], -h[-1], -h[-1] - h[-2])]


def _even_derivatives(f: Staged, h: Numeric, order: int) -> list[Staged]:
    inner = (f[2:] - f[:-2]) / (2.0 * h)
    if order == 1:
        return [(f[1] - f[0]) / h, inner, (f[-1] - f[-2]) / h]
    a, b, c = 1.5 / h, 2.0 / h, 0.5 / h
    return [b * f[1] - a * f[0] - c * f[2], inner, c * f[-3] - b * f[-2] + a * f[-1]]


def _gradient_along(f: Staged, axis: int, spacing: Numeric, order: int) -> Staged:
    f, size = np.moveaxis(with_elements(f) if strong(spacing).ndim else f, axis, 0), f.shape[axis]
    message = (
        "Shape of array too small to calculate a numerical gradient, at least (edge_order + 1) elements are required."
    )
    require(less(order, size), ValueError, message)
    if strong(spacing).ndim > 1:
        raise ValueError("distances must be either scalars or 1d")
    if strong(spacing).ndim:
        x = inexact(spacing)
        agreed_size(x.shape[0], size, ValueError, "when 1d, distances must match the length of the dimension")
        first, inner, last = _derivatives_between(f, np.diff(reshape(x, (size, *[1] * (f.ndim - 1))), axis=0), order)
    else:
        first, inner, last = _even_derivatives(f, spacing, order)
    joined = reshape(concatenate([first[None], inner, last[None]], dtype=f.dtype, casting="unsafe"), f.shape)
    return np.moveaxis(joined, 0, axis)


@implements(np.gradient)
def gradient(f: ArrayLike, *varargs: ArrayLike, axis: Axes = None, edge_order: int = 1) -> Results:
    f, order = strong(f) if strong(f).dtype == BOOL else inexact(f), operator.index(edge_order)
    axes = read_axes(axis, f.ndim)
    spacings = [operand(spacing) for spacing in varargs] or [1.0]
    if len(spacings) == 1 and not strong(spacings[0]).ndim:
        spacings *= len(axes)
    if len(spacings) != len(axes):
        raise TypeError("invalid number of arguments")
    if order > 2:
        raise ValueError("'edge_order' greater than 2 not supported")
    derivatives = [fresh(_gradient_along(f, *pair, order)) for pair in zip(axes, spacings)]
    return derivatives[0] if len(derivatives) == 1 else tuple(derivatives)


@implements(np.trapezoid)
def trapezoid(y: ArrayLike, x: ArrayLike | None = None, dx: Real = 1.0, axis: int = -1) -> Staged:
    y, gaps = strong(y), operand(dx)
    place = read_axis(axis, y.ndim)
    if x is not None and strong(x).ndim == 1:
        gaps = np.diff(strong(x))
        gaps = reshape(gaps, replaced([1] * y.ndim, place, gaps.shape[0]))
    elif x is not None:
        gaps = np.diff(strong(x), axis=axis)
    return np.sum(gaps * (_cut(y, place, 1, None) + _cut(y, place, None, -1)) / 2.0, axis)


@implements(np.unwrap)
def unwrap(p: ArrayLike, discont: Real | None = None, axis: int = -1, *, period: Real = 2 * np.pi) -> Staged:
    p, period = strong(p), operand(period)
    axis, jumps = read_axis(axis, p.ndim), np.diff(p, axis=axis)
    half = period / 2 if np.result_type(jumps, period).kind == "f" else period // 2
    low = -half
    wrapped = (jumps - low) % period + low
    # A rise of just half a period stays a rise.
    wrapped = where((wrapped == low) & (jumps > 0) & (2 * half == period), half, wrapped)
    corrections = where(abs(jumps) < (period / 2 if discont is None else discont), 0, wrapped - jumps)
    rest = convert(_cut(p, axis, 1, None) + corrections.cumsum(axis), wrapped.dtype)
    return fresh(reshape(concatenate([_cut(p, axis, None, 1), rest], axis), p.shape))


@implements(np.interp)
def interp(
    x: ArrayLike,
    xp: ArrayLike,
    fp: ArrayLike,
    left: ArrayLike | None = None,
    right: ArrayLike | None = None,
    period: Real | None = None,
) -> Staged:
    x, xp, fp = as_real(x), as_real(xp), strong(fp)
    if x.type.size == 0:
        with_elements(xp)  # Only some versions of NumPy need samples where there is nothing to look up.
    if fp.dtype.kind == "c":
        parts = [(end, end) if end is None else (strong(end).real, strong(end).imag) for end in (left, right)]
        return make_complex(*(interp(x, xp, y, low, high, period) for y, low, high in zip((fp.real, fp.imag), *parts)))
    if xp.ndim != 1 or fp.ndim != 1:
        raise ValueError("Data points must be 1-D sequences")
    size = agreed_size(xp.shape[0], fp.shape[0], ValueError, "fp and xp are not of the same length.")
    require(less(0, size), ValueError, "array of sample points is empty")
    xp, fp = reshape(xp, [size]), reshape(as_real(fp), [size])
    if period is not None:
        period = convert(abs(strong(period)), FLOAT)
        require(period != 0, ValueError, "period must be a non-zero value")
        order = argsort(xp % period)
        xp, fp = xp[order] % period, fp[order]
        knots = concatenate([xp[-1:] - period, xp, xp[:1] + period])
        return interp(x % period, knots, concatenate([fp[-1:], fp, fp[:1]]))
    low = searchsorted(xp[1:-1], x, "right")
    ends = [take_unchecked(a, i) for a in (xp, fp) for i in (low, np.minimum(low + 1, sizes.plus(size, -1)))]
    below, above = (default if end is None else as_real(end) for end, default in ((left, fp[0]), (right, fp[-1])))
    inside = where(equal(size, 1), fp[0], _on_segment(x, *ends))
    return fresh(where(x < xp[0], below, where(x > xp[-1], above, inside)))


def _on_segment(x: Staged, x0: Staged, x1: Staged, y0: Staged, y1: Staged) -> Staged:
    """Exact at either end. Beside an infinite sample, the line from one end is NaN and that from the other is not."""
    slope = (y1 - y0) / (x1 - x0)
    forwards, backwards = slope * (x - x0) + y0, slope * (x - x1) + y1
    line = where((x == x1) | (forwards != forwards) & (x != x0), backwards, forwards)
    # The derivatives of this form in the knots stay in range, however near or far those lie.
    line = surrogate(line, y0 + (y1 - y0) * ((x - x0) / (x1 - x0)))
    return where(line == line, line, where(x == x1, y1, where((x == x0) | (y0 == y1) & (x == x), y0, line)))
