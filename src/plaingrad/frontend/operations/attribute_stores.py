"""Assignment and deletion of attributes, by Python's descriptor protocol."""

from __future__ import annotations

import dataclasses
import inspect
from types import MemberDescriptorType, ModuleType
from typing import cast

import numpy as np

from plaingrad.frontend.capture.captures import adopt, captured, source_of
from plaingrad.frontend.control import exceptions
from plaingrad.frontend.fallback import held_variables
from plaingrad.frontend.fallback.scripts import Script
from plaingrad.frontend.operations import (
    array_subclasses,
    attributes,
    function_attributes,
    interop,
    method_calls,
    operators,
    subclasses,
)
from plaingrad.frontend.operations.recovery import operation, perform
from plaingrad.frontend.operations.special_methods import find_in_class, is_instance, special_method
from plaingrad.frontend.reflection import plain_classes
from plaingrad.frontend.state.hints import Decision
from plaingrad.frontend.state.session import evaluator, resolve, session
from plaingrad.frontend.syntax.source import is_library, is_open, is_users
from plaingrad.frontend.values import objects, queries
from plaingrad.frontend.values.callables import Closure, StagedCallable
from plaingrad.frontend.values.objects import UNBOUND, Deferred, MutableObject, Value
from plaingrad.frontend.values.queries import class_name, class_of, is_stand_in
from plaingrad.ir import current_builder
from plaingrad.ir.graph import clock
from plaingrad.staging import hooks
from plaingrad.staging.errors import Unsupported, WholeFunctionFallback
from plaingrad.staging.places import Place
from plaingrad.staging.staged import Array


def store(instance: Value, name: str, value: Value) -> None:
    if not isinstance(instance, MutableObject):
        raise Unsupported(f"it sets the attribute {name} of a Python object")
    instance.overwrite({**instance.load(), name: value})


def set_(target: Value, name: str, value: Value) -> None:
    if isinstance(target, Closure) and function_attributes.assign(target, name, value):
        return
    if isinstance(target, Deferred | StagedCallable) and source_of(target) is None:
        raise WholeFunctionFallback(
            f"it sets the attribute {name} of a function or an object that compiled code has made"
        )
    if isinstance(target, Array):  # Python would change the attribute of a copy.
        _set(target, name, value)
    else:
        perform(lambda: _set(target, name, value), lambda: _set_in_python(target, name, value))


def _set_in_python(target: Value, name: str, value: Value) -> Script:
    cls, changes = class_of(target) or object, operators.changes_to(target)
    keeps = plain_classes.is_plain(cls) and plain_classes.is_default(cls, "__setattr__") and not hasattr(cls, name)
    return Script("setattr({}, {}, {})", (target, name, value), gives=type(None), keeps_arrays=keeps, changes=changes)


def _set(target: Value, name: str, value: Value) -> None:
    this = resolve(target)
    if isinstance(this, ModuleType) and not is_library(this):
        held_variables.global_place(vars(this), name).store(value)
    elif isinstance(this, ModuleType):
        session().hints.escape([(id(vars(this)), name)], "it is assigned")
        raise Unsupported(f"it sets the attribute {name} of a library")
    elif isinstance(this, Array) and name == "shape":
        _reshape_in_place(this, value)
    elif isinstance(this, Array) and name in ("dtype", "strides"):
        raise WholeFunctionFallback(f"it sets the attribute {name} of an array")
    elif isinstance(this, Array) and hooks.find_implementation(setter := getattr(np.ndarray, name, None)):
        interop.library(setter, this, value)
    elif isinstance(this, type) and (place := _class_variable(this, name)) is not None:
        place.store(value)
    elif isinstance(this, type) and not is_library(this):
        session().hints.unshare(this)
        session().hints.escape([(base, name) for base in this.__mro__], "it is assigned")
        raise Unsupported(f"it sets the attribute {name} of a class")
    elif queries.is_numeric(this) and not hasattr(class_of(this), name):
        exceptions.throw_now(AttributeError(f"{class_name(this)!r} object has no attribute {name!r}"))
    elif is_stand_in(this):
        method_calls.call_method(this, "__setattr__", (name, value), {})
    elif not isinstance(this, MutableObject) or not is_instance(this):
        session().hints.unshare(this)
        raise Unsupported(f"it sets the attribute {name} of something that compiled code does not hold")
    elif issubclass(this.kind, objects.Replica) and not (session().stack.library_call or name in this.kind.assignable):
        raise Unsupported(f"it sets the attribute {name} of a {class_name(this)}")
    elif plain_classes.is_frozen(this.kind):
        exceptions.throw_now(dataclasses.FrozenInstanceError(f"cannot assign to field {name!r}"))
    elif not queries.is_replica(this) and (hook := special_method(this, "__setattr__")) is not None:
        evaluator().call_directly(hook, (name, value), {})
    else:
        plain_set(this, name, value)


