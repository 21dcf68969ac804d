"""The tape plan: what the backward sweep decides to tape, recompute or undo, for the steps that emit both passes."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from plaingrad.ir import Atom, Effect, Function, Location, Node, Region, Var
from plaingrad.passes.rewriting import is_small
from plaingrad.primitives.control import Call, CheckpointCall, If, Loop, Map, carried, flows
from plaingrad.primitives.elementwise import Elementwise
from plaingrad.staging.primitive import Builtin
from plaingrad.transforms.activity import Activity, reachable
from plaingrad.transforms.reverse.undo import History, find_history


@dataclass(frozen=True)
class Cut:
    """How one run of a region's backward pass gets the values of the same run of its forward pass.

    It computes `early` again, makes the `pops` in order, and then computes `late` again. The values of one pop
    have one dtype, and their sizes are known by then.
    """

    early: tuple[Node, ...]
    pops: tuple[tuple[Var, ...], ...]
    late: tuple[Node, ...]


@dataclass(frozen=True)
class Marker(Builtin):
    """Starts a region of the backward pass. Its results are the forward variables that the region reads.

    Its first inputs are the values of `given`, and the others are the outer variables that it needs.
    """

    inputs = ("*given", "*outer")
    outputs = ("*restored",)
    effect = Effect.ORDERED
    given: tuple[Var, ...]


@dataclass(frozen=True)
class Recall(Marker):
    """Restores them as `cut` says."""

    name = "recall"
    cut: Cut


@dataclass(frozen=True)
class Rerun(Marker):
    """Restores them by running `forward`, which fills tapes of its own."""

    name = "rerun"
    forward: Region
    is_checkpoint: bool  # Whether the first run is in scope, so that a pass could merge the two.


class TapePlan:
    def __init__(self, region: Region, activity: Activity, segmented: Container[Location | None] = ()) -> None:
        self.region = region
        self.activity = activity
        self.segmented = segmented  # The places of the checkpoints whose tapes keep themselves short.
        self.cuts: dict[Region, Cut] = {}
        # The number of iterations of each `while` body, as one more result of its loop.
        self.iterations: dict[Region, Var] = {}
        # What each write that is undone destroys, as one more result of the write.
        self.overwritten: dict[Node, Var] = {}
        # Each version of an array whose writes are undone.
        self.histories: dict[Atom, History] = {}
        # Each `if`, loop and call that the backward pass reverses, and its reverse, with the former.
        self.reversed: dict[Node, Node] = {}
        # The reverse of each checkpoint, which is a region only to give its marker a place.
        self.checkpoints: set[Node] = set()
        self.functions: dict[Function, Function] = {}

    def results(self, node: Node) -> list[Var]:
        """The node's results, the sizes that they bind, and its notes."""
        sizes = [size for result in node.results for _, size in result.bound_sizes]
        return [*node.results, *sizes, *self.notes(node)]

    def notes(self, node: Node) -> list[Var]:
        """What only the recorded forward pass finds out at this node."""
        notes = [self.overwritten.get(node), *map(self.iterations.get, node.regions)]
        return [note for note in notes if note is not None]

    def start_undoing(self, loop: Node) -> list[History]:
        """The arrays whose writes are best undone from the end of this loop on."""
        started = []
        for slot, (initial, param, _, _) in enumerate(carried(loop)):
            # The final version may have to be taped, which must cost no more than making the first one did.
            is_new = isinstance(initial, Var) and initial.node and isinstance(initial.node.primitive, Elementwise)
            if param in self.histories or param not in self.activity or is_small(param.type):
                continue
            if (is_new or initial not in self.fleeting) and (history := find_history(loop, slot, self.activity)):
                self.histories.update(dict.fromkeys(history.versions, history))
                started.append(history)
        return started

    def is_costly(self, atom: Atom, region: Region) -> bool:
        """Whether the backward pass of the region, as it begins, could have this array only from the tape."""
        undone = atom in self.histories and region not in self.histories[atom].last
        return atom in self.fleeting and not undone and not is_small(atom.type)

    def tape_dtypes(self, node: Node) -> list[np.dtype[Any]]:
        """The stacks that a reversed node pushes to, or that its reverse pops from."""
        cuts = self._cuts_under(self.reversed[node], set())
        return sorted({group[0].type.dtype for cut in cuts for group in cut.pops}, key=str)

    def is_untaped(self, region: Region) -> bool:
        """Whether a region that has its cut surely pushes nothing. A function that it calls may have no cut yet."""
        inner = [node for node in region.nodes if node in self.reversed]
        return not self.cuts[region].pops and all(
            node.regions and all(map(self.is_untaped, node.regions)) for node in inner
        )

    def has_long_tape(self, region: Region) -> bool:
        """Whether a loop in the region pushes, and the region calls no function, which might have no cut yet."""
        inner = [node for node in region.nodes if node in self.reversed]
        return not region.functions and any(
            self.has_long_tape(body) if isinstance(node.primitive, If) else not self.is_untaped(body)
            for node in inner
            for body in node.regions
        )

    def _cuts_under(self, node: Node, seen: set[Region]) -> Iterator[Cut]:
        for region in node.bodies:
            if region not in seen:
                seen.add(region)
                yield self.cuts[region]
                for inner in region.nodes:
                    if inner in self.reversed:
                        yield from self._cuts_under(inner, seen)

    @cached_property
    def fleeting(self) -> set[Atom]:
        """The values that are made anew on each iteration or call, other than views of those that are not.

        The backward pass has a fleeting array only at the price of a copy for each time that it was made.
        """
        made: list[Atom] = []
        views: dict[Atom, list[Atom]] = defaultdict(list)

        def visit(region: Region, repeated: bool) -> None:
            for node in region.nodes:
                if node.primitive.is_view:
                    for base, view in zip(node.inputs, node.results):
                        views[base].append(view)
                elif repeated:
                    made.extend(node.results)
                if isinstance(node.primitive, Call):
                    for argument, param in zip(node.inputs, node.primitive.function.body.params):
                        views[argument].append(param)
                loops = isinstance(node.primitive, Loop)
                for body in node.regions:
                    made.extend(body.params if loops else ())
                    visit(body, loops or (repeated and not isinstance(node.primitive, Map | CheckpointCall)))

        visit(self.region, False)
        for function in self.region.functions:
            visit(function.body, True)
        return reachable(made, views)

    def only_read(self, function: Function) -> Sequence[Var]:
        """The active arrays that the function takes and does not return changed. Callers lend it their totals."""
        changed = reachable(function.body.results, self._earlier_versions)
        return [p for p in self.activity.among(function.body.params) if p not in changed and not is_small(p.type)]

    @cached_property
    def _earlier_versions(self) -> dict[Atom, list[Atom]]:
        earlier: dict[Atom, list[Atom]] = defaultdict(list)
        for node in self.region.all_nodes():
            primitive = node.primitive
            keeps_memory = primitive.rearranges_elements or primitive.is_stack_operation
            taken = node.inputs[:1] if keeps_memory else primitive.updated(node.inputs)
            for before, after in (*zip(taken, node.results), *flows(node)):
                earlier[after].append(before)
        return earlier
