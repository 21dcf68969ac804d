"""The `keys`, `values` and `items` of a dict. Each is a deferred call, which reads the dict whenever it is used."""

from __future__ import annotations

import operator
from typing import TypeGuard, cast

from plaingrad.frontend.state.session import resolve
from plaingrad.frontend.values.objects import Deferred, MutableObject, Value
from plaingrad.frontend.values.queries import class_of

_MAKERS = {name: operator.methodcaller(name) for name in ("keys", "values", "items")}
NAMES = tuple(_MAKERS)


def make(entries: MutableObject, name: str) -> Deferred:
    return Deferred(type(_MAKERS[name]((class_of(entries) or dict)())), _MAKERS[name], (entries,))


def is_view(value: Value) -> TypeGuard[Deferred]:
    return isinstance(value, Deferred) and value.function in _MAKERS.values()


def is_keys(value: Value) -> TypeGuard[Deferred]:
    return isinstance(value, Deferred) and value.function is _MAKERS["keys"]


def items_of(view: Deferred) -> tuple[Value, ...]:
    """Those that it shows now."""
    return tuple(view.function(dict_of(view).load()))


def dict_of(view: Deferred) -> MutableObject:
    return cast(MutableObject, resolve(view.args[0]))
