"""Branches and loops."""

from __future__ import annotations

import operator
from collections.abc import Hashable, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property
from typing import cast

from plaingrad.backends.cpu import vectors
from plaingrad.backends.cpu.arrays import MemRef
from plaingrad.backends.cpu.bridge.state import Patience
from plaingrad.backends.cpu.llvm.types import I1
from plaingrad.backends.cpu.llvm.values import Value
from plaingrad.backends.cpu.lowering import passing, stacks
from plaingrad.backends.cpu.lowering.unwinding import Head, Values
from plaingrad.backends.cpu.polling import polled_range, polled_while
from plaingrad.backends.cpu.region_frames import Held, RegionFrame, lowers
from plaingrad.backends.cpu.symbolic_sizes import Count, count_of, value_of
from plaingrad.backends.cpu.vectorize.dependence import CarriedRole, Independence
from plaingrad.backends.cpu.vectorize.small_arrays import elements_of
from plaingrad.backends.cpu.vectorize.store_coalescing import Neighbours
from plaingrad.backends.cpu.vectorize.vector_loop import LaneAccumulator, VectorLoop
from plaingrad.backends.cpu.vectorize.vector_memory import LaneAddress
from plaingrad.ir import Atom, Node, Region, Var
from plaingrad.primitives import cost_model
from plaingrad.primitives.control import If, While, carried, passed_inputs


class State:
    """The variables that hold a node's results while its regions run. LLVM turns them into phis."""

    def __init__(self, frame: RegionFrame, node: Node, ways: Sequence[passing.CallingConvention]) -> None:
        self.frame, self.node, self.ways = frame, node, ways
        self.variables = [frame.f.variable(type) for type in passing.types_of(ways)]

    def store(self, values: Sequence[Value]) -> None:
        for variable, value in zip(self.variables, values, strict=True):
            variable.value = value

    def load(self, receiver: RegionFrame) -> list[Held]:
        bases = passing.bases_of(self.frame, self.ways, self.node.results)
        return passing.unpack(receiver, self.ways, [variable.value for variable in self.variables], bases)

    def leave(self, inner: RegionFrame) -> None:
        """Store the results of a region that has run, and free the rest of what it owns."""
        results = inner.region.results
        self.store(passing.pack(inner, self.ways, results[len(results) - len(self.ways) :]))
        inner.close()

    @cached_property
    def head(self) -> Head | None:
        """That of a loop which changes the caller's state."""
        head = Head.of(self.frame, self.node.regions[0])
        return head if head and head.changing else None

    def at_head(
        self, *counter: Value, values: Values | None = None, patience: Patience | None = None
    ) -> AbstractContextManager[None]:
        """The scope of polls that stop a loop with the values that it carries, or with those given."""
        if self.head is None:
            return nullcontext()
        return self.head.stops(self.head.body.params, lambda pad: [*counter, *(values or self.load)(pad)], patience)


@lowers(If)
def branch(frame: RegionFrame, node: Node) -> list[Held]:
    aliasing = frame.aliasing
    state = State(frame, node, [passing.way_for(aliasing, var, var in aliasing.prefixes) for var in node.results])
    bases = {aliasing.prefixes[way.var] for way in state.ways if isinstance(way, passing.Prefix)}
    isolated = {}
    for atom in aliasing.consumed(node):
        insists = any(result in frame.program.history_of(atom) for result in node.results)
        if (array := frame.isolate(atom, bases, insists=insists)) and array is not frame.held(atom):
            isolated[cast(Var, atom)] = array
    branches = [frame.inner(region) for region in node.regions]
    frame.hand_over(branches, bases)
    rare = cost_model.rare_branch(node)
    with frame.f.if_else(frame.register(node.inputs[0]), None if rare is None else rare is node.regions[1]) as arms:
        for arm, inner in zip(arms, branches):
            inner.is_cold |= inner.region is rare
            with arm:
                inner.bind(list(isolated), list(isolated.values()))
                inner.run()
                state.leave(inner)
    return state.load(frame)


def enter_loop(frame: RegionFrame, node: Node, initial: Sequence[Atom]) -> State:
    aliasing = frame.aliasing
    ways = [passing.way_for(aliasing, param, result in aliasing.prefixes) for _, param, _, result in carried(node)]
    state = State(frame, node, ways)
    state.store(passing.pack(frame, ways, initial, node.regions[0].free))
    return state


def _run_body(state: State, counter: Sequence[Value], *, keeps_order: bool = False) -> RegionFrame:
    if state.head and state.head.has_long_iterations:
        with state.at_head(*counter):
            state.frame.context.poll_if_overdue()
    inner = state.frame.inner(state.node.regions[0], loops=1)
    inner.keeps_order |= keeps_order
    inner.bind(inner.region.params, [*counter, *state.load(inner)])
    inner.run()
    return inner


