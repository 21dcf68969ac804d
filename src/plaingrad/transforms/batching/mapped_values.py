"""Divergence analysis for `vmap`: which values differ from item to item, and which nodes run for each separately."""

from __future__ import annotations

from collections.abc import Iterable

from plaingrad.ir import Atom, Node, Region
from plaingrad.primitives.control import Control, CustomRule, flows, steering_values
from plaingrad.primitives.slow_path import SlowPath
from plaingrad.staging.primitive import Builtin, Primitive


def has_vmap_rule(primitive: Primitive) -> bool:
    """Whether it has a rule that can be trusted. A built-in rule knows nothing of the rules that replace others."""
    replaced = {name for name, rule in primitive.overrides if rule is not None}
    if isinstance(primitive, Builtin) and replaced and "vmap" not in replaced:
        return False
    return primitive.own_rule("vmap") is not None


class Divergence:
    """`mapped` holds every variable, sizes included, that may differ between items.

    The nodes in `separate` run item by item: those that are given, those whose path differs, and those that a value
    whose shape differs has to cross. A function has one dependence for all its calls.
    """

    def __init__(self, region: Region, seeds: Iterable[Atom], separate: Iterable[Node] = ()) -> None:
        self.region = region
        self.mapped = set(seeds)
        self.separate = set(separate)
        known = None
        while known != (known := (len(self.mapped), len(self.separate))):
            for body in region.with_callees:
                self._region(body)

    def separating(self, nodes: Iterable[Node]) -> Divergence:
        """The dependence when these nodes are separate too."""
        return Divergence(self.region, self.mapped, [*self.separate, *nodes])

    def touches(self, node: Node) -> bool:
        """Whether the node may do something else for each item."""
        return node in self.separate or not self.mapped.isdisjoint(node.uses())

    def all_separate(self) -> Divergence:
        """The dependence when each item runs through the whole region by itself."""
        whole = self
        # A slow path takes all the items that need it at once, and is only a test for the others.
        nodes = [node for node in self.region.nodes if not isinstance(node.primitive, SlowPath)]
        while joined := [node for node in nodes if whole.touches(node) and node not in whole.separate]:
            whole = whole.separating(joined)
        return whole

    def is_ragged(self, atom: Atom) -> bool:
        """Whether its shape may differ between items."""
        return not self.mapped.isdisjoint(atom.type.shape)

    def _set_apart(self, node: Node) -> None:
        self.separate.add(node)
        for result in node.results:
            self.mapped.update(result.with_bound_sizes)

    def _region(self, region: Region) -> None:
        ragged = []
        for position, node in enumerate(region.nodes):
            if self.touches(node):
                self._node(node)
                if any(map(self.is_ragged, (*node.uses(), *node.results))):
                    ragged.append(position)
        if ragged:
            for node in filter(self.touches, region.nodes[ragged[0] : ragged[-1] + 1]):
                self._set_apart(node)

    def _node(self, node: Node) -> None:
        if node in self.separate or self._diverges(node):
            self._set_apart(node)
        elif isinstance(node.primitive, Control):
            self.mapped.update([target for source, target in flows(node) if source in self.mapped])
            for region in node.regions:
                self._region(region)
            if isinstance(node.primitive, CustomRule):
                self.mapped.update(node.results)  # Its rule may read what its body does not.
        else:
            self.mapped.update(node.results)

    def _diverges(self, node: Node) -> bool:
        """Whether the items may take different paths through the node, or leave it with different shapes."""
        if any(self.is_ragged(atom) for atom in (*node.inputs, *(r for body in node.bodies for r in body.results))):
            return True
        match node.primitive:
            case CustomRule():
                # The batched rule finds the batch in its inputs.
                return self.mapped.isdisjoint(node.inputs)
            case Control():
                return not self.mapped.isdisjoint(steering_values(node))
        return not has_vmap_rule(node.primitive) and any(result.bound_sizes for result in node.results)
