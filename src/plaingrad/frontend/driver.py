"""Stages a whole call into a graph with its guards, starting again for as long as an attempt ends in new hints."""

from __future__ import annotations

import contextvars
import functools
import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from types import CodeType, FunctionType
from typing import Any

import numpy as np

from plaingrad.backends import fenv, in_one_chunk, lock, rare_collections
from plaingrad.backends.guard_program import Op
from plaingrad.frontend.capture import alias_guards, overlaps, shape_guards
from plaingrad.frontend.capture.captures import Captures, adopt
from plaingrad.frontend.capture.guards import ARGS, KWARGS, ROOT, Guards
from plaingrad.frontend.capture.inputs import Input
from plaingrad.frontend.capture.tape_policy import HintedTapes
from plaingrad.frontend.codegen.epilogue import Results
from plaingrad.frontend.codegen.write_back import FrameStates
from plaingrad.frontend.control import branches, value_speculation
from plaingrad.frontend.control.backtracking import attempt
from plaingrad.frontend.interpreter import calls
from plaingrad.frontend.linking import StagedProgram, assemble
from plaingrad.frontend.operations import interop, widening
from plaingrad.frontend.reify import VARIANT_RESULT
from plaingrad.frontend.runtime.runners import types_met
from plaingrad.frontend.runtime.sites import Site
from plaingrad.frontend.state.hints import Decision, Hint, Profile, Restage
from plaingrad.frontend.state.session import Attempt, NeedsPython, Session, current, open_session, session
from plaingrad.frontend.values.callables import Intrinsic
from plaingrad.frontend.values.objects import DEAD, Value
from plaingrad.frontend.values.queries import map_items
from plaingrad.ir import NOWHERE, Builder, Effect, Location, cursor
from plaingrad.primitives.stacks import limiting_tapes
from plaingrad.staging import errors, hooks, patches
from plaingrad.staging.errors import (
    Unsupported,
)
from plaingrad.staging.places import Place

STACK_DEPTH = 20_000  # Frames. Each level of the user's calls and loops takes dozens of ours.


class Unstageable(Exception):
    """The call as a whole cannot be staged. Nor can others that pass the `guards`, if there are any."""

    def __init__(self, site: Site, guards: Guards | None, needs_python: bool = False) -> None:
        self.site, self.guards, self.needs_python = site, guards, needs_python


@dataclass(frozen=True)
class Request:
    """A call to stage. With `is_fixed`, every later call has the same `root`."""

    root: Any
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    is_fixed: bool = True
    has_sites: bool = True  # Whether the graph may call Python, as that of a transform must.


class Part:
    """A root that is no function, but a part of one, and that takes in its own arguments."""

    def stage(self, request: Request) -> Value:
        raise NotImplementedError


def specialise_on(profile: Profile, positions: tuple[int, ...], names: tuple[str, ...]) -> None:
    paths_ = [*(f"args[{n}]" for n in positions), *(f"kwargs[{name!r}]" for name in names)]
    profile.hints.update(Hint(Decision.STATIC, path) for path in paths_)


# Empty unless some thread is compiling. That is quicker to test than whether this one is.
under_way: list[None] = []


@contextmanager
def compiling() -> Iterator[None]:
    """One thread compiles at a time, since that raises the recursion limit and fills tables that all share.

    The constants that it folds outlive the caller's floating-point mode, and so are computed in the default one.
    """
    with lock, rare_collections(), fenv.default():
        limit, depth = sys.getrecursionlimit(), len(under_way)
        try:
            under_way.append(None)
            sys.setrecursionlimit(max(limit, STACK_DEPTH))
            yield
        finally:
            del under_way[depth:]
            sys.setrecursionlimit(limit)


@contextmanager
def _open(profile: Profile, captures: Captures) -> Iterator[Session]:
    with (
        open_session(calls, profile) as state,
        hooks.knowing_arguments(shape_guards.are_equal, value_speculation.constant_for),
    ):
        state.parts[Captures] = captures
        yield state


