"""Effect analysis of a call that Python makes: what it may change or keep."""

from __future__ import annotations

import inspect
import random
import re
import weakref
from collections import OrderedDict, defaultdict, deque
from collections.abc import Callable
from typing import Any

import numpy as np

from plaingrad.frontend.capture.adapters import adapter_for
from plaingrad.frontend.fallback import random_types
from plaingrad.frontend.fallback.scripts import Script, spell_call
from plaingrad.frontend.reflection import purity
from plaingrad.frontend.runtime.sites import Changes
from plaingrad.frontend.state.session import session
from plaingrad.frontend.syntax import mutations
from plaingrad.frontend.syntax.mutations import READING_METHODS
from plaingrad.frontend.syntax.scopes import scope_of
from plaingrad.frontend.syntax.source import is_readable, package_of
from plaingrad.frontend.values.callables import Closure, Intrinsic, Method, StagedCallable
from plaingrad.frontend.values.objects import Arguments, Keywords, MutableObject, PyObject, Value, Variant
from plaingrad.frontend.values.queries import (
    class_of,
    contents,
    is_foreign,
    is_input,
    is_replica,
    is_stand_in,
    is_static,
    items_in,
)
from plaingrad.staging.staged import Array

# Their functions neither change nor keep the containers that they are given.
_READING_PACKAGES = {
    *("numpy", "scipy", "math", "cmath", "operator", "_operator", "builtins", "dataclasses", "fractions"),
    *("matplotlib", "pprint", "random", "statistics", "json", "warnings", "logging", "time"),
}
# The exceptions in those packages.
_CHANGING = re.compile(
    r"shuffle|operator\.(setitem|delitem|methodcaller|call|i(?!ndex|nv|s_|tem)\w+)$|"
    r"builtins\.(setattr|delattr|mappingproxy)$|builtins\.(list|dict|set|object)\.(?!fromkeys)"
)

_READING_OBJECTS = {"numpy", "scipy", "matplotlib", "logging"}  # The same, of the methods of their classes.
_STORES = ("append", "appendleft", "insert")
HOLDERS: tuple[type, ...] = (list, dict, deque, defaultdict, OrderedDict)  # They keep what is stored in them as it is.


def script_of(function: Value, args: Arguments, kwargs: Keywords, used: bool) -> Script:
    template, operands = spell_call(function, args, kwargs)
    calls_back = any(_holds(operand, _is_function) for operand in operands[1:]) or (
        isinstance(function, Method) and _is_array_like(function.receiver)
    )
    is_pure = is_static(function) and purity.is_pure(function, kwargs)
    calls_back |= not is_pure and any(_holds(operand, _is_library_instance) for operand in operands)
    # A call that is made for no result, such as `np.copyto`, is made to change an argument.
    writes = (not used or "out" in kwargs) and any(isinstance(arg, PyObject) for arg in operands[1:])
    changes = Changes.ANYTHING if any(map(_is_impure_code, operands[1:])) else _changes(function, kwargs)
    if is_static(function) and changes > Changes.NEW_OBJECTS:  # It may change even what it does not keep.
        for operand in purity.leaves(operands):
            session().hints.unshare(operand)

    holds_objects = any(operand is object for operand in operands[1:])  # As an array of that dtype does.
    return Script(
        template,
        operands,
        only_reads=_only_reads(function, kwargs) and not calls_back and not holds_objects,
        gives=None if used else type(None),
        keeps_arrays=_only_stores(function),
        changes=Changes.ANYTHING if calls_back or (writes and changes is Changes.NOTHING) else changes,
        makes_object=_is_constructor(function, kwargs),
        targets=targets_of(function, args, kwargs),
        foreseen=random_types.foresee(function),
    )


def sees_through_copies(function: Any, values: tuple[Value, ...]) -> bool:
    """Whether the call asks for an object's identity, or may reach past the ends of a view."""
    if function is id or function is weakref.ref:
        return not all(isinstance(value, PyObject) or is_static(value) for value in values[:1])
    if function is hash:
        return any(isinstance(value, MutableObject) for value in values)
    return function is np.lib.stride_tricks.as_strided and any(isinstance(v, Array) and v.steps for v in values)


