"""`roll`, `tile`, `repeat`, `insert`, `delete`, `trim_zeros` and sliding windows."""

from __future__ import annotations

import operator

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view as numpy_sliding_window_view

from plaingrad.ir import BOOL, INDEX
from plaingrad.library.numpy.core.creation import array, cast_as_array
from plaingrad.library.numpy.core.masks import flatnonzero
from plaingrad.library.numpy.core.ordering import sorting_order
from plaingrad.library.numpy.core.reductions import max_, min_
from plaingrad.library.numpy.core.subscripts import checked_index
from plaingrad.library.numpy.core.take_put import read_positions
from plaingrad.library.support import sizes, versions
from plaingrad.library.support.arguments import ShapeLike, only, read_ints, read_new_shape, read_size
from plaingrad.library.support.axes import Axes, along, cycled, flat, part, positions, read_axes, read_axis, with_axis
from plaingrad.library.support.operands import as_array, as_list, is_sequence, strong, with_elements
from plaingrad.library.support.results import fit, fresh, fresh_array, with_shape
from plaingrad.primitives import views
from plaingrad.primitives.checks import require
from plaingrad.primitives.control import cond
from plaingrad.primitives.elementwise import less, less_equal, where
from plaingrad.primitives.indexing import Concatenate, Scatter, ScatterAdd
from plaingrad.primitives.promotion import convert
from plaingrad.primitives.reductions import everywhere
from plaingrad.primitives.shapes import broadcast, element_count, empty, replaced, reshape, zeros
from plaingrad.staging.errors import Unsupported
from plaingrad.staging.hooks import implements, method
from plaingrad.staging.staged import Array, ArrayLike, Staged


@implements(np.roll)
def roll(a: ArrayLike, shift: ArrayLike, axis: Axes = None) -> Staged:
    if axis is not None and isinstance(a, Staged) and not a.ndim:
        raise Unsupported("an array with no axes is rolled along some")
    rolled: Staged
    a = rolled = as_array(a)
    if axis is None:
        return fresh_array(reshape(roll(flat(a), shift, 0), a.shape))
    shifts = [convert(strong(each), INDEX) for each in as_list(shift)]
    axes = [read_axis(place, a.ndim) for place in read_ints(axis)]
    (count,) = np.broadcast_shapes(len(shifts), len(axes))
    for i in range(count):
        place = axes[i % len(axes)]
        size = a.shape[place]
        moved = sizes.normal(np.remainder(shifts[i % len(shifts)], size))
        kept = sizes.minus(size, moved)
        rolled = Concatenate(place)(size, part(rolled, place, kept, moved), part(rolled, place, 0, kept))
    return fresh_array(rolled)


@implements(np.tile)
def tile(A: ArrayLike, reps: ShapeLike) -> Staged:
    a = strong(A)
    counts = read_new_shape(reps, a.shape)
    shape, counts = [1] * (len(counts) - a.ndim) + list(a.shape), [1] * (a.ndim - len(counts)) + counts
    spaced = reshape(a, [n for size in shape for n in (1, size)])
    tiles = broadcast(spaced, [n for pair in zip(counts, shape) for n in pair])
    return fresh_array(reshape(tiles, map(sizes.times, counts, shape)))


@implements(np.repeat)
@method("repeat")
def repeat(a: ArrayLike, repeats: ArrayLike, axis: int | None = None) -> Staged:
    a, axis = with_axis(a, axis)
    counts, size = read_positions(repeats, "safe"), a.shape[axis]
    if counts.type.size == 1:
        (count,) = read_new_shape([reshape(counts, ())], a.shape)
        copies = broadcast(reshape(a, replaced(a.shape, axis, size, 1)), replaced(a.shape, axis, size, count))
        return reshape(copies, replaced(a.shape, axis, sizes.times(size, count)))
    counts = broadcast(fit(counts, [size]), [size])
    require(everywhere(counts >= 0), ValueError, "repeats may not contain negative values.")
    counts = np.maximum(counts, 0)
    total = sizes.normal(counts.sum())
    # The source of each place is the number of runs that have ended at or before it.
    ended = ScatterAdd()(zeros([sizes.plus(total, 1)], INDEX), np.int64(1), counts.cumsum())
    return fresh(a[along(axis, part(ended, 0, 0, total).cumsum())])


@implements(np.resize)
def resize(a: ArrayLike, new_shape: ShapeLike) -> Staged:
    values, shape = flat(strong(a)), read_new_shape(new_shape)
    count = sizes.normal(element_count(shape))
    (filled,) = cond(less(0, values.shape[0]), lambda: [cycled(values, count)], lambda: [zeros([count], values.dtype)])
    return fresh_array(reshape(filled, shape))


