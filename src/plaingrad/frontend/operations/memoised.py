"""Hoists calls of `functools.cache` functions on constants into the guards.

    before:  y = x * table(3)
    after:   guard t = table(3);  y = x * t

Each call asks the cache again, but before anything else has run. Where that could show, Python makes the call in place.
"""

from __future__ import annotations

import builtins
from collections.abc import Iterator
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from plaingrad.frontend.capture.captures import captured
from plaingrad.frontend.fallback import scripts
from plaingrad.frontend.fallback.scripts import Script
from plaingrad.frontend.operations import interop
from plaingrad.frontend.reflection import purity
from plaingrad.frontend.reflection.plain_classes import contents_of
from plaingrad.frontend.reflection.purity import Memoised
from plaingrad.frontend.state.hints import Decision
from plaingrad.frontend.state.session import resolve, session
from plaingrad.frontend.syntax.source import is_library, nested_codes
from plaingrad.frontend.values.objects import Arguments, Keywords, Value
from plaingrad.frontend.values.queries import class_of, is_static
from plaingrad.ir import Builder, Node, current_builder
from plaingrad.primitives.draws import StreamEffect
from plaingrad.primitives.python import PyExecute
from plaingrad.staging import patches
from plaingrad.staging.errors import Unsupported
from plaingrad.staging.primitive import outside_staging


def call(function: Any, args: Arguments, kwargs: Keywords) -> Value:
    arguments, keywords = args, tuple(kwargs.items())
    if all(class_of(value) is int for value in map(resolve, (*args, *kwargs.values())) if not is_static(value)):
        arguments, keywords = interop.constant((arguments, keywords))
    if not is_static((arguments, keywords)):
        raise Unsupported(f"{function.__name__} keeps its results in a cache")
    guards, operands = captured().guards, (function, arguments, keywords)
    if not _may_be_hoisted(function, repr(operands)):
        return scripts.execute(Script("{}({}, {}, {})", (_apply, *operands)), None)
    try:
        with outside_staging(), patches.in_force():
            result = _apply(*operands)
    except Exception as error:
        raise Unsupported(f"{function.__name__} raises {type(error).__name__}") from None
    sources = [guards.constant(operand, path=repr(operand)) for operand in (arguments, keywords)]
    source = guards.call(_apply, function, *sources, label=f"the result of {function.__name__}")
    return captured().take(source, result, steady=True)


def keep_in_order(function: Any) -> None:
    """The program clears the cache, or the cache cannot hold all that one call asks of it."""
    session().hints.escape([function])


def _apply(function: Any, args: tuple[Any, ...], keywords: tuple[tuple[str, Any], ...]) -> Any:
    return function(*args, **dict(keywords))


def _may_be_hoisted(function: Any, call: str) -> bool:
    state, named = session(), list(_globals_named(function.__wrapped__, set()))
    keys = [(id(namespace), name) for namespace, name in named]
    if state.hints.has(Decision.ESCAPE, function) or any(state.profile.has(Decision.ESCAPE, key) for key in keys):
        return False
    if any(each and each.place.value is not each.initial for each in map(captured().variables.get, keys)):
        return False
    if all(_is_harmless(namespace[name]) for namespace, name in named):
        return True
    (asked := state.profile.seen.setdefault((function, "calls"), set())).add(call)
    if (capacity := function.cache_parameters()["maxsize"]) is not None and len(asked) > capacity:
        keep_in_order(function)
    return not any(isinstance(node.primitive, PyExecute | StreamEffect) for node in _nodes_so_far())


def _nodes_so_far() -> Iterator[Node]:
    builder: Builder | None = current_builder()
    while builder is not None:
        for node in builder.nodes:
            yield from (node, *(inner for region in node.regions for inner in region.walk()))
        builder = builder.parent


def _globals_named(function: Any, seen: set[int]) -> Iterator[tuple[dict[str, Any], str]]:
    """The variables that the function may read, itself or through modules and the functions that it names."""
    if id(function) in seen or not isinstance(function, FunctionType) or is_library(function):
        return
    seen.add(id(function))
    names = {name for code in (function.__code__, *nested_codes(function.__code__)) for name in code.co_names}
    cells = dict(zip(function.__code__.co_freevars, map(contents_of, function.__closure__ or ())))
    namespaces = [function.__globals__, vars(builtins), cells]
    for namespace in namespaces:
        for name in namespace.keys() & (names | cells.keys()):
            yield namespace, name
            value = namespace[name]
            if isinstance(value, ModuleType) and not any(vars(value) is known for known in namespaces):
                namespaces.append(vars(value))
            yield from _globals_named(value.__wrapped__ if isinstance(value, Memoised) else value, seen)


def _is_harmless(value: Any) -> bool:
    """Whether it is data, or code that is pure or is looked into."""
    if isinstance(value, ModuleType | Memoised) or (isinstance(value, FunctionType) and not is_library(value)):
        return True
    if isinstance(value, type) and issubclass(value, Exception):
        return True
    is_data = type(value) in (np.ndarray, dict, list)
    return is_data or (purity.is_pure(value) if callable(value) else purity.is_fixed(value))
