"""Taping: emit the forward and backward passes, with one stack for each dtype threaded through all control flow.

before:  for(n) { x = sin(x) };  for(n) { x = recall();  dx *= cos(x) }
after:   for(n) { push(tape, x);  x = sin(x) };  for(n) { x = pop(tape);  dx *= cos(x) }
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from plaingrad.ir import INDEX, ArrayType, Atom, Const, Effect, FrameState, Node, Region, Var, at, is_inexact
from plaingrad.primitives.control import COUNTER, CheckpointCall, conform
from plaingrad.primitives.elementwise import add
from plaingrad.primitives.indexing import Read
from plaingrad.primitives.safepoints import Stateless
from plaingrad.primitives.shapes import Barrier, empty
from plaingrad.primitives.stacks import Push, new_stack, pop
from plaingrad.staging.staged import atom_of, wrap
from plaingrad.transforms.carrying import Carrying, Extras
from plaingrad.transforms.reverse.checkpointing import push_for
from plaingrad.transforms.reverse.override_gradient import OverrideGradient
from plaingrad.transforms.reverse.plan import Cut, Marker, Recall, Rerun, TapePlan


class _Plain(Carrying):
    """The forward pass with no tape."""

    def node(self, node: Node) -> Sequence[Atom]:
        if isinstance(node.primitive, OverrideGradient):
            return [self[atom] for atom in node.inputs[: node.primitive.values]]
        return super().node(node)


class Again(_Plain, Stateless):
    """The forward pass once it is known to succeed: with no checks and no effects. Nothing reads an effect's result."""

    def node(self, node: Node) -> Sequence[Atom]:
        if node.primitive.effect is Effect.ORDERED:
            types = map(self.type_of, node.results)
            return [atom_of(empty([size or 0 for size in like.shape], like.dtype)) for like in types]
        if hasattr(node.primitive, "unchecked"):
            return [atom_of(node.primitive.unchecked(*map(wrap, self.inputs(node))))]
        return super().node(node)


class _Taping(Carrying):
    def __init__(self, plan: TapePlan) -> None:
        super().__init__()
        self.plan = plan

    def extras(self, node: Node) -> Extras:
        dtypes = self.plan.tape_dtypes(node) if node in self.plan.reversed else []
        return {dtype: ArrayType((None,), dtype) for dtype in dtypes}


class Recorder(_Taping):
    """Emits the forward pass. Each region that is reversed ends by pushing what its cut tapes."""

    def __init__(self, plan: TapePlan, push: Push, plain: _Plain | None = None) -> None:
        super().__init__(plan)
        self.push = push
        self.plain = plain or _Plain()
        self.atoms = self.plain.atoms

    def frame_state(self, state: FrameState) -> FrameState | None:
        return self.plain.frame_state(state)

    def extras(self, node: Node) -> Extras:
        return {**super().extras(node), **dict.fromkeys(self._counters(node.regions), COUNTER)}

    def _counters(self, regions: Iterable[Region]) -> list[Var]:
        return [self.plan.iterations[body] for body in regions if body in self.plan.iterations]

    def node(self, node: Node) -> Sequence[Atom]:
        if node in self.plan.overwritten:
            array, _, *window = self.inputs(node)
            (self.atoms[self.plan.overwritten[node]],) = Read(node.primitive.steps).emit(array, *window)
        if node not in self.plan.reversed:
            return self.plain.node(node)
        for dtype in self.plan.tape_dtypes(node):
            if dtype not in self.state:
                self.state[dtype] = atom_of(new_stack(dtype))
        counters = self._counters(node.regions)
        self.state.update(dict.fromkeys(counters, Const(0, INDEX)))
        results = super().node(node)
        self.atoms.update((counter, self.state.pop(counter)) for counter in counters)
        return results

    def inline(self, region: Region, arguments: Sequence[Atom] = ()) -> list[Atom]:
        results = super().inline(region, arguments)
        for group in reversed(self.plan.cuts[region].pops if region in self.plan.cuts else ()):
            dtype = group[0].type.dtype
            (self.state[dtype],) = self.push.emit(self.state[dtype], *(self[var] for var in group))
        for counter in self._counters([region]):
            (self.state[counter],) = add.emit(self.state[counter], Const(1, INDEX))
        return results


class Rewinder(_Taping):
    """Emits the backward pass. Each marker becomes the pops and the computations that it stands for."""

    def __init__(self, plan: TapePlan) -> None:
        super().__init__(plan)
        self.again = Again()
        self.atoms = self.again.atoms

    def resume(self, recorder: Recorder, variables: Iterable[Var]) -> None:
        """Go on from the end of a forward pass, with its tapes and its values of these variables."""
        self.atoms.update((var, recorder[var]) for var in variables)
        self.state = dict(recorder.state)

    def inline(self, region: Region, arguments: Sequence[Atom] = ()) -> list[Atom]:
        marker = next((node.primitive for node in region.nodes if isinstance(node.primitive, Marker)), None)
        # A branch may pop its own copy of an outer array, and a rerun has tapes of its own.
        popped = [var for group in marker.cut.pops for var in group] if isinstance(marker, Recall) else []
        outer_atoms, outer_state = {var: self.atoms[var] for var in popped if var in self.atoms}, self.state
        results = super().inline(region, arguments)
        self.atoms.update(outer_atoms)
        if isinstance(marker, Rerun):
            self.state = outer_state
        return results

    def node(self, node: Node) -> Sequence[Atom]:
        match node.primitive:
            case Recall(given=given, cut=cut):
                self.bind(given, [self[atom] for atom in node.inputs[: len(given)]])
                self._recall(cut)
            case Rerun(given=given, forward=forward):
                self._rerun(node, given, forward)
            case CheckpointCall() if node in self.plan.checkpoints:
                return self.restate(node, self.inline(node.regions[0]))
            case OverrideGradient():
                return self.again.node(node)
            case _:
                return super().node(node)
        return [conform(self[var], self.type_of(var)) for var in node.results]

    def _recall(self, cut: Cut) -> None:
        self._compute(cut.early)
        popped: dict[Var, Atom] = {}
        for group in cut.pops:
            dtype = group[0].type.dtype
            shapes = [[size if type(size) is int else self[size] for size in var.type.shape] for var in group]
            self.state[dtype], *values = map(atom_of, pop(self.state[dtype], shapes))
            popped.update(zip(group, values))
            self.atoms.update(popped)
        self._compute(cut.late, popped)

    def _compute(self, nodes: Iterable[Node], popped: Iterable[Var] = ()) -> None:
        """Compute the nodes again. A size that was popped, for an array's sake, stays the variable that it is."""
        kept = {var: self.atoms[var] for var in popped}
        for node in nodes:
            with at(node.location):
                self.bind(node.results, self.again.node(node))
            self.atoms.update((var, kept[var]) for var in self.plan.results(node) if var in kept)

    def _rerun(self, marker: Node, given: Sequence[Var], forward: Region) -> None:
        recorder = Recorder(self.plan, push_for(self.plan, forward, marker.location), Again())
        # Every other variable that the rerun meets, such as a size in a type, stands for what it does here.
        recorder.atoms.update((var, self[var]) for var in forward.free)
        values = self.inputs(marker)
        if marker.primitive.is_checkpoint:
            values = [Barrier().emit(v)[0] if isinstance(v, Var) and is_inexact(v.type.dtype) else v for v in values]
        recorder.bind(given, values[: len(given)])
        outer = zip(marker.inputs[len(given) :], values[len(given) :])
        recorder.atoms.update((var, value) for var, value in outer if isinstance(var, Var))
        recorder.inline(forward)
        self.resume(recorder, marker.results)
