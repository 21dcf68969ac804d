"""Converts the frontend's values to the plain objects that the library layer and NumPy take, and calls those."""

from __future__ import annotations

import contextlib
import enum
import functools
from collections.abc import Callable, Sequence
from typing import Any, cast

import numpy as np

from plaingrad.frontend.capture.captures import OPENED_FROM, adopt, captured, refuse
from plaingrad.frontend.control import exceptions
from plaingrad.frontend.operations import result_orders
from plaingrad.frontend.operations.special_methods import special_method
from plaingrad.frontend.reflection.plain_classes import build
from plaingrad.frontend.state.hints import escapes
from plaingrad.frontend.state.session import Attempt, evaluator, holds, resolve, session
from plaingrad.frontend.structures.dynamic_lists import Rows, in_dtype, require_or_retry
from plaingrad.frontend.structures.layouts import Layout, Maybe, Table, types_in
from plaingrad.frontend.structures.mixed_numbers import dtype_of_array
from plaingrad.frontend.values.objects import Deferred, Flag, Lazy, MutableObject, PyObject, Range, Replica, Value
from plaingrad.frontend.values.queries import (
    class_name,
    class_of,
    contents,
    has_payload,
    is_foreign,
    is_numeric,
    is_static,
    map_items,
    rebuilt,
)
from plaingrad.ir import FLOAT, cursor
from plaingrad.primitives.elementwise import bitwise_or, equal, less
from plaingrad.primitives.views import order_of
from plaingrad.staging import hooks
from plaingrad.staging.axis_order import C_ORDER, UNKNOWN_ORDER
from plaingrad.staging.errors import MalformedPrimitive, Unsupported
from plaingrad.staging.places import Cell
from plaingrad.staging.staged import Array, Int, Scalar, Staged, lift


def export(value: Value, replicas: bool = False) -> Any:
    """The value with real lists and dicts for its containers. They are copies, which must only be read.

    With `replicas`, a traced one becomes an instance of its class, and any other stays as it is.
    """
    value, inner = resolve(value), functools.partial(export, replicas=replicas)
    match value:
        case MutableObject() if replicas and issubclass(value.kind, Replica):
            is_traced = value.kind.is_traced
            return build(value.kind, map_items(value.load(), inner) | {OPENED_FROM: value}) if is_traced else value
        case tuple() if not hasattr(value, "n_sequence_fields"):
            return rebuilt(type(value), map(inner, value))
        case slice():
            return slice(*map(export, (value.start, value.stop, value.step)))
        case MutableObject() if value.kind in (list, dict, set):
            if isinstance(held := value.load(), Rows):
                return _as_array(held, value)
            if value.kind is dict and any(isinstance(key, MutableObject) for key in held):
                return refuse("a dict whose keys are objects")
            return set(map(export, held)) if value.kind is set else map_items(held, inner)
        case enum.IntEnum() | enum.IntFlag():
            return int(value)
        case Range():
            return hooks.dispatch(np.arange, value.start, value.stop, value.step)
        case Deferred() if value.kind is str:
            return _own_text(value) or value.function(*constant(value.args))
        case MutableObject() if has_payload(value) or getattr(class_of(value), "__array_ufunc__", None) is not None:
            return refuse(f"a {class_name(value)}")  # What a function makes of it is in that function's source.
        case MutableObject() if (convert := special_method(value, "__array__")) is not None:
            return export(evaluator().call(convert))
        case MutableObject() if not replicas and (items := _as_sequence(value)) is not None:
            return items
        case PyObject() if value.reason:
            raise Unsupported(value.reason)
        case PyObject():
            captured().specialise(value)
            return refuse(captured().describe(value))
        case MutableObject() | Deferred() | Lazy():
            return refuse(f"a {class_name(value)}")
    return value


def _as_sequence(value: MutableObject) -> list[Any] | None:
    """The numbers of an instance that NumPy takes for a sequence."""
    offers = (hasattr(value.kind, name) for name in ("__array_interface__", "__array_priority__", "__getattr__"))
    if is_foreign(value) or any(offers) or not all(special_method(value, x) for x in ("__len__", "__getitem__")):
        return None
    items = resolve(evaluator().call(list, (value,)))
    is_flat = isinstance(held := contents(items), Rows) or (type(held) is list and all(map(is_numeric, held)))
    return export(items) if is_flat else None


def _own_text(text: Deferred) -> Any:
    """What `str` or `repr` gives for an instance whose class defines that, or else None."""
    if text.function not in (str, repr) or len(text.args) != 1:
        return None
    bound = special_method(resolve(text.args[0]), f"__{text.function.__name__}__")
    return bound and constant(evaluator().call_directly(bound, (), {}))


