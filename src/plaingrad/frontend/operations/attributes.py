"""Attribute lookup, stores and method calls, by Python's descriptor protocol. What can be patched is guarded."""

from __future__ import annotations

import dataclasses
import enum
import functools
import inspect
import operator
import sys
from dataclasses import dataclass
from types import FunctionType, MemberDescriptorType, ModuleType, WrapperDescriptorType
from typing import Any, cast

import numpy as np

from plaingrad.backends.guard_program import Op
from plaingrad.frontend import prelude
from plaingrad.frontend.capture.adapters import adapter_of
from plaingrad.frontend.capture.captures import adopt, captured, source_of
from plaingrad.frontend.capture.list_tails import tail_of
from plaingrad.frontend.control import exceptions
from plaingrad.frontend.fallback import held_variables, scripts
from plaingrad.frontend.fallback.scripts import Script
from plaingrad.frontend.operations import (
    array_protocols,
    array_subclasses,
    constant_folding,
    containers,
    for_each,
    function_attributes,
    interop,
    memoised,
    operators,
    replicas,
    settings,
    subclasses,
)
from plaingrad.frontend.operations.library_calls import call_implementation, call_library, with_signature
from plaingrad.frontend.operations.recovery import operation, perform
from plaingrad.frontend.operations.special_methods import MISSING, find_in_class, is_instance, special_method
from plaingrad.frontend.reflection import plain_classes, purity
from plaingrad.frontend.reflection.builtin_bases import PAYLOAD
from plaingrad.frontend.reflection.purity import Memoised
from plaingrad.frontend.state.hints import Decision, escapes
from plaingrad.frontend.state.session import evaluator, narrowed, new_box, resolve, session
from plaingrad.frontend.structures.dynamic_lists import Rows
from plaingrad.frontend.syntax.source import IMMUTABLE, is_library, is_open, is_readable, is_users, package_of
from plaingrad.frontend.values import objects, queries
from plaingrad.frontend.values.callables import Closure, Intrinsic, Method, Partial, StagedCallable
from plaingrad.frontend.values.objects import UNBOUND, Arguments, Deferred, Keywords, MutableObject, PyObject, Value
from plaingrad.frontend.values.queries import class_name, class_of, contents, is_stand_in, is_static, rebuilt
from plaingrad.ir import current_builder
from plaingrad.ir.graph import clock
from plaingrad.primitives.draws import GENERATORS
from plaingrad.primitives.promotion import convert
from plaingrad.staging import hooks, patches
from plaingrad.staging.errors import Unsupported, WholeFunctionFallback
from plaingrad.staging.places import Place
from plaingrad.staging.staged import Array, Scalar, wrap

# They make a string from any arguments, so they can wait until it is needed.
_TEXT_METHODS = {"format", "join", "zfill", "ljust", "rjust", "center", "upper", "lower", "strip", "rstrip", "replace"}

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
            cls = instance if isinstance(instance, type) else getattr(instance, "kind", class_of(instance)) or object
            return bind(find_in_class(cls, name, start), instance, cls, name)
        case Memoised() if name == "cache_clear":
            memoised.keep_in_order(value)
        case Closure():
            return function_attributes.get(value, name)
        case Partial(Closure() as function, (_,)) if name in function_attributes.LABELS:
            return function_attributes.get(function, name)
        case objects.Range() if name in ("start", "stop", "step"):
            return cast(Value, getattr(value, name))
        case str() if name in _TEXT_METHODS:
            return Method(value, name)
    if not is_static(value) and not isinstance(value, Intrinsic):
        raise Unsupported(f"the attribute {name} of a function or an iterator is read")
    return _of_static(value, name)


def _require_elements_only(value: Array | Scalar, name: str) -> None:
    if isinstance(value, Array) and (name in _OF_THE_OBJECT or (name == "strides" and value.steps)):
        raise WholeFunctionFallback(f"it uses the attribute {name} of an array")


def instances_have(value: Value, name: str) -> bool:
    """`hasattr` of a class would also find what its metaclass has, such as `__call__` and `__dict__`."""
    return any(name in vars(base) for base in (class_of(value) or object).__mro__)


