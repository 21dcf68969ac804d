"""The inspector: runs the library on position codes, and reads from the result what it has done with each number.

    codes = Series([0, 1, 2], labels).shift()      is [NaN, 0, 1]
    plan:  where([-1, 0, 1] < 0, nan, values[[-1, 0, 1]])

A second run, on samples, gives the labels and the dtypes. If those labels differ, they depend on the numbers.
In a plan, Python's numbers are constants of the graph, while arrays and NumPy's ints are inputs.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from plaingrad.frontend.syntax.source import package_of
from plaingrad.library.labelled.expressions import Evaluation
from plaingrad.library.labelled.formats import INDEX, PLAIN, format_of
from plaingrad.library.labelled.templates import Template, axes_of, labels_of, take_apart

Templates = Sequence[Template]
MOST_IN_WINDOWS = 1 << 26  # The number of windows times the width of the widest.


class Raised(Exception):
    """The library has refused the labels, and so would refuse them with any numbers."""


class Known(NamedTuple):
    """An array that follows from the labels alone."""

    array: Any  # A template, and in a staged plan an array.


class Constant(NamedTuple):
    """A number, a string or the like that follows from the labels alone, or a sequence of them."""

    value: Any


class View(NamedTuple):
    """Basic indexing, a transposition and broadcasting. In `key`, a tuple stands for a slice."""

    source: int
    key: tuple[Any, ...]
    order: tuple[int | None, ...]  # For each axis of the result, that of the indexed source.
    shape: tuple[Any, ...] | None  # If it is broadcast.

    def apply(self, array: Any) -> Any:
        if any(type(each) is not tuple or each for each in self.key):
            array = array[(*(slice(*each or [None]) if type(each) is tuple else each for each in self.key), ...)]
        if (order := [axis for axis in self.order if axis is not None]) != sorted(order):
            array = np.transpose(array, order)
        if None in self.order:
            array = array[tuple(None if axis is None else slice(None) for axis in self.order)]
        return array if self.shape is None else np.broadcast_to(array, self.shape)


class Gather(NamedTuple):
    sources: tuple[int, ...]
    positions: Any
    has_holes: bool


class Segments(NamedTuple):
    """The group of each element of the source, and that of each of the result, which is `fill` where it has none."""

    source: int
    members: Any
    size: Any
    positions: Any
    fill: Any


class Windows(NamedTuple):
    """Each element of the result comes from `counts` elements of the source, `step` apart."""

    source: int
    starts: Any
    counts: Any
    step: Any
    width: Any
    least: Any  # Fewer numbers give NaN.


class Result(NamedTuple):
    template: Any  # In a staged plan, its `Labels`.
    parts: tuple[Any, ...] = ()
    shared: tuple[int | None, ...] = ()  # For each part, the operand whose memory it has.


def _certain(run: Evaluation, call: Any, *errors: type[Exception]) -> Any:
    """The result of a call that raises these errors for its labels alone."""
    errors += AttributeError, LookupError
    try:
        return run(call)
    except errors as error:
        raise Raised(error) from None


def _outline(result: Any, run: Evaluation) -> tuple[Result, list[Any]]:
    is_object = package_of(type(result)) in ("pandas", "xarray", "datetime", "zoneinfo")
    if not (is_object or format_of(type(result)) is PLAIN) or hasattr(result, "__next__"):
        raise TypeError(f"it gives a {type(result).__name__}")
    _, template, *parts = take_apart(result)
    shared = [next((n for n, x in run.arrays.items() if np.may_share_memory(part, x)), None) for part in parts]
    return Result(template, (), tuple(shared)), parts


def outline(templates: Templates, call: Any) -> Result:
    """The labels and the dtypes of the result."""
    return _outline((run := Evaluation(templates))(call), run)[0]


def class_of(templates: Templates, call: Any) -> type:
    return type(_certain(Evaluation(templates), call))


def value(templates: Templates, call: Any) -> Result | Constant:
    """The result of a call that reads no numbers of the graph's."""
    result = _certain(run := Evaluation(templates), call, TypeError, ValueError)
    if isinstance(result, str | int | float | np.number | np.bool_ | np.dtype | tuple | list | None):
        return Constant(result)
    found, parts = _outline(result, run)
    return found._replace(parts=tuple(Known(Template(np.array(part, order="C"))) for part in parts))


def _compared(templates: Templates, call: Any, probe: Any, plan: Any) -> Result:
    """The result of `call`. `plan` is given each part's sample, and its codes in the result of `probe`."""
    typed = _certain(run := Evaluation(templates), call)
    (result, samples), coded = _outline(typed, run), (run := Evaluation(templates, is_coded=True))(probe)
    keys = result.template.schema.keys
    mine, theirs = (format_of(type(x)).variables(x, keys) for x in (typed, coded))
    if labels_of(typed, mine, keys) != labels_of(coded, theirs, keys):
        raise TypeError("its labels depend on the numbers")
    plans = (
        Known(Template(np.array(x, order="C"))) if np.array_equal(x, codes, equal_nan=True) else plan(run, x, codes)
        for x, codes in zip(samples, map(theirs.__getitem__, keys))
    )
    return result._replace(parts=tuple(plans))


def rearrangement(templates: Templates, call: Any) -> Result:
    return _compared(templates, call, call, lambda run, _, codes: _movement(run, codes))


