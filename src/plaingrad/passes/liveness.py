"""Removes what no result and no effect needs: nodes, and the results and parameters of regions and functions."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Sequence
from itertools import compress

from plaingrad.ir import Const, Function, Node, Region, Var
from plaingrad.primitives.control import Call, Checkpoint, For, If, Map, While


def without_dead_code(region: Region) -> Region:
    """The live part of the region, with all its parameters and results.

    It takes over the variables of the region and of the functions that it calls, so these must be fresh copies.
    """
    return _Sweep(_Needs(region).live()).region(region, region.params, region.results)


def _must_run(node: Node) -> bool:
    """Whether the node itself has an effect. Never finishing is one."""
    if isinstance(node.primitive, Call):
        return bool(node.effect) or not node.results
    if isinstance(node.primitive, While):
        return node.regions[0].results[0] == Const(True)
    return bool(node.primitive.effect)


class _Needs:
    """What each variable and node needs. A function's result is a pair of the function and a position."""

    def __init__(self, region: Region) -> None:
        self.edges: defaultdict[Hashable, list[Hashable]] = defaultdict(list)
        self.roots: list[Hashable] = [*region.results]
        self._region(region, None)
        for function in region.functions:
            self._region(function.body, None)
            self._pair([(function, n) for n in range(len(function.result_types))], function.body.results)

    def live(self) -> set[Hashable]:
        found: set[Hashable] = set()
        pending = self.roots
        while pending:
            if (item := pending.pop()) not in found:
                found.add(item)
                pending += self.edges.get(item, ())
                if type(item) is Var:
                    pending += [item.owner, *(size for size in item.type.shape if type(size) is Var)]
        return found

    def _pair(self, users: Sequence[Hashable], *needed: Sequence[Hashable]) -> None:
        for user, *needs in zip(users, *needed, strict=True):
            self.edges[user] += needs

    def _region(self, region: Region, parent: Node | None) -> None:
        for node in region.nodes:
            for result in node.results:
                self.edges[result].append(node)
            self.edges[node] += [parent, *self._link(node)]
            if _must_run(node):
                self.roots.append(node)
            for inner in node.regions:
                self._region(inner, node)

    def _link(self, node: Node) -> Sequence[Hashable]:
        """Note what single results and parameters need, and return what the node needs to run at all."""
        match node.primitive, node.regions:
            case If(), (then, otherwise):
                self._pair(node.results, then.results, otherwise.results)
                return node.inputs
            case For() | While(), (body,):
                count = len(node.results)
                params = body.params[len(body.params) - count :]
                flags = len(body.results) - count
                self._pair(node.results, params)
                self._pair(params, node.inputs[1:], body.results[flags:], node.results)
                return node.inputs[0], *body.results[:flags]
            case Map() | Checkpoint(), (body,):
                counts = len(node.inputs) - len(body.params)
                self._pair(node.results, body.results)
                self._pair(body.params, node.inputs[counts:])
                return node.inputs[:counts]
            case Call(function), _:
                self._pair(node.results, [(function, n) for n in range(len(node.results))])
                self._pair(function.body.params, node.inputs)
                return ()
        return *node.inputs, *node.results, *(atom for r in node.regions for atom in (*r.params, *r.results))


class _Sweep:
    def __init__(self, live: set[Hashable]) -> None:
        self.live = live
        self.functions: dict[Function, Function] = {}

    def region(self, region: Region, params: Sequence[Var], results: Sequence[Var | Const]) -> Region:
        return Region(tuple(params), tuple(self._node(n) for n in region.nodes if n in self.live), tuple(results))

    def _part(self, region: Region, params: Sequence[bool], results: Sequence[bool]) -> Region:
        return self.region(region, [*compress(region.params, params)], [*compress(region.results, results)])

    def _returned(self, function: Function) -> list[bool]:
        return [(function, n) in self.live for n in range(len(function.result_types))]

    def _taken(self, region: Region) -> list[bool]:
        return [param in self.live for param in region.params]

    def _function(self, old: Function) -> Function:
        if old not in self.functions:
            new = self.functions[old] = Function(old.name, tuple(compress(old.result_types, self._returned(old))))
            new.body = self._part(old.body, self._taken(old.body), self._returned(old))
        return self.functions[old]

    def _node(self, node: Node) -> Node:
        primitive = node.primitive
        if not node.regions and primitive.callee is None:
            return node
        inputs, results = [True] * len(node.inputs), [result in self.live for result in node.results]
        match primitive, node.regions:
            case If(), branches:
                regions = [self._part(branch, [], results) for branch in branches]
            case For(), (body,):
                inputs = [True, *results]
                regions = [self._part(body, inputs, results)]
            case While(), (body,):
                inputs = [True, *results]
                regions = [self._part(body, results, inputs)]
            case Map(summed), (body,):
                primitive, inputs = Map(sum(results[len(results) - summed :])), [True, *self._taken(body)]
                regions = [self._part(body, inputs[1:], results)]
            case Checkpoint(), (body,):
                inputs = self._taken(body)
                regions = [self._part(body, inputs, results)]
            case Call(function), _:
                inputs, results = self._taken(function.body), self._returned(function)
                primitive, regions = Call(self._function(function)), []
            case _:
                regions = [self.region(region, region.params, region.results) for region in node.regions]
        kept = tuple(compress(node.results, results))
        swept = Node(primitive, tuple(compress(node.inputs, inputs)), kept, tuple(regions), node.location)
        for result in kept:
            result.node = swept
        return swept
