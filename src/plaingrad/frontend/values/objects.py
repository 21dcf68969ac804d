"""What a name can hold while its function is staged, besides staged values, tuples and immutable constants."""

from __future__ import annotations

import enum
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from plaingrad.frontend.syntax.source import FunctionNode
from plaingrad.ir import Atom, Const
from plaingrad.ir.graph import clock
from plaingrad.staging import hooks
from plaingrad.staging.places import Place, Shared
from plaingrad.staging.staged import PYTHON_DTYPES, Array, Scalar, Staged, Value


class Absent(enum.Enum):
    UNBOUND = "a variable or an attribute that has no value"
    DEAD = "a value that nothing will read, and so joins with any other"


UNBOUND, DEAD = Absent.UNBOUND, Absent.DEAD
EXTERNAL = -1  # The birth of what existed before the call: older than any region.
Keywords = dict[str, Value]


class PyObject(Scalar):
    """A Python value that exists only at run time, and that only the interpreter may touch."""

    __slots__ = ("is_new", "kind", "story")

    def __init__(self, atom: Atom, kind: type | None = None, is_new: bool = False, story: str = "") -> None:
        super().__init__(atom)
        self.kind = kind
        self.is_new = is_new  # Whether this call has surely made it.
        self.story = story  # Why Python holds what compiled code could have held.


@dataclass(frozen=True)
class ContainerKind:
    """The class of a container that is held as a list or a dict, and its `default_factory` or `maxlen`."""

    cls: type
    option: Value = None


class StandIn:
    """The `kind` of a box that stands for a library's object, whose class is that of its flavour."""

    def rebuild(self, option: Any) -> Any:
        """The library's object, at run time, given the option of the flavour."""
        raise NotImplementedError

    @staticmethod
    def fits(part: Value) -> bool:
        """Whether one can hold this. Where a transform has changed the rank of its part, that part stands alone."""
        return True


class MutableObject(Shared):
    """A list, a dict, a set or an instance of a plain class.

    Its contents are a list (or `Rows`), or else a dict, and are replaced, never changed. `origins` name where it
    may have been made, so that it can be made in Python instead if it has to go there.
    """

    __slots__ = ("flavour", "kind", "origins")

    def __init__(
        self, kind: type, contents: Any, origins: frozenset[Hashable], flavour: ContainerKind | None = None
    ) -> None:
        super().__init__(contents)
        self.kind = kind
        self.origins = origins
        self.flavour = flavour

    def memory(self) -> Iterator[Shared]:
        """The places that a write to this container changes."""
        yield self


@dataclass(frozen=True, eq=False)
class Variant:
    """One of several values that no single type covers: `options[tag]`. An operation on it is staged for each."""

    tag: Scalar
    options: dict[int, Value]
    exact: bool = False  # Whether it exists to tell arrays or containers apart by identity.
    born: int = field(default_factory=clock.__next__)
    widened: Scalar | None = None  # If the option is a number, that number in a dtype common to all such options.


@dataclass(frozen=True)
class Poison:
    """A value that could not be kept where paths met. Only using it is a fault, which `causes` may remedy."""

    reason: str
    causes: frozenset[Hashable]


@dataclass(frozen=True, eq=False)
class Deferred:
    """The result of a pure call, of class `kind`, made only if Python needs it: a message or an exception."""

    kind: type
    function: Callable[..., Any]
    args: tuple[Value, ...]


@dataclass(frozen=True)
class Recipe:
    """For a library's class whose objects never change: `make(*take_apart(x))` is as good as `x`.

    `take_apart` gives None for an object that Python must keep.
    """

    make: Callable[..., Any]
    take_apart: Callable[[Any], tuple[Any, ...] | None]


RECIPES: dict[type, Recipe] = {}  # The library layer fills it, and implements the methods on the parts.


@dataclass(frozen=True, eq=False)
class Range:
    """A `range` with a runtime bound."""

    start: Value
    stop: Value
    step: Value


class StagedCallable:
    """Something that staged code can call. Traced code can call it too."""

    def __call__(self, *args: Value, **kwargs: Value) -> Value:
        return hooks.stage(self, *args, **kwargs)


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


