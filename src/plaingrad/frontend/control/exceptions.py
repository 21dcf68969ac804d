"""Exception lowering: one that a `try` may catch becomes an early exit, and any other a `raise` node.

before:  try: y = x[i]  except IndexError: y = 0
after:   if -n <= i < n: y = x[i]  else: y = 0
"""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NoReturn

from plaingrad.frontend.codegen import marshalling, write_back
from plaingrad.frontend.control import branches, concrete
from plaingrad.frontend.runtime.handlers import Unhandled
from plaingrad.frontend.state.hints import Decision, Hint, retry_with
from plaingrad.frontend.state.owners import RAISING, RUNNING
from plaingrad.frontend.state.session import (
    Attempt,
    hint_here,
    hinted_here,
    leave_to_python,
    narrowed,
    redo,
    resolve,
    session,
    undo,
)
from plaingrad.frontend.structures.mixed_numbers import options_of
from plaingrad.frontend.values.objects import DEAD, Deferred, Flag, Value, Variant
from plaingrad.frontend.values.queries import class_of, is_static
from plaingrad.ir import Const, Effect, Node, Region, at, current_builder, cursor
from plaingrad.primitives.checks import LEFT_OUT, Check, CheckIndex, Exact
from plaingrad.primitives.control import Loop
from plaingrad.primitives.draws import StreamEffect
from plaingrad.primitives.elementwise import bitwise_or, invert, less, less_equal, negative
from plaingrad.primitives.python import Raise
from plaingrad.primitives.reductions import Max
from plaingrad.staging.errors import Outgrown, Retry, Unsupported
from plaingrad.staging.staged import wrap

Handler = tuple[tuple[type[BaseException], ...], Callable[[Value], object]]


class _Speculated(BaseException):
    """Marks a `finally` in a package which no exception is presumed to reach. One that would ends in a trap.

    Its paths then never join those that go on, where they would leave each later attribute perhaps unset.
    """


_COLD_FINALLY = (_Speculated, BaseException)
_UNWINDS = Hint(Decision.COLD, "finally")


@dataclass(frozen=True)
class _Replica:
    """Makes an exception like one that staging has raised."""

    kind: type
    text: str
    model: BaseException = field(compare=False)

    def __call__(self) -> BaseException:
        return copy.copy(self.model)


@dataclass(frozen=True)
class _Failure:
    check: Any

    def __call__(self, *operands: Any) -> BaseException:
        return self.check.failure(*operands)  # type: ignore[no-any-return]


def throw_now(error: BaseException) -> NoReturn:
    """The program raises this exception here."""
    throw(Deferred(type(error), _Replica(type(error), str(error), error), ()))


def throw_if(condition: Value, error: BaseException) -> None:
    branches.branch(condition, lambda: throw_now(error))


def throw(exception: Value) -> NoReturn:
    state = session()
    if isinstance(exception, Variant):
        branches.switch(exception, throw)
    kind, catching = class_of(resolve(exception)), state.stack.catching
    if kind is not None and catching[:2] == _COLD_FINALLY and not issubclass(kind, catching[2:]):
        throw_retry([_UNWINDS], "an exception passes through a finally")
    if kind is not None and issubclass(kind, catching):
        # A package's handler of all exceptions is there for misuse, which the data seldom decides.
        is_rare = state.stack.prunes or (state.stack.is_whole and Exception in catching)
        if is_rare and not hinted_here(Decision.PATH) and not concrete.is_taken(current_builder()):
            throw_retry([hint_here(Decision.PATH)], "an exception is caught", LEFT_OUT)
        state.flow.exception.store(exception)
        branches.leave(RAISING)
    if write_back.raise_with_objects(exception):
        state.flow.error = None
        raise branches.Diverged
    marshal = marshalling.Marshal(only_reads=True)
    make = marshal.function(f"return {marshal.text(exception)}")
    Raise(make).emit(*marshal.atoms)
    known = exception if isinstance(exception, Deferred) and is_static(exception.args) else None
    state.flow.error = None if known is None else getattr(known.function, "model", None) or make()
    raise branches.Diverged


def caused_by(exception: Value, cause: Value) -> Value:
    """What `raise exception from cause` raises."""
    if (kind := class_of(resolve(exception))) is None:
        raise Unsupported("an exception of an unknown class is given a cause")
    return Deferred(kind, _with_cause, (exception, cause))


def _with_cause(exception: BaseException, cause: BaseException | None) -> BaseException:
    exception.__cause__ = cause
    return exception


def while_handling(exception: Value, handled: Value) -> Value:
    """What a handler raises, with its context unless compiled code will catch it."""
    is_new = handled is not None and exception is not handled and isinstance(exception, Deferred)
    if not is_new or (kind := class_of(exception)) is None or issubclass(kind, session().stack.catching):
        return exception
    return Deferred(kind, _with_context, (exception, handled))


def _with_context(exception: BaseException, context: BaseException) -> BaseException:
    exception.__context__ = context
    return exception


def throw_retry(hints: Iterable[Hint], reason: str, message: str = "") -> NoReturn:
    """If control gets here, the call must be staged again with these hints."""
    session().profile.reasons |= dict.fromkeys(hints := frozenset(hints), f"{reason} (at {cursor.location})")
    Check(retry_with(hints), message).emit(Const(True), Const(False))
    session().flow.error = None
    raise branches.Diverged


