"""Questions about any value: its binding time, its class, its structure, and whether it equals another."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable
from typing import Any, TypeGuard, cast

import numpy as np

from plaingrad.frontend.reflection.builtin_bases import base_of
from plaingrad.frontend.values import objects
from plaingrad.frontend.values.callables import Closure, Method, Partial, StagedCallable
from plaingrad.frontend.values.objects import Deferred, Lazy, MutableObject, Number, PyObject, Range, StandIn, Value
from plaingrad.ir import ArrayType, Const, Var
from plaingrad.staging.places import Shared
from plaingrad.staging.staged import PYTHON_DTYPES, Array, Scalar, Staged


def is_number(value: Value) -> TypeGuard[Number]:
    if isinstance(value, Scalar):
        return not isinstance(value, PyObject)
    return type(value) in PYTHON_DTYPES or isinstance(value, np.number | np.bool_)


def is_numeric(value: Value) -> TypeGuard[Number | Array]:
    return isinstance(value, Array) or is_number(value)


def is_stand_in(value: Value) -> TypeGuard[MutableObject]:
    return isinstance(value, MutableObject) and issubclass(value.kind, StandIn)


def is_replica(value: Value) -> TypeGuard[MutableObject]:
    return isinstance(value, MutableObject) and issubclass(value.kind, objects.Replica)


def has_payload(value: Value) -> TypeGuard[MutableObject]:
    """Whether it is an instance of a subclass of a built-in type."""
    return isinstance(value, MutableObject) and base_of(value.kind) is not None


def is_foreign(value: Value) -> bool:
    """Whether it stands for a library's object, to which its contents cannot be written back."""
    return is_stand_in(value) or is_replica(value)


def is_input(value: Value) -> bool:
    """Whether it is a Python object that the call has taken from outside."""
    return isinstance(value, PyObject) and isinstance(value.atom, Var) and value.atom.created_at == objects.EXTERNAL


def is_static(value: Value) -> bool:
    """Whether the value is just the Python object that it would be at run time."""
    if isinstance(value, tuple):
        return all(map(is_static, value))
    if isinstance(value, slice):
        return is_static((value.start, value.stop, value.step))
    return not isinstance(value, (Staged, objects.Symbolic))


def class_of(value: Value) -> type | None:
    """`type(value)` at run time, if it is known."""
    match value:
        case MutableObject(subtype=objects.ContainerKind(cls)):
            return cls
        case MutableObject() if issubclass(value.kind, objects.Replica):
            return value.kind.stands_for
        case PyObject() | MutableObject() | Deferred() | Lazy() | Partial():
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


def class_name(value: Value) -> str:
    return getattr(class_of(value), "__name__", "")


def contents(value: Value) -> Any:
    """The list, dict or rows that a container holds now. Any other value is its own contents."""
    return value.load() if isinstance(value, MutableObject) else value


def items_in(held: Any) -> Iterable[Value]:
    """The values in a tuple, or in the list or dict that a container holds. Anything else has none."""
    return held.values() if isinstance(held, dict) else held if isinstance(held, list | tuple) else ()


def map_items(held: Any, change: Callable[[Value], Any]) -> Any:
    """A list or a dict like the one that a container holds, with each value changed."""
    return {key: change(item) for key, item in held.items()} if isinstance(held, dict) else list(map(change, held))


def rebuilt(cls: type, items: Iterable[Any]) -> tuple[Any, ...]:
    """A tuple or a named tuple, for which no code of its class runs."""
    if hasattr(cls, "n_sequence_fields"):  # One of C's, such as `time.struct_time`.
        return cast("tuple[Any, ...]", cls(tuple(items)))
    return tuple.__new__(cast("type[tuple[Any, ...]]", cls), items)


def memory_of(value: Value) -> Shared:
    """The place that holds the contents of an array or a container."""
    return cast(Shared, value.cell if isinstance(value, Array) else value)


def with_open_sizes(type: ArrayType) -> ArrayType:
    """The type, with None for each runtime size."""
    return ArrayType([size if isinstance(size, int) else None for size in type.shape], type.dtype)


def parts(value: object) -> tuple[Any, tuple[Value, ...]] | None:
    """For an immutable record, what `assemble` needs to know of its kind, and the values in it."""
    match value:
        case tuple():
            return (type(value), len(value)), tuple(value)
        case slice() | Range():
            return (type(value), 3), (value.start, value.stop, value.step)
        case Deferred():
            return (Deferred, value.kind, value.function, len(value.args)), value.args
        case Partial():
            return (Partial, value.kind, len(value.args), *value.kwargs), (
                value.function,
                *value.args,
                *value.kwargs.values(),
            )
        case Method():
            return (Method, value.name), (value.receiver,)
        case dict():
            return (dict, *value), tuple(value.values())
    return None


def assemble(key: Any, items: list[Value]) -> Any:
    kind, *details = key
    if kind is Deferred:
        return Deferred(details[0], details[1], tuple(items))
    if kind is Partial:
        count = details[1] + 1
        return Partial(items[0], tuple(items[1:count]), dict(zip(details[2:], items[count:])), details[0])
    if kind is Method:
        return Method(items[0], details[0])
    if kind in (dict, list):
        return dict(zip(details, items)) if kind is dict else items
    return rebuilt(kind, items) if issubclass(kind, tuple) else kind(*items)


def same(a: Any, b: Any) -> bool:
    """Whether two values, or the contents of two places, are interchangeable."""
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
            is_alike = a.node is b.node and a.environment is b.environment
            return is_alike and same(a.attributes.value, b.attributes.value) and all(same(x, y) for x, y in pairs)
        case float() | complex() | np.inexact():
            return Const(a) == Const(b)
    return isinstance(a, Hashable) and (a == b) in (True, np.True_)
