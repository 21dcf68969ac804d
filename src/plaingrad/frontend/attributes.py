"""Reading and writing attributes, and calling methods."""

from __future__ import annotations

import dataclasses
import functools
import inspect
from dataclasses import dataclass
from types import FunctionType, MemberDescriptorType, ModuleType
from typing import Any

import numpy as np

from plaingrad.frontend import calls, classes, containers, exceptions, natives, operations
from plaingrad.frontend.attempts import new_box, perform
from plaingrad.frontend.fallback import Script
from plaingrad.frontend.session import resolve, session
from plaingrad.frontend.source import is_library, package_of
from plaingrad.frontend.values import (
    UNBOUND,
    Box,
    Closure,
    Deferred,
    Function,
    Intrinsic,
    Method,
    Partial,
    PyObject,
    Range,
    Variant,
    class_of,
    is_static,
)
from plaingrad.ir import current_builder
from plaingrad.primitives import hooks
from plaingrad.primitives.errors import Unsupported
from plaingrad.primitives.staged import Array, Scalar, Value

MISSING: object = object()


@dataclass(frozen=True, eq=False)
class Super:
    """`super()` in a method of `start`."""

    start: type
    instance: Value


def is_instance(value: Value) -> bool:
    """Whether it is a staged object whose class the user wrote."""
    if isinstance(value, Box):
        return value.kind not in (list, dict, set)
    return isinstance(value, tuple) and type(value) is not tuple


def find_in_class(cls: type, name: str, after: type | None = None) -> Value:
    bases = cls.__mro__
    owner = next((base for base in bases[bases.index(after) + 1 if after else 0 :] if name in vars(base)), None)
    return MISSING if owner is None else session().captures.class_attribute(owner, name)


def special_method(value: Value, name: str) -> Value:
    """The bound method, if the user's class of the value defines it in source."""
    if not is_instance(value):
        return None
    found = find_in_class(class_of(value) or object, name)
    if isinstance(found, Closure) and found.node is None and dataclasses.is_dataclass(class_of(value)):
        return None
    return Partial(found, (value,)) if isinstance(found, Closure | Intrinsic) else None


def get(value: Value, name: str) -> Value:
    def stage() -> Value:
        found = lookup(resolve(value), name)
        if isinstance(found, Variant) and any(option is UNBOUND for option in found.options.values()):
            found = resolve(found)
        if found is MISSING or found is UNBOUND:
            kind = getattr(class_of(resolve(value)), "__name__", "")
            exceptions.throw_now(AttributeError(f"{kind!r} object has no attribute {name!r}"))
        return found

    return perform(stage, Script("getattr({}, {})", (value, name), only_reads=not isinstance(value, Box)))


def lookup(value: Value, name: str) -> Value:
    """The attribute, or `MISSING`."""
    if name == "__class__" and class_of(value):
        return class_of(value)
    if isinstance(value, PyObject | Deferred):
        if value.kind and inspect.isroutine(getattr(value.kind, name, None)):
            return Method(value, name)
        raise Unsupported(f"it reads an attribute of a {value.kind.__name__ if value.kind else 'Python object'}")
    if isinstance(value, Array | Scalar):
        return _of_numeric(value, name)
    if is_instance(value):
        return _of_instance(value, name)
    if containers.is_container(value):
        return Method(value, name) if hasattr(class_of(value), name) else MISSING
    match value:
        case Super(start, instance):
            cls = instance if isinstance(instance, type) else class_of(instance) or object
            return _bind(find_in_class(cls, name, start), instance, cls, name)
        case ModuleType() if not is_library(value) and package_of(value) != "plaingrad":
            found = session().captures.global_variable(vars(value), name).value
            return found if name in vars(value) else MISSING
        case ModuleType() if package_of(value) in ("sys", "os") and name in vars(value):
            return session().captures.global_variable(vars(value), name).value
        case type() if (classes.is_plain(value) or hasattr(value, "_fields")) and not name.startswith("__"):
            return _bind(find_in_class(value, name), None, value, name)
        case Closure() if name == "__name__":
            return value.name
        case Range() if name in ("start", "stop", "step"):
            return getattr(value, name)
        case str() if name in ("format", "join"):
            return Method(value, name)
    if not is_static(value) and not isinstance(value, Intrinsic):
        raise Unsupported(f"the attribute {name} of a function or an iterator is read")
    return natives.adopt(getattr(value, name, MISSING))


def _of_numeric(value: Array | Scalar, name: str) -> Value:
    if not hasattr(class_of(value), name):
        return MISSING
    if name in ("shape", "ndim", "dtype"):
        return getattr(value, name)
    if name in hooks.properties:
        return natives.run(hooks.properties[name], value)
    if callable(getattr(class_of(value), name)):
        return Method(value, name)
    raise Unsupported(f"the attribute {name} of an array is not compiled")


