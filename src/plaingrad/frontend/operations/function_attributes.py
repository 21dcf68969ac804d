"""The attributes of functions. Those of one from before the call are read under guards, and only Python sets them."""

from __future__ import annotations

from collections.abc import Iterable
from types import FunctionType, MethodType
from typing import cast

from plaingrad.backends.guard_program import Op
from plaingrad.frontend.capture.captures import captured, source_of
from plaingrad.frontend.operations import settings
from plaingrad.frontend.operations.special_methods import MISSING
from plaingrad.frontend.state.session import narrowed, resolve
from plaingrad.frontend.values.callables import Closure, Partial
from plaingrad.frontend.values.objects import Arguments, Value
from plaingrad.frontend.values.queries import is_static
from plaingrad.staging.errors import Unsupported

_OF_EVENTS = {"direction", "terminal"}  # SciPy reads them from an event function, after the program has set them.
LABELS = ("__name__", "__qualname__", "__doc__", "__module__")


def assigned(function: Closure) -> dict[str, Value]:
    """Those that this call has set."""
    pairs = map(resolve, cast(Arguments, resolve(function.attributes.value)))
    return {cast(str, resolve(name)): value for name, value in cast("Iterable[Arguments]", pairs)}


def get(function: Closure, name: str) -> Value:
    """The attribute, or `MISSING`."""
    if name in (own := assigned(function)):
        return own[name]
    return _as_defined(function, name)


def _as_defined(function: Closure, name: str) -> Value:
    if name in ("__call__", "__get__") or (function.original is None and name != "__name__" and name in dir(get)):
        raise Unsupported(f"the attribute {name} of a function is read")
    if function.original is None and (wrapped := assigned(function).get("__wrapped__")) is not None:
        if isinstance(wrapped, Closure):
            return _as_defined(wrapped, name)
        if name == "__name__" and is_static(wrapped):
            return getattr(wrapped, name, function.name)
    if name == "__name__":
        return function.name
    if function.original is None:
        return MISSING
    if name not in _OF_EVENTS:
        settings.require_unchanged()
    guards, exists = captured().guards, hasattr(function.original, name)
    source = source_of(function) or guards.constant(function.original, function.name)
    guards.require(guards.call(hasattr, source, name, label=f"whether {source.label}.{name} exists"), Op.IS, exists)
    return captured().field(source, function.original, name) if exists else MISSING


def of_bound(bound: Partial, name: str) -> Value:
    """That of a method, which has those of its function too, or of a `functools.partial`."""
    if bound.kind is MethodType:
        if name in ("__func__", "__self__"):
            return bound.function if name == "__func__" else bound.args[0]
        if isinstance(bound.function, Closure) and (name in LABELS or name not in dir(MethodType)):
            return get(bound.function, name)
        if isinstance(bound.function, FunctionType) and name in LABELS:  # That of a library.
            return cast(Value, getattr(bound.function, name))
    elif name in ("func", "args"):
        return bound.function if name == "func" else bound.args
    raise Unsupported(f"the attribute {name} of a function is read")


def assign(function: Closure, name: str, value: Value) -> bool:
    """Whether that is all, and Python need not assign it too."""
    is_new = function.original is None
    if name in _OF_EVENTS or (is_new and (name in LABELS or not hasattr(FunctionType, name))):
        function.attributes.store(tuple((assigned(function) | {name: value}).items()))
        return is_new
    return False


def update_wrapper(wrapper: Value, wrapped: Value) -> Value:
    """The attributes that this call has not set are looked up in the wrapped function when they are needed."""
    if not (isinstance(function := resolve(wrapper), Closure) and function.original is None):
        raise Unsupported("it updates a wrapper that compiled code has not defined")
    copied = assigned(inner) if isinstance(inner := narrowed(wrapped), Closure) else {}
    for name, value in (copied | {"__wrapped__": wrapped}).items():
        assign(function, name, value)
    return wrapper
