"""Attribute lookup, by Python's descriptor protocol."""

from __future__ import annotations

import functools
import inspect
import operator
import threading
from dataclasses import dataclass
from types import FunctionType, MemberDescriptorType, WrapperDescriptorType
from typing import Any, cast

from plaingrad.frontend import prelude
from plaingrad.frontend.capture import classes
from plaingrad.frontend.capture.adapters import adapter_of
from plaingrad.frontend.capture.captures import adopt, captured
from plaingrad.frontend.control import exceptions
from plaingrad.frontend.fallback.scripts import Script
from plaingrad.frontend.operations import (
    array_protocols,
    attribute_stores,
    containers,
    function_attributes,
    interop,
    memoised,
    replicas,
    settings,
    static_attributes,
    subclasses,
)
from plaingrad.frontend.operations.library_calls import call_implementation
from plaingrad.frontend.operations.recovery import operation
from plaingrad.frontend.operations.special_methods import (
    MISSING,
    find_in_class,
    is_instance,
    is_read_lazily,
    special_method,
)
from plaingrad.frontend.reflection import plain_classes
from plaingrad.frontend.reflection.builtin_bases import PAYLOAD
from plaingrad.frontend.reflection.purity import Memoised
from plaingrad.frontend.state.hints import escapes
from plaingrad.frontend.state.session import evaluator, resolve, session
from plaingrad.frontend.syntax.source import is_library, is_open, is_readable
from plaingrad.frontend.values import objects, queries
from plaingrad.frontend.values.callables import Closure, Intrinsic, Method, Partial, StagedCallable
from plaingrad.frontend.values.objects import UNBOUND, Deferred, MutableObject, PyObject, Value
from plaingrad.frontend.values.queries import class_name, class_of, contents, is_stand_in, is_static
from plaingrad.staging import hooks
from plaingrad.staging.errors import Unsupported, WholeFunctionFallback
from plaingrad.staging.staged import Array, Scalar

# They make a string from any arguments, so they can wait until it is needed.
TEXT_METHODS = {"format", "join", "zfill", "ljust", "rjust", "center", "upper", "lower", "strip", "rstrip", "replace"}

# They show where an array lies, or change the object and not its elements. A site would ask that of its own copy.
_OF_THE_OBJECT = {"base", "ctypes", "data", "resize", "__array_interface__"}

_OF_OBJECT = {"__delattr__", "__getattribute__", "__setattr__"}


@dataclass(frozen=True, eq=False)
class Super:
    """`super()` in a method of `start`."""

    start: type
    instance: Value


@operation(
    lambda value, name: Script.pure("getattr({}, {})", value, name, only_reads=not isinstance(value, MutableObject))
)
def get(value: Value, name: str) -> Value:
    if isinstance(value, objects.Pending):
        return value
    found = lookup(resolve(value), name)
    if _may_be_unbound(found):
        found = resolve(found)
    if found is MISSING or found is UNBOUND:
        exceptions.throw_now(AttributeError(f"{class_name(resolve(value))!r} object has no attribute {name!r}"))
    return found


