"""Stages a whole call, starting again for as long as an attempt ends in new hints."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from plaingrad.backends.signature import Executable, Form, Signature
from plaingrad.frontend import calls, memory, natives, paths
from plaingrad.frontend.attempts import attempt
from plaingrad.frontend.captures import Captures, Input
from plaingrad.frontend.guards import ARGS, KWARGS, ROOT, Guards
from plaingrad.frontend.results import Results
from plaingrad.frontend.rows import Retry
from plaingrad.frontend.session import Attempt, Hint, Knowledge, Restage, current, open_session, session
from plaingrad.frontend.sites import Site
from plaingrad.frontend.values import DEAD
from plaingrad.ir import NOWHERE, Builder, Effect, Region, cursor
from plaingrad.primitives import hooks
from plaingrad.primitives.errors import NegativeExponent, Unsupported
from plaingrad.primitives.places import Place
from plaingrad.primitives.python import PyExecute
from plaingrad.primitives.staged import Value

STACK_DEPTH = 20_000  # Frames. Each level of the user's calls and loops takes dozens of ours.


@dataclass
class Program:
    """A staged call. `link` gives the function of (root, args, kwargs) that guards and runs its executable."""

    graph: Region
    signature: Signature
    sites: list[Site]
    may_restart: bool
    link: Callable[[Executable], Callable[..., Any]]
    result: Value


class Unstageable(Exception):
    """The call as a whole cannot be staged, for calls that pass `guards`."""

    def __init__(self, cause: Unsupported, guards: Guards) -> None:
        self.cause, self.guards = cause, guards


@dataclass(frozen=True)
class Request:
    """A call to stage. With `is_fixed`, every later call has the same `root`. `static` lists arguments' paths."""

    root: Any
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    is_fixed: bool = True


def specialise_on(knowledge: Knowledge, positions: tuple[int, ...], names: tuple[str, ...]) -> None:
    paths_ = [*(f"args[{n}]" for n in positions), *(f"kwargs[{name!r}]" for name in names)]
    knowledge.hints.update(Hint("static", path) for path in paths_)


@contextmanager
def _deep_stack() -> Iterator[None]:
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(max(limit, STACK_DEPTH))
    try:
        yield
    finally:
        sys.setrecursionlimit(limit)


def stage_call(request: Request, knowledge: Knowledge) -> Program:
    overlapping: dict[str, Any] = {}
    while True:
        captures = Captures(knowledge, Builder(), overlapping)
        with open_session(knowledge, captures), _deep_stack():
            cursor.builder, cursor.location = captures.builder, NOWHERE
            try:
                program: Program | dict[str, Any] = attempt(lambda c=captures: _stage(request, c))  # type: ignore[misc]
            except Restage:
                continue
            except Unsupported as error:
                raise Unstageable(error, captures.guards) from None
        if isinstance(program, Program):
            return program
        overlapping = program


def _stage(request: Request, captures: Captures) -> Program | dict[str, Any]:
    """The program, or else the arrays that overlap, by path."""
    guards, state = captures.guards, session()
    guards.require_text(f"len(args) == {len(request.args)}")
    guards.require_text(f"[*kwargs] == {list(request.kwargs)!r}" if request.kwargs else "not kwargs")
    root = captures.take(guards.constant(request.root) if request.is_fixed else ROOT, request.root)
    args = tuple(captures.take(guards.follow(ARGS, "{}[{}]", n), arg) for n, arg in enumerate(request.args))
    kwargs = {k: captures.take(guards.follow(KWARGS, "{}[{}]", k), arg) for k, arg in request.kwargs.items()}
    result = Place(DEAD)
    alive = paths.contain(lambda: result.store(calls.call_directly(root, args, kwargs)))
    if not alive and state.error is not None and all(n.effect is Effect.PURE for n in captures.builder.nodes[:-1]):
        if not captures.builder.nodes[-1].regions:
            raise _without_our_frames(state.error, captures.builder.nodes[-1].location)

    results = Results(captures)
    lines, returned, written = [], "None", []
    if alive:
        state.kept.load(), state.lent.load()
        lines, returned, written = results.write_backs(), results.text(result.value), results.written_inputs()
    arrays = [taken for taken in captures.inputs if taken.cell]
    if shared := _overlapping(written, arrays):
        if captures.overlapping:
            raise Unsupported("arguments overlap in memory in several ways, and are written")
        return shared
    return _assemble(captures, results, written, [*lines, f"return {returned}"], result.value)


