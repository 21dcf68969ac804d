"""Wavefront vectorisation (loop skewing): fill several rows of a table at once, although each needs the one above.

    before:  for i in range(n): for j in range(m): t[i, j] = f(t[i - 1, j], t[i, j - 1])
    after:   for i in range(0, n, lanes): for j in range(m + lag * (lanes - 1)): lane k fills t[i + k, j - lag * k]

A dynamic program is one long chain of dependent elements. Along such a slanted front, there are several at a time.
This module finds the lag, and `widen` emits the loop.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from plaingrad.backends.cpu.vectorize.access_analysis import Indices, updates_and_accesses
from plaingrad.ir import Atom, Node
from plaingrad.primitives.control import For
from plaingrad.primitives.indexing import Read, Write

_MOST_LAG = 4


@dataclass(frozen=True)
class Wavefront:
    row: Node  # The inner loop.
    lag: int  # How many of its iterations each lane stays behind the one before.
    is_repeatable: bool  # Whether filling some rows again gives the same: an element is read only after its one write.


def find_wavefront(tables: Sequence[Sequence[Node]], indices: Indices) -> Wavefront | None:
    """`tables` has the accesses to each array in which iterations may meet."""
    rows = [node for node in indices.body.nodes if isinstance(node.primitive, For)]
    if len(rows) != 1 or rows[0].inputs[0] in indices.inner:
        return None
    lag, is_repeatable = 0, True
    for update, other in (pair for accesses in tables for pair in updates_and_accesses(accesses)):
        distance = _distance(update, other, indices, rows[0].regions[0].params[0])
        follows = isinstance(other.primitive, Read) and distance is not None and distance > (0, 0)
        is_repeatable &= isinstance(update.primitive, Write) and (follows or other is update)
        if indices.are_apart(update, other):
            continue
        if distance is None:
            return None
        down, across = max(distance, (-distance[0], -distance[1]))
        lag = max(lag, -across // down + 1 if down else 0)
    return Wavefront(rows[0], lag, is_repeatable) if 0 < lag <= _MOST_LAG else None


def _distance(first: Node, second: Node, indices: Indices, column: Atom) -> tuple[int, int] | None:
    """How many rows and columns after the first access the second one reaches the same element, if that is fixed."""
    found: dict[Atom, int] = {}
    for a, b in zip(indices.spans(first), indices.spans(second)):
        moving = indices.inner.intersection(a.low.terms)
        is_point = all(not (gap := span.high - span.low).terms and not gap.constant for span in (a, b))
        if is_point and a.low.terms == b.low.terms and len(moving) == 1:
            (counter,) = moving
            if abs(step := a.low.terms[counter]) == 1:
                found[counter] = (a.low.constant - b.low.constant) * step
    return (found[indices.counter], found[column]) if found.keys() >= {indices.counter, column} else None
