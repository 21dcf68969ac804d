"""Serial numbers of arrays, by which an epilogue tells that two copies stand for one array.

before:  for i in range(n): x = 2 * x;  xs.append(x)
after:   for i in range(n): count += 1;  x = 2 * x;  x_serial = (count, 1);  xs.append(x);  serials.append(x_serial)

A number pairs the place in the program that has made the array with the count of that place's loop. Joins and lists
carry it with the copy. Nothing is numbered until an epilogue has asked for that.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from plaingrad.frontend.state.hints import Decision, Hint
from plaingrad.frontend.state.session import session
from plaingrad.frontend.values.objects import EXTERNAL, Poison
from plaingrad.ir.graph import clock
from plaingrad.primitives.elementwise import add
from plaingrad.staging.errors import Unsupported
from plaingrad.staging.places import Cell, Place
from plaingrad.staging.staged import Array, Staged, lift

KEEP_SERIALS = Hint(Decision.EXACT, "which arrays are one")
MOST_CELLS = 2**16
UNNUMBERED = Poison("it is not known which array this is", frozenset())


@dataclass
class _Numbering:
    counts: dict[Hashable, Place] = field(default_factory=dict)  # By the position of the loop.
    bodies: list[tuple[range, Staged]] = field(default_factory=list)  # When each was staged, and its count.
    cells: dict[Cell, int] = field(default_factory=dict)


def are_kept() -> bool:
    return session().hints.has(*KEEP_SERIALS)


@contextmanager
def iteration(position: Hashable) -> Iterator[None]:
    """The block stages the body of a loop or of a recursive function."""
    if not are_kept() or session().stack.is_transformed:
        yield
        return
    numbering = session().part(_Numbering)
    counter = numbering.counts.setdefault(position, Place(np.int64(0)))
    counter.created_at = EXTERNAL  # So every loop around it carries it on.
    counter.store(count := lift(add(counter.value, MOST_CELLS)))
    start, index = next(clock), len(numbering.bodies)
    numbering.bodies.append((range(start, 2**62), count))
    try:
        yield
    finally:
        numbering.bodies[index] = range(start, next(clock)), count


def lost(arrays: Iterable[Array], join: Hint) -> Poison | None:
    """Why a copy of one of these arrays has no number. The causes are the joins that have made an array of a view."""
    found = [Poison(UNNUMBERED.reason, frozenset([join])) if each.steps else _carried(each.cell) for each in arrays]
    causes = [each.causes for each in found if isinstance(each, Poison)]
    return Poison(UNNUMBERED.reason, frozenset().union(*causes)) if causes else None


def _carried(cell: Cell) -> Any:
    return UNNUMBERED if are_kept() and (cell.origin is not None or session().stack.is_transformed) else cell.serial


def serial_of(array: Array) -> Staged | None:
    """None for a view, and for whatever may be one."""
    if not are_kept() or array.steps or isinstance(carried := _carried(cell := array.cell), Poison):
        return None
    if carried is not None:
        return lift(carried)
    numbering = session().part(_Numbering)
    if (number := numbering.cells.setdefault(cell, len(numbering.cells) + 1)) >= MOST_CELLS:
        raise Unsupported(f"more than {MOST_CELLS} arrays have to be told apart")
    return lift(
        add(next((count for times, count in reversed(numbering.bodies) if cell.created_at in times), 0), number)
    )
