"""The partial evaluator's value domain: what a name can hold while its function is staged."""

from __future__ import annotations

import enum
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field
from types import CellType
from typing import Any, ClassVar, TypeAlias

import numpy as np

from plaingrad.ir import Atom
from plaingrad.ir.graph import clock
from plaingrad.staging.places import Shared
from plaingrad.staging.staged import Int, Scalar, Staged


class Symbolic:
    """A value of the partial evaluator's own, which stands for a Python object that exists only at run time."""

    __slots__ = ()


# A static value is the Python object itself. It is never a real list, dict, set or array, for which others stand.
Value: TypeAlias = Staged | Symbolic | tuple["Value", ...] | slice | Hashable
Number: TypeAlias = Scalar | int | float | complex | np.generic
Flag: TypeAlias = Staged | bool  # A condition, which may be static.


class Absent(enum.Enum):
    UNBOUND = "a variable or an attribute that has no value"
    DEAD = "a value that nothing will read, and so joins with any other"


UNBOUND, DEAD = Absent.UNBOUND, Absent.DEAD
EXTERNAL = -1  # The `created_at` of what existed before the call: older than any region.


def set_contents(cell: CellType, value: Any) -> None:
    cell.cell_contents = value
    if value is UNBOUND:
        del cell.cell_contents


Arguments = tuple[Value, ...]
Keywords = dict[str, Value]


class PyObject(Scalar):
    """A Python value that exists only at run time, and that only the interpreter may touch."""

    __slots__ = ("is_new", "kind", "reason")

    def __init__(self, atom: Atom, kind: type | None = None, is_new: bool = False, reason: str = "") -> None:
        super().__init__(atom)
        self.kind = kind
        self.is_new = is_new  # Whether this call has surely made it.
        self.reason = reason  # Why Python holds what compiled code could have held.


@dataclass(frozen=True)
class ContainerKind:
    """The class of a container that is held as a list or a dict, and its `default_factory` or `maxlen`."""

    cls: type
    option: Value = None


class StandIn:
    """The `kind` of a box that stands for a library's object, whose class is that of its subtype."""

    package: ClassVar[str]  # That of its adapter.

    def rebuild(self) -> Any:
        """The library's object, at run time."""
        raise NotImplementedError

    @staticmethod
    def plain_form(*items: Value) -> Value:
        """What stands for these contents if one cannot hold them, since a transform has changed their rank."""
        return None


class Replica:
    """A plain class of ours, staged from source, that takes the place of a library's class of objects made of arrays.

    `library/support/replicas.py` shows how to write one.
    """

    stands_for: ClassVar[type]
    static: ClassVar[tuple[str, ...]] = ()  # Attributes whose constants a transform does not take for leaves.
    pattern: ClassVar[tuple[str, ...]] = ()  # Arrays that it never takes for leaves: a derivative has the same ones.
    is_traced: ClassVar[bool] = False  # Whether its methods run at once on staged values. They assign no attribute.
    functions: ClassVar[dict[Any, Any]] = {}  # As `SUBSTITUTES`, for calls whose first argument it is.
    assignable: ClassVar[tuple[str, ...]] = ()  # Attributes that the user may set, with no other effect.

    def __init_subclass__(cls, stands_for: type | None = None) -> None:
        if stands_for is not None:
            cls.stands_for, REPLICAS[stands_for] = stands_for, cls

    @classmethod
    def take_apart(cls, real: Any, /) -> dict[str, Any] | None:
        """The attributes of the replica of an object from outside, or None if Python must keep it. Each call asks."""
        return None

    def rebuild(self) -> Any:
        """The library's object. Python runs this, when the attributes are real numbers, arrays and objects."""
        raise NotImplementedError


REPLICAS: dict[type, type[Replica]] = {}  # By the library's class.
SUBSTITUTES: dict[Any, Any] = {}  # For a library's callable, the function of ours that is staged from source for it.


class MutableObject(Shared, Symbolic):
    """A list, a dict, a set or an instance of a plain class.

    Its contents are a list (or `Rows`), or else a dict, and are replaced, never changed. `origins` name where it
    may have been made, so that it can be made in Python instead if it has to go there.
    """

    __slots__ = ("kind", "origins", "subtype")

    def __init__(
        self, kind: type, contents: Any, origins: frozenset[Hashable], subtype: ContainerKind | None = None
    ) -> None:
        super().__init__(contents)
        self.kind = kind
        self.origins = origins
        self.subtype = subtype

    def memory(self) -> Iterator[Shared]:
        """The places that a write to this container changes."""
        yield self


@dataclass(frozen=True, eq=False)
class Variant(Symbolic):
    """One of several values that no single type covers: `options[tag]`. An operation on it is staged for each."""

    tag: Scalar
    options: dict[int, Value]
    exact: bool = False  # Whether it exists to tell arrays or containers apart by identity.
    created_at: int = field(default_factory=clock.__next__)
    widened: Scalar | None = None  # If the option is a number, that number in a dtype common to all such options.


@dataclass(frozen=True)
class Poison(Symbolic):
    """A value that could not be kept where paths met. Only using it is a fault, which `causes` may remedy."""

    reason: str
    causes: frozenset[Hashable]


class Pending(Poison):
    """A number that nothing has yet been seen to need, such as the time. Arithmetic on it is put off too."""


@dataclass(frozen=True, eq=False)
class Deferred(Symbolic):
    """The result of a pure call, of class `kind`, made only if Python needs it: a message or an exception."""

    kind: type
    function: Callable[..., Any]
    args: Arguments


@dataclass(frozen=True)
class Recipe:
    """For a library's class whose objects never change: `make(*take_apart(x))` is as good as `x`.

    `take_apart` gives None for an object that Python must keep.
    """

    make: Callable[..., Any]
    take_apart: Callable[[Any], tuple[Any, ...] | None]


RECIPES: dict[type, Recipe] = {}  # The library layer fills it, and implements the methods on the parts.


@dataclass(frozen=True, eq=False)
class Range(Symbolic):
    """A `range` with a runtime bound."""

    start: Int
    stop: Int
    step: Int


class Lazy(Symbolic):
    """An iterable that makes its items as it is iterated."""

    kind: type
    created_at: int
