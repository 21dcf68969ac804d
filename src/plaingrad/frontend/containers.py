"""Tuples, lists, dicts, sets and ranges: their items, operators and methods."""

from __future__ import annotations

import dataclasses
import operator
from collections.abc import Hashable
from typing import Any

import numpy as np

from plaingrad.frontend import exceptions, iteration, natives, prelude, rows
from plaingrad.frontend.attempts import new_box
from plaingrad.frontend.joins import MOST_OPTIONS
from plaingrad.frontend.rows import Rows
from plaingrad.frontend.session import Hint, resolve, session
from plaingrad.frontend.values import Box, Function, Range, Variant, class_of, is_number, is_static
from plaingrad.ir import INDEX
from plaingrad.primitives.checks import CheckIndex, check
from plaingrad.primitives.elementwise import less, subtract
from plaingrad.primitives.errors import Unsupported
from plaingrad.primitives.promotion import convert
from plaingrad.primitives.shapes import broadcast
from plaingrad.primitives.staged import Array, Scalar, Value

# The methods that only move items about, and so work on staged items as they are.
_MOVERS = {
    list: {"append", "clear", "copy", "insert", "pop", "reverse"},
    dict: {"clear", "copy", "get", "pop", "popitem", "setdefault", "keys", "values", "items"},
}


def is_container(value: Value) -> bool:
    return isinstance(value, tuple) or (isinstance(value, Box) and value.kind in (list, dict, set))


def contents(value: Value) -> Any:
    return value.load() if isinstance(value, Box) else value


def length(value: Value) -> Value:
    if isinstance(value, Range):
        return iteration.range_items(value).length
    items = contents(value)
    return items.length if isinstance(items, Rows) else len(items)


def key_of(value: Value) -> Hashable:
    value = resolve(value)
    if isinstance(value, tuple):
        return tuple(map(key_of, value))
    if isinstance(value, Box | Array) and class_of(value) in (list, dict, set, np.ndarray):
        exceptions.throw_now(TypeError(f"unhashable type: {getattr(class_of(value), '__name__', '')!r}"))
    return value if isinstance(value, Function) else natives.constant(value)


def _position(index: Value, count: Value) -> Value:
    """The index counted from the front, once it is in range."""
    if not is_number(index) or rows.dtype_of(index).kind not in "biu":
        exceptions.throw_now(TypeError("list indices must be integers or slices"))
    return natives.run(lambda: CheckIndex(0)(convert(index, INDEX), convert(count, INDEX)))


def _store(box: Box, new: Any) -> None:
    """Write a container. One from outside is written back, unless its length changes: then Python must hold it."""
    old = box.load()
    if box in session().captures.boxes and (isinstance(new, Rows) or len(new) != length(box)):
        if isinstance(old, dict) or not isinstance(new, Rows) or new.columns[0].type.shape[0] != _size(old):
            session().learn((Hint("escape", origin) for origin in box.origins), "its length changes")
    box.overwrite(new)


def _size(items: Rows | list[Value]) -> Any:
    return items.columns[0].type.shape[0] if isinstance(items, Rows) else len(items)


def get_item(collection: Value, index: Value) -> Value:
    if isinstance(collection, range | Range):
        items = iteration.range_items(collection)
        return items.item(_position(index, items.length))
    items, box = contents(collection), collection if isinstance(collection, Box) else None
    if isinstance(items, dict):
        if class_of(collection) is set:
            exceptions.throw_now(TypeError("'set' object is not subscriptable"))
        key = key_of(index)
        return items[key] if key in items else exceptions.throw_now(KeyError(key))
    if isinstance(index, slice):
        if isinstance(items, Rows) and box is not None:
            return new_box(list, items.taken(index, box))
        part = items[natives.constant(index)]
        return new_box(list, part) if box else part
    if not isinstance(index, Scalar) and not isinstance(items, Rows):
        natives.run(operator.getitem, [None] * len(items) if box else (None,) * len(items), natives.export(index))
        return items[index]
    position = _position(index, length(collection))
    if not isinstance(items, Rows) and not (all(map(is_number, items)) and items):
        session().learn(session().hints_to_know(index.atom))
        if 0 < len(items) <= MOST_OPTIONS and not any(isinstance(item, Variant) for item in items):
            return Variant(position, dict(enumerate(items)), exact=True) if len(items) > 1 else items[0]
    return natives.adopt(_rows(items, box).item(position, box))


def _rows(items: Any, box: Box | None) -> Rows:
    if not isinstance(items, Rows) and not items:
        exceptions.throw_now(IndexError("list index out of range"))
    return rows.rows_of(items, box)


def set_item(collection: Value, index: Value, value: Value) -> None:
    if class_of(collection) not in (list, dict):
        exceptions.throw_now(
            TypeError(f"{type(contents(collection)).__name__!r} object does not support item assignment")
        )
    items = collection.load()
    if isinstance(items, dict):
        _store(collection, {**items, key_of(index): value})
    elif isinstance(index, slice) or (not isinstance(index, Scalar) and isinstance(items, list)):
        new = list(static_items(collection))
        replacement = iteration.to_list(value) if isinstance(index, slice) else value
        natives.run(operator.setitem, new, natives.constant(index), replacement)
        _store(collection, new)
    else:
        position = _position(index, length(collection))
        if isinstance(items, list) and not is_number(resolve(value)):
            session().learn(session().hints_to_know(index.atom))
        _store(collection, _rows(items, collection).replaced(position, value, collection))


