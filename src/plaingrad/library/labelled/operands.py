"""Staged labelled values, and the questions about them that the guards put to the inspector on each call."""

from __future__ import annotations

import functools
import operator
import sys
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, TypeGuard, cast

import numpy as np

from plaingrad.backends.guard_program import Op
from plaingrad.frontend.capture import slices
from plaingrad.frontend.capture.adapters import Fetched
from plaingrad.frontend.capture.captures import captured
from plaingrad.frontend.capture.guards import Source
from plaingrad.frontend.operations import for_each, interop
from plaingrad.frontend.reflection import purity
from plaingrad.frontend.state.session import resolve, session
from plaingrad.frontend.structures.dynamic_lists import Rows
from plaingrad.frontend.syntax.source import is_library
from plaingrad.frontend.values.objects import EXTERNAL, ContainerKind, MutableObject, StandIn, Value
from plaingrad.frontend.values.queries import class_of, is_numeric, is_static, map_items, rebuilt
from plaingrad.ir import Atom, Const
from plaingrad.library.labelled import inspection
from plaingrad.library.labelled.answers import cached
from plaingrad.library.labelled.expressions import Apply, Argument, Invoke, Labelled, Numbers
from plaingrad.library.labelled.formats import FRAME, OTHER, Format, format_of
from plaingrad.library.labelled.templates import Schema, Template, pickled, template_of_key, try_to_take_apart
from plaingrad.staging.errors import Unsupported
from plaingrad.staging.places import Cell
from plaingrad.staging.staged import Array, Staged, lift, wrap_array


class Labels(Fetched):
    """A template that each call finds anew. Only its schema is fixed."""

    def __init__(self, source: Source, template: Template) -> None:
        self.source, self.template, self.schema = source, template, template.schema
        self.problem = None if self.schema.is_numeric else f"a {self.schema.cls.__name__} that is not all numbers"
        captured().origins[id(self)] = self, source


class Data(StandIn):
    """A Series, a DataArray or the like."""

    package = "pandas"
    parts: Any
    labels: Any

    def rebuild(self) -> Any:
        if self.labels is None:
            raise TypeError("labels do not outlast the call that was given them: pass the numbers, by .to_numpy()")
        return self.labels.build(map(np.array, self.parts) if self.labels.format.is_pandas else self.parts)

    @staticmethod
    def plain_form(*items: Value) -> Value:
        parts, labels = cast("tuple[tuple[Staged, ...], Labels]", items)
        if all(is_numeric(x) and lift(x).ndim == len(dims) for x, dims in zip(parts, labels.schema.dims)):
            return None
        if labels.schema.keys == (None,):
            return parts[0]
        call = Question()
        names = call.ask(inspection.value, Apply(_names, (call.argument(labels), labels.schema.keys)))
        return MutableObject(dict, dict(zip(interop.constant(names.value), parts)), frozenset([labels.source.path]))


def _names(table: Any, keys: tuple[Any, ...]) -> tuple[Any, ...]:
    return tuple(table.columns[list(keys)].tolist()) if hasattr(table, "columns") else keys


class Accessor(StandIn):
    """`owner.loc`, `owner.groupby(key)` or the like: calls that wait for the one that gives numbers."""

    package = "pandas"
    owner: Any
    steps: Any  # Each is an `Invoke`, and its operands after the first.

    def rebuild(self) -> Any:
        return replay(self.owner, self.steps)


def replay(owner: Any, steps: Sequence[Any]) -> Any:
    return functools.reduce(lambda x, step: step[0](x, *step[1:]), steps, owner)


class Inspected:
    """What one attempt at staging has had from the inspector."""

    def __init__(self) -> None:
        self.answers: dict[str, Any] = {}  # By path.
        self.labels: dict[Template, Labels] = {}
        self.known: dict[Atom, Labels] = {}  # The arrays that follow from labels alone.
        self.exposed: set[Cell] = set()  # The parts of which the program has a plain view.


def inspected() -> Inspected:
    return session().part(Inspected)


def is_data(value: Value) -> TypeGuard[MutableObject]:
    return isinstance(value, MutableObject) and value.kind is Data


def labels_in(box: MutableObject) -> Labels:
    return cast(Labels, resolve(box.load()["labels"]))


def schema_of(box: Value) -> Schema:
    return labels_in(cast(MutableObject, box)).schema


def format_in(value: Value) -> Format:
    return format_of(class_of(value)) if is_data(value) else OTHER


