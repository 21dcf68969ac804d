"""Backward slicing: the guards compute a value of the graph ahead of the call, if the arguments alone decide it."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Hashable
from typing import Any, NoReturn

import numpy as np

from plaingrad.backends import vm
from plaingrad.frontend.capture.captures import captured
from plaingrad.frontend.capture.guards import Source
from plaingrad.frontend.state.session import session
from plaingrad.ir import NOWHERE, OBJECT, Atom, Effect, Node, Region, Var, is_inexact
from plaingrad.primitives.shapes import StopGradient
from plaingrad.staging.errors import NeedsValue, Unsupported
from plaingrad.staging.primitive import Builtin


class Passed(dict[Var, Atom]):
    """The argument for each parameter of a transformed or shared function.

    It may be one example of many, unless the parameter is among the `primals`: those of a derivative.
    """

    def __init__(self) -> None:
        super().__init__()
        self.primals: set[Atom] = set()


class Mapped(set[Atom]):
    """Batches whose first item stands for any, and so must be no better known than the others."""


def stable_path(key: Hashable) -> str:
    """A short path for what the key describes, which is the same in every attempt at staging."""
    seen = session().profile.seen
    return f"<{seen.setdefault((Source, key), len(seen))}>"


def ahead_of_call(atom: Atom) -> tuple[Source, Any]:
    """Where the guards have the value, as an array, and what it is now. Raises `Unsupported` if they cannot."""
    found = _Slice(atom)
    path, inputs = stable_path((found.visit(atom), *found.spelling)), [found.inputs[var] for var in found.params]
    compute = functools.partial(_evaluate, Region(tuple(found.params), tuple(found.nodes), (atom,)))
    try:
        now = compute(*(taken.number if taken.array is None else taken.array for taken in inputs))
    except Exception as error:
        raise Unsupported(f"computing a key raises {type(error).__name__}") from None
    return captured().guards.call(compute, *(taken.source for taken in inputs), label="a key", path=path), now


class _Slice:
    def __init__(self, result: Atom) -> None:
        self.result = result
        self.inputs = {
            each.var: each for each in captured().inputs if each.array is not None or each.number is not None
        }
        self.params: list[Var] = []
        self.nodes: list[Node] = []
        self.spelling: list[Hashable] = []  # The slice, with a number for each variable.
        self._numbers: dict[Var, int] = {}

    def visit(self, var: Atom | int) -> Hashable:
        if not isinstance(var, Var):
            return var
        if var in session().part(Mapped):
            self._refuse()
        if var not in self._numbers:
            if (own := var.owner or var) in self.inputs:
                sizes = [self.visit(n) for n in own.type.shape if n not in own.with_bound_sizes]
                self.spelling.append((self.inputs[own].source.path, *sizes))
                self.params.append(own)
            else:
                node = self._definition(own)
                self.spelling.append((node.primitive, *map(self.visit, (*node.inputs, *node.reads()))))
                self.nodes.append(dataclasses.replace(node, state=None))
            for result in (own,) if own in self.inputs else node.results:
                self._numbers.update((each, len(self._numbers)) for each in result.with_bound_sizes)
        return self._numbers[var]

    def _definition(self, var: Var) -> Node:
        # A float that became a label would lose its derivative.
        is_held = isinstance(self.result, Var) and self.result.node and self.result.node.primitive == StopGradient()
        if var in (passed := session().part(Passed)).primals and (is_held or not is_inexact(self.result.type.dtype)):
            return Node(StopGradient(), (passed[var],), (var,), (), NOWHERE)
        if (node := var.node) and isinstance(node.primitive, Builtin) and node.effect is not Effect.ORDERED:
            if not node.bodies and all(each.type.dtype != OBJECT for each in (*node.inputs, *node.results)):
                return node
        self._refuse()

    def _refuse(self) -> NoReturn:
        error = NeedsValue(self.result)
        error.args = ("a mask, a key or a label depends on a loop, a branch, a mapped item or a differentiated float",)
        raise error


def _evaluate(region: Region, *arguments: Any) -> Any:
    return np.asarray(vm.run(region, *arguments)[0])