def _of_numeric(value: Array | Scalar, name: str) -> Value:
    if not instances_have(value, name):
        return MISSING
    _require_elements_only(value, name)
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
    state = dict(zip(getattr(cls, "_fields", ()), value)) if isinstance(value, tuple) else contents(value)
    if name == "__dict__" and isinstance(value, MutableObject) and cls.__dictoffset__:
        return _InstanceDict(value)
    if _may_be_unbound(own := state.get(name, UNBOUND)):  # Where the instance has none, its class may.
        own = resolve(own)
    if own is not UNBOUND and not _is_hidden(cls, name):
        return own
    session().hints.unshare(value)
    return bind(find_in_class(cls, name), value, cls, name)


def _is_hidden(cls: type, name: str) -> bool:
    """Whether a descriptor of the class comes before an instance's own attribute."""
    captured().require_layout(cls)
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
            store(instance, name, result)
            return result
        case MemberDescriptorType() if not on_class:
            return MISSING
        case FunctionType() | Memoised() if not on_class and (isinstance(found, Memoised) or is_readable(found)):
            return Partial(found, (instance,))
        case FunctionType() if not on_class:
            return Method(instance, name)
    if _has_users_getter(found):
        return evaluator().call(get(_descriptor(found, name), "__get__"), (None if on_class else instance, cls))
    if not isinstance(found, StagedCallable) and is_static(found) and hasattr(type(found), "__get__") and not on_class:
        return Method(instance, name) if callable(found) else _refuse(name)
    return found


def _descriptor(found: Any, name: str) -> Value:
    return captured().take(captured().guards.constant(found, name), found)


def _refuse(name: str) -> Value:
    raise Unsupported(f"the attribute {name} is a descriptor that is not compiled")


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
    keeps = plain_classes.is_plain(cls) and cls.__setattr__ is object.__setattr__ and not hasattr(cls, name)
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
        call_method(this, "__setattr__", (name, value), {})
    elif not isinstance(this, MutableObject) or not is_instance(this):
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
        descriptor = _descriptor(found, name) if is_open(type(found)) else _refuse(name)
        evaluator().call(get(descriptor, "__set__"), (this, value))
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
        _refuse(name)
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


def call_method(receiver: Value, name: str, args: Arguments, kwargs: Keywords) -> Value:
    if is_stand_in(receiver):
        return adapter_of(receiver).call_method(receiver, name, args, kwargs)
    if queries.is_replica(receiver):
        return replicas.call_method(receiver, name, args, kwargs)
    if isinstance(receiver, PyObject) and receiver.kind in GENERATORS:
        if method := hooks.find_implementation(getattr(receiver.kind, name)):
            return call_implementation(None, method, (receiver, *args), kwargs)
    if isinstance(receiver, Deferred) and (method := hooks.find_implementation(getattr(receiver.kind, name, None))):
        return call_implementation(None, method, (receiver.args, *args), kwargs)
    if isinstance(receiver, Deferred) and receiver.kind in objects.RECIPES and is_static(receiver.args):
        return call_library(getattr(receiver.function(*receiver.args), name), args, kwargs)
    if isinstance(receiver, Deferred | str) and class_of(receiver) is str and name in _TEXT_METHODS:
        if name == "join" and isinstance(items := resolve(evaluator().call(list, args)), MutableObject):
            args = (tuple(items.load()),) if isinstance(items.load(), list) else (items,)
        elif name == "join":
            args = (items,)
        keywords = new_box(dict, kwargs) if kwargs else None
        return operators.deferred(str, _call_string_method, receiver, name, args, keywords)
    if isinstance(receiver, PyObject) and receiver.kind and scripts.has_effects_inside():
        if isinstance(found := find_in_class(receiver.kind, name), Closure):
            return evaluator().invoke(found, (receiver, *args), kwargs)
    if name == "get" and settings.is_table(receiver):
        return prelude.run(prelude.methods.get, receiver, *args, **kwargs)
    if isinstance(receiver, PyObject) and name == "append" and (tail := tail_of(receiver)) is not None:
        return call_method(tail, name, args, kwargs)
    if isinstance(receiver, PyObject | Deferred):
        raise Unsupported(f"it calls {receiver.kind.__name__ + '.' if receiver.kind else 'the method '}{name}")
    if queries.is_numeric(receiver) and subclasses.is_operator(name) and len(args) == 1:
        return subclasses.call_operator(name[2:-2], receiver, resolve(args[0]))
    if isinstance(receiver, Array) and name == "dot" and len(args) == 1 and not kwargs:
        if queries.has_payload(other := narrowed(args[0])):
            return array_subclasses.dot(receiver, other)
    if isinstance(receiver, Array | Scalar) and name == "view" and array_subclasses.is_cast(args, kwargs):
        return with_signature(array_subclasses.view, (receiver, *args), kwargs)(receiver, *args, **kwargs)
    if isinstance(receiver, Array) and name == "tolist" and receiver.ndim and not args:
        return _to_list(receiver)
    if isinstance(receiver, Array | Scalar) and name == "__array__":
        return evaluator().call(np.asarray, (receiver, *args), kwargs)
    if isinstance(receiver, Array | Scalar) and name == "__array_namespace__":
        return np
    if isinstance(receiver, Array | Scalar):
        _require_elements_only(receiver, name)
        if name == "as_integer_ratio":
            return constant_folding.apply(operator.methodcaller(name, *args), interop.constant(receiver))
        if name not in hooks.methods:
            raise Unsupported(f"the method {name} is not compiled")
        return call_implementation(hooks.real_method(name), hooks.methods[name], (receiver, *args), kwargs)
    if isinstance(receiver, tuple) and name in ("_replace", "_asdict"):
        record: Any = receiver
        fields = dict(zip(record._fields, record))
        if name == "_asdict":
            return new_box(dict, fields)
        interop.run(lambda: record._replace(**kwargs) and None)
        return rebuilt(type(receiver), (fields | kwargs).values())
    if containers.is_container(receiver):
        return containers.call_method(receiver, name, args, kwargs)
    if name == "__init__" and not args and not kwargs:
        return None
    raise Unsupported(f"the method {name} is not compiled")


