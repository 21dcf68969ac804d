"""Arrays as sets."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from plaingrad.ir import BOOL, INDEX
from plaingrad.library.arguments import as_array, only, promoted, strong
from plaingrad.library.masks import flat, flatnonzero
from plaingrad.library.ordering import in_order, sorting_order
from plaingrad.library.sorting import searchsorted, take_unchecked
from plaingrad.primitives.control import cond
from plaingrad.primitives.elementwise import less
from plaingrad.primitives.hooks import implements
from plaingrad.primitives.indexing import Scatter
from plaingrad.primitives.shapes import broadcast, empty, reshape, zeros
from plaingrad.primitives.staged import Value

_FEW = 16  # Comparing with this many elements is quicker than searching them.


def _starts_a_run(ordered: Value, equal_nan: bool) -> Value:
    starts = broadcast(np.True_, ordered.shape)
    before, after = ordered[:-1], ordered[1:]
    starts[1:] = (after != before) & (before == before) if equal_nan else after != before
    return starts


@implements(np.unique)
def unique(
    ar: Value,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: int | None = None,
    *,
    equal_nan: bool = True,
) -> Value:
    ar = strong(ar)
    only("axis", axis, None, *([0, -1] if ar.ndim == 1 else []))
    values = flat(ar)
    order = sorting_order(values, stable=True) if return_index or return_inverse else None
    ordered = in_order(values) if order is None else take_unchecked(values, order)
    starts = _starts_a_run(ordered, equal_nan)
    firsts = flatnonzero(starts)
    results = [take_unchecked(ordered, firsts)]
    if return_index:
        results.append(take_unchecked(order, firsts))
    if return_inverse:
        results.append(as_array(reshape(Scatter()(empty(values.shape, INDEX), starts.cumsum() - 1, order), ar.shape)))
    if return_counts:
        results.append(reshape(np.diff(firsts, append=values.shape[0]), firsts.shape))
    return tuple(results) if len(results) > 1 else results[0]


def _as_named_tuple(original: Any, options: dict[str, Any], x: Value, /) -> Value:
    return type(original(np.zeros(0)))(*unique(x, equal_nan=False, **options))


for _original, _options in [
    (np.unique_counts, {"return_counts": True}),
    (np.unique_inverse, {"return_inverse": True}),
    (np.unique_all, {"return_index": True, "return_inverse": True, "return_counts": True}),
]:
    implements(_original)(functools.partial(_as_named_tuple, _original, _options))
implements(np.unique_values)(lambda x, /: unique(x, equal_nan=False))


@implements(np.isin)
def isin(element: Value, test_elements: Value, assume_unique: bool = False, invert: bool = False) -> Value:
    """`assume_unique` asks only for speed."""
    x, members = promoted(element, test_elements)
    members = flat(members)
    count = members.shape[0]

    def search() -> list[Value]:
        ordered = in_order(members)
        return [take_unchecked(ordered, searchsorted(ordered[:-1], x)) == x]

    if isinstance(count, int) and count <= _FEW:
        found = functools.reduce(np.logical_or, [x == member for member in members], zeros(x.shape, BOOL))
    else:
        (found,) = cond(less(0, count), search, lambda: [zeros(x.shape, BOOL)])
    return as_array(~found if invert else found)


def _distinct(ar: Value, assume_unique: bool) -> Value:
    return flat(strong(ar)) if assume_unique else unique(ar)


@implements(np.union1d)
def union1d(ar1: Value, ar2: Value) -> Value:
    return unique(np.concatenate([strong(ar1), strong(ar2)], axis=None))


@implements(np.intersect1d)
def intersect1d(ar1: Value, ar2: Value, assume_unique: bool = False) -> Value:
    both = in_order(np.concatenate([_distinct(ar1, assume_unique), _distinct(ar2, assume_unique)]))
    return both[:-1][both[1:] == both[:-1]]


@implements(np.setdiff1d)
def setdiff1d(ar1: Value, ar2: Value, assume_unique: bool = False) -> Value:
    values = _distinct(ar1, assume_unique)
    return values[isin(values, ar2, invert=True)]


@implements(np.setxor1d)
def setxor1d(ar1: Value, ar2: Value, assume_unique: bool = False) -> Value:
    both = in_order(np.concatenate([_distinct(ar1, assume_unique), _distinct(ar2, assume_unique)]))
    return both[_starts_a_run(both, False) & _starts_a_run(both[::-1], False)[::-1]]
