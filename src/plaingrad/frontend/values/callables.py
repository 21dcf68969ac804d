"""The functions that staged code can call: closures with their environments, bound methods, and intrinsics."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field, replace
from types import MethodType
from typing import Any, TypeVar

from plaingrad.frontend.syntax.source import FunctionNode
from plaingrad.frontend.values.objects import UNBOUND, Arguments, Keywords, Symbolic, Value
from plaingrad.staging import hooks
from plaingrad.staging.places import Place

F = TypeVar("F", bound=Callable[..., Any])


class StagedCallable(Symbolic):
    """Something that staged code can call. Traced code can call it too."""

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return hooks.stage(self, *args, **kwargs)


@dataclass(eq=False)
class Environment:
    """The variables of one scope, and the way to those of the scopes around it."""

    variables: dict[str, Place]
    parent: Environment | None
    namespace: dict[str, Any]
    file: str
    owner: str | None = None  # The class in whose body the code stands, which private names need.
    is_real: bool = False  # Whether Python has a frame for it or for a scope around it, whose cells a closure needs.

    def child(self, names: Iterable[str]) -> Environment:
        return replace(self, variables={name: Place(UNBOUND) for name in names}, parent=self)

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


@dataclass(frozen=True, eq=False)
class Closure(StagedCallable):
    """A Python function. One that existed before staging has an `original`, which gives the function itself."""

    name: str
    node: FunctionNode | None  # None when it has no source.
    environment: Environment
    defaults: Arguments
    keyword_defaults: dict[str, Value]
    original: Any = None
    attributes: Place = field(default_factory=lambda: Place(()))  # Each name and value that the call has set on it.


@dataclass(frozen=True, eq=False)
class Partial(StagedCallable):
    """A bound method, or a `functools.partial`."""

    function: Value
    args: Arguments
    kwargs: Keywords = field(default_factory=dict)
    kind: type = MethodType


@dataclass(frozen=True, eq=False)
class Method(StagedCallable):
    """A method of an array, a number, a container or a Python object, looked up when it is called."""

    receiver: Value
    name: str


class Intrinsic(Symbolic):
    """A callable of the compiler's that takes values just as they are staged. It is called, not evaluated."""

    # The attributes that hold the user's functions. They are captured, and the others are static.
    wrapped: tuple[str, ...] = ()
    # Whether `apply` only stages a call, as the evaluator would, so that a `try` around it can catch what that raises.
    is_plain_call = False
    # Whether it holds staged values, so that Python cannot be given it.
    is_staged_only = False

    def identity(self) -> Hashable:
        """Equal for two of one class that do the same with the functions that they wrap."""
        return id(self)

    def apply(self, *args: Any, **kwargs: Any) -> Value:
        """Stage a call. Each subclass declares the values that it takes."""
        raise NotImplementedError


def takes_staged_values(function: F) -> F:
    """Mark a function that staged code calls as it is, with staged values, and does not evaluate."""
    function.takes_staged_values = True  # type: ignore[attr-defined]
    return function
