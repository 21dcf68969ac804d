"""Loop staging by fixed-point iteration: the body is staged until the state at its head is general enough.

before:  for i in range(n): s = s + x[i]
after:   s = for(n, s) {(i, s): s + x[i]}
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from plaingrad.frontend.capture.captures import captured
from plaingrad.frontend.control import branches, tags
from plaingrad.frontend.control.edges import Edge, older_places
from plaingrad.frontend.control.joins import Join
from plaingrad.frontend.control.phi_layout import TableTemplate
from plaingrad.frontend.control.tags import BACK, ENTRY
from plaingrad.frontend.runtime.sites import Site
from plaingrad.frontend.state.hints import Decision, Hint, Position
from plaingrad.frontend.state.owners import FINISHED, RUNNING
from plaingrad.frontend.state.session import (
    NeedsPython,
    hint_here,
    hinted_here,
    narrowed,
    session,
    undo,
    undo_mark,
    written_since,
)
from plaingrad.frontend.structures import serials
from plaingrad.frontend.structures.mixed_numbers import options_of
from plaingrad.frontend.values.objects import Flag, Value, Variant
from plaingrad.ir import Atom, Const, Var, at, current_builder, cursor
from plaingrad.ir.graph import clock
from plaingrad.primitives.control import COUNTER, For, While
from plaingrad.primitives.elementwise import add, bitwise_and, less, subtract
from plaingrad.primitives.safepoints import Safepoint
from plaingrad.staging.errors import Unsupported
from plaingrad.staging.staged import Int, Scalar, Staged, atom_of

MOST_UNROLLED = 256  # Iterations of one loop.
MOST_UNROLLED_STEPS = 30_000  # Operations and statements in all those iterations.
FEW = 4  # A loop of so few iterations is unrolled if that keeps the length of a list static.
SHORT = 16  # A comprehension or a builtin over at most this many items is unrolled.
MOST_PASSES = 24


def counted(count: Int | None, body: Callable[[Int], object], unroll_up_to: int = 1) -> None:
    """Stage `body(i)` for each i below `count`, which is not negative, or for ever if it is None."""
    state, hint = session(), _unrolling(session().stack.position, count)
    unrolled = _is_unrolled(hint)
    if isinstance(count, int) and count <= max(_most_unrolled() * unrolled, unroll_up_to):
        node, before = state.stack.node, state.work.steps
        share = 10 if hint in state.profile.optional else 1
        budget = MOST_UNROLLED_STEPS * _most_unrolled() // MOST_UNROLLED // share
        for i in range(count):
            state.stack.node = node
            body(i)
            if count > unroll_up_to and (state.work.steps - before) * count > budget * (i + 1):
                state.hints.withdraw(hint)
    elif hinted_here(Decision.PEEL):
        branches.branch(count is None or less(0, count), lambda: _peeled(count, body, unrolled))
    else:
        _Loop(count, body, unrolled).stage()
        branches.resume()


def _unrolling(position: Position, count: Int | None) -> Hint:
    """A long loop asks for itself: a short table is indexed by constants, where the next one may be held as rows."""
    return Hint(Decision.UNROLL, (position, SHORT) if isinstance(count, int) and count > SHORT else position)


def _is_unrolled(hint: Hint) -> bool:
    """Where branches are pruned, loops are unrolled too, so that no paths meet."""
    return session().hints.has(*hint) or (session().stack.prunes and hint not in session().profile.withdrawn)


def _most_unrolled() -> int:
    """A loop may go over a container that a transform has needed whole."""
    return max(MOST_UNROLLED, captured().budget.longest)


def _peeled(count: Int | None, body: Callable[[Int], object], must_stay: bool) -> None:
    with session().stack.using(node=session().stack.node):
        body(0)
    rest = count - 1 if isinstance(count, int) else None if count is None else Scalar(subtract(count, 1).atom, True)
    if not isinstance(rest, int) or rest:
        _Loop(rest, lambda i: body(Scalar(add(i, 1).atom, weak=True)), must_stay).stage()
        branches.resume()


def conditional(test: Callable[[], Value], body: Callable[[], object]) -> None:
    """Stage `while test(): body()`."""
    node, go = session().stack.node, test()
    session().stack.node = node
    hint, before = hint_here(Decision.UNROLL), session().work.steps
    unrolled = _is_unrolled(hint)
    for _ in range(MOST_UNROLLED if unrolled else 0):
        if go is not True:
            break
        if session().work.steps - before > MOST_UNROLLED_STEPS:
            session().hints.withdraw(hint)
        go = _after(body, test)
    session().stack.node = node
    if hinted_here(Decision.PEEL):
        branches.branch(go, lambda: _repeat(test, body, _after(body, test), node, unrolled))
    else:
        _repeat(test, body, go, node, unrolled)


def _after(body: Callable[[], object], test: Callable[[], Value]) -> Value:
    body()
    return test()


def _repeat(test: Callable[[], Value], body: Callable[[], object], go: Value, node: Any, must_stay: bool) -> None:
    if go is False:
        return
    session().stack.node = node
    _finish_unless(go)
    _Loop(None, lambda _: _finish_unless(_after(body, test)), must_stay or go is not True).stage()
    branches.arrive(FINISHED)
    branches.resume()


def _finish_unless(go: Value) -> None:
    exits: dict[int, Value] = {0: FINISHED, 1: RUNNING}
    session().flow.exit.store(Variant(go, exits) if isinstance(go, Scalar) else exits[bool(go)])


class _Loop:
    def __init__(self, count: Int | None, body: Callable[[Int], object], must_stay: bool) -> None:
        self.count, self.body = count, body
        self.position, self.node, self.location = session().stack.position, session().stack.node, cursor.location
        self.parent = current_builder()
        self.go = branches.has_option(session().flow.exit.value, RUNNING.__eq__)
        self.entered = self.go is True and not isinstance(count, Scalar)
        self.remedies = [] if must_stay else self._hints_to_unroll()
        self.start = next(clock)
        if session().stack.is_in_users_code:
            session().work.users_loops.add(self.location)

    def _hints_to_unroll(self) -> list[Hint]:
        unroll = _unrolling(self.position, self.count)
        if isinstance(self.count, Staged):
            hints = session().hints.to_know(self.count.atom)
            return [*hints, unroll] if hints else []
        if self.count is not None:
            session().hints.iteration_counts[unroll] = self.count
        return [unroll] if (self.count or 0) <= _most_unrolled() else []

    def stage(self) -> None:
        # The first pass only finds out what the body writes, so the loops inside it need no second pass.
        with session().stack.using(is_dry_run=True):
            join, alive = self._pass(None)
        is_short = isinstance(self.count, int) and self.count <= FEW
        if is_short and any(isinstance(template, TableTemplate) for template in join.templates):
            session().hints.learn(self.remedies)
        if session().stack.is_dry_run:
            self._leave(join, [Var(type) for type in join.types], alive)
            return
        for _ in range(MOST_PASSES):
            wider, alive = self._pass(join)
            if wider.same_as(join):
                if wider.edges[BACK].builder in session().flow.polling:
                    raise NeedsPython(Site(self.location, None))
                with at(self.location):
                    results = tags.after_loop(wider.tags, self._emit(wider, alive), self._is_entered)
                    self._leave(wider, results, alive)
                return
            join = wider
        session().hints.learn(self.remedies)
        raise Unsupported("the variables of a loop change their form on every iteration")

    def _pass(self, head: Join | None) -> tuple[Join, bool]:
        """Stage the body from the state that `head` describes, and join the state that it leaves."""
        mark = undo_mark()
        cursor.builder = builder = self.parent.continuation()
        cursor.location, session().stack.node = self.location, self.node
        counter = builder.param(COUNTER)
        if head is not None:
            head.enter([builder.param(type) for type in head.types])
        self._blame(builder.params)
        at_head = Edge(builder, written_since(mark))
        session().flow.exit.store(RUNNING)
        Safepoint().emit()
        with session().stack.using(loop=self.node, loop_body=builder), serials.iteration(self.position):
            alive = branches.contain(lambda: self.body(Scalar(counter, weak=True)))
        cursor.builder, cursor.location = self.parent, self.location
        back = Edge(builder, undo(mark))
        edges = [Edge(self.parent), back if alive else at_head, at_head]
        places = list(dict.fromkeys([*(head.places if head else ()), *older_places(edges, self.start)]))
        peel = frozenset([Hint(Decision.PEEL, self.position)])
        return Join(edges, places, self.start, self.position, lambda: self.remedies, for_new_keys=peel), alive

    def _blame(self, variables: list[Var]) -> None:
        """Record that unrolling may make the counter, whole numbers and sizes static."""
        if self.remedies:
            whole = [var for var in variables if var.type.dtype.kind in "biu"]
            for var in [*whole, *(size for array in variables for _, size in array.bound_sizes)]:
                session().hints.causes[var] = list(self.remedies)

    def _is_entered(self) -> Flag:
        return self.go if self.count is None else less(0, self.count)

    def _emit(self, join: Join, alive: bool) -> list[Atom]:
        back = join.edges[BACK]
        initial, carried = join.atoms(ENTRY), join.atoms(BACK)
        with back.builder:
            again = alive and branches.has_option(back.value(session().flow.exit), RUNNING.__eq__)
        if self.count is not None and (again is True or not alive):
            return list(For().emit(atom_of(self.count), *initial, regions=(back.builder.finish(carried),)))
        go = self._is_entered()
        with back.builder:
            counter = add(Scalar(back.builder.params[0]), 1)
            again = again if self.count is None else bitwise_and(again, less(counter, self.count))
            body = back.builder.finish([atom_of(again), counter.atom, *carried])
        return list(While().emit(atom_of(go), Const(0), *initial, regions=(body,))[1:])

    def _leave(self, join: Join, results: list[Atom] | list[Var], alive: bool) -> None:
        self._blame([atom for atom in results if isinstance(atom, Var)])
        join.enter(results, BACK if self.entered else None)
        if self.entered and not alive:
            raise branches.Diverged
        if self.count is None:
            if options_of(session().flow.exit.value) == [RUNNING]:
                if session().stack.is_dry_run:  # A later iteration may find the way out that the first does not take.
                    return
                raise branches.Diverged
            session().flow.exit.store(narrowed(session().flow.exit.value, RUNNING.__ne__))
