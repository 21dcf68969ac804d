"""Stride analysis of views: the order of axes in memory that each step of an index map leaves.

a: (0, 1, 2), dense        a.T: (2, 1, 0), dense        a.T[:, 0]: (1, 0), with gaps
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from plaingrad.ir import Size, Var
from plaingrad.primitives.indexing import POINT, Read
from plaingrad.primitives.shapes import Broadcast, Permute, Reshape
from plaingrad.staging.axis_order import UNKNOWN_ORDER, AxisOrder
from plaingrad.staging.staged import Array, ViewStep

Shape = Sequence[Size]


def order_of_view(array: Array, order: AxisOrder) -> AxisOrder:
    """That of the array, if its cell has the given one."""
    type, is_certain = array.cell.type, order.is_certain
    for step in array.steps:
        old, (type,) = type.shape, step.primitive.result_types((Var(type), *step.operands), ())
        order = _after(step, order, old, type.shape)
        is_certain &= order.is_certain
    if array.ndim < 2:
        return AxisOrder(is_dense=order.is_dense and is_certain)
    return order if is_certain else order.as_guess()


def _after(step: ViewStep, order: AxisOrder, old: Shape, new: Shape) -> AxisOrder:
    match step.primitive:
        case Permute(axes):
            return _derived(order, old, new, dict(enumerate(axes)), order.is_dense)
        case Read(strides):
            kept = [axis for axis, stride in enumerate(strides) if stride != POINT]
            is_dense = order.is_dense and _is_one_run(order, old, dict(zip(kept, new)), strides)
            return _derived(order, old, new, dict(enumerate(kept)), is_dense)
        case Reshape():
            return _reshaped(order, old, new)
        case Broadcast():
            extra = len(new) - len(old)
            parents = {axis + extra: axis for axis, size in enumerate(old) if size != 1}
            return _derived(order, old, new, parents, order.is_dense and tuple(old) == tuple(new))
    # The stride of a diagonal is the sum of those of its axes.
    count = len(step.operands)
    outermost = next(axis for axis in order.all_axes(len(old)) if axis < count)
    extra = len(new) - len(old)
    parents = {axis: axis - extra if axis - extra >= count else outermost for axis in range(len(new))}
    return _derived(order, old, new, parents, is_dense=False)


def _derived(order: AxisOrder, old: Shape, new: Shape, parents: dict[int, int], is_dense: bool) -> AxisOrder:
    """Each new axis lies in memory where its parent does. One that has none is repeated."""
    rank = order.all_axes(len(old)).index
    repeated = [axis for axis in range(len(new)) if axis not in parents or parents[axis] in order.repeated]
    return AxisOrder.canonical(sorted(parents, key=lambda axis: rank(parents[axis])), new, repeated, is_dense)


def _is_one_run(order: AxisOrder, shape: Shape, sizes: dict[int, Size], strides: Sequence[int]) -> bool:
    """Whether a window has unit steps, and is whole along each axis inside its outermost."""
    axes = order.all_axes(len(shape))
    long = [axis for axis in axes if sizes.get(axis, 1) != 1]
    inner = axes[axes.index(long[0]) + 1 :] if long else ()
    return all(strides[axis] == 1 for axis in long) and all(sizes.get(axis, 1) == shape[axis] for axis in inner)


def _reshaped(order: AxisOrder, old: Any, new: Any) -> AxisOrder:
    if not order.axes and not order.repeated:
        return order
    before, after = ([axis for axis, size in enumerate(shape) if size != 1] for shape in (old, new))
    if len(before) == 1:
        return _derived(order, old, new, dict.fromkeys(after, before[0]), order.is_dense)
    if [old[axis] for axis in before] == [new[axis] for axis in after]:
        return _derived(order, old, new, dict(zip(after, before)), order.is_dense)
    if not all(isinstance(size, int) and size for size in (*old, *new)):
        return UNKNOWN_ORDER
    parents = {j: next(i for i in before if math.prod(old[i + 1 :]) <= math.prod(new[j + 1 :])) for j in after}
    return _derived(order, old, new, parents, order.is_dense)
