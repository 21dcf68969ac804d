"""On-stack replacement: stages a part of a running function, whose variables are the cells of Python's frame.

A region is the rest of a block, or the remaining iterations of a loop.
"""

from __future__ import annotations

import ast
import copy
import functools
import re
from collections.abc import Sequence
from types import CellType
from typing import Any, NoReturn

from plaingrad.frontend.capture.captures import captured
from plaingrad.frontend.capture.guards import ARGS, Source
from plaingrad.frontend.control import branches
from plaingrad.frontend.driver import Part, Request
from plaingrad.frontend.interpreter import statements
from plaingrad.frontend.interpreter.frames import Frame
from plaingrad.frontend.interpreter.side_exits import SIDE_EXIT, SideExits
from plaingrad.frontend.operations import for_each
from plaingrad.frontend.state.owners import Exit, ExitKind
from plaingrad.frontend.state.session import session, take
from plaingrad.frontend.syntax.scopes import LATE, Scope, assigned, mentioned, parameters
from plaingrad.frontend.values.callables import Environment
from plaingrad.frontend.values.objects import DEAD, Value
from plaingrad.mixed_mode import cursors
from plaingrad.mixed_mode.instrumentation import RESULT, Layout
from plaingrad.primitives.elementwise import add
from plaingrad.staging.places import Place


class Region(Part):
    """As the root of a call, it takes the cells, and for a `for` loop the rest of its items."""

    def __init__(self, layout: Layout, namespace: dict[str, Any], block: Sequence[ast.stmt], is_loop: bool) -> None:
        self.layout, self.namespace, self.block, self.is_loop = layout, namespace, block, is_loop
        self.exits: SideExits | None = None  # Those of the latest attempt.

    @functools.cached_property
    def shared(self) -> set[str]:
        """The variables that a handler or a real closure can see."""
        layout, first = self.layout, self.block[0]
        return {*layout.code.co_freevars, *layout.scope.live_on_error[first], *_closed_over(layout, first)}

    @functools.cached_property
    def scope(self) -> Scope:
        scope = copy.copy(self.layout.scope)
        scope.mortal -= self.shared | _quoted(self.layout)
        return scope

    def stage(self, request: Request) -> Value:
        first, state = self.block[0], session()
        variables = _Variables(self, request.args[0])
        frame = Frame(self.layout.code.co_name, self.scope, variables.environment, None, Exit(ExitKind.RETURN))
        body = first.body if self.is_loop else self.block  # type: ignore[attr-defined]
        self.exits = exits = SideExits(frame, body, variables.initial, self.is_loop)

        def run_statement(statement: ast.stmt, stage: Any) -> None:
            variables.capture(mentioned(statement) | assigned([statement]))
            exits.run(statement, stage)

        def run() -> None:
            branches.until(frame.on_return, lambda: (self._loop if self.is_loop else self._block)(request, exits))
            exits.finish(ExitKind.RETURN, {RESULT: take(frame.result)})

        if "__class__" in self.layout.code.co_freevars and any("super" in mentioned(each) for each in self.block):
            variables.capture(names := ["__class__", *parameters(self.layout.node)[:1]])
            frame.first_argument = frame.place(names[-1]).value
        if self.is_loop:
            parts = [first.target if isinstance(first, ast.For) else first.test, *body]  # type: ignore[attr-defined]
            variables.capture(assigned(parts).union(*map(mentioned, parts)))
        frame.run_statement = run_statement
        with state.stack.using(depth=1):
            branches.until(SIDE_EXIT, run)
        return take(exits.result)

    @property
    def _is_for(self) -> bool:
        return self.is_loop and isinstance(self.block[0], ast.For)

    def _block(self, request: Request, exits: SideExits) -> NoReturn:
        statements.run_block(exits.frame, self.block)
        exits.leave(ExitKind.FINISHED, self.scope.live_after[self.block[-1]])

    def _loop(self, request: Request, exits: SideExits) -> NoReturn:
        (loop,), iterable = self.block, None
        assert isinstance(loop, ast.For | ast.While)
        if self._is_for:
            iterable = for_each.Iterator(zip, cursors.stage_rest(captured().guards.item(ARGS, 1), request.args[1]))

        def count() -> None:
            exits.iterations.store(for_each.python_int(add(exits.iterations.value, 1)))

        finish = lambda: exits.leave(ExitKind.FINISHED, self.scope.live_at_head[loop])  # noqa: E731
        statements.run_loop(exits.frame, loop, iterable, finish, count)
        exits.leave(ExitKind.BREAK, self.scope.live_after[loop])


class _Variables:
    """Each is taken in when a statement first mentions it, so that nothing is guarded that only Python uses.

    One that is shared is outer state like any other. The rest leave through the exits.
    """

    def __init__(self, region: Region, cells: tuple[CellType, ...]) -> None:
        layout, scope, first = region.layout, region.scope, region.block[0]
        self.cells, self.positions, self.shared = cells, layout.cells, region.shared
        self.live = (scope.live_at_head if region.is_loop else scope.live_before)[first] | scope.locals - scope.mortal
        self.initial: dict[str, Value] = dict.fromkeys(scope.locals - self.shared, DEAD)
        self.untaken = {*scope.locals, *layout.code.co_freevars}
        places = {name: Place(DEAD) for name in self.untaken}
        self.environment = Environment(places, None, region.namespace, layout.code.co_filename, layout.owner, True)

    def capture(self, names: frozenset[str] | list[str]) -> None:
        captures = captured()
        for name in sorted(self.untaken.intersection([*names, *map(self.environment.mangle, names)])):
            self.untaken.remove(name)
            if name in self.shared:
                self.environment.variables[name] = captures.cell(*self._cell(name), steady=False)
            elif name in self.live:
                self.initial[name] = self.environment.variables[name].value = captures.contents(
                    *self._cell(name), False
                )

    def _cell(self, name: str) -> tuple[Source, CellType]:
        guards, position = captured().guards, self.positions[name]
        return guards.item(guards.item(ARGS, 0), position, f"the variable {name}"), self.cells[position]


def _closed_over(layout: Layout, start: ast.stmt) -> frozenset[str]:
    """The variables of the closures that Python may have made before it comes to `start`."""
    nodes = layout.nodes
    loops = [n for n in nodes if isinstance(n, ast.For | ast.While) and n.lineno <= start.lineno]
    end = max([start.lineno, *(loop.end_lineno or 0 for loop in loops)])
    made = (mentioned(node) for node in nodes if isinstance(node, LATE) and node.lineno <= end)
    return layout.scope.locals & frozenset().union(*made)


@functools.lru_cache(maxsize=16)
def _quoted(layout: Layout) -> set[str]:
    """The words in strings that are arguments. A library may look them up in the frame, as `DataFrame.query` does."""
    calls = (node for top in layout.scope.body for node in ast.walk(top) if isinstance(node, ast.Call))
    strings = (arg.value for call in calls for arg in call.args if isinstance(arg, ast.Constant))
    return {word for text in strings if isinstance(text, str) for word in re.findall(r"\w+", text)}
