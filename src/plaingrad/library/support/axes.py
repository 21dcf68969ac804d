"""Axes: reads `axis=` arguments, and builds shapes, index arrays and views along one axis.

A fiber is a one-dimensional slice along an axis, such as a row or a column of a matrix.
"""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from plaingrad.library.support import sizes
from plaingrad.library.support.arguments import read_ints
from plaingrad.library.support.operands import strong
from plaingrad.library.support.results import fresh
from plaingrad.primitives import views
from plaingrad.primitives.indexing import Gather, read_item
from plaingrad.primitives.shapes import Iota, element_count, reshape
from plaingrad.staging.staged import Value


def read_axis(axis: Value, ndim: int) -> int:
    return normalize_axis_index(operator.index(axis), ndim)


def read_axis_or_first(axis: Value, ndim: int) -> int:
    """For an array that has been flattened if there is no axis."""
    return read_axis(0 if axis is None else axis, ndim)


def read_axes(axes: Value, ndim: int) -> tuple[int, ...]:
    """None stands for every axis."""
    if axes is None:
        return tuple(range(ndim))
    return normalize_axis_tuple([operator.index(axis) for axis in read_ints(axes)], ndim)


def replaced(shape: Sequence[Value], axis: int, *new: Value) -> tuple[Value, ...]:
    """`shape` with any number of sizes in the place of one."""
    return (*shape[:axis], *new, *shape[axis + 1 :])


def along(axis: int, index: Any) -> tuple[Any, ...]:
    """The key that applies `index` to one axis."""
    return (*[slice(None)] * axis, index)


def part(a: Value, axis: int, start: Value, size: Value) -> Value:
    """A view of `size` items along an axis, which are in bounds."""
    return views.window(a, [1] * a.ndim, replaced([0] * a.ndim, axis, start), replaced(a.shape, axis, size))


def flat(x: Value) -> Value:
    """A copy of the elements in C order."""
    return reshape(x, [element_count(x.shape)])


def with_axis(a: Value, axis: Value) -> tuple[Value, int]:
    """The array and the axis along which a function works. Without one, or without any, the array is flattened."""
    a = strong(a)
    a = flat(a) if axis is None or not a.ndim else a
    return a, read_axis_or_first(axis, a.ndim)


def unravel(positions: Value, shape: Sequence[Value]) -> tuple[Value, ...]:
    """The index along each axis of positions in C order, which are in bounds."""
    indices = []
    for size in reversed(shape[1:]):
        indices.append(positions % size)
        positions = positions // size
    return fresh(positions), *reversed(indices)


def positions(size: Value, axis: int = 0, ndim: int = 1) -> Value:
    """0, 1, ..., `size` - 1 along one of `ndim` axes."""
    return reshape(Iota()(size), [size if a == axis else 1 for a in range(ndim)])


def offsets(rows: Value, columns: Value) -> Value:
    """A matrix that holds the number of the diagonal on which each place lies."""
    return positions(columns, 1, 2) - positions(rows, 0, 2)


def cycled(values: Value, count: Value) -> Value:
    """The first `count` elements of `values`, repeated as often as it takes."""
    values = flat(values)
    return values if sizes.same(values.shape[0], count) else values[positions(count) % values.shape[0]]


def take_unchecked(vector: Value, index: Value) -> Value:
    """`vector[index]` for positions that are in bounds."""
    return Gather()(vector, index) if index.ndim else read_item(vector, index)


def count_along(a: Value, axes: tuple[int, ...]) -> Value:
    return sizes.normal(element_count([a.shape[axis] for axis in axes]))


def _diagonal_places(rows: Value, columns: Value, offset: Value) -> list[Value]:
    """The rows and the columns of a diagonal."""
    top, left = sizes.at_least_zero(sizes.minus(0, offset)), sizes.at_least_zero(offset)
    size = sizes.smaller(*(sizes.at_least_zero(sizes.minus(*pair)) for pair in ((rows, top), (columns, left))))
    return [Iota()(size) if sizes.same(start, 0) else Iota()(size) + start for start in (top, left)]


def diagonal_view(a: Value, offset: Value, first: int, second: int) -> Value:
    """A writable view, whose last axis runs along the diagonal."""
    matrices = views.transposed(a, [first, second, *(axis for axis in range(a.ndim) if axis not in (first, second))])
    picked = views.picked(matrices, _diagonal_places(a.shape[first], a.shape[second], offset))
    return views.transposed(picked, [*range(1, picked.ndim), 0])
