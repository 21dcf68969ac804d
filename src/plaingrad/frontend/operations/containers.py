"""Scalar replacement of tuples, lists, dicts, sets and ranges: their items, operators and methods while staging."""

from __future__ import annotations

import dataclasses
import operator
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, TypeGuard, cast

import numpy as np

from plaingrad.frontend import prelude
from plaingrad.frontend.capture import alias_guards
from plaingrad.frontend.capture.captures import adopt, captured
from plaingrad.frontend.control import branches, exceptions
from plaingrad.frontend.control.joins import MOST_OPTIONS
from plaingrad.frontend.operations import for_each, interop, object_keys, operators, subclasses
from plaingrad.frontend.reflection.plain_classes import is_default
from plaingrad.frontend.state.hints import Decision, Hint, escapes
from plaingrad.frontend.state.session import Attempt, Split, hint_here, narrowed, new_box, resolve, session
from plaingrad.frontend.structures import dynamic_lists, item_references, layouts, mixed_numbers
from plaingrad.frontend.structures.dynamic_lists import Rows
from plaingrad.frontend.values.addresses import Identity
from plaingrad.frontend.values.callables import StagedCallable
from plaingrad.frontend.values.objects import Arguments, Deferred, Keywords, MutableObject, Range, Value, Variant
from plaingrad.frontend.values.queries import (
    class_name,
    class_of,
    contents,
    is_foreign,
    is_number,
    is_static,
    items_in,
    same,
)
from plaingrad.ir import INDEX
from plaingrad.primitives.checks import CheckIndex, check
from plaingrad.primitives.elementwise import less, subtract
from plaingrad.primitives.indexing import read_item
from plaingrad.primitives.promotion import convert
from plaingrad.primitives.shapes import broadcast
from plaingrad.staging.errors import NeedsValue, Unsupported
from plaingrad.staging.staged import Array, Int, Scalar, lift, size_of

MOST_KEYS = 64  # A runtime key is compared with at most this many.
MOST_FILLINGS = 3
ABSENT: Hashable = object()
NEW_KEY = "a key that is a runtime value is added to it"

# The methods that only move items about, and so work on staged items as they are.
_MOVERS: dict[type, set[str]] = {
    list: {"append", "clear", "copy", "insert", "pop", "reverse"},
    dict: {"clear", "copy", "pop", "popitem", "setdefault"},
}
_OF_ITEMS = {"add", "discard", "remove", "__contains__"}  # The other methods of a set take iterables.
# The `keys`, `values` and `items` of a dict are deferred calls, which read the dict whenever they are used.
_VIEWS = {name: operator.methodcaller(name) for name in ("keys", "values", "items")}


def is_container(value: Value) -> TypeGuard[tuple[Value, ...] | MutableObject]:
    return isinstance(value, tuple) or (isinstance(value, MutableObject) and value.kind in (list, dict, set))


def length(value: Value) -> Int:
    if isinstance(value, Range):
        return cast(Int, for_each.range_items(value).length)
    items = contents(value)
    return items.length if isinstance(items, Rows) else len(items)


def key_of(value: Value) -> Hashable:
    if isinstance(value, Identity):
        return value
    value = resolve(value)
    if isinstance(value, tuple):
        return tuple(map(key_of, value))
    if isinstance(value, MutableObject | Array) and class_of(value) in (list, dict, set, np.ndarray):
        exceptions.throw_now(TypeError(f"unhashable type: {class_name(value)!r}"))
    if isinstance(value, MutableObject) and is_default(value.kind, "__hash__") and not is_foreign(value):
        return alias_guards.as_key(value)
    return value if isinstance(value, StagedCallable) else interop.constant(value)


def new_set(items: Iterable[Value]) -> MutableObject:
    return new_box(set, dict.fromkeys(map(key_of, items)))


def with_key(entries: Iterable[Hashable], key: Value, action: Callable[[Hashable], Value]) -> Value:
    """Stage `action` on the key. A runtime number is compared with each key, and is `ABSENT` if none is equal."""
    if isinstance(key, Identity) and any(type(other) is int for other in entries):
        resolve(key)  # One of them may be an id.
    try:
        is_object = not isinstance(key, Identity) and object_keys.is_object_key(resolve(key))
        known = resolve(key) if is_object else key_of(key)
    except NeedsValue as error:
        session().hints.remedy(error)
        candidates = [other for other in entries if is_number(other)]
        if not is_number(resolve(key)) or len(candidates) > MOST_KEYS or object_keys.has_any(entries):
            raise

        def among(first: int) -> Value:
            if first == len(candidates):
                return action(ABSENT)
            equal = operators.truth(operators.binary("eq", key, candidates[first]))
            return branches.choose(equal, lambda: action(candidates[first]), lambda: among(first + 1), exact=True)

        return among(0)
    return action(object_keys.among(entries, known))


