"""Structures branches and early exits as `if` regions.

    before:  if c: return a          after:  if c: result = a
             rest                            else: rest

When one side leaves (by `break`, `continue`, `return` or a caught `raise`), staging goes on *inside* the other until
the construct that the exit aims at ends. Only where both may leave or go on is the exit a runtime value.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import NoReturn

import numpy as np

from plaingrad.frontend.control import concrete, tags
from plaingrad.frontend.control.concrete import Clues
from plaingrad.frontend.control.edges import Edge, older_places
from plaingrad.frontend.control.joins import Join
from plaingrad.frontend.state.hints import Decision, Hint, retry_with
from plaingrad.frontend.state.owners import RUNNING, Exit
from plaingrad.frontend.state.session import hint_here, hinted_here, narrowed, redo, session, take, undo, undo_mark
from plaingrad.frontend.structures.mixed_numbers import options_of
from plaingrad.frontend.values.objects import DEAD, Flag, Value, Variant
from plaingrad.ir import BOOL, Atom, Builder, Const, Location, Var, at, current_builder, cursor
from plaingrad.ir.graph import clock
from plaingrad.primitives.checks import SPECIALISED, Check
from plaingrad.primitives.control import If
from plaingrad.primitives.elementwise import bitwise_or, equal, invert
from plaingrad.staging.places import Place
from plaingrad.staging.staged import Scalar, atom_of

Action = Callable[[], object]


class Leave(BaseException):
    """The path being staged has left, for where `session().flow.exit` says."""


class Diverged(BaseException):
    """Nothing runs after this point."""


@dataclass
class Fork:
    """An `if` of which one side is staged, and the other is being staged."""

    parent: Builder
    condition: Atom
    start: int
    mark: int
    subject: Hashable
    location: Location
    exact: bool
    finished: Edge | None = None
    finished_side: bool = True
    only_resumes: bool = False  # Whether the finished side is just the paths that had already left.

    @staticmethod
    def on(condition: Flag, exact: bool = False) -> Fork:
        flag, position = atom_of(condition), session().stack.position
        return Fork(current_builder(), flag, next(clock), undo_mark(), position, cursor.location, exact)

    def side(self, action: Action) -> tuple[Edge, bool]:
        """Stage one side, and take back its writes. The flag tells whether control reaches its end."""
        cursor.builder = builder = self.parent.continuation()
        alive = contain(action)
        cursor.builder, cursor.location = self.parent, self.location
        return Edge(builder, undo(self.mark)), alive

    def go_on_in(self, rest: Edge, finished: Edge, finished_side: bool) -> None:
        self.finished, self.finished_side = finished, finished_side
        session().flow.forks.append(self)
        cursor.builder = rest.builder
        redo(rest.writes)

    def emit(self, then: Builder, otherwise: Builder, results: Sequence[Sequence[Atom]] = ((), ())) -> Sequence[Atom]:
        with at(self.location):
            return If().emit(self.condition, regions=(then.finish(results[0]), otherwise.finish(results[1])))

    def merge(self, then: tuple[Edge, bool], otherwise: tuple[Edge, bool]) -> bool:
        """Emit the `if`, and go on after it. Returns whether control gets there."""
        if then[1] and otherwise[1]:
            edges = [then[0], otherwise[0]]
            join = Join(edges, older_places(edges, self.start), self.start, self.subject, self._remedies, self.exact)
            results = self.emit(then[0].builder, otherwise[0].builder, [join.atoms(0), join.atoms(1)])
            join.enter(tags.after_branch(join.tags, results, self.condition, self.start))
            return True
        # A side that never ends needs no join: the other one simply follows the `if`.
        self.emit(Builder() if then[1] else then[0].builder, Builder() if otherwise[1] else otherwise[0].builder)
        for edge, alive in (then, otherwise):
            if alive:
                self.parent.absorb(edge.builder.nodes)
                redo(edge.writes)
        return then[1] or otherwise[1]

    def _remedies(self) -> list[Hint]:
        return session().hints.to_know(self.condition, kinds="biu")

    def close(self, alive: bool) -> bool:
        assert self.finished is not None
        edge = Edge(current_builder(), undo(self.mark))
        cursor.builder = self.parent
        if alive and self.only_resumes and not edge.builder.nodes and edge.writes == {session().flow.exit: RUNNING}:
            return True
        finished, rest = (self.finished, True), (edge, alive)
        return self.merge(finished, rest) if self.finished_side else self.merge(rest, finished)


def contain(action: Action) -> bool:
    """Stage `action`, and close the forks that it leaves open. Returns whether any path gets to the end."""
    forks = session().flow.forks
    depth, alive = len(forks), True
    try:
        action()
    except Leave:
        pass
    except Diverged:
        alive = False
    while len(forks) > depth:
        alive = forks.pop().close(alive)
    return alive


def complete(action: Action) -> None:
    """As `contain`, but staging stops here if no path gets to the end."""
    if not contain(action):
        raise Diverged


def leave(exit: Exit) -> NoReturn:
    session().flow.exit.store(exit)
    raise Leave


def has_option(value: Value, test: Callable[[Value], bool]) -> Flag:
    """Whether the option that `value` has at run time passes a static test."""
    value = narrowed(value)
    if not isinstance(value, Variant):
        return test(value)
    passing = [tag for tag, option in value.options.items() if test(option)]
    if len(passing) in (0, len(value.options)):
        return bool(passing)
    if value.tag.dtype == BOOL:
        flag = value.tag if passing == [1] else invert(value.tag)
    else:
        flag = functools.reduce(bitwise_or, [equal(value.tag, np.int64(tag)) for tag in passing])
    session().flow.tests[flag.atom] = value.tag.atom, frozenset(passing), frozenset(value.options).difference(passing)
    return flag


def _assume(condition: Atom, holds: bool) -> None:
    """Note what the condition tells of a variant's tag."""
    state = session()
    for part in state.flow.implied.get((condition, holds), ()):
        _assume(part, holds)
    if condition in state.flow.tests:
        tag, if_true, if_false = state.flow.tests[condition]
        state.flow.known.store({**state.flow.known.value, tag: if_true if holds else if_false})
    elif isinstance(condition, Var) and condition.node is not None and condition.node.primitive == invert:
        _assume(condition.node.inputs[0], not holds)


