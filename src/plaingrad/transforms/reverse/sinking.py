"""Code sinking: move work into the one branch that needs its derivative, so an iteration that skips it pays nothing.

    before:  r = norm(d);  if r < cutoff: e += f(r)
    after:   r = norm(d);  if r < cutoff: e += f(norm(d))

A distance that is first compared with a cutoff is such work. The comparison still needs it, so the branch gets a
copy. The original is then inactive, and the two merge again when the forward pass is emitted.
"""

from __future__ import annotations

from collections.abc import Sequence

from plaingrad.ir import Atom, Builder, Effect, Node, Region
from plaingrad.passes.rewriting import is_small
from plaingrad.primitives.control import Control, If
from plaingrad.staging.primitive import Builtin
from plaingrad.transforms.activity import Activity
from plaingrad.transforms.carrying import Carrying


def sink_into_branches(region: Region, activity: Activity) -> Region:
    """A region that computes the same, or this one if nothing moves. Cloning it would undo the moves."""
    sunk: dict[Region, list[Node]] = {}
    for body in region.with_callees:
        _choose(body.nodes, body.results, activity, sunk)
    return _Sinking(sunk).region(region) if sunk else region


def _choose(nodes: Sequence[Node], results: Sequence[Atom], activity: Activity, sunk: dict[Region, list[Node]]) -> None:
    """Add to `sunk` the nodes with which each branch is to start."""
    takers: dict[Atom, Region | None] = dict.fromkeys(results)  # None, unless all active uses are in one branch.
    # A read that went past an update would need a second whole cotangent, so only these branches can take one.
    adjacent: set[Region] = set()

    def use(atoms: Sequence[Atom], taker: Region | None) -> None:
        takers.update({atom: taker if takers.get(atom, taker) is taker else None for atom in atoms})

    for node in filter(activity.reaches, reversed(nodes)):
        if _updates_large_array(node):
            adjacent.clear()
        if isinstance(node.primitive, If):
            adjacent.update(node.regions)
            for branch in node.regions:
                use(branch.free, branch)
            continue
        taker, *others = {takers.get(result) for result in activity.among(node.results)}
        reads_large = not all(is_small(atom.type) for atom in node.inputs)
        if taker is None or others or not _may_copy(node) or (reads_large and taker not in adjacent):
            use(list(node.uses()), None)
        else:
            sunk.setdefault(taker, []).append(node)
            use(node.inputs, taker)
    for inner in (region for node in nodes for region in node.regions):
        if inner in sunk:
            sunk[inner].reverse()
        _choose([*sunk.get(inner, ()), *inner.nodes], inner.results, activity, sunk)


def _updates_large_array(node: Node) -> bool:
    updates = node.bodies or node.primitive.updated_input is not None or node.primitive.is_stack_operation
    return bool(updates) and not all(is_small(result.type) for result in node.results)


def _may_copy(node: Node) -> bool:
    """Whether a copy of the node would merge with it, and would be no second update of one array."""
    primitive = node.primitive
    return (
        isinstance(primitive, Builtin)
        and not (isinstance(primitive, Control) or primitive.overrides or primitive.effect is Effect.ORDERED)
        and not (_updates_large_array(node) or any(result.bound_sizes for result in node.results))
    )


class _Sinking(Carrying):
    def __init__(self, sunk: dict[Region, list[Node]]) -> None:
        super().__init__()
        self.sunk = sunk

    def region(self, region: Region) -> Region:
        if region not in self.sunk:
            return super().region(region)
        copied = self.sunk[region]
        originals = {var: self[var] for node in copied for var in node.results}
        with Builder() as builder:  # With no parent, it finds no equal node outside.
            longer = builder.finish(self.inline(Region((), (*copied, *region.nodes), region.results)))
        self.atoms.update(originals)
        return longer
