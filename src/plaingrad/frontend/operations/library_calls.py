"""Calls of a library's functions: by the library layer's implementation, or else by constant folding."""

from __future__ import annotations

import enum
import functools
import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from plaingrad.frontend.capture.adapters import adapters_in_use
from plaingrad.frontend.capture.captures import captured
from plaingrad.frontend.control import foreign_calls
from plaingrad.frontend.fallback import call_effects
from plaingrad.frontend.operations import constant_folding, interop, library_source, result_orders
from plaingrad.frontend.reflection import purity
from plaingrad.frontend.state.hints import Decision
from plaingrad.frontend.state.session import Attempt, hinted_here, resolve, session
from plaingrad.frontend.syntax.source import is_readable, public_name
from plaingrad.frontend.values.callables import Intrinsic, StagedCallable
from plaingrad.frontend.values.objects import RECIPES, Arguments, Keywords, MutableObject, Value
from plaingrad.frontend.values.queries import is_static, map_items
from plaingrad.primitives.draws import GENERATORS
from plaingrad.staging import hooks
from plaingrad.staging.errors import NoRule, Unsupported, WholeFunctionFallback
from plaingrad.staging.staged import Staged


def with_signature(function: Callable[..., Value], args: Arguments, kwargs: Keywords) -> Callable[..., Value]:
    """The function, if it takes these arguments. What it does not take is Python's to accept or refuse."""
    try:
        _signature(function).bind(*args, **kwargs)
    except TypeError as error:
        raise Unsupported(f"these arguments are not compiled: {error}") from None
    return function


_signature = functools.lru_cache(maxsize=1024)(inspect.signature)


def call_implementation(original: Any, implementation: Callable[..., Any], args: Arguments, kwargs: Keywords) -> Value:
    """`original` is the real function that takes the same arguments, if there is one."""
    kwargs = {name: _canonical(name, value) for name, value in kwargs.items() if value is not purity.NO_VALUE}
    if any(value is purity.NO_VALUE for value in args):
        raise Unsupported("NumPy's mark of a missing argument is passed by position")
    if raw := getattr(implementation, "callback_parameters", ()):
        bound = _signature(with_signature(implementation, args, kwargs)).bind(*args, **kwargs)
        for name in bound.arguments.keys() - raw:
            given = bound.arguments[name]
            bound.arguments[name] = map_items(given, interop.export) if type(given) is dict else interop.export(given)
        return interop.run(implementation, *bound.args, **bound.kwargs)
    keywords = {name: interop.export(value) for name, value in kwargs.items()}
    implementation = with_signature(implementation, args, kwargs)
    return interop.run(result_orders.call, original, implementation, *map(interop.export, args), **keywords)


def _canonical(name: str, option: Value) -> Value:
    """NumPy takes some options in several spellings."""
    if name == "copy" and isinstance(option, enum.Enum):
        return {"ALWAYS": True, "NEVER": False, "IF_NEEDED": None}.get(option.name, option)
    return option.upper() if name == "order" and isinstance(option, str) and option in "cfak" else option


def call_library(function: Any, args: Arguments, kwargs: Keywords) -> Value:
    for adapter in adapters_in_use():
        if (result := adapter.call_function(function, args, kwargs)) is not None:
            return result
    name = public_name(function) or call_effects.full_name(function)
    pure = purity.is_pure(function, kwargs)
    owner, unbound, operands = getattr(function, "__self__", None), function, args
    if type(owner) in (np.ufunc, *GENERATORS):
        unbound, operands = getattr(type(owner), function.__name__), (owner, *args)
    implementation = hooks.find_implementation(unbound)
    values = tuple(map(resolve, (*args, *kwargs.values())))
    if values and isinstance(values[0], MutableObject) and values[0].kind in RECIPES:
        implementation = None  # That of a method takes the parts of the object, and its recipe has declined this one.
    if library_source.knows_an_array_like(function, values):
        implementation, pure = None, False
    if call_effects.sees_through_copies(function, values):
        raise WholeFunctionFallback(f"{name.removeprefix('builtins.')} needs its argument itself, and not a copy")
    problem = None
    # On plain numbers Python's own functions give Python's own answers, but NumPy's may be asked for a large array.
    is_folded = pure and is_static(values) and not call_effects.in_packages(function, {"numpy", "scipy"})
    if implementation is not None and not is_folded:
        start = Attempt()
        try:
            return call_implementation(unbound, implementation, operands, kwargs)
        except Unsupported as error:
            problem = error
    pure = pure and not hinted_here(Decision.ESCAPE)
    if pure and not any(isinstance(value, StagedCallable | Intrinsic) for value in values):
        try:
            return constant_folding.call(function, args, kwargs)
        except Unsupported as error:
            # A size or an option is worth specialising on, and data is not.
            if isinstance(function, type) or all(v.dtype.kind in "iu" for v in values if isinstance(v, Staged)):
                session().hints.remedy(error)
    name, source = name.removeprefix("builtins."), library_source.find(function)
    if source is None or (problem is not None and library_source.is_of_a_solver(source[0])):
        raise problem or NoRule(f"{name} is not compiled")
    if problem is not None:
        session().hints.remedy(problem)
        start.abandon()
    if isinstance(owner := next(iter((*source[1], *values)), None), MutableObject) and is_readable(owner.kind):
        session().hints.learn(captured().budget.lifting(owner))  # Python can hold none of a forest's trees.
    try:
        return foreign_calls.stage(name, lambda: library_source.call(source[0], (*source[1], *args), kwargs))
    except Unsupported as error:
        raise problem or error from None
