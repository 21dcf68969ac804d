"""Rewrites that keep a graph's meaning."""

from collections.abc import Callable, Sequence
from typing import Any

from plaingrad.ir import Atom, Function, Node, Region, Var
from plaingrad.primitives.control import Call, Wrapper
from plaingrad.primitives.replay import Replay
from plaingrad.primitives.shapes import StopGradient
from plaingrad.primitives.staged import atom_of, wrap


def _live(region: Region) -> Region:
    used = {atom for atom in region.results if isinstance(atom, Var)}
    nodes = []
    for node in reversed(region.nodes):
        if node.effect or any(r in used or any(s in used for _, s in r.bound_sizes) for r in node.results):
            node = Node(node.primitive, node.inputs, node.results, tuple(map(_live, node.regions)), node.location)
            used.update(node.uses())
            nodes.append(node)
    return Region(region.params, tuple(reversed(nodes)), region.results)


def prune(region: Region) -> Region:
    return Replay().region(_live(region))


simplify = prune


class _Lower(Replay):
    def __init__(self, runs: Callable[[Any], bool], functions: dict[Function, Function]) -> None:
        super().__init__()
        self.runs, self.functions = runs, functions

    def node(self, node: Node) -> Sequence[Atom]:
        from plaingrad.ir import Builder
        from plaingrad.primitives.control import trace

        primitive, inputs = node.primitive, [self[atom] for atom in node.inputs]
        if isinstance(primitive, Wrapper):
            return self.inline(node.regions[0], inputs)
        if isinstance(primitive, Call):
            old = primitive.function
            if old not in self.functions:
                self.functions[old] = Function(old.name, old.result_types)
                with Builder():
                    self.functions[old].body = _Lower(self.runs, self.functions).region(_live(old.body))
            return Call(self.functions[old]).emit(*inputs)
        if isinstance(primitive, StopGradient) or (primitive.own_rule("expand") and not self.runs(primitive)):
            body = trace(
                lambda: [atom_of(v) for v in primitive.as_tuple(primitive.run_rule("expand", *map(wrap, inputs)))]
            )
            return _Lower(self.runs, self.functions).inline(body)
        return super().node(node)


def lower(graph: Region, runs: Callable[[Any], bool]) -> Region:
    return prune(_Lower(runs, {}).region(_live(graph)))
