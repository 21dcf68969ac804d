"""Concatenation and splitting: `concatenate`, `stack`, `block`, `split` and their variants."""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from plaingrad.library.numpy.core.creation import array
from plaingrad.library.numpy.core.reshaping import atleast_1d, atleast_2d, atleast_3d, expand_dims, moveaxis
from plaingrad.library.support import sizes
from plaingrad.library.support.arguments import Casting, DTypeLike, read_dtype
from plaingrad.library.support.axes import along, flat, read_axis, read_axis_or_first
from plaingrad.library.support.operands import Out, as_array, is_sequence, operand, strong, target
from plaingrad.library.support.results import agreed_size, deliver, fresh, require_castable
from plaingrad.primitives.checks import require
from plaingrad.primitives.indexing import Concatenate
from plaingrad.primitives.promotion import convert, result_dtype
from plaingrad.primitives.shapes import move_axis, replaced, reshape
from plaingrad.staging.errors import Unsupported
from plaingrad.staging.hooks import implements
from plaingrad.staging.staged import Array, ArrayLike, Int, Staged


def _parts(arrays: ArrayLike) -> list[ArrayLike]:
    if not is_sequence(arrays):
        raise Unsupported(f"the arrays to join come in a {type(arrays).__name__}")
    return list(arrays)


@implements(np.concatenate)
def concatenate(
    arrays: ArrayLike,
    /,
    axis: int | None = 0,
    out: Out = None,
    *,
    dtype: DTypeLike = None,
    casting: Casting = "same_kind",
) -> Staged:
    if out is not None and dtype is not None:
        raise TypeError("concatenate() only takes `out` or `dtype` as an argument, but both were provided.")
    if isinstance(arrays, Array) and arrays.ndim > 1 and axis is not None and dtype is None:
        return deliver(_merge_items(arrays, read_axis(axis, arrays.ndim - 1)), out, casting)
    operands = [operand(part) for part in _parts(arrays)]
    if not operands:
        raise ValueError("need at least one array to concatenate")
    dtype = read_dtype(dtype, result_dtype(*operands) if out is None else target(out).dtype)
    parts = [strong(part) if axis is not None else flat(strong(part)) for part in operands]
    if not parts[0].ndim:
        raise ValueError("zero-dimensional arrays cannot be concatenated")
    axis = read_axis_or_first(axis, parts[0].ndim)
    shape = functools.reduce(functools.partial(_joined_shape, axis), [part.shape for part in parts])
    for part in parts:
        require_castable(part.dtype, dtype, casting)
    restated = [reshape(convert(part, dtype), replaced(shape, axis, part.shape[axis])) for part in parts]
    joined = Concatenate(axis)(shape[axis], *restated) if len(parts) > 1 else restated[0]
    return deliver(fresh(joined), out, casting)


def _merge_items(items: Array, axis: int) -> Staged:
    """The items of an array, however many, concatenated along their `axis`."""
    count, shape = items.shape[0], items.shape[1:]
    require(strong(count) > 0, ValueError, "need at least one array to concatenate")
    merged = reshape(move_axis(items, 0, axis), replaced(shape, axis, sizes.times(count, shape[axis])))
    return fresh(merged)


def _joined_shape(axis: int, left: tuple[Int, ...], right: tuple[Int, ...]) -> tuple[Int, ...]:
    if len(left) != len(right):
        raise ValueError("all the input arrays must have same number of dimensions")
    message = (
        "all the input array dimensions except for the concatenation axis must match exactly, "
        "but along dimension {} the sizes are {} and {}"
    )
    return tuple(
        sizes.plus(a, b) if place == axis else agreed_size(a, b, ValueError, message, place, a, b)
        for place, (a, b) in enumerate(zip(left, right))
    )


@implements(np.stack)
def stack(
    arrays: ArrayLike, axis: int = 0, out: Out = None, *, dtype: DTypeLike = None, casting: Casting = "same_kind"
) -> Staged:
    axis = operator.index(axis)
    if isinstance(arrays, Array) and arrays.ndim and dtype is None:
        require(strong(arrays.shape[0]) > 0, ValueError, "need at least one array to stack")
        return deliver(fresh(moveaxis(arrays, 0, axis)), out, casting)
    parts = list(map(strong, _parts(arrays)))
    if not parts:
        raise ValueError("need at least one array to stack")
    if any(part.ndim != parts[0].ndim for part in parts):
        raise ValueError("all input arrays must have the same shape")
    return concatenate([expand_dims(part, axis) for part in parts], axis, out, dtype=dtype, casting=casting)


