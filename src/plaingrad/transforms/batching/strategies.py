"""The cost model of `vmap`: it chooses among three ways to run a batch, which all give the same results.

- *Together*: every value has a batch axis. It shares matrix products and calls of Python among the items.
- *Item by item*, in a `map`: for irregular code, and for loops whose items fill vectors by themselves.
- *In tiles*: a `map` over a few items together, for loops on scalars. Each item is a lane of a vector, a tile's
  values stay in registers, and its tape stays in the cache.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from plaingrad.ir import Effect, Node, Region, Size, Var
from plaingrad.primitives.control import Call, Control, Loop
from plaingrad.primitives.cost_model import TILE, is_worth_sharing, width
from plaingrad.primitives.indexing import WindowUpdate
from plaingrad.primitives.python import Raise
from plaingrad.staging.primitive import Builtin
from plaingrad.staging.traits import Cost
from plaingrad.transforms.batching.mapped_values import Divergence, has_vmap_rule


@dataclass(frozen=True)
class BatchPlan:
    """The separate nodes of `dependence` run on `tile` items at a time."""

    dependence: Divergence
    tile: int = 1


def has_visible_effects(region: Region) -> bool:
    """Whether a run that succeeds does more than return its results."""
    primitives = (node.primitive for node in region.all_nodes())
    return any(primitive.effect is Effect.ORDERED and not isinstance(primitive, Raise) for primitive in primitives)


def plan_together(region: Region, seeds: Iterable[Var]) -> BatchPlan:
    """Only irregular code runs item by item, so that the items share all that they can."""
    needed = Divergence(region, seeds)
    if has_visible_effects(region):
        return BatchPlan(needed)
    return _first_faithful(region, needed, _Costs(needed, weighs_loops=False).plans(region))


def plan_loop(region: Region, seeds: Iterable[Var], size: Size) -> BatchPlan:
    """The quickest plan that has the effects of a loop over `size` items."""
    if has_visible_effects(region):
        serial = Divergence(region, seeds, [node for node in region.nodes if node.effect is not Effect.PURE])
        return BatchPlan(serial.all_separate())
    needed = Divergence(region, seeds)
    plans = _Costs(needed, weighs_loops=True).plans(region)
    fitting = (plan for plan in plans if plan.tile == 1 or isinstance(size, Var) or plan.tile < size)
    return _first_faithful(region, needed, fitting)


def _first_faithful(region: Region, needed: Divergence, plans: Iterable[BatchPlan]) -> BatchPlan:
    """All that a separate node returns counts as mapped. That must not reach a result or a size that is not."""
    shared = {atom for result in region.results for atom in (result, *result.type.shape)} - needed.mapped
    return next((plan for plan in plans if shared.isdisjoint(plan.dependence.mapped)), BatchPlan(needed))


@dataclass(frozen=True)
class _Costs:
    dependence: Divergence
    weighs_loops: bool

    def plans(self, region: Region) -> Iterator[BatchPlan]:
        """Plans that should beat running together all that can, the best first."""
        if tile := self._tile(region):
            yield BatchPlan(self.dependence.all_separate(), tile)
        if slow := [node for body in region.with_callees for node in self._slow_nodes(body)]:
            yield BatchPlan(self.dependence.separating(slow))

    def _slow_nodes(self, region: Region) -> Iterator[Node]:
        """The outermost control flow that is quicker item by item."""
        for node in region.nodes:
            if isinstance(node.primitive, Control) and self.dependence.touches(node):
                if self._tile(Region((), (node,), ())) == 1:
                    yield node
                else:
                    yield from (slow for inner in node.regions for slow in self._slow_nodes(inner))

    def _tile(self, region: Region) -> int | None:
        """The best number of items to run together, or None for all."""
        nodes = list(self._mapped_nodes(region))
        if any(map(self._is_shared, nodes)):
            return None
        if any(map(self._is_irregular, nodes)):
            return 1
        loops = tuple(node for node in nodes if isinstance(node.primitive, Loop | Call) and self.weighs_loops)
        widths = {width(node) for node in self._mapped_nodes(Region((), loops, ()))}
        if not widths:
            return None
        return 1 if max(widths) >= TILE else TILE if max(widths) == 1 else TILE // 2

    def _mapped_nodes(self, region: Region) -> Iterator[Node]:
        return filter(self.dependence.touches, region.all_nodes())

    def _is_irregular(self, node: Node) -> bool:
        if isinstance(node.primitive, WindowUpdate) and not self.dependence.mapped.isdisjoint(node.inputs[2:]):
            return True
        return node in self.dependence.separate

    def _is_shared(self, node: Node) -> bool:
        """Whether one application for all the items costs much less than one for each."""
        primitive = node.primitive
        if node in self.dependence.separate:
            return False
        if primitive.cost_class is Cost.PRODUCT:
            return any(is_worth_sharing(atom.type) for atom in node.inputs if atom not in self.dependence.mapped)
        calls_python = primitive.cost_class in (Cost.FOURIER, Cost.FACTORISATION) and not primitive.own_rule("expand")
        return has_vmap_rule(primitive) and (calls_python or not isinstance(primitive, Builtin))
