"""The operators and the methods of tuples, lists, dicts and sets."""

from __future__ import annotations

import dataclasses
import operator
from collections.abc import Hashable
from typing import Any, cast

from plaingrad.frontend import prelude
from plaingrad.frontend.control.joins import MOST_OPTIONS
from plaingrad.frontend.operations import containers, for_each, interop, object_keys, operators
from plaingrad.frontend.state.session import new_box
from plaingrad.frontend.structures import dynamic_lists, mixed_numbers
from plaingrad.frontend.structures.dynamic_lists import Rows
from plaingrad.frontend.values.objects import Arguments, Keywords, MutableObject, Value
from plaingrad.frontend.values.queries import (
    class_of,
    contents,
    is_number,
    is_static,
    items_in,
)
from plaingrad.primitives.checks import check
from plaingrad.primitives.elementwise import less, subtract
from plaingrad.primitives.shapes import broadcast
from plaingrad.staging.errors import Unsupported
from plaingrad.staging.staged import Array, Int, Scalar

# The methods that only move items about, and so work on staged items as they are.
_MOVERS: dict[type, set[str]] = {
    list: {"append", "clear", "copy", "insert", "pop", "reverse"},
    dict: {"clear", "copy", "pop", "popitem", "setdefault"},
}


_OF_ITEMS = {"add", "discard", "remove", "__contains__"}  # The other methods of a set take iterables.


def binary(name: str, left: Value, right: Value) -> Value:
    """The operator on containers, or None if it does not treat them as such."""
    if isinstance(left, Array) or isinstance(right, Array):
        return None
    if name == "mul" and is_number(left):
        left, right = right, left
    if name in ("and", "or", "sub", "xor") and (containers.is_keys(left) or containers.is_keys(right)):
        left, right = containers.new_set(for_each.to_list(left)), containers.new_set(for_each.to_list(right))
    left, right = (
        containers.new_set(containers.dict_of(x).load()) if containers.is_keys(x) else x for x in (left, right)
    )
    if any(isinstance(x, MutableObject) and x.subtype for x in (left, right)):
        raise Unsupported("this operator is compiled only for plain lists, tuples and dicts")
    kinds = [tuple if isinstance(x, tuple) else x.kind if isinstance(x, MutableObject) else None for x in (left, right)]
    if name == "eq" and {class_of(left), class_of(right)} == {set, frozenset}:
        return interop.run(operator.eq, interop.constant(left), interop.constant(right))
    if name == "eq" and any(kinds):
        if kinds[0] is not kinds[1] and None not in map(class_of, (left, right)):
            return False
        if kinds[0] not in (tuple, list, dict, set):
            if dataclasses.is_dataclass(kinds[0]):
                return prelude.run(prelude.records.equal_fields, left, right)
            return operators.identical(left, right)
    if kinds[0] in (tuple, list) and name == "mul" and is_number(right):
        return _repeated(left, right)
    if kinds[0] is not kinds[1] or is_static((left, right)):
        return None
    if name in ("lt", "le", "gt", "ge") and getattr(
        vars(kinds[0] or object).get("__dataclass_params__"), "order", False
    ):
        return prelude.run(prelude.records.compare_fields, getattr(operator, name), left, right)
    if kinds[0] is tuple and name == "add":
        return (*items_in(left), *items_in(right))
    if kinds[0] is list and name == "add":
        return prelude.run(prelude.methods.joined, left, right)
    if kinds[0] is dict and name == "or":
        object_keys.refuse_any([*contents(left), *contents(right)])
        return new_box(dict, contents(left) | contents(right))
    if kinds[0] in (tuple, list) and name in ("eq", "lt", "le", "gt", "ge"):
        return prelude.run(prelude.methods.compare, getattr(operator, name), left, right)
    if kinds[0] is dict and name == "eq":
        return prelude.run(prelude.methods.equal_entries, left, right)
    if kinds[0] in (dict, set):
        return interop.run(getattr(operator, f"__{name}__"), interop.constant(left), interop.constant(right))
    return None


