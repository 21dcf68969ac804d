"""Purity analysis by allow-list: which real objects staging may hold as constants, and which calls it may make."""

from __future__ import annotations

import enum
import functools
import inspect
import re
import sys
from collections import defaultdict
from collections.abc import Iterator, Mapping
from decimal import Decimal
from fractions import Fraction
from types import EllipsisType, GenericAlias, ModuleType, NoneType, NotImplementedType, UnionType
from typing import Any, Literal, TypeVar

import numpy as np

from plaingrad.frontend.reflection import pure_names
from plaingrad.frontend.syntax.source import is_library, package_of
from plaingrad.staging.primitive import Primitive

# Their objects never change, and all their methods are pure.
_VALUES = (
    *(int, float, complex, Fraction, str, bytes, range, slice, frozenset, np.dtype, np.finfo, np.iinfo),
    *(NoneType, EllipsisType, NotImplementedType, GenericAlias, UnionType),
)
# They describe types, signatures or text, and a program has few of them.
DESCRIPTIONS = (
    *(GenericAlias, UnionType, type(Any | None), type(Literal[0]), TypeVar, re.Pattern),
    *(inspect.Signature, inspect.Parameter, np.finfo, np.iinfo, type(vars(np)["_NoValue"])),
)

_MODULES: dict[str, list[tuple[str, str]]] = defaultdict(list)  # For a last name, each module with its dotted name.
for _module, _names in pure_names.NAMES.items():
    for _name in _names.split():
        _MODULES[_name.rpartition(".")[2].strip("_")].append((_module, _name))
_METHODS = {package: frozenset(names.split()) for package, names in pure_names.METHODS.items()}
_IMPURE_OPTIONS = frozenset(pure_names.IMPURE_OPTIONS.split())
_UFUNC_MODULES = ("numpy", "numpy.strings", "scipy.special")
Memoised = type(functools.cache(len))
NO_VALUE = vars(np)["_NoValue"]  # NumPy passes it on for an argument that was not given.


def is_pure(function: Any, kwargs: Mapping[str, Any] | None = None) -> bool:
    """Whether it is declared pure, and these keywords leave it so."""
    if kwargs and _asks_for_effects(kwargs):
        return False
    name, receiver = getattr(function, "__name__", ""), getattr(function, "__self__", None)
    if isinstance(function, np.ufunc):
        return any(_is_in(module, name, function) for module in _UFUNC_MODULES)
    if any(_is_in(module, path, function) for module, path in _MODULES.get(name.strip("_"), ())):
        return True
    if isinstance(function, type):
        return issubclass(function, Primitive)
    if receiver is not None and not isinstance(receiver, ModuleType):
        owner = receiver if isinstance(receiver, type) else type(receiver)
        return _has_pure_method(owner, name) and (owner is not np.ufunc or is_pure(receiver))
    if not inspect.isroutine(function):
        return _has_pure_method(type(function), "__call__")
    return _has_pure_method(_class_that_defines(function), name)


def is_repeatable(function: Any, kwargs: Mapping[str, Any]) -> bool:
    """Whether a second call, on new copies of the arguments, would do no harm."""
    name = getattr(function, "__name__", "")
    return is_pure(function, kwargs) or (name in pure_names.REPEATABLE.split() and _is_in("numpy", name, function))