def delete_item(collection: Value, index: Value) -> None:
    if class_of(collection) not in (list, dict) or not isinstance(collection, Box):
        raise Unsupported("an item of a Python object is deleted")
    new = dict(collection.load()) if collection.kind is dict else list(static_items(collection))
    natives.run(operator.delitem, new, key_of(index))
    _store(collection, new)


def static_items(sequence: Value) -> list[Value]:
    items = contents(sequence)
    return items.static_items() if isinstance(items, Rows) else list(items)


def binary(name: str, left: Value, right: Value) -> Value:
    """The operator on containers, or `NotImplemented` if it does not treat them as such."""
    if isinstance(left, Array) or isinstance(right, Array):
        return NotImplemented
    if name == "mul" and is_number(left):
        left, right = right, left
    kinds = [tuple if isinstance(x, tuple) else x.kind if isinstance(x, Box) else None for x in (left, right)]
    if name == "eq" and any(kinds):
        if kinds[0] is not kinds[1] and None not in map(class_of, (left, right)):
            return False
        if kinds[0] not in (tuple, list, dict, set):
            compared = dataclasses.is_dataclass(kinds[0])
            return prelude.run(prelude.equal_fields, left, right) if compared else left is right
    if kinds[0] in (tuple, list) and name == "mul" and is_number(right):
        return _repeated(left, right)
    if kinds[0] is not kinds[1] or is_static((left, right)):
        return NotImplemented
    if kinds[0] is tuple and name == "add":
        return (*left, *right)
    if kinds[0] is list and name == "add":
        return prelude.run(prelude.joined, left, right)
    if kinds[0] is dict and name == "or":
        return new_box(dict, left.load() | right.load())
    if kinds[0] in (tuple, list) and name in ("eq", "lt", "le", "gt", "ge"):
        return prelude.run(prelude.compare, getattr(operator, name), left, right)
    if kinds[0] in (dict, set):
        return natives.run(getattr(operator, f"__{name}__"), natives.constant(left), natives.constant(right))
    return NotImplemented


def _repeated(sequence: Value, times: Value) -> Value:
    items = static_items(sequence)
    long = isinstance(times, Scalar) or len(items) * times > 4 * MOST_OPTIONS
    if isinstance(sequence, Box) and len(items) == 1 and is_number(items[0]) and long:
        one = rows.rows_of(items, sequence)
        column = broadcast(one.columns[0], [natives.library(max, natives.library(int, times), 0)])
        return new_box(list, Rows(one.layout, (column,)))
    repeated = natives.run(operator.mul, tuple(range(len(items))), natives.constant(times))
    items = [items[i] for i in repeated]
    return new_box(list, items) if isinstance(sequence, Box) else tuple(items)


def in_place(name: str, box: Box, operand: Value) -> None:
    if name == "add" and box.kind is list:
        prelude.run(prelude.extend, box, operand)
    elif (result := binary(name, box, operand)) is NotImplemented:
        raise Unsupported("this operator is not compiled for containers")
    else:
        _store(box, result.load())


def call_method(collection: Value, name: str, args: tuple[Value, ...], kwargs: dict[str, Value]) -> Value:
    kind = tuple if isinstance(collection, tuple) else collection.kind
    if (written := prelude.METHODS.get((kind, name))) is not None:
        return prelude.run(written, collection, *args, **kwargs)
    items = contents(collection)
    if isinstance(items, Rows) and name in ("append", "pop", "copy") and len(args) == (name == "append"):
        return _grow_or_shrink(collection, items, name, args)
    if kind is set:
        real = set(items)
        result = natives.run(getattr(real, name), *map(natives.constant, args))
        if real != items.keys():
            _store(collection, dict.fromkeys(real))
        return result
    if name not in _MOVERS.get(kind, ()):
        raise Unsupported(f"{kind.__name__}.{name} is not compiled")
    new = dict(items) if kind is dict else static_items(collection)
    if args and name != "append":
        args = (key_of(args[0]), *args[1:])
    returned: list[Value] = []
    natives.run(lambda: returned.append(getattr(new, name)(*args, **kwargs)))
    if name in ("keys", "values", "items"):
        return tuple(returned[0])
    if name == "copy":
        return new_box(kind, new)
    if name != "get":
        _store(collection, new)
    return returned[0]


def _grow_or_shrink(box: Box, items: Rows, name: str, args: tuple[Value, ...]) -> Value:
    if name == "copy":
        return new_box(list, items)
    if name == "append":
        return _store(box, items.appended(args[0], box))
    last = natives.run(
        lambda: check(subtract(items.length, 1), less(0, items.length), IndexError, "pop from empty list")
    )
    _store(box, items.shortened(box))
    return items.item(last, box)
