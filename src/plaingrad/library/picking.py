"""The functions that read and write by positions or masks, and that convert between kinds of index."""

from __future__ import annotations

from typing import Any

import numpy as np

from plaingrad.ir import BOOL, INDEX
from plaingrad.library import sizes
from plaingrad.library.arguments import method, only, operand, read_axis, read_shape, strong, target
from plaingrad.library.creation import cast_for_storing
from plaingrad.library.masks import flat, flatnonzero, nonzero, unravel
from plaingrad.library.ranges import positions
from plaingrad.library.reshaping import along
from plaingrad.library.results import agreed_size, deliver, fresh, require_castable
from plaingrad.primitives import views
from plaingrad.primitives.checks import require
from plaingrad.primitives.elementwise import where
from plaingrad.primitives.errors import Unsupported
from plaingrad.primitives.hooks import implements
from plaingrad.primitives.promotion import convert, result_dtype
from plaingrad.primitives.reductions import everywhere
from plaingrad.primitives.shapes import element_count, reshape, zeros
from plaingrad.primitives.staged import Value


def read_positions(indices: Value) -> Value:
    index = strong(indices)
    if index.type.size != 0:
        require_castable(index.dtype, INDEX, "same_kind")
    return convert(index, INDEX)


def _confined(index: Value, size: Value, mode: str) -> Value:
    """The positions after `mode` has dealt with those out of bounds."""
    if mode not in ("raise", "wrap", "clip"):
        raise ValueError(f"clipmode must be one of 'clip', 'raise', or 'wrap' (got {mode!r})")
    return index % size if mode == "wrap" else np.clip(index, 0, sizes.plus(size, -1)) if mode == "clip" else index


def _within(index: Value, size: Value) -> Value:
    return everywhere((index >= 0) & (index < size))


@implements(np.take)
@method("take")
def take(a: Value, indices: Value, axis: int | None = None, out: Value = None, mode: str = "raise") -> Value:
    a = strong(a)
    a = flat(a) if axis is None or not a.ndim else a
    axis = read_axis(axis or 0, a.ndim)
    return deliver(fresh(a[along(axis, _confined(read_positions(indices), a.shape[axis], mode))]), out)


def _key_along(arr: Value, indices: Value, axis: int) -> tuple[Value, ...]:
    index = strong(indices)
    if index.dtype.kind not in "iu":
        raise IndexError("`indices` must be an integer array")
    if index.ndim != arr.ndim:
        raise ValueError("`indices` and `arr` must have the same number of dimensions")
    axis = read_axis(axis, arr.ndim)
    return tuple(index if a == axis else positions(size, a, arr.ndim) for a, size in enumerate(arr.shape))


@implements(np.take_along_axis)
def take_along_axis(arr: Value, indices: Value, axis: int | None = -1) -> Value:
    arr = flat(strong(arr)) if axis is None else strong(arr)
    return arr[_key_along(arr, indices, read_axis(axis or 0, arr.ndim))]


@implements(np.put_along_axis)
def put_along_axis(arr: Value, indices: Value, values: Value, axis: int | None) -> None:
    arr = views.reshaped(target(arr), [arr.size]) if axis is None else target(arr)
    arr[_key_along(arr, indices, axis or 0)] = values


def cycled(values: Value, count: Value) -> Value:
    """The first `count` elements of `values`, repeated as often as it takes."""
    values = flat(values)
    return values if sizes.same(values.shape[0], count) else values[positions(count) % values.shape[0]]


@implements(np.put)
@method("put")
def put(a: Value, ind: Value, v: Value, mode: str = "raise") -> None:
    elements, index = flat(target(a)), flat(read_positions(ind))
    elements[_confined(index, elements.shape[0], mode)] = cycled(cast_for_storing(v, a.dtype), index.shape[0])
    views.assign(a, reshape(elements, a.shape))


def _mask_for(a: Value, mask: Value) -> Value:
    mask = convert(strong(mask), BOOL)
    agreed_size(target(a).size, mask.size, ValueError, "mask and data must be the same size")
    return reshape(mask, a.shape)


@implements(np.putmask)
def putmask(a: Value, /, mask: Value, values: Value) -> None:
    mask, values = _mask_for(a, mask), cast_for_storing(values, a.dtype)
    views.assign(a, where(mask, reshape(cycled(values, a.size), a.shape) if values.ndim else values, a))


@implements(np.place)
def place(arr: Value, mask: Value, vals: Value) -> None:
    put(arr, flatnonzero(_mask_for(arr, mask)), vals)


@implements(np.choose)
@method("choose")
def choose(a: Value, choices: Value, out: Value = None, mode: str = "raise") -> Value:
    options = list(map(operand, choices))
    dtype, index = result_dtype(*options), _confined(read_positions(a), len(options), mode)
    require(_within(index, len(options)), ValueError, "invalid entry in choice array")
    chosen = convert(options[0], dtype)
    for number, option in enumerate(options):
        chosen = where(index == number, convert(option, dtype), chosen)
    return deliver(chosen, out)


@implements(np.compress)
def compress(condition: Value, a: Value, axis: int | None = None, out: Value = None) -> Value:
    if strong(condition).ndim != 1:
        raise ValueError("condition must be a 1-d array")
    return take(a, flatnonzero(condition), axis, out)


@method("compress")
def compress_method(a: Value, condition: Value, axis: int | None = None, out: Value = None) -> Value:
    return compress(condition, a, axis, out)


@implements(np.extract)
def extract(condition: Value, arr: Value) -> Value:
    return take(arr, flatnonzero(condition))


@implements(np.argwhere)
def argwhere(a: Value) -> Value:
    if not strong(a).ndim:
        return zeros((flatnonzero(a).shape[0], 0), INDEX)
    return fresh(np.stack(nonzero(a), 1), ordered=False)


@implements(np.unravel_index)
def unravel_index(indices: Value, shape: Value, order: str = "C") -> tuple[Value, ...]:
    only("order", order, "C", "F")
    index, shape = read_positions(indices), read_shape(shape)
    count = element_count(shape)
    require(_within(index, count), ValueError, "an index is out of bounds for array with size {}", count)
    if not shape:
        raise Unsupported("unravel_index is compiled for a shape that has axes")
    return unravel(index, shape) if order == "C" else unravel(index, shape[::-1])[::-1]


@implements(np.ravel_multi_index)
def ravel_multi_index(multi_index: Value, dims: Value, mode: Any = "raise", order: str = "C") -> Value:
    only("order", order, "C", "F")
    indices, shape = list(map(read_positions, multi_index)), read_shape(dims)
    if len(indices) != len(shape):
        raise ValueError(f"parameter multi_index must be a sequence of length {len(shape)}")
    modes = [mode] * len(shape) if isinstance(mode, str) else mode
    position: Value = 0
    for index, size, how in list(zip(indices, shape, modes, strict=True))[:: 1 if order == "C" else -1]:
        index = _confined(index, size, how)
        require(_within(index, size), ValueError, "invalid entry in coordinates array")
        position = index + position * size
    return position
