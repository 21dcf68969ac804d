"""The attributes of modules, classes, enums and libraries' objects. What a program can patch is under a guard."""

from __future__ import annotations

import enum
import inspect
import sys
from types import FunctionType, MappingProxyType, ModuleType
from typing import Any, cast

from plaingrad.backends.guard_program import Op
from plaingrad.frontend.capture import classes
from plaingrad.frontend.capture.captures import adopt, captured
from plaingrad.frontend.fallback import held_variables, scripts
from plaingrad.frontend.fallback.scripts import Script
from plaingrad.frontend.operations import (
    attributes,
    constant_folding,
    settings,
)
from plaingrad.frontend.operations.special_methods import MISSING, find_in_class
from plaingrad.frontend.reflection import purity
from plaingrad.frontend.state.hints import Decision
from plaingrad.frontend.state.session import evaluator, session
from plaingrad.frontend.syntax.source import IMMUTABLE, is_library, is_users, package_of
from plaingrad.frontend.values.callables import Intrinsic
from plaingrad.frontend.values.objects import PyObject, Value
from plaingrad.staging import patches
from plaingrad.staging.errors import Unsupported


def get(owner: Any, name: str) -> Value:
    """The attribute, or `MISSING`."""
    if isinstance(owner, ModuleType):
        return _of_module(owner, name)
    kind, own = type(owner), getattr(owner, "__dict__", {})
    if isinstance(owner, enum.EnumType) and (name in owner.__members__ or name == "__members__"):
        return cast(Value, getattr(owner, name))
    if isinstance(owner, type) and not inspect.isdatadescriptor(_find(kind, name)[1]):
        if is_users(_find(owner, name)[0]):
            return attributes.bind(find_in_class(owner, name), None, owner, name)
    if name not in own and is_users(_find(kind, name)[0]) and not purity.is_value(owner):
        return attributes.bind(find_in_class(kind, name), owner, kind, name)
    if isinstance(owner, Intrinsic) or _is_immutable(owner) or (isinstance(owner, enum.Enum) and name == "name"):
        return adopt(getattr(owner, name, MISSING))
    if id(owner) in session().hints.shared_objects and not isinstance(owner, type):
        return constant_folding.apply(getattr, owner, name) if hasattr(owner, name) else MISSING
    return _guarded(owner, name)


def require_imported(name: str) -> None:
    """Guard against another module taking this one's place."""
    guards = captured().guards
    if name in sys.modules:
        guards.require(guards.item(guards.constant(sys.modules), name, f"the module {name}"), Op.IS, sys.modules[name])


def _of_module(module: ModuleType, name: str) -> Value:
    state, namespace = session(), vars(module)
    if package_of(module) == "plaingrad":
        return adopt(getattr(module, name, MISSING))
    if name == "__dict__" and not is_library(module):
        raise Unsupported("it reads the dict of a module")
    if not is_library(module) or state.hints.has(Decision.ESCAPE, (id(namespace), name)):
        found = held_variables.global_place(namespace, name).value
        if name not in namespace and _has_other_attributes(module):
            settings.require_unchanged()
            return _guarded(module, name)
        if name not in namespace and "__getattr__" in namespace:
            return evaluator().call(_of_module(module, "__getattr__"), (name,))
        return found if name in namespace else MISSING
    if not hasattr(module, name) or name not in namespace:  # The module's `__getattr__` may have just stored it.
        return _guarded(module, name)
    guards = captured().guards
    source = guards.item(guards.constant(namespace), name, f"{module.__name__}.{name}")
    found = captured().take_from_library(
        source, patches.as_patched(module, name), is_table=purity.is_table(module, name)
    )
    if isinstance(found, PyObject) and state.heap.has_changed:  # Python may replace it, as `sys.stdout`.
        return scripts.execute(Script.pure("getattr({}, {})", module, name), None)
    return found


def _has_other_attributes(module: ModuleType) -> bool:
    """Whether it may have attributes that neither its dict nor a `__getattr__` with source gives."""
    return type(module) is not ModuleType or not isinstance(vars(module).get("__getattr__", get), FunctionType)


def _guarded(owner: Any, name: str) -> Value:
    if name == "__dict__" and isinstance(owner, type):
        return classes.whole_dict(owner)
    captures = captured()
    label = getattr(owner, "__name__", None) or str(owner if isinstance(owner, enum.Enum) else type(owner).__name__)
    where, found = captures.guards.constant(owner, label), getattr(owner, name, MISSING)
    if found is MISSING:
        exists = captures.guards.call(hasattr, where, name, label=f"whether {label}.{name} exists")
        captures.guards.require(exists, Op.IS, False)
        return found
    source = captures.guards.attribute(where, name)
    is_data = purity.is_value(found) and not callable(owner)
    if (isinstance(owner, enum.Enum) or is_data or type(found) in (tuple, MappingProxyType)) and not callable(found):
        return captures.take(source, found, steady=True)
    return captures.take_from_library(source, found)


def _find(cls: type, name: str) -> tuple[type, Any]:
    return next(((base, vars(base)[name]) for base in cls.__mro__ if name in vars(base)), (object, None))


def _is_immutable(owner: Any) -> bool:
    if isinstance(owner, type):
        return bool(owner.__flags__ & IMMUTABLE)
    return purity.is_value(owner) or not (hasattr(owner, "__dict__") or id(owner) in session().hints.shared_objects)
