"""Write buffering: a loop that only appends to a list fills a new one, so that entering it copies no earlier items.

before:  while ...: out.append(x)
after:   tail = [];  while ...: tail.append(x);  out.extend(tail)
"""

from __future__ import annotations

import ast
from types import CellType

from plaingrad.backends.guard_program import Op
from plaingrad.frontend.capture.captures import CapturedVariable, captured
from plaingrad.frontend.capture.guards import Source
from plaingrad.frontend.reflection.plain_classes import is_filled
from plaingrad.frontend.state.hints import Decision, Hint
from plaingrad.frontend.state.session import session
from plaingrad.frontend.syntax.scopes import mentioned, own_nodes
from plaingrad.frontend.values.objects import UNBOUND, MutableObject
from plaingrad.staging.places import Place


class ListTails:
    """Those of one attempt at a loop. A report under an `if` may read the list, and is then left to Python."""

    def __init__(self, loop: ast.For | ast.While | None) -> None:
        self.readers: set[ast.stmt] = set()
        self._loop = loop
        self._taken: dict[str, tuple[Source, list[object]]] = {}

    def suits(self, name: str, cell: CellType) -> bool:
        if self._loop is None or not is_filled(cell) or type(cell.cell_contents) is not list:
            return False
        uses = _uses(
            name, [self._loop.test if isinstance(self._loop, ast.While) else self._loop.target, *self._loop.body]
        )
        appends = {receiver for node in own_nodes(self._loop) if (receiver := _receiver_of_append(node)) in uses}
        others = uses - appends - _uses(name, _reports(name, self._loop))
        return bool(appends) and not others and not session().hints.has(*_whole(name))

    def take(self, name: str, cell_source: Source, cell: CellType) -> MutableObject:
        assert self._loop is not None
        captures = captured()
        captures.guards.require(captures.guards.call(is_filled, cell_source, label=cell_source.label), Op.IS, True)
        source = captures.guards.attribute(cell_source, "cell_contents", cell_source.label)
        captures.guards.require(source, Op.HAS_TYPE, list)
        tail = MutableObject(list, [], frozenset([_whole(name).subject]))
        store = f"{source.name}.extend({{}})"
        captures.variables[source.path] = CapturedVariable(Place(tail), UNBOUND, store, None, None, source.path)
        self._taken[name] = source, cell.cell_contents
        self.readers.update(_reports(name, self._loop))
        return tail

    def require_no_aliases(self) -> None:
        """Under any other name, the list would lack its tail."""
        captures = captured()
        lists = [(source, value) for value, source, _ in captures.taken.values() if type(value) is list]
        for name, (source, value) in self._taken.items():
            for other_source, other in lists:
                session().hints.learn([_whole(name)] if other is value else [])
                captures.guards.require(source, Op.IS_NOT, other_source)
            lists.append((source, value))


def _whole(name: str) -> Hint:
    """The hint to capture the list itself. It is learnt too if Python has to hold the tail."""
    return Hint(Decision.ESCAPE, f"the tail of {name}")


def _uses(name: str, roots: list[ast.stmt] | list[ast.stmt | ast.expr]) -> set[ast.AST | None]:
    return {node for root in roots for node in ast.walk(root) if isinstance(node, ast.Name) and node.id == name}


def _receiver_of_append(node: ast.AST) -> ast.expr | None:
    match node:
        case ast.Expr(ast.Call(ast.Attribute(receiver, "append"))):
            return receiver
    return None


def _reports(name: str, loop: ast.stmt) -> list[ast.stmt]:
    """The statements under an `if` that call a function for its effect, and mention the list in its arguments."""
    arms = [each for node in own_nodes(loop) if isinstance(node, ast.If) for each in node.body]
    calls = [(each, each.value) for each in arms if isinstance(each, ast.Expr) and isinstance(each.value, ast.Call)]
    return [each for each, call in calls if name in mentioned(call) - mentioned(call.func)]
