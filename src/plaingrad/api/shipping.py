"""Finds the source text that a pickled function needs, to be compiled in a process that does not have it.

cloudpickle sends a lambda, a closure or a function of a notebook as bytecode, and the compiler reads source.
"""

from __future__ import annotations

import functools
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from plaingrad.frontend import source
from plaingrad.frontend.values import Intrinsic

Sources = dict[str, list[str]]  # By file name.
_ANONYMOUS = "<dynamic-code>"  # The file name that recent versions of cloudpickle give to all the code that they send.


def sources_of(root: Any) -> Sources:
    """The files and cells that define the functions which `root` reaches, and which cannot be imported by name."""
    found: Sources = {}
    seen: dict[int, Any] = {}
    pending = [root]
    while pending:
        value = pending.pop()
        if id(value) in seen or _is_importable(value):
            continue
        seen[id(value)] = value
        pending += _inside(value)
        if _is_users_function(value) and (text := source.find_text(value.__code__, value.__globals__)):
            if text not in (texts := found.setdefault(value.__code__.co_filename, [])):
                texts.append(text)
    return found


def receive(sources: Sources) -> None:
    """A text is used only for a function whose bytecode it gives, so texts may share a name."""
    for name, texts in sources.items():
        for alias in (name, _ANONYMOUS):
            source.received.setdefault(alias, set()).update(texts)


def _is_users_function(value: Any) -> bool:
    return isinstance(value, FunctionType) and not source.is_library(value)


def _is_importable(value: Any) -> bool:
    if not isinstance(value, FunctionType | Intrinsic | type) or value.__module__ in ("__main__", "__mp_main__"):
        return False
    found = sys.modules.get(value.__module__)
    for name in getattr(value, "__qualname__", "").split("."):
        found = getattr(found, name, None)
    return found is value


def _inside(value: Any) -> Iterable[Any]:
    """What a pickle of the value may hold."""
    match value:
        case FunctionType():
            return _used_by(value) if _is_users_function(value) else []
        case Intrinsic():
            return [getattr(value, name) for name in value.wrapped]
        case MethodType():
            return [value.__func__, value.__self__]
        case functools.partial():
            return [value.func, value.args, value.keywords]
        case staticmethod() | classmethod():
            return [value.__func__]
        case property():
            return [value.fget, value.fset]
        case dict():
            return value.values()
        case tuple() | list():
            return [type(value), *value]
        case type():
            return [*value.__bases__, *vars(value).values()]
    if isinstance(value, ModuleType) or source.is_library(value):
        return []
    return [type(value), getattr(value, "__dict__", None)]


def _used_by(function: FunctionType) -> Iterator[Any]:
    yield from (function.__defaults__, function.__kwdefaults__)
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # The variable is not bound.
            yield cell.cell_contents
    yield from map(function.__globals__.get, _names(function.__code__))


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)
