"""`sort`, `lexsort` and `partition`, and binary search in a sorted array."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable

import numpy as np

from plaingrad.ir import INDEX
from plaingrad.library.numpy.core.ordering import Argpartition, Partition, in_order, precedes, sorting_order, take_last
from plaingrad.library.support.arguments import only
from plaingrad.library.support.axes import flat, positions, read_axis, read_axis_or_first, take_unchecked
from plaingrad.library.support.operands import as_real, is_sequence, ordered_numbers, promoted, strong
from plaingrad.library.support.results import deliver, fresh, with_shape
from plaingrad.primitives.checks import require
from plaingrad.primitives.control import for_loop, while_loop
from plaingrad.primitives.elementwise import less, where
from plaingrad.primitives.indexing import read_item
from plaingrad.primitives.promotion import convert
from plaingrad.primitives.reductions import everywhere
from plaingrad.primitives.shapes import broadcast, move_axis, zeros
from plaingrad.staging.errors import Unsupported
from plaingrad.staging.hooks import implements, method
from plaingrad.staging.staged import Array, ArrayLike, Staged


def _along(function: Callable[[Staged], Staged], a: ArrayLike, axis: int | None) -> Staged:
    """Apply a function of the last axis to this one."""
    a = flat(strong(a)) if axis is None else strong(a)
    axis = read_axis_or_first(axis, a.ndim)
    return fresh(move_axis(function(move_axis(a, axis, a.ndim - 1)), a.ndim - 1, axis))


def _is_stable(kind: str | None, stable: bool | None, *, shows_ties: bool = False) -> bool:
    if kind is not None and stable is not None:
        raise ValueError("`kind` and `stable` parameters can't be provided at the same time. Use only one of them.")
    only("kind", kind, None, "quicksort", "mergesort", "stable", *["heapsort"] * (not shows_ties))
    return bool(stable) or kind in ("mergesort", "stable")


@implements(np.sort)
def sort(a: ArrayLike, axis: int | None = -1, kind: str | None = None, *, stable: bool | None = None) -> Staged:
    if _is_stable(kind, stable):
        return _along(lambda x: take_last(x, sorting_order(x, stable=True)), a, axis)
    return _along(in_order, a, axis)


@method("sort")
def sort_in_place(a: Array, axis: int = -1, kind: str | None = None, *, stable: bool | None = None) -> None:
    deliver(sort(a, read_axis(axis, a.ndim), kind, stable=stable), a)


@implements(np.argsort)
@method("argsort")
def argsort(
    a: ArrayLike, axis: int | None = -1, kind: str | None = None, order: None = None, *, stable: bool | None = None
) -> Staged:
    only("order", order, None)
    is_stable = _is_stable(kind, stable, shows_ties=True)
    return _along(lambda x: sorting_order(x, stable=is_stable), np.atleast_1d(strong(a)), axis)


@implements(np.sort_complex)
def sort_complex(a: ArrayLike) -> Staged:
    a = strong(a)
    is_narrow = a.dtype.kind in "iu" and a.dtype.itemsize <= 2
    return sort(a).astype(a.dtype if a.dtype.kind == "c" else np.complex64 if is_narrow else np.complex128)


def _refined(order: Staged, key: Staged) -> Staged:
    """The order by `key`, in which ties keep the order that they have."""
    return take_last(order, sorting_order(take_last(key, order), stable=True))


def order_by_rows(keys: Staged) -> Staged:
    """As `lexsort` along the last axis, for an array of any number of keys."""
    unsorted = broadcast(positions(keys.shape[-1]), keys.shape[1:])
    return for_loop(keys.shape[0], lambda i, order: [_refined(order, read_item(keys, i))], [unsorted])[0]


def _separate(keys: ArrayLike) -> list[Staged]:
    if not is_sequence(keys) or not len(keys):
        raise TypeError("need sequence of keys with len > 0 in lexsort")
    staged = list(map(strong, keys))
    if not staged[0].ndim:
        raise Unsupported("lexsort is compiled for keys that have axes")
    return staged


@implements(np.lexsort)
def lexsort(keys: ArrayLike, axis: int = -1) -> Staged:
    axis = operator.index(axis)
    if isinstance(keys, Array) and keys.ndim > 1:
        require(less(0, keys.shape[0]), TypeError, "need sequence of keys with len > 0 in lexsort")
        order = order_by_rows(move_axis(keys, read_axis(axis, keys.ndim - 1) + 1, keys.ndim - 1))
    else:
        first, *others = (np.moveaxis(key, axis, -1) for key in _separate(keys))
        order = sorting_order(first, stable=True)
        for key in others:
            order = _refined(order, with_shape(key, first.shape, ValueError, "all keys need to be the same shape"))
    return fresh(np.moveaxis(order, -1, axis))


def _partitioned(primitive: Argpartition, kth: ArrayLike, x: Staged) -> Staged:
    if strong(kth).dtype.kind == "b" or strong(kth).ndim > 1:
        raise ValueError("kth must be an int or a vector of ints")
    kth, size = flat(strong(kth)), x.shape[-1]
    if kth.dtype.kind not in "iu":
        raise TypeError("Partition index must be integer")
    kth = convert(kth, INDEX)
    kth = where(kth < 0, kth + size, kth)
    require(everywhere((kth >= 0) & (kth < size)) | (x.size == 0), ValueError, "kth out of bounds ({})", size)
    return primitive(x, kth)


@implements(np.argpartition)
@method("argpartition")
def argpartition(a: ArrayLike, kth: ArrayLike, axis: int | None = -1, kind: str = "introselect") -> Staged:
    only("kind", kind, "introselect")
    return _along(functools.partial(_partitioned, Argpartition(), kth), np.atleast_1d(strong(a)), axis)


@implements(np.partition)
def partition(a: ArrayLike, kth: ArrayLike, axis: int | None = -1, kind: str = "introselect") -> Staged:
    only("kind", kind, "introselect")
    return _along(functools.partial(_partitioned, Partition(), kth), a, axis)


@method("partition")
def partition_in_place(a: Array, kth: ArrayLike, axis: int = -1, kind: str = "introselect") -> None:
    deliver(partition(a, kth, read_axis(axis, a.ndim), kind), a)


@implements(np.searchsorted)
@method("searchsorted")
def searchsorted(a: ArrayLike, v: ArrayLike, side: str = "left", sorter: ArrayLike | None = None) -> Staged:
    if side not in ("left", "right"):
        raise ValueError(f"search side must be 'left' or 'right' (got {side!r})")
    a, v = map(ordered_numbers, promoted(a, v))
    if a.ndim != 1:
        raise ValueError("object too deep for desired array" if a.ndim else "object of too small depth")
    if sorter is not None:
        if strong(sorter).dtype.kind not in "iu" or strong(sorter).ndim != 1:
            raise TypeError("sorter must be a vector of integers")
        order = with_shape(sorter, a.shape, ValueError, "sorter.size must equal a.size")
        require(everywhere((order >= 0) & (order < a.shape[0])), ValueError, "Sorter index out of range.")
        a = a[order]

    # Each answer lies between `low` and `low + span`. All take the same steps, so no branch depends on the data.
    def halve(low: Staged, span: Staged) -> list[Staged]:
        rest = span >> 1
        middle = low + (span - rest)
        probe = take_unchecked(a, middle - 1)
        return [rest > 0, where(precedes(probe, v) if side == "left" else ~precedes(v, probe), middle, low), rest]

    return while_loop(less(0, a.shape[0]), halve, [zeros(v.shape, INDEX), a.shape[0]])[0]


@implements(np.digitize)
def digitize(x: ArrayLike, bins: ArrayLike, right: bool = False) -> Staged:
    bins, edges = strong(bins), as_real(bins)
    as_real(x)
    if bins.ndim != 1:
        raise ValueError("bins must be a vector")
    # The first change decides the direction, and one to or from NaN counts as a fall.
    before, after = edges[:-1], edges[1:]
    first = positions(after.shape[0]).min(where=after != edges[:1], initial=after.shape[0])
    starts_rising = np.all((before < after) | (positions(after.shape[0]) != first))
    rising, falling = starts_rising & ~np.any(after < before), ~starts_rising & ~np.any(after > before)
    require(rising | falling, ValueError, "bins must be monotonically increasing or decreasing")
    found = searchsorted(where(rising, bins, bins[::-1]), x, "left" if right else "right")
    return where(rising, found, bins.shape[0] - found)
