"""Captures the payload of an instance of a subclass of a built-in type: read from a copy, written through a proxy."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from plaingrad.backends.guard_program import Op
from plaingrad.frontend.capture.guards import Source
from plaingrad.frontend.reflection.builtin_bases import PayloadProxy, base_of, payload_of
from plaingrad.frontend.state.hints import Decision
from plaingrad.frontend.state.session import session
from plaingrad.frontend.values.objects import MutableObject, PyObject, Value
from plaingrad.ir import DTYPES

if TYPE_CHECKING:
    from plaingrad.frontend.capture.objects import Objects


def can_take(instance: Any) -> bool:
    """An attribute dict may be its own `__dict__`."""
    is_numeric = not isinstance(instance, np.ndarray) or payload_of(instance).dtype in DTYPES
    return is_numeric and type(getattr(instance, "__dict__", {})) is dict


def take(captures: Objects, source: Source, instance: Any) -> Value:
    """If Python must hold the payload, staging starts again, and Python holds the instance."""
    guards, base = captures.guards, base_of(type(instance))
    if type(instance).__dictoffset__:
        guards.require(guards.call(vars, source, label=source.label), Op.HAS_TYPE, dict)
    copy = guards.call(payload_of, source, label=source.label)
    staged = captures.take(copy, payload_of(instance), steady=base is not int)
    is_held = isinstance(staged, PyObject)
    if isinstance(staged, MutableObject) and base is not tuple:
        proxy = guards.call(PayloadProxy, source, label=source.label)
        captures.boxes[staged], captures.origins[id(staged)] = (proxy, staged.value), (staged, proxy)
        staged.origins, is_held = frozenset([source.path]), captures.profile.has(Decision.ESCAPE, proxy.path)
    if is_held:
        session().hints.escape([source.path], "its contents are left to Python")
    return staged
