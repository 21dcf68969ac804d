"""Diagonals and triangles of matrices."""

from __future__ import annotations

import functools

import numpy as np

from plaingrad.library.numpy.core.creation import cast_as_array
from plaingrad.library.numpy.core.masks import nonzero
from plaingrad.library.numpy.core.ranges import arange, read_whole
from plaingrad.library.numpy.core.reductions import sum_
from plaingrad.library.numpy.core.take_put import write_in_cycles
from plaingrad.library.support import sizes
from plaingrad.library.support.arguments import DTypeLike, read_int
from plaingrad.library.support.axes import diagonal_view, flat, offsets, read_axis
from plaingrad.library.support.operands import Out, as_array, strong, target
from plaingrad.library.support.results import agreed_size
from plaingrad.primitives import views
from plaingrad.primitives.elementwise import where
from plaingrad.primitives.indexing import Scatter
from plaingrad.primitives.shapes import Iota, zeros
from plaingrad.staging.hooks import implements, method
from plaingrad.staging.staged import Array, ArrayLike, Int, Staged


def _diagonal_of(a: ArrayLike, offset: Int, axis1: int, axis2: int) -> Array:
    a = as_array(a)
    if a.ndim < 2:
        raise ValueError("diag requires an array of at least two dimensions")
    first, second = read_axis(axis1, a.ndim), read_axis(axis2, a.ndim)
    if first == second:
        raise ValueError("axis1 and axis2 cannot be the same")
    return diagonal_view(a, read_int(offset), first, second)


@implements(np.diagonal)
@method("diagonal")
def diagonal(a: ArrayLike, offset: Int = 0, axis1: int = 0, axis2: int = 1) -> Staged:
    view = _diagonal_of(a, offset, axis1, axis2)
    # A broadcast makes the view read-only, as NumPy's is.
    return views.repeated(view, view.shape)


@implements(np.trace)
@method("trace")
def trace(
    a: ArrayLike, offset: Int = 0, axis1: int = 0, axis2: int = 1, dtype: DTypeLike = None, out: Out = None
) -> Staged:
    return sum_(_diagonal_of(a, offset, axis1, axis2), -1, dtype, out)


implements(np.linalg.diagonal)(lambda x, /, *, offset=0: diagonal(x, offset, -2, -1))
implements(np.linalg.trace)(lambda x, /, *, offset=0, dtype=None: trace(x, offset, -2, -1, dtype))


@implements(np.diag)
def diag(v: ArrayLike, k: Int = 0) -> Staged:
    v, k = as_array(v), read_int(k)
    if v.ndim == 2:
        return diagonal(v, k)
    if v.ndim != 1:
        raise ValueError("Input must be 1- or 2-d.")
    top, left = sizes.at_least_zero(sizes.minus(0, k)), sizes.at_least_zero(k)
    side, index = sizes.plus(v.shape[0], sizes.plus(top, left)), Iota()(v.shape[0])
    return Scatter()(zeros((side, side), v.dtype), v, index + top, index + left)


@implements(np.diagflat)
def diagflat(v: ArrayLike, k: Int = 0) -> Staged:
    return diag(flat(strong(v)), k)


@implements(np.fill_diagonal)
def fill_diagonal(a: Array, val: ArrayLike, wrap: bool = False) -> None:
    if target(a).ndim < 2:
        raise ValueError("array must be at least 2-d")
    if a.ndim > 2:
        _side_of(a)
    index = Iota()(sizes.smaller(a.shape[0], a.shape[1]))
    places = [index] * a.ndim
    if wrap and a.ndim == 2:
        stride = sizes.plus(a.shape[1], 1)
        index = Iota()(sizes.ceiling(a.size, stride))
        places = list(np.divmod(index * stride, sizes.larger(a.shape[1], 1)))
    values = cast_as_array(val, a.dtype)
    write_in_cycles(a, values, index.shape[0], lambda repeated: Scatter()(a, repeated, *places))


def _side_of(cube: Staged) -> Int:
    message = "All dimensions of input must be of equal length"
    return functools.reduce(lambda a, b: agreed_size(a, b, ValueError, message), cube.shape)


@implements(np.diag_indices)
def diag_indices(n: Int, ndim: int = 2) -> tuple[Staged, ...]:
    return (arange(n),) * ndim


@implements(np.diag_indices_from)
def diag_indices_from(arr: ArrayLike) -> tuple[Staged, ...]:
    arr = strong(arr)
    if arr.ndim < 2:
        raise ValueError("input array must be at least 2-d")
    return diag_indices(_side_of(arr), arr.ndim)


def _triangle(keeps: np.ufunc, m: ArrayLike, k: Int = 0) -> Staged:
    m = strong(m)
    if not m.ndim:
        raise TypeError("a triangle needs at least one axis")
    kept = keeps(offsets(m.shape[-min(m.ndim, 2)], m.shape[-1]), read_whole(k))
    return where(kept, m, m.dtype.type(0))


def _triangle_indices(keeps: np.ufunc, n: Int, k: Int = 0, m: Int | None = None) -> tuple[Staged, ...]:
    rows, columns = (sizes.at_least_zero(read_whole(size)) for size in (n, n if m is None else m))
    k = read_whole(k)
    if isinstance(rows, int) and isinstance(columns, int) and isinstance(k, int):
        # The count of the places is then static too, however many they are.
        known = np.nonzero(keeps(np.arange(columns) - np.arange(rows)[:, None], k))
        return tuple(map(strong, known))
    return nonzero(keeps(offsets(rows, columns), k))


def _triangle_indices_from(keeps: np.ufunc, arr: ArrayLike, k: Int = 0) -> tuple[Staged, ...]:
    arr = strong(arr)
    if arr.ndim != 2:
        raise ValueError("input array must be 2-d")
    return _triangle_indices(keeps, arr.shape[0], k, arr.shape[1])


implements(np.tril)(functools.partial(_triangle, np.less_equal))
implements(np.triu)(functools.partial(_triangle, np.greater_equal))
implements(np.tril_indices)(functools.partial(_triangle_indices, np.less_equal))
implements(np.triu_indices)(functools.partial(_triangle_indices, np.greater_equal))
implements(np.tril_indices_from)(functools.partial(_triangle_indices_from, np.less_equal))
implements(np.triu_indices_from)(functools.partial(_triangle_indices_from, np.greater_equal))
