"""Sites, the places in a program that need Python."""

from __future__ import annotations

import ast
import enum
from dataclasses import dataclass, field
from typing import Any

from plaingrad.frontend.runtime.result_types import Outcome
from plaingrad.ir import Location


class Changes(enum.IntEnum):
    """What a site may change."""

    NOTHING = 0
    NEW_OBJECTS = 1  # Only what this call has made.
    STREAM = 2  # Only what no other kind of site reads: the output, or a random generator from before the call.
    ANYTHING = 3


@dataclass(eq=False)
class Site:
    """What is known of one place that runs in Python. `reason` is None where that is no fallback, as for `print`."""

    location: Location
    reason: str | None
    position: Any = None
    outcomes: list[Outcome] = field(default_factory=list)
    written: set[int] = field(default_factory=set)  # The arrays, in the order that they are passed, that it writes.
    kept: set[int] = field(default_factory=set)  # Those to which it keeps a reference.
    reaches_kept: bool = False  # Whether it might write to an array that Python has kept from before.
    writes_kept: bool = False  # Whether it does.
    changes: Changes = Changes.ANYTHING
    sharing: tuple[int, ...] = ()  # For each array, the first that is of the same cell, or -1 if Python has made it.
    predecessor: Site | None = None  # The site at the same place that got its arrays in another way.
    is_outlined: bool = False  # Whether it runs all the source at its position, and not only the last operation.
    is_exposed: bool = False  # Whether Python has seen a differentiated value by the time that it runs.
    reentries: set[Any] = field(default_factory=set)  # The insides of the recursive calls that lead to it again.

    @property
    def repeatable(self) -> bool:
        return self.changes <= Changes.NEW_OBJECTS

    @property
    def file(self) -> str:
        return self.location.file

    @property
    def line(self) -> int:
        return self.location.line

    def contains(self, other: Site) -> bool:
        """Whether the code of the other is part of this site's source, or of what that calls."""
        return (self.is_outlined or other.repeatable or not self.repeatable) and self._spans(other.position)

    def may_run(self, other: Site) -> bool:
        """Whether Python, at this site, may itself do what the other does."""
        if self.repeatable or self is other or self.position is None:
            return False
        places, depth = (other.position, *other.reentries), len(self.position)
        if self.is_outlined:
            return any(map(self._spans, places))
        return any(len(place) > depth and place[:depth] == self.position for place in places)

    def _spans(self, position: Any) -> bool:
        *calls, node = self.position
        if len(position) <= len(calls) or position[: len(calls)] != tuple(calls):
            return False
        return node is None or position[len(calls)] in ast.walk(node)

    def __str__(self) -> str:
        return self.location.describe(f"runs in Python: {self.reason}")
