"""Frame states: the safepoint that holds one at the head of a loop, and the means by which a pass keeps one right."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from plaingrad.ir import Atom, Builder, FrameState, Node, Region, Var, current_builder
from plaingrad.primitives.cloning import Cloner, closed
from plaingrad.staging.primitive import Builtin
from plaingrad.staging.traits import Cost


class Safepoint(Builtin):
    """Does nothing. It opens the body of a loop or a function, and its frame state is the one at which Ctrl-C stops."""

    name = "safepoint"
    inputs = outputs = ()
    cost_class = Cost.FREE
    may_stop = True

    def emit(self, *inputs: Atom, regions: tuple[Region, ...] = ()) -> tuple[Atom, ...]:
        builder = current_builder()
        if builder.add(self, (), ()).state is None:
            builder.truncate(len(builder.nodes) - 1)
        return ()

    def infer(self) -> tuple[()]:
        return ()


def head_of(body: Region) -> Node | None:
    """The safepoint of the body itself. A later one has come with an inlined body, and means nothing."""
    first = next((node for node in body.nodes if node.state is not None or node.bodies), None)
    return first if first is not None and isinstance(first.primitive, Safepoint) else None


class Stateless(Cloner):
    """Copies nodes without their frame states."""

    def frame_state(self, state: FrameState) -> FrameState | None:
        return None


def rematerialised(state: FrameState, operands: Callable[[], Iterable[Atom]]) -> FrameState:
    """The state with the operands that a function emits. They are computed only if the call stops there."""
    with Builder() as builder:
        return with_recipe(state, builder.finish(operands()))


def with_recipe(state: FrameState, recipe: Region) -> FrameState:
    """The state whose operands are the results of the region."""
    if not recipe.nodes:
        return replace(state, operands=recipe.results)
    return FrameState(state.writer, recipe.free, (closed(recipe, recipe.free), *state.recipes))


def moved_before(
    state: FrameState, nodes: Sequence[Node], params: Sequence[Var] = (), arguments: Sequence[Atom] = ()
) -> FrameState:
    """The same state, at a point where these pure nodes have yet to run, on these arguments."""
    wanted, needed = set(state.operands), []
    for node in reversed(nodes):
        if any(var in wanted for result in node.results for var in result.with_bound_sizes):
            needed.append(node)
            wanted.update(node.reads())
    recipe = Region(tuple(params), tuple(reversed(needed)), state.operands)
    return rematerialised(state, lambda: Stateless().inline(recipe, arguments))