def _padded(tup: ArrayLike, pad: Callable[[ArrayLike], ArrayLike]) -> Staged | list[Any]:
    """`pad` applied to each part, which may be an item of an array of any length."""
    if not (isinstance(tup, Array) and tup.ndim):
        return [pad(part) for part in _parts(tup)]
    item_shape = strong(pad(np.empty_like(tup, shape=tup.shape[1:]))).shape
    return fresh(reshape(tup, (tup.shape[0], *item_shape)))


@implements(np.vstack, getattr(np, "row_stack", np.vstack))
def vstack(tup: ArrayLike, *, dtype: DTypeLike = None, casting: Casting = "same_kind") -> Staged:
    return concatenate(_padded(tup, atleast_2d), 0, dtype=dtype, casting=casting)


@implements(np.hstack)
def hstack(tup: ArrayLike, *, dtype: DTypeLike = None, casting: Casting = "same_kind") -> Staged:
    parts = _padded(tup, atleast_1d)
    vectors = parts.ndim == 2 if isinstance(parts, Array) else all(part.ndim == 1 for part in parts[:1])
    return concatenate(parts, 0 if vectors else 1, dtype=dtype, casting=casting)


@implements(np.dstack)
def dstack(tup: ArrayLike) -> Staged:
    return concatenate(_padded(tup, atleast_3d), 2)


@implements(np.column_stack)
def column_stack(tup: ArrayLike) -> Staged:
    return concatenate(_padded(tup, lambda part: strong(atleast_2d(part)).T if strong(part).ndim < 2 else part), 1)


@implements(np.append)
def append(arr: ArrayLike, values: ArrayLike, axis: int | None = None) -> Staged:
    return concatenate([strong(arr), strong(values)], axis)


@implements(np.block)
def block(arrays: ArrayLike) -> Staged:
    def measure(nested: Any) -> tuple[int, int]:
        """The depth of the lists, and the highest rank in them."""
        if isinstance(nested, tuple):
            raise TypeError("only lists can be used to arrange blocks")
        if not isinstance(nested, list):
            return 0, strong(nested).ndim
        if not nested:
            raise ValueError("List at arrays cannot be empty")
        depths, ranks = zip(*map(measure, nested))
        if len(set(depths)) > 1:
            raise ValueError("List depths are mismatched.")
        return depths[0] + 1, max(ranks)

    def assemble(nested: Any, depth: int) -> Staged:
        if depth:
            return concatenate([assemble(part, depth - 1) for part in nested], -depth)
        return array(nested, ndmin=max(levels, rank))

    levels, rank = measure(arrays)
    return assemble(arrays, levels)


@implements(np.array_split)
def array_split(ary: ArrayLike, indices_or_sections: Any, axis: int = 0) -> list[Staged]:
    ary = as_array(ary)
    axis = read_axis(axis, ary.ndim)
    if is_sequence(indices_or_sections):
        edges = [None, *indices_or_sections, None]
    else:
        sections = int(indices_or_sections)
        if sections <= 0:
            raise ValueError("number sections must be larger than 0.")
        each, extra = ary.shape[axis] // sections, ary.shape[axis] % sections
        edges = [sizes.plus(sizes.times(each, i), sizes.smaller(extra, i)) for i in range(sections + 1)]
    return [ary[along(axis, slice(start, stop))] for start, stop in itertools.pairwise(edges)]


@implements(np.split)
def split(ary: ArrayLike, indices_or_sections: Any, axis: int = 0) -> list[Staged]:
    ary = as_array(ary)
    if not is_sequence(indices_or_sections):
        leftover = ary.shape[read_axis(axis, ary.ndim)] % int(indices_or_sections)
        require(leftover == 0, ValueError, "array split does not result in an equal division")
    return array_split(ary, indices_or_sections, axis)


def _split_along(name: str, axis: int, least_rank: int, ary: ArrayLike, indices_or_sections: Any) -> list[Staged]:
    ary = as_array(ary)
    if ary.ndim < least_rank:
        raise ValueError(f"{name} only works on arrays of {least_rank} or more dimensions")
    return split(ary, indices_or_sections, min(axis, ary.ndim - 1))


implements(np.vsplit)(functools.partial(_split_along, "vsplit", 0, 2))
implements(np.hsplit)(functools.partial(_split_along, "hsplit", 1, 1))
implements(np.dsplit)(functools.partial(_split_along, "dsplit", 2, 3))


@implements(np.unstack)
def unstack(x: ArrayLike, /, *, axis: int = 0) -> tuple[Staged, ...]:
    if not strong(x).ndim:
        raise ValueError("Input array must be at least 1-d.")
    return tuple(moveaxis(x, axis, 0))
