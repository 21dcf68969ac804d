"""Side exits: a region returns at a statement that needs Python, with the variables that are live there.

before:  x = 2 * x;  if i % 100 == 0: report(x);  y = x + 1
after:   x = 2 * x;  if i % 100 == 0: return at_report(x);  y = x + 1;  return at_end(x, y)

From inside an inner loop over a range, an exit also gives Python the rest of that range.
"""

from __future__ import annotations

import ast
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NoReturn

from plaingrad.frontend.capture.captures import captured
from plaingrad.frontend.codegen.epilogue import Results
from plaingrad.frontend.control import branches, exceptions
from plaingrad.frontend.control.backtracking import attempt
from plaingrad.frontend.control.joins import MOST_OPTIONS
from plaingrad.frontend.interpreter.frames import Frame
from plaingrad.frontend.operations.for_each import python_int
from plaingrad.frontend.runtime.sites import Site
from plaingrad.frontend.state.hints import Decision, Hint
from plaingrad.frontend.state.owners import Exit, ExitKind
from plaingrad.frontend.state.session import Attempt, NeedsPython, session
from plaingrad.frontend.syntax.scopes import assigned, own_nodes
from plaingrad.frontend.values.objects import DEAD, UNBOUND, Deferred, Range, Value
from plaingrad.ir import Builder, Region, current_builder, cursor
from plaingrad.primitives.control import has_loops
from plaingrad.primitives.draws import StreamEffect
from plaingrad.primitives.elementwise import add
from plaingrad.staging.errors import Unsupported
from plaingrad.staging.places import Place, Shared, journal

SIDE_EXIT = Exit(ExitKind.RETURN, -1)
_NO_TRAPS = Hint(Decision.EXIT, None)


@dataclass(frozen=True)
class Outcome:
    """One way out of a region: where Python goes on, and the variables that get new values."""

    target: ast.stmt | ExitKind
    names: tuple[str, ...]

    def __call__(self, iterations: int, *values: Any) -> tuple[Outcome, int, tuple[Any, ...]]:
        return self, iterations, values


@dataclass
class Coverage:
    """The statements that staging has `reached`, those that need Python on some path, and those `left` to it whole."""

    reached: set[ast.stmt] = field(default_factory=set)
    sites: dict[ast.stmt, Site] = field(default_factory=dict)
    left: set[ast.stmt] = field(default_factory=set)

    def includes(self, other: Coverage) -> bool:
        """Whether it compiles all that the other does."""
        return self.sites.keys() <= other.sites.keys() and self.left <= other.left


def iterator_name(loop: ast.stmt) -> str:
    """The hidden variable in which Python's frame has what a `for` loop goes over."""
    return f"_iterator{loop.lineno}_"


def is_resumable(loop: ast.stmt) -> bool:
    """Whether Python can enter the middle of its body. For that, a `for` loop assigns its target again."""
    match loop:
        case ast.For(ast.Name(target), ast.Call(ast.Name("range"))):
            return target not in assigned(loop.body)
    return isinstance(loop, ast.While)