def arrive(exit: Exit) -> None:
    """The paths that left for `exit` are running again."""
    place = session().flow.exit
    if exit in options_of(place.value):
        place.store(renamed(place.value, lambda option: RUNNING if option == exit else option))


def renamed(exit: Value, change: Callable[[Value], Value]) -> Value:
    if not isinstance(exit, Variant):
        return change(exit)
    return narrowed(Variant(exit.tag, {tag: change(option) for tag, option in exit.options.items()}))


def resume() -> None:
    """Go on along the paths that are running."""
    place = session().flow.exit
    running = has_option(place.value, RUNNING.__eq__)
    if running is False:
        raise Leave
    if running is not True:
        fork = Fork.on(running)
        fork.only_resumes = True
        gone = Edge(Builder.nested(), {place: narrowed(place.value, RUNNING.__ne__)})
        fork.go_on_in(Edge(fork.parent.continuation(), {place: RUNNING}), gone, False)


def until(exit: Exit, action: Action) -> None:
    """Stage a construct that can be left by `exit`, and go on after it."""
    complete(action)
    arrive(exit)
    resume()


def branch(condition: Value, then: Action, otherwise: Action = lambda: None, exact: bool = False) -> None:
    """Stage an `if` on a bool, which may be static."""
    if not isinstance(condition, Scalar) or isinstance(condition.atom, Const):
        (then if condition else otherwise)()
        return
    if session().stack.prunes and (outcome := _prune(condition)) is not None:
        _assume(condition.atom, outcome)
        (then if outcome else otherwise)()
        return
    fork, node = Fork.on(condition, exact), session().stack.node
    then = functools.partial(_assuming, fork.condition, True, then)
    otherwise = functools.partial(_assuming, fork.condition, False, otherwise)
    first, alive = fork.side(then)
    session().stack.node = node
    if not alive:
        fork.merge((first, False), (Edge(Builder()), True))
        otherwise()
    elif RUNNING not in options_of(first.value(session().flow.exit)):
        fork.go_on_in(Edge(fork.parent.continuation()), first, True)
        otherwise()
    else:
        second, alive = fork.side(otherwise)
        session().stack.node = node
        if alive and RUNNING not in options_of(second.value(session().flow.exit)):
            fork.go_on_in(first, second, False)
        else:
            fork.merge((first, True), (second, alive))
        resume()


def _prune(condition: Scalar) -> bool | None:
    """Speculate that the branch always goes as it does in this call, unless it has been seen to go both ways."""
    if hinted_here(Decision.PATH) or (outcome := concrete.value_of(condition.atom)) is None:
        return None
    check = Check(retry_with(frozenset([hint_here(Decision.PATH)])), SPECIALISED)
    check.emit(Const(True), atom_of(condition if outcome else invert(condition)))
    return bool(outcome)


def _assuming(condition: Atom, holds: bool, action: Action) -> None:
    session().part(Clues).conditions.setdefault(current_builder(), (condition, holds))
    _assume(condition, holds)
    action()


def choose(condition: Value, then: Callable[[], Value], otherwise: Callable[[], Value], exact: bool = False) -> Value:
    """Stage a conditional expression."""
    if not isinstance(condition, Scalar):
        return (then if condition else otherwise)()
    result = Place(DEAD)
    branch(condition, lambda: result.store(then()), lambda: result.store(otherwise()), exact)
    return take(result)


def connect(first: Value, second: Callable[[], Value], deciding: bool) -> Value:
    """`first or second()` on bools if `deciding` is True, and `first and second()` if it is False."""
    operands, start = [first], next(clock)

    def rest() -> Value:
        operands.append(second())
        return operands[-1]

    result = choose(first, lambda: True, rest) if deciding else choose(first, rest, lambda: False)
    if isinstance(result, Scalar) and isinstance(result.atom, Var) and result.atom.created_at > start:
        parts = [operand.atom for operand in operands if isinstance(operand, Scalar) and operand.atom != result.atom]
        session().flow.implied.setdefault((result.atom, not deciding), parts)
    return result


def switch(variant: Value, action: Callable[[Value], Value]) -> Value:
    """Stage `action` once for each option."""
    variant = narrowed(variant)
    if not isinstance(variant, Variant):
        return action(variant)
    tag, option = next(iter(variant.options.items()))
    chosen = has_option(Variant(variant.tag, {t: t for t in variant.options}), lambda t: bool(t == tag))
    return choose(chosen, lambda: action(option), lambda: switch(variant, action), variant.exact)
