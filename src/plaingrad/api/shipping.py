"""Finds the source text that a pickled function needs, to be compiled in a process that does not have it.

cloudpickle sends a function of a script or a notebook as bytecode, and the compiler reads source.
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


def sources_of(root: Any) -> Sources:
    """The scripts and cells that define the functions which `root` reaches. Modules are imported, so need no text."""
    found: Sources = {}
    seen: dict[int, Any] = {}
    pending = [root]
    while pending:
        value = pending.pop()
        if id(value) not in seen:
            seen[id(value)] = value
            pending += _inside(value)
            if isinstance(value, FunctionType) and not _is_module(value.__globals__.get("__name__")):
                text, name = source.find_text(value.__code__, value.__globals__), value.__code__.co_filename
                if text is not None and text not in found.setdefault(name, []):
                    found[name].append(text)
    return found


def receive(sources: Sources) -> None:
    for name, texts in sources.items():
        source.received.setdefault(name, set()).update(texts)


def _is_module(name: str | None) -> bool:
    return name in sys.modules and name not in ("__main__", "__mp_main__")


def _inside(value: Any) -> Iterable[Any]:
    """What a pickle of the value may hold."""
    match value:
        case FunctionType():
            return _used_by(value)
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
            return [] if _is_module(value.__module__) else [*value.__bases__, *vars(value).values()]
    if isinstance(value, ModuleType) or source.is_library(value):
        return []
    return [type(value), getattr(value, "__dict__", None)]


def _used_by(function: FunctionType) -> Iterator[Any]:
    yield from (function.__defaults__, function.__kwdefaults__)
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # The variable is not bound.
            yield cell.cell_contents
    if not _is_module(function.__globals__.get("__name__")):
        yield from map(function.__globals__.get, _names(function.__code__))


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)
