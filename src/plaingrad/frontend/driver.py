"""Stages a whole call into a graph with its guards, starting again for as long as an attempt ends in new hints."""

from __future__ import annotations

import contextvars
import functools
import os
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from types import CodeType, FunctionType
from typing import Any

import numpy as np

from plaingrad.backends import fenv, lock
from plaingrad.backends.guard_program import Op
from plaingrad.backends.signature import Executable, Form, Signature
from plaingrad.frontend.capture import alias_guards, overlaps, shape_guards
from plaingrad.frontend.capture.captures import Captures, adopt
from plaingrad.frontend.capture.guard_failures import Expectations, Parameter
from plaingrad.frontend.capture.guards import ARGS, KWARGS, ROOT, Guards, Source
from plaingrad.frontend.capture.inputs import Input
from plaingrad.frontend.codegen.epilogue import Results
from plaingrad.frontend.codegen.write_back import FrameStates, has_written_copy
from plaingrad.frontend.control import branches
from plaingrad.frontend.control.backtracking import attempt
from plaingrad.frontend.interpreter import calls
from plaingrad.frontend.operations import interop, widening
from plaingrad.frontend.reify import VARIANT_RESULT
from plaingrad.frontend.runtime.sites import Changes, Site, running
from plaingrad.frontend.state.hints import Decision, Hint, Profile, Restage, promotion_hint
from plaingrad.frontend.state.session import Attempt, Session, current, open_session, session
from plaingrad.frontend.values.callables import Intrinsic
from plaingrad.frontend.values.objects import DEAD, Value
from plaingrad.frontend.values.queries import map_items
from plaingrad.ir import NOWHERE, ArrayType, Builder, Effect, Location, Node, Region, cursor
from plaingrad.primitives.checks import Exact
from plaingrad.primitives.python import PyExecute, Raise
from plaingrad.staging import errors, hooks, patches
from plaingrad.staging.errors import ComplexPower, IntOverflow, NegativeExponent, Outgrown, Retry, Unsupported
from plaingrad.staging.places import Place

STACK_DEPTH = 20_000  # Frames. Each level of the user's calls and loops takes dozens of ours.


@dataclass
class StagedProgram:
    """A staged call. `link` gives the routine that guards and runs its executable, once."""

    graph: Region
    signature: Signature
    sites: list[Site]
    may_restart: bool
    link: Callable[[Executable], Expectations]
    result: Value
    remedies: frozenset[Hint]  # The untried hints against each `Outgrown` that it may raise.


class Unstageable(Exception):
    """The call as a whole cannot be staged, for calls that pass `guards`."""

    def __init__(self, cause: Unsupported, guards: Guards) -> None:
        self.cause, self.guards = cause, guards

    def link(self, plain: Callable[..., Any]) -> Expectations:
        """The routine that hands those calls to `plain`."""
        count = len(self.guards.clauses)
        self.guards.call(lambda args, kwargs: plain(*args, **kwargs), ARGS, KWARGS, label="the result")
        routine, row = self.guards.routine(count)
        return Expectations(routine, [source.label for source in row])


@dataclass(frozen=True)
class Request:
    """A call to stage. With `is_fixed`, every later call has the same `root`."""

    root: Any
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    is_fixed: bool = True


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
    with lock, fenv.default():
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
    with open_session(calls, profile) as state, hooks.comparing_sizes(shape_guards.are_equal):
        state.parts[Captures] = captures
        yield state


def stage_call(request: Request, profile: Profile) -> StagedProgram:
    """The program covers what earlier calls have brought too, unless that is what keeps it from compiling."""
    hints = set(profile.hints)
    try:
        general = _stage_with_hints(request, profile)
    except (Unstageable, errors.DifferentiationError, TypeError, ValueError) as error:
        python_can_run_it = isinstance(error, Unstageable) and not isinstance(request.root, Intrinsic)
        if special := _stage_as_a_first_call(request, profile, hints, relearn=not python_can_run_it):
            return special
        raise
    if _drops_a_transform(general):
        return _stage_as_a_first_call(request, profile, hints, relearn=False) or general
    return general


def _drops_a_transform(program: StagedProgram) -> bool:
    return any(VARIANT_RESULT in (site.reason or "") for site in program.sites)


def _stage_as_a_first_call(request: Request, profile: Profile, hints: set[Hint], relearn: bool) -> StagedProgram | None:
    """Sizes and captured ints are static, and a site has only the result types that this call has met.

    One that has not run yet has its latest, or with `relearn` none, so that it runs before any more is staged.
    """
    outcomes = {site: site.outcomes for site in profile.sites.values()}
    fewer = {site: running.log.met(site) or ([] if relearn else site.outcomes[-1:]) for site in outcomes}
    if not profile.varying and fewer == outcomes:
        return None
    seen, varying, learnt = profile.seen, profile.varying, profile.hints
    profile.seen, profile.varying, profile.hints = {}, set(), hints
    for site, known in fewer.items():
        site.outcomes = known
    try:
        with suppress(Unstageable):
            if not _drops_a_transform(program := _stage_with_hints(request, profile)):
                return program
        profile.hints = learnt
        return None
    finally:
        profile.seen, profile.varying = seen, varying
        for site, known in outcomes.items():
            site.outcomes = known


def _stage_with_hints(request: Request, profile: Profile) -> StagedProgram:
    overlapping: dict[str, Any] = {}
    effort, caller = 0, contextvars.copy_context()
    while True:
        captures = Captures(profile, Builder(), overlapping)
        with compiling(), patches.lifted(), _open(profile, captures) as state, np.errstate(all="ignore"):
            state.errors.caller = caller
            cursor.builder, cursor.location, state.work.effort = captures.builder, NOWHERE, effort
            try:
                program = attempt(functools.partial(_stage, request, captures))
            except Restage:
                continue
            except Unsupported as error:
                raise Unstageable(error, captures.guards) from None
            finally:
                effort = state.work.effort
        if isinstance(program, StagedProgram):
            return program
        overlapping = program