def _movement(run: Evaluation, codes: Any) -> View | Gather:
    sources, positions = run.locate(codes)
    if not (has_holes := bool(np.any(positions < 0))) and len(sources) == 1:
        numbered = np.arange((source := run.arrays[sources[0]]).size).reshape(source.shape)
        if np.array_equal((view := _view(sources[0], source.shape, positions)).apply(numbered), positions):
            return view
    return Gather(tuple(sources), positions, has_holes)


def _view(source: int, shape: tuple[int, ...], positions: Any) -> View:
    """The only view that may have these positions, as their first steps along each axis tell."""
    if positions.shape == shape and np.array_equal(positions.ravel(), np.arange(positions.size)):
        return View(source, ((),) * len(shape), tuple(range(len(shape))), None)
    first = np.array(np.unravel_index(positions.flat[0], shape))
    index: list[Any] = list(first)
    along: list[int | None] = [None] * positions.ndim
    for axis, size in enumerate(positions.shape):
        steps = np.unravel_index(np.moveaxis(positions, axis, 0)[min(size, 2) - 1].flat[0], shape) - first
        for mine in [n for n in map(int, np.flatnonzero(steps)[:1]) if n not in along]:
            along[axis], step = mine, int(steps[mine])
            last = first[mine] + (size - 1) * step
            stop = last + 1 if step > 0 else last - 1 if last else None
            index[mine] = () if (size, step) == (shape[mine], 1) else (first[mine], stop, step)
    order = tuple(None if n is None else sum(m is not None and m < n for m in along) for n in along)
    is_repeated = any(n is None and size > 1 for n, size in zip(along, positions.shape))
    return View(source, tuple(index), order, tuple(map(np.int64, positions.shape)) if is_repeated else None)


def alignment(templates: Templates, call: Any, operands: tuple[Any, ...], axis: Any) -> Result:
    """For each part of the result, where each operand's numbers go. Adding them to zeros with its labels shows that."""
    result = outline(templates, call)
    if not result.template.schema.is_numeric:
        raise TypeError("its result is not numbers")
    zeros = result.template.build(np.zeros(shape) for shape in result.template.shapes)
    run, keys, placed = Evaluation(templates, is_coded=True), result.template.schema.keys, []
    for operand in map(run, operands):
        if result.template.format in (INDEX, PLAIN):  # An index pairs items by position.
            operand = np.broadcast_to(operand, zeros.shape)
        elif type(operand) is not type(zeros) or axes_of(operand) != axes_of(zeros):
            operand = zeros + operand if axis is None else zeros.add(operand, axis=axis)
            if axes_of(operand) != axes_of(zeros) and axes_of(operand := operand.reindex_like(zeros)) != axes_of(zeros):
                raise TypeError("an operand has labels that the result lacks")
        variables = format_of(type(operand)).variables(operand, keys)
        placed.append([_movement(run, variables[key]) for key in keys])
    return result._replace(parts=tuple(zip(*placed)) or ((),) * len(keys))


def grouping(templates: Templates, call: Any, probe: Any, groups: Any, owner: Any) -> Result:
    """The greatest code in a group stands for it. `probe` is the call with `max` for its reduction."""

    def plan(run: Evaluation, sample: Any, codes: Any) -> Segments:
        (source,), wanted = run.locate(codes)
        if not leaders:
            grouped, whole = run(groups), run(owner)
            is_pandas = format_of(type(whole)).is_pandas
            spread = grouped.transform("max") if is_pandas else whole - (grouped - grouped.max())
            if is_pandas and not spread.index.equals(whole.index):
                raise TypeError("its rows are not in order")
            for part in format_of(type(spread)).parts(spread).values():
                leaders.update(_located(run, part))
        found, members = np.unique(leaders[source], return_inverse=True)
        if members.shape != run.arrays[source].shape:
            raise TypeError("it does not reduce each group to one number")
        positions = np.where(wanted < 0, -1, np.searchsorted(found, wanted))
        return Segments(source, members, np.int64(found.size), positions, sample.copy() if -1 in wanted else None)

    leaders: dict[int, Any] = {}
    return _compared(templates, call, probe, plan)


def _located(run: Evaluation, codes: Any) -> dict[int, Any]:
    """The positions by their one source. A key that is among the variables has none."""
    try:
        (source,), positions = run.locate(codes)
    except (TypeError, ValueError):
        return {}
    return {source: positions}


def windowing(templates: Templates, call: Any, rolling: Any, lenient: Any) -> Result:
    """`lenient` is `rolling` with `min_periods=1`. The least and the greatest code in a window are its ends."""
    result, run = outline(templates, call), Evaluation(templates, is_coded=True)
    given, windows, plans = run(rolling), run(lenient), []
    least = np.int64(given.window if given.min_periods is None else given.min_periods)
    ends = [format_of(type(x)).variables(x, result.template.schema.keys) for x in (windows.min(), windows.max())]
    sizes = format_of(type(counted := windows.count())).variables(counted, result.template.schema.keys)
    for key in result.template.schema.keys:
        ((source,), starts), (_, stops) = (run.locate(each[key]) for each in ends)
        counts = np.where(starts < 0, 0, sizes[key]).astype(int)
        step, width = np.max((stops - starts) // np.maximum(counts - 1, 1)), counts.max()
        if np.any(stops - starts != np.maximum(counts - 1, 0) * step) or counts.size * width > MOST_IN_WINDOWS:
            raise TypeError("its windows are too wide, or lie along several axes")
        plans.append(Windows(source, starts, counts, step, width, least))
    return result._replace(parts=tuple(plans))