def _entry(box: MutableObject, key: Value, found: Hashable) -> Value:
    if found in box.load():
        return cast(Value, box.load()[found])
    if (missing := prelude.methods.METHODS.get((class_of(box) or dict, "__missing__"))) is not None:
        return prelude.run(missing, box, key)
    return exceptions.throw(Deferred(KeyError, KeyError, (key,)))


def _position(index: Value, count: Int) -> Int:
    """The index counted from the front, once it is in range."""
    if not is_number(index) or mixed_numbers.dtype_of(index).kind not in "biu":
        exceptions.throw_now(TypeError("list indices must be integers or slices"))
    return cast(Int, interop.run(lambda: CheckIndex(0)(convert(index, INDEX), convert(count, INDEX))))


def _store(box: MutableObject, new: Any, moves: bool = True) -> None:
    """Write a container. One from outside is written back, unless its length changes: then Python must hold it."""
    old, outside = box.load(), captured().boxes
    if box in outside and box.kind is list:  # It may be a row of a table from outside, of which we have a copy.
        tables = [table for table, (_, rows) in outside.items() if isinstance(rows, Rows) and not rows.layout.tree.leaf]
        session().hints.learn(Hint(Decision.REFER, origin) for table in tables for origin in table.origins)
    is_resized = box in outside and (isinstance(new, Rows) or len(new) != length(box) or box.kind is set)
    if is_resized and not _fills_a_cache(box, new):
        if isinstance(old, dict) or not isinstance(new, Rows) or size_of(new.length) != size_of(length(box)):
            session().hints.learn(escapes(box), "its length changes")
    if moves:
        item_references.invalidate(box)
    box.overwrite(new)


def _fills_a_cache(box: MutableObject, new: Any) -> bool:
    """Whether a package adds to a dict. The next call is compiled for the new keys, so few calls may do that."""
    if box.kind is not dict or session().stack.foreign_call is None or len(new) < len(box.load()):
        return False
    source, initial = captured().boxes[box]
    (lengths := session().profile.seen.setdefault((source.path, len), set())).add(len(initial))
    return len(lengths) <= MOST_FILLINGS


def get_item(collection: Value, index: Value) -> Value:
    if not isinstance(contents(collection), dict):
        index = subclasses.as_index(index)
    if isinstance(collection, range | Range):
        numbers = for_each.range_items(collection)
        return numbers.item(_position(index, cast(Int, numbers.length)))
    items, box = contents(collection), collection if isinstance(collection, MutableObject) else None
    if isinstance(items, dict):
        if class_of(collection) is set:
            exceptions.throw_now(TypeError("'set' object is not subscriptable"))
        return with_key(items, index, lambda found: _entry(cast(MutableObject, box), index, found))
    if isinstance(index, slice):
        return _slice(box, index) if box else items[interop.constant(index)]
    if not isinstance(index, Scalar) and not isinstance(items, Rows):
        interop.run(operator.getitem, [None] * len(items) if box else (None,) * len(items), interop.export(index))
        return cast(Value, items[index])
    position, causes = _position(index, length(collection)), frozenset[Hashable]()
    if not isinstance(items, Rows) and items and all(item is None for item in items):
        return None
    if not isinstance(items, Rows) and not (_are_numbers(items) and items):
        causes = frozenset(session().hints.to_know(lift(index).atom))
        if not is_long_and_uniform(collection):
            session().hints.learn(causes)
        if 0 < len(items) <= MOST_OPTIONS and not any(isinstance(item, Variant) for item in items):
            return Variant(cast(Scalar, position), dict(enumerate(items)), True) if len(items) > 1 else items[0]
    table = _rows(items, box, causes)
    if box and table.layout.is_mutable and item_references.are_wanted(box) and table.layout.distinct:
        if items is not table and not isinstance(box, item_references.Reference):
            box.store(table)
        if isinstance(box.load(), Rows):
            return item_references.item(box, position)
    return adopt(table.item(position, box, causes))


