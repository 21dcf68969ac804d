"""Guard programs and their reference interpreter: steps that fetch values, test them, and then call compiled code.

A program works on a row of values: its constants, then the call's root, args and kwargs, then the result of each
step that has one.
"""

from __future__ import annotations

import enum
import operator
from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

from plaingrad.staging.errors import FailedSpeculation

MISS = object()

# Takes (root, args, kwargs). It does nothing and returns `MISS` if the call is not one that it was made for.
Entry: TypeAlias = Callable[[Any, tuple[Any, ...], dict[str, Any]], Any]


class Op(enum.IntEnum):
    """The second operand of `ATTRIBUTE` and of `HAS_LENGTH` is a constant."""

    ITEM = 0
    ATTRIBUTE = enum.auto()
    CALL = enum.auto()
    FINISH = enum.auto()  # A call that is made even if Ctrl-C has come before it. That is raised afterwards.
    IS = enum.auto()
    IS_NOT = enum.auto()
    EQUALS = enum.auto()
    HAS_TYPE = enum.auto()
    HAS_LENGTH = enum.auto()
    LACKS = enum.auto()
    IN_CONTEXT = enum.auto()

    @property
    def is_test(self) -> bool:
        return self >= Op.IS


class ContextLookup(NamedTuple):
    """The first operand of `IN_CONTEXT`, which tests what the table has for the variable's value. `known` passes."""

    variable: ContextVar[Any]
    known: Any
    table: dict[Any, Any]


_MEANINGS: dict[Op, Callable[..., Any]] = {
    Op.ITEM: operator.getitem,
    Op.ATTRIBUTE: getattr,
    Op.CALL: operator.call,
    Op.FINISH: operator.call,
    Op.IS: operator.is_,
    Op.IS_NOT: operator.is_not,
    Op.EQUALS: lambda found, expected: found is expected or found == expected,
    Op.HAS_TYPE: lambda found, expected: type(found) is expected,
    Op.IN_CONTEXT: lambda lookup, expected: lookup.table[lookup.variable.get()] is expected,
    Op.HAS_LENGTH: lambda found, expected: len(found) == expected,
    Op.LACKS: lambda found, key: key not in found,
}


class GuardStep(NamedTuple):
    op: Op
    operands: tuple[int, ...]  # Positions in the row.

    def run(self, row: list[Any]) -> bool:
        """Whether the program goes on."""
        outcome = _MEANINGS[self.op](*(row[position] for position in self.operands))
        if self.op.is_test:
            return bool(outcome)
        row.append(outcome)
        return True


@dataclass(frozen=True)
class GuardProgram:
    """An entry, which returns the last value of its row. A failed test is a miss, as is an `Exception` in a guard."""

    constants: tuple[Any, ...]
    guards: tuple[GuardStep, ...]
    actions: tuple[GuardStep, ...]
    speculates: bool = False  # Whether a `FailedSpeculation` in an action is a miss too.

    def __call__(self, root: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        row = [*self.constants, root, args, kwargs]
        if self.count_passed(row) < len(self.guards):
            return MISS
        with suppress(*[FailedSpeculation] * self.speculates):
            for step in self.actions:  # In a generator, the program's `StopIteration` would change its class.
                if not step.run(row):
                    return MISS
            return row[-1]
        return MISS

    def count_passed(self, row: list[Any]) -> int:
        """Run the guards until one fails."""
        for number, step in enumerate(self.guards):
            try:
                if not step.run(row):
                    return number
            except Exception:
                return number
        return len(self.guards)