def stage_call(request: Request, profile: Profile) -> StagedProgram:
    """The program covers what earlier calls have brought too, unless that is what keeps it from compiling."""
    hints = set(profile.hints)
    try:
        general = _stage_with_hints(request, profile)
    except (Unstageable, errors.DifferentiationError, TypeError, ValueError) as error:
        is_final = isinstance(error, Unstageable) and error.needs_python and not _drops_a_transform([error.site])
        if not is_final and (special := _stage_as_a_first_call(request, profile, hints, relearn=True)):
            return special
        raise
    if _drops_a_transform(general.sites):
        return _stage_as_a_first_call(request, profile, hints, relearn=False) or general
    return general


def _drops_a_transform(sites: list[Site]) -> bool:
    return any(VARIANT_RESULT in (site.reason or "") for site in sites)


def _stage_as_a_first_call(request: Request, profile: Profile, hints: set[Hint], relearn: bool) -> StagedProgram | None:
    """Sizes and captured ints are static, and a site has only the result types that this call has met.

    One that has not run yet has its latest, or with `relearn` none, so that it runs before any more is staged.
    """
    outcomes = {site: site.outcomes for site in profile.sites.values()}
    fewer = {site: types_met(site) or ([] if relearn else site.outcomes[-1:]) for site in outcomes}
    if not profile.varying and fewer == outcomes:
        return None
    seen, varying, learnt = profile.seen, profile.varying, profile.hints
    profile.seen, profile.varying, profile.hints = {}, set(), hints
    for site, known in fewer.items():
        site.outcomes = known
    try:
        with suppress(Unstageable):
            if not _drops_a_transform((program := _stage_with_hints(request, profile)).sites):
                return program
        profile.hints = learnt
        return None
    finally:
        profile.seen, profile.varying = seen, varying
        for site, known in outcomes.items():
            site.outcomes = known


@in_one_chunk
def _stage_with_hints(request: Request, profile: Profile) -> StagedProgram:
    overlapping: dict[str, Any] = {}
    began, caller = time.thread_time(), contextvars.copy_context()
    while True:
        captures = Captures(profile, Builder(), overlapping)
        with compiling(), patches.lifted(), _open(profile, captures) as state, np.errstate(all="ignore"):
            state.errors.caller, state.has_sites = caller, request.has_sites
            state.work.began, state.work.wasted = began, time.thread_time() - began
            cursor.builder, cursor.location = captures.builder, NOWHERE
            try:
                with limiting_tapes(HintedTapes(state.hints)):
                    program = attempt(functools.partial(_stage, request, captures))
            except Restage:
                continue
            except Unsupported as error:
                location = definition_of(request.root) if error.location is NOWHERE else error.location
                raise Unstageable(Site(location, str(error)), captures.guards) from None
            except NeedsPython as need:
                raise Unstageable(need.site, captures.guards, needs_python=True) from None
            finally:
                began = state.work.began
        if isinstance(program, StagedProgram):
            return program
        overlapping = program


def _stage(request: Request, captures: Captures) -> StagedProgram | dict[str, Any]:
    """The program, or else the arrays that overlap, by path."""
    state = session()
    result, captures.builder.frame_state = Place(DEAD), FrameStates()
    captures.is_part = isinstance(request.root, Part)
    run = request.root.stage if captures.is_part else lambda _: calls.call_directly(*_take_request(request, captures))
    alive = branches.contain(lambda: result.store(run(request)))
    error, nodes = None if alive or captures.is_part else state.flow.error, captures.builder.nodes
    is_at_once = error is not None and all(n.effect is Effect.PURE for n in nodes[:-1]) and not nodes[-1].regions
    if error is not None and is_at_once and not (request.has_sites and nodes[-1].state and nodes[-1].state.writer):
        location = definition_of(request.root) if nodes[-1].location is NOWHERE else nodes[-1].location
        if not request.has_sites:  # Python's own error is the best.
            raise Unstageable(Site(location, None), None, needs_python=True)
        raise location.attach(error if os.environ.get("PLAINGRAD_TRACEBACK") else error.with_traceback(None))
    results = Results(captures)
    lines, returned, written = [], "None", []
    if alive:
        state.heap.kept.load(), state.heap.lent.load()
        lines, returned, written = results.write_backs(), results.returned(result.value), results.written_inputs()
    arrays = [taken for taken in captures.inputs if taken.array is not None]
    touched = [taken for taken in arrays if taken.is_touched]
    if any(overlaps.overlaps_itself(taken.array) for taken in touched):
        raise Unsupported("an array whose elements share memory is written")
    if shared := _overlapping(touched, arrays):
        if captures.overlapping:
            raise Unsupported("arguments overlap in memory in several ways, and are written")
        return shared
    if captures.overlapping:
        _guard_geometry(captures)
    alias_guards.keep_containers_apart()
    return assemble(captures, results, written, [*lines, f"return {returned}"], result.value)


