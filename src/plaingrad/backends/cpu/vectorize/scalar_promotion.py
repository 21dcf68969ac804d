"""Scalar promotion: keep in a register what a loop adds to one place of an array, and add it to the array once.

before:  for i in range(n): a[k] += x[i]
after:   t = -0.0;  for i in range(n): t += x[i];  a[k] += t    # skipped if t is still -0.0
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence

import numpy as np

from plaingrad import passes
from plaingrad.backends.cpu.alias_analysis import is_small
from plaingrad.backends.cpu.vectorize.access_analysis import MOST_ACCESSES, Indices
from plaingrad.backends.cpu.vectorize.update_chains import UnfitError, UpdateChains
from plaingrad.ir import ArrayType, Atom, Builder, Const, FrameState, Node, Region, Var, current_builder
from plaingrad.primitives.cloning import Cloner
from plaingrad.primitives.control import For, carried_params, cond
from plaingrad.primitives.elementwise import add
from plaingrad.primitives.indexing import Accumulate, Windowed
from plaingrad.primitives.safepoints import rematerialised
from plaingrad.staging.staged import Staged, atom_of, wrap
from plaingrad.transforms.carrying import Carrying, Extras

# A place is the position of a carried array, the primitive that adds to it, and the window.
_Place = tuple[int, Accumulate, tuple[Atom, ...]]


def promote_sums(graph: Region) -> Region:
    if not any(isinstance(node.primitive, For) and _fixed_places(node) for node in graph.all_nodes()):
        return graph
    with Builder():
        return passes.simplify(_Promoter().region(graph), is_lowered=True)


def _fixed_places(loop: Node) -> dict[Node, _Place]:
    """The nodes that add to the same small place on every iteration, which nothing in the loop reads or overwrites."""
    (body,) = loop.regions
    if not any(isinstance(node.primitive, Accumulate) for node in body.walk()):
        return {}
    indices, found = Indices(loop), {}
    for slot, param in enumerate(carried_params(loop)):
        accesses = _accesses(body, param, slot) if param.type.shape and not param.bound_sizes else []
        others = [node for node in accesses if not isinstance(node.primitive, Accumulate)]
        for node in accesses:
            window = node.inputs[2:]
            if node in others or not indices.inner.isdisjoint(window):
                continue
            is_lane = is_small(param.type) and all(isinstance(atom, Const) for atom in window)
            fits = not is_lane and is_small(node.primitive.window_type(node.inputs))
            if fits and all(indices.are_apart(node, other) for other in others):
                found[node] = slot, node.primitive, window
    return found


def _accesses(body: Region, param: Var, slot: int) -> list[Node]:
    """All that the body does with a carried array, if that is to read and update windows of it."""
    try:
        chains = UpdateChains(body, {param: slot}, lambda *_: None)
    except UnfitError:
        return []
    accesses = chains.accesses[slot]
    is_plain = all(isinstance(node.primitive, Windowed) and not node.primitive.overrides for node in accesses)
    handed_on = {position: atom for position, atom in enumerate(body.results) if atom in chains.keys}
    return accesses if is_plain and len(accesses) <= MOST_ACCESSES and handed_on == {slot: chains.last[slot]} else []


class _Promoter(Carrying):
    def node(self, node: Node) -> Sequence[Atom]:
        if not isinstance(node.primitive, For):
            return super().node(node)
        # The inner loops go first, since what they add afterwards may move out of this one too.
        inputs, body = self.inputs(node), self.region(node.regions[0])
        with Builder.nested():
            For().emit(*inputs, regions=(body,))
            loop = current_builder().nodes[-1]
        if not (places := _fixed_places(loop)):
            current_builder().describe(loop)
            current_builder().absorb([loop])
            return self.restate(node, loop.results)
        summing = _Summing(places, loop)
        results = list(summing.node(loop))
        for place in summing.types:
            results[place[0]] = _add_once(results[place[0]], place, wrap(summing.state[place]))
        return self.restate(node, results)


def _add_once(array: Atom, place: _Place, total: Staged) -> Atom:
    """If no iteration added anything, the place may be out of bounds. A sum that is still neutral need not be added."""
    _, primitive, window = place
    counts = (total != 0) | ~np.signbit(total) if total.dtype.kind == "f" else total != 0
    (result,) = cond(np.any(counts), lambda: primitive.emit(array, total.atom, *window), lambda: [array])
    return atom_of(result)


class _Summing(Carrying):
    """Copies one loop. Its state is the sum for each place."""

    def __init__(self, places: dict[Node, _Place], loop: Node) -> None:
        super().__init__()
        self.places = places
        slots, params = {slot for slot, *_ in places.values()}, carried_params(loop)
        chains = (UpdateChains(loop.regions[0], {params[slot]: slot}, lambda *_: None) for slot in slots)
        self.slots = {version: slot for each in chains for version, slot in each.keys.items()}
        self.types = {place: node.primitive.window_type(node.inputs) for node, place in places.items()}
        for place, like in self.types.items():
            self.state[place] = Const(np.full(like.shape, -0.0), like.dtype)

    def frame_state(self, state: FrameState) -> FrameState:
        def with_sums(old: Atom) -> Atom:
            array = self[old]
            for place in (place for place in self.types if place[0] == self.slots.get(old)):
                array = _add_once(array, place, wrap(self.state[place]))
            return array

        return rematerialised(state, lambda: map(with_sums, state.operands))

    def extras(self, node: Node) -> Extras:
        inside = (inner for region in node.regions for inner in region.walk() if inner in self.places)
        found: dict[Hashable, ArrayType] = {self.places[inner]: self.types[self.places[inner]] for inner in inside}
        return found

    def node(self, node: Node) -> Sequence[Atom]:
        if node.primitive.callee is not None:  # The promoter copies each function, and may be inside this one.
            return Cloner.node(self, node)
        if node not in self.places:
            return super().node(node)
        place = self.places[node]
        (self.state[place],) = add.emit(self.state[place], self[node.inputs[1]])
        return [self[node.inputs[0]]]
