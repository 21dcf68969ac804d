"""Introspection of real objects: which classes are plain enough to stage, and what instances and cells hold."""

from __future__ import annotations

import abc
import dataclasses
import enum
import functools
import inspect
import threading
import typing
from types import (
    CellType,
    FunctionType,
    MemberDescriptorType,
    MethodDescriptorType,
    SimpleNamespace,
    WrapperDescriptorType,
)
from typing import Any, TypeGuard

from plaingrad.frontend.reflection.builtin_bases import BASES, PAYLOAD, base_of, with_payload
from plaingrad.frontend.syntax.source import is_library, is_readable

_HARMLESS_BASES = (object, abc.ABC, typing.Generic, typing.Protocol, SimpleNamespace)
_HOOKS = ("__getattribute__", "__new__", "__setattr__")


def is_plain(cls: type) -> bool:
    """Whether an instance is nothing but its attributes and a payload, and Python functions give it its behaviour."""
    inherited = BASES if base_of(cls) and not issubclass(cls, enum.Enum) else ()
    own = [base for base in cls.__mro__ if base not in _HARMLESS_BASES and base not in inherited]
    hooks = [vars(base)[name] for base in own for name in _HOOKS if name in vars(base)]
    return (
        cls is not object
        and all(base.__flags__ & _MADE_IN_PYTHON and (is_readable(base) or not is_library(base)) for base in own)
        and all(isinstance(hook, FunctionType | staticmethod) or is_inherited(hook) for hook in hooks)
        and not hasattr(cls, "__del__")
    )


def is_inherited(found: Any) -> TypeGuard[MethodDescriptorType | WrapperDescriptorType]:
    """Whether it is a method of a built-in type that has a payload."""
    return isinstance(found, MethodDescriptorType | WrapperDescriptorType) and found.__objclass__ in BASES


_MADE_IN_PYTHON = 1 << 9  # Py_TPFLAGS_HEAPTYPE


def is_default(cls: type, method: str) -> bool:
    """Whether the class has the method from `object`."""
    return getattr(cls, method) is getattr(object, method)


def is_frozen(cls: type) -> bool:
    return dataclasses.is_dataclass(cls) and cls.__dataclass_params__.frozen  # type: ignore[attr-defined]


def state_of(instance: Any) -> dict[str, Any]:
    """The instance's own dict, if that holds all its attributes. No code of its class runs."""
    own = vars(instance) if type(instance) is threading.local else own_dict(instance)
    if not (slots := _slots_of(typing.cast(Any, type(instance)))):
        return {} if own is None else own
    return {name: slot.__get__(instance) for name, slot in slots if _is_set(slot, instance)} | (own or {})


def own_dict(value: Any) -> dict[str, Any] | None:
    try:
        return typing.cast("dict[str, Any]", object.__getattribute__(value, "__dict__"))
    except (AttributeError, TypeError):
        return None


@functools.lru_cache(maxsize=1024)
def _slots_of(cls: type) -> list[tuple[str, Any]]:
    members = inspect.getmembers_static(cls, lambda member: isinstance(member, MemberDescriptorType))
    return [(name, slot) for name, slot in members if name[:2] != "__" and hasattr(slot.__objclass__, "__slots__")]


def _is_set(slot: Any, instance: Any) -> bool:
    try:
        slot.__get__(instance)
    except AttributeError:
        return False
    return True


def build(cls: type, state: dict[str, Any]) -> Any:
    """An instance with these attributes, for which no code of the class runs."""
    maker: Any = SimpleNamespace if issubclass(cls, SimpleNamespace) else object
    instance = with_payload(cls, state[PAYLOAD]) if PAYLOAD in state else maker.__new__(cls)
    for name, value in state.items():
        if name != PAYLOAD:
            set_attribute(instance, name, value)
    return instance


def set_attribute(instance: Any, name: str, value: Any) -> None:
    """As staging stores one: where the class has a property of that name, straight in the instance's dict."""
    found = getattr(type(instance), name, None)
    if hasattr(type(found), "__set__") and not isinstance(found, MemberDescriptorType):
        vars(instance)[name] = value
    else:
        (setattr if type(instance) is threading.local else object.__setattr__)(instance, name, value)


def is_filled(cell: CellType) -> bool:
    return cell != CellType()


def contents_of(cell: CellType) -> Any:
    return cell.cell_contents if is_filled(cell) else None