def parts_in(box: MutableObject) -> list[Array]:
    parts = [lift(resolve(part)) for part in cast("tuple[Value, ...]", resolve(box.load()["parts"]))]
    return [part if isinstance(part, Array) else wrap_array(part.atom) for part in parts]


def new_data(labels: Labels, parts: Sequence[Staged], origins: frozenset[Hashable]) -> MutableObject:
    return MutableObject(Data, {"parts": tuple(parts), "labels": labels}, origins, ContainerKind(labels.schema.cls))


def take(source: Source, value: Any) -> MutableObject | None:
    """The stand-in for an object from outside."""
    captures, found = captured(), try_to_take_apart(value)
    where = captures.guards.call(try_to_take_apart, source, label=source.label)
    captures.guards.require(captures.guards.item(where, 0, f"the form of {source.label}"), Op.EQUALS, found[0])
    if found[0] is None:
        return None
    items = [captures.guards.item(where, n, f"a part of {source.label}") for n in range(1, len(found))]
    parts = list(map(captures.take, items[1:], found[2:]))
    if not all(isinstance(part, Array) for part in parts):  # Python has to hold an array.
        return None
    box = new_data(_labels(items[0], found[1]), cast("list[Array]", parts), frozenset([source.path]))
    box.created_at, captures.boxes[box] = EXTERNAL, (source, box.value)
    return captures.remember(source, value, box)


def _labels(source: Source, template: Template) -> Labels:
    """Equal labels are one value, under a guard, so that a loop can carry them."""
    labels = inspected().labels.get(template) or inspected().labels.setdefault(template, Labels(source, template))
    if labels.source != source:
        captured().guards.require(source, Op.IS, labels.source)
    return labels


