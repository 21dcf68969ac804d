"""Copies a region together with the functions that it calls."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from plaingrad.ir import Atom, Builder, Function, Node, Region, Var
from plaingrad.primitives.cloning import Cloner
from plaingrad.primitives.control import Call, CheckpointCall


def definition(atom: Atom) -> tuple[Any, ...]:
    """The primitive that gave the atom, then its inputs, to `match` on. Empty if a rewrite must not look into it."""
    node = atom.node if type(atom) is Var else None
    return (node.primitive, *node.inputs) if node and not node.primitive.overrides else ()


class Copy(Cloner):
    """The base of the passes. What it builds shares no variable with its source, but for the free ones."""

    def __init__(self) -> None:
        super().__init__()
        self.functions: dict[Function, Function] = {}

    def node(self, node: Node) -> Sequence[Atom]:
        if (function := node.primitive.callee) is not None:
            inputs = self.inputs(node)
            return self.restate(node, Call(self.function(function)).emit(*inputs))
        if isinstance(node.primitive, CheckpointCall):
            return self.restate(node, node.primitive.emit(*self.inputs(node), regions=(self.apart(node.regions[0]),)))
        return super().node(node)

    def apart(self, region: Region) -> Region:
        """A copy that merges no node with one outside."""
        with Builder():
            return self.region(region)

    def function(self, old: Function) -> Function:
        if old not in self.functions:
            new = self.functions[old] = Function(old.name, old.result_types)
            new.body = old.body  # Meanwhile it answers for the effects of the calls inside the copy.
            new.body = self.apart(old.body)
        return self.functions[old]
