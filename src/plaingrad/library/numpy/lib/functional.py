"""The functions that take a user's callable or iterator. Their loops are Python source that the frontend stages."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from plaingrad.frontend import prelude
from plaingrad.frontend.capture.captures import adopt
from plaingrad.frontend.control import branches
from plaingrad.frontend.operations import result_orders
from plaingrad.frontend.values.objects import RECIPES, Deferred, Recipe
from plaingrad.library.numpy.core.creation import ones
from plaingrad.library.numpy.core.ranges import indices
from plaingrad.library.numpy.core.reshaping import broadcast_arrays
from plaingrad.library.support.arguments import DTypeLike, ShapeLike, only, read_ints
from plaingrad.library.support.axes import flat, read_axis
from plaingrad.library.support.operands import NDArray, as_array, as_list, is_sequence, strong, with_elements
from plaingrad.library.support.results import fresh_array
from plaingrad.primitives.checks import require
from plaingrad.primitives.shapes import reshape
from plaingrad.staging import hooks
from plaingrad.staging.errors import Unsupported
from plaingrad.staging.hooks import implements
from plaingrad.staging.staged import Array, ArrayLike, Int, Staged, lift

Function = Callable[..., Any]


@implements(np.fromfunction)
def fromfunction(
    function: Function, shape: ShapeLike, *, dtype: DTypeLike = float, like: Any = None, **kwargs: Any
) -> object:
    only("like", like, None)
    return hooks.stage(function, *indices(shape, dtype), **kwargs)


def _for_each_dtype(finish: Function, function: Function, *args: Any) -> object:
    """`finish(function(*args))`, where the first result of the user's function decides the dtype at run time."""
    return branches.switch(prelude.run(function, *map(adopt, args)), finish)


def _index_of(position: int, shape: Sequence[int]) -> tuple[int, ...]:
    index: tuple[int, ...] = ()
    for size in shape[::-1]:
        index, position = (position % size, *index), position // size
    return index


def _apply_to_fibers(function: Function, fibers: NDArray, count: int, args: Any, kwargs: Any) -> NDArray:
    shape = fibers.shape[:-1]
    first = np.asarray(function(fibers[_index_of(0, shape)], *args, **kwargs))
    results = np.empty(shape + first.shape, first.dtype)
    results[_index_of(0, shape)] = first
    for position in range(1, count):
        index = _index_of(position, shape)
        results[index] = function(fibers[index], *args, **kwargs)
    return results


@implements(np.apply_along_axis)
def apply_along_axis(func1d: Function, axis: int, arr: ArrayLike, *args: Any, **kwargs: Any) -> object:
    arr = as_array(arr)
    axis, fibers = read_axis(axis, arr.ndim), np.moveaxis(arr, axis, -1)
    count = np.size(fibers, tuple(range(arr.ndim - 1)))
    require(count > 0, ValueError, "Cannot apply_along_axis when any iteration dimensions are 0")

    def in_place_of_axis(results: Staged) -> Staged:
        added = range(arr.ndim - 1, results.ndim)
        return np.moveaxis(results, added, range(axis, axis + len(added)))

    return _for_each_dtype(in_place_of_axis, _apply_to_fibers, func1d, fibers, count, args, kwargs)


@implements(np.apply_over_axes)
def apply_over_axes(func: Function, a: ArrayLike, axes: ShapeLike) -> Staged:
    a = with_elements(a)
    for axis in [read_axis(axis, a.ndim) for axis in read_ints(axes)]:
        result = strong(hooks.stage(func, a, axis))
        if a.ndim - result.ndim not in (0, 1):
            raise ValueError("function is not returning an array of the correct shape")
        a = result if result.ndim == a.ndim else np.expand_dims(result, axis)
    return a


@implements(np.mask_indices)
def mask_indices(n: Int, mask_func: Function, k: Int = 0) -> tuple[Staged, ...]:
    return np.nonzero(strong(hooks.stage(mask_func, ones((n, n), int), k)))


def _fill_pieces(x: NDArray, conditions: list[NDArray], pieces: list[Any], args: Any, kwargs: Any) -> NDArray:
    y = np.zeros_like(x)
    for condition, piece in zip(conditions, pieces):
        if not callable(piece):
            y[condition] = piece
        elif np.any(condition):
            y[condition] = piece(x[condition], *args, **kwargs)
    return y


