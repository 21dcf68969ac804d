"""Limits on how much is taken in from outside, since each item costs a guard and a parameter.

What lies past them is left to Python. A transform, or a method of a library's object, has the limits lifted.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from plaingrad.frontend.capture.guards import Source
from plaingrad.frontend.capture.inputs import Inputs
from plaingrad.frontend.state.hints import Decision, Hint
from plaingrad.frontend.state.owners import DynamicallyScoped

LONGEST_CONTAINER = 512
MOST_GUARDS = 8192
MOST_READMITTED = 64  # The parts of a library's object that may lie past the limits, if it is to be taken whole.


class Budget(DynamicallyScoped):
    def __init__(self, taken: Inputs) -> None:
        self.taken = taken
        self.longest = 0  # The length of the longest container for which the limits have been lifted.
        self._outermost: Hint | None = None  # It lifts them for the value that is being taken.
        self.refused: dict[Source, Hint] = {}  # What a limit has left to Python, and the hint that lifts it.
        self._free_inputs = self._free_guards = 0
        self._holders: dict[object, Hint | None] = {}  # For each box, the hint of the value that it came in.
        self._bulky: set[Hint | None] = set()  # Those of the values that have used up much of a limit.

    @contextmanager
    def taking(self, path: str) -> Iterator[None]:
        if self._outermost is not None:
            yield
            return
        hint = Hint(Decision.WHOLE, path)
        inputs, guards = len(self.taken.inputs), len(self.taken.guards.clauses)
        with self.using(_outermost=hint):
            yield
        if hint in self.taken.profile.hints:
            self._free_inputs += len(self.taken.inputs) - inputs
            self._free_guards += len(self.taken.guards.clauses) - guards
        elif len(self.taken.inputs) - inputs > LONGEST_CONTAINER / 2:
            self._bulky.add(hint)

    def note(self, box: object) -> None:
        self._holders[box] = self._outermost

    def lifting(self, box: object) -> list[Hint | None]:
        """The hint that exempts the value which holds this box, if that leaves little room for others."""
        hint = self._holders.get(box)
        left_out = sum(each == hint for each in self.refused.values())
        return [hint] if hint in self._bulky and left_out <= MOST_READMITTED else []

    def allows_object(self, source: Source) -> bool:
        return len(self.taken.inputs) - self._free_inputs < LONGEST_CONTAINER or self.allows(source)

    def allows_container(self, source: Source) -> bool:
        return len(self.taken.guards.clauses) - self._free_guards <= MOST_GUARDS or self.allows(source)

    def allows(self, source: Source, length: int = 0) -> bool:
        """Whether to take in a value that is past a limit."""
        if self._outermost in self.taken.profile.hints:
            self.longest = max(self.longest, length)
            return True
        if self._outermost is not None:
            self.refused[source] = self._outermost
        return False
