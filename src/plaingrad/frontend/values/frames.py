"""Where the names of a function being staged are kept."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

from plaingrad.frontend.fallback import escape_analysis
from plaingrad.frontend.state.session import Exit, session
from plaingrad.frontend.syntax.scopes import Scope
from plaingrad.frontend.syntax.source import is_ours
from plaingrad.frontend.values.objects import DEAD, UNBOUND
from plaingrad.ir import Location, cursor
from plaingrad.staging.places import Place
from plaingrad.staging.staged import Value


@dataclass(eq=False)
class Environment:
    """The variables of one scope, and the way to those of the scopes around it."""

    variables: dict[str, Place]
    parent: Environment | None
    namespace: dict[str, Any]
    file: str
    owner: str | None = None  # The class in whose body the code stands, which private names need.

    def child(self, names: Iterable[str]) -> Environment:
        return Environment({name: Place(UNBOUND) for name in names}, self, self.namespace, self.file, self.owner)

    def find(self, name: str) -> Place | None:
        """The place of a name that is not global."""
        scope: Environment | None = self
        while scope is not None:
            if (place := scope.variables.get(name) or scope.variables.get(self.mangle(name))) is not None:
                return place
            scope = scope.parent
        return None

    def mangle(self, name: str) -> str:
        private = self.owner and name.startswith("__") and not name.endswith("__")
        return f"_{(self.owner or '').lstrip('_')}{name}" if private else name


@dataclass(frozen=True)
class Loop:
    node: ast.AST
    on_break: Exit
    on_continue: Exit


@dataclass(eq=False)
class Frame:
    """One activation of a function, or of a comprehension in it."""

    name: str
    scope: Scope
    environment: Environment
    caller: Location | None
    on_return: Exit
    first_argument: Value = None
    result: Place = field(default_factory=lambda: Place(DEAD))
    loop: Loop | None = None
    handling: Value = None  # The exception that a bare `raise` raises again.
    on_yield: Callable[[Value], object] | None = None

    def place(self, name: str) -> Place:
        found = None if name in self.scope.globals else self.environment.find(name)
        if found is None:
            return escape_analysis.global_place(self.environment.namespace, self.environment.mangle(name))
        return escape_analysis.closure_place(found) if found.born < 0 and session().knowledge.holds_variables else found

    def enter(self, node: ast.expr | ast.stmt) -> None:
        """What is staged next comes from `node`. The compiler's own functions are blamed on their callers."""
        session().node = node
        here = cursor.location
        is_own = is_ours(namespace := self.environment.namespace)
        session().is_in_library = is_own and ".prelude." not in namespace.get("__name__", "")
        if is_own:
            return
        if here.line != node.lineno or here.caller is not self.caller or here.function != self.name:
            cursor.location = Location(self.environment.file, node.lineno, self.name, self.caller)

    def keep_only(self, live: frozenset[str]) -> None:
        for name in self.scope.mortal - live:
            if (place := self.environment.variables[name]).value is not DEAD:
                place.store(DEAD)
