"""Finds the source text that a pickled function needs, to be compiled in a process that does not have it.

cloudpickle sends a lambda, a closure or a function of a notebook as bytecode, and the compiler reads source.
"""

from __future__ import annotations

import dis
import functools
import gc
import sys
from collections import deque
from collections.abc import Iterable
from types import CellType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any

from plaingrad.api.excerpts import excerpt_of
from plaingrad.frontend.syntax import source
from plaingrad.frontend.values.callables import Intrinsic

Sources = dict[str, list[str]]  # By file name.
_ANONYMOUS = "<dynamic-code>"  # The file name that recent versions of cloudpickle give to all the code that they send.

# The objects of libraries in which staging can find a function. It looks into no others.
_HOLDERS = (
    *(tuple, list, dict, set, frozenset, deque, SimpleNamespace, CellType, MethodType),
    *(staticmethod, classmethod, property, functools.cached_property, functools.partial),
)


class _Padded(str):
    """A text whose leading blank lines pickle as their number."""

    def __reduce__(self) -> Any:
        return str.rjust, (self.lstrip("\n"), len(self), "\n")


def sources_of(root: Any) -> Sources:
    """An excerpt for each function which `root` reaches, and which cannot be imported by name."""
    found: Sources = {}
    seen: dict[int, Any] = {}
    pending = [root]
    while pending:
        value = pending.pop()
        if id(value) in seen or _is_importable(value):
            continue
        seen[id(value)] = value
        pending += _inside(value)
        if _is_users_function(value) and (text := excerpt_of(value)):
            if text not in (texts := found.setdefault(value.__code__.co_filename, [])):
                texts.append(_Padded(text))
    return found


def receive(sources: Sources) -> None:
    """A text is used only for a function whose bytecode it gives, so texts may share a name."""
    known = source.received.setdefault(_ANONYMOUS, {})
    for name, texts in sources.items():
        for text in texts:
            module = known.get(text) or known.setdefault(text, source.parse(text))
            source.received.setdefault(name, {})[text] = module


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
        case FunctionType() if _is_users_function(value):
            return [value.__defaults__, value.__kwdefaults__, value.__closure__, vars(value), *_globals_of(value)]
        case FunctionType():
            return [getattr(value, "__wrapped__", None)]
        case Intrinsic():
            return [getattr(value, name) for name in value.wrapped]
        case type():
            return [type(value), *value.__bases__, *vars(value).values()]
        case ModuleType():
            return []
    is_open = isinstance(value, _HOLDERS) or not source.is_library(type(value))
    return [type(value), *gc.get_referents(value)] if is_open else []


def _globals_of(function: FunctionType) -> list[Any]:
    codes = function.__code__, *source.nested_codes(function.__code__)
    names = (i.argval for code in codes for i in dis.get_instructions(code) if i.opname in ("LOAD_GLOBAL", "LOAD_NAME"))
    return list(map(function.__globals__.get, names))
