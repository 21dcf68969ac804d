"""Turns a staged call into a graph with a signature, and links its executable with the guards and the epilogue."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from plaingrad.backends.guard_program import Op
from plaingrad.backends.signature import Executable, Signature
from plaingrad.frontend.capture import overlaps, transposes
from plaingrad.frontend.capture.captures import Captures
from plaingrad.frontend.capture.guard_failures import Expectations, Parameter
from plaingrad.frontend.capture.guards import ARGS, KWARGS, Guards, Source
from plaingrad.frontend.capture.inputs import Input
from plaingrad.frontend.capture.tape_policy import keeps_limits
from plaingrad.frontend.codegen.epilogue import Results
from plaingrad.frontend.codegen.write_back import has_written_copy
from plaingrad.frontend.fallback.watching import end_watch, watch_outer_state
from plaingrad.frontend.runtime import handlers, streams
from plaingrad.frontend.runtime.sites import Site
from plaingrad.frontend.state.hints import Decision, Hint, promotion_hint
from plaingrad.frontend.state.session import session
from plaingrad.frontend.values.objects import Value
from plaingrad.ir import OBJECT, ArrayType, Effect, Location, Node, Region
from plaingrad.primitives.checks import Exact
from plaingrad.primitives.draws import Seed, StreamEffect
from plaingrad.primitives.python import PyExecute
from plaingrad.staging.errors import (
    FailedSpeculation,
    IntOverflow,
    Outgrown,
)
from plaingrad.staging.primitive import Builtin

DRAWS_IN_PYTHON = Hint(Decision.ESCAPE, "draws")  # Each draw is a site, and so goes on the tape.


@dataclass
class StagedProgram:
    """A staged call. `link` gives the routine that guards and runs its executable, once."""

    graph: Region
    signature: Signature
    sites: list[Site]
    is_recorded: bool  # Whether a call needs a tape of what Python returns.
    link: Callable[[Executable], Expectations]
    result: Value
    remedies: frozenset[Hint] | None  # The untried hints against each `Outgrown`, unless no call is ever made again.
    captures: Captures
    users_loops: set[Location]


def assemble(
    captures: Captures, results: Results, written: list[Input], ending: list[str], result: Value
) -> StagedProgram:
    builder, guards, inputs = captures.builder, captures.guards, captures.inputs
    body = builder.finish([])
    nodes = [node for region in (body, *(f.body for f in body.functions)) for node in region.walk()]
    runners = [node.primitive.run for node in nodes if isinstance(node.primitive, PyExecute)]
    draws = [node for node in nodes if isinstance(node.primitive, StreamEffect)]
    if draws and runners and any(_may_share_a_stream(node) for node in nodes):
        session().hints.learn([DRAWS_IN_PYTHON])
    sites = list({runner.site: None for runner in runners})
    captures.profile.staged_sites, remedies = sites, _remedies(nodes)
    is_watched = any(runner.checks.publish for runner in runners)
    unhandled = session().flow.unhandled
    is_recorded = is_watched or any(remedies is not None or not runner.checks.is_certain for runner in runners)
    is_recorded |= bool(unhandled)
    for runner in runners:
        runner.records = is_recorded

    # A call that is recorded must leave its arguments as they were until it ends.
    in_place = [taken for taken in written if not is_recorded and taken.is_regular and not has_written_copy(taken)]
    copies = []
    for taken in written:
        if taken not in in_place:
            copies.append(results.store_array(taken))
            captures.require_writeable(taken.source, True)
    touched = [taken for taken in inputs if taken.is_touched or taken in written]
    arrays = [*touched, *(taken for taken in inputs if taken.cell and taken not in touched)]
    # The backend itself checks what it writes in place, against the arrays that it gets as they are.
    if touched != in_place or (touched and not all(taken.is_regular for taken in arrays)):
        sources = [taken.source for taken in arrays]
        shared = guards.call(overlaps.overlaps, len(touched), *sources, label="whether a written array shares memory")
        guards.require(shared, Op.IS, False)

    graph = builder.finish([*results.atoms, *(taken.final_value for taken in in_place)])
    orders = transposes.worth_transposing(graph, inputs)
    graph = transposes.taking_transposes(graph, orders)
    positions = tuple(n for taken in in_place for n, other in enumerate(inputs) if other is taken)
    partial = tuple(n for n in positions if inputs[n].is_written_in_parts)
    forms = tuple(taken.form for taken in inputs)
    limits_tapes = remedies is not None and keeps_limits(nodes, guards, captures.profile.hints)
    signature = Signature(forms, tuple(results.forms), positions, partial, limits_tapes=limits_tapes)

    def link(executable: Executable) -> Expectations:
        count = len(guards.clauses)
        if is_watched or (unhandled and graph.has_states):
            watch_outer_state(captures, has_sites=is_watched)
        arguments = [_argument(guards, taken, orders.get(taken.var)) for taken in inputs]
        objects = [n for n, taken in enumerate(inputs) if taken.var.type.dtype == OBJECT]
        if unhandled:
            executable = handlers.retrying(executable, unhandled)
        if draws and objects:
            executable = streams.drawing(executable, objects, speculates=remedies is not None)
        outputs = guards.call(executable, *arguments)
        guards.require(outputs, Op.IS_NOT, NotImplemented)
        if is_watched:
            outputs = guards.call(end_watch, outputs)
        _conclude(guards, outputs, len(results.atoms), [*copies, *results.setup, *ending])
        routine, row = guards.routine(count)
        places = {source: position for position, source in enumerate(row)}
        parameters = [
            Parameter(places[taken.source], taken.form, _detached(taken.var.type), taken.is_regular, taken in written)
            for taken in inputs
        ]
        return Expectations(routine, [source.label for source in row], parameters)

    remedies, loops = remedies or (frozenset() if is_recorded else remedies), session().work.users_loops
    return StagedProgram(graph, signature, sites, is_recorded, link, result, remedies, captures, loops)


def _argument(guards: Guards, taken: Input, axes: tuple[int, ...] | None) -> Source:
    if axes:
        return guards.call(transposes.transposed, taken.source, axes)
    return taken.source if taken.is_regular else guards.call(overlaps.regular_copy, taken.source)


def _may_share_a_stream(node: Node) -> bool:
    """Whether draws in compiled code could not be made again in step with the tape of what Python has returned."""
    if isinstance(node.primitive, Seed):  # The system's entropy differs each time.
        return len(node.inputs) == 1 and node.primitive.constant is None
    if not isinstance(node.primitive, PyExecute):
        return False
    return bool(node.primitive.run.checks.publish) or any(x.type.dtype == OBJECT for x in (*node.inputs, *node.results))


def _detached(type: ArrayType) -> ArrayType:
    """The type with a name for each runtime size, so that it keeps no graph alive."""
    return ArrayType([size if isinstance(size, int) else f"n{size.created_at}" for size in type.shape], type.dtype)


def _conclude(guards: Guards, outputs: Source, count: int, lines: list[str]) -> None:
    """Add the step that does what the lines do. The commonest endings need no Python."""
    names = "".join(f"r{n}, " for n in range(count))
    if lines == ["return r0"]:
        guards.item(outputs, 0)
    elif lines == [f"return ({names})[r0]"]:
        guards.lookup(outputs, guards.item(outputs, 0))
    elif lines == ["return None"]:
        guards.item(guards.constant((None,)), 0)
    elif lines != [f"return ({names})"]:
        words = set(re.findall(r"\w+", "\n".join(lines)))
        needed = [outputs, *(source for source in guards.sources.values() if source.name in words)]
        parameters = ", ".join(dict.fromkeys(source.name for source in needed))
        function = guards.namespace.define(parameters, [f"({names}) = {outputs.name}", *lines])
        guards.call(function, *dict.fromkeys(needed), op=Op.FINISH)


def _remedies(nodes: list[Node]) -> frozenset[Hint] | None:
    """None if the code speculates on nothing, or a primitive of the user's has an effect that cannot be taken back."""
    failures = [(node.location, error) for node in nodes if issubclass(error := _error_of(node), FailedSpeculation)]
    effects = [node.primitive for node in nodes if node.primitive.effect is Effect.ORDERED]
    if not (failures or session().flow.unhandled) or not all(isinstance(effect, Builtin) for effect in effects):
        return None
    hints = {promotion_hint(at.file, at.line, error) for at, error in failures if issubclass(error, Outgrown)}
    return frozenset(hints - session().profile.hints)


def _error_of(node: Node) -> type:
    return IntOverflow if isinstance(node.primitive, Exact) else getattr(node.primitive, "error", object)


def handing_to(call: Callable[..., Any], guards: Guards | None) -> Expectations:
    """The routine that gives `call(args, kwargs)`."""
    guards = guards or Guards()
    count = len(guards.clauses)
    guards.call(call, ARGS, KWARGS, label="the result")
    routine, row = guards.routine(count)
    return Expectations(routine, [source.label for source in row])
