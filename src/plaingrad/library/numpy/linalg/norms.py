"""Norms of vectors and matrices."""

from __future__ import annotations

from typing import Any

import numpy as np

from plaingrad.library.numpy.core.reductions import max_, min_, squared_magnitude, sum_, with_axes
from plaingrad.library.support import versions
from plaingrad.library.support.axes import Axes, read_axes
from plaingrad.library.support.operands import inexact
from plaingrad.primitives.promotion import convert
from plaingrad.staging import hooks
from plaingrad.staging.hooks import implements
from plaingrad.staging.staged import ArrayLike, Staged


def _static_order(ord: Staged) -> Any:
    return ord.static() if isinstance(ord, Staged) else ord


def _vector_norm(x: Staged, ord: Any, axes: tuple[int, ...]) -> Staged:
    if isinstance(ord, str):
        raise ValueError(f"Invalid norm order '{ord}' for vectors")
    if ord is None or ord == 2:
        return np.sqrt(sum_(squared_magnitude(x), axes))
    size = abs(x)
    if ord == np.inf:
        return max_(size, axes, initial=0 if versions.EMPTY_HAS_A_MAX_NORM else None)
    if ord == -np.inf:
        return min_(size, axes)
    if ord == 0:
        return sum_(convert(size != 0, size.dtype), axes)
    return sum_(size ** float(ord), axes) ** (1 / float(ord))


def _matrix_norm(x: Staged, ord: Any, row: int, column: int) -> Staged:
    if ord in (None, "fro", "f"):
        return _vector_norm(x, 2, (row, column))
    if ord in ("nuc", 2, -2):
        values = hooks.dispatch(np.linalg.svd, np.moveaxis(x, (row, column), (-2, -1)), compute_uv=False)
        return _vector_norm(values, 1 if ord == "nuc" else ord * np.inf, (values.ndim - 1,))
    if ord not in (1, -1, np.inf, -np.inf):
        raise ValueError("Invalid norm order for matrices.")
    sums = sum_(abs(x), row if abs(ord) == 1 else column, keepdims=True)
    return _vector_norm(sums, ord * np.inf, (row, column))


@implements(np.linalg.norm)
def norm(x: ArrayLike, ord: Any = None, axis: Axes = None, keepdims: bool = False) -> Staged:
    x, ord = inexact(x), _static_order(ord)
    axes = read_axes(axis, x.ndim)
    if len(axes) == 1 or (axis is None and ord is None):
        result = _vector_norm(x, ord, axes)
    elif len(axes) == 2:
        result = _matrix_norm(x, ord, *axes)
    else:
        raise ValueError("Improper number of dimensions to norm.")
    return with_axes(result, axes) if keepdims else result


@implements(np.linalg.vector_norm)
def vector_norm(x: ArrayLike, /, *, axis: Axes = None, keepdims: bool = False, ord: Any = 2) -> Staged:
    x = inexact(x)
    axes = read_axes(axis, x.ndim)
    result = _vector_norm(x, _static_order(ord), axes)
    return with_axes(result, axes) if keepdims else result


@implements(np.linalg.matrix_norm)
def matrix_norm(x: ArrayLike, /, *, keepdims: bool = False, ord: Any = "fro") -> Staged:
    return norm(x, ord, (-2, -1), keepdims)