@dataclass(frozen=True, eq=False)
class Closure(StagedCallable):
    """A Python function. One that existed before staging has an `original`, which gives the function itself."""

    name: str
    node: FunctionNode | None  # None when it has no source.
    environment: Environment
    defaults: tuple[Value, ...]
    keyword_defaults: dict[str, Value]
    original: Any = None


@dataclass(frozen=True, eq=False)
class Partial(StagedCallable):
    """A bound method, or a `functools.partial`."""

    function: Value
    args: tuple[Value, ...]
    kwargs: Keywords = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Method(StagedCallable):
    """A method of an array, a number, a container or a Python object, looked up when it is called."""

    receiver: Value
    name: str


class Intrinsic:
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

    def apply(self, *args: Value, **kwargs: Value) -> Value:
        raise NotImplementedError


def is_number(value: Value) -> bool:
    if isinstance(value, Scalar):
        return not isinstance(value, PyObject)
    return type(value) in PYTHON_DTYPES or isinstance(value, np.number | np.bool_)


def is_numeric(value: Value) -> bool:
    return isinstance(value, Array) or is_number(value)


def is_stand_in(value: Value) -> bool:
    return isinstance(value, MutableObject) and issubclass(value.kind, StandIn)


def is_static(value: Value) -> bool:
    """Whether the value is just the Python object that it would be at run time."""
    if isinstance(value, tuple):
        return all(map(is_static, value))
    if isinstance(value, slice):
        return is_static((value.start, value.stop, value.step))
    return not isinstance(
        value, Staged | MutableObject | Variant | Poison | Deferred | Range | StagedCallable | Lazy | Intrinsic
    )


class Lazy:
    """An iterable that makes its items as it is iterated."""

    kind: type
    born: int


def class_of(value: Value) -> type | None:
    """`type(value)` at run time, if it is known."""
    match value:
        case MutableObject(flavour=ContainerKind(cls)):
            return cls
        case PyObject() | MutableObject() | Deferred() | Lazy():
            return value.kind
        case Array():
            return np.ndarray
        case Scalar():
            return type(value.dtype.type(0).item()) if value.weak else value.dtype.type
        case Range():
            return range
        case StagedCallable():
            return type(class_of)
    return type(value)


def parts(value: Value) -> tuple[Any, tuple[Value, ...]] | None:
    """For an immutable record, what `assemble` needs to know of its kind, and the values in it."""
    match value:
        case tuple():
            return (type(value), len(value)), tuple(value)
        case slice() | Range():
            return (type(value), 3), (value.start, value.stop, value.step)
        case Deferred():
            return (Deferred, value.kind, value.function, len(value.args)), value.args
        case Partial():
            return (Partial, len(value.args), *value.kwargs), (value.function, *value.args, *value.kwargs.values())
        case Method():
            return (Method, value.name), (value.receiver,)
        case dict():
            return (dict, *value), tuple(value.values())
    return None


def assemble(key: Any, items: list[Value]) -> Value:
    kind, *details = key
    if kind is Deferred:
        return Deferred(details[0], details[1], tuple(items))
    if kind is Partial:
        count = details[0] + 1
        return Partial(items[0], tuple(items[1:count]), dict(zip(details[1:], items[count:])))
    if kind is Method:
        return Method(items[0], details[0])
    if kind is dict:
        return dict(zip(details, items))
    if kind is list:
        return items
    return tuple.__new__(kind, items) if issubclass(kind, tuple) else kind(*items)


def same(a: Value, b: Value) -> bool:
    """Whether two values are interchangeable."""
    if a is b:
        return True
    if type(a) is not type(b):
        return False
    if (mine := parts(a)) and (theirs := parts(b)):
        return mine[0] == theirs[0] and all(map(same, mine[1], theirs[1]))
    match a:
        case Scalar():
            return bool(a.atom == b.atom and a.weak == b.weak)
        case Array():
            return a.cell is b.cell and a.steps == b.steps
        case Closure():
            pairs = zip((*a.defaults, *a.keyword_defaults.values()), (*b.defaults, *b.keyword_defaults.values()))
            return a.node is b.node and a.environment is b.environment and all(same(x, y) for x, y in pairs)
        case float() | complex() | np.inexact():
            return Const(a) == Const(b)
    return isinstance(a, Hashable) and (a == b) in (True, np.True_)