def settled(value: Value) -> Value:
    """The value as a constant, if it is a date or the like, or a message all of whose parts are constants."""
    if isinstance(value, PyObject):
        captured().specialise(value)
    if isinstance(value, Deferred) and value.kind is str:
        with contextlib.suppress(Unsupported), session().stack.using(specialising=None):
            return cast(Value, made(value))
    return value


def made(value: Value) -> Any:
    """As `constant`, for a message or an exception too."""
    if not (isinstance(value, Deferred) and issubclass(value.kind, str | BaseException)):
        return constant(value)
    return _own_text(value) or value.function(*map(made, value.args))


def _as_array(rows: Rows, box: MutableObject) -> Staged | list[Staged]:
    """What `np.array` makes of the list. An empty one has no items to give it their shape and dtype."""
    is_plain = rows.layout.tree.leaf and rows.columns[0].ndim == 1 and rows.columns[0].dtype == FLOAT
    if not (is_plain or rows.has_items or has_items(rows.length)):
        return []

    def stacked(layout: Layout, columns: Sequence[Array], axis: int) -> Staged:
        tree = layout.tree
        if types_in(layout):
            return stacked_types(layout, columns)
        if tree.kind is Maybe:
            is_full = hooks.dispatch(np.all, columns[0])
            require_or_retry(is_full, escapes(box), reason="it holds None, and becomes an array")
            return stacked(list(layout.children())[1][0], columns[1:], axis)
        if not (tree.is_tuple or tree.kind in (list, Table)) or not tree.children:
            return refuse("a list of containers whose length is a runtime value")
        parts = [stacked(child, columns[part], axis + (tree.kind is Table)) for child, part in layout.children()]
        shapes = [part.type.shape for part in parts]
        if len(set(map(len, shapes))) > 1 or any(
            len({n for n in sizes if type(n) is int}) > 1 for sizes in zip(*shapes)
        ):
            return refuse("a list of records whose fields differ in shape")
        return parts[0] if tree.kind is Table else lift(hooks.dispatch(np.stack, parts, axis=axis))

    return stacked(rows.layout, rows.columns, 1)


def has_items(length: Int) -> bool:
    """For an operation whose type depends on it."""
    return holds((length.atom, "has items"), lambda: less(0, length)) if isinstance(length, Staged) else length > 0


def stacked_types(layout: Layout, columns: Sequence[Array]) -> Staged:
    """The column of numbers or arrays of several types, in the dtype that NumPy finds for those that it has."""
    types = types_in(layout)

    def has(dtype: np.dtype[Any]) -> Flag:
        tests = [equal(columns[1], type.tag) for type in types if type.dtype == dtype]
        return lift(hooks.dispatch(np.any, functools.reduce(bitwise_or, tests)))

    stacked = in_dtype(columns, dtype_of_array((columns[0].cell,), (), [type.dtype for type in types], has))
    return Array(Cell(stacked.atom, order=C_ORDER if order_of(columns[0]).descends else UNKNOWN_ORDER))


def constant(value: Value) -> Any:
    """The real Python object. Raises `NeedsValue` or `Unsupported` if any part of it is a runtime value."""

    def own_constant(part: Value) -> Any:
        return np.array(constant(part)) if isinstance(resolve(part), Array) else constant(part)

    def fix(part: Any) -> Any:
        match part:
            case Scalar() | Array():
                return part.static()
            case Replica():
                return fix(vars(part)[OPENED_FROM])
            case MutableObject():  # The real object may write to its arrays, as a sparse matrix does to sort them.
                return build(part.kind, map_items(part.load(), own_constant)).rebuild()
            case tuple():
                return rebuilt(type(part), map(fix, part))
            case list() | dict():
                return map_items(part, fix)
            case slice():
                return slice(*map(fix, (part.start, part.stop, part.step)))
        return part

    return value if is_static(value) else fix(export(value, replicas=True))


def run(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Value:
    """Call a real function now, and adopt its result. What it raises, the program raises at this point."""
    attempt = Attempt()
    try:
        with session().stack.using(catching=(), on_python=None), np.errstate(all="ignore"):
            result = function(*args, **kwargs)
    except Unsupported:
        raise
    except MalformedPrimitive as error:
        raise cursor.location.attach(error) from None
    except Exception as error:
        emitted = attempt.builder.nodes[attempt.nodes :]
        if session().stack.activations and any(node.primitive.name == "py_execute" for node in emitted):
            # The error may follow from a type that Python gave in an earlier call, and will not give in this one.
            raise Unsupported("it looks into a Python object") from None
        attempt.abandon()
        exceptions.throw_now(error)
    if session().stack.catching:
        exceptions.branch_on_checks(attempt)
    return adopt(result)


def library(original: Any, /, *args: Value, **kwargs: Value) -> Value:
    """Stage a function that the library layer implements."""
    keywords = {name: export(value) for name, value in kwargs.items()}
    implementation = functools.partial(hooks.dispatch, original)
    return run(result_orders.call, original, implementation, *map(export, args), **keywords)