def lookup(value: Value, name: str) -> Value:
    """The attribute, or `MISSING`."""
    if name == "__class__" and class_of(value):
        return class_of(value)
    if is_read_lazily(value):
        return _of_instance(value, name)
    if isinstance(value := interop.settled(value), PyObject | Deferred):
        if value.kind and inspect.isroutine(getattr(value.kind, name, None)):
            return Method(value, name)
        if name == "args" and isinstance(value, Deferred) and issubclass(value.kind, BaseException):
            return interop.run(lambda: interop.made(value).args)
        if isinstance(value, PyObject) and settings.is_stored(value, name):
            return settings.read(getattr, value, name) if settings.read(hasattr, value, name) else MISSING
        owner = captured().describe(value) if isinstance(value, PyObject) else f"a {value.kind.__name__}"
        raise Unsupported(f"it reads an attribute of {owner}")
    if isinstance(value, Array | Scalar):
        return _of_numeric(value, name)
    if is_stand_in(value):
        return adapter_of(value).attribute(value, name)
    if queries.is_replica(value):
        return replicas.attribute(value, name)
    if is_instance(value) and (isinstance(value, MutableObject) or hasattr(value, "_fields")):
        hook = special_method(value, "__getattribute__")
        return _of_instance(value, name) if hook is None else _through(hook, value, name)
    if containers.is_container(value) and not is_instance(value):
        if name in ("default_factory", "maxlen") and hasattr(class_of(value), name):
            return cast(objects.ContainerKind, cast(MutableObject, value).subtype).option
        return Method(value, name) if instances_have(value, name) else MISSING
    match value:
        case Super(start, instance):
            is_class = isinstance(instance, type) and issubclass(instance, start)  # In a metaclass it is an instance.
            cls: Any = instance if is_class else getattr(instance, "kind", class_of(instance)) or object
            return bind(find_in_class(cls, name, start), instance, cls, name)
        case Memoised() if name == "cache_clear":
            memoised.keep_in_order(value)
        case Closure():
            return function_attributes.get(value, name)
        case Partial():
            return function_attributes.of_bound(value, name)
        case objects.Lazy() if name in ("__next__", "__iter__"):
            return Partial(next if name == "__next__" else iter, (value,))
        case objects.Range() | slice() if name in ("start", "stop", "step"):
            return cast(Value, getattr(value, name))
        case str() if name in TEXT_METHODS:
            return Method(value, name)
    if not is_static(value) and not isinstance(value, Intrinsic):
        raise Unsupported(f"the attribute {name} of a function or an iterator is read")
    return static_attributes.get(value, name)


def require_elements_only(value: Array | Scalar, name: str) -> None:
    if isinstance(value, Array) and (name in _OF_THE_OBJECT or (name == "strides" and value.steps)):
        raise WholeFunctionFallback(f"it uses the attribute {name} of an array")


def instances_have(value: Value, name: str) -> bool:
    """`hasattr` of a class would also find what its metaclass has, such as `__call__` and `__dict__`."""
    return any(name in vars(base) for base in (class_of(value) or object).__mro__)


def _of_numeric(value: Array | Scalar, name: str) -> Value:
    if not instances_have(value, name):
        return MISSING
    require_elements_only(value, name)
    if name in ("shape", "ndim", "dtype"):
        return cast(Value, getattr(value, name))
    if name == "device":
        return "cpu"
    if name == "__array_priority__":
        return 0.0 if isinstance(value, Array) else array_protocols.SCALAR_PRIORITY
    if name in hooks.properties:
        return call_implementation(operator.attrgetter(name), hooks.properties[name], (value,), {})
    if callable(getattr(class_of(value), name)):
        return Method(value, name)
    raise Unsupported(f"the attribute {name} of an array is not compiled")


def _through(hook: Value, value: Value, name: str) -> Value:
    """The attribute that `__getattribute__` or `__getattr__` gives, or `MISSING` if it raises `AttributeError`."""
    return prelude.run(prelude.records.attribute_or, hook, name, MISSING)


def _of_instance(value: Value, name: str) -> Value:
    found = plain_lookup(value, name)
    if found is MISSING and (last_resort := special_method(value, "__getattr__")) is not None:
        return _through(last_resort, value, name)
    return found


def plain_lookup(value: Value, name: str) -> Value:
    """As `object.__getattribute__`."""
    cls = class_of(value) or object
    if isinstance(value, PyObject):
        if name == "__dict__":
            refuse_descriptor(name)
        is_own = settings.read(_has_own, value, name) and not _is_hidden(cls, name)
        return settings.read(getattr, value, name) if is_own else bind(find_in_class(cls, name), value, cls, name)
    state = dict(zip(getattr(cls, "_fields", ()), value)) if isinstance(value, tuple) else contents(value)
    if name == "__dict__" and isinstance(value, MutableObject) and (cls.__dictoffset__ or cls is threading.local):
        return _InstanceDict(value)
    if _may_be_unbound(own := state.get(name, UNBOUND)):  # Where the instance has none, its class may.
        own = resolve(own)
    if own is not UNBOUND and not _is_hidden(cls, name):
        return own
    session().hints.unshare(value)
    return bind(find_in_class(cls, name), value, cls, name)


