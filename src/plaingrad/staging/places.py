"""The undo log of staging: the mutable state of the program, with each write logged so any attempt can be undone."""

from __future__ import annotations

import threading
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

from plaingrad.ir import ArrayType, Atom
from plaingrad.ir.graph import clock
from plaingrad.staging.axis_order import C_ORDER


class _Journal(threading.local):
    entries: list[tuple[Place, Any]] | None = None


journal = _Journal()


class Place:
    """A variable, an attribute, or the contents of a container or an array."""

    __slots__ = ("created_at", "value")

    def __init__(self, value: Any) -> None:
        self.value = value
        self.created_at = next(clock)  # A region must carry the places that it writes and that are older than itself.

    def store(self, value: Any) -> None:
        if journal.entries is not None:
            journal.entries.append((self, self.value))
        self.value = value


@dataclass(frozen=True)
class Clobbered:
    """The contents of a place after a write to another that may be the same memory. `causes` say why it may."""

    causes: frozenset[Hashable]


class AliasConflict(BaseException):
    """A clobbered place was read: its causes must be staged again, this time tracking which array is which."""

    def __init__(self, causes: frozenset[Hashable]) -> None:
        self.causes = causes


class Shared(Place):
    """The contents of something that several names may refer to.

    Where it is unknown or costly to track whether two of these are one, they *may alias*. That is right until
    one is written and the other is then read, which raises `AliasConflict`.
    """

    __slots__ = ("is_touched", "may_alias")

    def __init__(self, value: Any) -> None:
        super().__init__(value)
        self.is_touched = False  # Whether any path may write it, even one that never returns. No undo resets it.
        self.may_alias: dict[Shared, frozenset[Hashable]] = {}

    def load(self) -> Any:
        if isinstance(self.value, Clobbered):
            raise AliasConflict(self.value.causes)
        return self.value

    def overwrite(self, value: Any) -> None:
        self.store(value)
        self.is_touched = True
        for alias, causes in self.may_alias.items():
            if not isinstance(alias.value, Clobbered):
                alias.store(Clobbered(causes))

    def pair(self, other: Shared, causes: frozenset[Hashable]) -> None:
        """Record that this and `other` may alias."""
        if other is not self:
            known = self.may_alias.get(other)
            self.may_alias[other] = other.may_alias[self] = causes if known is None else causes | known

    def pair_transitively(self, other: Shared, *reasons: Hashable) -> None:
        """Record that this may alias `other`, and all that `other` may."""
        self.pair(other, added := frozenset(reasons))
        for alias, causes in list(other.may_alias.items()):
            self.pair(alias, causes if added <= causes else causes | added)


class Cell(Shared):
    """The memory of an array: its current value in the graph."""

    __slots__ = ("backing", "is_replaced", "is_swapped", "order", "origin", "serial", "source", "type", "writeable")

    def __init__(self, atom: Atom, *, order: Any = C_ORDER, writeable: bool = True) -> None:
        super().__init__(atom)
        self.type: ArrayType = atom.type
        self.order = order  # An `AxisOrder`, or the frontend's variant of several.
        self.writeable = writeable
        self.source: Any = None  # Where it has come from, if on some paths it is an array from outside.
        self.is_replaced = False  # Whether any path assigns all of it at once. No undo resets it.
        self.is_swapped = False  # Whether it stands for an argument in the other byte order.
        self.origin: Any = None  # A `views.Origin`, for some copies that may be views.
        self.serial: Any = None  # For a copy, the frontend's number of the array that it stands for.
        self.backing: Place | None = None  # It holds the array that Python has for this memory, if there is one.

    def back_with(self, array: Any) -> None:
        if self.backing is None:
            self.backing = Place(None)
            self.backing.created_at = self.created_at
        self.backing.store(array)
