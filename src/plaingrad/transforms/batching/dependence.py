"""Which values differ from item to item, and which nodes run for each item separately."""

from __future__ import annotations

from collections.abc import Iterable

from plaingrad.ir import Atom, Effect, Node, Region, Var
from plaingrad.primitives.base import Builtin, Primitive
from plaingrad.primitives.control import Call, Control, CustomJvp, CustomVjp, For, If, Map, While
from plaingrad.primitives.indexing import WindowUpdate
from plaingrad.primitives.products import MatMul
from plaingrad.primitives.python import Raise
from plaingrad.transforms.activity import all_nodes, joins

SMALL_MATRIX = 64  # Elements. The items gain nothing from sharing a product with a matrix that is no larger.


def has_vmap_rule(primitive: Primitive) -> bool:
    """Whether it has a rule that can be trusted. A built-in rule knows nothing of the rules that replace others."""
    replaced = {name for name, rule in primitive.overrides if rule is not None}
    if isinstance(primitive, Builtin) and replaced and "vmap" not in replaced:
        return False
    return primitive.own_rule("vmap") is not None


def has_visible_effects(region: Region) -> bool:
    """Whether a run that succeeds does more than return its results."""
    primitives = (node.primitive for node in all_nodes(region))
    return any(primitive.effect is Effect.ORDERED and not isinstance(primitive, Raise) for primitive in primitives)


class Dependence:
    """`mapped` holds every variable, sizes included, that may differ between items.

    The nodes in `separate` run item by item. They are those whose path differs, those that a value whose shape
    differs has to cross, and those that are quicker so. With `repeated` nodes, which run for every item even if
    nothing that they read is mapped, each item runs to its end before the next starts.
    """

    def __init__(self, region: Region, seeds: Iterable[Var], repeated: Iterable[Node] = ()) -> None:
        self.mapped: set[Atom] = set(seeds)
        self.separate = set(repeated)
        self._is_serial = bool(self.separate)
        self._bodies = [region, *(function.body for function in region.functions)]
        self._settle()
        if self._is_serial or self._is_quicker_separately(region):
            self._whole(region)
        else:
            for body in self._bodies:
                self._separate_slow_nodes(body)
            self._settle()

    def touches(self, node: Node) -> bool:
        return node in self.separate or not self.mapped.isdisjoint(node.uses())

    def is_ragged(self, atom: Atom) -> bool:
        """Whether its shape may differ between items."""
        return not self.mapped.isdisjoint(atom.type.shape)

    def _settle(self) -> None:
        known = None
        while known != (known := (len(self.mapped), len(self.separate))):
            for body in self._bodies:
                self._region(body)

    def _whole(self, region: Region) -> None:
        for node in filter(self.touches, region.nodes):
            self._set_apart(node)

    def _set_apart(self, node: Node) -> None:
        self.separate.add(node)
        for result in node.results:
            self.mapped.update([result, *(size for _, size in result.bound_sizes)])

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
            self.mapped.update([target for source, target in joins(node) if source in self.mapped])
            for region in node.regions:
                self._region(region)
            if isinstance(node.primitive, CustomJvp | CustomVjp):
                self.mapped.update(node.results)  # Its rule may read what its body does not.
        else:
            self.mapped.update(node.results)

    def _diverges(self, node: Node) -> bool:
        """Whether the items may take different paths through the node, or leave it with different shapes."""
        bodies = _bodies_of(node)
        if any(self.is_ragged(atom) for atom in (*node.inputs, *(r for body in bodies for r in body.results))):
            return True
        match node.primitive:
            case While():
                return not self.mapped.isdisjoint([node.inputs[0], bodies[0].results[0]])
            case If() | For() | Map():
                return node.inputs[0] in self.mapped
            case CustomJvp() | CustomVjp():
                # The batched rule finds the batch in its inputs.
                return self.mapped.isdisjoint(node.inputs)
            case Control():
                return False
        return not has_vmap_rule(node.primitive) and any(result.bound_sizes for result in node.results)

    def _separate_slow_nodes(self, region: Region) -> None:
        for node in region.nodes:
            if node not in self.separate and isinstance(node.primitive, Control) and self.touches(node):
                if self._is_quicker_separately(Region((), (node,), ())):
                    self._set_apart(node)
                else:
                    for inner in node.regions:
                        self._separate_slow_nodes(inner)

    def _is_quicker_separately(self, region: Region) -> bool:
        """Code that is irregular gains little from vectors, and each item's values may then stay in registers.

        That holds unless the items can share a matrix product.
        """
        nodes = list(all_nodes(region))
        return any(map(self._is_irregular, nodes)) and not any(map(self._shares_matrix, nodes))

    def _is_irregular(self, node: Node) -> bool:
        if isinstance(node.primitive, WindowUpdate):
            return not self.mapped.isdisjoint(node.inputs[2:])
        return node in self.separate

    def _shares_matrix(self, node: Node) -> bool:
        if not isinstance(node.primitive, MatMul) or node in self.separate:
            return False
        shared = [atom.type.size for atom in node.inputs if atom not in self.mapped]
        return len(shared) == 1 and (shared[0] is None or shared[0] > SMALL_MATRIX) and node.results[0] in self.mapped


def _bodies_of(node: Node) -> tuple[Region, ...]:
    return (node.primitive.function.body,) if isinstance(node.primitive, Call) else node.regions
