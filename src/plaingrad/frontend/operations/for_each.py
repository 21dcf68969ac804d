"""Internal iteration: an iterable is handed the body and stages the loop around it, which fuses generators.

before:  for y in (f(x) for x in xs): body(y)
after:   for i in range(len(xs)): body(f(xs[i]))
"""

from __future__ import annotations

import enum
import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from types import GeneratorType
from typing import cast

import numpy as np

from plaingrad.frontend import prelude
from plaingrad.frontend.capture.captures import adopt
from plaingrad.frontend.control import branches, exceptions, loops
from plaingrad.frontend.control.backtracking import attempt
from plaingrad.frontend.fallback import scripts
from plaingrad.frontend.fallback.scripts import Script
from plaingrad.frontend.operations import container_methods, containers, interop, operators, subclasses
from plaingrad.frontend.operations.special_methods import special_method
from plaingrad.frontend.runtime.sites import Changes
from plaingrad.frontend.state.hints import Hint
from plaingrad.frontend.state.owners import Exit, ExitKind
from plaingrad.frontend.state.session import evaluator, narrowed, new_box, resolve, session
from plaingrad.frontend.structures.dynamic_lists import Rows
from plaingrad.frontend.values.callables import takes_staged_values
from plaingrad.frontend.values.objects import EXTERNAL, Deferred, Lazy, MutableObject, Poison, PyObject, Range, Value
from plaingrad.frontend.values.queries import class_name, class_of, is_static, same
from plaingrad.ir import INDEX, at, cursor
from plaingrad.ir.graph import clock
from plaingrad.primitives.checks import check
from plaingrad.primitives.elementwise import add, less, multiply, not_equal, subtract, where
from plaingrad.primitives.promotion import convert
from plaingrad.primitives.ufuncs import floor_divide, maximum
from plaingrad.staging.errors import Unsupported
from plaingrad.staging.places import Place
from plaingrad.staging.staged import Array, Int, Scalar, Staged, wrap_array

Body = Callable[[Value], object]

_OPAQUE = (PyObject, Deferred, MutableObject)
_BUSY = Poison("an iterator is used again after a loop has left it early", frozenset())


@dataclass(frozen=True)
class Items:
    """An iterable with random access. A `length` of None is endless. With `unrolled`, items differ in kind."""

    length: Int | None
    item: Callable[[Int], Value]
    unrolled: bool = False
    finish: Callable[[], None] = lambda: None  # What happens when the iterable finds that it has no more.


@dataclass(eq=False)
class Iterator(Lazy):
    """Either steps through `items`, or is a generator, which `run` stages around a body."""

    kind: type
    items: Items | None = None
    run: Callable[[Body], object] | None = None
    remedy: Hint | None = None  # The hint under which the generator would resume.
    resumes: bool = False  # Unless a generator does, it can be run only once.
    created_at: int = field(default_factory=clock.__next__)
    position: Place = field(default_factory=lambda: Place(0))

    def rest(self) -> Items | None:
        """The items that are left. Taking them uses the iterator up."""
        items, start = self.items, cast(Int, resolve(self.position.value))
        if items is None:
            return None
        self.position.store(_BUSY)
        if same(start, 0):
            return items
        length = None if items.length is None else python_int(subtract(items.length, start))
        return Items(length, lambda i: items.item(python_int(add(start, i))), items.unrolled)


def python_int(value: Staged) -> Int:
    return cast(Int, adopt(Scalar(value.atom, weak=True)))


def range_items(numbers: range | Range) -> Items:
    start, stop, step = numbers.start, numbers.stop, numbers.step

    def item(i: Int) -> Value:
        offset = i if same(step, 1) else python_int(multiply(step, i))
        return offset if same(start, 0) else python_int(add(start, offset))

    if isinstance(numbers, range):
        return Items(len(numbers), item)
    if isinstance(step, Staged):
        count = floor_divide(add(subtract(stop, start), add(step, where(less(0, step), -1, 1))), step)
    else:
        span = subtract(stop, start) if step > 0 else subtract(start, stop)
        count = span if abs(step) == 1 else floor_divide(add(span, abs(step) - 1), abs(step))
    return Items(python_int(maximum(count, 0)), item)


def make_range(*args: Value) -> Value:
    bounds = [subclasses.as_index(resolve(arg)) for arg in args]
    if not any(isinstance(bound, Scalar | Array) for bound in bounds):
        return interop.run(range, *map(interop.export, bounds))
    given = map(interop.export, bounds)  # `range` is tried on examples, for its errors.
    interop.run(range, *[np.ones((2,) * x.ndim, x.dtype)[()] if isinstance(x, Staged) else x for x in given])
    ints = [python_int(convert(cast(Int, bound), INDEX)) for bound in bounds]
    start, stop, step = (0, *ints, 1) if len(ints) == 1 else (*ints, 1)[:3]
    nonzero = interop.run(lambda: check(step, not_equal(step, 0), ValueError, "range() arg 3 must not be zero"))
    return Range(start, stop, cast(Int, nonzero))


