"""One attempt at staging: the way to its state, the narrowing of variants, and rollback through the undo log."""

from __future__ import annotations

import dataclasses
import threading
import time
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from typing import Any, Protocol, TypeVar, cast

from plaingrad.frontend.runtime.sites import Site
from plaingrad.frontend.state.hints import Decision, Hint, Hints, Profile, retry_with
from plaingrad.frontend.state.owners import CallStack, ControlFlow, ErrorModes, PythonHeap, StagingCost
from plaingrad.frontend.values import objects
from plaingrad.frontend.values.callables import Closure, takes_staged_values
from plaingrad.frontend.values.objects import DEAD, Arguments, Keywords, MutableObject, Poison, Value, Variant
from plaingrad.ir import Atom, Builder, Const, Location, current_builder, cursor
from plaingrad.ir.graph import clock
from plaingrad.primitives.checks import Check
from plaingrad.staging.errors import Unsupported
from plaingrad.staging.places import Place, journal
from plaingrad.staging.staged import atom_of


class Split(BaseException):
    """The operation being staged has met a variant, and must be staged once for each of its options."""

    def __init__(self, variant: Variant) -> None:
        self.variant = variant


class Decide(BaseException):
    """The operation being staged must be staged twice: where a condition holds, and where it does not."""

    def __init__(self, key: tuple[Hashable, ...], condition: Callable[[], Any]) -> None:
        self.key, self.condition = key, condition
        self.created_at = max(getattr(part, "created_at", -1) for part in key)


class NeedsPython(BaseException):
    """Outside a transform, compiled code never calls Python. It stops before the statement that would."""

    def __init__(self, site: Site) -> None:
        self.site = site


NEEDS_PYTHON = "it needs Python"  # Of what is no fallback, such as a warning.
T = TypeVar("T")
Known = dict[Atom, frozenset[int]]  # As in `ControlFlow.known`.


class Evaluator(Protocol):
    """The interpreter, as the layers below it see it."""

    def call(self, function: Value, args: Arguments = (), kwargs: Keywords | None = None) -> Value:
        """Stage a call of anything, which Python makes if it does not compile."""

    def call_directly(self, function: Value, args: Arguments, kwargs: Keywords) -> Value:
        """As `call`, but neither a function of the user's nor a transform is handed to Python whole."""

    def invoke(self, closure: Closure, args: Arguments, kwargs: Keywords) -> Value:
        """Stage the body of a Python function on these arguments."""


class Session:
    """It only finds the owners of state. One that a single layer defines, such as `Captures`, is among its `parts`."""

    def __init__(self, evaluator: Evaluator, profile: Profile) -> None:
        self.evaluator, self.profile, self.hints = evaluator, profile, Hints(profile)
        self.flow, self.stack, self.work = ControlFlow(), CallStack(), StagingCost()
        self.heap, self.errors = PythonHeap(), ErrorModes()
        self.parts: dict[type, Any] = {}
        self.has_sites = True  # Whether the graph may call Python.

    def part(self, owner: type[T]) -> T:
        """This session's instance of the class, which is made when it is first needed."""
        if owner not in self.parts:
            self.parts[owner] = owner()
        return cast(T, self.parts[owner])


class _Current(threading.local):
    session: Session | None = None


current = _Current()


@takes_staged_values  # So that staged source which calls it is refused, and is not staged any further.
def session() -> Session:
    assert current.session is not None
    return current.session


def evaluator() -> Evaluator:
    return session().evaluator


def leave_to_python(reason: str | None) -> None:
    """End this path, or all of this statement, unless the graph may call Python. With no reason, it is no fallback."""
    if (state := session()).stack.cold or (state.stack.is_whole and reason):
        raise Unsupported(reason or NEEDS_PYTHON)
    if not state.has_sites:
        site = Site(cursor.location, reason)
        if state.stack.on_python is not None:
            state.stack.on_python(site)
        raise NeedsPython(site)


def hint_here(decision: Decision) -> Hint:
    """The hint about the operation that is being staged."""
    return Hint(decision, session().stack.position)


def hinted_here(decision: Decision) -> bool:
    return session().hints.has(*hint_here(decision))


@contextmanager
def open_session(evaluator: Evaluator, profile: Profile) -> Iterator[Session]:
    saved = current.session, journal.entries, cursor.builder, cursor.location
    current.session, journal.entries = Session(evaluator, profile), []
    try:
        yield current.session
    finally:
        current.session, journal.entries, cursor.builder, cursor.location = saved


def narrowed(value: Value, test: Callable[[Value], bool] = lambda _: True, known: Known | None = None) -> Value:
    """`value` with only the options that it can have on this path, where they are known to pass the test too."""
    if not isinstance(value, Variant):
        return value
    possible = (session().flow.known.value if known is None else known).get(value.tag.atom, value.options)
    options = {tag: option for tag, option in value.options.items() if tag in possible and test(option)}
    first, *others = (options or value.options).values()
    if all(other is first for other in others) or not options:
        return first
    return value if len(options) == len(value.options) else dataclasses.replace(value, options=options)


def resolve(value: Value) -> Value:
    """The value, for an operation that must look into it."""
    value = narrowed(value)
    if isinstance(value, Variant):
        raise Split(value)
    if isinstance(value, Poison):
        session().hints.learn(value.causes, value.reason)
        raise Unsupported(value.reason)
    return value


def take(result: Place) -> Value:
    """The value in a place that nothing will read again, and that no join need carry."""
    value: Value = result.value
    result.store(DEAD)
    return value


def holds(key: tuple[Hashable, ...], condition: Callable[[], Any]) -> bool:
    """A runtime condition that nearly always holds, for an operation whose type depends on it.

    It is speculated on: a check restarts the call if it fails, and the operation is then staged for both outcomes.
    `key` names the condition, and has among its parts the variables or the cells that it reads.
    """
    state = session()
    if key in state.flow.known.value:
        return bool(state.flow.known.value[key])
    if state.hints.has(*(hint := hint_here(Decision.BRANCH))):
        raise Decide(key, condition)
    Check(retry_with(frozenset([hint])), "").emit(Const(True), atom_of(condition()))
    return True


def written_since(mark: int) -> dict[Place, Any]:
    """The present value of each place written since the journal had `mark` entries."""
    assert journal.entries is not None
    return {place: place.value for place, _ in journal.entries[mark:]}


def undo(mark: int) -> dict[Place, Any]:
    """Take back those writes, and return them."""
    assert journal.entries is not None
    writes = written_since(mark)
    while len(journal.entries) > mark:
        place, old = journal.entries.pop()
        place.value = old
    return writes


def redo(writes: dict[Place, Any]) -> None:
    for place, value in writes.items():
        place.store(value)


def undo_mark() -> int:
    return len(journal.entries or ())


class Attempt:
    """A point to which staging can go back."""

    def __init__(self) -> None:
        self.builder: Builder = current_builder()
        self.location: Location = cursor.location
        self.nodes, self.writes, self.forks = len(self.builder.nodes), undo_mark(), len(session().flow.forks)
        self.node, self.start = session().stack.node, next(clock)
        self._idle_at = time.thread_time() - session().work.wasted

    def abandon(self) -> None:
        session().work.wasted = time.thread_time() - self._idle_at
        undo(self.writes)
        self.builder.truncate(self.nodes)
        del session().flow.forks[self.forks :]
        cursor.builder, cursor.location, session().stack.node = self.builder, self.location, self.node


def new_box(kind: type, contents: object, subtype: objects.ContainerKind | None = None) -> MutableObject:
    return MutableObject(kind, contents, frozenset([session().stack.position]), subtype)