def _has_own(instance: Any, name: str) -> bool:
    return name in plain_classes.state_of(instance)


def _is_hidden(cls: type, name: str) -> bool:
    """Whether a descriptor of the class comes before an instance's own attribute."""
    classes.require_layout(cls)
    found = inspect.getattr_static(cls, name, None)
    has_getter = isinstance(found, property) or _has_users_getter(found)
    return is_open(cls) and has_getter and inspect.isdatadescriptor(found)


def _has_users_getter(found: Value) -> bool:
    return is_static(found) and hasattr(type(found), "__get__") and is_open(type(found)) and not callable(found)


class _InstanceDict(MutableObject):
    """`vars(instance)`. Writing it writes the instance, and writing the instance clobbers it."""

    __slots__ = ("instance",)

    def __init__(self, instance: MutableObject) -> None:
        state = {name: resolve(item) if _may_be_unbound(item) else item for name, item in instance.load().items()}
        super().__init__(dict, {name: item for name, item in state.items() if item is not UNBOUND}, instance.origins)
        self.value.pop(PAYLOAD, None)
        self.instance = instance
        for hint in escapes(instance):
            self.pair_transitively(instance, hint)

    def overwrite(self, value: Any) -> None:
        before = {name: item if name is PAYLOAD else UNBOUND for name, item in self.instance.load().items()}
        self.instance.overwrite(before | value)
        self.store(value)


def _may_be_unbound(value: Value) -> bool:
    return isinstance(value, objects.Variant) and any(option is UNBOUND for option in value.options.values())


def bind(found: Value, instance: Value, cls: type, name: str) -> Value:
    """Apply Python's descriptor protocol. `instance` is None, or a class, for an attribute of the class."""
    on_class = instance is None or instance is cls
    match found:
        case Closure() | Intrinsic():
            return found if on_class else Partial(found, (instance,))
        case _ if queries.has_payload(instance) and plain_classes.is_inherited(found):
            return Partial(found, (instance,))
        case _ if queries.has_payload(instance) and subclasses.is_field(found):
            return subclasses.read_field(instance, found.__name__)
        case WrapperDescriptorType() if found.__objclass__ in (object, type) and name in _OF_OBJECT:
            return found if on_class and found.__objclass__ is object else Partial(found, (instance,))
        case staticmethod():
            return adopt(found.__func__)
        case classmethod() if name == "_make" and issubclass(cls, tuple):
            return Partial(adopt(prelude.records.make_tuple), (cls,))
        case classmethod() if is_library(found.__func__):
            return cast(Value, getattr(cls, name))
        case classmethod():
            return Partial(adopt(found.__func__), (cls,))
        case property() if not on_class:
            return evaluator().call(adopt(found.fget), (instance,))
        case functools.cached_property() if not on_class:
            result = evaluator().call(adopt(found.func), (instance,))
            attribute_stores.store(instance, name, result)
            return result
        case MemberDescriptorType() if not on_class:
            return MISSING
        case FunctionType() | Memoised() if not on_class and (isinstance(found, Memoised) or is_readable(found)):
            return Partial(found, (instance,))
        case FunctionType() if not on_class:
            return Method(instance, name)
    if _has_users_getter(found):
        return evaluator().call(get(descriptor_of(found, name), "__get__"), (None if on_class else instance, cls))
    if not isinstance(found, StagedCallable) and is_static(found) and hasattr(type(found), "__get__") and not on_class:
        return Method(instance, name) if callable(found) else refuse_descriptor(name)
    return found


def descriptor_of(found: Any, name: str) -> Value:
    return captured().take(captured().guards.constant(found, name), found)


def refuse_descriptor(name: str) -> Value:
    raise Unsupported(f"the attribute {name} is a descriptor that is not compiled")