def _take_request(request: Request, captures: Captures) -> tuple[Value, tuple[Value, ...], dict[str, Value]]:
    guards, code = captures.guards, _innermost_code(request.root)
    names = dict(enumerate(code.co_varnames[: code.co_argcount] if code else ()))
    guards.require(ARGS, Op.HAS_LENGTH, len(request.args))
    if request.kwargs:
        guards.require(guards.call(list, KWARGS, label="the list of keywords"), Op.EQUALS, list(request.kwargs))
    else:
        guards.require(KWARGS, Op.HAS_LENGTH, 0)
    root = captures.take(guards.constant(request.root, ROOT.label) if request.is_fixed else ROOT, request.root)
    args = [captures.take(guards.item(ARGS, n, f"argument {names.get(n, n)}"), v) for n, v in enumerate(request.args)]
    kwargs = {key: captures.take(guards.item(KWARGS, key, f"argument {key}"), v) for key, v in request.kwargs.items()}
    guards.types = {guards.item(ARGS, n): type(value) for n, value in enumerate(request.args)}
    return root, tuple(args), kwargs


def _innermost_code(root: Any) -> CodeType | None:
    while isinstance(root, Intrinsic) and "function" in root.wrapped:
        root = root.function  # type: ignore[attr-defined]
    return root.__code__ if isinstance(root, FunctionType) else None


def definition_of(root: Any) -> Location:
    """Where an error belongs that is about the function as a whole, such as a transform's refusal of its result."""
    code = _innermost_code(root)
    return Location(file=code.co_filename, line=code.co_firstlineno, function=code.co_name) if code else NOWHERE


def _guard_geometry(captures: Captures) -> None:
    guards = captures.guards
    if not captures.overlapping.keys() <= guards.sources.keys():
        raise Unsupported("arguments overlap in memory in several ways, and are written")
    members = [guards.sources[path] for path in captures.overlapping]
    found = guards.call(overlaps.Geometry.of, *members, label=f"the way in which {members[0].label} overlaps others")
    guards.require(found, Op.EQUALS, overlaps.Geometry.of(*captures.overlapping.values()))


def _overlapping(written: list[Input], arrays: list[Input]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for mine in written:
        for other in arrays:
            if other is not mine and np.shares_memory(mine.array, other.array):
                found |= {mine.source.path: mine.array, other.source.path: other.array}
    return found


def _call_from_trace(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    result = Place(DEAD)
    keywords, given = map_items(kwargs, adopt), tuple(map(adopt, args))
    with session().stack.using(catching=()):
        if branches.contain(lambda: result.store(calls.call_directly(adopt(function), given, keywords))):
            return interop.export(widening.throughout(result.value))
    raise session().flow.error or branches.Diverged


def stage(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Evaluate a Python function on staged values, for a rule or for the library."""
    if current.session is not None:
        return _call_from_trace(function, args, kwargs)
    profile = Profile()
    while True:  # A pass or a backend is expanding a primitive, after the call itself has been staged.
        with compiling(), _open(profile, Captures(profile, None)):
            start = Attempt()
            try:
                return attempt(lambda: _call_from_trace(function, args, kwargs))
            except Restage:
                start.abandon()
