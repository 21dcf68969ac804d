"""The mutable state of a program being staged. Every write is logged, so that any attempt can be undone."""

from __future__ import annotations

import threading
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

from plaingrad.ir import ArrayType, Atom
from plaingrad.ir.graph import clock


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
    """The contents of a place after a write to another that may be the same memory. `causes` made them twins."""

    causes: frozenset[Hashable]


class AliasConflict(BaseException):
    """A stale place was read: its causes must be staged again, this time tracking which array is which."""

    def __init__(self, causes: frozenset[Hashable]) -> None:
        self.causes = causes


class Shared(Place):
    """The contents of something that several names may refer to.

    Where it is unknown or costly to track whether two of these are one, they are *twins*. That is right until
    one is written and the other is then read, which raises `AliasConflict`.
    """

    __slots__ = ("is_touched", "twins")

    def __init__(self, value: Any) -> None:
        super().__init__(value)
        self.is_touched = False  # Whether any path may write it, even one that never returns. No undo resets it.
        self.twins: dict[Shared, frozenset[Hashable]] = {}

    def load(self) -> Any:
        if isinstance(self.value, Stale):
            raise AliasConflict(self.value.causes)
        return self.value

    def overwrite(self, value: Any) -> None:
        self.store(value)
        self.is_touched = True
        for twin, causes in self.twins.items():
            if not isinstance(twin.value, Stale):
                twin.store(Stale(causes))

    def pair(self, other: Shared, causes: frozenset[Hashable]) -> None:
        """Make this and `other` twins."""
        if other is not self:
            self.twins[other] = other.twins[self] = causes | self.twins.get(other, frozenset())

    def pair_with_kin(self, other: Shared, cause: Hashable) -> None:
        """Make this a twin of `other`, and of all its twins."""
        for kin, causes in [(other, frozenset[Hashable]()), *other.twins.items()]:
            self.pair(kin, causes | {cause})


class Cell(Shared):
    """The memory of an array: its current value in the graph."""

    __slots__ = ("is_swapped", "ordered", "origin", "source", "type", "writeable")

    def __init__(self, atom: Atom, *, ordered: bool = True, writeable: bool = True) -> None:
        super().__init__(atom)
        self.type: ArrayType = atom.type
        self.ordered = ordered  # Whether NumPy would surely lay it out contiguously in C order.
        self.writeable = writeable
        self.source: Any = None  # Where it has come from, if on some paths it is an array from outside.
        self.is_swapped = False  # Whether it stands for an argument in the other byte order.
        self.origin: Any = None  # A `views.Origin`, for some twins.
