"""The builtins that take iterables."""

# mypy: allow-untyped-defs, allow-untyped-calls, allow-incomplete-defs
from __future__ import annotations

import bisect
import functools
import heapq
import math
import operator
from typing import Any

import numpy as np

from plaingrad.frontend.values.callables import takes_staged_values

_ABSENT = object()


def sum_(iterable, /, start=0):
    for item in iterable:
        start = start + item
    return start


def product(iterable, /, *, start=1):
    for item in iterable:
        start = start * item
    return start


def any_(iterable, /):
    for item in iterable:  # noqa: SIM110
        if item:
            return True
    return False


def all_(iterable, /):
    for item in iterable:  # noqa: SIM110
        if not item:
            return False
    return True


def _best(sign, args, key, default):
    best = score = _ABSENT
    for item in args[0] if len(args) == 1 else args:
        rival = item if key is None else key(item)
        if score is _ABSENT or (rival > score if sign > 0 else rival < score):
            best, score = item, rival
    if best is not _ABSENT:
        return best
    if default is _ABSENT:
        raise ValueError("max() or min() of an empty sequence")
    return default


def max_(*args, key=None, default=_ABSENT):
    return _best(1, args, key, default)


def min_(*args, key=None, default=_ABSENT):
    return _best(-1, args, key, default)


def map_(function, /, *iterables):
    for items in zip(*iterables):
        yield function(*items)


def filter_(function, iterable, /):
    for item in iterable:
        if item if function is None else function(item):
            yield item


def reduce(function, iterable, initial=_ABSENT, /):
    for item in iterable:
        initial = item if initial is _ABSENT else function(initial, item)
    if initial is _ABSENT:
        raise TypeError("reduce() of empty iterable with no initial value")
    return initial


def sorted_(iterable, /, *, key=None, reverse=False):
    items = list(iterable)
    if reverse:
        items = items[::-1]
    order = sorting_order(items if key is None else [key(item) for item in items])
    return [pick(items, i) for i in (order[::-1] if reverse else order)]


@takes_staged_values
def sorting_order(keys):
    """The positions that sort the keys. The frontend finds them at once if they are static."""
    return stable_order(keys)


@takes_staged_values
def pick(items, position):
    """`items[position]`. The frontend copies the item if it can, or each sorted item could be any of them."""
    return items[position]


def stable_order(keys):
    if isinstance(keys[0], tuple | list) if len(keys) else False:
        order, doubt = np.arange(len(keys)), False
        for position in reversed(range(len(keys[0]))):
            column = np.array([key[position] for key in keys])
            order, doubt = order[np.argsort(column[order], kind="stable")], doubt or _is_doubtful(column)
    else:
        column = np.array(keys)
        order, doubt = np.argsort(column, kind="stable"), _is_doubtful(column)
    return order_in_python(keys)[: len(order)] if doubt else order


def _is_doubtful(column):
    """Whether a key is NaN, or may be an int that has been rounded among floats."""
    return column.dtype.kind == "f" and np.any((column != column) | (abs(column) >= 2**53) & (abs(column) <= 2.0**64))


@takes_staged_values
def order_in_python(keys):
    """Where some keys are NaN, the order depends on each comparison that Python's own algorithm makes."""
    return sorted(range(len(keys)), key=keys.__getitem__)


def items_of(keys, collection):
    return collection[keys[0]] if len(keys) == 1 else tuple([collection[key] for key in keys])


def attributes_of(paths, instance):
    found = [functools.reduce(getattr, path.split("."), instance) for path in paths]
    return found[0] if len(paths) == 1 else tuple(found)


def place_in_order(goes_before, a, x, lo=0, hi=None, *, key=None):
    """Binary search. `goes_before` tells whether `x` belongs before an item."""
    if lo < 0:
        raise ValueError("lo must be non-negative")
    hi = len(a) if hi is None else hi
    while lo < hi:
        middle = (lo + hi) // 2
        if goes_before(x, a[middle] if key is None else key(a[middle])):
            hi = middle
        else:
            lo = middle + 1
    return lo


def count_distinct(numbers):
    ordered = np.sort(numbers)
    return int(np.sum(ordered[1:] != ordered[:-1])) + min(len(ordered), 1)


def call_method(name, args, kwargs, instance):
    return getattr(instance, name)(*args, **kwargs)


FUNCTIONS: dict[Any, Any] = {
    bisect.bisect_right: lambda *args, **kwargs: place_in_order(operator.lt, *args, **kwargs),
    bisect.bisect_left: lambda *args, **kwargs: place_in_order(lambda x, item: not item < x, *args, **kwargs),
    heapq.nsmallest: lambda n, iterable, key=None: sorted(iterable, key=key)[: max(n, 0)],
    heapq.nlargest: lambda n, iterable, key=None: sorted(iterable, key=key, reverse=True)[: max(n, 0)],
    operator.methodcaller: lambda name, /, *args, **kwargs: functools.partial(call_method, name, args, kwargs),
    sum: sum_, any: any_, all: all_, max: max_, min: min_, map: map_, filter: filter_, sorted: sorted_,
    math.prod: product, functools.reduce: reduce,
    operator.itemgetter: lambda *keys: functools.partial(items_of, keys),
    operator.attrgetter: lambda *paths: functools.partial(attributes_of, paths),
}  # fmt: skip
