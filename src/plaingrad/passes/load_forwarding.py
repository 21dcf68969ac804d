"""Store-to-load forwarding and dead store elimination: reads and updates skip the array in between where they can.

before:  b = write(a, u, i);  c = write(b, v, i);  y = read(c, i)
after:   c = write(a, v, i);  y = v
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from plaingrad.ir import INDEX, Atom, Const, Size, atom_size, current_builder, size_atom
from plaingrad.passes.copying import definition
from plaingrad.passes.rearrangements import unrepeated
from plaingrad.passes.rewriting import Rewriter, is_small, number, repeats_statically, rewrite
from plaingrad.primitives import elementwise, indexing
from plaingrad.primitives.elementwise import add, multiply, negative
from plaingrad.primitives.indexing import POINT, Accumulate, Read, Windowed, WindowUpdate, Write
from plaingrad.primitives.shapes import Broadcast, Iota, Permute, Reshape

_ORIGIN = Const(0, INDEX)


class Axis(NamedTuple):
    """A window along one axis. A point has size 1."""

    start: Atom
    step: int
    size: Size


def axes_of(primitive: Windowed, window: Sequence[Atom]) -> list[Axis]:
    sizes = map(atom_size, window[len(primitive.steps) :])
    return [Axis(start, step, 1 if step == POINT else next(sizes)) for start, step in zip(window, primitive.steps)]


def _read(r: Rewriter, x: Atom, axes: Sequence[Axis]) -> Atom:
    sizes = [size_atom(axis.size) for axis in axes if axis.step != POINT]
    return r.apply(Read(tuple(axis.step for axis in axes)), x, *(axis.start for axis in axes), *sizes)


def _covers(axes: Sequence[Axis], x: Atom) -> bool:
    """A window is in bounds, so one as long as its array is all of it."""
    return all(axis.size == size and (size == 1 or axis.step == 1) for axis, size in zip(axes, x.type.shape))


def _position(r: Rewriter, axis: Axis, offset: Atom) -> Atom:
    return r.apply(add, axis.start, r.apply(multiply, offset, Const(axis.step, INDEX)))


@rewrite(Read)
def read_from_source(r: Rewriter, read: Read, x: Atom, *window: Atom) -> Atom | None:
    """`x[2:][i]` → `x[2 + i]`, and likewise through other rearrangements."""
    axes, shape = axes_of(read, window), read.window_shape(window)
    if _covers(axes, x):
        return r.reshape(x, shape)
    if not (smaller := unrepeated(r, x)).type.shape:
        return smaller
    match r.source(x):
        case (Read() as first, base, *first_window):
            inner = iter(axes)
            composed = [
                outer if outer.step == POINT else _within(r, outer, next(inner))
                for outer in axes_of(first, first_window)
            ]
            return _read(r, base, composed)
        case (Permute() as permute, base) if len(shape) <= 1:
            return _read(r, base, [axes[axis] for axis in permute.inverse])
        case (Broadcast(), base, *_) if not shape and repeats_statically(base.type.shape, x.type.shape):
            pairs = zip(axes[len(axes) - base.type.ndim :], base.type.shape)
            return _read(r, base, [Axis(_ORIGIN, POINT, 1) if size == 1 else axis for axis, size in pairs])
        case (Reshape(), base, *_) if base.type.shape == tuple(size for size in x.type.shape if size != 1):
            if all(axis.size == 1 for axis, size in zip(axes, x.type.shape) if size == 1):
                return r.reshape(_read(r, base, [axis for axis, size in zip(axes, x.type.shape) if size != 1]), shape)
        case (Iota(), _) if not shape:
            return window[0]
    return None


def _within(r: Rewriter, outer: Axis, inner: Axis) -> Axis:
    return Axis(_position(r, outer, inner.start), outer.step * inner.step, inner.size)


@rewrite(Read)
def read_from_part(r: Rewriter, read: Read, x: Atom, *window: Atom) -> Atom | None:
    """`concatenate(a, b)[0]` → `a[0]`."""
    match definition(x):
        case (indexing.Concatenate(along), _, *parts) if is_small(x.type):
            axes = axes_of(read, window)
            start, step, size = number(axes[along].start), axes[along].step, axes[along].size
            for part in parts:
                length = part.type.shape[along]
                if start is None or type(size) is not int or type(length) is not int or not size:
                    return None
                if 0 <= start < length and 0 <= start + step * (size - 1) < length:
                    return _read(r, part, [*axes[:along], Axis(Const(start, INDEX), step, size), *axes[along + 1 :]])
                start -= length
    return None


def _are_apart(r: Rewriter, first: Axis, second: Axis) -> bool:
    if first.size != 1 or second.size != 1:
        return False
    gap = r.facts.wrapping_form(first.start) - r.facts.wrapping_form(second.start)
    return not gap.terms and gap.constant != 0


@rewrite(Read)
def read_what_was_written(r: Rewriter, read: Read, x: Atom, *window: Atom) -> Atom | None:
    """`write(x, v, i)[i]` → `v`.

    It reads from before an update only if the array is small, since a large one would have to be copied.
    """
    axes, array = axes_of(read, window), x
    for _ in range(16):
        match definition(array):
            case (Write(read.steps), _, values, *written) if tuple(written) == window and is_small(values.type):
                return values  # type: ignore[no-any-return]
            case (WindowUpdate() as update, before, _, *written) if any(
                _are_apart(r, *pair) for pair in zip(axes, axes_of(update, written))
            ):
                array = before
            case _:
                break
    return r.apply(read, array, *window) if array is not x and is_small(x.type) else None


@rewrite(WindowUpdate, indexing.ScatterUpdate)
def update_with_unrepeated(r: Rewriter, update: WindowUpdate, x: Atom, values: Atom, *place: Atom) -> Atom | None:
    """`write(x, broadcast(v), i)` → `write(x, v, i)`."""
    smaller = unrepeated(r, values)
    return None if smaller is values else r.apply(update, x, smaller, *place)


@rewrite(WindowUpdate)
def update_all_or_nothing(r: Rewriter, update: WindowUpdate, x: Atom, values: Atom, *window: Atom) -> Atom | None:
    """`write(x, v, :)` → `v`, and a write to an empty window → `x`."""
    axes, shape = axes_of(update, window), update.window_shape(window)
    if 0 in shape:
        return x
    if not _covers(axes, x):
        return None
    whole = r.reshape(r.fit(values, shape), x.type.shape)
    return whole if isinstance(update, Write) else r.apply(add, x, whole)


@rewrite(Write)
def write_only_the_change(r: Rewriter, write: Write, x: Atom, values: Atom, *window: Atom) -> Atom | None:
    """`write(x, x[i] + v, i)` → `accumulate(x, v, i)`.

    The derivative of an accumulation needs nothing of what was there before.
    """
    present = (Read(write.steps), x, *window)
    if definition(values) == present:
        return x
    if x.type.dtype.kind not in "fc":
        return None
    match definition(values):
        case (elementwise.add, old, change) | (elementwise.subtract, old, change) if definition(old) == present:
            is_sum = definition(values)[0] == add
            return r.apply(Accumulate(write.steps), x, change if is_sum else r.apply(negative, change), *window)
        case (elementwise.add, change, old) if definition(old) == present:
            return r.apply(Accumulate(write.steps), x, change, *window)
    return None


@rewrite(WindowUpdate)
def merge_updates(r: Rewriter, update: WindowUpdate, x: Atom, values: Atom, *window: Atom) -> Atom | None:
    """`write(write(x, u, i), v, i)` → `write(x, v, i)`."""
    match definition(x):
        case (Write(update.steps) as write, before, first, *written) if tuple(written) == window and _is_unused(x):
            if isinstance(update, Write):
                return r.apply(write, before, values, *window)
            if is_small(first.type):
                return r.apply(write, before, r.apply(add, first, values), *window)
    return None


def _is_unused(array: Atom) -> bool:
    """Whether the array was made a moment ago in this region, and nothing has read it since."""
    for node in current_builder().nodes[:-32:-1]:
        if array in node.results or any(var is array for var in node.uses()):
            return array in node.results
    return False