def as_items(value: Value) -> Items | None:
    """Random access to an iterable, if it has that."""
    match value:
        case range() | Range():
            return range_items(value)
        case Iterator():
            return value.rest()
        case Array():
            return Items(cast(Int, operators.length(value)), functools.partial(operators.get_item, value))
        case MutableObject() if value.kind is list:
            items = value.load()
            count = containers.length(value)
            long = isinstance(items, Rows) or containers.is_long_and_uniform(value)
            item = functools.partial(_item_of_unchanged, value, count)
            return Items(count, item, not long, lambda: _require_length(value, count))
        case MutableObject() if value.kind in (dict, set):
            is_in_order = value.kind is dict or value.created_at == EXTERNAL
            return _entries(value, lambda: tuple(value.load() if is_in_order else set(value.load())))
        case Deferred() if containers.is_view(value):
            return _entries(containers.dict_of(value), functools.partial(containers.view_items, value))
        case tuple():
            long = containers.is_long_and_uniform(value)
            return Items(len(value), functools.partial(operators.get_item, value), not long)
        case str() if containers.has_few_letters(value):
            return Items(len(value), functools.partial(operators.get_item, value))
        case str() | bytes() | frozenset() | enum.EnumType():
            return as_items(interop.run(tuple, value))
    return None


def _entries(box: MutableObject, read: Callable[[], tuple[Value, ...]]) -> Items:
    """The items that `read` finds in a dict or a set, which may get new values meanwhile, but no new keys."""
    keys = list(box.load())

    def require_keys() -> None:
        if len(box.load()) != len(keys):
            exceptions.throw_now(RuntimeError(f"{box.kind.__name__} changed size during iteration"))
        if list(box.load()) != keys:
            raise Unsupported("the keys of a dict or a set are replaced while it is iterated")

    def item(index: Value) -> Value:
        require_keys()
        return operators.get_item(read(), index)

    return Items(len(keys), item, not containers.is_long_and_uniform(read()), require_keys)


def _item_of_unchanged(box: MutableObject, count: Value, index: Value) -> Value:
    """An item of a list that is being iterated, and so must keep its length."""
    _require_length(box, count)
    return operators.get_item(box, index)


def _require_length(box: MutableObject, count: Value) -> None:
    if not same(containers.length(box), count):
        raise Unsupported("a list changes its length while it is iterated")


def each(iterable: Value, body: Body, unroll_up_to: int = 1) -> None:
    """Stage `body` for every item."""
    attempt(lambda: _each(resolve(iterable), body, unroll_up_to))


def _each(iterable: Value, body: Body, unroll_up_to: int) -> None:
    if (items := as_items(iterable)) is not None:
        limit = items.length if items.unrolled and isinstance(items.length, int) else unroll_up_to
        loops.counted(items.length, lambda i: body(items.item(i)), limit)
        items.finish()
        if isinstance(iterable, Iterator) and iterable.items is not None:
            iterable.position.store(iterable.items.length)
    elif isinstance(iterable, Iterator):
        _run_generator(iterable, body)
    elif (bound := special_method(iterable, "__iter__")) is not None:
        iterator = resolve(evaluator().call(bound))
        by_hand = special_method(iterator, "__next__") is not None
        each(prelude.run(prelude.iterators.advanced, iterator) if by_hand else iterator, body, unroll_up_to)
    elif special_method(iterable, "__getitem__") is not None:
        each(prelude.run(prelude.iterators.indexed, iterable), body)
    elif isinstance(iterable, _OPAQUE) or (is_static(iterable) and hasattr(iterable, "__iter__")):
        _each_in_python(iterable, body)
    else:
        exceptions.throw_now(TypeError(f"{class_name(iterable)!r} object is not iterable"))


def _run_generator(generator: Iterator, body: Body) -> None:
    assert generator.run is not None
    if resolve(generator.position.value) != 0:
        return
    stack, location = session().stack, cursor.location
    consumer = {name: getattr(stack, name) for name in ("calls", "node", "catching", "activations")}

    def on_yield(item: Value) -> None:
        with stack.using(**consumer), at(location):
            body(item)

    if not generator.resumes:
        generator.position.store(Poison(_BUSY.reason, frozenset([generator.remedy])))
    generator.run(on_yield)
    generator.position.store(0 if generator.resumes else 1)


