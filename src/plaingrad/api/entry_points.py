"""The points at which Python may hand a running function to compiled code, and the tiering that decides if it does.

A region is staged when it is first reached, which finds what needs Python. It is compiled at once if it has a loop, and
otherwise once it has lost as much time in Python as compiling takes. One that can save nothing is turned off.
"""

from __future__ import annotations

import ast
import math
import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from types import CellType
from typing import Any

from plaingrad.api.dispatch import Dispatcher, Specialisation
from plaingrad.api.reporting import Reporter
from plaingrad.frontend.driver import Request, Unstageable
from plaingrad.frontend.interpreter.side_exits import iterator_name
from plaingrad.frontend.linking import StagedProgram
from plaingrad.frontend.state.hints import Decision, Hint, escapes
from plaingrad.frontend.state.owners import ExitKind
from plaingrad.frontend.syntax.scopes import own_nodes
from plaingrad.frontend.values.objects import DEAD, set_contents
from plaingrad.ir import Location
from plaingrad.mixed_mode import profitability
from plaingrad.mixed_mode.cursors import Cursor
from plaingrad.mixed_mode.instrumentation import BREAK, END, RETURN, Layout
from plaingrad.mixed_mode.regions import Region
from plaingrad.staging.errors import FallbackError

HOT = 200  # The visits after which code is staged that is not staged at once.
MOST_STAGINGS = 8  # After so many, each further one must wait twice as long as the last.
MOST_LOSSES = 16  # Entries in a row into a loop that have cost more than they saved.
PATIENCE = 2.0  # Seconds of staging that has led to no code, after which only what is hot is staged.
_CHEAP_ENTRY = 20.0  # Microseconds.
_TARGETS = {ExitKind.FINISHED: END, ExitKind.BREAK: BREAK, ExitKind.RETURN: RETURN}


def is_eager() -> bool:
    """For tests: whether each region is compiled when it is first reached, however little it saves."""
    return bool(os.environ.get("PLAINGRAD_EAGER"))


@dataclass
class Tiering:
    """What the points of all the functions under one root share."""

    backend: str
    reporter: Reporter
    programs: list[StagedProgram] | None  # If it is a list, it collects the regions that are staged.
    stagings: int = 0
    compiles: int = 0
    wasted: float = 0.0

    @property
    def is_thorough(self) -> bool:
        """Whether every statement is staged before it first runs."""
        return self.reporter.policy == "error" or self.programs is not None or is_eager()

    @property
    def is_exhausted(self) -> bool:
        return self.wasted > PATIENCE and not self.is_thorough


class Points:
    """Those of one function. Each is first staged after `wait` visits."""

    def __init__(self, layout: Layout, tiering: Tiering, wait: int) -> None:
        self.layout, self.tiering, self.wait = layout, tiering, wait
        self.starts: dict[ast.stmt, EntryPoint] = {}
        self.heads: dict[ast.stmt, LoopHead] = {}
        self.bodies: dict[ast.stmt, LoopBody] = {}
        for block in _blocks(layout.scope.body):
            for n, statement in enumerate(block):
                if not _is_trivial(statement):
                    self.starts[statement] = EntryPoint(self, Region(layout, block[n:], is_loop=False))
                if isinstance(statement, ast.While) or (isinstance(statement, ast.For) and _is_names(statement.target)):
                    self.heads[statement] = LoopHead(self, Region(layout, [statement], is_loop=True))
        for loop in () if tiering.is_thorough else self.heads:
            inside = [
                node for top in ast.iter_child_nodes(loop) for node in own_nodes(top) if isinstance(node, ast.stmt)
            ]
            if not any(isinstance(node, ast.For | ast.While | ast.Global | ast.Nonlocal) for node in inside):
                self.bodies[loop] = LoopBody([self.starts[node] for node in inside if node in self.starts])

    @property
    def are_idle(self) -> bool:
        """Whether all that are on lie on paths that no call has taken, and that have no loop."""
        has_loop = any(head.is_on for head in self.heads.values())
        return not has_loop and not any(start.is_on and start.is_visited for start in self.starts.values())

    def cover(self, region: Region) -> None:
        """Turn off the points inside a region that is too small to gain much, and those at its exits."""
        for statement in region.coverage.reached - {region.block[0]}:
            head = None if statement in region.coverage.sites else self.heads.get(statement)
            for point in (self.starts.get(statement), head):
                if point is not None and not point.specialisations:
                    point.is_on = False


