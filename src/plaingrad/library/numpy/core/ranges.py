"""Evenly spaced numbers (`arange`, `linspace`) and the grids made of them (`meshgrid`, `indices`, `eye`)."""

from __future__ import annotations

from typing import Any

import numpy as np

from plaingrad.ir import BOOL, FLOAT, INDEX
from plaingrad.library.support import arguments, sizes
from plaingrad.library.support.arguments import DTypeLike, ShapeLike, read_dtype, read_ints, read_shape
from plaingrad.library.support.axes import flat, offsets, positions
from plaingrad.library.support.operands import as_array, operand, strong
from plaingrad.library.support.results import Results, fresh, fresh_array
from plaingrad.primitives import views
from plaingrad.primitives.checks import require
from plaingrad.primitives.elementwise import less, not_equal, where
from plaingrad.primitives.promotion import convert, python_type, result_dtype
from plaingrad.primitives.shapes import Iota, broadcast, reshape
from plaingrad.staging.errors import Unsupported
from plaingrad.staging.hooks import implements
from plaingrad.staging.staged import ArrayLike, Int, Numeric, Real, Staged, lift


def _count_ints(start: Int, stop: Int, step: Int) -> Int:
    if isinstance(step, int):
        extent = sizes.minus(stop, start) if step > 0 else sizes.minus(start, stop)
        return sizes.ceiling(sizes.at_least_zero(extent), abs(step))
    extent = where(less(0, step), sizes.minus(stop, start), sizes.minus(start, stop))
    return sizes.ceiling(sizes.at_least_zero(extent), np.abs(step))


@implements(np.arange)
def arange(
    start: ArrayLike | None = None,
    stop: ArrayLike | None = None,
    step: ArrayLike | None = None,
    dtype: DTypeLike = None,
) -> Staged:
    if stop is None:
        start, stop = None, start
    if stop is None:
        raise TypeError("arange() requires stop to be specified.")
    start, stop, step = map(operand, (0 if start is None else start, stop, 1 if step is None else step))
    natural = np.result_type(INDEX, *(strong(bound).dtype for bound in (start, stop, step)))
    dtype = read_dtype(dtype, natural)
    if "c" in (natural.kind, dtype.kind) or dtype == BOOL or any(strong(bound).ndim for bound in (start, stop, step)):
        raise Unsupported("arange is compiled for real scalars")
    are_python_numbers = all(map(python_type, (start, stop, step)))
    require(not_equal(step, 0), ZeroDivisionError if are_python_numbers else ValueError, "the step of arange is zero")
    if natural == dtype == INDEX == result_dtype(start, stop):
        start, stop, step = (sizes.normal(convert(bound, INDEX)) for bound in (start, stop, step))
        values = Iota()(_count_ints(start, stop, step))
        values = values if sizes.same(step, 1) else values * step
        return values if sizes.same(start, 0) else values + start
    is_whole, bounds = are_python_numbers and natural == INDEX, map(lift, (start, stop, step))
    count = _count_ints(*map(sizes.normal, bounds)) if is_whole else _count_steps(stop - start, step)
    # NumPy takes the spacing from the first two elements, as they are stored.
    following = convert(strong(start), common := result_dtype(start, step)) + convert(strong(step), common)
    first, second = (_stored(x, dtype, less(place, count)) for place, x in enumerate((start, following)))
    index = Iota()(count)
    values = first + convert(index, dtype) * (second - first)
    return where(index == 0, first, values) if dtype.kind == "f" else values


def _count_steps(extent: Numeric, step: Numeric) -> Int:
    """In the dtypes of the bounds, as in NumPy. A step that is infinitely long is still taken once."""
    steps = convert(np.divide(extent, step), FLOAT)
    require(abs(steps) < 2.0**63, ValueError, "arange: cannot compute length")
    length = where((steps == 0) & (strong(extent) != 0) & ~np.signbit(steps), 1, np.maximum(np.ceil(steps), 0))
    return sizes.at_least_zero(convert(length, INDEX))


def _stored(x: ArrayLike, dtype: np.dtype[Any], is_needed: Staged) -> Staged:
    x = strong(x)
    if dtype.kind in "iu":
        whole, limits = np.trunc(x) if x.dtype.kind == "f" else x, np.iinfo(dtype)
        fits = (whole >= dtype.type(limits.min)) & (whole <= dtype.type(limits.max))
        require(fits | ~is_needed, OverflowError, f"Python integer {{}} out of bounds for {dtype}", whole)
    return convert(x, dtype)


@implements(np.linspace)
def linspace(
    start: ArrayLike,
    stop: ArrayLike,
    num: Int = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: DTypeLike = None,
    axis: int = 0,
) -> Staged | tuple[Staged, Real]:
    count = arguments.read_size(num, "Number of samples, {}, must be non-negative.")
    start, stop = operand(start), operand(stop)
    working = result_dtype(start, stop, 1.0)
    start, stop = convert(start, working), convert(stop, working)
    gaps, extent = sizes.plus(count, -1) if endpoint else count, stop - start
    step = extent / sizes.larger(gaps, 1)
    index = positions(count, 0, extent.ndim + 1)
    values = convert(index, working) * step + start
    if endpoint:
        values = where(index == sizes.larger(gaps, 1), stop, values)
    dtype = read_dtype(dtype, working)
    values = np.moveaxis(convert(np.floor(values) if dtype.kind in "iu" else values, dtype), 0, axis)
    if not retstep:
        return values
    return values, np.nan if isinstance(gaps, int) and gaps <= 0 else where(less(0, gaps), step, np.nan)