def pick(sequence: Value, position: Value) -> Value:
    """The item at a position that is in range: a copy, unless that has proved wrong."""
    hint = hint_here(Decision.EXACT)
    if isinstance(position, Scalar) and isinstance(contents(sequence), list) and not session().hints.has(*hint):
        if _is_uniform(items := contents(sequence)):
            return dynamic_lists.rows_of(items, None, frozenset([hint])).item(position, None, frozenset([hint]))
    return operators.get_item(sequence, position)


def is_long_and_uniform(sequence: Value) -> bool:
    """Whether a static sequence is better held as rows than unrolled over. If so, the rows are made here."""
    return len(items := contents(sequence)) > for_each.SHORT and _is_uniform(items)


def _is_uniform(items: Sequence[Value]) -> bool:
    start = Attempt()
    try:
        if any(item is None for item in items):
            return False
        if (layout := layouts.common_layout(layouts.layouts_of(items))).chooses_strings:
            return False
        dynamic_lists.columns_of(items, layout)
    except (Unsupported, Split):
        start.abandon()
        return False
    return _are_numbers(items) or len({tuple(x.dtype for x in each.leaves) for each in layouts.layouts_of(items)}) == 1


def _are_numbers(items: Sequence[Value]) -> bool:
    return all(mixed_numbers.type_of(item) or mixed_numbers.is_mixed(item) for item in map(narrowed, items))


def has_few_letters(text: str) -> bool:
    """Whether a long string, such as a DNA sequence, is better indexed at run time than unrolled over."""
    return len(text) > for_each.SHORT and len(set(text)) <= MOST_OPTIONS


def letter(text: str, index: Scalar) -> Value:
    letters = sorted(set(text))
    tag = read_item(lift(np.array(list(map(letters.index, text)), INDEX)), _position(index, len(text)))
    return narrowed(Variant(cast(Scalar, tag), dict(enumerate(letters))))


def _slice(box: MutableObject, part: slice) -> MutableObject:
    items, subtype = box.load(), box.subtype if class_of(box) is tuple else None
    if not isinstance(items, Rows) and (not items or _can_be_static(part)):
        return new_box(list, items and items[interop.constant(part)], subtype)
    return new_box(list, _rows(items, box).taken(part, box), subtype)


def _can_be_static(index: Value) -> bool:
    """Whether the index is static. If specialising or unrolling would make it so, staging starts again."""
    try:
        interop.constant(index)
    except NeedsValue as error:
        session().hints.remedy(error)
        return False
    return True


def _rows(items: Any, box: MutableObject | None, causes: dynamic_lists.Causes = frozenset()) -> Rows:
    if not isinstance(items, Rows) and not items:
        exceptions.throw_now(IndexError("list index out of range"))
    return dynamic_lists.rows_of(items, box, causes)


def set_item(target: Value, index: Value, value: Value) -> None:
    if not hasattr(cls := class_of(target) or object, "__setitem__"):
        exceptions.throw_now(TypeError(f"{cls.__name__!r} object does not support item assignment"))
    items = (collection := cast(MutableObject, target)).load()
    index = index if isinstance(items, dict) else subclasses.as_index(index)
    if isinstance(items, dict):
        with_key(items, index, lambda key: _set_entry(collection, key, value))
    elif isinstance(index, slice) and same(index, slice(None)):
        _store(collection, for_each.collect(value).load())
    elif isinstance(index, slice) and index.step is None and not _is_fixed(items, index):
        prelude.run(prelude.methods.splice, collection, index.start, index.stop, value)
    elif isinstance(index, slice) or (not isinstance(index, Scalar) and isinstance(items, list)):
        new = list(static_items(collection))
        replacement = for_each.to_list(value) if isinstance(index, slice) else value
        interop.run(operator.setitem, new, interop.constant(index), replacement)
        _store(collection, new)
    else:
        position = _position(index, length(collection))
        if isinstance(collection, item_references.Reference) and isinstance(items, Rows):
            return collection.set_item(position, value)
        if isinstance(items, Rows) and item_references.is_there(collection, position, value):
            return None
        if isinstance(items, list) and not _are_numbers([*items, value]):
            session().hints.learn(session().hints.to_know(lift(index).atom))
        is_static_list = isinstance(items, list) and items
        table = dynamic_lists.rows_for(items, value, collection) if is_static_list else _rows(items, collection)
        _store(collection, table.replaced(position, value, collection))


def _set_entry(box: MutableObject, key: Hashable, value: Value) -> None:
    if key is not ABSENT:
        return _store(box, {**box.load(), key: value}, moves=False)
    if not box.load():
        session().hints.learn(escapes(box), NEW_KEY)
    exceptions.throw_retry(escapes(box), NEW_KEY)


