"""Backward slicing: the guards compute a value of the graph ahead of the call, if the arguments alone decide it."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Hashable
from typing import Any

import numpy as np

from plaingrad.backends import vm
from plaingrad.frontend.capture.captures import captured
from plaingrad.frontend.capture.guards import Source
from plaingrad.frontend.state.session import session
from plaingrad.ir import NOWHERE, OBJECT, Atom, Effect, Node, Region, Var, is_inexact
from plaingrad.primitives.shapes import StopGradient
from plaingrad.staging.errors import NeedsValue, Unsupported
from plaingrad.staging.primitive import Builtin


class Primals(dict[Var, Atom]):
    """For each parameter of a function that is being differentiated, the point at which it is."""


def stable_path(key: Hashable) -> str:
    """A short path for what the key describes, which is the same in every attempt at staging."""
    seen = session().profile.seen
    return f"<{seen.setdefault((Source, key), len(seen))}>"


def ahead_of_call(atom: Atom) -> tuple[Source, Any]:
    """Where the guards have the value, as an array, and what it is now. Raises `Unsupported` if they cannot."""
    inputs = {taken.var: taken for taken in captured().inputs if taken.array is not None or taken.number is not None}
    numbers: dict[Var, int] = {}
    params, nodes = [], []

    def visit(var: Any) -> Hashable:
        if type(var) is not Var or var in numbers:
            return numbers.get(var, var)
        node = (own := var.owner or var).node
        if own in inputs:
            key.append(
                (inputs[own].source.path, *(visit(n) for n in own.type.shape if getattr(n, "owner", 0) is not own))
            )
            params.append(own)
        else:
            # A float that became a label would lose its derivative.
            if own in session().part(Primals) and not is_inexact(atom.type.dtype):
                node = Node(StopGradient(), (session().part(Primals)[own],), (own,), (), NOWHERE)
            if node is None or node.bodies or node.effect is Effect.ORDERED or not isinstance(node.primitive, Builtin):
                raise NeedsValue(atom)
            if any(each.type.dtype == OBJECT for each in (*node.inputs, *node.results)):
                raise NeedsValue(atom)
            key.append((node.primitive, *map(visit, (*node.inputs, *node.reads()))))
            nodes.append(dataclasses.replace(node, state=None))
        for result in (own,) if own in inputs else nodes[-1].results:
            numbers.update((each, len(numbers)) for each in result.with_bound_sizes)
        return numbers[var]

    key: list[Hashable] = []
    path, guards = stable_path((visit(atom), *key)), captured().guards
    compute = functools.partial(_evaluate, Region(tuple(params), tuple(nodes), (atom,)))
    try:
        now = compute(*(inputs[var].number if inputs[var].array is None else inputs[var].array for var in params))
    except Exception as error:
        raise Unsupported(f"computing a key raises {type(error).__name__}") from None
    return guards.call(compute, *(inputs[var].source for var in params), label="a key", path=path), now


def _evaluate(region: Region, *arguments: Any) -> Any:
    return np.asarray(vm.run(region, *arguments)[0])
