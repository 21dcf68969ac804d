"""The functions of `itertools`, and other iterators."""

# mypy: allow-untyped-defs, allow-untyped-calls, allow-incomplete-defs
from __future__ import annotations

import itertools
from typing import Any

import numpy as np

_ABSENT = object()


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
    return _choose(iterable if isinstance(iterable, range | tuple) else list(iterable), _known(r), 0, (), 1)


def combinations_with_replacement(iterable, r):
    return _choose(iterable if isinstance(iterable, range | tuple) else list(iterable), _known(r), 0, (), 0)


def _known(r):
    """The length of a tuple is needed when compiling. Otherwise the recursion below would have no end."""
    return len((None,) * r) if r > 0 else r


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


def dropwhile(predicate, iterable, /):
    dropping = True
    for item in iterable:
        dropping = dropping and bool(predicate(item))
        if not dropping:
            yield item


def filterfalse(predicate, iterable, /):
    for item in iterable:
        if not (item if predicate is None else predicate(item)):
            yield item


def compress(data, selectors):
    for item, selected in zip(data, selectors):
        if selected:
            yield item


def zip_longest(*iterables, fillvalue=None):
    pools = [list(iterable) for iterable in iterables]
    for i in range(max([len(pool) for pool in pools], default=0)):
        yield tuple([pool[i] if i < len(pool) else fillvalue for pool in pools])


def groupby(iterable, key=None):
    group: list[Any] = []
    label = None
    for item in iterable:
        mine = item if key is None else key(item)
        if len(group) and not label == mine:  # noqa: SIM201
            yield label, iter(group)
            group.clear()  # As in Python, a group does not outlast its turn.
            group = []
        if not len(group):
            label = mine
        group.append(item)
    if len(group):
        yield label, iter(group)
        group.clear()


def advanced(iterator):
    """The items of an object that has `__next__`."""
    while True:
        try:
            item = iterator.__next__()
        except StopIteration:
            return
        yield item


def indexed(sequence):
    """The items of an object that has `__getitem__` and no `__iter__`."""
    for i in itertools.count():
        try:
            item = sequence[i]
        except IndexError:
            return
        yield item


def stepped(step):
    """The items of a generator that `resumption` has rewritten."""
    while (found := step()) is not None:
        yield found[0]


def zipped(first, *others):
    for item in first:
        items: tuple[Any, ...] = (item,)
        for other in others:
            if (found := next(other, _ABSENT)) is _ABSENT:
                return
            items += (found,)
        yield items


def next_of(iterator, *default):
    if not default:
        return iterator.__next__()
    try:
        return iterator.__next__()
    except StopIteration:
        return default[0]


FUNCTIONS: dict[Any, Any] = {
    itertools.chain: chain, itertools.chain.from_iterable: chain_from, itertools.product: cartesian_product,
    itertools.combinations: combinations, itertools.combinations_with_replacement: combinations_with_replacement,
    itertools.permutations: permutations, itertools.accumulate: accumulate, itertools.pairwise: pairwise,
    itertools.islice: islice, itertools.repeat: repeat, itertools.cycle: cycle, itertools.starmap: starmap,
    itertools.takewhile: takewhile, itertools.dropwhile: dropwhile, itertools.filterfalse: filterfalse,
    itertools.compress: compress, itertools.zip_longest: zip_longest, np.ndindex: ndindex, np.ndenumerate: ndenumerate,
    itertools.groupby: groupby,
}  # fmt: skip
