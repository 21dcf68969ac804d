"""Gathers and scatters by position or mask (`take`, `put`, `choose`), and conversion to and from flat indices."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from plaingrad.ir import BOOL, INDEX
from plaingrad.library.numpy.core.creation import cast_as_array
from plaingrad.library.numpy.core.masks import flatnonzero, nonzero
from plaingrad.library.support import sizes
from plaingrad.library.support.arguments import Casting, ShapeLike, only, read_shape
from plaingrad.library.support.axes import along, cycled, flat, positions, read_axis_or_first, unravel, with_axis
from plaingrad.library.support.operands import Out, operand, strong, target
from plaingrad.library.support.results import agreed_size, deliver, fresh, require_castable
from plaingrad.primitives import views
from plaingrad.primitives.checks import require
from plaingrad.primitives.control import cond
from plaingrad.primitives.elementwise import equal, less, where
from plaingrad.primitives.promotion import convert, result_dtype
from plaingrad.primitives.reductions import everywhere
from plaingrad.primitives.shapes import element_count, reshape, zeros
from plaingrad.staging.errors import Unsupported
from plaingrad.staging.hooks import implements, method
from plaingrad.staging.staged import Array, ArrayLike, Int, Staged


def read_positions(indices: ArrayLike, casting: Casting = "same_kind") -> Staged:
    index = strong(indices)
    if not isinstance(indices, Array | np.ndarray) and index.dtype.kind == "f" and index.type.size != 0:
        raise Unsupported("floats are used as positions")  # Some functions refuse them, and others truncate them.
    if index.type.size != 0:
        require_castable(index.dtype, INDEX, casting if isinstance(indices, Array | np.ndarray) else "same_kind")
    return convert(index, INDEX)


def _confined(index: Staged, size: Int, mode: str) -> Staged:
    """The positions after `mode` has dealt with those out of bounds."""
    if mode not in ("raise", "wrap", "clip"):
        raise ValueError(f"clipmode must be one of 'clip', 'raise', or 'wrap' (got {mode!r})")
    return index % size if mode == "wrap" else np.clip(index, 0, sizes.plus(size, -1)) if mode == "clip" else index


def _within(index: Staged, size: Int) -> Staged:
    return everywhere((index >= 0) & (index < size))


@implements(np.take)
@method("take")
def take(a: ArrayLike, indices: ArrayLike, axis: int | None = None, out: Out = None, mode: str = "raise") -> Staged:
    a, axis = with_axis(a, axis)
    places = read_positions(indices)
    shape = (*a.shape[:axis], *places.shape, *a.shape[axis + 1 :])

    def gathered() -> list[Staged]:
        return [reshape(a[along(axis, _confined(places, a.shape[axis], mode))], shape)]

    # With no row to take from, NumPy looks at no index.
    taken = fresh(cond(element_count(a.shape[:axis]) == 0, lambda: [zeros(shape, a.dtype)], gathered)[0])
    if out is not None and not np.can_cast(target(out).dtype, a.dtype):
        raise TypeError(f"Cannot cast array data from {out.dtype!r} to {a.dtype!r} according to the rule 'safe'")
    return deliver(taken, out)


def _key_along(arr: Staged, indices: ArrayLike, axis: int) -> tuple[Staged, ...]:
    index = strong(indices)
    if index.dtype.kind not in "iu":
        raise IndexError("`indices` must be an integer array")
    if index.ndim != arr.ndim:
        raise ValueError("`indices` and `arr` must have the same number of dimensions")
    return tuple(index if a == axis else positions(size, a, arr.ndim) for a, size in enumerate(arr.shape))


@implements(np.take_along_axis)
def take_along_axis(arr: ArrayLike, indices: ArrayLike, axis: int | None = -1) -> Staged:
    arr = flat(strong(arr)) if axis is None else strong(arr)
    return arr[_key_along(arr, indices, read_axis_or_first(axis, arr.ndim))]


@implements(np.put_along_axis)
def put_along_axis(arr: Array, indices: ArrayLike, values: ArrayLike, axis: int | None) -> None:
    arr = views.reshaped(target(arr), [arr.size]) if axis is None else target(arr)
    arr[_key_along(arr, indices, read_axis_or_first(axis, arr.ndim))] = values


def write_in_cycles(a: Array, values: Staged, count: Int, updated: Callable[[Staged], Staged]) -> None:
    """Give `a` the value `updated(values)`, with the values repeated up to `count`. If there are none, leave it."""
    has_values = less(0, values.size)
    filled = cond(has_values, lambda: [updated(cycled(values, count) if values.ndim else values)], lambda: [a])
    views.assign(a, reshape(filled[0], a.shape), in_part=True)


@implements(np.put)
@method("put")
def put(a: Array, ind: ArrayLike, v: ArrayLike, mode: str = "raise") -> None:
    size, index = target(a).size, flat(read_positions(ind, "safe"))

    def updated(values: Staged) -> Staged:
        elements = flat(a)
        elements[_confined(index, size, mode)] = values
        return reshape(elements, a.shape)

    require(less(0, size) | equal(index.size, 0), IndexError, "cannot replace elements of an empty array")
    write_in_cycles(a, cast_as_array(v, a.dtype), index.shape[0], updated)


def _mask_for(a: Staged, mask: ArrayLike) -> Staged:
    mask = convert(strong(mask), BOOL)
    agreed_size(target(a).size, mask.size, ValueError, "mask and data must be the same size")
    return reshape(mask, a.shape)


def _safely_cast(values: ArrayLike, dtype: np.dtype[Any]) -> Staged:
    if isinstance(values, Array | np.ndarray):
        require_castable(values.dtype, dtype, "safe")
    return cast_as_array(values, dtype)


@implements(np.putmask)
def putmask(a: Array, /, mask: ArrayLike, values: ArrayLike) -> None:
    mask, values = _mask_for(a, mask), _safely_cast(values, a.dtype)
    write_in_cycles(a, values, a.size, lambda each: where(mask, reshape(each, a.shape) if each.ndim else each, a))


@implements(np.place)
def place(arr: Array, mask: ArrayLike, vals: ArrayLike) -> None:
    places, values = flatnonzero(_mask_for(arr, mask)), _safely_cast(vals, arr.dtype)
    require(less(0, values.size) | equal(places.size, 0), ValueError, "Cannot insert from an empty array!")
    put(arr, places, values)


@implements(np.choose)
@method("choose")
def choose(a: ArrayLike, choices: Sequence[ArrayLike], out: Out = None, mode: str = "raise") -> Staged:
    options = list(map(operand, choices))
    dtype, index = result_dtype(*options), _confined(read_positions(a, "safe"), len(options), mode)
    require(_within(index, len(options)), ValueError, "invalid entry in choice array")
    chosen = convert(options[0], dtype)
    for number, option in enumerate(options):
        chosen = where(index == number, convert(option, dtype), chosen)
    return deliver(chosen, out)


@implements(np.compress)
def compress(condition: ArrayLike, a: ArrayLike, axis: int | None = None, out: Out = None) -> Staged:
    if strong(condition).ndim != 1:
        raise ValueError("condition must be a 1-d array")
    return take(a, flatnonzero(condition), axis, out)


@method("compress")
def compress_method(a: ArrayLike, condition: ArrayLike, axis: int | None = None, out: Out = None) -> Staged:
    return compress(condition, a, axis, out)


@implements(np.extract)
def extract(condition: ArrayLike, arr: ArrayLike) -> Staged:
    return take(arr, flatnonzero(condition))


@implements(np.argwhere)
def argwhere(a: ArrayLike) -> Staged:
    if not strong(a).ndim:
        return zeros((flatnonzero(a).shape[0], 0), INDEX)
    return fresh(np.stack(nonzero(a), 1))


@implements(np.unravel_index)
def unravel_index(indices: ArrayLike, shape: ShapeLike, order: str = "C") -> tuple[Staged, ...]:
    only("order", order, "C", "F")
    index, shape = read_positions(indices), read_shape(shape)
    count = element_count(shape)
    require(_within(index, count), ValueError, "an index is out of bounds for array with size {}", count)
    if not shape:
        raise Unsupported("unravel_index is compiled for a shape that has axes")
    return unravel(index, shape) if order == "C" else unravel(index, shape[::-1])[::-1]


@implements(np.ravel_multi_index)
def ravel_multi_index(multi_index: Sequence[ArrayLike], dims: ShapeLike, mode: Any = "raise", order: str = "C") -> Int:
    only("order", order, "C", "F")
    indices, shape = list(map(read_positions, multi_index)), read_shape(dims)
    if len(indices) != len(shape):
        raise ValueError(f"parameter multi_index must be a sequence of length {len(shape)}")
    modes = [mode] * len(shape) if isinstance(mode, str) else mode
    position: Int = 0
    for index, size, how in list(zip(indices, shape, modes, strict=True))[:: 1 if order == "C" else -1]:
        index = _confined(index, size, how)
        require(_within(index, size), ValueError, "invalid entry in coordinates array")
        position = index + position * size
    return position
