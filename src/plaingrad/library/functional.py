"""The functions that call the user's own. Their loops are Python that the frontend stages."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from plaingrad.library.arguments import as_array, is_sequence, read_axis, read_dtype, strong
from plaingrad.library.masks import flat
from plaingrad.library.ranges import indices
from plaingrad.library.results import fresh_array
from plaingrad.primitives import hooks
from plaingrad.primitives.checks import require
from plaingrad.primitives.errors import Unsupported
from plaingrad.primitives.hooks import implements
from plaingrad.primitives.shapes import reshape
from plaingrad.primitives.staged import Value

Function = Callable[..., Value]


@implements(np.fromfunction)
def fromfunction(function: Function, shape: Value, *, dtype: Any = float, **kwargs: Any) -> Value:
    return hooks.stage(function, *indices(shape, dtype), **kwargs)


def _index_of(position: Value, shape: Sequence[Value]) -> tuple[Value, ...]:
    index: tuple[Value, ...] = ()
    for size in shape[::-1]:
        index, position = (position % size, *index), position // size
    return index


def _apply_to_lanes(function: Function, lanes: Value, count: Value, args: Any, kwargs: Any) -> Value:
    shape = lanes.shape[:-1]
    first = np.asarray(function(lanes[_index_of(0, shape)], *args, **kwargs))
    results = np.empty(shape + first.shape, first.dtype)
    results[_index_of(0, shape)] = first
    for position in range(1, count):
        index = _index_of(position, shape)
        results[index] = function(lanes[index], *args, **kwargs)
    return results


@implements(np.apply_along_axis)
def apply_along_axis(func1d: Function, axis: int, arr: Value, *args: Any, **kwargs: Any) -> Value:
    arr = as_array(arr)
    axis, lanes = read_axis(axis, arr.ndim), np.moveaxis(arr, axis, -1)
    count = np.size(lanes, tuple(range(arr.ndim - 1)))
    require(count > 0, ValueError, "Cannot apply_along_axis when any iteration dimensions are 0")
    results = hooks.stage(_apply_to_lanes, func1d, lanes, count, args, kwargs)
    added = range(arr.ndim - 1, results.ndim)
    return np.moveaxis(results, added, range(axis, axis + len(added)))


def _fill_pieces(x: Value, conditions: list[Value], pieces: list[Any], args: Any, kwargs: Any) -> Value:
    y = np.zeros_like(x)
    for condition, piece in zip(conditions, pieces):
        if not callable(piece):
            y[condition] = piece
        elif np.any(condition):
            y[condition] = piece(x[condition], *args, **kwargs)
    return y


@implements(np.piecewise)
def piecewise(x: Value, condlist: Value, funclist: Sequence[Any], *args: Any, **kw: Any) -> Value:
    x = as_array(x)
    is_single = not is_sequence(condlist) or (x.ndim > 0 and strong(condlist).ndim == 1)
    conditions = [strong(condition).astype(bool) for condition in ([condlist] if is_single else condlist)]
    if len(funclist) == len(conditions) + 1:
        conditions.append(~np.stack(conditions).any(0))
    elif len(funclist) != len(conditions):
        count = len(conditions)
        raise ValueError(f"with {count} condition(s), either {count} or {count + 1} functions are expected")
    return hooks.stage(_fill_pieces, x, conditions, list(funclist), args, kw)


def _apply_to_elements(function: Function, vectors: list[Value], dtype: Any) -> Value:
    if dtype is None:
        dtype = np.asarray(function(*[vector[0] for vector in vectors])).dtype
    results = np.empty(len(vectors[0]), dtype)
    for i in range(len(results)):
        results[i] = function(*[vector[i].item() for vector in vectors])
    return results


@dataclass(frozen=True)
class Vectorized:
    """What `np.vectorize` gives for a function from numbers to one number."""

    takes_staged_values = True
    function: Function
    dtype: np.dtype[Any] | None

    def __call__(self, *args: Value, **kwargs: Value) -> Value:
        if kwargs or not args:
            raise Unsupported("a vectorized function is compiled for positional arguments")
        arrays = np.broadcast_arrays(*map(as_array, args))
        if self.dtype is None:
            require(arrays[0].size > 0, ValueError, "cannot call `vectorize` on size 0 inputs unless `otypes` is set")
        results = hooks.stage(_apply_to_elements, self.function, list(map(flat, arrays)), self.dtype)
        return fresh_array(reshape(results, arrays[0].shape), ordered=False)


@implements(np.vectorize)
def vectorize(pyfunc: Function, otypes: Any = None) -> Vectorized:
    if otypes is not None and len(otypes) != 1:
        raise Unsupported("np.vectorize is compiled for functions with one result")
    return Vectorized(pyfunc, None if otypes is None else read_dtype(otypes[0]))
