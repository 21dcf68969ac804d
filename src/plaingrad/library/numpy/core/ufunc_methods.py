"""`reduce`, `accumulate`, `reduceat`, `outer` and `at`, for every ufunc."""

from __future__ import annotations

from typing import Any

import numpy as np

from plaingrad.ir import BOOL
from plaingrad.library.numpy.core import reductions, scans, ufuncs
from plaingrad.library.numpy.core.subscripts import Selection, select
from plaingrad.library.numpy.core.take_put import read_positions
from plaingrad.library.support.arguments import ABSENT, DTypeLike, read_dtype
from plaingrad.library.support.axes import Axes, count_along, flat, read_axes
from plaingrad.library.support.operands import Out, strong, target
from plaingrad.library.support.results import Results, deliver, fresh
from plaingrad.primitives import elementwise, views
from plaingrad.primitives.checks import require
from plaingrad.primitives.control import for_loop
from plaingrad.primitives.indexing import POINT, Read, ScatterAdd, Write, read_item, write_item
from plaingrad.primitives.promotion import convert
from plaingrad.primitives.reductions import Max, Min, Product, Sum, everywhere
from plaingrad.primitives.shapes import broadcast, common_shape, element_count, empty, permute, reshape
from plaingrad.staging.errors import Unsupported
from plaingrad.staging.hooks import implements
from plaingrad.staging.staged import Array, ArrayLike, Staged

_LOGICAL = (np.logical_and, np.logical_or, np.logical_xor)
_REDUCTIONS = {np.add: Sum, np.multiply: Product, np.logical_or: Max, np.logical_and: Min}
_EXTREMA = {np.maximum: reductions.max_, np.minimum: reductions.min_}


def _in_loop_dtype(ufunc: np.ufunc, array: ArrayLike, dtype: DTypeLike, out: Out) -> Staged:
    if ufunc.nin != 2 or ufunc.nout != 1 or ufunc.signature:
        raise ValueError("reduce and accumulate are only supported for binary functions that return one value")
    array = strong(array)
    if ufunc in (np.add, np.multiply):
        return convert(array, reductions.summing_dtype(array, dtype, out))
    given = BOOL if ufunc in _LOGICAL and dtype is None else array.dtype
    signature = (None if dtype is None else read_dtype(dtype), None, None)
    dtypes = (None if out is None else target(out).dtype, given, None)
    return convert(array, ufunc.resolve_dtypes(dtypes, signature=signature, casting="unsafe", reduction=True)[2])


@implements(np.ufunc.reduce)
def reduce(
    ufunc: np.ufunc,
    array: ArrayLike,
    axis: Axes = 0,
    dtype: DTypeLike = None,
    out: Out = None,
    keepdims: bool = False,
    initial: ArrayLike | None = ABSENT,
    where: ArrayLike = True,
) -> Staged:
    array = _in_loop_dtype(ufunc, array, dtype, out)
    if ufunc in _REDUCTIONS:
        return reductions.reduce(_REDUCTIONS[ufunc], array, axis, out, keepdims, initial, where)
    if ufunc in _EXTREMA:
        return _EXTREMA[ufunc](array, axis, out, keepdims, initial, where)
    if where is not True:
        raise Unsupported(f"{ufunc.__name__}.reduce with where= is not compiled")
    axes = reductions.reduced_axes(axis, array.ndim)
    if len(axes) > 1 and ufunc.identity is None and ufunc not in (np.fmax, np.fmin):
        raise ValueError(f"reduction operation '{ufunc.__name__}' is not reorderable, so at most one axis may be given")
    result = fresh(_fold(ufunc, array, axes, initial))
    return deliver(reductions.with_axes(result, axes) if keepdims else result, out)


def _fold(ufunc: np.ufunc, array: Staged, axes: tuple[int, ...], initial: ArrayLike | None) -> Staged:
    kept = [axis for axis in range(array.ndim) if axis not in axes]
    shape, count = [array.shape[axis] for axis in kept], count_along(array, axes)
    rows = reshape(permute(array, [*axes, *kept]), (count, *shape))
    if initial is ABSENT:
        initial = None if ufunc.identity is None else np.array(ufunc.identity).astype(array.dtype)[()]
    if initial is None:
        message = f"zero-size array to reduction operation {ufunc.__name__} which has no identity"
        require(elementwise.less(0, count), ValueError, message)
        first, rows = rows[0], rows[1:]
    else:
        first = broadcast(reductions.read_initial(initial, array.dtype), shape)
    return for_loop(rows.shape[0], lambda i, running: [ufunc(running, read_item(rows, i))], [first])[0]


