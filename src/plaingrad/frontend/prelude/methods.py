"""The operators and methods of containers that do more than move items about."""

# mypy: allow-untyped-defs, allow-untyped-calls, allow-incomplete-defs
from __future__ import annotations

import collections
from collections import OrderedDict, defaultdict, deque
from typing import Any

from plaingrad.frontend.values.callables import takes_staged_values


@takes_staged_values
def is_same(a, b):
    """Containers test this before they compare. It matters only for arrays and NaN, and the frontend knows which."""
    return a is b


def contains(collection, wanted):
    for item in collection:  # noqa: SIM110
        if is_same(item, wanted) or item == wanted:
            return True
    return False


def compare(relation, left, right):
    for a, b in zip(left, right):
        if not is_same(a, b) and a != b:
            return bool(relation(a, b))
    return relation(len(left), len(right))


def joined(left, right):
    items = left[:]
    extend(items, right)
    return items


def repeated(items, times):
    result = items[:0]
    for _ in range(times):
        extend(result, items)
    return result


def extend(items, more, /):
    for item in list(more):
        list.append(items, item)


def index(items, wanted, /):
    for i, item in enumerate(items):
        if is_same(item, wanted) or item == wanted:
            return i
    raise ValueError("the value is not in the sequence")


def count(items, wanted, /):
    return sum(1 if is_same(item, wanted) or item == wanted else 0 for item in items)


def remove(items, wanted, /):
    del items[items.index(wanted)]


def _pairs(other):
    if isinstance(other, dict) and type(other).__iter__ is dict.__iter__:
        return dict.items(other)
    return [(key, other[key]) for key in other.keys()] if hasattr(type(other), "keys") else list(other)  # noqa: SIM118


def equal_entries(left, right):
    if len(left) != len(right) or not all(key in right for key in left):
        return False
    return all(is_same(item, right[key]) or item == right[key] for key, item in left.items())


def update(entries, other=(), /, **more):
    for key, value in _pairs(other):
        entries[key] = value
    for key, value in more.items():
        entries[key] = value


def sort(items, /, *, key=None, reverse=False):
    items[:] = sorted(items, key=key, reverse=reverse)


def rows_as_lists(array):
    return [row.tolist() for row in array]


def filled(entries, other=(), /, **more):
    update(entries, other, **more)
    return entries


def from_keys(keys, value=None, /):
    return {key: value for key in keys}  # noqa: C420


def get(entries, key, default=None, /):
    return entries[key] if key in entries else default  # noqa: SIM401


def move_to_end(entries, key):
    entries[key] = entries.pop(key)


def item_or_missing(entries, key, /):
    return dict.get(entries, key) if dict.__contains__(entries, key) else type(entries).__missing__(entries, key)


def count_elements(counts, items, /):
    for item in items:
        counts[item] = counts.get(item, 0) + 1


def default_item(entries, key):
    if entries.default_factory is None:
        raise KeyError(key)
    entries[key] = item = entries.default_factory()
    return item


# These serve where the position or the length is a runtime value.


def splice(items, start, stop, new):
    head = len(items[:start]) if start is not None else 0
    items[:] = items[:head] + list(new) + items[head + len(items[start:stop]) :]


def insert(items, position, item, /):
    splice(items, position, position, [item])


def pop(items, position=-1, /):
    item = items[position]
    if position == 0:
        items[:] = items[1:]
    else:
        items[:] = items[:position] + items[position:][1:]
    return item


def reverse(items, /):
    items[:] = items[::-1]


def clear(items, /):
    items[:] = items[:0]


def append_bounded(items, item, /):
    list.append(items, item)
    if items.maxlen is not None and len(items) > items.maxlen:
        list.pop(items, 0)


def append_left(items, item, /):
    list.insert(items, 0, item)
    if items.maxlen is not None and len(items) > items.maxlen:
        list.pop(items)


def extend_bounded(items, more, /):
    for item in list(more):
        items.append(item)


def rotate(items, steps=1, /):
    if len(items):
        items[:] = items[-steps % len(items) :] + items[: -steps % len(items)]


FUNCTIONS: dict[Any, Any] = {dict: lambda *args, **more: filled({}, *args, **more), dict.fromkeys: from_keys}
FUNCTIONS[vars(collections)["_count_elements"]] = count_elements

METHODS: dict[tuple[type, str], Any] = {
    (list, "extend"): extend, (list, "index"): index, (list, "count"): count, (list, "remove"): remove,
    (list, "sort"): sort, (tuple, "index"): index, (tuple, "count"): count, (dict, "update"): update,
    (dict, "get"): get, (OrderedDict, "move_to_end"): move_to_end, (defaultdict, "__missing__"): default_item,
    (deque, "append"): append_bounded, (deque, "appendleft"): append_left, (deque, "extend"): extend_bounded,
    (deque, "popleft"): lambda items: list.pop(items, 0), (deque, "rotate"): rotate,
}  # fmt: skip

AT_RUN_TIME: dict[str, Any] = {"insert": insert, "pop": pop, "reverse": reverse, "clear": clear}
