"""Activity analysis: a value needs a derivative if it varies with the inputs and is useful to the results.

Both are reachability in one graph of flows between variables, so loops and recursion need no fixpoint. A
function has one activity for all its calls.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping
from functools import cached_property
from typing import TypeVar

from plaingrad.ir import OBJECT, Atom, Node, Region, Var, is_inexact
from plaingrad.primitives.control import Control, CustomRule, Loop, Map, flows
from plaingrad.staging.primitive import Builtin

V = TypeVar("V", bound=Hashable)


class Activity:
    """`var in activity` tells whether the variable is both varied by `seeds` and useful to `sinks`."""

    def __init__(self, region: Region, seeds: Iterable[Var], sinks: Iterable[Atom]) -> None:
        graph = _Flows(region)
        self._region, self._successors = region, graph.successors
        self.varied = self.downstream(seeds)
        self._active = self.varied & reachable(sinks, graph.predecessors)

    @cached_property
    def across_calls(self) -> dict[Atom, list[Atom]]:
        """What a function's parameter, or a call's result, may be."""
        sources: dict[Atom, list[Atom]] = {}
        for node in self._region.all_nodes() if self._region.functions else ():
            for source, target in flows(node) if node.primitive.callee else ():
                sources.setdefault(target, []).append(source)
        return sources

    def __contains__(self, atom: Atom) -> bool:
        return atom in self._active

    def downstream(self, sources: Iterable[Var]) -> set[Hashable]:
        """All that varies with the sources."""
        return reachable(sources, self._successors)

    def reaches(self, node: Node) -> bool:
        """Whether any result of the node is active."""
        return any(result in self for result in node.results)

    def among(self, variables: Iterable[Var]) -> list[Var]:
        return [var for var in variables if var in self]


def reachable(starts: Iterable[V], edges: Mapping[V, Iterable[V]]) -> set[V]:
    found = set(starts)
    pending = list(found)
    while pending:
        for vertex in edges.get(pending.pop(), ()):
            if vertex not in found:
                found.add(vertex)
                pending.append(vertex)
    return found


class _Flows:
    """Where derivatives can go.

    Python may keep whatever it is given and hand it back later. So each node with `opaque_flow` is a vertex too,
    the state of the interpreter after it, and these states flow into each other in the order of the program.
    """

    def __init__(self, region: Region) -> None:
        self.successors: dict[Hashable, list[Hashable]] = defaultdict(list)
        self.predecessors: dict[Hashable, list[Hashable]] = defaultdict(list)
        for body in region.with_callees:
            self._region(body)

    def _link(self, source: Hashable, target: Hashable) -> None:
        if _can_vary(source) and _can_vary(target):
            self.successors[source].append(target)
            self.predecessors[target].append(source)

    def _link_all(self, sources: Iterable[Hashable], node: Node) -> None:
        for source in sources:
            for result in node.results:
                self._link(source, result)

    def _region(self, region: Region) -> None:
        state: Hashable = ("before", region)
        for node in region.nodes:
            state = self._node(node, state)
        self._link(state, ("after", region))

    def _node(self, node: Node, state: Hashable) -> Hashable:
        """Link the node's values, and return the state of the interpreter after it."""
        primitive = node.primitive
        if isinstance(primitive, CustomRule):
            self._link_all(node.uses(), node)
        elif isinstance(primitive, Control):
            self._control(node, state)
            return node
        elif primitive.opaque_flow:
            for source in (state, *node.inputs):
                self._link(source, node)
            self._link_all([node], node)
            return node
        elif isinstance(primitive, Builtin) and not primitive.overrides:
            if not primitive.is_flat_on_reals or node.inputs[0].type.dtype.kind == "c":
                self._link_all((x for n, x in enumerate(node.inputs) if primitive.has_derivative(n)), node)
        else:
            self._link_all(node.inputs, node)
        return state

    def _control(self, node: Node, state: Hashable) -> None:
        for source, target in flows(node):
            self._link(source, target)
        for region in node.regions:
            self._region(region)
        for region in node.bodies:
            self._link(state, ("before", region))
            self._link(("after", region), node)
            if isinstance(node.primitive, Loop | Map):
                self._link(node, ("before", region))


def _can_vary(vertex: Hashable) -> bool:
    if isinstance(vertex, Atom):
        return isinstance(vertex, Var) and (is_inexact(vertex.type.dtype) or vertex.type.dtype == OBJECT)
    return True
