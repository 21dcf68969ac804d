"""On-stack replacement: stages a part of a running function, whose variables are the cells of Python's frame.

A region is the rest of a block, or the remaining iterations of a loop.
"""

from __future__ import annotations

import ast
import copy
import functools
import re
from collections.abc import Callable, Iterable, Sequence
from types import CellType
from typing import NoReturn

from plaingrad.frontend.capture import list_tails
from plaingrad.frontend.capture.captures import captured
from plaingrad.frontend.capture.guards import ARGS, Source
from plaingrad.frontend.control import branches
from plaingrad.frontend.driver import Part, Request
from plaingrad.frontend.interpreter import statements
from plaingrad.frontend.interpreter.frames import Frame
from plaingrad.frontend.interpreter.side_exits import SIDE_EXIT, Coverage, SideExits
from plaingrad.frontend.operations import for_each
from plaingrad.frontend.state.hints import Decision
from plaingrad.frontend.state.owners import Exit, ExitKind
from plaingrad.frontend.state.session import session, take
from plaingrad.frontend.syntax.scopes import LATE, Scope, assigned, mentioned, parameters
from plaingrad.frontend.values.callables import Environment
from plaingrad.frontend.values.objects import DEAD, Value
from plaingrad.mixed_mode import cursors
from plaingrad.mixed_mode.instrumentation import RESULT, Layout
from plaingrad.staging.places import Place


class Region(Part):
    """As the root of a call, it takes the cells, and for a `for` loop the rest of its items."""

    def __init__(self, layout: Layout, block: Sequence[ast.stmt], is_loop: bool) -> None:
        self.layout, self.block, self.is_loop = layout, block, is_loop
        self.coverage = Coverage()  # That of the latest attempt.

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
        loop = self.block[0] if self.is_loop and isinstance(self.block[0], ast.For | ast.While) else None
        variables = _Variables(self, request.args[0])
        frame = Frame(self.layout.code.co_name, self.scope, variables.environment, None, Exit(ExitKind.RETURN))
        exits = SideExits(frame, loop.body if loop else self.block, variables.initial, loop)
        self.coverage = exits.coverage

        def run_statement(statement: ast.stmt, stage: Callable[[], object]) -> None:
            variables.capture(_names_in([statement]))
            exits.run(statement, stage)

        def run() -> None:
            branches.until(frame.on_return, lambda: self._loop(loop, request, exits) if loop else self._block(exits))
            exits.finish(ExitKind.RETURN, {RESULT: take(frame.result)})

        if "__class__" in self.layout.code.co_freevars and any("super" in mentioned(each) for each in self.block):
            variables.capture(names := ["__class__", *parameters(self.layout.node)[:1]])
            frame.first_argument = frame.place(names[-1]).value
        if loop:
            variables.capture(_names_in([loop.target if isinstance(loop, ast.For) else loop.test, *loop.body]))
        frame.run_statement, frame.on_iteration = run_statement, exits.on_iteration
        with session().stack.using(depth=1):
            branches.until(SIDE_EXIT, run)
        list_tails.require_no_aliases()
        return take(exits.result)

    def _block(self, exits: SideExits) -> NoReturn:
        statements.run_block(exits.frame, self.block)
        exits.leave(ExitKind.FINISHED, self.scope.live_after[self.block[-1]])

    def _loop(self, loop: ast.For | ast.While, request: Request, exits: SideExits) -> NoReturn:
        iterable, finish = None, functools.partial(exits.leave, ExitKind.FINISHED, self.scope.live_at_head[loop])
        if isinstance(loop, ast.For):
            exits.frame.enter(loop)
            iterable = for_each.Iterator(zip, cursors.stage_rest(captured().guards.item(ARGS, 1), request.args[1]))
        statements.run_loop(exits.frame, loop, iterable, finish)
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
        self.environment = Environment(places, None, layout.namespace, layout.code.co_filename, layout.owner, True)

    def capture(self, names: frozenset[str] | list[str]) -> None:
        captures = captured()
        for name in sorted(self.untaken.intersection([*names, *map(self.environment.mangle, names)])):
            self.untaken.remove(name)
            places = self.environment.variables
            if name in self.shared:
                places[name] = captures.cell(*self._cell(name), steady=False)
            elif name in self.live:
                self.initial[name] = places[name].value = captures.contents(*self._cell(name), steady=False)

    def _cell(self, name: str) -> tuple[Source, CellType]:
        guards, position = captured().guards, self.positions[name]
        return guards.item(guards.item(ARGS, 0), position, f"the variable {name}"), self.cells[position]


def _names_in(nodes: Iterable[ast.AST]) -> frozenset[str]:
    """Those that are read or bound, but for the statements that an earlier attempt has left to Python."""
    names: set[str] = set()
    for node in nodes:
        if isinstance(node, ast.stmt) and session().hints.has(Decision.EXIT, node):
            continue
        is_compound = isinstance(node, ast.If | ast.For | ast.While)
        names |= _names_in(ast.iter_child_nodes(node)) if is_compound else mentioned(node) | assigned([node])
    return frozenset(names)


def _closed_over(layout: Layout, start: ast.stmt) -> frozenset[str]:
    """The variables of the closures that Python may have made before it comes to `start`."""
    nodes = layout.nodes
    loops = [n for n in nodes if isinstance(n, ast.For | ast.While) and n.lineno <= start.lineno]
    end = max([start.lineno, *(loop.end_lineno or 0 for loop in loops)])
    made = (mentioned(node) for node in nodes if isinstance(node, LATE) and node.lineno <= end)
    return layout.scope.locals & frozenset().union(*made)


@functools.lru_cache(maxsize=16)
def _quoted(layout: Layout) -> set[str]:
    """The words in strings that a library may look up in the frame: in an argument, or as for `DataFrame.query`."""
    calls = [node for node in layout.nodes if isinstance(node, ast.Call)]
    arguments = [arg for call in calls for arg in (*call.args, *(keyword.value for keyword in call.keywords))]
    return _words(r"\w+", arguments) | _words(r"(?<=@)\w+", layout.nodes)


def _words(pattern: str, nodes: Sequence[ast.AST]) -> set[str]:
    texts = (node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str))
    return {word for text in texts for word in re.findall(pattern, text)}
