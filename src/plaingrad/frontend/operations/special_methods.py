"""Looks names up in a class's MRO, under guards, as Python does for `__add__` and the other special methods."""

from __future__ import annotations

import dataclasses
import enum

from plaingrad.frontend.capture import classes
from plaingrad.frontend.fallback import held_variables
from plaingrad.frontend.reflection import plain_classes
from plaingrad.frontend.reflection.builtin_bases import base_of
from plaingrad.frontend.state.hints import Decision
from plaingrad.frontend.state.session import session
from plaingrad.frontend.syntax.source import is_readable, is_users
from plaingrad.frontend.values.callables import Closure, Intrinsic, Method, Partial
from plaingrad.frontend.values.objects import MutableObject, PyObject, Value
from plaingrad.frontend.values.queries import class_of, has_payload, is_replica, is_stand_in

MISSING: object = object()


def is_instance(value: Value) -> bool:
    """Whether it is a staged object whose class the user wrote."""
    if isinstance(value, MutableObject):
        return value.kind not in (list, dict, set) and not is_stand_in(value)
    return isinstance(value, tuple) and type(value) is not tuple


def is_read_lazily(value: Value) -> bool:
    """Whether it is an instance that only the budget has kept out. Each attribute is read when it is needed."""
    if not (isinstance(value, PyObject) and value.kind and value.atom in session().hints.over_budget):
        return False
    is_plain = is_users(value.kind) and plain_classes.is_plain(value.kind) and not base_of(value.kind)
    has_hook = any("__getattribute__" in vars(base) for base in value.kind.__mro__[:-1])
    return is_plain and not has_hook and not session().heap.has_changed


def find_in_class(cls: type, name: str, after: type | None = None) -> Value:
    bases = cls.__mro__
    classes.require_layout(cls)
    bases = bases[bases.index(after) + 1 :] if after else bases
    owner = next((base for base in bases if classes.class_has(base, name)), None)
    if owner is None:
        return MISSING
    if session().hints.has(Decision.ESCAPE, (owner, name)):
        return held_variables.Held(f"vars({{}})[{name!r}]", "", (owner,)).value
    return classes.class_attribute(owner, name)


def special_method(value: Value, name: str) -> Value:
    """The bound method, if the user's class of the value defines it in source."""
    if is_replica(value):  # What only the real class has is refused when it is called.
        bases = (base for cls in (value.kind, class_of(value) or object) for base in cls.__mro__[:-1])
        return Method(value, name) if any(name in vars(base) for base in bases) else None
    is_member = isinstance(value, enum.Enum) or (isinstance(value, type) and name != "__call__")
    if not is_instance(value) and not is_read_lazily(value) and not (is_member and is_users(type(value))):
        # A stand-in has no `__array__`, since NumPy's functions do not all treat it as its values.
        is_there = is_stand_in(value) and name != "__array__" and hasattr(class_of(value), name)
        return Method(value, name) if is_there else None
    found = find_in_class(class_of(value) or object, name)
    if isinstance(found, Closure) and found.node is None and dataclasses.is_dataclass(class_of(value)):
        return None
    is_staged = isinstance(found, Closure | Intrinsic) or (isinstance(value, MutableObject) and is_readable(found))
    is_staged |= has_payload(value) and plain_classes.is_inherited(found) and found.__name__ != "__getattribute__"
    return Partial(found, (value,)) if is_staged else None
