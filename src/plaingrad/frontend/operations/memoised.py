"""Calls of `functools.cache` functions. One on constants is hoisted into the guards.

    before:  y = x * table(3)
    after:   guard t = table(3);  y = x * t

Each call asks the cache again, but before anything else has run. Where that could show, Python makes the call in place.
On runtime values, the function is inlined if nothing could tell its result from the one in the cache.
"""

from __future__ import annotations

import builtins
import sys
from collections.abc import Iterator
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from plaingrad.frontend.capture.captures import adopt, captured, source_of
from plaingrad.frontend.control.backtracking import attempt
from plaingrad.frontend.fallback import scripts
from plaingrad.frontend.fallback.scripts import Script
from plaingrad.frontend.operations import interop, settings
from plaingrad.frontend.reflection import purity
from plaingrad.frontend.reflection.plain_classes import contents_of
from plaingrad.frontend.reflection.purity import Memoised
from plaingrad.frontend.state.hints import Decision
from plaingrad.frontend.state.session import Attempt, NeedsPython, evaluator, narrowed, resolve, session, written_since
from plaingrad.frontend.structures.mixed_numbers import dtype_of, options_of
from plaingrad.frontend.syntax.source import is_library, nested_codes
from plaingrad.frontend.values.callables import Closure
from plaingrad.frontend.values.objects import EXTERNAL, Arguments, Keywords, Value, Variant
from plaingrad.frontend.values.queries import class_of, is_number, is_static
from plaingrad.ir import Builder, Node, Region, current_builder
from plaingrad.primitives.draws import StreamEffect
from plaingrad.primitives.python import PyExecute
from plaingrad.staging import patches
from plaingrad.staging.errors import NeedsValue, Unsupported
from plaingrad.staging.primitive import outside_staging


def call(function: Any, args: Arguments, kwargs: Keywords) -> Value:
    arguments, keywords = tuple(map(_as_key, args)), tuple(kwargs.items())
    try:
        if all(class_of(value) is int for value in map(resolve, (*args, *kwargs.values())) if not is_static(value)):
            arguments, keywords = interop.constant((arguments, keywords))
    except NeedsValue as error:
        session().hints.remedy(error)
    if not is_static((arguments, keywords)):
        return attempt(lambda: _inline(function, args, kwargs), lambda _: _ask_cache(function, args, kwargs))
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


def _as_key(value: Value) -> Value:
    """A function from before the call is the real one, as when its signature is looked up."""
    is_old = isinstance(value, Closure) and value.original is not None and source_of(value) is not None
    return settings.real_object(value) if is_old else value


def _inline(function: Any, args: Arguments, kwargs: Keywords) -> Value:
    """It must compute numbers from its arguments alone: a cached array can be written, and a global can change."""
    inner, start = function.__wrapped__, Attempt()
    if not (_are_numbers((*args, *kwargs.values())) and isinstance(inner, FunctionType) and _is_closed(inner)):
        raise Unsupported("its results may be stale")
    with session().stack.using(on_python=None, library_call=session().stack.position):
        try:
            result = evaluator().call_directly(adopt(inner), args, kwargs)
        except NeedsPython:
            raise Unsupported("it has effects") from None
    effects = (node.primitive for node in _nodes_since(start))
    if not _are_numbers(result) or any(isinstance(each, PyExecute | StreamEffect) for each in effects):
        raise Unsupported("a second call would differ from the first")
    if any(place.created_at == EXTERNAL for place in written_since(start.writes)):
        raise Unsupported("it has effects")
    return result


def _ask_cache(function: Any, args: Arguments, kwargs: Keywords) -> Value:
    """Python looks the call up. That is no fallback where the keys are whole numbers, which have no derivative."""
    keys = [option for key in purity.leaves((args, kwargs)) for option in options_of(narrowed(key))]
    if not all(is_static(key) or (is_number(key) and dtype_of(key).kind in "biu") for key in keys):
        raise Unsupported(f"{function.__name__} keeps its results in a cache")
    keep_in_order(function)
    return scripts.execute(Script("{}({}, {}, {})", (_apply, function, args, tuple(kwargs.items()))), None)


def _are_numbers(value: Value) -> bool:
    """Or constants, or tuples of those."""
    if isinstance(value, tuple):
        return all(map(_are_numbers, value))
    if isinstance(value := narrowed(value), Variant):
        return _are_numbers(tuple(value.options.values()))
    return is_number(value) or purity.is_value(value)


def _is_closed(function: FunctionType) -> bool:
    """Whether all that it names belongs to a library, and is pure or constant."""
    defaults = *(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()
    named = [(where.get("__name__"), where[name]) for where, name in _globals_named(function, set())]
    return _are_numbers(defaults) and all(
        _is_harmless(value) and purity.is_fixed(value) and is_library(_owner(module, value)) for module, value in named
    )


def _owner(module: Any, value: Any) -> Any:
    return value if callable(value) or isinstance(value, ModuleType) else sys.modules.get(module, _owner)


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
    changed = {key: each for key, each in captured().variables.items() if each.place.value is not each.initial}
    if any(key in keys or each.holder is None for key, each in changed.items()):
        return False
    if all(_is_harmless(namespace[name]) for namespace, name in named):
        return True
    (asked := state.profile.seen.setdefault((function, "calls"), set())).add(call)
    if (capacity := function.cache_parameters()["maxsize"]) is not None and len(asked) > capacity:
        keep_in_order(function)
    *_, outermost = _builders()  # A function that is staged apart from its callers cannot see what they have run.
    effects = (node for node in _nodes_since() if isinstance(node.primitive, PyExecute | StreamEffect))
    return outermost is captured().builder and not any(effects)


def _builders() -> Iterator[Builder]:
    builder: Builder | None = current_builder()
    while builder is not None:
        yield builder
        builder = builder.parent


def _nodes_since(start: Attempt | None = None) -> Iterator[Node]:
    for builder in _builders():
        first = start.nodes if start and builder is start.builder else 0
        yield from Region((), tuple(builder.nodes[first:]), ()).walk()
        if start and builder is start.builder:
            return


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
