"""Limits on how much is taken in from outside, since each item costs a guard and a parameter.

What lies past them is left to Python. Only a transform cannot do without it, and then has the limits lifted.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from plaingrad.frontend.capture.guards import Source
from plaingrad.frontend.capture.inputs import Inputs
from plaingrad.frontend.state.session import Hint
from plaingrad.frontend.values.objects import PyObject

LONGEST_CONTAINER = 512
MOST_GUARDS = 8192


class Budget:
    def __init__(self, taken: Inputs) -> None:
        self.taken = taken
        self.longest = 0  # The length of the longest container for which the limits have been lifted.
        self._outermost: Hint | None = None  # It lifts them for the value that is being taken.
        self._refused: dict[Source, Hint] = {}
        self._free_inputs = self._free_guards = 0

    @contextmanager
    def taking(self, path: str) -> Iterator[None]:
        if self._outermost is not None:
            yield
            return
        self._outermost = hint = Hint("whole", path)
        inputs, guards = len(self.taken.inputs), len(self.taken.guards.clauses)
        try:
            yield
        finally:
            self._outermost = None
        if hint in self.taken.knowledge.hints:
            self._free_inputs += len(self.taken.inputs) - inputs
            self._free_guards += len(self.taken.guards.clauses) - guards

    def allows_object(self, source: Source) -> bool:
        return len(self.taken.inputs) - self._free_inputs < LONGEST_CONTAINER or self.allows(source)

    def allows_container(self, source: Source) -> bool:
        return len(self.taken.guards.clauses) - self._free_guards <= MOST_GUARDS or self.allows(source)

    def allows(self, source: Source, length: int = 0) -> bool:
        """Whether to take in a value that is past a limit."""
        if self._outermost in self.taken.knowledge.hints:
            self.longest = max(self.longest, length)
            return True
        if self._outermost is not None:
            self._refused[source] = self._outermost
        return False

    def hints_for(self, value: PyObject) -> list[Hint]:
        """The hint under which the object is taken in, if a limit is all that has left it to Python."""
        sources = (taken.source for taken in self.taken.inputs if taken.var is value.atom)
        return [self._refused[source] for source in sources if source in self._refused]
