"""Activation records: where the names of a function being staged are kept."""

from __future__ import annotations

import ast
from collections.abc import Callable
from dataclasses import dataclass, field

from plaingrad.frontend.fallback import held_variables
from plaingrad.frontend.state.owners import DynamicallyScoped, Exit
from plaingrad.frontend.state.session import session
from plaingrad.frontend.syntax.scopes import Scope
from plaingrad.frontend.syntax.source import is_ours
from plaingrad.frontend.values.callables import Environment
from plaingrad.frontend.values.objects import DEAD, Value
from plaingrad.ir import Location, cursor
from plaingrad.staging.places import Place


@dataclass(frozen=True)
class LoopExits:
    node: ast.AST
    on_break: Exit
    on_continue: Exit


@dataclass(eq=False)
class Frame(DynamicallyScoped):
    """One activation of a function, or of a comprehension in it."""

    name: str
    scope: Scope
    environment: Environment
    caller: Location | None
    on_return: Exit
    first_argument: Value = None
    result: Place = field(default_factory=lambda: Place(DEAD))
    loop: LoopExits | None = None
    handling: Value = None  # The exception that a bare `raise` raises again.
    on_yield: Callable[[Value], object] | None = None
    # Given a statement and what stages it. In a frame that Python is running, it may take a side exit instead.
    run_statement: Callable[[ast.stmt, Callable[[], object]], object] = lambda _, stage: stage()
    on_iteration: Callable[[ast.stmt, Value, Value], object] = lambda loop, iterable, item: None

    def place(self, name: str) -> Place:
        found = None if name in self.scope.globals else self.environment.find(name)
        if found is None:
            return held_variables.global_place(self.environment.namespace, self.environment.mangle(name))
        return held_variables.closure_place(found) if found.created_at < 0 else found

    def enter(self, node: ast.expr | ast.stmt) -> None:
        """What is staged next comes from `node`. The compiler's own functions are blamed on their callers."""
        stack, here, is_own = session().stack, cursor.location, is_ours(namespace := self.environment.namespace)
        stack.node, stack.is_in_users_code = node, not is_own
        stack.is_in_library = is_own and ".prelude." not in namespace.get("__name__", "")
        if is_own:
            return
        if here.line != node.lineno or here.caller is not self.caller or here.function != self.name:
            cursor.location = Location(self.environment.file, node.lineno, self.name, self.caller)

    def keep_only(self, live: frozenset[str]) -> None:
        for name in self.scope.mortal - live:
            if (place := self.environment.variables[name]).value is not DEAD:
                place.store(DEAD)
