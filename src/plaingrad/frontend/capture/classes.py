"""What classes hold, read under guards, since a program may patch a class between two calls."""

from __future__ import annotations

import sys
from types import FunctionType
from typing import cast

from plaingrad.backends.guard_program import Op
from plaingrad.frontend.capture.captures import adopt, captured
from plaingrad.frontend.capture.guards import Source
from plaingrad.frontend.syntax.source import (
    is_library,
    is_open,
    is_users,
)
from plaingrad.frontend.values.callables import Intrinsic
from plaingrad.frontend.values.objects import Value


def class_attribute(cls: type, name: str) -> Value:
    """What `cls` itself holds under `name`. A descriptor comes back as it is."""
    captures = captured()
    value: Value = vars(cls)[name]
    if not is_open(cls):
        return adopt(value) if cls.__module__.startswith("plaingrad.library.") else value
    source = captures.guards.item(_attributes_of(cls), name, f"{cls.__name__}.{name}")
    if hasattr(type(value), "__get__") and not isinstance(value, FunctionType | Intrinsic):
        captures.guards.require(source, Op.IS, value)
        return value
    captures.class_attributes.add((cls, name))
    if is_library(cls):
        return captures.take_from_library(source, value)
    staged = captures.take_member(source, value, getattr(sys.modules.get(cls.__module__), "__dict__", {}))
    if type(value) not in (int, float):
        return staged
    store = f"type.__setattr__({captures.guards.constant(cls).name}, {name!r}, {{}})"  # It may be a counter.
    return cast(Value, captures.outer_variable((cls, name), staged, store).value)


def class_has(cls: type, name: str) -> bool:
    """Whether `cls` itself holds `name`. If it does not, it must go on not holding it."""
    if name not in vars(cls) and is_open(cls):
        captured().require_absent(_attributes_of(cls), name, f"{cls.__name__}.{name}")
    return name in vars(cls)


def require_layout(cls: type) -> None:
    """Guard against new bases, and against a new member, which may be a property or a `__getattribute__`."""
    guards, known = captured().guards, captured().guarded_classes
    if cls in known:
        return
    known.add(cls)
    for base in filter(is_users, cls.__mro__):
        where = guards.constant(base, base.__name__)
        members = guards.constant(vars(base), path=f"vars({where.path})")
        count = guards.call(len, members, label=f"the number of members of {base.__name__}")
        guards.require(count, Op.EQUALS, len(vars(base)))
        if base is cls:
            guards.require(guards.attribute(where, "__mro__"), Op.IS, cls.__mro__)


def whole_dict(cls: type) -> Value:
    """As `vars`."""
    return captured().take(_attributes_of(cls), _view_of(cls), steady=True)


def _attributes_of(cls: type) -> Source:
    guards = captured().guards
    return guards.constant(_view_of(cls), path=f"vars({guards.constant(cls).path})")


def _view_of(cls: type) -> object:
    """`vars` makes a new one each time."""
    return captured().profile.seen.setdefault((cls, vars), vars(cls))