def _class_variable(cls: type, name: str) -> Place | None:
    """The place of a number that the class itself holds, unless Python must assign it."""
    is_plain = is_users(cls) and type(cls).__setattr__ is type.__setattr__ and not hasattr(type(cls), name)
    if (
        not is_plain
        or type(vars(cls).get(name)) not in (int, float)
        or session().hints.has(Decision.ESCAPE, (cls, name))
    ):
        return None
    session().hints.unshare(cls)
    find_in_class(cls, name)
    return captured().variables[cls, name].place


def plain_set(this: Value, name: str, value: Value) -> None:
    """As `object.__setattr__`."""
    found = inspect.getattr_static(this.kind, name, None) if isinstance(this, MutableObject) else None
    if isinstance(found, property):
        if found.fset is None:
            exceptions.throw_now(AttributeError(f"property {name!r} has no setter"))
        (evaluator().call_directly if queries.is_replica(this) else evaluator().call)(
            adopt(found.fset), (this, value), {}
        )
    elif isinstance(this, MutableObject) and subclasses.is_field(found):
        array_subclasses.write_field(this, name, value)
    elif hasattr(type(found), "__set__") and not isinstance(found, MemberDescriptorType):
        descriptor = (
            attributes.descriptor_of(found, name) if is_open(type(found)) else attributes.refuse_descriptor(name)
        )
        evaluator().call(attributes.get(descriptor, "__set__"), (this, value))
    else:
        store(this, name, value)


@operation(lambda target, name: Script("delattr({}, {})", (target, name), gives=type(None)))
def delete(target: Value, name: str) -> None:
    if (hook := special_method(this := resolve(target), "__delattr__")) is not None and not queries.is_foreign(this):
        evaluator().call_directly(hook, (name,), {})
    else:
        plain_delete(this, name)


def plain_delete(this: Value, name: str) -> None:
    """As `object.__delattr__`."""
    if not isinstance(this, MutableObject) or not is_instance(this) or queries.is_foreign(this):
        raise Unsupported(f"it deletes the attribute {name} of something that compiled code does not hold")
    found = find_in_class(this.kind, name)
    if isinstance(found, property) and found.fdel is not None:
        evaluator().call(adopt(found.fdel), (this,))
    elif plain_classes.is_frozen(this.kind) or (hasattr(type(found), "__delete__") and not _is_slot(found)):
        attributes.refuse_descriptor(name)
    elif resolve(this.load().get(name, UNBOUND)) is UNBOUND:
        exceptions.throw_now(AttributeError(f"{class_name(this)!r} object has no attribute {name!r}"))
    else:
        store(this, name, UNBOUND)


def _is_slot(found: Value) -> bool:
    return isinstance(found, MemberDescriptorType) and not subclasses.is_field(found)


def _reshape_in_place(array: Array, shape: Value) -> None:
    """Every name for the array must see the new shape, so the object itself changes, which cannot be undone."""
    view = cast(Array, interop.library(np.reshape, array, shape))
    if view.type == array.type:
        return
    if array.cell.created_at < current_builder().created_at:
        raise WholeFunctionFallback("the shape of an array from outside this branch, loop or function is assigned")
    if view.cell is not array.cell:
        raise WholeFunctionFallback("the shape of an array that may not be contiguous is assigned")
    session().hints.irreversible = next(clock)
    array.steps, array.type = view.steps, view.type
