"""The builtins that make and advance iterators: `zip`, `enumerate`, `reversed`, `iter` and `next`."""

from __future__ import annotations

import functools
from typing import cast

from plaingrad.frontend import prelude
from plaingrad.frontend.control import branches, exceptions
from plaingrad.frontend.operations import for_each, operators
from plaingrad.frontend.operations.for_each import Body, Items, Iterator, as_items, collect, each, python_int, with_exit
from plaingrad.frontend.operations.special_methods import special_method
from plaingrad.frontend.state.hints import Decision
from plaingrad.frontend.state.owners import Exit
from plaingrad.frontend.state.session import (
    evaluator,
    hint_here,
    hinted_here,
    leave_to_python,
    new_box,
    resolve,
    session,
)
from plaingrad.frontend.structures.dynamic_lists import Rows
from plaingrad.frontend.structures.layouts import Table
from plaingrad.frontend.values.objects import DEAD, ContainerKind, MutableObject, Value
from plaingrad.frontend.values.queries import class_name, is_number, same
from plaingrad.primitives.elementwise import add, subtract
from plaingrad.primitives.ufuncs import minimum
from plaingrad.staging.errors import Unsupported
from plaingrad.staging.places import Place
from plaingrad.staging.staged import Int


def _fail_strict_zip() -> None:
    """Python raises only after the items that all have. So it takes over if that ever happens, where it can."""
    if not session().has_sites and not hinted_here(Decision.EXIT):
        exceptions.throw_retry([hint_here(Decision.EXIT)], "the arguments of zip differ in length")
    leave_to_python(None)
    exceptions.throw_now(ValueError("zip() arguments have different lengths"))


def make_zip(*iterables: Value, strict: Value = False) -> Value:
    sources = [resolve(iterable) for iterable in iterables]
    found = [as_items(source) for source in sources]
    if found.count(None) > 1 and not strict:
        return _zip_by_hand(sources, found)
    if strict:
        found = [items or as_items(collect(source)) for items, source in zip(found, sources)]
    known = [items for items in found if items is not None]
    lengths = [items.length for items in known if items.length is not None]
    for other in lengths[1:] if strict else ():
        branches.branch(operators.binary("ne", lengths[0], other), _fail_strict_zip)
    length = functools.reduce(lambda a, b: python_int(minimum(a, b)), lengths) if lengths else None if sources else 0
    if None not in found:
        unrolled = any(items.unrolled for items in known)
        return Iterator(zip, Items(length, lambda i: tuple(items.item(i) for items in known), unrolled))

    def run(body: Body) -> None:
        count = Place(0)

        def iteration(item: Value, done: Exit) -> None:
            i = count.value
            if length is not None:
                branches.branch(operators.binary("ge", i, length), lambda: branches.leave(done))
            count.store(python_int(add(i, 1)))
            body(tuple(item if items is None else items.item(i) for items in found))

        with_exit(lambda done: each(sources[found.index(None)], lambda item: iteration(item, done)))

    return Iterator(zip, run=run)


def _zip_by_hand(sources: list[Value], found: list[Items | None]) -> Value:
    """Only one iterable can stage the loop. The others are advanced inside it."""
    iterators = [Iterator(zip, items) if items else evaluator().call(iter, (s,)) for s, items in zip(sources, found)]
    for iterator in iterators[1:]:
        if isinstance(iterator, Iterator) and iterator.run is not None and not iterator.resumes:
            session().hints.learn([iterator.remedy])
            raise Unsupported("several generators are zipped")
    return prelude.run(prelude.iterators.zipped, *iterators)


def transposed(table: Value) -> Value:
    """`zip(*table)`. The rows may be many, or of a runtime number, if they are alike."""
    table = collect(table) if isinstance(table, Iterator) else table
    if isinstance(table, MutableObject) and isinstance(items := table.load(), Rows):
        if items.layout.tree.kind in (tuple, list, Table) and (columns := items.transposed()) is not None:
            fields = [new_box(list, column.copied(table), ContainerKind(tuple)) for column in columns]
            return branches.choose(operators.truth(items.length), lambda: tuple(fields), tuple)
    return make_zip(*for_each.to_list(table))


def make_count(start: Value = 0, step: Value = 1) -> Value:
    return Iterator(zip, Items(None, lambda i: operators.binary("add", start, operators.binary("mul", step, i))))


def make_enumerate(iterable: Value, start: Value = 0) -> Value:
    counts = Items(None, lambda i: i if same(start, 0) else operators.binary("add", start, i))
    return make_zip(Iterator(zip, counts), iterable)


def make_reversed(sequence: Value) -> Value:
    if (bound := special_method(resolve(sequence), "__reversed__")) is not None:
        return evaluator().call(bound)
    items = None if isinstance(resolve(sequence), Iterator) else as_items(resolve(sequence))
    if items is None:
        raise Unsupported("only sequences are reversed")
    count = cast(Int, items.length)
    backwards = Items(count, lambda i: items.item(python_int(subtract(subtract(count, 1), i))), items.unrolled)
    return Iterator(reversed, backwards)


def make_iter(iterable: Value) -> Value:
    iterable = resolve(iterable)
    if isinstance(iterable, Iterator):
        return iterable
    if (bound := special_method(iterable, "__iter__")) is not None:
        return evaluator().call(bound)
    if is_number(iterable) or iterable is None:
        exceptions.throw_now(TypeError(f"{class_name(iterable)!r} object is not iterable"))
    if (items := as_items(iterable)) is None:
        raise Unsupported("it takes an iterator over a Python object")
    return Iterator(type(iter(())), items)


def take_next(iterator: Value, default: Value = DEAD) -> Value:
    iterator = resolve(iterator)
    if special_method(iterator, "__next__") is not None:
        return prelude.run(prelude.iterators.next_of, iterator, *[default] * (default is not DEAD))
    if not isinstance(iterator, Iterator):
        raise Unsupported("it advances a Python iterator")

    def exhausted() -> Value:
        return exceptions.throw_now(StopIteration()) if default is DEAD else default

    if (items := iterator.items) is not None:
        position = cast(Int, resolve(iterator.position.value))

        def advance() -> Value:
            iterator.position.store(python_int(add(position, 1)))
            return items.item(position)

        has_more = items.length is None or operators.binary("lt", position, items.length)
        return branches.choose(has_more, advance, exhausted)
    result = Place(DEAD)

    def search(done: Exit) -> None:
        def first(item: Value) -> None:
            result.store(item)
            branches.leave(done)

        each(iterator, first)
        result.store(exhausted())

    with_exit(search)
    return cast(Value, result.value)