def spreadable(frame: RegionFrame, loop: Node) -> Independence | None:
    """What lets the iterations of a `for` run in lanes or on threads, if they may here."""
    found = frame.program.planner.independence(loop)
    return None if found and found.reorders_sums and frame.keeps_order else found


def run_iterations(state: State, first: Count, count: Count) -> None:
    """Make `count` iterations of a `for`, numbered from `first`."""
    frame, loop = state.frame, state.node
    found = None if frame.is_cold else spreadable(frame, loop)
    if found is None or (plan := frame.program.planner.plan(loop)) is None:
        with polled_range(
            frame.context, first, count, loop.regions[0], is_final=frame.is_cold, at_head=state.at_head
        ) as index:
            state.leave(_run_body(state, [index]))
        return
    schedule = VectorLoop(frame, loop, plan, first, count)
    with schedule.strips(state.at_head) as most:
        _run_groups(state, schedule, most, found)
        with schedule.leftovers() as index:
            state.leave(_run_body(state, [index], keeps_order=set(found.roles) != {CarriedRole.REDUCTION}))


def _run_groups(state: State, schedule: VectorLoop, most: Value, found: Independence) -> None:
    """Make up to `most` iterations in lanes."""
    f, plan, body, start = state.frame.f, schedule.plan, schedule.body, schedule.next
    counter, *params = body.params
    keeper = state.frame.inner(Region(tuple(params), (), tuple(params)))
    held = state.load(keeper)
    arrays = {slot: array for slot, array in enumerate(held) if isinstance(array, MemRef)}
    sums = {
        slot: LaneAccumulator(f, how, params[slot].type, plan.lanes)
        for slot, how in plan.reductions.items()
        if slot not in arrays
    }
    lengths = {slot: value_of(f, arrays[slot].shape[0]) for slot in plan.tapes}
    cells = keeper.count(plan.wave.row.inputs[0]) if plan.wave else 1
    changes = {slot: cells * change for slot, change in plan.tapes.items()}

    def length_after(slot: int, iterations: Value) -> Count:
        return count_of(lengths[slot] + iterations * value_of(f, changes[slot]))

    for slot in (slot for slot, change in plan.tapes.items() if change > 0):
        arrays[slot] = stacks.with_length(keeper, params[slot], arrays[slot], length_after(slot, most))
    neighbours = [Neighbours(f, lags, plan.lanes) for lags in plan.neighbours]

    at_start = [arrays[slot].prefix(count_of(lengths[slot])) if slot in lengths else x for slot, x in enumerate(held)]

    with state.at_head(start, values=lambda _: at_start, patience=Patience.LONG), schedule.groups() as (first, failed):
        places: dict[Hashable, LaneAddress] = {slot: LaneAddress(array) for slot, array in arrays.items()}
        for slot, change in changes.items():
            stride = arrays[slot].strides[0]  # A stack that is only popped may be a view.
            top = length_after(slot, first - start) * stride
            places[slot] = LaneAddress(arrays[slot], change * stride).moved(f, top)
        group = schedule.group(places, failed)
        group.neighbours.update((node, each) for each in neighbours for node in each.lags)
        group.define(counter, elements_of([first], ()))
        for slot, running in sums.items():
            group.define(params[slot], running.elements)
        group.run(body)
        for slot, running in sums.items():
            running.elements = group.vector(body.results[slot])

    for each in neighbours:
        each.flush()
    befores = {slot: before for slot, before in enumerate(held) if slot in sums and isinstance(before, Value)}
    totals = {slot: sums[slot].total(before) for slot, before in befores.items()}
    overflows = [flag for slot, before in befores.items() for flag in sums[slot].overflows(before, totals[slot])]
    if overflows and found.is_idempotent:
        # A lane takes every eighth term, and so may overflow where the loop as it is written does not.
        schedule.abandon_if(overflowed := vectors.pairwise(overflows, operator.or_), start)
        totals = {slot: f.select(overflowed, befores[slot], total) for slot, total in totals.items()}
    for slot in changes:
        held[slot] = arrays[slot].prefix(length_after(slot, schedule.next - start))
    for slot, total in totals.items():
        held[slot] = total
    keeper.bind(params, held)
    keeper.run()
    state.leave(keeper)


@lowers(While)
def while_loop(frame: RegionFrame, node: Node) -> list[Held]:
    f, (body,), state = frame.f, node.regions, enter_loop(frame, node, passed_inputs(node))
    go = f.variable(I1, frame.register(node.inputs[0]))
    with polled_while(frame.context, lambda: go.value, body, state.at_head):
        inner = _run_body(state, [])
        go.value = inner.register(body.results[0])
        state.leave(inner)
    return state.load(frame)
