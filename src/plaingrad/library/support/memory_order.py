"""Stride analysis: decides whether NumPy would return a view or a copy, from the strides that it would have."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from typing import Any, TypeGuard, cast

import numpy as np
from numpy.lib.stride_tricks import as_strided

from plaingrad.frontend.capture.guards import Source
from plaingrad.ir import Size
from plaingrad.library.support import sizes
from plaingrad.library.support.operands import as_array
from plaingrad.library.support.results import weak
from plaingrad.primitives import views
from plaingrad.primitives.elementwise import less
from plaingrad.primitives.indexing import POINT, Read
from plaingrad.primitives.shapes import Permute, Reshape, reshape, size_atoms
from plaingrad.staging import hooks
from plaingrad.staging.axis_order import C_ORDER, AxisOrder
from plaingrad.staging.errors import Unsupported, WholeFunctionFallback
from plaingrad.staging.places import Cell
from plaingrad.staging.staged import Array, Int, Staged, ViewStep, size_of


def _with_strides(shape: Sequence[Any], strides: Sequence[int]) -> Any:
    return as_strided(np.zeros(1, np.int8), shape, strides, writeable=False)


def _stand_in(array: Array) -> Any:
    """A NumPy array with the strides of this one, if they are known. It has no memory, and must not be read."""
    if isinstance(array, views.Choice) or array.cell.type.size is None:
        return None
    if not (order := views.order_of(Array(array.cell))).is_dense:
        return None
    shape: tuple[Any, ...] = array.cell.type.shape
    axes = order.all_axes(len(shape))
    inner = (axes[axes.index(axis) + 1 :] for axis in range(len(shape)))
    model = _with_strides(shape, [math.prod(shape[axis] for axis in others) for others in inner])
    for step in array.steps:
        match step.primitive:
            case Permute(axes):
                model = model.transpose(axes)
            case Read(steps) if _is_static(shape := step.primitive.window_shape(step.operands)):
                model = _with_strides(shape, [old * new for old, new in zip(model.strides, steps) if new != POINT])
            case Reshape() if _is_static(shape := tuple(map(size_of, step.operands))) and _can_view(model, shape):
                model = model.reshape(shape)
            case _:
                return None
    return model


def _is_static(shape: Sequence[Int | Size]) -> TypeGuard[Sequence[int]]:
    return all(isinstance(size, int) for size in shape)


def _can_view(model: Any, shape: Sequence[int]) -> bool:
    try:
        model.reshape(shape, copy=False)
    except ValueError:
        return False
    return True


def reshaped(array: Array, shape: Sequence[Int]) -> Array:
    """As `reshape`, for a shape that fits."""
    model = _stand_in(array)
    if model is None or not _is_static(shape):
        return views.reshaped(array, shape)
    if _can_view(model, shape):
        return views.view(array, ViewStep(Reshape(), tuple(size_atoms(shape))))
    return as_array(reshape(array, shape))


def axes_in_memory(array: Array, order: str) -> list[int]:
    """The axes from the slowest to the fastest, in the order "K" or "A"."""
    axes, known = list(range(array.ndim)), views.order_of(array)
    if array.ndim < 2 or known.descends:
        return axes
    is_fortran = known.is_dense and known.axes == tuple(axes[::-1])
    if is_fortran or (order == "K" and known.is_certain and not known.repeated):
        return list(known.axes)
    if order == "A" and (model := _stand_in(array)) is not None:
        return axes[::-1] if model.flags.fnc else axes
    raise WholeFunctionFallback(f"order={order!r} depends on a layout in memory that is not known when compiling")


def has_several(size: Int) -> bool:
    """Whether the size is surely above 1. If the arguments decide it, a guard repeats this test."""
    return hooks.are_equal(size_of(sizes.smaller(size, 2)), 2)


def is_contiguous(array: Array, order: str) -> bool | Staged:
    """As NumPy's flag for the order "C" or "F"."""
    known = views.order_of(array)
    if known == AxisOrder.canonical(range(array.ndim)[:: 1 if order == "C" else -1], array.type.shape):
        return True
    if (model := _stand_in(array)) is not None:
        return bool(model.flags[order])
    if array.ndim == 1 == len(array.steps) == len(array.cell.type.shape) and array.cell.order == C_ORDER:
        if isinstance(window := array.steps[0].primitive, Read) and window.steps != (1,):
            return weak(less(array.shape[0], 2))
    is_whole = all(isinstance(step.primitive, Permute) for step in array.steps)
    # A guard holds an argument that has gaps to having them.
    is_exact = known.is_certain and (known.is_dense or (is_whole and isinstance(array.cell.source, Source)))
    if is_exact and all(map(has_several, array.shape)):
        return False
    list(map(operator.index, array.shape))  # Runtime sizes are specialised on.
    raise Unsupported("whether this array is contiguous is not known when compiling")


def contiguous(array: Array, order: str = "C") -> Array:
    """The array itself if it is contiguous in this order, a copy if not, and a may-alias copy if that is unknown."""
    wanted = AxisOrder.canonical(range(array.ndim)[:: 1 if order == "C" else -1], array.type.shape)
    model = _stand_in(array)
    if views.order_of(array) == wanted or (model is not None and model.flags[order]):
        return array
    if model is not None:
        return Array(Cell(array.atom, order=wanted))
    return views.may_alias_copy(array, array.atom, wanted, lambda base, _: np.asarray(base, order=cast(Any, order)))
