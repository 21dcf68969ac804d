"""Guards that objects from outside which staging has taken for two are two in every later call."""

from __future__ import annotations

import gc
import itertools
from types import (
    MappingProxyType,
)

import numpy as np

from plaingrad.backends.guard_program import Op
from plaingrad.frontend.capture.captures import captured
from plaingrad.frontend.reflection import plain_classes
from plaingrad.frontend.reflection.builtin_bases import PAYLOAD
from plaingrad.frontend.state.hints import escapes
from plaingrad.frontend.state.session import session
from plaingrad.frontend.values import objects
from plaingrad.frontend.values.objects import REPLICAS, MutableObject, Value
from plaingrad.frontend.values.queries import has_payload


def keep_apart(left: Value, right: Value) -> None:
    """Staging has relied on these being two objects. If both came from outside, a later call may pass one."""
    captures = captured()
    if left is not right and id(left) in captures.origins and id(right) in captures.origins:
        captures.guards.require(captures.origins[id(left)][1], Op.IS_NOT, captures.origins[id(right)][1])


def keep_containers_apart() -> None:
    """Had a changed container been one object with another, that one would have had to see the change."""
    captures = captured()
    reached = [x for _, x in captures.held.values()] + [
        x for x, _, y in captures.taken.values() if isinstance(y, objects.PyObject)
    ]
    arrays = [x for x in reached if type(x) is np.ndarray and "sealed" not in (x.dtype.metadata or ())]
    is_exposed = session().heap.has_changed or any(x.dtype.kind in "OSUMm" for x in arrays)
    for box, (_, initial) in captures.boxes.items():
        if box.kind is REPLICAS.get(np.object_) and is_exposed:  # Nothing watches its items.
            session().hints.learn(escapes(box), "code that runs in Python may change it")
        box.is_touched |= has_payload(box) and getattr(initial[PAYLOAD], "is_touched", False)
    for box, other in itertools.product((box for box in captures.boxes if box.is_touched), captures.boxes):
        if other.kind is box.kind:
            keep_apart(box, other)
    _keep_namespaces_apart()
    held = ((value, source, None) for source, value in captures.held.values())
    for value, source, staged in (*captures.taken.values(), *held):
        inner = gc.get_referents(value)[0] if type(value) is MappingProxyType else plain_classes.own_dict(value)
        if (entry := captures.taken.get(id(inner))) and inner is not None:
            if any(isinstance(each, MutableObject) and each.is_touched for each in (staged, entry[2])):
                session().hints.escape([source.path, entry[1].path], "it is reached both as an object and as a dict")


def _keep_namespaces_apart() -> None:
    """A global, or a number that a class holds, may have been taken in a second time with the whole of its dict."""
    captures = captured()
    for value, source, box in captures.taken.values():
        if isinstance(box, MutableObject) and type(value) in (dict, MappingProxyType):
            entries = gc.get_referents(value)[0] if type(value) is MappingProxyType else value
            for key, variable in captures.variables.items():
                if type(key) is tuple and (box.is_touched or variable.place.value is not variable.initial):
                    if id(entries) == (id(gc.get_referents(vars(key[0]))[0]) if isinstance(key[0], type) else key[0]):
                        session().hints.escape([source.path, key], "it is reached both by name and through a dict")
