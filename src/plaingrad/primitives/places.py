"""The mutable state of a program being staged. Every write is logged, so that any attempt can be undone."""

from __future__ import annotations

import itertools
import threading
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

from plaingrad.ir import ArrayType, Atom

clock = itertools.count()


class _Journal(threading.local):
    entries: list[tuple[Place, Any]] | None = None


journal = _Journal()


class Place:
    """A variable, an attribute, or the contents of a container or an array."""

    __slots__ = ("born", "value")

    def __init__(self, value: Any) -> None:
        self.value = value
        self.born = next(clock)  # A region must carry the places that it writes and that are older than itself.

    def store(self, value: Any) -> None:
        if journal.entries is not None:
            journal.entries.append((self, self.value))
        self.value = value


@dataclass(frozen=True)
class Stale:
    """The contents of a cell after a write to another that may be the same memory. `causes` made them twins."""

    causes: frozenset[Hashable]


class AliasConflict(BaseException):
    """A stale cell was read: its causes must be staged again, this time tracking which array is which."""

    def __init__(self, causes: frozenset[Hashable]) -> None:
        self.causes = causes


class Cell(Place):
    """The memory of an array: its current value in the graph.

    Where it is unknown or costly to track whether two arrays share memory, each gets a cell and the two are
    *twins*. That is right until one is written and the other is then read, which raises `AliasConflict`.
    """

    __slots__ = ("ordered", "twins", "type", "writeable")

    def __init__(self, atom: Atom, *, ordered: bool = True, writeable: bool = True) -> None:
        super().__init__(atom)
        self.type: ArrayType = atom.type
        self.ordered = ordered  # Whether NumPy would surely lay it out contiguously in C order.
        self.writeable = writeable
        self.twins: dict[Cell, frozenset[Hashable]] = {}

    def load(self) -> Atom:
        if isinstance(self.value, Stale):
            raise AliasConflict(self.value.causes)
        return self.value  # type: ignore[no-any-return]

    def overwrite(self, atom: Atom) -> None:
        self.store(atom)
        for twin, causes in self.twins.items():
            if not isinstance(twin.value, Stale):
                twin.store(Stale(causes))

    def pair(self, other: Cell, causes: frozenset[Hashable]) -> None:
        """Make this cell and `other` twins."""
        if other is not self:
            self.twins[other] = other.twins[self] = causes | self.twins.get(other, frozenset())