def _each_in_python(iterable: Value, body: Body) -> None:
    reason = "it iterates over a Python object"
    changes = _changes_by_iterating(iterable)
    iterator = scripts.execute(Script("(x for x in {})", (iterable,), gives=GeneratorType, changes=changes), reason)

    def iteration(_: Int, done: Exit) -> None:
        item = scripts.execute(Script("next(zip({}), None)", (iterator,), only_reads=True, changes=changes), reason)
        branches.branch(operators.identical(item, None), lambda: branches.leave(done))
        body(operators.get_item(narrowed(item, lambda option: option is not None), 0))

    with_exit(lambda done: loops.counted(None, lambda i: iteration(i, done)))


def _changes_by_iterating(iterable: Value) -> Changes:
    is_collection = class_of(iterable) in (list, tuple, dict, set, str, range, np.ndarray)
    return Changes.NEW_OBJECTS if is_collection else Changes.ANYTHING


def with_exit(action: Callable[[Exit], object]) -> None:
    """Stage `action`, which may leave through the exit that it is given."""
    state = session()
    with state.stack.using(depth=state.stack.depth + 1):
        done = Exit(ExitKind.BREAK, state.stack.depth)
        branches.until(done, lambda: action(done))


def collect(iterable: Value) -> MutableObject:
    """A new list of the items."""
    iterable = resolve(iterable)
    if isinstance(iterable, MutableObject) and iterable.kind is list:
        items = iterable.load()
        return new_box(list, items.copied(iterable) if isinstance(items, Rows) else items)
    if isinstance(iterable, Array) and iterable.ndim == 1 and not is_short(iterable.shape[0]):
        return new_box(list, Rows.of_numbers(wrap_array(iterable.atom)))
    box = new_box(list, [])
    each(iterable, lambda item: container_methods.call_method(box, "append", (item,), {}), loops.SHORT)
    return box


@takes_staged_values
def as_sequence(iterable: Value) -> Value:
    """Something that has a length and can be indexed, with the same items."""
    iterable = resolve(iterable)
    if isinstance(iterable, range | Range | Array | tuple) or class_of(iterable) is list:
        return iterable
    if isinstance(iterable, Iterator) and (iterable.items is None or iterable.items.length is None):
        raise Unsupported("a generator that is advanced by `next` loops over another")
    return collect(iterable)


def is_short(length: Value) -> bool:
    return isinstance(length, int) and length <= loops.SHORT


def to_list(iterable: Value) -> list[Value]:
    """The items, of which there must be a static number."""
    iterable = resolve(iterable)
    if isinstance(iterable, PyObject):
        return to_list(_as_tuple(iterable))
    if isinstance(iterable, Iterator) or (items := as_items(iterable)) is None or items.length is None:
        return containers.static_items(collect(iterable))
    return [items.item(i) for i in range(interop.constant(items.length))]


def _as_tuple(iterable: PyObject) -> Value:
    script = Script("tuple({})", (iterable,), only_reads=True, changes=_changes_by_iterating(iterable))
    if isinstance(items := scripts.execute(script, "it unpacks a Python object"), PyObject):
        raise Unsupported("a long Python sequence is unpacked")
    return items


def _unpack_starred(box: MutableObject, before: int, after: int) -> list[Value]:
    short = operators.binary("lt", containers.length(box), before + after)
    error = ValueError(f"not enough values to unpack (expected at least {before + after})")
    exceptions.throw_if(short, error)
    parts = [*range(before), slice(before, -after or None), *range(-after, 0)]
    return [operators.get_item(box, part) for part in parts]


def unpack(iterable: Value, count: int, star: int | None) -> Sequence[Value]:
    """The values for `count` targets, of which number `star` takes a list of what is left over."""
    if isinstance(iterable, PyObject):
        iterable = _as_tuple(iterable)
    is_sequence = isinstance(iterable, Array | MutableObject)
    items = as_items(iterable) if is_sequence and star is None else None
    if items is not None and isinstance(items.length, Scalar):
        wrong = operators.binary("ne", items.length, count)
        error = ValueError(f"wrong number of values to unpack (expected {count})")
        exceptions.throw_if(wrong, error)
        return [items.item(i) for i in range(count)]
    if star is not None and is_sequence and isinstance(operators.length(iterable), Scalar):
        return _unpack_starred(collect(iterable), star, count - star - 1)
    values = to_list(iterable)
    if len(values) < count - (star is not None):
        exceptions.throw_now(ValueError(f"not enough values to unpack (expected {count}, got {len(values)})"))
    if star is None:
        if len(values) > count:
            exceptions.throw_now(ValueError(f"too many values to unpack (expected {count})"))
        return values
    end = len(values) - (count - star - 1)
    return [*values[:star], new_box(list, values[star:end]), *values[end:]]
