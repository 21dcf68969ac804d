"""Branches and loops."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from plaingrad.backends.cpu import effort
from plaingrad.backends.cpu.counts import Count, value_of
from plaingrad.backends.cpu.frames import Frame, Held
from plaingrad.backends.cpu.llvm.types import I1
from plaingrad.backends.cpu.llvm.values import Value
from plaingrad.backends.cpu.lowering import passing
from plaingrad.backends.cpu.sharing import carried
from plaingrad.ir import Node, Region

_STRIP = 1 << 20  # The cycles of work between two polls in an innermost loop.


class _State:
    """The variables that hold a node's results while its regions run. LLVM turns them into phis."""

    def __init__(self, frame: Frame, node: Node, ways: Sequence[passing.Passing]) -> None:
        self.frame, self.node, self.ways = frame, node, ways
        self.variables = [frame.f.variable(type) for type in passing.types_of(ways)]

    def store(self, values: Sequence[Value]) -> None:
        for variable, value in zip(self.variables, values, strict=True):
            variable.value = value

    def load(self, receiver: Frame) -> list[Held]:
        bases = passing.bases_of(self.frame, self.ways, self.node.results)
        return passing.unpack(receiver, self.ways, [variable.value for variable in self.variables], bases)

    def leave(self, inner: Frame) -> None:
        """Store the results of a region that has run, and free the rest of what it owns."""
        results = inner.region.results
        self.store(passing.pack(inner, self.ways, results[len(results) - len(self.ways) :]))
        inner.close()


def branch(frame: Frame, node: Node) -> list[Held]:
    sharing = frame.sharing
    state = _State(frame, node, [passing.way_for(sharing, var, var in sharing.prefixes) for var in node.results])
    bases = {sharing.prefixes[way.var] for way in state.ways if isinstance(way, passing.Prefix)}
    for atom in sharing.consumed(node):
        frame.isolate(atom, bases)
    branches = [frame.inner(region) for region in node.regions]
    frame.hand_over(branches, bases)
    with frame.f.if_else(frame.register(node.inputs[0]), _likely(node)) as arms:
        for arm, inner in zip(arms, branches):
            with arm:
                inner.run()
                state.leave(inner)
    return state.load(frame)


def _likely(node: Node) -> bool | None:
    """Which way a branch surely goes, if the other raises."""
    then, otherwise = (any(each.primitive.name == "raise" for each in region.nodes) for region in node.regions)
    return None if then == otherwise else otherwise


def _enter_loop(frame: Frame, node: Node) -> _State:
    sharing = frame.sharing
    ways = [passing.way_for(sharing, param, result in sharing.prefixes) for _, param, _, result in carried(node)]
    state = _State(frame, node, ways)
    state.store(passing.pack(frame, ways, node.inputs[1:], node.regions[0].free))
    return state


def _run_body(state: _State, counter: Sequence[Value]) -> Frame:
    inner = state.frame.inner(state.node.regions[0], loops=1)
    inner.bind(inner.region.params, [*counter, *state.load(inner)])
    inner.run()
    return inner


@contextmanager
def polled_range(frame: Frame, count: Count, body: Region) -> Iterator[Value]:
    """Count from zero, and let Ctrl-C in now and then. An innermost loop runs in strips, which hold no call."""
    f, total, work = frame.f, value_of(frame.f, count), effort.of_region(body)
    trips = max(_STRIP // work, 1)
    if effort.has_loops(body):
        with f.range(0, total) as index:
            frame.context.poll(work)
            yield index
    elif isinstance(count, int) and count <= trips:
        frame.context.poll(count * work)
        with f.range(0, total) as index:
            yield index
    else:
        with f.range(0, total, trips, is_final=True) as start:
            length = f.min(total - start, trips)
            frame.context.poll(length * work)
            with f.range(start, f.binary("add nuw nsw", start, length)) as index:
                yield index


def for_loop(frame: Frame, node: Node) -> list[Held]:
    state = _enter_loop(frame, node)
    with polled_range(frame, frame.count(node.inputs[0]), node.regions[0]) as index:
        state.leave(_run_body(state, [index]))
    return state.load(frame)


def while_loop(frame: Frame, node: Node) -> list[Held]:
    f, (body,), state = frame.f, node.regions, _enter_loop(frame, node)
    go = f.variable(I1, frame.register(node.inputs[0]))
    with f.while_(lambda: go.value):
        frame.context.poll(effort.of_region(body))
        inner = _run_body(state, [])
        go.value = inner.register(body.results[0])
        state.leave(inner)
    return state.load(frame)
