"""Calls of the methods of arrays, numbers, strings, containers and objects that Python holds."""

from __future__ import annotations

import operator
from typing import Any, cast

import numpy as np

from plaingrad.frontend import prelude
from plaingrad.frontend.capture.adapters import adapter_of
from plaingrad.frontend.capture.list_tails import tail_of
from plaingrad.frontend.fallback import scripts
from plaingrad.frontend.operations import (
    array_subclasses,
    attributes,
    constant_folding,
    container_methods,
    containers,
    for_each,
    interop,
    operators,
    replicas,
    settings,
    subclasses,
)
from plaingrad.frontend.operations.library_calls import call_implementation, call_library, with_signature
from plaingrad.frontend.operations.special_methods import find_in_class
from plaingrad.frontend.state.session import evaluator, narrowed, new_box, resolve
from plaingrad.frontend.structures.dynamic_lists import Rows
from plaingrad.frontend.values import objects, queries
from plaingrad.frontend.values.callables import Closure
from plaingrad.frontend.values.objects import Arguments, Deferred, Keywords, MutableObject, PyObject, Value
from plaingrad.frontend.values.queries import class_of, is_stand_in, is_static, rebuilt
from plaingrad.primitives.draws import GENERATORS
from plaingrad.primitives.promotion import convert
from plaingrad.staging import hooks
from plaingrad.staging.errors import Unsupported
from plaingrad.staging.staged import Array, Scalar, wrap

_SUBSCRIPTS: dict[str, Any] = {
    "__len__": len,
    "__iter__": iter,
    "__getitem__": operator.getitem,
    "__setitem__": operator.setitem,
    "__contains__": operator.contains,
}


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
    if isinstance(receiver, Deferred | str) and class_of(receiver) is str and name in attributes.TEXT_METHODS:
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
    if (
        name in _SUBSCRIPTS
        and (isinstance(receiver, Array) or class_of(receiver) in (list, dict, tuple))
        and not kwargs
    ):
        return evaluator().call(_SUBSCRIPTS[name], (receiver, *args))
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
        attributes.require_elements_only(receiver, name)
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
        return container_methods.call_method(receiver, name, args, kwargs)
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
