"""The `keys`, `values` and `items` of a dict. Each is a deferred call, which reads the dict whenever it is used."""

from __future__ import annotations

import operator

from plaingrad.frontend.state.session import resolve
from plaingrad.frontend.values.objects import Deferred, MutableObject, class_of
from plaingrad.staging.staged import Value

_MAKERS = {name: operator.methodcaller(name) for name in ("keys", "values", "items")}
NAMES = tuple(_MAKERS)


def make(entries: MutableObject, name: str) -> Deferred:
    return Deferred(type(_MAKERS[name]((class_of(entries) or dict)())), _MAKERS[name], (entries,))


def is_view(value: Value) -> bool:
    return isinstance(value, Deferred) and value.function in _MAKERS.values()


def is_keys(value: Value) -> bool:
    return isinstance(value, Deferred) and value.function is _MAKERS["keys"]


def items_of(view: Deferred) -> tuple[Value, ...]:
    """Those that it shows now."""
    return tuple(view.function(resolve(view.args[0]).load()))