def _is_fixed(items: Any, index: Value) -> bool:
    return not isinstance(items, Rows) and _can_be_static(index)


def delete_item(collection: Value, index: Value) -> None:
    if not (isinstance(collection, MutableObject) and collection.kind in (list, dict)) or class_of(collection) is tuple:
        raise Unsupported("an item of a Python object is deleted")
    if isinstance(index, slice) and index.step is None and collection.kind is list:
        set_item(collection, index, ())
    elif isinstance(index, slice):
        new = static_items(collection)
        interop.run(operator.delitem, new, interop.constant(index))
        _store(collection, new)
    else:
        call_plain_method(collection, "pop", (index,), {})


def static_items(sequence: Value) -> list[Value]:
    items = contents(sequence)
    return items.static_items() if isinstance(items, Rows) else list(items)


def binary(name: str, left: Value, right: Value) -> Value:
    """The operator on containers, or None if it does not treat them as such."""
    if isinstance(left, Array) or isinstance(right, Array):
        return None
    if name == "mul" and is_number(left):
        left, right = right, left
    if name in ("and", "or", "sub", "xor") and (is_keys(left) or is_keys(right)):
        left, right = new_set(for_each.to_list(left)), new_set(for_each.to_list(right))
    left, right = (new_set(dict_of(x).load()) if is_keys(x) else x for x in (left, right))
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
    items = static_items(sequence)
    long = isinstance(times, Scalar) or len(items) * times > 4 * MOST_OPTIONS
    if isinstance(sequence, MutableObject) and len(items) == 1 and mixed_numbers.type_of(items[0]) and long:
        one = dynamic_lists.rows_of(items, sequence)
        column = broadcast(one.columns[0], [cast(Int, interop.library(max, interop.library(int, times), 0))])
        return new_box(list, Rows(one.layout, (cast(Array, column),)))
    if isinstance(sequence, MutableObject) and long and items and _are_numbers(items):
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
        _store(box, result.load())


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
    if kind is list and name in prelude.methods.AT_RUN_TIME and not _is_fixed(items, args[:1]):
        return prelude.run(prelude.methods.AT_RUN_TIME[name], collection, *args, **kwargs)
    if kind is set:
        real = set(items)
        result = interop.run(getattr(real, name), *(_as_keys(x) if name not in _OF_ITEMS else key_of(x) for x in args))
        if real != items.keys():
            _store(collection, dict.fromkeys(real))
        return result
    if kind is dict and name in _VIEWS and not args and not kwargs:
        return _view(collection, name)
    if name not in _MOVERS.get(kind, ()) or kwargs or (name == "popitem" and args):
        raise Unsupported(f"{kind.__name__}.{name} is not compiled")
    new = dict(items) if kind is dict else static_items(collection)
    if args and name != "append":
        object_keys.refuse_any(new if kind is dict else ())
        args = (key_of(args[0]), *args[1:])
    returned: list[Value] = []
    interop.run(lambda: returned.append(getattr(new, name)(*args, **kwargs)))
    if name == "copy":
        return new_box(kind, new, collection.subtype)
    _store(collection, new)
    return returned[0]


def _as_keys(iterable: Value) -> set[Hashable]:
    return set(new_set(for_each.to_list(iterable)).load())


def _grow_or_shrink(box: MutableObject, items: Rows, name: str, args: Arguments) -> Value:
    if name == "copy":
        return new_box(list, items.copied(box), box.subtype)
    if name == "append":
        _store(box, items.appended(args[0], box), moves=False)
        return None
    count = items.length
    last = interop.run(lambda: check(subtract(count, 1), less(0, count), IndexError, "pop from empty list"))
    _store(box, items.shortened(box))
    return items.item(cast(Int, last), box)


def _view(entries: MutableObject, name: str) -> Deferred:
    empty: dict[Any, Any] = OrderedDict() if class_of(entries) is OrderedDict else {}
    return Deferred(type(_VIEWS[name](empty)), _VIEWS[name], (entries,))


def is_view(value: Value) -> TypeGuard[Deferred]:
    return isinstance(value, Deferred) and value.function in _VIEWS.values()


def is_keys(value: Value) -> TypeGuard[Deferred]:
    return isinstance(value, Deferred) and value.function is _VIEWS["keys"]


def view_items(view: Deferred) -> tuple[Value, ...]:
    """Those that it shows now."""
    return tuple(view.function(dict_of(view).load()))


def dict_of(view: Deferred) -> MutableObject:
    return cast(MutableObject, resolve(view.args[0]))
