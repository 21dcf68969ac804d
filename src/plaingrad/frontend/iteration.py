"""Iteration, turned inside out: an iterable is handed the body, and stages the loop around it."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from types import GeneratorType

import numpy as np

from plaingrad.frontend import (
    attributes,
    calls,
    containers,
    exceptions,
    fallback,
    loops,
    natives,
    operations,
    paths,
    prelude,
)
from plaingrad.frontend.attempts import attempt, new_box
from plaingrad.frontend.fallback import Script
from plaingrad.frontend.layouts import Table
from plaingrad.frontend.rows import Rows
from plaingrad.frontend.session import Exit, Hint, narrowed, resolve, session
from plaingrad.frontend.templates import same
from plaingrad.frontend.values import (
    DEAD,
    Box,
    Deferred,
    Flavour,
    Lazy,
    Lost,
    PyObject,
    Range,
    class_of,
    is_static,
)
from plaingrad.ir import INDEX, at, cursor
from plaingrad.ir.graph import clock
from plaingrad.primitives.checks import check
from plaingrad.primitives.elementwise import add, less, multiply, not_equal, subtract, where
from plaingrad.primitives.errors import Unsupported
from plaingrad.primitives.places import Place
from plaingrad.primitives.promotion import convert
from plaingrad.primitives.staged import Array, Scalar, Staged, Value, wrap
from plaingrad.primitives.ufuncs import floor_divide, maximum, minimum

Body = Callable[[Value], object]

SHORT = 16  # A comprehension or a builtin over at most this many items is unrolled.
_BUSY = Lost("an iterator is used again after a loop has left it early", frozenset())


@dataclass(frozen=True)
class Items:
    """An iterable with random access. A `length` of None is endless. With `unrolled`, items differ in kind."""

    length: Value
    item: Callable[[Value], Value]
    unrolled: bool = False


class Iterator(Lazy):
    """Either steps through `items`, or is a generator, which `run` stages around a body.

    Unless a generator `resumes`, it can be run only once. The `remedy` is the hint under which it would resume.
    """

    def __init__(
        self,
        kind: type,
        items: Items | None = None,
        run: Callable[[Body], object] | None = None,
        remedy: Hint | None = None,
        resumes: bool = False,
    ) -> None:
        self.kind, self.items, self.run, self.remedy, self.resumes = kind, items, run, remedy, resumes
        self.born = next(clock)
        self.position = Place(0)

    def rest(self) -> Items | None:
        """The items that are left. Taking them uses the iterator up."""
        items, start = self.items, resolve(self.position.value)
        if items is None:
            return None
        self.position.store(_BUSY)
        if same(start, 0):
            return items
        length = None if items.length is None else _int(subtract(items.length, start))
        return Items(length, lambda i: items.item(_int(add(start, i))), items.unrolled)


def _int(value: Value) -> Value:
    return natives.adopt(Scalar(value.atom, weak=True))


def range_items(numbers: range | Range) -> Items:
    start, stop, step = numbers.start, numbers.stop, numbers.step

    def item(i: Value) -> Value:
        offset = i if same(step, 1) else _int(multiply(step, i))
        return offset if same(start, 0) else _int(add(start, offset))

    if isinstance(numbers, range):
        return Items(len(numbers), item)
    if isinstance(step, Scalar):
        count = floor_divide(add(subtract(stop, start), add(step, where(less(0, step), -1, 1))), step)
    else:
        span = subtract(stop, start) if step > 0 else subtract(start, stop)
        count = span if abs(step) == 1 else floor_divide(add(span, abs(step) - 1), abs(step))
    return Items(_int(maximum(count, 0)), item)


def make_range(*args: Value) -> Value:
    bounds = [resolve(arg) for arg in args]
    if not any(isinstance(bound, Scalar | Array) for bound in bounds):
        return natives.run(range, *map(natives.export, bounds))
    examples = [
        np.ones((2,) * x.ndim, x.dtype)[()] if isinstance(x, Staged) else x for x in map(natives.export, bounds)
    ]
    natives.run(range, *examples)  # For its errors.
    ints = [_int(convert(bound, INDEX)) for bound in bounds]
    start, stop, step = (0, *ints, 1) if len(ints) == 1 else (*ints, 1)[:3]
    return Range(
        start, stop, natives.run(lambda: check(step, not_equal(step, 0), ValueError, "range() arg 3 must not be zero"))
    )


def as_items(value: Value) -> Items | None:
    """Random access to an iterable, if it has that."""
    match value:
        case range() | Range():
            return range_items(value)
        case Iterator():
            return value.rest()
        case Array():
            return Items(operations.length(value), functools.partial(operations.get_item, value))
        case Box() if value.kind is list:
            items = value.load()
            count = containers.length(value)
            long = isinstance(items, Rows) or containers.is_long_and_uniform(value)
            return Items(count, functools.partial(_item_of_unchanged, value, count), not long)
        case Box() if value.kind in (dict, set):
            return as_items(tuple(value.load() if value.kind is dict else set(value.load())))
        case tuple():
            return Items(
                len(value), functools.partial(operations.get_item, value), not containers.is_long_and_uniform(value)
            )
        case str() | bytes() | frozenset() | type():
            return as_items(natives.run(tuple, value))
    return None


def _item_of_unchanged(box: Box, count: Value, index: Value) -> Value:
    """An item of a list that is being iterated, and so must keep its length."""
    _require_length(box, count)
    return operations.get_item(box, index)


def _require_length(box: Box, count: Value) -> None:
    if not same(containers.length(box), count):
        raise Unsupported("a list changes its length while it is iterated")


def each(iterable: Value, body: Body, unroll_up_to: int = 1) -> None:
    """Stage `body` for every item."""
    attempt(lambda: _each(resolve(iterable), body, unroll_up_to))


def _each(iterable: Value, body: Body, unroll_up_to: int) -> None:
    if (items := as_items(iterable)) is not None:
        limit = items.length if items.unrolled and isinstance(items.length, int) else unroll_up_to
        loops.counted(items.length, lambda i: body(items.item(i)), limit)
        if isinstance(iterable, Box) and iterable.kind is list:
            _require_length(iterable, items.length)
        if isinstance(iterable, Iterator) and iterable.items is not None:
            iterable.position.store(iterable.items.length)
    elif isinstance(iterable, Iterator):
        _run_generator(iterable, body)
    elif (bound := attributes.special_method(iterable, "__iter__")) is not None:
        iterator = resolve(calls.call(bound))
        by_hand = attributes.special_method(iterator, "__next__") is not None
        each(prelude.run(prelude.iterators.advanced, iterator) if by_hand else iterator, body, unroll_up_to)
    elif attributes.special_method(iterable, "__getitem__") is not None:
        each(prelude.run(prelude.iterators.indexed, iterable), body)
    elif isinstance(iterable, PyObject | Deferred | Box) or (is_static(iterable) and hasattr(iterable, "__iter__")):
        _each_in_python(iterable, body)
    else:
        exceptions.throw_now(TypeError(f"{getattr(class_of(iterable), '__name__', '')!r} object is not iterable"))


def _run_generator(generator: Iterator, body: Body) -> None:
    assert generator.run is not None
    if resolve(generator.position.value) != 0:
        return
    state, location = session(), cursor.location
    consumer = {
        "calls": state.calls,
        "node": state.node,
        "catching": state.catching,
        "activations": list(state.activations),
    }

    def on_yield(item: Value) -> None:
        with state.using(**consumer), at(location):
            body(item)

    if not generator.resumes:
        generator.position.store(Lost(_BUSY.reason, frozenset([generator.remedy])))
    generator.run(on_yield)
    generator.position.store(0 if generator.resumes else 1)


def _each_in_python(iterable: Value, body: Body) -> None:
    reason = "it iterates over a Python object"
    reads = class_of(iterable) in (list, tuple, dict, set, str, range, np.ndarray)
    iterator = fallback.execute(Script("(x for x in {})", (iterable,), gives=GeneratorType, repeatable=reads), reason)

    def trip(_: Value, done: Exit) -> None:
        item = fallback.execute(Script("next(zip({}), None)", (iterator,), only_reads=True, repeatable=reads), reason)
        paths.branch(operations.identical(item, None), lambda: paths.leave(done), lambda: None)
        body(operations.get_item(narrowed(item, lambda option: option is not None), 0))

    with_exit(lambda done: loops.counted(None, lambda i: trip(i, done)))


def with_exit(action: Callable[[Exit], object]) -> None:
    """Stage `action`, which may leave through the exit that it is given."""
    state = session()
    with state.using(depth=state.depth + 1):
        done = Exit("break", state.depth)
        paths.until(done, lambda: action(done))


def collect(iterable: Value) -> Box:
    """A new list of the items."""
    iterable = resolve(iterable)
    if isinstance(iterable, Box) and iterable.kind is list:
        items = iterable.load()
        return new_box(list, items.copied(iterable) if isinstance(items, Rows) else items)
    if isinstance(iterable, Array) and iterable.ndim == 1 and not _is_short(iterable.shape[0]):
        return new_box(list, Rows.of_numbers(wrap(iterable.atom)))
    box = new_box(list, [])
    each(iterable, lambda item: containers.call_method(box, "append", (item,), {}), SHORT)
    return box


def as_sequence(iterable: Value) -> Value:
    """Something that has a length and can be indexed, with the same items."""
    iterable = resolve(iterable)
    if isinstance(iterable, range | Range | Array | tuple) or class_of(iterable) is list:
        return iterable
    if isinstance(iterable, Iterator) and (iterable.items is None or iterable.items.length is None):
        raise Unsupported("a generator that is advanced by `next` loops over another")
    return collect(iterable)


as_sequence.takes_staged_values = True  # type: ignore[attr-defined]


def _is_short(length: Value) -> bool:
    return isinstance(length, int) and length <= SHORT


def to_list(iterable: Value) -> list[Value]:
    """The items, of which there must be a static number."""
    iterable = resolve(iterable)
    if isinstance(iterable, PyObject):
        return to_list(_as_tuple(iterable))
    if isinstance(iterable, Iterator) or (items := as_items(iterable)) is None or items.length is None:
        return containers.static_items(collect(iterable))
    return [items.item(i) for i in range(natives.constant(items.length))]


def _as_tuple(iterable: PyObject) -> Value:
    script = Script("tuple({})", (iterable,), only_reads=True, repeatable=iterable.kind in (list, np.ndarray, str))
    if isinstance(items := fallback.execute(script, "it unpacks a Python object"), PyObject):
        raise Unsupported("a long Python sequence is unpacked")
    return items


def unpack(iterable: Value, count: int, star: int | None) -> Sequence[Value]:
    """The values for `count` targets, of which number `star` takes a list of what is left over."""
    if isinstance(iterable, PyObject):
        iterable = _as_tuple(iterable)
    items = as_items(iterable) if isinstance(iterable, Array | Box) and star is None else None
    if items is not None and isinstance(items.length, Scalar):
        wrong = operations.binary("ne", items.length, count)
        error = ValueError(f"wrong number of values to unpack (expected {count})")
        paths.branch(wrong, lambda: exceptions.throw_now(error), lambda: None)
        return [items.item(i) for i in range(count)]
    values = to_list(iterable)
    if len(values) < count - (star is not None):
        exceptions.throw_now(ValueError(f"not enough values to unpack (expected {count}, got {len(values)})"))
    if star is None:
        if len(values) > count:
            exceptions.throw_now(ValueError(f"too many values to unpack (expected {count})"))
        return values
    end = len(values) - (count - star - 1)
    return [*values[:star], new_box(list, values[star:end]), *values[end:]]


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
        error = ValueError("zip() arguments have different lengths")
        paths.branch(operations.binary("ne", lengths[0], other), lambda e=error: exceptions.throw_now(e), lambda: None)  # type: ignore[misc]
    length = functools.reduce(lambda a, b: _int(minimum(a, b)), lengths) if lengths else None if sources else 0
    if None not in found:
        return Iterator(
            zip, Items(length, lambda i: tuple(items.item(i) for items in known), any(k.unrolled for k in known))
        )

    def run(body: Body) -> None:
        count = Place(0)

        def trip(item: Value, done: Exit) -> None:
            i = count.value
            if length is not None:
                paths.branch(operations.binary("ge", i, length), lambda: paths.leave(done), lambda: None)
            count.store(_int(add(i, 1)))
            body(tuple(item if items is None else items.item(i) for items in found))

        with_exit(lambda done: each(sources[found.index(None)], lambda item: trip(item, done)))

    return Iterator(zip, run=run)


def _zip_by_hand(sources: list[Value], found: list[Items | None]) -> Value:
    """Only one iterable can stage the loop. The others are advanced inside it."""
    iterators = [calls.call(iter, (s,)) if items is None else Iterator(zip, items) for s, items in zip(sources, found)]
    for iterator in iterators[1:]:
        if isinstance(iterator, Iterator) and iterator.run is not None and not iterator.resumes:
            session().learn([iterator.remedy])
            raise Unsupported("several generators are zipped")
    return prelude.run(prelude.iterators.zipped, *iterators)


def transposed(table: Value) -> Value:
    """`zip(*table)`. The rows may be many, or of a runtime number, if they are alike."""
    table = collect(table) if isinstance(table, Iterator) else table
    if (
        isinstance(table, Box)
        and isinstance(items := table.load(), Rows)
        and items.layout.tree.kind in (tuple, list, Table)
    ):
        if (columns := items.transposed()) is not None:
            fields = [new_box(list, column.copied(table), Flavour(tuple)) for column in columns]
            return paths.choose(operations.truth(items.length), lambda: tuple(fields), tuple)
    return make_zip(*to_list(table))


def make_count(start: Value = 0, step: Value = 1) -> Value:
    return Iterator(zip, Items(None, lambda i: operations.binary("add", start, operations.binary("mul", step, i))))


def make_enumerate(iterable: Value, start: Value = 0) -> Value:
    return make_zip(
        Iterator(zip, Items(None, lambda i: i if same(start, 0) else operations.binary("add", start, i))), iterable
    )


def make_reversed(sequence: Value) -> Value:
    items = None if isinstance(resolve(sequence), Iterator) else as_items(resolve(sequence))
    if items is None:
        raise Unsupported("only sequences are reversed")
    return Iterator(
        reversed,
        Items(items.length, lambda i: items.item(_int(subtract(subtract(items.length, 1), i))), items.unrolled),
    )


def make_iter(iterable: Value) -> Value:
    iterable = resolve(iterable)
    if isinstance(iterable, Iterator):
        return iterable
    if (bound := attributes.special_method(iterable, "__iter__")) is not None:
        return calls.call(bound)
    if (items := as_items(iterable)) is None:
        raise Unsupported("it takes an iterator over a Python object")
    return Iterator(type(iter(())), items)


def take_next(iterator: Value, default: Value = DEAD) -> Value:
    iterator = resolve(iterator)
    if attributes.special_method(iterator, "__next__") is not None:
        return prelude.run(prelude.iterators.next_of, iterator, *[default] * (default is not DEAD))
    if not isinstance(iterator, Iterator):
        raise Unsupported("it advances a Python iterator")

    def exhausted() -> Value:
        return exceptions.throw_now(StopIteration()) if default is DEAD else default

    if (items := iterator.items) is not None:
        position = resolve(iterator.position.value)

        def advance() -> Value:
            iterator.position.store(_int(add(position, 1)))
            return items.item(position)

        return paths.choose(items.length is None or operations.binary("lt", position, items.length), advance, exhausted)
    result = Place(DEAD)

    def search(done: Exit) -> None:
        def first(item: Value) -> None:
            result.store(item)
            paths.leave(done)

        each(iterator, first)
        result.store(exhausted())

    with_exit(search)
    return result.value
