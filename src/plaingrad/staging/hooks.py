"""Registries through which later layers serve this one: the meanings of NumPy's names, derived rules, and staging."""

from __future__ import annotations

import functools
import operator
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from types import FrameType
from typing import Any, TypeVar

import numpy as np

from plaingrad.ir import Const, Size, Var
from plaingrad.staging.errors import Unsupported

F = TypeVar("F", bound=Callable[..., Any])
TRACED = "<traced>"  # A key of the globals of traced code, whose functions hold staged values.

# A callable of NumPy, SciPy, `math`, `operator` or the builtins, and the same on staged values.
implementations: dict[Any, Callable[..., Any]] = {}
# The methods and the properties of a staged value, each a function of that value.
methods: dict[str, Callable[..., Any]] = {}
properties: dict[str, Callable[[Any], Any]] = {}
# A module that is slow to import, and our module that implements it, which loads once the user has the first.
deferred: dict[str, str] = {}
# Our modules that load when something of NumPy's is not found, and the package of NumPy that each is tried first for.
on_demand: dict[str, str] = {}
# The next two are filled once, by the package's `__init__`, with functions that load their layer when first called.
# The name of a rule, and how to derive that rule for a primitive that lacks it.
derivations: dict[str, Callable[[Any], Callable[..., Any] | None]] = {}
# The name of a function of this module, and the function of a later layer that does its work.
services: dict[str, Callable[..., Any]] = {}


_size_test: ContextVar[Callable[[Size, Size], bool]] = ContextVar("size_test", default=operator.eq)
_value_source: ContextVar[Callable[[Var], Const | None]] = ContextVar("value_source", default=lambda _: None)
_interceptor: ContextVar[Callable[..., Any] | None] = ContextVar("interceptor", default=None)


def stage(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Call a Python function on staged values. It is partially evaluated, and so may branch and loop on them."""
    return services["stage"](function, *args, **kwargs)


def load(module: str) -> Any:
    """Import a module of ours late: under the compiler's lock, and out of the reach of the program's monkeypatches."""
    return services["load"](module)


def are_equal(a: Size, b: Size) -> bool:
    """Whether two sizes may be taken to be equal, although they may not be one variable."""
    return _size_test.get()(a, b)


def constant_for(var: Var) -> Const | None:
    """The value that a variable may be taken to have, if any."""
    return _value_source.get()(var)


@contextmanager
def knowing_arguments(test: Callable[[Size, Size], bool], source: Callable[[Var], Const | None]) -> Iterator[None]:
    """Let these answer `are_equal` and `constant_for`. While the frontend stages a call, it knows the arguments."""
    tokens = _size_test.set(test), _value_source.set(source)
    try:
        yield
    finally:
        _size_test.reset(tokens[0])
        _value_source.reset(tokens[1])


def tester_in(frame: FrameType) -> Callable[[Any], bool] | None:
    """If the frame runs traced code, what tells it the truth of a runtime value."""
    return frame.f_globals.get(TRACED)


def _register(table: dict[Any, Callable[..., Any]], *keys: Any) -> Callable[[F], F]:
    def record(function: F) -> F:
        table.update(dict.fromkeys(keys, function))
        return function

    return record


def implements(*originals: Any) -> Callable[[F], F]:
    """Make the decorated function the meaning of each of `originals` on staged values."""
    return _register(implementations, *originals)


# Decorators that make a function the methods, or the property, of these names on a staged value.
method = functools.partial(_register, methods)
attribute = functools.partial(_register, properties)


def find_implementation(original: Any) -> Callable[..., Any] | None:
    try:
        hash(original)
    except TypeError:  # Its class may have a hash all the same, as a frozen dataclass that holds a set does.
        return None
    if original not in implementations:
        for name, module in list(deferred.items()):
            if name in sys.modules:
                load(module)
                deferred.pop(name, None)
        for module in _candidates(original):
            if original not in implementations:
                load(module)
                on_demand.pop(module, None)
    return implementations.get(original)


def _candidates(original: Any) -> list[str]:
    """The modules of `on_demand` that may implement it, the likeliest first."""
    waiting = dict(on_demand)
    owners = _peek(original, "__objclass__"), original, type(_peek(original, "__self__")), type(original)
    homes = [home for owner in owners if type(home := _peek(owner, "__module__")) is str and home[:5] == "numpy"]
    return sorted(waiting, key=lambda module: not homes[0].startswith(waiting[module])) if homes else []


def _peek(thing: Any, name: str) -> Any:
    """An attribute, or None. No `__getattr__` of the user's runs."""
    with suppress(AttributeError):
        return object.__getattribute__(thing, name)
    return None


def dispatch(original: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Call the meaning of `original` on staged values."""
    implementation = find_implementation(original)
    if implementation is None:
        raise Unsupported(f"{getattr(original, '__name__', original)} has no compiled form")
    return call(original, implementation, *args, **kwargs)


def call(original: Any, implementation: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    if (through := _interceptor.get()) is None:
        return implementation(*args, **kwargs)
    with intercepting(None):
        return through(original, implementation, *args, **kwargs)


@contextmanager
def intercepting(through: Callable[..., Any] | None) -> Iterator[None]:
    """Let `through` stand in for `call`, in the operations that traced code itself applies to staged values."""
    token = _interceptor.set(through)
    try:
        yield
    finally:
        _interceptor.reset(token)


def real_method(name: str) -> Any:
    """The function for which `methods[name]` stands on an array."""
    return getattr(np.ndarray, name, None)
