"""Concolic evaluation: the values that variables of the graph have in the call that is being compiled.

They only guide speculation, which is always checked. So one that is dear to compute is simply not known.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from plaingrad.backends import vm
from plaingrad.frontend.capture.captures import captured
from plaingrad.frontend.capture.slices import Passed
from plaingrad.frontend.state.session import session
from plaingrad.ir import OBJECT, Atom, Builder, Const, Node, Var

MOST_SECONDS = 0.25  # For one question.


@dataclass
class Clues:
    conditions: dict[Builder, tuple[Atom, bool]] = field(default_factory=dict)  # The outcome that leads to each.
    outermost: dict[Var, Atom] = field(default_factory=dict)  # For one of a recursive function, in its first call.


class Values(dict[Var, Any]):
    """Those found so far. None stands for one that is not known."""

    def bind(self, var: Var, value: Any) -> None:
        self[var] = value
        self.update({size: None if value is None else np.int64(value.shape[axis]) for axis, size in var.bound_sizes})


class Guesses(Values):
    """As if each recursive function were in its first call."""


def value_of(atom: Atom, table: type[Values] = Values) -> Any:
    """A NumPy array or scalar, or None."""
    if isinstance(atom, Const):
        return atom.value[()]
    known, nodes, pending = session().part(table), set[Node](), [atom]
    while pending:
        if (var := pending.pop()) in known:
            continue
        whole = var.owner or var
        if whole.node is None:
            known.bind(whole, _of_parameter(whole, table))
        elif whole.node not in nodes:
            nodes.add(whole.node)
            pending += whole.node.reads()
    vm.evaluate(sorted(nodes, key=lambda node: node.results[0].created_at), known, MOST_SECONDS)
    return known.get(atom)


def _of_parameter(var: Var, table: type[Values]) -> Any:
    clues = session().part(Clues)
    if argument := session().part(Passed).get(var) or (table is Guesses and clues.outermost.get(var)):
        return value_of(argument, table)
    taken = next((taken for taken in captured().inputs if taken.var is var), None)
    given = None if taken is None else taken.number if taken.array is None else taken.array
    return None if given is None or var.type.dtype == OBJECT else np.asarray(given, var.type.dtype)[()]


def is_taken(builder: Builder | None) -> bool:
    """Whether this call is known to take all the branches that lead here."""
    return all(_agreements(builder, Values))


def is_avoided(builder: Builder | None) -> bool:
    """Whether this call is likely to take the other side of one of them."""
    return False in _agreements(builder, Guesses if session().part(Clues).outermost else Values)


def _agreements(builder: Builder | None, table: type[Values]) -> Iterator[bool | None]:
    conditions = session().part(Clues).conditions
    while builder is not None:
        if builder in conditions:
            found = value_of(conditions[builder][0], table)
            yield None if found is None else bool(found) == conditions[builder][1]
        builder = builder.parent