def _repeated(sequence: Value, times: Any) -> Value:
    if isinstance(contents(sequence), Rows):
        return prelude.run(prelude.methods.repeated, sequence, times)
    items = containers.static_items(sequence)
    long = isinstance(times, Scalar) or len(items) * times > 4 * MOST_OPTIONS
    if isinstance(sequence, MutableObject) and len(items) == 1 and mixed_numbers.type_of(items[0]) and long:
        one = dynamic_lists.rows_of(items, sequence)
        column = broadcast(one.columns[0], [cast(Int, interop.library(max, interop.library(int, times), 0))])
        return new_box(list, Rows(one.layout, (cast(Array, column),)))
    if isinstance(sequence, MutableObject) and long and items and containers.are_numbers(items):
        return prelude.run(prelude.methods.repeated, sequence, times)
    repeated = interop.run(operator.mul, tuple(range(len(items))), interop.constant(times))
    items = [items[i] for i in cast("tuple[int, ...]", repeated)]
    return new_box(list, items) if isinstance(sequence, MutableObject) else tuple(items)


def in_place(name: str, box: MutableObject, operand: Value) -> None:
    if name == "add" and box.kind is list:
        call_method(box, "extend", (operand,), {})
    elif not isinstance(result := binary(name, box, operand), MutableObject):
        raise Unsupported("this operator is not compiled for containers")
    else:
        containers.store(box, result.load())


def call_method(collection: Value, name: str, args: Arguments, kwargs: Keywords) -> Value:
    if (written := prelude.methods.METHODS.get((class_of(collection) or object, name))) is not None:
        return prelude.run(written, collection, *args, **kwargs)
    return call_plain_method(collection, name, args, kwargs)


def call_plain_method(collection: Value, name: str, args: Arguments, kwargs: Keywords) -> Value:
    """The method of the tuple, list, dict or set as which the collection is held."""
    kind = collection.kind if isinstance(collection, MutableObject) else tuple
    if (written := prelude.methods.METHODS.get((kind, name))) is not None:
        return prelude.run(written, collection, *args, **kwargs)
    if not isinstance(collection, MutableObject):
        raise Unsupported(f"tuple.{name} is not compiled")
    items = collection.load()
    if isinstance(items, Rows) and name in ("append", "pop", "copy") and len(args) == (name == "append"):
        return _grow_or_shrink(collection, items, name, args)
    if kind is list and name in prelude.methods.AT_RUN_TIME and not containers.is_fixed(items, args[:1]):
        return prelude.run(prelude.methods.AT_RUN_TIME[name], collection, *args, **kwargs)
    if kind is set:
        real = set(items)
        result = interop.run(
            getattr(real, name), *(_as_keys(x) if name not in _OF_ITEMS else containers.key_of(x) for x in args)
        )
        if real != items.keys():
            containers.store(collection, dict.fromkeys(real))
        return result
    if kind is dict and name in containers.VIEWS and not args and not kwargs:
        return containers.view_of(collection, name)
    if name not in _MOVERS.get(kind, ()) or kwargs or (name == "popitem" and args):
        raise Unsupported(f"{kind.__name__}.{name} is not compiled")
    new = dict(items) if kind is dict else containers.static_items(collection)
    if args and name != "append":
        object_keys.refuse_any(new if kind is dict else ())
        args = (containers.key_of(args[0]), *args[1:])
    returned: list[Value] = []
    interop.run(lambda: returned.append(getattr(new, name)(*args, **kwargs)))
    if name == "copy":
        return new_box(kind, new, collection.subtype)
    containers.store(collection, new)
    return returned[0]


def _as_keys(iterable: Value) -> set[Hashable]:
    return set(containers.new_set(for_each.to_list(iterable)).load())


def _grow_or_shrink(box: MutableObject, items: Rows, name: str, args: Arguments) -> Value:
    if name == "copy":
        return new_box(list, items.copied(box), box.subtype)
    if name == "append":
        containers.store(box, items.appended(args[0], box), moves=False)
        return None
    count = items.length
    last = interop.run(lambda: check(subtract(count, 1), less(0, count), IndexError, "pop from empty list"))
    containers.store(box, items.shortened(box))
    return items.item(cast(Int, last), box)