def _one_axis(axis: Axes, ndim: int) -> int:
    axes = read_axes(axis, ndim)
    if len(axes) != 1:
        raise ValueError("accumulate and reduceat do not allow multiple axes")
    return axes[0]


@implements(np.ufunc.accumulate)
def accumulate(ufunc: np.ufunc, array: ArrayLike, axis: int = 0, dtype: DTypeLike = None, out: Out = None) -> Staged:
    array = _in_loop_dtype(ufunc, array, dtype, out)
    if not array.ndim and not reductions.reduced_axes(axis, 0):
        raise TypeError("cannot accumulate on a scalar")
    return deliver(scans.accumulate(ufunc, array, _one_axis(axis, array.ndim)), out)


@implements(np.ufunc.reduceat)
def reduceat(
    ufunc: np.ufunc, array: ArrayLike, indices: ArrayLike, axis: int = 0, dtype: DTypeLike = None, out: Out = None
) -> Staged:
    array, starts = _in_loop_dtype(ufunc, array, dtype, out), read_positions(indices, "safe")
    if not array.ndim and not reductions.reduced_axes(axis, 0):
        raise TypeError("cannot reduceat on a scalar")
    if starts.ndim != 1:
        raise ValueError("reduceat takes a vector of indices")
    axis = _one_axis(axis, array.ndim)
    rows = np.moveaxis(array, axis, 0)
    message = f"an index is out-of-bounds in {ufunc.__name__}.reduceat [0, {{}})"
    require(everywhere((starts >= 0) & (starts < rows.shape[0])), IndexError, message, rows.shape[0])
    stops = np.append(starts[1:], rows.shape[0])

    def reduce_run(i: Staged, results: Staged) -> list[Staged]:
        run = rows[starts[i] : np.maximum(stops[i], starts[i] + 1)]
        return [write_item(results, i, reduce(ufunc, run, 0, array.dtype, initial=None))]

    (results,) = for_loop(starts.shape[0], reduce_run, [empty((*starts.shape, *rows.shape[1:]), array.dtype)])
    return deliver(np.moveaxis(fresh(results), 0, axis), out)


@implements(np.ufunc.outer)
def outer(ufunc: np.ufunc, A: ArrayLike, B: ArrayLike, /, **options: Any) -> Results:
    if ufunc.nin != 2:
        raise ValueError("outer product only supported for binary functions")
    if unknown := options.keys() - {"out", "where", "dtype"}:
        raise Unsupported(f"{min(unknown)}= is not compiled")
    a, b = strong(A), strong(B)
    return ufuncs.call(ufunc, fresh(reshape(a, a.shape + (1,) * b.ndim)), b, **options)


@implements(np.ufunc.at)
def at(ufunc: np.ufunc, a: Array, indices: Any, b: ArrayLike | None = None, /) -> None:
    if (b is None) != (ufunc.nin == 1):
        raise ValueError("a second operand is needed for a binary ufunc, and only for one")
    selection = select(target(a), indices)
    others = [] if b is None else [strong(b)]
    if not selection.indices:
        ufuncs.call(ufunc, selection.view, *others, out=selection.view, casting="unsafe")
    elif ufunc in (np.add, np.subtract) and a.dtype != BOOL and _sums_as(others[0].dtype, a.dtype):
        values = convert(others[0], a.dtype)
        selection.update(ScatterAdd(), values if ufunc is np.add else -values)
    else:
        _update_in_turn(ufunc, selection, [selection.spread(values) for values in others])


def _sums_as(added: np.dtype[Any], total: np.dtype[Any]) -> bool:
    """Whether it makes no difference, beyond rounding, to cast the terms and not each sum."""
    return np.can_cast(added, total, "same_kind") and (total.kind in "fc" or np.result_type(added, total).kind != "f")


def _update_in_turn(ufunc: np.ufunc, selection: Selection, others: list[Staged]) -> None:
    view = selection.view
    shape, rest = common_shape(*(index.type.shape for index in selection.indices)), view.shape[len(selection.indices) :]
    count = element_count(shape)
    places = [flat(broadcast(index, shape)) for index in selection.indices]
    rows = [reshape(broadcast(values, (*shape, *rest)), (count, *rest)) for values in others]
    steps = (*[POINT] * len(places), *[1] * len(rest))

    def update(i: Staged, x: Staged) -> list[Staged]:
        window = (*(read_item(place, i) for place in places), *[0] * len(rest), *rest)
        new = ufunc(Read(steps)(x, *window), *(read_item(row, i) for row in rows))
        return [Write(steps)(x, convert(new, x.dtype), *window)]

    views.assign(view, for_loop(count, update, [view])[0], in_part=True)