def _to_list(array: Array) -> Value:
    if array.ndim > 1:
        return prelude.run(prelude.methods.rows_as_lists, array)
    if for_each.is_short(array.shape[0]):
        return interop.run(hooks.methods["tolist"], array)
    column = convert(wrap(array.atom), np.dtype(type(array.dtype.type().item())))
    return new_box(list, Rows.of_numbers(cast(Array, column), weak=True))


def _call_string_method(text: str, name: str, args: tuple[Any, ...], kwargs: dict[str, Any] | None) -> Any:
    return getattr(text, name)(*args, **(kwargs or {}))


def _of_static(owner: Any, name: str) -> Value:
    """Of a module, a class, a member of an enum or a library's object. What a program can patch is under a guard."""
    if isinstance(owner, ModuleType):
        return _of_module(owner, name)
    kind, own = type(owner), getattr(owner, "__dict__", {})
    if isinstance(owner, enum.EnumType) and (name in owner.__members__ or name == "__members__"):
        return cast(Value, getattr(owner, name))
    if isinstance(owner, type) and not inspect.isdatadescriptor(_find(kind, name)[1]):
        if is_users(_find(owner, name)[0]):
            return bind(find_in_class(owner, name), None, owner, name)
    if name not in own and is_users(_find(kind, name)[0]) and not purity.is_value(owner):
        return bind(find_in_class(kind, name), owner, kind, name)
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
    if not is_library(module) or state.hints.has(Decision.ESCAPE, (id(namespace), name)):
        found = held_variables.global_place(namespace, name).value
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


def _guarded(owner: Any, name: str) -> Value:
    captures = captured()
    label = getattr(owner, "__name__", None) or str(owner if isinstance(owner, enum.Enum) else type(owner).__name__)
    where, found = captures.guards.constant(owner, label), getattr(owner, name, MISSING)
    if found is MISSING:
        exists = captures.guards.call(hasattr, where, name, label=f"whether {label}.{name} exists")
        captures.guards.require(exists, Op.IS, False)
        return found
    source = captures.guards.attribute(where, name)
    is_data = purity.is_value(found) and not callable(owner)
    if (isinstance(owner, enum.Enum) or is_data or type(found) is tuple) and not callable(found):
        return captures.take(source, found, steady=True)
    return captures.take_from_library(source, found)


def _find(cls: type, name: str) -> tuple[type, Any]:
    return next(((base, vars(base)[name]) for base in cls.__mro__ if name in vars(base)), (object, None))


def _is_immutable(owner: Any) -> bool:
    if isinstance(owner, type):
        return bool(owner.__flags__ & IMMUTABLE)
    return purity.is_value(owner) or not (hasattr(owner, "__dict__") or id(owner) in session().hints.shared_objects)
