"""Attributes and methods of replicas. What a replica lacks is folded on the real object, if that is a constant."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from types import FunctionType
from typing import Any, cast

import numpy as np

from plaingrad.frontend.capture.captures import adopt
from plaingrad.frontend.control.backtracking import attempt
from plaingrad.frontend.operations import attributes, constant_folding, interop
from plaingrad.frontend.operations.library_calls import with_signature
from plaingrad.frontend.operations.special_methods import MISSING, find_in_class
from plaingrad.frontend.reflection import purity
from plaingrad.frontend.state.hints import Decision
from plaingrad.frontend.state.session import evaluator, hinted_here, narrowed, session
from plaingrad.frontend.values.callables import Closure, Method, StagedCallable
from plaingrad.frontend.values.objects import SUBSTITUTES, Arguments, Keywords, MutableObject, Value
from plaingrad.frontend.values.queries import class_name, class_of, is_replica, map_items
from plaingrad.staging import hooks
from plaingrad.staging.errors import Unsupported

_ARRAY_LIKE = ("__array__", "__array_interface__", "__array_struct__", "__buffer__", "__getattr__", "__getitem__")


def attribute(replica: MutableObject, name: str) -> Value:
    """If a method does not compile, Python must call the real object's, so it is bound only by name."""
    if name in replica.load():
        return cast(Value, replica.load()[name])
    found = MISSING if name == "__dict__" else _member(replica, name)
    if isinstance(found, property):
        return _run(replica, found.fget, (), {})
    is_real_method = found is MISSING and inspect.isroutine(getattr(class_of(replica), name, None))
    if is_real_method or isinstance(found, Closure | FunctionType):
        return Method(replica, name)
    is_closed = class_of(replica) is np.ndarray  # Its objects have no attributes of their own.
    if found is MISSING and (
        (session().stack.library_call is None and not is_closed) or hasattr(class_of(replica), name)
    ):
        raise Unsupported(f"{class_name(replica)}.{name} is not compiled")
    return attributes.bind(found, replica, replica.kind, name)


def call_method(replica: MutableObject, name: str, args: Arguments, kwargs: Keywords) -> Value:
    def stage() -> Value:
        if not isinstance(found := _member(replica, name), Closure | FunctionType):
            raise Unsupported(f"{class_name(replica)}.{name} is not compiled")
        return _run(replica, found, args, kwargs)

    if name.startswith("_") and name != "__call__":
        return stage()
    return or_folded(stage, lambda: getattr(interop.constant(replica), name), args, kwargs)


def or_folded(stage: Callable[[], Value], real: Callable[[], Any], args: Arguments, kwargs: Keywords) -> Value:
    """The result of `stage`, or else that of the library's own function, if it is pure and all is constant."""

    def fold(error: Unsupported) -> Value:
        try:
            if purity.is_pure(function := real(), kwargs) and not hinted_here(Decision.ESCAPE):
                return constant_folding.call(function, args, kwargs)
        except Unsupported:
            pass
        raise error

    return attempt(stage, fold)


def key_by_dtype(function: Any, args: Arguments, kwargs: Keywords) -> Any:
    """The key of the substitute for a call that makes an array of objects or of records, if it has one."""
    hooks.find_implementation(function)  # It loads the modules that have substitutes.
    if (function, object) not in SUBSTITUTES or not args or is_replica(narrowed(args[0])):
        return None
    dtype = kwargs.get("dtype", args[-1] if len(args) == 2 + (function is np.full) else None)
    if dtype is None and function in (np.array, np.asarray, np.asanyarray):
        return (function, object) if _holds_objects(args[0]) else None
    if not isinstance(dtype, type | str | np.dtype) and class_of(dtype) not in (list, dict):
        return None
    found = cast("np.dtype[Any]", interop.run(np.dtype, interop.constant(dtype)))
    key = function, np.void if found.names else object if found.hasobject else None
    return key if key in SUBSTITUTES else None


def _holds_objects(value: Value) -> bool:
    items: Any = value.value if isinstance(value, MutableObject) and value.kind is list else value
    if type(items) in (list, tuple):
        return any(map(_holds_objects, items))
    if getattr(kind := class_of(items) or object, "__array_ufunc__", MISSING) is None:  # It does its own arithmetic.
        return not issubclass(kind, int | float | complex) and not any(hasattr(kind, name) for name in _ARRAY_LIKE)
    return items is None or isinstance(items, StagedCallable)


def call_traced(function: Callable[..., Any], /, *args: Value, **kwargs: Value) -> Any:
    """Run a function of the library's on staged values and replicas."""
    given = [interop.export(value, replicas=True) for value in args]
    keywords = map_items(kwargs, lambda value: interop.export(value, replicas=True))
    return with_signature(function, args, kwargs)(*given, **keywords)


def _member(replica: MutableObject, name: str) -> Any:
    kind: Any = replica.kind
    return inspect.getattr_static(kind, name, MISSING) if kind.is_traced else find_in_class(kind, name)


def _run(replica: MutableObject, method: Any, args: Arguments, kwargs: Keywords) -> Value:
    if cast(Any, replica.kind).is_traced:
        return interop.run(call_traced, method, replica, *args, **kwargs)
    return evaluator().invoke(cast(Closure, adopt(method)), (replica, *args), kwargs)
