"""Dead code elimination: remove unneeded nodes, and unneeded results and parameters of regions and functions.

    before:  s, p = for(n, 0, 1) { yield s + x, p * x };  return s
    after:   s = for(n, 0) { yield s + x };  return s

The roots are the results of the whole region, and every effect.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Sequence
from itertools import compress

from plaingrad.ir import Const, Function, Node, Region, Var
from plaingrad.primitives import control
from plaingrad.primitives.safepoints import head_of


def without_dead_code(region: Region) -> Region:
    """The live part of the region, with all its parameters and results.

    It takes over the variables of the region and of the functions that it calls, so these must be fresh copies.
    """
    return _Sweep(_Needs(region).live()).region(region, region.params, region.results)


def _must_run(node: Node) -> bool:
    """Whether the node itself has an effect. Never finishing is one."""
    if isinstance(node.primitive, control.Call):
        return bool(node.effect) or not node.results
    if isinstance(node.primitive, control.While):
        return node.regions[0].results[0] == Const(True)
    return bool(node.primitive.effect)


def _may_shrink(node: Node) -> bool:
    """Whether it can lose single results and parameters. A custom rule expects them all."""
    return isinstance(node.primitive, control.Control) and not isinstance(node.primitive, control.CustomRule)


class _Needs:
    """What each variable and node needs. A function's result is a pair of the function and a position."""

    def __init__(self, region: Region) -> None:
        self.edges: defaultdict[Hashable, list[Hashable]] = defaultdict(list)
        self.roots: list[Hashable] = [*region.results]
        self._region(region, None)
        for function in region.functions:
            self._region(function.body, None)
            self.roots.append(head_of(function.body))
            self._pair([(function, n) for n in range(len(function.result_types))], function.body.results)

    def live(self) -> set[Hashable]:
        found: set[Hashable] = set()
        pending = self.roots
        while pending:
            if (item := pending.pop()) not in found:
                found.add(item)
                pending += self.edges.get(item, ())
                if type(item) is Var and (item.owner or item.type.shape):
                    pending += [item.owner, *(size for size in item.type.shape if type(size) is Var)]
        return found

    def _pair(self, users: Sequence[Hashable], needed: Sequence[Hashable]) -> None:
        for user, need in zip(users, needed, strict=True):
            self.edges[user].append(need)

    def _region(self, region: Region, parent: Node | None) -> None:
        for node in region.nodes:
            for result in node.results:
                self.edges[result].append(node)
            if not (node.regions or node.primitive.callee or node.state):
                self.edges[node] = [parent, *node.inputs, *node.results]
                self.roots += [node] if node.primitive.effect else []
                continue
            self.edges[node] += [parent, *self._link(node), *(node.state.operands if node.state else ())]
            if isinstance(node.primitive, control.Loop):
                self.edges[node].append(head_of(node.regions[0]))
            if _must_run(node):
                self.roots.append(node)
            for inner in node.regions:
                self._region(inner, node)

    def _link(self, node: Node) -> Sequence[Hashable]:
        """Note what single results and parameters need, and return what the node needs to run at all."""
        if (function := node.primitive.callee) is not None:
            self._pair(node.results, [(function, n) for n in range(len(node.results))])
            self._pair(function.body.params, node.inputs)
            return ()
        if _may_shrink(node):
            for source, target in control.flows(node):
                self.edges[target].append(source)
            if isinstance(node.primitive, control.Loop):
                self._pair(control.carried_params(node), node.results)
            return control.steering_values(node)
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
        if not (node.regions or primitive.callee):
            return node
        inputs, results = [True] * len(node.inputs), [result in self.live for result in node.results]
        if (function := primitive.callee) is not None:
            inputs, results = self._taken(function.body), self._returned(function)
            primitive, regions = control.Call(self._function(function)), []
        elif _may_shrink(node):
            passed = self._taken(node.regions[0])[primitive.steering_params :]
            inputs, params = [True] * primitive.steering_inputs + passed, [True] * primitive.steering_params + passed
            regions = [self._part(body, params, [True] * primitive.steering_results + results) for body in node.regions]
            if isinstance(primitive, control.Map):
                primitive = control.Map(sum(results[len(results) - primitive.summed :]))
        else:
            regions = [self.region(region, region.params, region.results) for region in node.regions]
        kept = tuple(compress(node.results, results))
        swept = Node(primitive, tuple(compress(node.inputs, inputs)), kept, tuple(regions), node.location, node.state)
        for result in kept:
            result.node = swept
        return swept