class LoopBody:
    """Tells a running innermost loop when it can change to a copy of its body that has no points."""

    def __init__(self, starts: list[EntryPoint]) -> None:
        self.starts, self.is_quiet, self._count = starts, False, 0

    @property
    def is_on(self) -> bool:
        return any(start.is_on for start in self.starts)

    def falls_quiet(self) -> bool:
        self._count += 1
        if not self._count % HOT:
            self.is_quiet = not any(start.is_on and start.is_visited for start in self.starts)
        return self.is_quiet


class EntryPoint(Dispatcher):
    """The start of a statement. `enter` gives the number of the one at which Python goes on, or 0 for this."""

    has_sites = False

    def __init__(self, points: Points, region: Region) -> None:
        super().__init__(points.tiering.backend, points.tiering.reporter, is_fixed=True)
        self.points, self.tiering, self.region = points, points.tiering, region
        self.is_on, self.is_visited = True, False
        self._wait = points.wait  # Visits that Python has yet to make.
        self._stagings, self._is_due = 0, False
        self._tried: set[Hint] = set()
        self._call: Callable[..., Any] = lambda *args: self.call(region, args, {})

    def enter(self, cells: tuple[CellType, ...]) -> int:
        if self._wait > 0:
            self._wait -= 1
            return 0
        return 0 if (result := self._call(cells)) is None else self._resume(cells, result)

    def _resume(self, cells: tuple[CellType, ...], result: Any) -> int:
        outcome, _, values = result
        for name, value in zip(outcome.names, values):
            set_contents(cells[self.region.layout.cells[name]], value)
        return _TARGETS.get(outcome.target) or self.region.layout.numbers[outcome.target]

    def give_up(self, request: Request, error: BaseException) -> None:
        return None

    def compile(self, request: Request) -> Specialisation | None:
        tiering, began = self.tiering, time.thread_time()
        if not self.is_visited and tiering.is_exhausted:
            self.is_visited, self._wait = True, HOT
            return None
        self.is_visited, self._stagings = True, self._stagings + 1
        tiering.stagings += 1
        try:
            return self._compile(request)
        except (FallbackError, Warning):
            raise
        except Exception as error:
            self.is_on, code = False, self.region.layout.code
            self.reporter.report_fault(error, Location(code.co_filename, self.region.block[0].lineno, code.co_name))
            return None
        finally:
            tiering.wasted += 0 if self.specialisations else time.thread_time() - began

    def _compile(self, request: Request) -> Specialisation | None:
        try:
            program = self._with_tails(request, self._stage_sparingly(request))
        except Unstageable as failure:
            self.reporter.report([failure.site])  # If this refuses, the point stays on to refuse the next call too.
            self._decline()
            return None
        if self.tiering.programs is not None:
            self.tiering.programs.append(program)
        if self._stagings > MOST_STAGINGS and not is_eager():
            self._wait = HOT << self._stagings - MOST_STAGINGS
        if not self._pays(program):
            return None
        made, self._call = self.link(program), self.fast_call(self.region)
        self.tiering.compiles += 1
        return made

    def _stage_sparingly(self, request: Request) -> StagedProgram:
        """Later attempts skip the statements that go to Python, and so guard nothing for their sake."""
        before, program = set(self.profile.hints), self.stage(request)
        self.reporter.report(self.region.coverage.sites.values())
        exits = {Hint(Decision.EXIT, statement) for statement in self.region.coverage.left} - before
        special = {hint for hint in self.profile.hints - before if hint.decision is Decision.STATIC}
        self.profile.hints |= exits
        if exits and special:
            self.profile.hints -= special
            return self._stage_sparingly(request)
        return program

    def _with_tails(self, request: Request, program: StagedProgram) -> StagedProgram:
        """Better still is a program that leaves the lists which it changes with Python, if it only appends to them."""
        boxes = [box for box in program.captures.boxes if box.kind is list and box.is_touched]
        for hint in sorted(escapes(*boxes) - self._tried, key=str):
            self._tried.add(hint)
            coverage, hints = self.region.coverage, set(self.profile.hints)
            self.profile.hints.add(hint)
            with suppress(Unstageable):
                if (other := self.stage(request)) and self.region.coverage.includes(coverage):
                    program = other
                    continue
            self.profile.hints, self.region.coverage = hints, coverage
        return program

    def _decline(self) -> None:
        """Code that is there already stays in use, unless its guards keep failing."""
        if not self.specialisations or self._stagings > MOST_STAGINGS:
            self.is_on = False

    def _pays(self, program: StagedProgram) -> bool:
        entry = profitability.of_entering(program)
        saving = profitability.of_interpreting(program.graph, program.users_loops) - entry
        if entry > _CHEAP_ENTRY and saving == math.inf:
            self._decline()  # If there is a loop, the point at its head can tell whether it is long enough.
            return False
        if self._is_due or saving >= profitability.COMPILING or (program.graph.nodes and is_eager()):
            return True
        if program.result is not DEAD:  # Otherwise this call is about to raise, which says nothing of the next.
            self.points.cover(self.region)
            if saving <= 0:
                self._decline()
            else:
                self._is_due, self._wait = True, int(profitability.COMPILING / saving)
        return False


