"""Branch prediction by concolic evaluation: computes conditions from the data of the call that is being staged.

It is only a guess. Nothing may rely on it but for a choice that a check at run time can correct.
"""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from plaingrad.frontend.capture.captures import captured
from plaingrad.frontend.state.session import session
from plaingrad.ir import Atom, Builder, Const, Effect, Region, Var, current_builder
from plaingrad.primitives.control import For, If, has_loops
from plaingrad.staging.primitive import Builtin, outside_staging

MOST_ITERATIONS = 64


@dataclass
class Clues:
    conditions: dict[Builder, tuple[Atom, bool]] = field(default_factory=dict)  # The outcome that leads to each.
    arguments: dict[Var, Atom] = field(default_factory=dict)  # For a parameter of a derivative or a shared function.


def is_not_reached() -> bool:
    """Whether this call takes the other side of some branch around the present point."""
    clues, builder = session().part(Clues), current_builder()
    conditions = [clues.conditions[each] for each in _outermost_first(builder) if each in clues.conditions]
    inputs = {each.var: each.number if each.array is None else each.array for each in captured().inputs}
    values = _Values(clues.arguments, {var: value for var, value in inputs.items() if value is not None})
    for condition, holds in conditions:
        with suppress(Exception), outside_staging(), np.errstate(all="ignore"):
            if bool(values[condition]) != holds:
                return True
    return False


def _outermost_first(builder: Builder | None) -> list[Builder]:
    return [] if builder is None else [*_outermost_first(builder.parent), builder]


class _Values(dict[Atom, Any]):
    """Evaluates on demand. It raises `KeyError` at a long loop or an effect, which must not run here."""

    def __init__(self, arguments: Mapping[Var, Atom], known: Mapping[Var, Any]) -> None:
        super().__init__({var: np.asarray(value)[()] for var, value in known.items()})
        self.arguments = arguments

    def __missing__(self, atom: Atom) -> Any:
        if isinstance(atom, Const):
            return atom.value[()]
        self[atom] = value = self[self.arguments[atom]] if atom in self.arguments else self._compute(atom)
        return value

    def _run(self, body: Region, arguments: list[Any]) -> list[Any]:
        inner = _Values({}, {**{var: self[var] for var in body.read}, **dict(zip(body.params, arguments))})
        return [inner[result] for result in body.results]

    def _compute(self, var: Var) -> Any:
        if var.owner is not None:
            return np.shape(self[var.owner])[var.owner.type.shape.index(var)]
        if (node := var.node) is None:
            raise KeyError(var)
        primitive, position = node.primitive, node.results.index(var)
        if isinstance(primitive, If):
            return self[node.regions[0 if self[node.inputs[0]] else 1].results[position]]
        inputs = [self[atom] for atom in node.inputs]
        if primitive.callee is not None and primitive.callee.staged_at is not None:
            return self._run(primitive.callee.body, inputs)[position]
        if isinstance(primitive, For) and inputs[0] <= MOST_ITERATIONS and not has_loops(node.regions[0]):
            for i in range(inputs[0]):
                inputs[1:] = self._run(node.regions[0], [i, *inputs[1:]])
            return inputs[1 + position]
        if node.bodies or node.effect is Effect.ORDERED or not isinstance(primitive, Builtin) or primitive.overrides:
            raise KeyError(var)
        # A kernel may update its operand in place, and the caller's arrays must stay as they are.
        return primitive.as_tuple(primitive.compute(*(np.array(x)[()] for x in inputs)))[position]  # type: ignore[attr-defined]
