"""Reflection on staged functions and values: signatures, annotations and dispatch on the class of an argument."""

from __future__ import annotations

import ast
import dataclasses
import functools
import importlib
import inspect
import typing
from collections.abc import Callable
from types import FunctionType, MethodType, ModuleType
from typing import Any, cast

from plaingrad.backends.guard_program import Op
from plaingrad.frontend.capture import classes
from plaingrad.frontend.capture.captures import captured, source_of
from plaingrad.frontend.control import exceptions
from plaingrad.frontend.operations import (
    attributes,
    constant_folding,
    function_attributes,
    interop,
    object_keys,
    settings,
    static_attributes,
)
from plaingrad.frontend.operations.library_calls import call_library
from plaingrad.frontend.operations.special_methods import MISSING, find_in_class, is_instance, special_method
from plaingrad.frontend.state.hints import Decision
from plaingrad.frontend.state.session import hint_here, hinted_here, new_box, resolve
from plaingrad.frontend.syntax.scopes import binder
from plaingrad.frontend.values.addresses import Identity
from plaingrad.frontend.values.callables import Closure, Partial, StagedCallable
from plaingrad.frontend.values.objects import Arguments, MutableObject, PyObject, Value
from plaingrad.frontend.values.queries import class_of, contents, is_foreign, is_static
from plaingrad.staging.errors import Unsupported

_DISPATCHER = cast(FunctionType, functools.singledispatch(len)).__code__
_PARTS = ("__defaults__", "__kwdefaults__", "__annotations__", "__dict__")


def _real_function(value: Value) -> Any:
    """A real function that has the same parameters, with guards against a change to them."""
    match value := resolve(value):
        case Closure(original=None) if "__wrapped__" in (own := function_attributes.assigned(value)):
            return _real_function(own["__wrapped__"])
        case Closure(original=None, node=ast.FunctionDef() | ast.Lambda() as node):
            if any(isinstance(each, ast.arg) and each.annotation for each in ast.walk(node.args)):
                raise Unsupported("the annotations of a function that compiled code has defined are read")
            made = FunctionType(binder(node), {}, value.name, interop.constant(value.defaults))
            made.__kwdefaults__ = {name: interop.constant(x) for name, x in value.keyword_defaults.items()}
            return made
        case Closure():
            guards = captured().guards
            where = source_of(value) or guards.constant(value.original, value.name)
            parts = guards.call(_parts_of, where, label=f"the signature of {value.name}")
            guards.require(parts, Op.EQUALS, _parts_of(value.original))
            return value.original
        case Partial(function, args) if not value.kwargs and (real := _real_function(function)) is not None:
            return functools.partial(real, *[None] * len(args)) if len(args) != 1 else MethodType(real, Ellipsis)
        case type() if isinstance(initialiser := find_in_class(value, "__init__"), Closure):
            _real_function(initialiser)
    return interop.constant(value) if is_static(value) else None


def _parts_of(function: FunctionType) -> tuple[Any, ...]:
    held = (getattr(function, name) or () for name in _PARTS)
    return tuple(tuple(map(id, part.values() if isinstance(part, dict) else part)) for part in held)


def _inspect(function: Any, subject: Value, /, *args: Value, **kwargs: Value) -> Value:
    if (real := _real_function(subject)) is None:
        raise Unsupported(f"{function.__name__} is applied to an object that compiled code holds")
    return constant_folding.share(function, real, *interop.constant(args), **interop.constant(new_box(dict, kwargs)))


def _bind(method: Any, signature: Value, /, *args: Value, **kwargs: Value) -> Value:
    """Binding does not look at the arguments, so the real method is given the staged ones."""
    if isinstance(real := resolve(signature), inspect.Signature):
        bound: dict[str, Any] = {}
        interop.run(lambda: bound.update(method(real, *args, **kwargs).arguments))
        arguments = {name: new_box(dict, x) if type(x) is dict else x for name, x in bound.items()}
        return new_box(inspect.BoundArguments, {"arguments": new_box(dict, arguments), "_signature": real})
    raise Unsupported("arguments are bound to a signature that is not a constant")


def _getattr_static(value: Value, attr: Value, default: Value = MISSING) -> Value:
    value, name = resolve(value), interop.constant(attr)
    if isinstance(value, type) and type(inspect.getattr_static(value, name, None)) in (int, float):
        return attributes.get(value, name)  # Compiled code may have assigned it.
    if is_static(value):
        return settings.read(inspect.getattr_static, value, name, *[default] * (default is not MISSING))
    if isinstance(value, PyObject | StagedCallable) or is_foreign(value) or (kind := class_of(value)) is None:
        raise Unsupported("it reads an attribute of a Python object")
    if is_instance(value) and name in (state := contents(value)) and isinstance(state, dict):
        return cast(Value, state[name])
    if (found := find_in_class(kind, name)) is MISSING and default is MISSING:
        exceptions.throw_now(AttributeError(name))
    return default if found is MISSING else found


def _names_in(value: Value) -> Value:
    """As `dir`."""
    value = resolve(value)
    kind = value if isinstance(value, type) else class_of(value) or object
    if not (isinstance(value, type) or (is_instance(value) and isinstance(value, MutableObject))) or is_foreign(value):
        raise Unsupported("dir is compiled for classes and their instances")
    if special_method(value, "__dir__") is not None:
        raise Unsupported("the class has a `__dir__` of its own")
    classes.require_layout(kind)
    own = () if value is kind else contents(attributes.get(value, "__dict__"))
    return new_box(list, sorted({*dir(kind), *own}))


def _identity(value: Value, /) -> Value:
    if not isinstance(value := resolve(value), Closure | MutableObject) or hinted_here(Decision.ESCAPE):
        return call_library(id, (value,), {})
    return Identity(
        "the value of an id is used", frozenset([hint_here(Decision.ESCAPE)]), subject=object_keys.by_identity(value)
    )


def _import_module(name: Value, package: Value = None) -> Value:
    module = interop.run(importlib.import_module, *interop.constant((name, package)))
    static_attributes.require_imported(cast(ModuleType, module).__name__)
    return module


def dispatches_on_class(function: Any) -> bool:
    """Whether `functools.singledispatch` has made it."""
    return isinstance(function, FunctionType) and function.__code__ is _DISPATCHER


def overload_of(function: Any, args: Arguments) -> Value:
    if not args or (kind := class_of(resolve(args[0]))) is None:
        raise Unsupported("it dispatches on the type of a Python object")
    return settings.read(function.dispatch, kind)


def _of_class(function: Any, value: Value, /) -> Value:
    return call_library(function, (kind if isinstance(kind := resolve(value), type) else class_of(kind) or value,), {})


HANDLERS: dict[Any, Callable[..., Value]] = {
    **{f: functools.partial(_of_class, f) for f in (dataclasses.fields, dataclasses.is_dataclass)},
    importlib.import_module: _import_module,
    dir: _names_in,
    id: _identity,
    inspect.getattr_static: _getattr_static,
    **{f: functools.partial(_inspect, f) for f in (inspect.signature, inspect.getfullargspec, typing.get_type_hints)},
    **{f: functools.partial(_bind, f) for f in (inspect.Signature.bind, inspect.Signature.bind_partial)},
}
