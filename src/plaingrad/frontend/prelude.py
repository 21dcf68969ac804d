"""Builtins and container methods, in Python that the frontend compiles like any other."""

# mypy: allow-untyped-defs, allow-untyped-calls, allow-incomplete-defs
from __future__ import annotations

import dataclasses
import functools
import itertools
import math
from typing import Any

import numpy as np

_ABSENT = object()


def run(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Stage a call of one of these functions."""
    from plaingrad.frontend import calls, natives

    return calls.invoke(natives.adopt(function), args, kwargs)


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
    return [items[i] for i in (order[::-1] if reverse else order)]


def sorting_order(keys):
    """The positions that sort the keys. The frontend finds them at once if they are static."""
    return stable_order(keys)


sorting_order.takes_staged_values = True  # type: ignore[attr-defined]


def stable_order(keys):
    if isinstance(keys[0], tuple | list) if len(keys) else False:
        order = np.arange(len(keys))
        for column in reversed(range(len(keys[0]))):
            order = order[np.argsort(np.array([key[column] for key in keys])[order], kind="stable")]
        return order
    return np.argsort(np.array(keys), kind="stable")


def sort(items, /, *, key=None, reverse=False):
    for i, item in enumerate(sorted(items, key=key, reverse=reverse)):
        items[i] = item


def chain(*iterables):
    for iterable in iterables:
        yield from iterable


def chain_from(iterables, /):
    for iterable in iterables:
        yield from iterable


def cartesian_product(*iterables, repeat=1):
    return _nest([pool if isinstance(pool, range | tuple) else list(pool) for pool in iterables] * repeat, ())


def _nest(pools, chosen):
    if len(chosen) == len(pools):
        yield chosen
    else:
        for item in pools[len(chosen)]:
            yield from _nest(pools, (*chosen, item))


def combinations(iterable, r):
    return _choose(iterable if isinstance(iterable, range | tuple) else list(iterable), r, 0, (), 1)


def combinations_with_replacement(iterable, r):
    return _choose(iterable if isinstance(iterable, range | tuple) else list(iterable), r, 0, (), 0)


def _choose(pool, r, first, chosen, gap):
    if len(chosen) == r:
        yield chosen
    else:
        for i in range(first, len(pool)):
            yield from _choose(pool, r, i + gap, (*chosen, pool[i]), gap)


def permutations(iterable, r=None):
    pool = list(iterable)
    for indices in itertools.product(range(len(pool)), repeat=len(pool) if r is None else r):
        if all(indices[a] != indices[b] for a in tuple(range(len(indices))) for b in tuple(range(a))):
            yield tuple([pool[i] for i in indices])


def accumulate(iterable, func=None, *, initial=None):
    total = _ABSENT if initial is None else initial
    if initial is not None:
        yield total
    for item in iterable:
        total = item if total is _ABSENT else total + item if func is None else func(total, item)
        yield total


def pairwise(iterable, /):
    previous = _ABSENT
    for item in iterable:
        if previous is not _ABSENT:
            yield previous, item
        previous = item


def islice(iterable, /, *bounds):
    part = slice(*bounds)
    start, step = part.start or 0, part.step or 1
    if part.stop is None or part.stop > 0:
        for i, item in enumerate(iterable):
            if i >= start and (i - start) % step == 0:
                yield item
            if part.stop is not None and i + 1 >= part.stop:
                return


def repeat(item, times=None):
    for _ in itertools.count() if times is None else range(times):
        yield item


def cycle(iterable, /):
    pool = list(iterable)
    while len(pool):
        yield from pool


def starmap(function, iterable, /):
    for items in iterable:
        yield function(*items)


def takewhile(predicate, iterable, /):
    for item in iterable:
        if not predicate(item):
            return
        yield item


def ndindex(*shape):
    return itertools.product(
        *[range(n) for n in (shape[0] if len(shape) == 1 and isinstance(shape[0], tuple) else shape)]
    )


def ndenumerate(array):
    array = np.asarray(array)
    for index in np.ndindex(array.shape):
        yield index, array[index]


def item_of(index, collection):
    return collection[index]


def contains(collection, wanted):
    for item in collection:  # noqa: SIM110
        if item == wanted:
            return True
    return False


def compare(relation, left, right):
    for a, b in zip(left, right):
        if a != b:
            return bool(relation(a, b))
    return relation(len(left), len(right))


def equal_fields(left, right):
    return all(getattr(left, f.name) == getattr(right, f.name) for f in dataclasses.fields(type(left)) if f.compare)


def replace(instance, /, **changes):
    kept = {f.name: getattr(instance, f.name) for f in dataclasses.fields(type(instance)) if f.init}
    return type(instance)(**(kept | changes))


def joined(left, right):
    items = left.copy()
    items.extend(right)
    return items


def extend(items, more, /):
    for item in list(more):
        items.append(item)


def index(items, wanted, /):
    for i, item in enumerate(items):
        if item == wanted:
            return i
    raise ValueError("the value is not in the sequence")


def count(items, wanted, /):
    return sum(1 if item == wanted else 0 for item in items)


def remove(items, wanted, /):
    del items[items.index(wanted)]


def update(entries, other=(), /, **more):
    for key, value in other.items() if isinstance(other, dict) else list(other):
        entries[key] = value
    for key, value in more.items():
        entries[key] = value


def make_dict(other=(), /, **more):
    entries: dict[Any, Any] = {}
    entries.update(other, **more)
    return entries


FUNCTIONS: dict[Any, Any] = {
    sum: sum_, any: any_, all: all_, max: max_, min: min_, map: map_, filter: filter_, sorted: sorted_,
    dict: make_dict, math.prod: product, functools.reduce: reduce, dataclasses.replace: replace,
    itertools.chain: chain, itertools.chain.from_iterable: chain_from, itertools.product: cartesian_product,
    itertools.combinations: combinations, itertools.combinations_with_replacement: combinations_with_replacement,
    itertools.permutations: permutations, itertools.accumulate: accumulate, itertools.pairwise: pairwise,
    itertools.islice: islice, itertools.repeat: repeat, itertools.cycle: cycle, itertools.starmap: starmap,
    itertools.takewhile: takewhile, np.ndindex: ndindex, np.ndenumerate: ndenumerate,
}  # fmt: skip

METHODS: dict[tuple[type, str], Any] = {
    (list, "extend"): extend, (list, "index"): index, (list, "count"): count, (list, "remove"): remove,
    (list, "sort"): sort, (tuple, "index"): index, (tuple, "count"): count, (dict, "update"): update,
}  # fmt: skip
