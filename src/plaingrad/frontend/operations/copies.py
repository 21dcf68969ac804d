"""`copy.copy` and `copy.deepcopy` of staged values."""

from __future__ import annotations

from collections.abc import Callable, Hashable

import numpy as np

from plaingrad.frontend.operations import interop
from plaingrad.frontend.state.session import new_box, resolve
from plaingrad.frontend.structures.dynamic_lists import Rows
from plaingrad.frontend.values.objects import MutableObject, StagedCallable, is_numeric, is_static
from plaingrad.staging.errors import Unsupported
from plaingrad.staging.places import Shared
from plaingrad.staging.staged import Array, Value, wrap_array


def shallow(value: Value) -> Value:
    value = resolve(value)
    if isinstance(value, Array):
        return interop.library(np.copy, value)
    if isinstance(value, tuple) or not _is_container(value):
        return value
    items = value.load()
    contents = items.copied(value) if isinstance(items, Rows) else _mapped(items, lambda item: item)
    return new_box(value.kind, contents, value.flavour)


def deep(value: Value) -> Value:
    """What is one object in the value is one in the copy, and the copies of twins are twins."""
    memo: dict[Hashable, Value] = {}
    places: dict[Shared, Shared] = {}

    def visit(part: Value) -> Value:
        part = resolve(part)
        if isinstance(part, tuple):
            return tuple.__new__(type(part), map(visit, part))
        if isinstance(part, Array):
            key = id(part) if part.steps else part.cell  # Two views are two objects, though they show the same.
            if key not in memo:
                memo[key] = shallow(part)
                places.setdefault(part.cell, memo[key].cell)
            return memo[key]
        if not _is_container(part):
            return part
        if part not in memo:
            memo[part] = places[part] = box = new_box(part.kind, [], part.flavour)
            box.value = visit_rows(items) if isinstance(items := part.load(), Rows) else _mapped(items, visit)
        return memo[part]

    def visit_rows(rows: Rows) -> Rows:
        columns = tuple(wrap_array(column.atom) for column in rows.columns)
        places.update({old.cell: new.cell for old, new in zip(rows.columns, columns)})
        return Rows(rows.layout, columns)

    result = visit(value)
    for old, new in places.items():
        for twin, causes in old.twins.items():
            if twin in places:
                new.pair(places[twin], causes)
    return result


def _is_container(value: Value) -> bool:
    """Whether it has contents to copy. Anything else that compiles is its own copy."""
    if is_numeric(value) or is_static(value) or isinstance(value, StagedCallable):
        return False
    if not isinstance(value, MutableObject) or any(hasattr(value.kind, name) for name in ("__copy__", "__deepcopy__")):
        raise Unsupported("a Python object is copied")
    return True


def _mapped(items: Value, change: Callable[[Value], Value]) -> Value:
    return {key: change(item) for key, item in items.items()} if isinstance(items, dict) else list(map(change, items))
