"""`np.unique`, `isin` and the set operations, by sorting."""

from __future__ import annotations

import functools
import operator
from typing import Any

import numpy as np

from plaingrad.ir import BOOL, INDEX
from plaingrad.library.numpy.core.masks import flatnonzero
from plaingrad.library.numpy.core.ordering import in_order, sorting_order
from plaingrad.library.numpy.core.sorting import order_by_rows, searchsorted
from plaingrad.library.support import versions
from plaingrad.library.support.arguments import only
from plaingrad.library.support.axes import flat, read_axis, take_unchecked
from plaingrad.library.support.operands import as_array, promoted, strong
from plaingrad.library.support.results import Results
from plaingrad.primitives.control import cond
from plaingrad.primitives.elementwise import less
from plaingrad.primitives.indexing import Scatter
from plaingrad.primitives.promotion import convert
from plaingrad.primitives.shapes import broadcast, element_count, empty, reshape, zeros
from plaingrad.staging.errors import Unsupported
from plaingrad.staging.hooks import implements
from plaingrad.staging.staged import ArrayLike, Staged

_FEW = 16  # Comparing with this many elements is quicker than searching them.


def _starts_a_run(ordered: Staged, equal_nan: bool) -> Staged:
    """Whether each item along the first axis differs from the one before."""
    starts = broadcast(np.True_, ordered.shape[:1])
    before, after = ordered[:-1], ordered[1:]
    differs = (after != before) & (before == before) if equal_nan else after != before
    starts[1:] = differs.any(tuple(range(1, ordered.ndim)))
    return starts


@implements(np.unique)
def unique(
    ar: ArrayLike,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: int | None = None,
    *,
    equal_nan: bool = True,
    sorted: bool = True,
) -> Results:
    ar = strong(ar)
    if not sorted and ar.dtype.kind not in "bf":
        raise Unsupported("the order in which NumPy's hash table leaves the values is not compiled")
    if axis is None or (read_axis(axis, ar.ndim) == 0 and ar.ndim == 1):
        values, shape = flat(ar), ar.shape
        order = sorting_order(values, stable=bool(return_index)) if return_index or return_inverse else None
        ordered = in_order(values) if order is None else take_unchecked(values, order)
        starts = _starts_a_run(ordered, equal_nan)
    else:
        values = np.moveaxis(ar, read_axis(axis, ar.ndim), 0)
        shape = values.shape[:1]
        order = order_by_rows(reshape(values, (*shape, element_count(values.shape[1:]))).T[::-1])
        ordered = take_unchecked(values, order)
        starts = _starts_a_run(ordered, equal_nan=False)
    firsts = flatnonzero(starts)
    results = [np.moveaxis(take_unchecked(ordered, firsts), 0, 0 if axis is None else axis)]
    if order is not None and return_index:
        results.append(take_unchecked(order, firsts))
    if order is not None and return_inverse:
        results.append(as_array(reshape(Scatter()(empty(starts.shape, INDEX), starts.cumsum() - 1, order), shape)))
    if return_counts:
        results.append(reshape(np.diff(firsts, append=values.shape[0]), firsts.shape))
    return tuple(results) if len(results) > 1 else results[0]


def _as_named_tuple(original: Any, options: dict[str, Any], x: ArrayLike, /) -> object:
    return type(original(np.zeros(0)))(*unique(x, equal_nan=False, **options))


for _original, _options in [
    (np.unique_counts, {"return_counts": True}),
    (np.unique_inverse, {"return_inverse": True}),
    (np.unique_all, {"return_index": True, "return_inverse": True, "return_counts": True}),
]:
    implements(_original)(functools.partial(_as_named_tuple, _original, _options))
implements(np.unique_values)(lambda x, /: unique(x, equal_nan=False, sorted=versions.UNIQUE_VALUES_ARE_SORTED))


@implements(np.isin)
def isin(
    element: ArrayLike, test_elements: ArrayLike, assume_unique: bool = False, invert: bool = False, *, kind: Any = None
) -> Staged:
    """`assume_unique` and `kind` ask only for speed."""
    x, members = strong(element), strong(test_elements)
    if {x.dtype.kind, members.dtype.kind} == {"i", "u"} and np.result_type(x.dtype, members.dtype).kind == "f":
        # Their common dtype would round them. They can be equal only in the range that both hold.
        signed = convert(x, INDEX)
        found = isin(signed, convert(members, INDEX), kind=kind) & (signed >= 0)
        return as_array(~found if invert else found)
    x, members = promoted(x, members)
    only("kind", kind, None, "sort", *(["table"] if x.dtype.kind in "biu" else []))
    members = flat(members)
    count = members.shape[0]

    def search() -> list[Staged]:
        ordered = in_order(members)
        return [take_unchecked(ordered, searchsorted(ordered[:-1], x)) == x]

    if isinstance(count, int) and count <= _FEW:
        found = functools.reduce(operator.or_, [x == member for member in members], zeros(x.shape, BOOL))
    else:
        (found,) = cond(less(0, count), search, lambda: [zeros(x.shape, BOOL)])
    return as_array(~found if invert else found)


def _distinct(ar: ArrayLike, assume_unique: bool) -> Staged:
    return flat(strong(ar)) if assume_unique else strong(unique(ar))


@implements(np.union1d)
def union1d(ar1: ArrayLike, ar2: ArrayLike) -> Results:
    return unique(np.concatenate([strong(ar1), strong(ar2)], axis=None))


@implements(np.intersect1d)
def intersect1d(ar1: ArrayLike, ar2: ArrayLike, assume_unique: bool = False, return_indices: bool = False) -> Results:
    if not return_indices:
        both = in_order(np.concatenate([_distinct(ar1, assume_unique), _distinct(ar2, assume_unique)]))
        return both[:-1][both[1:] == both[:-1]]
    (left, left_places), (right, right_places) = unique(ar1, return_index=True), unique(ar2, return_index=True)
    both, places = np.concatenate([left, right]), np.concatenate([left_places, right_places])
    order = sorting_order(both, stable=True)
    pairs = flatnonzero(both[order[1:]] == both[order[:-1]])
    return both[order[pairs]], places[order[pairs]], places[order[pairs + 1]]


@implements(np.setdiff1d)
def setdiff1d(ar1: ArrayLike, ar2: ArrayLike, assume_unique: bool = False) -> Staged:
    values = _distinct(ar1, assume_unique)
    return values[isin(values, ar2, invert=True)]


@implements(np.setxor1d)
def setxor1d(ar1: ArrayLike, ar2: ArrayLike, assume_unique: bool = False) -> Staged:
    both = in_order(np.concatenate([_distinct(ar1, assume_unique), _distinct(ar2, assume_unique)]))
    return both[_starts_a_run(both, False) & _starts_a_run(both[::-1], False)[::-1]]