class Question:
    """Turns staged values into an expression for the inspector, and its answer into staged values."""

    def __init__(self, ignores_rows: bool = False) -> None:
        self.ignores_rows = ignores_rows  # Whether tables of pandas that have one index may have any.
        self.arguments: list[Labels] = []
        self.operands: list[Staged] = []  # What the `Numbers` stand for.
        self.owners: dict[int, MutableObject] = {}  # The box of each that is a part.
        self.boxes: list[MutableObject] = []

    def argument(self, labels: Labels) -> Argument:
        if labels.source.path not in captured().guards.sources or inspected().labels.get(labels.template) is not labels:
            raise Unsupported("labels from another call are used")
        self.arguments += [labels] * (labels not in self.arguments)
        return Argument(self.arguments.index(labels))

    def key(self, value: Value) -> Any:
        """The real value, for the library to look into."""
        return self._expression(value, self._real, lambda box, _: self._real)

    def data(self, value: Value, sees_nan: bool = False, keys: Sequence[int] = ()) -> Any:
        """The value without its numbers, but for the parts at the positions `keys`."""

        def of_part(box: MutableObject, n: int) -> Callable[[Any], Any]:
            shape = Apply(_shape, (self.argument(labels_in(box)), labels_in(box).schema.keys[n]))
            return self._real if n in keys else lambda part: self._numbers(part, shape, sees_nan, box)

        return self._expression(value, lambda x: self._numbers(x, None, sees_nan, None), of_part)

    def _expression(self, value: Value, leaf: Callable[[Any], Any], of_part: Callable[..., Any]) -> Any:
        inner = functools.partial(self._expression, leaf=leaf, of_part=of_part)
        if is_data(value := resolve(value)):
            self.boxes.append(value)
            parts = tuple(of_part(value, n)(part) for n, part in enumerate(parts_in(value)))
            return Labelled(self.argument(labels_in(value)), parts)
        if isinstance(value, MutableObject) and value.kind is Accessor:
            owner, steps = (resolve(value.load()[name]) for name in ("owner", "steps"))
            if cast(Any, steps)[0][1:] == ("coords",):  # They lead to no numbers.
                return Apply(replay, (self.data(owner), steps))
        if isinstance(value, MutableObject) and value.kind in (list, dict):
            if isinstance(held := value.load(), Rows):
                return Apply(np.ndarray.tolist, (leaf(lift(interop.export(value))),))
            return map_items(held, inner)
        if isinstance(value, for_each.Iterator):
            return list(map(inner, for_each.to_list(value)))
        if type(value) is tuple:
            return tuple(map(inner, value))
        if isinstance(value, slice):
            return slice(*map(self.key, (value.start, value.stop, value.step)))
        if is_numeric(value):
            return leaf(value)
        value = interop.constant(value)
        is_fixed = (
            purity.is_value(value) or value is None or value is ... or (isinstance(value, type) and is_library(value))
        )
        if not (is_static(value) and is_fixed) or (type(value) is str and value in ("now", "today")):
            raise Unsupported(f"a {type(value).__name__} is given to an operation on labelled data")
        return value

    def _real(self, value: Any) -> Any:
        if not isinstance(value, Staged):
            return value
        if (known := inspected().known.get(atom := value.atom)) is None and isinstance(atom, Const):
            return Apply(np.array, (atom.value,)) if isinstance(value, Array) else value.static()
        if known is None:
            source, now = slices.ahead_of_call(atom)
            known = _labels(captured().guards.call(template_of_key, source, label="a key"), template_of_key(now))
        array = Apply(np.array, (self.argument(known),))
        return array if isinstance(value, Array) else Apply(np.ndarray.item if value.weak else _scalar, (array,))

    def _numbers(self, value: Any, shape: Any, sees_nan: bool, owner: MutableObject | None) -> Numbers:
        self.operands.append(staged := lift(value))
        number = len(self.operands) - 1
        self.owners |= {} if owner is None else {number: owner}
        if not isinstance(staged, Array):
            return Numbers(number, staged.dtype, None, staged.weak, None if value is staged else value)
        holes = self._real(wrap_array(np.isnan(staged).atom)) if sees_nan and staged.dtype.kind in "fc" else None
        return Numbers(number, staged.dtype, self.key(staged.shape) if shape is None else shape, holes=holes)

    def ask(self, inspect: Callable[..., Any], *expressions: Any) -> Any:
        """The plan, with staged values in it. The guards fetch them, and test that the rest stays as it is."""
        if (captures := captured()).is_constant:
            raise Unsupported("labelled data is made inside a rule")
        guards, sources = captures.guards, [labels.source for labels in self.arguments]
        path = slices.stable_path((inspect, pickled(expressions), *(source.path for source in sources)))
        if path not in inspected().answers:
            if (xarray := sys.modules.get("xarray")) is not None:
                guards.require(
                    guards.call(_options, label="the options of xarray"), Op.EQUALS, dict(xarray.get_options())
                )
            answer = cached(inspect, expressions, self.ignores_rows)
            form, *leaves = answer(*(labels.template for labels in self.arguments))
            where = guards.call(answer, *sources, label="the labels", path=path)
            guards.require(guards.item(where, 0, "the way in which labels line up"), Op.EQUALS, form)
            items = (guards.item(where, n, "what follows from labels") for n in range(1, len(leaves) + 1))
            inspected().answers[path] = _staged(form, zip(items, leaves))
        if isinstance(plan := inspected().answers[path], Exception):
            raise plan if isinstance(plan, inspection.Raised) else Unsupported(str(plan))
        return plan


def _options() -> dict[str, Any]:
    return dict(sys.modules["xarray"].get_options())


def _shape(table: Any, key: Hashable) -> tuple[int, ...]:
    return cast(
        "tuple[int, ...]",
        (table if key is None else table.index if format_of(type(table)) is FRAME else table[key]).shape,
    )


_scalar = operator.itemgetter(())


def _staged(form: Any, leaves: Iterator[tuple[Source, Any]]) -> Any:
    captures = captured()
    if isinstance(form, inspection.Known):
        source, template = next(leaves)
        array = captures.take(captures.guards.attribute(source, "value", source.label), template.value)
        inspected().known[cast(Array, array).atom] = _labels(source, template)
        return inspection.Known(array)
    if type(form) is not list:
        return rebuilt(type(form), (_staged(node, leaves) for node in form)) if isinstance(form, tuple) else form
    source, leaf = next(leaves)
    if isinstance(leaf, inspection.Constant):
        held = captures.guards.item(source, 0, source.label)
        if type(leaf.value) is list:  # The program must not write to the list that the inspector remembers.
            captures.guards.require(held, Op.HAS_TYPE, list)
            return [
                captures.take(captures.guards.call(tuple, held, label=source.label), tuple(leaf.value), steady=True)
            ]
        return inspection.Constant(captures.take(held, leaf.value, steady=True))
    if isinstance(leaf, Template | Exception):
        return _labels(source, leaf) if isinstance(leaf, Template) else leaf
    return captures.take(source, leaf, steady=True)


def call_of(callee: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Apply:
    return Apply(Invoke(callee, tuple(kwargs)), (*args, *kwargs.values()))