def _without_our_frames(error: BaseException, location: Any) -> BaseException:
    return location.attach(error if os.environ.get("PLAINGRAD_TRACEBACK") else error.with_traceback(None))  # type: ignore[no-any-return]


def _overlapping(written: list[Input], arrays: list[Input]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for mine in written:
        for other in arrays:
            if other is not mine and np.shares_memory(mine.array, other.array):
                found |= {mine.source.path: mine.array, other.source.path: other.array}
    return found


def _assemble(captures: Captures, results: Results, written: list[Input], ending: list[str], result: Value) -> Program:
    builder, guards, inputs = captures.builder, captures.guards, captures.inputs
    body = builder.finish([])
    nodes = [node for region in (body, *(f.body for f in body.functions)) for node in region.walk()]
    sites = list({node.primitive.run.site: None for node in nodes if isinstance(node.primitive, PyExecute)})
    may_restart = bool(sites) or any(
        issubclass(getattr(n.primitive, "error", int), Retry | NegativeExponent) for n in nodes
    )

    # A call that may start again must leave its arguments as they were until it ends.
    in_place = [taken for taken in written if not may_restart and taken.argument == taken.source.name]
    copies = []
    for taken in written:
        if taken not in in_place:
            copies.append(f"{taken.source.name}[...] = {results.output(taken.cell.load(), Form.ARRAY)}")  # type: ignore[union-attr]
            guards.require_text(f"{taken.source.name}.flags.writeable")
    arrays = [taken for taken in inputs if taken.cell]
    if copies or (written and any(taken.argument != taken.source.name for taken in arrays)):
        mine, everything = (", ".join(taken.source.name for taken in group) for group in (written, arrays))
        guards.require_text(f"not {guards.namespace.name(memory.overlaps)}([{mine}], [{everything}])")

    graph = builder.finish([*results.atoms, *(taken.cell.load() for taken in in_place)])  # type: ignore[union-attr]
    positions = tuple(n for taken in in_place for n, other in enumerate(inputs) if other is taken)
    signature = Signature(tuple(taken.form for taken in inputs), tuple(results.forms), positions)
    names = "".join(f"r{n}, " for n in range(len(results.atoms)))

    def link(executable: Executable) -> Callable[..., Any]:
        call = f"out = {guards.namespace.name(executable)}({', '.join(taken.argument for taken in inputs)})"
        unpack = ["if out is NotImplemented: return MISS", f"({names}) = out"]
        return guards.define([call, *unpack, *copies, *results.setup, *ending])  # type: ignore[no-any-return]

    return Program(graph, signature, sites, may_restart, link, result)


def _call_from_trace(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    result = Place(DEAD)
    keywords = {name: natives.adopt(value) for name, value in kwargs.items()}
    with session().using(catching=()):
        if paths.contain(
            lambda: result.store(calls.call_directly(natives.adopt(function), natives.adopt(args), keywords))
        ):
            return natives.export(result.value)
    raise session().error or paths.Diverged


def stage(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Evaluate a Python function on staged values, for a rule or for the library."""
    if current.session is not None:
        return _call_from_trace(function, args, kwargs)
    knowledge = Knowledge()
    while True:  # A pass or a backend is expanding a primitive, after the call itself has been staged.
        with open_session(knowledge, Captures(knowledge, None)), _deep_stack():
            start = Attempt()
            try:
                return attempt(lambda: _call_from_trace(function, args, kwargs))
            except Restage:
                start.abandon()


hooks.stage = stage
