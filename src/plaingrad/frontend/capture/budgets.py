"""Limits on how much is taken in from outside, since each item costs a guard and a parameter.

What lies past them is left to Python. Only a transform cannot do without it, and then has the limits lifted.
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


class Budget(DynamicallyScoped):
    def __init__(self, taken: Inputs) -> None:
        self.taken = taken
        self.longest = 0  # The length of the longest container for which the limits have been lifted.
        self._outermost: Hint | None = None  # It lifts them for the value that is being taken.
        self.refused: dict[Source, Hint] = {}  # What a limit has left to Python, and the hint that lifts it.
        self._free_inputs = self._free_guards = 0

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
