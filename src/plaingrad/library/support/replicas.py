"""The one protocol for objects made of arrays: splines, sparse matrices, and the results of solvers.

A replica is a plain class whose methods, properties and operators are staged from source, like a user's:

    class Line(Replica, stands_for=scipy.Line):
        static = ("degree",)

        def __init__(self, x, degree=1):  # Staged for `scipy.Line(...)`. Without one, Python makes that call.
            if degree != 1:
                raise Unsupported("only straight lines are compiled")
            self.x, self.degree = np.array(x), degree

        def __neg__(self):
            return assemble(Line, x=-self.x, degree=self.degree)

        @classmethod
        def take_apart(cls, real):  # In Python, at each call. The real arrays are shared, so writes are seen.
            return {"x": real.x, "degree": real.degree}

        def rebuild(self):  # In Python, when it is returned or handed over.
            return scipy.Line(self.x, self.degree)

    @substitutes(scipy.make_line)
    def make_line(x): ...

`type` gives the real class, and within the library `isinstance` knows both. A call into the library's source compiles
whole or not at all: if it raises `Unsupported`, is given an argument that it lacks, or meets anything that does not
compile, Python makes the real call on real objects. So it does for an attribute that the replica lacks. A replica
from outside that is assigned to is left to Python, so cache nothing in one.

A class that never branches on data or calls the user's code may set `is_traced`. Its methods then run at once, as
`traced` functions do, and both get and give its replicas as ordinary instances.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar, cast

import numpy as np

from plaingrad.frontend.capture.captures import adopt, new_replica
from plaingrad.frontend.operations.replicas import call_traced
from plaingrad.frontend.state.session import resolve
from plaingrad.frontend.values.callables import takes_staged_values
from plaingrad.frontend.values.objects import SUBSTITUTES, Replica
from plaingrad.staging.errors import Unsupported

__all__ = ["Message", "Record", "Replica", "Wording", "assemble", "sealed", "substitutes", "traced", "updated"]

F = TypeVar("F", bound=Callable[..., Any])
R = TypeVar("R", bound=Replica)


def substitutes(*originals: Any) -> Callable[[F], F]:
    """Stage the function from source for each of these. Unlike with `implements`, it gets replicas and callbacks."""

    def record(function: F) -> F:
        SUBSTITUTES.update(dict.fromkeys(originals, function))
        return function

    return record


def traced(function: F) -> F:
    """Let staged source call a function that runs at once, on staged numbers and arrays, as an implementation does."""

    def call(*args: Any, **kwargs: Any) -> Any:
        return call_traced(function, *args, **kwargs)

    return cast(F, takes_staged_values(call))


@takes_staged_values
def assemble(cls: type[R], /, **attributes: Any) -> R:
    """A replica with these attributes, for which no `__init__` runs. Staged source and implementations may call it."""
    return cast(R, new_replica(cls, {name: adopt(value) for name, value in attributes.items()}))


@takes_staged_values
def updated(replica: R, /, **changes: Any) -> R:
    """A new replica of the same class, which shares the attributes that are not named."""
    box: Any = resolve(replica)
    return cast(R, assemble(box.kind, **box.load() | changes))


def sealed(real: object) -> Any:
    """A real object as an attribute of its own replica, in a form that staging does not look into."""
    holder = np.empty(1, np.dtype(object, metadata={"sealed": True}))
    holder[0] = real
    return holder


@dataclass(frozen=True, eq=False)
class Wording:
    """A solver's messages by status, each a template for `str.format`. Make it once, in a global."""

    templates: Mapping[int, str]


class Message(Replica):
    """`Message(wording, status, *numbers)` is a string that is chosen at run time. Under `vmap` it becomes a list."""

    stands_for = str

    def __init__(self, wording: Wording, status: Any, *numbers: Any) -> None:
        self.wording, self.status, self.numbers = wording, status, numbers

    def rebuild(self) -> Any:
        def text(status: int, *numbers: Any) -> str:
            return self.wording.templates[status].format(*numbers)

        return np.asarray(np.frompyfunc(text, 1 + len(self.numbers), 1)(self.status, *self.numbers), object).tolist()


class Record(Replica):
    """A dict whose items are attributes too: `class Result(Record, stands_for=OptimizeResult)`, then `Result(x=x)`.

    A field that it lacks is left to Python.
    """

    def __init__(self, **fields: Any) -> None:
        for name, value in fields.items():
            setattr(self, name, value)

    def __getitem__(self, name: str) -> Any:
        if name not in _fields(self):
            raise Unsupported(f"the field {name} of a result is not compiled")
        return getattr(self, name)

    def get(self, name: str, default: Any = None) -> Any:
        return self[name]

    @classmethod
    def take_apart(cls, real: Any, /) -> dict[str, Any] | None:
        return dict(real)

    def rebuild(self) -> Any:
        record: Any = dict.__new__(cast("type[dict[str, Any]]", self.stands_for))
        record.update(vars(self))
        return record


@traced
def _fields(record: Any) -> tuple[str, ...]:
    return tuple(record.load())
