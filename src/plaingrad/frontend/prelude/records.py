"""What `dataclasses` and named tuples provide."""

# mypy: allow-untyped-defs, allow-untyped-calls, allow-incomplete-defs
from __future__ import annotations

import copy
import dataclasses
from typing import Any


def equal_fields(left, right):
    return all(getattr(left, f.name) == getattr(right, f.name) for f in dataclasses.fields(type(left)) if f.compare)


def compare_fields(comparison, left, right):
    names = [f.name for f in dataclasses.fields(type(left)) if f.compare]
    return comparison(*[tuple([getattr(each, name) for name in names]) for each in (left, right)])


def replace(instance, /, **changes):
    kept = {f.name: getattr(instance, f.name) for f in dataclasses.fields(type(instance)) if f.init}
    return type(instance)(**(kept | changes))


def _converted(value, convert):
    """A deep copy in which `convert` has been applied to the names and the values of each dataclass."""
    if dataclasses.is_dataclass(type(value)):
        fields = dataclasses.fields(type(value))
        return convert({f.name: _converted(getattr(value, f.name), convert) for f in fields})
    if isinstance(value, dict):
        return {key: _converted(item, convert) for key, item in value.items()}
    if isinstance(value, list | tuple):
        items = [_converted(item, convert) for item in value]
        return type(value)(*items) if hasattr(value, "_fields") else type(value)(items)
    return copy.deepcopy(value)


def attribute_or(hook, name, default):
    try:
        return hook(name)
    except AttributeError:
        return default


def make_tuple(cls, iterable):
    return cls(*iterable)


FUNCTIONS: dict[Any, Any] = {
    dataclasses.replace: replace,
    dataclasses.asdict: lambda instance: _converted(instance, dict),
    dataclasses.astuple: lambda instance: _converted(instance, lambda fields: tuple(fields.values())),
}