class SideExits:
    """The ways out of a region. Python can take over at its `statements`, and at those inside their `if`s.

    A region that is a `loop` first speculates that its inner loops never need Python, which lets them be vectorised.
    Once that has failed, they get exits too. `initial` has the values with which the variables came in, but for those
    that the epilogue writes back.
    """

    def __init__(
        self, frame: Frame, statements: Sequence[ast.stmt], initial: dict[str, Value], loop: ast.stmt | None
    ) -> None:
        self.frame, self.statements, self.initial, self.loop = frame, statements, initial, loop
        self.may_trap = loop is not None and not session().hints.has(*_NO_TRAPS)
        self.resumable = dict(_with_loops_around(statements, (), loop is not None and not self.may_trap))
        self.result, self.iterations = Place(DEAD), Place(0)
        self.coverage = Coverage()
        self._ranges: dict[ast.stmt, Value] = {}  # For an inner loop that is being staged, the present and later items.

    def on_iteration(self, loop: ast.stmt, iterable: Value, item: Value) -> None:
        if loop is self.loop:
            self.iterations.store(python_int(add(self.iterations.value, 1)))
        elif isinstance(iterable, range | Range):
            self._ranges[loop] = Deferred(range, range, (item, iterable.stop, iterable.step))
        else:
            self._ranges.pop(loop, None)

    def run(self, statement: ast.stmt, stage: Callable[[], object]) -> None:
        """Stage a statement of the region's own frame, or else an exit at its start."""
        self.coverage.reached.add(statement)
        if statement not in self.resumable or not all(loop in self._ranges for loop in self.resumable[statement]):
            _stage_unless_left(statement, stage)
            return
        state, start = session(), Attempt()
        try:
            with state.stack.using(on_python=partial(self._on_python, statement, start, state.stack.loop_body)):
                _stage_unless_left(statement, stage)
            return
        except NeedsPython as need:
            site = need.site
        except Unsupported as error:
            site = Site(error.location, str(error))
        start.abandon()
        self.coverage.reached -= set(own_nodes(statement)) - {statement}
        if not self._has_room(statement) or (self.loop and current_builder() is state.stack.loop_body):
            raise NeedsPython(site)
        self.coverage.left.add(statement)
        self._leave_for(statement, site)

    def leave(self, target: ast.stmt | ExitKind, live: frozenset[str]) -> NoReturn:
        self.frame.keep_only(live)
        values = {name: self.frame.place(name).value for name in sorted(self.frame.scope.locals)}
        changed = {name: x for name, x in values.items() if x is not DEAD and x is not self.initial.get(name, DEAD)}
        for name, value in changed.items():
            self._require_real(value, lambda statement, name=name: name in assigned([statement]))  # type: ignore[misc]
        changed = dict.fromkeys(sorted(self._released(target) - live), UNBOUND) | changed
        around = self.resumable[target] if isinstance(target, ast.stmt) else ()
        ranges = {iterator_name(loop): self._ranges[loop] for loop in around}
        self.finish(target, {name: value for name, value in changed.items() if name in self.initial} | ranges)

    def finish(self, target: ast.stmt | ExitKind, values: dict[str, Value]) -> NoReturn:
        if target is ExitKind.RETURN:
            self._require_real((*values.values(),), lambda s: any(isinstance(n, ast.Return) for n in own_nodes(s)))
        self.result.store(Deferred(tuple, Outcome(target, tuple(values)), (self.iterations.value, *values.values())))
        for name in self.initial:
            self.frame.place(name).store(DEAD)
        branches.leave(SIDE_EXIT)

    def _released(self, target: ast.stmt | ExitKind) -> frozenset[str]:
        """The dead variables whose objects the program has let go of by here. Other dead ones keep their old values."""
        end = target.lineno if isinstance(target, ast.stmt) else math.inf
        done = [each for each in self.statements if each.lineno < end and _releases(each) and not self.loop]
        return assigned(done) & self.frame.scope.mortal

    def _has_room(self, statement: ast.stmt) -> bool:
        """A join takes only so many forms. Three are for the end, a `break` and a `return`."""
        return statement in self.statements or len(self.coverage.sites.keys() | {statement}) <= MOST_OPTIONS - 4

    def _leave_for(self, statement: ast.stmt, site: Site) -> NoReturn:
        self.coverage.sites.setdefault(statement, site)
        self.leave(statement, self.frame.scope.live_before[statement])

    def _on_python(self, statement: ast.stmt, start: Attempt, loop_body: Builder | None, site: Site) -> None:
        """Python is needed inside the statement. If only on some paths, the others stay compiled."""
        stack = session().stack
        if current_builder() in (start.builder, stack.loop_body) or stack.is_transformed:
            return
        assert journal.entries is not None
        before = {p: old for p, old in reversed(journal.entries[start.writes :]) if p.created_at < start.start}
        is_undoable = not stack.catching and not any(isinstance(place, Shared) for place in before)
        if stack.loop_body is loop_body and is_undoable and self._has_room(statement) and not _has_worked(start):
            for place, value in before.items():
                place.store(value)
            self._leave_for(statement, site)
        if self.may_trap:  # An uncommon trap: speculate that it never happens.
            self.coverage.sites.setdefault(statement, site)
            exceptions.throw_retry([_NO_TRAPS], "it needs Python")

    def _require_real(self, value: Value, makes: Callable[[ast.stmt], bool]) -> None:
        """Python has to make a value that cannot be rebuilt from its parts, such as a generator."""

        def leave_to_python(error: Unsupported) -> None:
            makers = [s for s in self.resumable if not isinstance(s, ast.If) and makes(s)]
            session().hints.learn(Hint(Decision.EXIT, statement) for statement in makers)
            raise NeedsPython(Site(cursor.location, None))

        start = Attempt()
        attempt(lambda: Results(captured()).text(value) and None, leave_to_python)
        start.abandon()


def _stage_unless_left(statement: ast.stmt, stage: Callable[[], object]) -> None:
    if session().hints.has(Decision.EXIT, statement):
        raise NeedsPython(Site(cursor.location, None))
    stage()


def _with_loops_around(
    block: Sequence[ast.stmt], around: tuple[ast.For, ...], enters_loops: bool
) -> Iterator[tuple[ast.stmt, tuple[ast.For, ...]]]:
    for statement in block:
        yield statement, around
        if isinstance(statement, ast.If):
            yield from _with_loops_around([*statement.body, *statement.orelse], around, enters_loops)
        elif isinstance(statement, ast.For | ast.While) and enters_loops and is_resumable(statement):
            inner = (*around, statement) if isinstance(statement, ast.For) else around
            yield from _with_loops_around(statement.body, inner, enters_loops)


def _releases(statement: ast.stmt) -> bool:
    match statement:
        case ast.Delete() | ast.Assign(value=ast.Constant(None)):
            return True
    return False


def _has_worked(start: Attempt) -> bool:
    """Whether Python would repeat a loop or a draw if it began the statement again."""
    builder, nodes = current_builder(), start.builder.nodes[start.nodes :]
    while builder is not start.builder and builder.parent is not None:
        builder, nodes = builder.parent, nodes + builder.nodes
    done = Region((), tuple(nodes), ())
    return has_loops(done) or any(isinstance(node.primitive, StreamEffect) for node in done.walk())