@implements(np.piecewise)
def piecewise(x: ArrayLike, condlist: ArrayLike, funclist: Sequence[Any], *args: Any, **kw: Any) -> object:
    x = as_array(x)
    if isinstance(condlist, Array):
        with_elements(condlist)
    is_single = not is_sequence(condlist) or (x.ndim > 0 and strong(condlist).ndim == 1)
    conditions = [strong(condition).astype(bool) for condition in as_list([condlist] if is_single else condlist)]
    if len(funclist) == len(conditions) + 1:
        conditions.append(~np.stack(conditions).any(0))
    elif len(funclist) != len(conditions):
        count = len(conditions)
        raise ValueError(f"with {count} condition(s), either {count} or {count + 1} functions are expected")
    return hooks.stage(_fill_pieces, x, conditions, list(funclist), args, kw)


def _apply_for_several(function: Function, vectors: list[NDArray], dtypes: list[Any]) -> tuple[NDArray, ...]:
    results = tuple([np.empty(len(vectors[0]), dtype) for dtype in dtypes])
    for i in range(len(vectors[0])):
        values = function(*[vector[i].item() for vector in vectors])
        if not isinstance(values, tuple) or len(values) != len(results):
            raise Unsupported("a vectorized function gives another number of results")
        for result, value in zip(results, values):
            result[i] = value
    return results


def _apply_to_elements(function: Function, vectors: list[NDArray], dtype: Any) -> Any:
    """`dtype` is None, or has a character for each result."""
    if dtype is not None and len(dtype) > 1:
        return _apply_for_several(function, vectors, list(dtype))
    if dtype is None:
        first = function(*[vector[0] for vector in vectors])
        if isinstance(first, tuple):
            if len(first) < 2:
                raise Unsupported("a vectorized function gives a tuple of one result")
            return _apply_for_several(function, vectors, [np.asarray(each).dtype for each in first])
        dtype = np.asarray(first).dtype
    results = np.empty(len(vectors[0]), dtype)
    for i in range(len(results)):
        results[i] = function(*[vector[i].item() for vector in vectors])
    return results


@implements(np.vectorize.__call__)
def call_vectorized(parts: tuple[Function, str | None], /, *args: ArrayLike, **kwargs: ArrayLike) -> object:
    function, code = parts
    if kwargs or not args or code == "":
        raise Unsupported("a vectorized function is compiled for positional arguments")
    arrays = broadcast_arrays(*args)
    if code is None:
        require(arrays[0].size > 0, ValueError, "cannot call `vectorize` on size 0 inputs unless `otypes` is set")

    def shaped(results: Any) -> Any:
        if isinstance(results, tuple):
            return tuple(map(shaped, results))
        ufunc = np.frompyfunc(lambda *_: 0, len(args), 1)  # NumPy applies one like it, which decides the layout.
        return lift(result_orders.call(ufunc, lambda *_: fresh_array(reshape(results, arrays[0].shape)), *arrays))

    return _for_each_dtype(shaped, _apply_to_elements, function, list(map(flat, arrays)), code)


def _type_codes(otypes: Any) -> str | None:
    return None if otypes is None else "".join(np.dtype(kind).char for kind in otypes)


@implements(np.vectorize)
def vectorize(pyfunc: Function, otypes: Any = None) -> Deferred:
    return Deferred(np.vectorize, np.vectorize, (pyfunc, _type_codes(otypes)))


def _take_apart(vectorized: Any) -> tuple[Any, ...] | None:
    is_plain = not (vectorized.excluded or vectorized.cache or vectorized.signature)
    return (vectorized.pyfunc, _type_codes(vectorized.otypes)) if is_plain and callable(vectorized.pyfunc) else None


RECIPES[np.vectorize] = Recipe(np.vectorize, _take_apart)


def _from_iterable(iter: Any, dtype: DTypeLike, count: int = -1, *, like: Any = None) -> NDArray:
    items = list(iter if count < 0 else itertools.islice(iter, count))
    if len(items) < count:
        raise ValueError("iterator too short")
    result = np.array(items, dtype) if like is None else np.array(items, dtype, like=like)
    if result.ndim > 1 + np.dtype(dtype).ndim:
        raise ValueError("setting an array element with a sequence.")
    return result


prelude.FUNCTIONS[np.fromiter] = _from_iterable
