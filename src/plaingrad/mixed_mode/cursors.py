"""Random access to a running `for` loop: compiled code takes over at the present item, and Python goes on after it."""

from __future__ import annotations

import functools
import itertools
import sys
from typing import Any, cast

import numpy as np

from plaingrad.backends.guard_program import Op
from plaingrad.frontend.capture.captures import captured
from plaingrad.frontend.capture.guards import Source
from plaingrad.frontend.operations.for_each import Items, as_items, python_int
from plaingrad.primitives.elementwise import add, multiply, subtract
from plaingrad.primitives.ufuncs import maximum, minimum
from plaingrad.staging.errors import Unsupported
from plaingrad.staging.staged import Int

_SEQUENCES = (range, list, tuple, np.ndarray)
_ITERATORS: tuple[type, ...] = (type(iter(range(0))), type(iter([])), type(iter(())), type(iter(np.zeros(0))))

# The present item and the later ones: a start, a step and a count; a sequence and an index; or a list, for a zip.
Rest = tuple[int, int, int] | tuple[Any, int] | list["Rest"]


class Cursor:
    """Python's own iterator over sequences, or over a `zip` of such. It raises `TypeError` for any other."""

    def __init__(self, iterator: Any) -> None:
        if type(iterator) not in (zip, *_ITERATORS):
            raise TypeError
        self.iterator, sources = iterator, iterator.__reduce__()[1]
        self.parts = [Cursor(source) for source in sources] if type(iterator) is zip else None
        self.sequence = sources[0] if sources else ()
        self.leaves: list[Any] = [leaf for part in self.parts for leaf in part.leaves] if self.parts else [iterator]
        if type(self.sequence) not in _SEQUENCES and not self.parts:
            raise TypeError

    @staticmethod
    def over(iterable: Any) -> Cursor | None:
        """Only the loop may hold it. An `enumerate` cannot be moved on, so a `zip` stands in for one."""
        if type(iterable) is enumerate:
            inner, first = cast(Any, iterable).__reduce__()[1]
            iterable = zip(range(first, sys.maxsize), inner)
        try:
            return Cursor(iter(iterable) if type(iterable) in _SEQUENCES else iterable)
        except TypeError:
            return None

    def rest(self) -> Rest:
        if self.parts:
            return [part.rest() for part in self.parts]
        count, sequence = self.iterator.__length_hint__() + 1, self.sequence
        if type(sequence) is range:
            return sequence[-count], sequence.step, count
        return sequence, len(sequence) - count

    def skip(self, count: int) -> None:
        for leaf in self.leaves:  # From Python 3.12, that of a range reports no position, and is moved by a difference.
            leaf.__setstate__((leaf.__reduce__()[2] or 0) + count)


def unshared(iterable: Any) -> Any:
    """Hides from `Cursor` an iterator that others may hold, who would find it too far back after an exception."""
    return itertools.chain(iterable) if type(iterable) in (zip, enumerate, *_ITERATORS) else iterable


def stage_rest(source: Source, rest: Rest) -> Items:
    captures = captured()
    captures.guards.require(source, Op.HAS_TYPE, type(rest))
    captures.guards.require(source, Op.HAS_LENGTH, len(rest))
    sources = [captures.guards.item(source, n, "what the loop goes over") for n in range(len(rest))]
    if isinstance(rest, list):
        parts = list(map(stage_rest, sources, rest))
        length = functools.reduce(lambda a, b: python_int(minimum(a, b)), (cast(Int, part.length) for part in parts))
        return Items(length, lambda i: tuple(part.item(i) for part in parts))
    values = [
        cast(Int, captures.take(*pair, steady=(n, len(rest)) == (1, 3))) for n, pair in enumerate(zip(sources, rest))
    ]
    if len(values) == 3:
        first, step, count = values
        return Items(python_int(maximum(count, 0)), lambda i: python_int(add(first, multiply(step, i))))
    if (items := as_items(values[0])) is None or items.unrolled:
        raise Unsupported("it iterates over a Python object")
    length = python_int(maximum(subtract(cast(Int, items.length), values[1]), 0))
    return Items(length, lambda i: items.item(python_int(add(values[1], i))), finish=items.finish)
