"""`copy.copy` and `copy.deepcopy` of staged values."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any, TypeGuard, cast

import numpy as np

from plaingrad.frontend.operations import interop, subclasses
from plaingrad.frontend.operations.special_methods import special_method
from plaingrad.frontend.reflection.builtin_bases import PAYLOAD
from plaingrad.frontend.state.session import evaluator, new_box, resolve
from plaingrad.frontend.structures.dynamic_lists import Rows
from plaingrad.frontend.values.callables import StagedCallable
from plaingrad.frontend.values.objects import REPLICAS, MutableObject, Value
from plaingrad.frontend.values.queries import has_payload, is_numeric, is_static, map_items, rebuilt
from plaingrad.staging.errors import Unsupported
from plaingrad.staging.places import Shared
from plaingrad.staging.staged import Array


def shallow_copy(value: Value) -> Value:
    value = resolve(value)
    if isinstance(value, Array):
        return interop.library(np.copy, value)
    if isinstance(value, MutableObject) and hasattr(value.kind, "__copy__"):
        if (bound := special_method(value, "__copy__")) is not None:
            return evaluator().call_directly(bound, (), {})
    if isinstance(value, tuple) or not _is_container(value):
        return value
    items = value.load()
    contents: Any = items.copied(value) if isinstance(items, Rows) else map_items(items, lambda item: item)
    if has_payload(value):
        contents[PAYLOAD] = shallow_copy(contents[PAYLOAD])
    return new_box(value.kind, contents, value.subtype)


def deep_copy(value: Value) -> Value:
    """What is one object in the value is one in the copy, and copies may alias where their originals may."""
    memo: dict[Hashable, Value] = {}
    places: dict[Shared, Shared] = {}

    def visit(part: Value) -> Value:
        part = resolve(part)
        if isinstance(part, tuple):
            return rebuilt(type(part), map(visit, part))
        if isinstance(part, Array):
            key = id(part) if part.steps else part.cell  # Two views are two objects, though they show the same.
            if key not in memo:
                memo[key] = copy = cast(Array, shallow_copy(part))
                places.setdefault(part.cell, copy.cell)
            return memo[key]
        if isinstance(part, MutableObject) and part.kind is REPLICAS.get(np.object_):  # An array of objects.
            if part not in memo:
                memo[part] = box = cast(MutableObject, shallow_copy(part))
                box.value = map_items(box.load(), visit)
            return memo[part]
        if not _is_container(part):
            return part
        if part not in memo:
            memo[part] = places[part] = box = new_box(part.kind, [], part.subtype)
            box.value = visit_rows(items) if isinstance(items := part.load(), Rows) else map_items(items, visit)
        return memo[part]

    def visit_rows(rows: Rows) -> Rows:
        copy = rows.detached()
        places.update({old.cell: new.cell for old, new in zip(rows.columns, copy.columns)})
        return copy

    result = visit(value)
    for old, new in places.items():
        for alias, causes in old.may_alias.items():
            if alias in places:
                new.pair(places[alias], causes)
    return result


def _is_container(value: Value) -> TypeGuard[MutableObject]:
    """Whether it has contents to copy. Anything else that compiles is its own copy."""
    if is_numeric(value) or is_static(value) or isinstance(value, StagedCallable):
        return False
    if not isinstance(value, MutableObject) or any(hasattr(value.kind, name) for name in ("__copy__", "__deepcopy__")):
        raise Unsupported("a Python object is copied")
    if has_payload(value):
        subclasses.require_plain_copy(value)
    return True