class LoopHead(EntryPoint):
    """The start of an iteration, from which compiled code runs as many as it can."""

    def __init__(self, points: Points, region: Region) -> None:
        super().__init__(points, region)
        self._is_for = isinstance(loop := region.block[0], ast.For)
        self._slot = region.layout.cells[iterator_name(loop)] if self._is_for else 0
        self._break_even, self._losses = 0.0, 0  # The first is a number of iterations.

    def start(self, iterable: Any, cells: tuple[CellType, ...]) -> Any:
        cursor = Cursor.over(iterable) if self.is_on else None
        cells[self._slot].cell_contents = cursor
        if cursor is None and self.is_on:
            self._decline()
        return iterable if cursor is None else cursor.iterator

    def enter(self, cells: tuple[CellType, ...]) -> int:
        if self._wait > 0:
            self._wait -= 1
            return 0
        cursor = cells[self._slot].cell_contents if self._is_for else None
        if self._is_for and cursor is None:
            return 0
        if (result := self._call(cells, cursor.rest()) if cursor else self._call(cells)) is None:
            return 0
        if cursor:
            cursor.skip(result[1] - 1)
        self._losses = self._losses + 1 if result[1] < self._break_even else 0
        if self._losses:
            self._wait = int(self._break_even) * (self._break_even > HOT)
            if self._losses > MOST_LOSSES:
                self.is_on = False
        return self._resume(cells, result)

    def _pays(self, program: StagedProgram) -> bool:
        if not is_eager():
            self._break_even = profitability.of_entering(program) / profitability.of_an_iteration(program)
        if self._break_even > HOT and not self._is_due:  # It takes in so much that a short loop would lose.
            self._is_due, self._wait = True, int(self._break_even)
            return False
        return True


def _blocks(block: Sequence[ast.stmt]) -> Iterator[Sequence[ast.stmt]]:
    yield block
    for statement in block:
        if not isinstance(statement, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef | ast.TryStar):
            holders = [statement, *getattr(statement, "handlers", ()), *getattr(statement, "cases", ())]
            for inner in (getattr(holder, name, ()) for holder in holders for name in ("body", "orelse", "finalbody")):
                yield from _blocks(inner) if inner else ()


def _is_trivial(statement: ast.stmt) -> bool:
    if isinstance(statement, ast.Return | ast.Expr):
        return statement.value is None or isinstance(statement.value, ast.Name | ast.Constant)
    return isinstance(statement, ast.Pass | ast.Break | ast.Continue | ast.Raise | ast.Global | ast.Nonlocal)


def _is_names(target: ast.expr) -> bool:
    """Whether assigning to it twice is harmless."""
    return isinstance(target, ast.Name) or (isinstance(target, ast.Tuple) and all(map(_is_names, target.elts)))