def is_pure_call(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    """Whether a pure function stays so on these real arguments: they ask for no effect, and bring no other code."""
    given = list(leaves((args, kwargs)))
    try:
        options = inspect.signature(function).bind_partial(*args).arguments
    except (TypeError, ValueError):
        options = {}
    if any(_asks_for_effects(each) for each in (options, *kwargs.values(), *args) if isinstance(each, dict)):
        return False
    if any(isinstance(x, str | bytes) and _names_the_time(x) for x in given) and package_of(function) == "numpy":
        return False
    if _reads_time_zone(function, given):
        return False
    is_primitive = isinstance(function, type) and issubclass(function, Primitive)
    if is_primitive or getattr(function, "__name__", "") in pure_names.INSPECTING.split():
        return all(isinstance(x, type | Decimal) or is_fixed(x) or _is_inert(x) for x in given)
    return all(map(_is_inert, given))


def _reads_time_zone(function: Any, given: list[Any]) -> bool:
    name, moment = getattr(function, "__name__", ""), getattr(function, "__self__", given[0] if given else None)
    is_naive = getattr(moment, "tzinfo", None) is None
    return name in ("astimezone", "timestamp") and (is_naive or (name == "astimezone" and not any(given)))


def is_value(value: Any) -> bool:
    """Whether it is a number, a string or the like, which nothing can change."""
    return isinstance(value, (*_VALUES, Decimal, np.generic, Primitive)) and not isinstance(value, enum.Enum)


def is_unchanging(value: Any) -> bool:
    """Whether it is a date, a path or the like."""
    return isinstance(value, Fraction | np.datetime64 | np.timedelta64) or type(value).__module__ in (
        "datetime",
        "pathlib",
    )


def is_fixed(value: Any) -> bool:
    """Whether staging may hold it as a constant: it cannot change, or every use of it is checked or declared."""
    if isinstance(value, tuple):
        return all(map(is_fixed, value))
    if isinstance(value, type | ModuleType | enum.Enum) or is_value(value):
        return True
    if inspect.isroutine(value) or isinstance(value, type(np.sum)):
        return is_library(getattr(value, "__func__", value))
    return _methods_of(type(value)) is not None and not isinstance(value, np.ndarray)


def is_table(module: ModuleType, name: str) -> bool:
    return (module.__name__, name) in _MODULES.get(name.strip("_"), ())


def leaves(value: Any) -> Iterator[Any]:
    """What a nest of Python's own containers holds."""
    if isinstance(value, tuple) or type(value) in (list, set, frozenset, dict):
        for item in [*value, *value.values()] if isinstance(value, dict) else value:
            yield from leaves(item)
        yield from leaves(tuple(vars(value).values())) if getattr(value, "__dict__", None) else ()
    else:
        yield value


def _is_inert(value: Any) -> bool:
    """Whether a pure function can do only pure things with it. Arithmetic on a `Decimal` reads a global context."""
    if isinstance(value, enum.Enum):
        return True
    if callable(value):
        return value is object or is_pure(value)
    return not isinstance(value, Decimal) and (is_value(value) or _methods_of(type(value)) is not None)


def _asks_for_effects(options: Mapping[Any, Any]) -> bool:
    def is_set(name: str) -> bool:
        value = options[name]
        return value is not None and (name in ("seed", "random_state") or type(value) not in (bool, int) or value > 0)

    return any(map(is_set, options.keys() & _IMPURE_OPTIONS))


def _names_the_time(text: str | bytes) -> bool:
    return (text.decode("latin-1") if isinstance(text, bytes) else text).strip().lower() in pure_names.CLOCKS.split()


def _is_in(module: str, path: str, function: Any) -> bool:
    found = functools.reduce(lambda owner, name: getattr(owner, name, None), path.split("."), sys.modules.get(module))
    return found is function or (inspect.isbuiltin(found) and found == function)


def _class_that_defines(function: Any) -> type | None:
    """For a static or an unbound method."""
    module = sys.modules.get(getattr(function, "__module__", None) or "")
    found = getattr(function, "__objclass__", None) or getattr(module, function.__qualname__.partition(".")[0], None)
    return found if isinstance(found, type) else None


def _has_pure_method(cls: type | None, name: str) -> bool:
    if cls is None or not (is_library(cls) or issubclass(cls, enum.Enum)):
        return False
    return (issubclass(cls, _VALUES) and not issubclass(cls, np.generic)) or name in (_methods_of(cls) or ())


def _methods_of(cls: type) -> frozenset[str] | None:
    """None if the class is of no declared package. NumPy's subpackages, such as `random`, stand for themselves."""
    module = cls.__module__
    while module not in _METHODS and module.count(".") > 1:
        module = module.rpartition(".")[0]
    return _METHODS.get(f"{cls.__module__}.{cls.__name__}", _METHODS.get(module))
