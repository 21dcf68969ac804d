"""Splitting of a derivative into a steady part, which no point moves and so can be kept, and the rest.

    before:  dy = laplacian(dx) + scale(dx, cos(x))
    after:   steady = laplacian(dx);  rest = scale(dx, cos(x))

The rest of a semilinear function has fewer operations than the whole, and needs fewer colours.
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence

from plaingrad.ir import Atom, Builder, Node, Region, is_inexact
from plaingrad.passes import simplify
from plaingrad.primitives import cost_model
from plaingrad.primitives.cloning import Cloner
from plaingrad.primitives.elementwise import Add, Divide, Subtract, Where
from plaingrad.transforms import rules
from plaingrad.transforms.propagation import apply_jvp

_WORTH_SPLITTING = 0.75  # The most that the rest may cost, as a share of the whole.


def split(linear: Region) -> tuple[Region | None, Region]:
    """For a function of the points and a seed, the steady part as a function of the seed alone, and the rest."""
    *points, seed = linear.params
    moving, seeded = reached(linear, points), reached(linear, [seed])
    with Builder.nested() as builder:
        parts = _Parts(moving, seeded)
        params = parts.new_params(linear, builder)
        parts.steady[seed] = params[-1]
        (whole,), (result,) = parts.inline(linear, params), linear.results
        both = builder.finish(part.get(result) or rules.zeros_like(whole.type) for part in (parts.steady, parts.rest))
    rest = simplify(Region(both.params, both.nodes, both.results[1:]))
    if result not in parts.steady or cost_model.of_region(rest) > _WORTH_SPLITTING * cost_model.of_region(linear):
        return None, linear
    moving = reached(both, both.params[:-1])
    nodes = tuple(node for node in both.nodes if moving.isdisjoint(node.uses()))
    return simplify(Region(both.params[-1:], nodes, both.results[:1])), rest


def reached(region: Region, sources: Sequence[Atom]) -> set[Hashable]:
    """The variables of the region itself that come from the sources, if each node mixes all that it reads."""
    found: set[Hashable] = set(sources)
    for node in region.nodes:
        if not found.isdisjoint(node.uses()):
            found.update(var for result in node.results for var in result.with_bound_sizes)
    return found


class _Parts(Cloner):
    """Each value that comes from the seed is the sum of its `steady` part and its `rest`. A zero is absent."""

    def __init__(self, moving: set[Hashable], seeded: set[Hashable]) -> None:
        super().__init__()
        self.moving, self.seeded = moving, seeded
        self.steady: dict[Atom, Atom] = {}
        self.rest: dict[Atom, Atom] = {}

    def node(self, node: Node) -> Sequence[Atom]:
        results = super().node(node)
        if self.seeded.isdisjoint(node.results):
            return results
        if self.moving.isdisjoint(node.results):
            self.steady.update(zip(node.results, results))
        elif self._is_additive(node):
            for part in self.steady, self.rest:
                if any(given := [part.get(atom) for atom in node.inputs]):
                    (found,) = apply_jvp(node.primitive, self.inputs(node), results, given)
                    part.update({node.results[0]: found} if found else {})
        else:
            self.rest.update(zip(node.results, results))
        return results

    def _is_additive(self, node: Node) -> bool:
        """Whether the node is linear in what comes from the seed, and no point moves anything else of it."""
        primitive, linear = node.primitive, [atom for atom in node.inputs if atom in self.seeded]
        if primitive.overrides or not rules.is_ours(primitive, "jvp") or not primitive.own_rule("transpose"):
            return False
        is_sum = primitive.is_partwise or isinstance(primitive, Add | Subtract | Where)
        is_product = len(linear) == 1 and not isinstance(primitive, Divide)
        is_plain = primitive.has_one_result and not primitive.is_stack_operation
        is_steady = self.moving.isdisjoint(var for var in node.reads() if var not in linear)
        return (is_sum or is_product) and is_plain and is_steady and all(is_inexact(x.type.dtype) for x in linear)