def targets_of(function: Value, args: Arguments, kwargs: Keywords) -> tuple[Value, ...]:
    """The arguments that a call is sure to write."""
    if not isinstance(function, Closure) or function.node is None:
        return (kwargs["out"],) if "out" in kwargs else args[:1] * (function is np.copyto)
    names = [arg.arg for arg in (*function.node.args.posonlyargs, *function.node.args.args)]
    written = mutations.surely_mutated(scope_of(function.node).body)
    return tuple(value for name, value in (dict(zip(names, args)) | kwargs).items() if name in written)


def _is_constructor(function: Value, kwargs: Keywords) -> bool:
    return random_types.is_harmless(function) or (isinstance(function, type) and purity.is_pure(function, kwargs))


def _changes(function: Value, kwargs: Keywords) -> Changes:
    if _is_constructor(function, kwargs):
        return Changes.NEW_OBJECTS
    owner = class_of(function.receiver) if isinstance(function, Method) else function
    if isinstance(owner, type) and (adapter := adapter_for(owner)):
        if (known := adapter.changes(function, kwargs)) is not None:
            return known
    if is_static(function):
        is_draw = type(getattr(function, "__self__", None)) is random.Random  # Compiled code may draw from NumPy's.
        other = Changes.STREAM if is_draw else Changes.ANYTHING
        return Changes.NOTHING if purity.is_repeatable(function, kwargs) else other
    if not isinstance(function, Method) or (kind := class_of(receiver := function.receiver)) is None:
        return Changes.ANYTHING
    if kind in (str, bytes, tuple) or (kind in (list, dict, set, np.ndarray) and function.name in READING_METHODS):
        return Changes.NOTHING
    if isinstance(receiver, PyObject) and receiver.is_new and package_of(kind) in ("builtins", "collections", "numpy"):
        return Changes.NEW_OBJECTS
    return Changes.STREAM if kind in random_types.GENERATORS and is_input(receiver) else Changes.ANYTHING


def _is_impure_code(value: Value) -> bool:
    return is_static(value) and callable(value) and not isinstance(value, type) and not purity.is_pure(value)


def _holds(value: Value, test: Callable[[Value], bool], depth: int = 4) -> bool:
    inner = items_in(value.options if isinstance(value, Variant) else contents(value))
    return test(value) or (depth > 0 and any(_holds(item, test, depth - 1) for item in inner))


def _is_library_instance(value: Value) -> bool:
    """A library spares the program's containers, but not its own objects, such as a QMC engine."""
    value = value.receiver if isinstance(value, Method) else value
    return isinstance(value, MutableObject) and not is_foreign(value) and is_readable(value.kind)


def _is_function(value: Value) -> bool:
    is_callable_object = isinstance(value, MutableObject | PyObject) and "__call__" in dir(value.kind)
    return is_callable_object or _is_array_like(value) or isinstance(value, StagedCallable | Intrinsic)


def _is_array_like(value: Value) -> bool:
    """NumPy may run the code of its class, or make a view of it, so a copy will not do."""
    return isinstance(value, MutableObject) and not is_stand_in(value) and hasattr(class_of(value), "__array_ufunc__")


def _only_stores(function: Value) -> bool:
    return isinstance(function, Method) and function.name in _STORES and class_of(function.receiver) in HOLDERS


def _only_reads(function: Value, kwargs: Keywords) -> bool:
    if isinstance(function, Method):
        if adapter := adapter_for(kind := class_of(function.receiver)):
            return adapter.only_reads(function, kwargs)
        if is_replica(function.receiver):  # It would be rebuilt for the call, and a change to it lost.
            return purity.is_pure(getattr(class_of(function.receiver), function.name, None), kwargs)
        return kind is not None and (kind is str or package_of(kind) in _READING_OBJECTS) and function.name != "shuffle"
    is_reader = is_static(function) and in_packages(function, _READING_PACKAGES)
    return is_reader and not _CHANGING.search(full_name(function))


def in_packages(function: Any, packages: set[str]) -> bool:
    owner = getattr(function, "__self__", None)
    bound = owner is not None and not inspect.ismodule(owner)
    return package_of(type(owner) if bound else function) in packages


def full_name(function: Any) -> str:
    owner = getattr(function, "__self__", None)
    module = getattr(function, "__module__", None) or type(owner if owner is not None else function).__module__
    name = getattr(function, "__qualname__", None) or getattr(function, "__name__", type(function).__name__)
    return f"{module}.{name}"
