"""Shape guards: two runtime sizes are taken to be equal if the arguments alone decide them and they are so now.

    before:  x[1:] + y, where either may be repeated along a size of 1
    after:   guard len(x) - 1 == len(y);  x[1:] + y, on equal shapes

Otherwise each such operation would decide at run time which operand to repeat, and its derivative which one to sum.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from plaingrad.backends.guard_program import Op
from plaingrad.frontend.capture.captures import captured
from plaingrad.frontend.capture.inputs import Input
from plaingrad.ir import BOOL, INDEX, Atom, Const, Size, Var, size_atom

# Each primitive as Python. A check that fails raises before its value is used.
_FORMULAS = {
    **dict.fromkeys(["add", "exact_add"], "{0} + {1}"),
    **dict.fromkeys(["subtract", "exact_subtract"], "{0} - {1}"),
    **dict.fromkeys(["multiply", "exact_multiply"], "{0} * {1}"),
    "negative": "-{0}",
    "floor_divide": "{1} and {0} // {1}",
    "remainder": "{1} and {0} % {1}",
    "maximum": "{0} if {0} > {1} else {1}",
    "minimum": "{0} if {0} < {1} else {1}",
    "where": "{1} if {0} else {2}",
    "less": "{0} < {1}",
    "equal": "{0} == {1}",
    "check": "{0}",
}
_MOST_STEPS = 40


class _Undecided(Exception):
    """A size depends on more than the arguments."""


def are_equal(a: Size, b: Size) -> bool:
    """Whether the two sizes are equal in every call that passes the guards, which this may add to."""
    if (captures := captured()).is_constant or type(a) is type(b) is int:
        return a == b
    formula = _Formula(captures.inputs)
    try:
        test = f"{formula.name(size_atom(a))} == {formula.name(size_atom(b))}"
    except _Undecided:
        return False
    names, inputs = ", ".join(taken.source.name for taken in formula.used), list(formula.used)
    body = [f"    {line}" for line in formula.lines]
    lines = ["try:", *body, "except Exception:", "    return False", f"return {test}"]
    holds: Callable[..., Any] = captures.guards.namespace.define(names, lines)
    if not holds(*(taken.number if taken.array is None else taken.array for taken in inputs)):
        return False
    label = f"whether a size that comes from {' and '.join(taken.source.label for taken in inputs)} fits another"
    key = captures.guards.constant(holds, path=f"<{names}: {'; '.join(lines)}>")
    captures.guards.require(captures.guards.call(key, *(taken.source for taken in inputs), label=label), Op.IS, True)
    return True


class _Formula:
    """Python statements that compute integers from the arguments. They raise where int64 would wrap."""

    def __init__(self, inputs: list[Input]) -> None:
        self.inputs = inputs
        self.used: dict[Input, None] = {}
        self.lines: list[str] = []
        self._names: dict[Var, str] = {}

    def name(self, atom: Atom) -> str:
        if atom.type.shape or atom.type.dtype not in (INDEX, BOOL) or len(self._names) > _MOST_STEPS:
            raise _Undecided
        if isinstance(atom, Const):
            return f"({atom.value.item()})"
        if atom not in self._names:
            name = self._names[atom] = f"t{len(self._names)}"
            self.lines.append(f"{name} = {self._expression(atom)}")
            if atom.node and atom.node.primitive.name in ("add", "subtract", "multiply", "negative", "floor_divide"):
                self.lines.append(f"if not {-(2**63)} <= {name} < {2**63}: raise OverflowError")
        return self._names[atom]

    def _expression(self, var: Var) -> str:
        if var.node is not None:
            primitive = var.node.primitive
            if primitive.overrides or primitive.name not in _FORMULAS:
                raise _Undecided
            operands = var.node.inputs[:1] if primitive.name == "check" else var.node.inputs
            return _FORMULAS[primitive.name].format(*map(self.name, operands))
        taken = next((taken for taken in self.inputs if taken.var is (var.owner or var)), None)
        if taken is None or (taken.number if var.owner is None else taken.array) is None:
            raise _Undecided
        self.used[taken] = None
        if var.owner is None:
            return f"{taken.source.name}.__index__()"
        return f"{taken.source.name}.shape[{taken.var.type.shape.index(var)}]"
