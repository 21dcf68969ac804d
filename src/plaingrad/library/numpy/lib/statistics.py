"""Weighted averages, covariances and histograms."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from plaingrad.ir import FLOAT, INDEX, is_inexact
from plaingrad.library.numpy.core.ranges import linspace
from plaingrad.library.numpy.core.reductions import mean
from plaingrad.library.numpy.core.sorting import searchsorted
from plaingrad.library.support import sizes, versions
from plaingrad.library.support.arguments import DTypeLike, read_dtype, read_int, read_size
from plaingrad.library.support.axes import Axes, count_along, flat, positions, read_axes, take_unchecked
from plaingrad.library.support.operands import as_real, inexact, is_sequence, operand, ordered_numbers, promoted, strong
from plaingrad.library.support.results import Results, fresh, require_castable, to_int, weak, with_shape
from plaingrad.primitives.checks import require
from plaingrad.primitives.complexes import conjugated, make_complex
from plaingrad.primitives.control import cond
from plaingrad.primitives.elementwise import equal, less, less_equal, where
from plaingrad.primitives.indexing import ScatterAdd
from plaingrad.primitives.promotion import convert, result_dtype
from plaingrad.primitives.reductions import everywhere
from plaingrad.primitives.shapes import StopGradient, broadcast, permute, reshape, zeros
from plaingrad.staging.errors import Unsupported
from plaingrad.staging.hooks import implements
from plaingrad.staging.staged import ArrayLike, Int, Real, Staged

_MANY = 4096  # Points, for which a quicker search repays the time to compile it.


def aligned_weights(weights: ArrayLike, a: Staged, axis: Axes) -> Staged:
    """Weights with the axes of `a`. They come in its shape or, failing that, in the shape of the given axes."""
    weights, axes = strong(weights), read_axes(axis, a.ndim)
    if axis is None:
        return with_shape(weights, a.shape, TypeError, "Axis must be specified when shapes of a and weights differ.")
    if weights.ndim == a.ndim:
        is_ambiguous = len(axes) == a.ndim and axes != tuple(sorted(axes))
        if not is_ambiguous or all(sizes.same(m, n) or int(m) == int(n) for m, n in zip(weights.shape, a.shape)):
            axes = tuple(range(a.ndim))
    message = "Shape of weights must be consistent with shape of a along specified axis."
    weights = with_shape(weights, [a.shape[place] for place in axes], ValueError, message)
    weights = permute(weights, [axes.index(place) for place in sorted(axes)])
    return reshape(weights, [size if place in axes else 1 for place, size in enumerate(a.shape)])


@implements(np.average)
def average(
    a: ArrayLike, axis: Axes = None, weights: ArrayLike | None = None, returned: bool = False, *, keepdims: bool = False
) -> Results:
    a = strong(a)
    if weights is None:
        result = mean(a, axis, keepdims=keepdims)
        total = convert(count_along(a, read_axes(axis, a.ndim)), result.dtype)
    else:
        weights = aligned_weights(weights, a, axis)
        weights = convert(weights, np.result_type(inexact(a).dtype, weights.dtype))
        total = np.sum(weights, axis, keepdims=keepdims)
        require(everywhere(total != 0), ZeroDivisionError, "Weights sum to zero, can't be normalized")
        result = np.sum(a * weights, axis, keepdims=keepdims) / total
    return (result, broadcast(total, result.shape)) if returned else result


def _variables(m: ArrayLike, y: ArrayLike | None, rowvar: bool, dtype: DTypeLike) -> Staged:
    """A matrix with a row for each variable."""
    arrays = [strong(x) for x in (m, y) if x is not None]
    if any(x.ndim > 2 for x in arrays):
        raise ValueError("m and y may have at most 2 dimensions")
    dtype = read_dtype(dtype, np.result_type(FLOAT, *(x.dtype for x in arrays)))
    if not is_inexact(dtype):
        raise TypeError(f"Cannot cast the deviations to {dtype!r} according to the rule 'same_kind'")
    # A second set of variables that has one row is never transposed.
    turned = [not rowvar and not (number and x.ndim == 2 and int(x.shape[0]) == 1) for number, x in enumerate(arrays)]
    return np.concatenate([np.atleast_2d(convert(x.T if turn else x, dtype)) for x, turn in zip(arrays, turned)])


def _sample_weights(weights: ArrayLike, count: Int, name: str) -> Staged:
    weights = convert(with_shape(weights, [count], RuntimeError, f"incompatible numbers of samples and {name}"), FLOAT)
    require(everywhere(~(weights < 0)), ValueError, f"{name} cannot be negative")
    return weights


@implements(np.cov)
def cov(
    m: ArrayLike,
    y: ArrayLike | None = None,
    rowvar: bool = True,
    bias: bool = False,
    ddof: Real | None = None,
    fweights: ArrayLike | None = None,
    aweights: ArrayLike | None = None,
    *,
    dtype: DTypeLike = None,
) -> Staged:
    if ddof is not None:
        require(strong(ddof) == to_int(strong(ddof)), ValueError, "ddof must be integer")
    x = _variables(m, y, rowvar, dtype)
    if x.type.shape[0] == 0:
        return zeros((0, 0), FLOAT)
    count, ddof = x.shape[1], int(not bias) if ddof is None else ddof
    frequency = 1.0 if fweights is None else _sample_weights(fweights, count, "fweights")
    require(everywhere(strong(frequency) % 1 == 0), TypeError, "fweights must be integer")
    trust = 1.0 if aweights is None else _sample_weights(aweights, count, "aweights")
    weights = None if fweights is None and aweights is None else strong(frequency * trust)
    x = convert(x - strong(average(x, 1, weights, keepdims=True)), x.dtype)
    if weights is None:
        freedom, weighted = strong(count - ddof), x
    else:
        lost = 1 if aweights is None else np.sum(weights * trust) / weights.sum()
        freedom, weighted = weights.sum() - where(strong(ddof) == 0, 0, ddof * lost), x * weights
    product = x @ conjugated(weighted).T
    return _unless_single(product * convert(1 / np.maximum(freedom, 0), product.dtype))


def _unless_single(matrix: Staged) -> Staged:
    """The covariance of one variable has no axes."""
    return matrix.reshape(()) if int(matrix.shape[0]) == 1 else matrix


@implements(np.corrcoef)
def corrcoef(x: ArrayLike, y: ArrayLike | None = None, rowvar: bool = True, *, dtype: DTypeLike = None) -> Staged:
    c = cov(x, y, rowvar, dtype=dtype)
    if not c.ndim:
        return c / c
    deviations = np.sqrt(np.diag(c).real)
    c = c / deviations[:, None] / deviations
    return make_complex(_within_one(c.real), _within_one(c.imag)) if c.dtype.kind == "c" else _within_one(c)


def _within_one(c: Staged) -> Staged:
    """Unlike `clip`, it keeps the whole derivative at the bounds."""
    return where(c > 1, 1, where(c < -1, -1, c))


@implements(np.bincount)
def bincount(x: ArrayLike, /, weights: ArrayLike | None = None, minlength: Int = 0) -> Staged:
    x = strong(x)
    if x.ndim != 1:
        raise ValueError("object too deep for desired array" if x.ndim else "object of too small depth")
    if x.type.size != 0:
        require_castable(x.dtype, INDEX, "same_kind")
    x = convert(x, INDEX)
    require(everywhere(x >= 0), ValueError, "'list' argument must have no negative elements")
    x = np.maximum(x, 0)
    size = sizes.larger(x.max(initial=-1) + 1, read_size(minlength, "'minlength' must not be negative"))
    message = "The weights and list don't have the same length."
    if weights is None or x.type.size == 0:
        return ScatterAdd()(zeros([size], INDEX), strong(1), x)
    return ScatterAdd()(zeros([size], FLOAT), with_shape(as_real(weights), x.shape, ValueError, message), x)


def _edges(a: ArrayLike, bins: Any, limits: Sequence[Real] | None, *, is_alone: bool = False) -> Staged:
    """The edges of the bins for a vector. One that `is_alone` has a say in their dtype, and they must have a width."""
    if isinstance(bins, str):
        raise Unsupported(f"bins={bins!r} is not compiled")
    if is_sequence(bins):
        edges = strong(bins)
        if edges.ndim != 1:
            raise ValueError("`bins` must be 1d, when an array")
        require(~np.any(edges[:-1] > edges[1:]), ValueError, "`bins` must increase monotonically, when an array")
        return edges
    count, a = read_int(bins), inexact(ordered_numbers(a))
    require(less(0, count), ValueError, "`bins` must be positive, when an integer")
    if limits is not None:
        low, high = (operand(limit) + 0.0 for limit in limits)
        ordered_numbers(low + high)
    else:
        low, high = cond(less(0, a.size), lambda: [a.min(), a.max()], lambda: [a.dtype.type(0), a.dtype.type(1)])
    require(np.isfinite(low) & np.isfinite(high), ValueError, "range of [{}, {}] is not finite", low, high)
    require(less_equal(low, high), ValueError, "max must be larger than min in range parameter.")
    margin = weak(where(equal(low, high), 0.5, 0.0))
    dtype = result_dtype(low, high, *[a] * is_alone)
    edges = fresh(strong(linspace(low - margin, high + margin, sizes.plus(count, 1), dtype=dtype)))
    if is_alone and versions.BINS_NEED_A_WIDTH:
        message = "Too many bins for data range. Cannot create {} finite-sized bins."
        require(~np.any(edges[:-1] >= edges[1:]), ValueError, message, count)
    return edges


@implements(np.histogram_bin_edges)
def histogram_bin_edges(
    a: ArrayLike, bins: ArrayLike = 10, range: Sequence[Real] | None = None, weights: ArrayLike | None = None
) -> Staged:
    return histogram(a, bins, range, weights=weights)[1]


def _edges_up_to(x: Staged, edges: Staged) -> Staged:
    """How many edges are at most `x`. Where they are about evenly spaced, interpolation errs by at most one bin."""

    def by_bisection() -> list[Staged]:
        return [searchsorted(edges, x, "right")]

    if (x.type.size or _MANY) < _MANY or "c" in (x.dtype.kind, edges.dtype.kind) or edges.type.size in (0, 1):
        return by_bisection()[0]
    values, marks = promoted(x, edges)
    bins, ends = marks.shape[0] - 1, convert(StopGradient()(marks), FLOAT)
    rate, last = bins / (ends[-1] - ends[0]), convert(np.minimum(bins, 2**31) - 1, FLOAT)

    def guess(points: Staged) -> Staged:
        position = (convert(StopGradient()(points), FLOAT) - ends[0]) * rate
        return convert(convert(where(position < last, np.maximum(position, 0), last), np.dtype(np.int32)), INDEX)

    def by_interpolation() -> list[Staged]:
        near = guess(values)
        return [near + 2 - (values < take_unchecked(marks, near)) - (values < take_unchecked(marks, near + 1))]

    errors = positions(marks.shape[0]) - guess(marks)
    is_even = (rate > 0) & everywhere((errors == 0) | (errors == 1)) & everywhere(marks[:-1] <= marks[1:])
    return cond(is_even, by_interpolation, by_bisection)[0]


def _tally(columns: Sequence[Staged], edges: Sequence[Staged], weights: Staged, density: bool | None) -> Staged:
    """The total weight in each cell of the grid."""
    # Along each axis, the first and the last bin gather what lies outside.
    places = [_edges_up_to(x, e) - (x == e[-1]) for x, e in zip(columns, edges)]
    padded = ScatterAdd()(zeros([sizes.plus(e.shape[0], 1) for e in edges], weights.dtype), weights, *places)
    counts = fresh(padded[(slice(1, -1),) * len(edges)])
    if not density:
        return counts
    shares = counts / counts.sum()
    for axis, e in enumerate(edges):
        shares = shares / np.diff(e)[(slice(None), *[None] * (len(edges) - axis - 1))]
    return shares


@implements(np.histogram)
def histogram(
    a: ArrayLike,
    bins: ArrayLike = 10,
    range: Sequence[Real] | None = None,
    density: bool | None = None,
    weights: ArrayLike | None = None,
) -> tuple[Staged, Staged]:
    a = strong(a)
    message = "weights should have the same shape as a."
    values = strong(1) if weights is None else flat(with_shape(weights, a.shape, ValueError, message))
    edges = _edges(flat(a), bins, range, is_alone=True)
    return _tally([flat(a)], [edges], values, density), edges


@implements(np.histogramdd)
def histogramdd(
    sample: ArrayLike,
    bins: ArrayLike = 10,
    range: Sequence[Sequence[Real] | None] | None = None,
    density: bool | None = None,
    weights: ArrayLike | None = None,
) -> tuple[Staged, list[Staged]]:
    table = np.atleast_2d(strong(sample) if isinstance(sample, list | tuple) else strong(sample).T)
    if table.ndim > 2:
        raise ValueError("the sample must be a matrix or a sequence of vectors")
    columns = list(map(inexact, table))
    each = list(bins) if is_sequence(bins) else [bins] * len(columns)
    limits = [None] * len(columns) if range is None else list(range)
    if not len(each) == len(limits) == len(columns):
        raise ValueError("bins and range must have one entry for each dimension of the sample")
    edges = list(map(_edges, columns, each, limits))
    message = "The weights and list don't have the same length."
    values = strong(1.0) if weights is None else with_shape(as_real(weights), columns[0].shape, ValueError, message)
    return _tally(columns, edges, values, density), edges


@implements(np.histogram2d)
def histogram2d(
    x: ArrayLike,
    y: ArrayLike,
    bins: ArrayLike = 10,
    range: Sequence[Sequence[Real] | None] | None = None,
    density: bool | None = None,
    weights: ArrayLike | None = None,
) -> tuple[Staged, ...]:
    if not (strong(x).ndim and strong(y).ndim):
        raise TypeError("len() of unsized object")
    each = [bins] * 2 if is_sequence(bins) and len(bins) != 2 else bins
    counts, edges = histogramdd([x, y], each, range, density, weights)
    return counts, *edges
