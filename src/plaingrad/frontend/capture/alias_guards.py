"""Alias guards: keep what compiled code has copied from outside apart from all other ways to the same memory.

Compiled code works on its own copies of containers, and shows Python only copies of arrays. That is right unless one
side changes something that the other reaches by a second route. Python must then hold it under every name.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator
from types import CellType
from typing import Any

import numpy as np

from plaingrad.backends.guard_program import Op
from plaingrad.frontend.capture.captures import Captures
from plaingrad.frontend.capture.escape_analysis import Exposed
from plaingrad.frontend.capture.guards import Source
from plaingrad.frontend.reflection.plain_classes import contents_of
from plaingrad.frontend.state.session import session
from plaingrad.frontend.structures import tables
from plaingrad.frontend.values.objects import MutableObject
from plaingrad.frontend.values.queries import memory_of
from plaingrad.staging.staged import Array

SECOND_ROUTE = "code that runs in Python reaches it too, and one side changes it"
MOST_SEARCHED = 100_000  # Items of the containers that Python holds.
_SEARCHED = (list, tuple, dict)


def keep_containers_apart(captures: Captures) -> None:
    """Had a changed container been one object with another, that one would have had to see the change."""
    for box in captures.boxes:
        for other in captures.boxes if box.is_touched else ():
            if other.kind is box.kind:
                captures.keep_apart(box, other)
    for value, source, staged in captures.taken.values():
        if isinstance(staged, MutableObject) and (entry := captures.taken.get(id(getattr(value, "__dict__", staged)))):
            if staged.is_touched or (isinstance(entry[2], MutableObject) and entry[2].is_touched):
                session().hints.escape([source.path, entry[1].path], SECOND_ROUTE)


def keep_apart_from_python(captures: Captures) -> None:
    """This call is searched in depth. A later one checks only the objects that Python holds, and not their items."""
    heap = session().heap
    copied = [entry for entry in captures.taken.values() if isinstance(entry[2], MutableObject | Array)]
    written = [(source, value) for value, source, staged in copied if memory_of(staged).is_touched]
    variables = dict(_variables(captures)) if written else {}
    _separate(captures, written, captures.held | variables, MOST_SEARCHED)
    changeable = [(source, value) for value, source, staged in copied if heap.may_change(staged)]
    _separate(captures, changeable, captures.held, MOST_SEARCHED if heap.changes_items else len(captures.held))
    for (value, source, _), (other, held) in itertools.product(copied, (captures.held | variables).items()):
        if type(held) is type(value) and held is not value:
            captures.guards.require(source, Op.IS_NOT, other)


def _variables(captures: Captures) -> Iterator[tuple[Source, Any]]:
    """The globals and closure variables, of arrays and containers, that code in Python may read."""
    for reached, owner in session().part(Exposed).items():
        read = (contents_of, owner) if isinstance(owner, CellType) else (dict.get, owner, reached.key[1])
        if isinstance(value := read[0](*read[1:]), (np.ndarray, *_SEARCHED)) or id(value) in captures.taken:
            if isinstance(owner, dict) or id(owner) in captures.variables:  # Staging makes other cells anew.
                yield captures.guards.call(*read, label="a variable that code in Python reads"), value


def _separate(captures: Captures, copied: list[tuple[Source, Any]], held: dict[Source, Any], most: int) -> None:
    """Search `most` objects, of which the first are those in `held`."""
    if not copied or not held:
        return
    reached = {id(each): each for each in itertools.islice(_reachable(held.values()), most)}
    arrays = [each for each in reached.values() if isinstance(each, np.ndarray)]
    shared = (source for source, value in copied if _overlaps(value, *arrays) or _is_among(value, reached))
    session().hints.escape((source.path for source in shared), SECOND_ROUTE)
    guards, held_arrays = captures.guards, [source for source, value in held.items() if isinstance(value, np.ndarray)]
    for source, value in copied:
        if isinstance(value, np.ndarray) and held_arrays:
            label = f"whether {source.label} shares memory with an array that Python holds"
            guards.require(guards.call(_overlaps, source, *held_arrays, label=label), Op.IS, False)


def _is_among(value: Any, reached: dict[int, Any]) -> bool:
    """A table is copied with its rows."""
    rows = value if (form := tables.form_of(value)) and form.row is list else ()
    return any(id(part) in reached for part in (value, *rows))


def _reachable(roots: Iterable[Any]) -> Iterator[Any]:
    pending, seen = [iter(roots)], set()
    while pending:
        for each in pending.pop():
            yield each
            if isinstance(each, _SEARCHED) and id(each) not in seen:
                seen.add(id(each))
                pending.append(iter(each.values() if isinstance(each, dict) else each))


def _overlaps(mine: Any, *others: Any) -> bool:
    arrays = (other for other in others if isinstance(other, np.ndarray))
    return isinstance(mine, np.ndarray) and any(np.shares_memory(mine, other) for other in arrays)
