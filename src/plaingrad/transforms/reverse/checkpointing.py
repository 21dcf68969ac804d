"""Online checkpointing: cut a loop whose tape has passed the limit into segments, which the backward pass runs again.

    before:  for(n, u) { yield f(u) }
    after:   while(u) { v, count = while(u) { yield f(u) }, until it would have filled its share of tape;
                        yield v, with the derivative of checkpoint(u) { for(count, u) { yield f(u) } } }

A segment ends once its tape would be as large as all the checkpoints so far. So neither the number of iterations nor
their sizes need be known in advance, and n iterations take the memory of about 3 sqrt(n).

A loop is left as it is until a call has shown the need. Each tape has a limit, and past it the call starts again.
"""

from __future__ import annotations

import enum
from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping, Sequence

from plaingrad.ir import OBJECT, ArrayType, Atom, Const, Effect, Location, Node, Region, Var, atom_size, size_atom
from plaingrad.primitives.checks import require
from plaingrad.primitives.cloning import Cloner
from plaingrad.primitives.control import COUNTER, FLAG, For, Loop, carried_params, conform, for_loop, trace, while_loop
from plaingrad.primitives.indexing import Read
from plaingrad.primitives.shapes import element_count, empty
from plaingrad.primitives.stacks import FULL_TAPE, LimitedPush, Push, TapePolicy, tape_policy
from plaingrad.staging.staged import Input, Int, Staged, atom_of, wrap
from plaingrad.transforms.carrying import Carrying
from plaingrad.transforms.counting import Counting
from plaingrad.transforms.reverse.effects import Logging
from plaingrad.transforms.reverse.override_gradient import OverrideGradient
from plaingrad.transforms.reverse.plan import TapePlan
from plaingrad.transforms.reverse.saving import Saving, choose_saving

FEW = 8  # A loop with no more iterations than this gains nothing from segments.
MANY = 32  # The checkpoints' worth of memory past which one more round of checkpointing pays.


class Overflow(enum.Enum):
    """What has passed the limit. With a location, it is the subject of a `TapePolicy`."""

    TAPE = "the tape of the whole function, or of a region that is run again"
    ITERATION = "the tape of one iteration of a loop"
    CHECKPOINTS = "the checkpoints of a loop"


def push_for(plan: TapePlan, region: Region, place: Location | None = None) -> Push:
    """The push for the tape of a region: the whole function, or else one that runs again at this place."""
    policy, subject = tape_policy.get(), (Overflow.TAPE, place)
    if policy is None or place in plan.segmented or not any(_outermost(plan, region)):
        return Push()
    return Push() if policy.has_overflowed(subject) else LimitedPush(policy.limit, policy.failure(subject))


def with_checkpoints(plan: TapePlan) -> tuple[Region, set[Location]] | None:
    """The plan's region with segments in the loops that need them, and the places of those. None if none does."""
    if (policy := tape_policy.get()) is None:
        return None
    owners = [node for node in plan.region.all_nodes() if node.regions and node not in plan.reversed]
    tapes = [(plan.region, None), *((node.regions[0], node.location.derived()) for node in owners)]
    pending = [
        loop
        for region, place in tapes
        if (loops := list(_outermost(plan, region))) and policy.has_overflowed((Overflow.TAPE, place))
        for loop in loops
    ]
    chosen = set(pending)
    while pending:
        if policy.has_overflowed((Overflow.ITERATION, (loop := pending.pop()).location)):
            pending += (inner := set(_outermost(plan, loop.regions[0])) - chosen)
            chosen |= inner
    if not chosen:
        return None
    return _Checkpointing(plan, policy, chosen).region(plan.region), {loop.location.derived() for loop in chosen}


def _outermost(plan: TapePlan, region: Region, seen: set[Region] | None = None) -> Iterator[Node]:
    """The outermost loops that push to the region's tape and can be cut into segments."""
    seen = set() if seen is None else seen
    for node in region.nodes:
        if node not in plan.reversed or not plan.tape_dtypes(node):
            continue
        if isinstance(node.primitive, Loop) and _may_cut(plan, node):
            yield node
            continue
        for body in node.bodies:
            if body not in seen:
                seen.add(body)
                yield from _outermost(plan, body, seen)


def _may_cut(plan: TapePlan, loop: Node) -> bool:
    """A log of effects holds no objects, and would hide that an effect needs a derivative."""
    count = loop.inputs[0]
    if isinstance(loop.primitive, For) and isinstance(count, Const) and count.value <= FEW:
        return False
    return not any(
        node is loop or (plan.activity.reaches(node) and not node.bodies and _needs_python(node))
        for node in loop.regions[0].all_nodes()
    )


def _needs_python(node: Node) -> bool:
    return node.primitive.effect is Effect.ORDERED or any(atom.type.dtype == OBJECT for atom in node.inputs)


class _Checkpointing(Carrying):
    def __init__(self, plan: TapePlan, policy: TapePolicy, loops: Collection[Node]) -> None:
        super().__init__()
        self.plan, self.policy, self.loops = plan, policy, loops

    def node(self, node: Node) -> Sequence[Atom]:
        if node not in self.loops:
            return super().node(node)
        steering, *initial = map(wrap, self.inputs(node))
        is_nested = self.policy.has_overflowed((Overflow.CHECKPOINTS, node.location))
        stop, go = (steering, steering > 0) if isinstance(node.primitive, For) else (None, steering)
        return self.conformed(node, _Segments(self, node).emit(go, 0, stop, initial, is_nested=is_nested))


