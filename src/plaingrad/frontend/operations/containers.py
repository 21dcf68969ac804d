"""Scalar replacement of tuples, lists, dicts, sets and ranges: their items and views while staging."""

from __future__ import annotations

import operator
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, TypeGuard, cast

import numpy as np

from plaingrad.frontend import prelude
from plaingrad.frontend.capture.captures import adopt, captured
from plaingrad.frontend.control import branches, exceptions, loops
from plaingrad.frontend.control.joins import MOST_OPTIONS
from plaingrad.frontend.operations import container_methods, for_each, interop, object_keys, operators, subclasses
from plaingrad.frontend.reflection.plain_classes import is_default
from plaingrad.frontend.state.hints import Decision, Hint, escapes
from plaingrad.frontend.state.session import Attempt, Split, hint_here, narrowed, new_box, resolve, session
from plaingrad.frontend.structures import dynamic_lists, item_references, layouts, mixed_numbers
from plaingrad.frontend.structures.dynamic_lists import Rows
from plaingrad.frontend.values.addresses import Identity
from plaingrad.frontend.values.callables import StagedCallable
from plaingrad.frontend.values.objects import Deferred, MutableObject, Range, Value, Variant
from plaingrad.frontend.values.queries import (
    class_name,
    class_of,
    contents,
    is_foreign,
    is_number,
    same,
)
from plaingrad.ir import INDEX
from plaingrad.primitives.checks import CheckIndex
from plaingrad.primitives.indexing import read_item
from plaingrad.primitives.promotion import convert
from plaingrad.staging.errors import NeedsValue, Unsupported
from plaingrad.staging.staged import Array, Int, Scalar, lift, size_of

MOST_KEYS = 64  # A runtime key is compared with at most this many.
MOST_FILLINGS = 3
ABSENT: Hashable = object()
NEW_KEY = "a key that is a runtime value is added to it"

# The `keys`, `values` and `items` of a dict are deferred calls, which read the dict whenever they are used.
VIEWS = {name: operator.methodcaller(name) for name in ("keys", "values", "items")}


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
        return object_keys.by_identity(value)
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


def store(box: MutableObject, new: Any, moves: bool = True) -> None:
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
    if not isinstance(items, Rows) and not (are_numbers(items) and items):
        causes = frozenset(session().hints.to_know(lift(index).atom))
        if not is_long_and_uniform(collection):
            session().hints.learn(causes)
        if 0 < len(items) <= MOST_OPTIONS and not any(isinstance(item, Variant) for item in items):
            return Variant(cast(Scalar, position), dict(enumerate(items)), True) if len(items) > 1 else items[0]
    table = _rows(items, box, causes)
    if box and table.layout.is_mutable and item_references.are_wanted(box) and table.layout.allows_references:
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
    return len(items := contents(sequence)) > loops.SHORT and _is_uniform(items)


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
    return are_numbers(items) or len({tuple(x.dtype for x in each.leaves) for each in layouts.layouts_of(items)}) == 1


def are_numbers(items: Sequence[Value]) -> bool:
    return all(mixed_numbers.type_of(item) or mixed_numbers.is_mixed(item) for item in map(narrowed, items))


def has_few_letters(text: str) -> bool:
    """Whether a long string, such as a DNA sequence, is better indexed at run time than unrolled over."""
    return len(text) > loops.SHORT and len(set(text)) <= MOST_OPTIONS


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
        store(collection, for_each.collect(value).load())
    elif isinstance(index, slice) and index.step is None and not is_fixed(items, index):
        prelude.run(prelude.methods.splice, collection, index.start, index.stop, value)
    elif isinstance(index, slice) or (not isinstance(index, Scalar) and isinstance(items, list)):
        new = list(static_items(collection))
        replacement = for_each.to_list(value) if isinstance(index, slice) else value
        interop.run(operator.setitem, new, interop.constant(index), replacement)
        store(collection, new)
    else:
        position = _position(index, length(collection))
        if isinstance(collection, item_references.Reference) and isinstance(items, Rows):
            return collection.set_item(position, value)
        if isinstance(items, Rows) and item_references.is_there(collection, position, value):
            return None
        if isinstance(items, list) and not are_numbers([*items, value]):
            session().hints.learn(session().hints.to_know(lift(index).atom))
        is_static_list = isinstance(items, list) and items
        table = dynamic_lists.rows_for(items, value, collection) if is_static_list else _rows(items, collection)
        store(collection, table.replaced(position, value, collection))


def _set_entry(box: MutableObject, key: Hashable, value: Value) -> None:
    if key is not ABSENT:
        return store(box, {**box.load(), key: value}, moves=False)
    if not box.load():
        session().hints.learn(escapes(box), NEW_KEY)
    exceptions.throw_retry(escapes(box), NEW_KEY)


def is_fixed(items: Any, index: Value) -> bool:
    return not isinstance(items, Rows) and _can_be_static(index)


def delete_item(collection: Value, index: Value) -> None:
    if not (isinstance(collection, MutableObject) and collection.kind in (list, dict)) or class_of(collection) is tuple:
        raise Unsupported("an item of a Python object is deleted")
    if isinstance(index, slice) and index.step is None and collection.kind is list:
        set_item(collection, index, ())
    elif isinstance(index, slice):
        new = static_items(collection)
        interop.run(operator.delitem, new, interop.constant(index))
        store(collection, new)
    else:
        container_methods.call_plain_method(collection, "pop", (index,), {})


def static_items(sequence: Value) -> list[Value]:
    items = contents(sequence)
    return items.static_items() if isinstance(items, Rows) else list(items)


def view_of(entries: MutableObject, name: str) -> Deferred:
    empty: dict[Any, Any] = OrderedDict() if class_of(entries) is OrderedDict else {}
    return Deferred(type(VIEWS[name](empty)), VIEWS[name], (entries,))


def is_view(value: Value) -> TypeGuard[Deferred]:
    return isinstance(value, Deferred) and value.function in VIEWS.values()


def is_keys(value: Value) -> TypeGuard[Deferred]:
    return isinstance(value, Deferred) and value.function is VIEWS["keys"]


def view_items(view: Deferred) -> tuple[Value, ...]:
    """Those that it shows now."""
    return tuple(view.function(dict_of(view).load()))


def dict_of(view: Deferred) -> MutableObject:
    return cast(MutableObject, resolve(view.args[0]))