def _of_instance(value: Value, name: str) -> Value:
    cls = class_of(value) or object
    if isinstance(value, tuple):
        state = dict(zip(getattr(cls, "_fields", ()), value))
    else:
        state = value.load()
    if name == "__dict__":
        raise Unsupported("the attributes of an object are read as a dict")
    if state.get(name, UNBOUND) is not UNBOUND and not isinstance(inspect.getattr_static(cls, name, None), property):
        return state[name]
    found = _bind(find_in_class(cls, name), value, cls, name)
    if found is MISSING and (fallback := special_method(value, "__getattr__")) is not None:
        return calls.call(fallback, (name,))
    return found


def _bind(found: Value, instance: Value, cls: type, name: str) -> Value:
    """Apply Python's descriptor protocol. `instance` is None, or a class, for an attribute of the class."""
    on_class = instance is None or isinstance(instance, type)
    match found:
        case Closure() | Intrinsic():
            return found if on_class else Partial(found, (instance,))
        case staticmethod():
            return natives.adopt(found.__func__)
        case classmethod() if is_library(found.__func__):
            return getattr(cls, name)
        case classmethod():
            return Partial(natives.adopt(found.__func__), (cls,))
        case property() if not on_class:
            return calls.call(natives.adopt(found.fget), (instance,))
        case functools.cached_property() if not on_class:
            result = calls.call(natives.adopt(found.func), (instance,))
            store(instance, name, result)
            return result
        case MemberDescriptorType():
            return MISSING
        case FunctionType() if not on_class:
            return Method(instance, name)
    if not isinstance(found, Function) and is_static(found) and hasattr(type(found), "__get__") and not on_class:
        return Method(instance, name) if callable(found) else _refuse(name)
    return found


def _refuse(name: str) -> Value:
    raise Unsupported(f"the attribute {name} is a descriptor that is not compiled")


def store(instance: Box, name: str, value: Value) -> None:
    instance.overwrite({**instance.load(), name: value})


def set_(target: Value, name: str, value: Value) -> None:
    def stage() -> None:
        this = resolve(target)
        if isinstance(this, ModuleType) and not is_library(this):
            session().captures.global_variable(vars(this), name).store(value)
        elif isinstance(this, Array) and name == "shape" and not this.steps:
            _reshape_in_place(this, value)
        elif not isinstance(this, Box) or not is_instance(this):
            raise Unsupported(f"it sets the attribute {name} of something that compiled code does not hold")
        elif classes.is_frozen(this.kind):
            exceptions.throw_now(dataclasses.FrozenInstanceError(f"cannot assign to field {name!r}"))
        elif isinstance(found := inspect.getattr_static(this.kind, name, None), property):
            if found.fset is None:
                exceptions.throw_now(AttributeError(f"property {name!r} has no setter"))
            calls.call(natives.adopt(found.fset), (this, value))
        elif hasattr(type(found), "__set__") and not isinstance(found, MemberDescriptorType):
            _refuse(name)
        else:
            store(this, name, value)

    if isinstance(target, Array):  # Python would change the attribute of a copy.
        stage()
    else:
        perform(stage, Script("setattr({}, {}, {})", (target, name, value), gives=type(None)))


def _reshape_in_place(array: Array, shape: Value) -> None:
    """Every name for the array must see the new shape, so the object itself changes, which cannot be undone."""
    if array.cell.born < current_builder().born:
        raise Unsupported("the shape of an array from outside this branch, loop or function is assigned")
    view = natives.library(np.reshape, array, shape)
    if view.cell is not array.cell:
        raise Unsupported("the shape of an array that may not be contiguous is assigned")
    array.steps, array.type = view.steps, view.type


def call_method(receiver: Value, name: str, args: tuple[Value, ...], kwargs: dict[str, Value]) -> Value:
    if isinstance(receiver, PyObject | Deferred):
        raise Unsupported(f"it calls {receiver.kind.__name__ + '.' if receiver.kind else 'the method '}{name}")
    if isinstance(receiver, Array | Scalar):
        if name not in hooks.methods:
            raise Unsupported(f"the method {name} is not compiled")
        return calls.call_implementation(hooks.methods[name], (receiver, *args), kwargs)
    if isinstance(receiver, str):
        if name == "join":
            args = (calls.call(list, args),)
        keywords = new_box(dict, kwargs)
        return operations.deferred(str, _call_string_method, receiver, name, args, keywords if kwargs else None)
    if isinstance(receiver, tuple) and name in ("_replace", "_asdict"):
        fields = dict(zip(receiver._fields, receiver))  # type: ignore[attr-defined]
        if name == "_asdict":
            return new_box(dict, fields)
        natives.run(lambda: receiver._replace(**kwargs) and None)  # type: ignore[attr-defined]
        return tuple.__new__(type(receiver), (fields | kwargs).values())
    if containers.is_container(receiver):
        return containers.call_method(receiver, name, args, kwargs)
    if name == "__init__" and not args and not kwargs:
        return None
    raise Unsupported(f"the method {name} is not compiled")


def _call_string_method(text: str, name: str, args: tuple[Any, ...], kwargs: dict[str, Any] | None) -> Any:
    return getattr(text, name)(*args, **(kwargs or {}))