class _Segments:
    """Emits the iterations of one loop."""

    def __init__(self, outer: _Checkpointing, loop: Node) -> None:
        self.outer, self.loop, self.body = outer, loop, loop.regions[0]
        self.types = list(map(outer.type_of, carried_params(loop)))
        self.saving = choose_saving(loop)

    def emit(
        self, go: Staged, first: Int, stop: Staged | None, initial: Sequence[Staged], *, is_nested: bool
    ) -> list[Atom]:
        """The iterations from `first` to `stop`, or to the end of a `while`.

        If it `is_nested`, each segment is as long as can be cut into segments in its turn, for 5 cbrt(n) in all.
        """

        def segment(start: Staged, number: Staged, held: Staged, *state: Staged) -> list[Input]:
            saved = list(map(_saved, self.saving, state))
            size = _bytes([COUNTER, COUNTER, *(x.type for x, how in zip(state, self.saving) if how is Saving.WHOLE)])
            number, held = number + 1, held + size
            run = trace(lambda: self._measure(start, stop, held * number // 2 if is_nested else held, state))
            log = Logging(run)
            go, end, taped, *values = map(wrap, log.inline(run))
            self._watch(taped // (end - start), size, number, held)

            def again(*params: Staged) -> Sequence[Input]:
                restored = list(map(_restored, self.saving, params, initial))
                if is_nested:
                    finals = self.emit(end > start, start, end, restored, is_nested=False)
                else:
                    finals = self._iterate(start, end, restored)
                return [conform(final, value.type) for final, value in zip(finals, values)]

            results = log.checkpoint(trace(again, [x.type for x in saved]), saved, list(map(atom_of, values)))
            return [go, end, number, held, *results]

        finals = while_loop(go, segment, [first, 0, 0, *initial], [COUNTER] * 3 + self.types)
        return list(map(atom_of, finals[3:]))

    def _arguments(self, counter: Staged, state: Iterable[Staged]) -> list[Atom]:
        return [*[counter.atom] * self.loop.primitive.steering_params, *map(atom_of, state)]

    def _iterate(self, start: Staged, end: Staged, state: Sequence[Staged]) -> list[Atom]:
        def iteration(number: Staged, *state: Staged) -> list[Atom]:
            results = self.outer.inline(self.body, self._arguments(start + number, state))
            return results[self.loop.primitive.steering_results :]

        return list(map(atom_of, for_loop(end - start, iteration, state, self.types)))

    def _measure(self, start: Staged, stop: Staged | None, room: Staged, state: Sequence[Staged]) -> list[Staged]:
        """Whether the loop goes on after the iterations that fill `room`, their end and their bytes, and the state."""
        measuring = _Measuring(self.outer.plan, self.outer.atoms)

        def iteration(_: Staged, counter: Staged, taped: Staged, *state: Staged) -> list[Input]:
            *results, size = measuring.counting(self.body, self._arguments(counter, state))
            counter, taped = counter + 1, taped + wrap(size)
            go = wrap(results[0]) if stop is None else counter < stop
            return [go & (taped < room), go, counter, taped, *results[self.loop.primitive.steering_results :]]

        return while_loop(True, iteration, [True, start, 0, *state], [FLAG, COUNTER, COUNTER, *self.types])

    def _watch(self, iteration: Staged, checkpoint: Int, number: Staged, held: Staged) -> None:
        """Start the call again where more checkpointing would save much. All but `number` are in bytes."""
        policy = self.outer.policy

        def unless(subject: Hashable, ok: Staged) -> None:
            if not policy.has_overflowed(subject):
                require(ok, policy.failure(subject), FULL_TAPE)

        unless((Overflow.CHECKPOINTS, self.loop.location), (held <= policy.limit) | (number <= MANY))
        if any(_outermost(self.outer.plan, self.body)):
            fits = (iteration <= policy.limit) | (iteration <= MANY * checkpoint)
            unless((Overflow.ITERATION, self.loop.location), fits)


def _saved(how: Saving, value: Staged) -> Atom:
    return value.atom if how is Saving.WHOLE else _standing_for(empty(value.shape, value.dtype), value)


def _restored(how: Saving, saved: Staged, initial: Staged) -> Staged:
    return wrap(_standing_for(Read((1,))(initial, 0, saved.shape[0]), saved)) if how is Saving.LENGTH else saved


def _standing_for(value: Staged, source: Staged) -> Atom:
    return OverrideGradient(1, 1).emit(conform(value, source.type), source.atom)[0]


def _bytes(types: Iterable[ArrayType]) -> Int:
    return sum(element_count(each.shape) * each.dtype.itemsize for each in types)


class _Measuring(Counting):
    """Counts the bytes that a region would push to its tape."""

    def __init__(self, plan: TapePlan, atoms: Mapping[Var, Atom]) -> None:
        super().__init__(())
        self.plan, self.plain = plan, Cloner()
        self.atoms = self.plain.atoms = dict(atoms)

    def _holds_counted(self, node: Node) -> bool:
        return node in self.plan.reversed and bool(self.plan.tape_dtypes(node))

    def node(self, node: Node) -> Sequence[Atom]:
        return super().node(node) if self._holds_counted(node) else self.plain.node(node)

    def inline(self, region: Region, arguments: Sequence[Atom] = ()) -> list[Atom]:
        results = super().inline(region, arguments)
        if taped := [var.type for group in self.plan.cuts[region].pops for var in group]:
            types = [ArrayType([atom_size(self[size_atom(n)]) for n in each.shape], each.dtype) for each in taped]
            self.increase(wrap(atom_of(_bytes(types))))
        return results
