"""Axes: reads `axis=` arguments, and builds shapes, index arrays and views along one axis.

A fiber is a one-dimensional slice along an axis, such as a row or a column of a matrix.
"""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any, TypeAlias

from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from plaingrad.library.support import sizes
from plaingrad.library.support.arguments import read_ints
from plaingrad.library.support.operands import as_array, strong
from plaingrad.library.support.results import fresh
from plaingrad.primitives import views
from plaingrad.primitives.indexing import Gather, read_item
from plaingrad.primitives.shapes import Iota, element_count, replaced, reshape
from plaingrad.staging.staged import Array, ArrayLike, Int, Staged

Axes: TypeAlias = "Int | Sequence[Int] | None"  # What a user may pass for `axis=`.


def read_axis(axis: Int, ndim: int) -> int:
    return normalize_axis_index(operator.index(axis), ndim)


def read_axis_or_first(axis: Int | None, ndim: int) -> int:
    """For an array that has been flattened if there is no axis."""
    return read_axis(0 if axis is None else axis, ndim)


def read_axes(axes: Axes, ndim: int) -> tuple[int, ...]:
    """None stands for every axis."""
    if axes is None:
        return tuple(range(ndim))
    return normalize_axis_tuple([operator.index(axis) for axis in read_ints(axes)], ndim)


def along(axis: int, index: Any) -> tuple[Any, ...]:
    """The key that applies `index` to one axis."""
    return (*[slice(None)] * axis, index)


def part(a: Staged, axis: int, start: Int, size: Int) -> Array:
    """A view of `size` items along an axis, which are in bounds."""
    return views.window(as_array(a), [1] * a.ndim, replaced([0] * a.ndim, axis, start), replaced(a.shape, axis, size))


def flat(x: Staged) -> Staged:
    """A copy of the elements in C order."""
    return reshape(x, [element_count(x.shape)])


def with_axis(a: ArrayLike, axis: Int | None) -> tuple[Staged, int]:
    """The array and the axis along which a function works. Without one, or without any, the array is flattened."""
    a = strong(a)
    a = flat(a) if axis is None or not a.ndim else a
    return a, read_axis_or_first(axis, a.ndim)


def unravel(positions: Staged, shape: Sequence[Int]) -> tuple[Staged, ...]:
    """The index along each axis of positions in C order, which are in bounds."""
    indices = []
    for size in reversed(shape[1:]):
        indices.append(positions % size)
        positions = positions // size
    return fresh(positions), *reversed(indices)


def positions(size: Int, axis: int = 0, ndim: int = 1) -> Staged:
    """0, 1, ..., `size` - 1 along one of `ndim` axes."""
    return reshape(Iota()(size), [size if a == axis else 1 for a in range(ndim)])


def offsets(rows: Int, columns: Int) -> Staged:
    """A matrix that holds the number of the diagonal on which each place lies."""
    return positions(columns, 1, 2) - positions(rows, 0, 2)


def cycled(values: Staged, count: Int) -> Staged:
    """The first `count` elements of `values`, repeated as often as it takes."""
    values = flat(values)
    return values if sizes.same(values.shape[0], count) else values[positions(count) % values.shape[0]]


def take_unchecked(vector: Staged, index: Staged) -> Staged:
    """`vector[index]` for positions that are in bounds."""
    return Gather()(vector, index) if index.ndim else read_item(vector, index)


def count_along(a: Staged, axes: tuple[int, ...]) -> Int:
    return sizes.normal(element_count([a.shape[axis] for axis in axes]))


def _diagonal_places(rows: Int, columns: Int, offset: Int) -> list[Staged]:
    """The rows and the columns of a diagonal."""
    top, left = sizes.at_least_zero(sizes.minus(0, offset)), sizes.at_least_zero(offset)
    size = sizes.smaller(*(sizes.at_least_zero(sizes.minus(*pair)) for pair in ((rows, top), (columns, left))))
    return [Iota()(size) if sizes.same(start, 0) else Iota()(size) + start for start in (top, left)]


def diagonal_view(a: Array, offset: Int, first: int, second: int) -> Array:
    """A writable view, whose last axis runs along the diagonal."""
    matrices = views.transposed(a, [first, second, *(axis for axis in range(a.ndim) if axis not in (first, second))])
    picked = views.picked(matrices, _diagonal_places(a.shape[first], a.shape[second], offset))
    return views.transposed(picked, [*range(1, picked.ndim), 0])