def _stage(request: Request, captures: Captures) -> StagedProgram | dict[str, Any]:
    """The program, or else the arrays that overlap, by path."""
    state = session()
    root, args, kwargs = _take_request(request, captures)
    result, captures.builder.frame_state = Place(DEAD), FrameStates()
    alive = branches.contain(lambda: result.store(calls.call_directly(root, args, kwargs)))
    error, nodes = state.flow.error, captures.builder.nodes
    is_at_once = (
        not alive and error is not None and all(n.effect is Effect.PURE for n in nodes[:-1]) and not nodes[-1].regions
    )
    if error is not None and is_at_once and not (nodes[-1].state and nodes[-1].state.writer):
        location = _definition_of(request.root) if nodes[-1].location is NOWHERE else nodes[-1].location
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
    alias_guards.keep_containers_apart(captures)
    alias_guards.keep_apart_from_python(captures)
    return _assemble(captures, results, written, [*lines, f"return {returned}"], result.value)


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
    return root, tuple(args), kwargs


def _innermost_code(root: Any) -> CodeType | None:
    while isinstance(root, Intrinsic) and "function" in root.wrapped:
        root = root.function  # type: ignore[attr-defined]
    return root.__code__ if isinstance(root, FunctionType) else None


def _definition_of(root: Any) -> Location:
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


def _assemble(
    captures: Captures, results: Results, written: list[Input], ending: list[str], result: Value
) -> StagedProgram:
    builder, guards, inputs = captures.builder, captures.guards, captures.inputs
    body = builder.finish([])
    nodes = [node for region in (body, *(f.body for f in body.functions)) for node in region.walk()]
    runners = [node.primitive.run for node in nodes if isinstance(node.primitive, PyExecute)]
    sites = list({runner.site: None for runner in runners})
    may_restart, is_repeatable, remedies = _plan_restarts(nodes, bool(written))
    for runner in runners:
        runner.logs = may_restart

    # A call that may start again must leave its arguments as they were until it ends.
    in_place = [taken for taken in written if not may_restart and taken.is_regular and not has_written_copy(taken)]
    copies = []
    for taken in written:
        if taken not in in_place:
            copies.append(f"{taken.source.name}[...] = {results.output(taken.final_value, Form.ARRAY)}")
            captures.require_writeable(taken.source, True)
    touched = [taken for taken in inputs if taken.is_touched or taken in written]
    arrays = [*touched, *(taken for taken in inputs if taken.cell and taken not in touched)]
    # The backend itself checks what it writes in place, against the arrays that it gets as they are.
    if touched != in_place or (touched and not all(taken.is_regular for taken in arrays)):
        sources = [taken.source for taken in arrays]
        shared = guards.call(overlaps.overlaps, len(touched), *sources, label="whether a written array shares memory")
        guards.require(shared, Op.IS, False)

    graph = builder.finish([*results.atoms, *(taken.final_value for taken in in_place)])
    positions = tuple(n for taken in in_place for n, other in enumerate(inputs) if other is taken)
    signature = Signature(tuple(taken.form for taken in inputs), tuple(results.forms), positions)

    def link(executable: Executable) -> Expectations:
        count = len(guards.clauses)
        arguments = [t.source if t.is_regular else guards.call(overlaps.regular_copy, t.source) for t in inputs]
        outputs = guards.call(executable, *arguments)
        guards.require(outputs, Op.IS_NOT, NotImplemented)
        repeatable = len(guards.clauses) - count if is_repeatable else 0
        _conclude(guards, outputs, len(results.atoms), [*copies, *results.setup, *ending])
        routine, row = guards.routine(count)
        places = {source: position for position, source in enumerate(row)}
        parameters = [
            Parameter(places[taken.source], taken.form, _detached(taken.var.type), taken.is_regular, taken in written)
            for taken in inputs
        ]
        return Expectations(routine, [source.label for source in row], parameters, repeatable)

    return StagedProgram(graph, signature, sites, may_restart, link, result, remedies)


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


def _plan_restarts(nodes: list[Node], writes_arguments: bool) -> tuple[bool, bool, frozenset[Hint]]:
    """Whether the call may restart, whether it can simply be run twice, and the untried hints against `Outgrown`.

    Allowing for a restart costs a copy of each written argument and a log of each effect, which a rare cause is not
    worth.
    """
    primitives = [node.primitive for node in nodes]
    effects = [each for each in primitives if each.effect is Effect.ORDERED and not isinstance(each, Raise)]
    runners = [effect.run for effect in effects if isinstance(effect, PyExecute)]
    is_pure = sum(runner.site.changes is Changes.NOTHING for runner in runners) == len(effects)
    causes: tuple[type, ...] = (Retry, Outgrown)
    if not session().hints.must_restart and (writes_arguments or not is_pure):
        causes = (Retry, NegativeExponent) if writes_arguments else (Retry, NegativeExponent, ComplexPower)
    failures = [(node.location, _error_of(node)) for node in nodes]
    is_certain = all(runner.checks.is_certain for runner in runners)
    may_restart = not is_certain or any(issubclass(error, causes) for _, error in failures)
    remedies = {promotion_hint(at.file, at.line, error) for at, error in failures if issubclass(error, Outgrown)}
    return may_restart, not effects, frozenset(remedies - session().profile.hints)


def _error_of(node: Node) -> type:
    return IntOverflow if isinstance(node.primitive, Exact) else getattr(node.primitive, "error", object)