@implements(np.delete)
def delete(arr: ArrayLike, obj: ArrayLike, axis: int | None = None) -> Staged:
    arr, axis = with_axis(arr if axis is None or strong(arr).ndim else with_elements(arr), axis)
    size = arr.shape[axis]
    if not isinstance(obj, slice) and not strong(obj).ndim and strong(obj).dtype != BOOL:
        index = checked_index(read_positions(obj), size, axis)
        left, after = sizes.at_least_zero(sizes.plus(size, -1)), sizes.plus(index, 1)
        kept = Concatenate(axis)(left, part(arr, axis, 0, index), part(arr, axis, after, sizes.minus(size, after)))
    else:
        if not isinstance(obj, slice) and strong(obj).dtype == BOOL:
            obj = with_shape(obj, [size], ValueError, "a boolean obj must be a vector as long as the axis")
        keep = broadcast(np.True_, [size])
        keep[obj if isinstance(obj, slice) else (obj,)] = False
        kept = fresh(arr[along(axis, flatnonzero(keep))])
    return fresh(kept)


@implements(np.insert)
def insert(arr: ArrayLike, obj: ArrayLike, values: ArrayLike, axis: int | None = None) -> Staged:
    arr, axis = with_axis(arr if axis is None or strong(arr).ndim else with_elements(arr), axis)
    size, values = arr.shape[axis], cast_as_array(values, arr.dtype)
    index = positions(size)[obj] if isinstance(obj, slice) else strong(obj)
    if index.dtype == BOOL or index.ndim > 1:
        raise Unsupported("insert takes one position or a vector of them")
    index = read_positions(index)
    message = f"an index is out of bounds for axis {axis} with size {{}}"
    require(everywhere(abs(index) <= size), IndexError, message, size)
    index = np.clip(where(index < 0, index + size, index), 0, size)
    if not index.ndim or operator.index(index.shape[0]) == 1:
        values = array(values, ndmin=arr.ndim)
        values = values if index.ndim else np.moveaxis(values, 0, axis)
        at, shape = reshape(index, ()), replaced(arr.shape, axis, values.shape[axis])
        parts = part(arr, axis, 0, at), broadcast(fit(values, shape), shape), part(arr, axis, at, sizes.minus(size, at))
        return fresh(Concatenate(axis)(sizes.plus(size, shape[axis]), *parts))
    # Each new item is moved along by those that are inserted before it.
    places = ScatterAdd()(index, positions(index.shape[0]), sorting_order(index, stable=True))
    total = sizes.plus(size, places.shape[0])
    old = Scatter()(broadcast(np.True_, [total]), np.False_, places)
    result = empty(replaced(arr.shape, axis, total), arr.dtype)
    result[along(axis, places)] = values
    result[along(axis, reshape(flatnonzero(old), [size]))] = arr
    return fresh(result)


@implements(np.trim_zeros)
def trim_zeros(filt: ArrayLike, trim: str = "fb", axis: int | None = None) -> Staged:
    only("trim", trim, "fb", "bf", "f", "b")
    if not isinstance(filt, Array | np.ndarray) or not filt.ndim or is_sequence(axis):
        raise Unsupported("trim_zeros is compiled for an array, and for one of its axes or all")
    if not versions.TRIM_ZEROS_TAKES_AXES and (filt.ndim > 1 or axis is not None):
        raise Unsupported("this version of NumPy trims only vectors")
    filt = strong(filt)

    def span(place: int) -> slice:
        size, found = filt.shape[place], (filt != 0).any(replaced(range(filt.ndim), place))
        first, last = (best(positions(size), where=found, initial=n) for best, n in ((min_, size), (max_, -1)))
        return slice(first if "f" in trim else None, last + 1 if "b" in trim else None)

    axes = read_axes(axis, filt.ndim)
    return filt[tuple(span(place) if place in axes else slice(None) for place in range(filt.ndim))]


@implements(numpy_sliding_window_view)
def sliding_window_view(
    x: ArrayLike, window_shape: ShapeLike, axis: Axes = None, *, subok: bool = False, writeable: bool = False
) -> Staged:
    only("writeable", writeable, False)
    x = as_array(x)
    widths = [read_size(n, "`window_shape` cannot contain negative values") for n in read_ints(window_shape)]
    axes = range(x.ndim) if axis is None else [read_axis(place, x.ndim) for place in read_ints(axis)]
    if len(axes) != len(widths):
        raise ValueError("Must provide matching length window_shape and axis")
    shape, rank = list(x.shape), x.ndim + len(widths)
    for place, width in zip(axes, widths):
        require(less_equal(width, shape[place]), ValueError, "window shape cannot be larger than input array shape")
        shape[place] = sizes.at_least_zero(sizes.minus(sizes.plus(shape[place], 1), width))
    indices = [positions(size, place, rank) for place, size in enumerate(shape)]
    for number, (place, width) in enumerate(zip(axes, widths)):
        indices[place] = indices[place] + positions(width, x.ndim + number, rank)
    # A broadcast makes the view read-only, so its places need not be distinct.
    return views.repeated(views.picked(x, indices), (*shape, *widths))