@implements(np.logspace)
def logspace(
    start: ArrayLike,
    stop: ArrayLike,
    num: Int = 50,
    endpoint: bool = True,
    base: ArrayLike = 10.0,
    dtype: DTypeLike = None,
    axis: int = 0,
) -> Staged:
    if strong(base).ndim:
        start, stop, base = np.broadcast_arrays(*map(strong, (start, stop, base)))
        base = np.expand_dims(base, axis)
    values = np.power(operand(base), strong(linspace(start, stop, num, endpoint, axis=axis)))
    return convert(values, read_dtype(dtype, values.dtype))


@implements(np.geomspace)
def geomspace(
    start: ArrayLike, stop: ArrayLike, num: Int = 50, endpoint: bool = True, dtype: DTypeLike = None, axis: int = 0
) -> Staged:
    working = np.result_type(strong(start).dtype, strong(stop).dtype, FLOAT, read_dtype(dtype))
    start, stop = convert(strong(start), working), convert(strong(stop), working)
    require(np.all((start != 0) & (stop != 0)), ValueError, "Geometric sequence cannot include zero")
    sign = np.sign(start)
    start, stop = start / sign, stop / sign
    values = logspace(np.log10(start), np.log10(stop), num, endpoint)
    index = positions(values.shape[0], 0, values.ndim)
    if endpoint:
        values = where(index == sizes.plus(values.shape[0], -1), stop, values)
    return np.moveaxis(convert(sign * where(index == 0, start, values), read_dtype(dtype, working)), 0, axis)


def read_whole(value: Int) -> Int:
    """A size or an offset of a triangle, for which NumPy also takes a float."""
    if strong(value).dtype.kind == "f":
        raise Unsupported("a triangle is compiled for sizes and offsets that are ints")
    return arguments.read_int(value)


@implements(np.eye)
def eye(N: Int, M: Int | None = None, k: Int = 0, dtype: DTypeLike = float, order: str = "C") -> Staged:
    arguments.only("order", order, "C", "F")
    ones = offsets(*read_shape([N, N if M is None else M])) == arguments.read_int(k)
    return fresh(convert(ones, read_dtype(dtype)))


@implements(np.identity)
def identity(n: Int, dtype: DTypeLike = None) -> Staged:
    return eye(n, dtype=dtype)


@implements(np.tri)
def tri(N: Int, M: Int | None = None, k: Int = 0, dtype: DTypeLike = float) -> Staged:
    shape = [sizes.at_least_zero(read_whole(size)) for size in (N, N if M is None else M)]
    return convert(offsets(*shape) <= read_whole(k), read_dtype(dtype))


@implements(np.indices)
def indices(dimensions: ShapeLike, dtype: DTypeLike = int, sparse: bool = False) -> Results:
    shape = [sizes.at_least_zero(size) for size in read_ints(dimensions)] if sparse else read_shape(dimensions)
    if not shape or read_dtype(dtype) == BOOL:
        raise Unsupported("indices is compiled for a shape that has axes, and for numbers")
    grids = [
        convert(positions(size, axis, len(shape)), read_dtype(dtype, INDEX if sparse else FLOAT))
        for axis, size in enumerate(shape)
    ]
    return tuple(grids) if sparse else np.stack([broadcast(grid, shape) for grid in grids])


@implements(np.meshgrid)
def meshgrid(*xi: ArrayLike, copy: bool = True, sparse: bool = False, indexing: str = "xy") -> tuple[Staged, ...]:
    if indexing not in ("xy", "ij"):
        raise ValueError("Valid values for `indexing` are 'xy' and 'ij'.")
    arguments.only("copy", copy, True)
    vectors = [flat(strong(x)) for x in xi]
    axes = [1, 0, *range(2, len(xi))] if indexing == "xy" and len(xi) > 1 else list(range(len(xi)))
    shape = [vectors[axis].shape[0] for axis in axes]
    grids = [reshape(v, [shape[a] if a == axis else 1 for a in range(len(xi))]) for v, axis in zip(vectors, axes)]
    return tuple(fresh_array(grid if sparse else broadcast(grid, shape)) for grid in grids)


@implements(np.ix_)
def ix_(*args: ArrayLike) -> tuple[Staged, ...]:
    def crossed(axis: int, index: Staged) -> Staged:
        if index.ndim != 1:
            raise ValueError("Cross index must be 1 dimensional")
        if index.dtype.kind == "b":
            index = np.flatnonzero(index)
        index = convert(index, INDEX) if index.type.size == 0 else index
        return views.reshaped(as_array(index), [index.shape[0] if a == axis else 1 for a in range(len(args))])

    return tuple(crossed(axis, as_array(index)) for axis, index in enumerate(args))