def branch_on_checks(attempt: Attempt) -> None:
    """Put a test before each check since `attempt` whose failure a `try` would catch."""
    nodes = attempt.builder.nodes[attempt.nodes :]
    caught = set(filter(_may_be_caught, nodes))
    if opaque := {node for node in caught if not isinstance(node.primitive, Check | CheckIndex)}:
        _assume_no_failure(opaque)
    if not (caught := caught - opaque):
        return
    writes = undo(attempt.writes)
    attempt.builder.truncate(attempt.nodes)
    for node in nodes:
        if node in caught:
            with at(node.location):
                failed, exception = _failure_of(node)
                branches.branch(failed, lambda exception=exception: throw(exception))  # type: ignore[misc]
        current_builder().absorb([node])
    for fork in session().flow.forks[attempt.forks :]:
        fork.start = attempt.start  # The nodes that have moved into it are older than it is.
    redo(writes)


def _assume_no_failure(nodes: Iterable[Node]) -> None:
    """A failure inside a solver, a loop of the library or a transform ends the call. Only Python can catch it.

    That would cost a transform its derivative, and a package often wraps all its work in a `try`. So there it waits
    until the failure has been seen.
    """
    state, place = session(), cursor.location
    repeats = all(node.effect is not Effect.ORDERED or isinstance(node.primitive, StreamEffect) for node in nodes)
    may_wait = state.stack.is_transformed or state.stack.foreign_call is not None
    if not (may_wait and repeats) or hinted_here(Decision.CATCH):
        raise Unsupported("a try block would catch what a solver, a compiled loop or a transform raises")
    retry = retry_with(frozenset([hint_here(Decision.CATCH)]))
    state.flow.unhandled.append(Unhandled((place.file, place.line), state.stack.catching, retry))


def _may_be_caught(node: Node) -> bool:
    primitive = node.primitive
    if primitive.callee is not None and primitive.callee.staged_at is None:
        return bool(node.effect)
    if node.bodies:
        return any(_may_be_caught(inner) for region in node.bodies for inner in region.nodes)
    if primitive.effect is Effect.PURE or isinstance(primitive, Exact):
        return False
    kind = IndexError if isinstance(primitive, CheckIndex) else getattr(primitive, "error", None)
    return kind is None or (issubclass(kind, session().stack.catching) and not issubclass(kind, Retry | Outgrown))


def _failure_of(node: Node) -> tuple[Flag, Value]:
    operands = tuple(map(wrap, node.inputs))
    if isinstance(node.primitive, Check):
        return invert(operands[1]), Deferred(node.primitive.error, _Failure(node.primitive), operands)
    index, size = operands
    outside = bitwise_or(less(index, negative(size)), less_equal(size, index))
    if index.ndim:
        axes = tuple(range(index.ndim))
        index, outside = Max(axes)(abs(index)), Max(axes)(outside)
    return outside, Deferred(IndexError, _Failure(node.primitive), (index, size))


def _protect(body: branches.Action, catching: tuple[type[BaseException], ...], sees_interrupts: bool) -> None:
    """Ctrl-C leaves compiled code altogether. So only Python can run a `try` that must see it stop a loop.

    In a library's source, it is taken to have come just before the library was called, as it might have.
    """
    state, start = session(), Attempt()
    is_atomic = sees_interrupts and state.stack.state_at_entry is not None
    with state.stack.using(catching=catching, is_atomic=state.stack.is_atomic or is_atomic):
        is_alive = branches.contain(body)
    if sees_interrupts and not state.has_sites and not is_atomic:
        nodes = Region((), tuple(start.builder.nodes[start.nodes :]), ()).walk()
        if any(isinstance(node.primitive, Loop) and node.location in state.work.users_loops for node in nodes):
            leave_to_python(None)
    if not is_alive:
        raise branches.Diverged


def _handle(handler: Callable[[Value], object], exception: Value) -> None:
    flow = session().flow
    branches.complete(lambda: handler(exception))
    flow.recoveries += any(option != RAISING for option in options_of(flow.exit.value))
    branches.resume()


def try_except(body: branches.Action, handlers: Sequence[Handler], otherwise: branches.Action) -> None:
    state = session()
    caught = [kind for kinds, _ in handlers for kind in kinds]
    if MemoryError in caught:
        leave_to_python(None)
    _protect(body, (*state.stack.catching, *caught), any(issubclass(KeyboardInterrupt, kind) for kind in caught))

    def handle(exception: Value) -> None:
        kind = class_of(exception)
        assert kind is not None
        _handle(next((action for kinds, action in handlers if issubclass(kind, kinds)), throw), exception)

    def catch() -> None:
        exception = state.flow.exception.value
        state.flow.exception.store(DEAD)
        state.flow.exit.store(RUNNING)
        branches.switch(exception, handle) if isinstance(exception, Variant) else handle(resolve(exception))

    def go_on() -> None:
        state.flow.exit.store(narrowed(state.flow.exit.value, RAISING.__ne__))
        branches.resume()
        otherwise()

    branches.branch(branches.has_option(state.flow.exit.value, RAISING.__eq__), catch, go_on)


def try_finally(body: branches.Action, final: branches.Action) -> None:
    state = session()

    def clean_up_and_raise(exception: Value) -> None:
        final()
        throw(exception)

    is_cold = state.stack.is_whole and state.stack.catching in ((), _COLD_FINALLY) and not state.hints.has(*_UNWINDS)
    _protect(body, _COLD_FINALLY if is_cold else (BaseException,), sees_interrupts=True)
    exit, exception = state.flow.exit.value, state.flow.exception.value
    state.flow.exit.store(RUNNING)
    state.flow.exception.store(DEAD)

    def clean_up() -> None:
        final()
        state.flow.exit.store(narrowed(exit, RAISING.__ne__))
        branches.resume()

    branches.branch(branches.has_option(exit, RAISING.__eq__), lambda: _handle(clean_up_and_raise, exception), clean_up)
