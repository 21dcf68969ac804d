"""The points at which Python may hand a running function to compiled code, and the tiering that decides if it does.

A region is staged when it is first reached, which finds what needs Python. It is compiled at once if it has a loop, and
otherwise once it has lost as much time in Python as compiling takes. One that can save nothing is turned off.
"""

from __future__ import annotations

import ast
import math
import os
import time
from collections.abc import Callable
from types import CellType
from typing import TYPE_CHECKING, Any

from plaingrad.api.dispatch import Dispatcher, Specialisation
from plaingrad.frontend.driver import Request, Unstageable
from plaingrad.frontend.linking import StagedProgram
from plaingrad.frontend.state.owners import ExitKind
from plaingrad.frontend.values.objects import DEAD, set_contents
from plaingrad.ir import Location
from plaingrad.mixed_mode import profitability
from plaingrad.mixed_mode.cursors import Cursor
from plaingrad.mixed_mode.instrumentation import BREAK, END, RETURN
from plaingrad.mixed_mode.regions import Region
from plaingrad.staging.errors import FallbackError

if TYPE_CHECKING:
    from plaingrad.api.mixed_mode import MixedFunction

HOT = 200  # The visits after which code is staged that is not staged at once.
MOST_STAGINGS = 8  # After so many, each further one must wait twice as long as the last.
MOST_LOSSES = 16  # Entries in a row into a loop that have cost more than they saved.
_CHEAP_ENTRY = 20.0  # Microseconds.
_TARGETS = {ExitKind.FINISHED: END, ExitKind.BREAK: BREAK, ExitKind.RETURN: RETURN}


def is_eager() -> bool:
    """For tests: whether each region is compiled when it is first reached, however little it saves."""
    return bool(os.environ.get("PLAINGRAD_EAGER"))


class EntryPoint(Dispatcher):
    """The start of a statement. `enter` gives the number of the one at which Python goes on, or 0 for this."""

    has_sites = False

    def __init__(self, function: MixedFunction, region: Region) -> None:
        super().__init__(function.mode.backend, function.mode.reporter, is_fixed=True)
        self.function, self.region = function, region
        self.is_on, self.is_visited = True, False
        self._wait = 0 if function.is_own else HOT  # Visits that Python has yet to make.
        self._stagings, self._is_due = 0, False
        self._call: Callable[..., Any] = lambda *args: self.call(region, args, {})

    def enter(self, cells: tuple[CellType, ...]) -> int:
        if self._wait:
            self._wait -= 1
            return 0
        return 0 if (result := self._call(cells)) is None else self._resume(cells, result)

    def _resume(self, cells: tuple[CellType, ...], result: Any) -> int:
        outcome, _, values = result
        for name, value in zip(outcome.names, values):
            set_contents(cells[self.region.layout.cells[name]], value)
        return _TARGETS.get(outcome.target) or self.region.layout.numbers[outcome.target]

    def turn_off(self) -> None:
        self.is_on, self.function.is_stale = False, True

    def give_up(self, request: Request, error: BaseException) -> None:
        return None

    def compile(self, request: Request) -> Specialisation | None:
        mode, began = self.function.mode, time.thread_time()
        if not self.is_visited and mode.is_exhausted:
            self.is_visited, self._wait = True, HOT
            return None
        self.is_visited, self._stagings = True, self._stagings + 1
        try:
            return self._compile(request)
        except (FallbackError, Warning):
            raise
        except Exception as error:
            self.turn_off()
            code = self.region.layout.code
            self.reporter.report_fault(error, Location(code.co_filename, self.region.block[0].lineno, code.co_name))
            return None
        finally:
            mode.wasted += 0 if self.specialisations else time.thread_time() - began

    def _compile(self, request: Request) -> Specialisation | None:
        try:
            program = self.stage(request)
        except Unstageable as failure:
            self._decline()
            self._report([failure.site])
            return None
        assert self.region.exits is not None
        self._report([*self.region.exits.sites.values()])
        self.function.mode.observe(program)
        if self._stagings > MOST_STAGINGS and not is_eager():
            self._wait = HOT << self._stagings - MOST_STAGINGS
        if not self._pays(program):
            return None
        made, self._call = self.link(program), self.fast_call(self.region)
        self.function.mode.compiles += 1
        return made

    def _report(self, sites: Any) -> None:
        try:
            self.reporter.report(sites)
        except FallbackError:
            self.is_on = True  # The next call must be refused too.
            raise

    def _decline(self) -> None:
        """Code that is there already stays in use, unless its guards keep failing."""
        if not self.specialisations or self._stagings > MOST_STAGINGS:
            self.turn_off()

    def _pays(self, program: StagedProgram) -> bool:
        exits = self.region.exits
        assert exits is not None
        entry = profitability.of_entering(program)
        saving = profitability.of_interpreting(program.graph, program.users_loops) - entry
        if entry > _CHEAP_ENTRY and saving == math.inf:
            self._decline()  # If there is a loop, the point at its head can tell whether it is long enough.
            return False
        if self._is_due or saving >= profitability.COMPILING or (program.graph.nodes and is_eager()):
            return True
        if program.result is not DEAD:  # Otherwise this call is about to raise, which says nothing of the next.
            self.function.cover(exits.reached - {self.region.block[0]}, exits.sites)
            if saving <= 0:
                self._decline()
            else:
                self._is_due, self._wait = True, int(profitability.COMPILING / saving)
        return False


class LoopHead(EntryPoint):
    """The start of an iteration, from which compiled code runs as many as it can."""

    def __init__(self, function: MixedFunction, region: Region) -> None:
        super().__init__(function, region)
        (loop,) = region.block
        self._is_for, self._slot = (
            isinstance(loop, ast.For),
            region.layout.cells.get(region.layout.iterator_of(loop), 0),
        )
        callee = getattr(getattr(loop, "iter", None), "func", None)
        self._is_enumerate_call = isinstance(callee, ast.Name) and callee.id == "enumerate"
        self._break_even, self._losses = 0.0, 0  # The first is a number of iterations.

    def start(self, iterable: Any, cells: tuple[CellType, ...]) -> Any:
        cells[self._slot].cell_contents = cursor = (
            Cursor.over(iterable, self._is_enumerate_call) if self.is_on else None
        )
        if cursor is None and self.is_on:
            self._decline()
        return iterable if cursor is None else cursor.iterator

    def enter(self, cells: tuple[CellType, ...]) -> int:
        if self._wait:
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
                self.turn_off()
        return self._resume(cells, result)

    def _pays(self, program: StagedProgram) -> bool:
        if not is_eager():
            self._break_even = profitability.of_entering(program) / profitability.of_an_iteration(program)
        if self._break_even > HOT and not self._is_due:  # It takes in so much that a short loop would lose.
            self._is_due, self._wait = True, int(self._break_even)
            return False
        return True
