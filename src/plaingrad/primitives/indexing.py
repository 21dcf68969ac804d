"""Primitives that read or update part of an array. Their indices are in bounds: checks come first."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from plaingrad.ir import INDEX, ArrayType, Atom, Size, atom_size, zero
from plaingrad.primitives import shapes
from plaingrad.primitives.elementwise import add, equal, multiply, where
from plaingrad.primitives.shapes import Axes, Iota, Mapped, Moving, ViewOperation, common_shape, reshape, size_atoms
from plaingrad.staging.primitive import Builtin
from plaingrad.staging.registry import register
from plaingrad.staging.staged import Index, Input, Int, Staged, Tangent, Tangents, atom_of, size_of, wrap
from plaingrad.staging.traits import Cost, Indexing

POINT = 0  # The step of an axis from which one position is taken, and which the window drops.


@dataclass(frozen=True)
class Windowed(Moving):
    """Acts on a strided window. Its operands end with a start for each axis, then a size for each that is kept.

    The start along an axis of size zero may be anything.
    """

    index_kind = Indexing.WINDOW
    steps: tuple[int, ...]

    def window_shape(self, window: Sequence[Atom]) -> tuple[Size, ...]:
        return tuple(map(atom_size, window[len(self.steps) :]))

    def window_type(self, inputs: Sequence[Atom]) -> ArrayType:
        """The type of the part that a node with these inputs reads or updates."""
        return ArrayType(self.window_shape(self.index_operands(inputs)), inputs[0].type.dtype)

    def numpy_index(self, window: Sequence[int]) -> tuple[Any, ...]:
        sizes = iter(window[len(self.steps) :])
        return (*(at if step == POINT else _slice(at, step, next(sizes)) for at, step in zip(window, self.steps)), ...)

    def across_batch(self, window: Sequence[Index], axis: int, size: Index) -> tuple[Self, list[Index], int]:
        """The window that also spans a batch at `axis` of the array, and the axis of the window that the batch is."""
        rank, kept = len(self.steps), sum(step != POINT for step in self.steps[:axis])
        operands = [*shapes.with_entry(window[:rank], axis, 0), *shapes.with_entry(window[rank:], kept, size)]
        return type(self)(shapes.with_entry(self.steps, axis, 1)), operands, kept

    def as_indices(self, shape: Sequence[Size], window: Sequence[Staged], axes: Axes) -> tuple[list[Staged], Axes]:
        """The operands with which `gather` takes the window, whose starts may be mapped, and their batch axes."""
        remaining = iter(window[len(self.steps) :])
        lengths = [None if step == POINT else size_of(next(remaining)) for step in self.steps]
        parts = [a for a, step in enumerate(self.steps) if (step, lengths[a], axes[a]) != (1, shape[a], None)]
        indices = []
        for a in range(parts[-1] + 1):
            kept = [n if b == a else 1 for b, n in enumerate(lengths[: parts[-1] + 1]) if n is not None]
            index = reshape(window[a], (*window[a].shape, *[1] * len(kept)))
            if (length := lengths[a]) is not None:
                index = add(index, reshape(multiply(Iota()(*size_atoms([length])), self.steps[a]), kept))
            indices.append(index)
        return indices, axes[: len(indices)]


def _slice(start: int, step: int, size: int) -> slice:
    stop = start + step * size
    return slice(start, stop if stop >= 0 else None, step) if size else slice(0, 0)


@register
class Read(Windowed, ViewOperation):
    name = "read"
    inputs = ("x", "*window")
    keeps_order = True

    def infer(self, x: Atom, *window: Atom) -> ArrayType:
        return ArrayType(self.window_shape(window), x.type.dtype)

    def compute(self, x: Any, *window: int) -> Any:
        return np.asarray(x)[self.numpy_index(window)]

    def transpose(self, operands: Sequence[Any], cotangent: Staged) -> list[Callable[[Staged], Staged]]:
        return [lambda total: Accumulate(self.steps)(total, cotangent, *operands[1:])]

    def vmap(self, args: Sequence[Staged], axes: Axes, size: Int) -> Mapped:
        (x, *window), at = args, axes[0]
        if at is None or _any_mapped(axes[1:]):
            indices, index_axes = self.as_indices(shapes.item_shape(x, at), window, axes[1:])
            return Gather().vmap([x, *indices], [at, *index_axes], size)
        read, operands, axis = self.across_batch(window, at, size)
        return read(x, *operands), axis


@dataclass(frozen=True)
class WindowUpdate(Windowed):
    """Returns `x` with its window changed by `values`, which may lack axes or be statically 1 along them."""

    inputs = ("x", "values", "*window")
    linear_inputs, updated_input = 2, 0

    def infer(self, x: Atom, values: Atom, *window: Atom) -> ArrayType:
        _require_fit(x, values, self.window_shape(window))
        return x.type

    def vmap(self, args: Sequence[Staged], axes: Axes, size: Int) -> Mapped:
        (x, values, *window), rank = args, len(self.steps)
        if _any_mapped(axes[2 + rank :]):
            return NotImplemented  # type: ignore[no-any-return]
        if _any_mapped(axes[2:]):
            indices, index_axes = self.as_indices(shapes.item_shape(x, axes[0]), window, axes[2:])
            scatter = ScatterAdd() if self.adds_in_place else Scatter()
            return scatter.vmap([x, values, *indices], [*axes[:2], *index_axes], size)
        x, at = _with_batch(x, values, axes, size)
        update, operands, axis = self.across_batch(window, at, size)
        return update(x, shapes.aligned(values, axes[1], axis, len(window) - rank), *operands), at


def _any_mapped(axes: Axes) -> bool:
    return any(axis is not None for axis in axes)


def _with_batch(x: Staged, values: Staged, axes: Axes, size: Int) -> tuple[Staged, int]:
    """The array to update, and its batch axis. One that it has stays where it is, so that it is updated in place."""
    if axes[0] is not None:
        return x, axes[0]
    at = 0 if axes[1] is None or not shapes.axis_within(values, axes[1], x.shape) else x.ndim
    return shapes.to_axis(x, None, at, size), at


def _require_fit(x: Atom, values: Atom, shape: tuple[Size, ...]) -> None:
    if values.type.dtype != x.type.dtype or len(common_shape(values.type.shape, shape)) != len(shape):
        raise TypeError(f"{values.type} does not fit a part {shape} of {x.type}")


@register
class Write(WindowUpdate):
    name = "write"

    def compute(self, x: Any, values: Any, *window: int) -> Any:
        result = np.array(x)
        result[self.numpy_index(window)] = values
        return result

    def transpose(self, operands: Sequence[Any], cotangent: Staged) -> Tangents:
        window = operands[2:]
        overwritten = Read(self.steps)(cotangent, *window)
        return [self(cotangent, zero(cotangent.dtype), *window), overwritten]


@register
class Accumulate(WindowUpdate):
    name = "accumulate"
    only_moves, adds_in_place = False, True

    def compute(self, x: Any, values: Any, *window: int) -> Any:
        result = np.array(x)
        result[self.numpy_index(window)] += values
        return result

    def transpose(self, operands: Sequence[Any], cotangent: Staged) -> Tangents:
        return [cotangent, Read(self.steps)(cotangent, *operands[2:])]


def _gathered_shape(x: Atom, indices: Sequence[Atom]) -> tuple[Size, ...]:
    return (*common_shape(*(index.type.shape for index in indices)), *x.type.shape[len(indices) :])


def _batch_indices(x: Staged, at: int | None, indices: Sequence[Staged], axes: Axes) -> tuple[list[Staged], int, int]:
    """Indices that take each item's places from `x`, whose batch axis is `at`.

    With them come the batch axis of what they take, and the rank of its items.
    """
    count, rank = len(indices), max(index.ndim - (axis is not None) for index, axis in zip(indices, axes))
    item_rank = rank + x.ndim - (at is not None) - count
    if at is not None and at >= count and not _any_mapped(axes):
        return list(indices), rank + at - count, item_rank
    found = [shapes.aligned(index, axis, 0, rank) for index, axis in zip(indices, axes)]
    if at is not None:
        # Only leading axes take indices, so each axis up to the batch gets those that take all of it.
        between = x.shape[count:at]
        found = [reshape(index, (*index.shape, *[1] * len(between))) for index in found]
        found += [_positions(length, len(between) - 1 - n) for n, length in enumerate(between)]
        found.insert(at, _positions(x.shape[at], rank + len(between)))
    return found, 0, item_rank


def _positions(length: Index, trailing: int) -> Staged:
    return reshape(Iota()(length), (length, *[1] * trailing))


@register
class Gather(Moving):
    """`x[indices]`, with an int64 array for each leading axis. These broadcast as elementwise operands do."""

    name = "gather"
    inputs = ("x", "*indices")
    keeps_order, selects_elements, index_kind = True, True, Indexing.ARRAYS

    def infer(self, x: Atom, *indices: Atom) -> ArrayType:
        return ArrayType(_gathered_shape(x, indices), x.type.dtype)

    def compute(self, x: Any, *indices: Any) -> Any:
        return x[indices]

    def transpose(self, operands: Sequence[Any], cotangent: Staged) -> list[Callable[[Staged], Staged]]:
        return [lambda total: ScatterAdd()(total, cotangent, *operands[1:])]

    def vmap(self, args: Sequence[Staged], axes: Axes, size: Int) -> Mapped:
        indices, axis, _ = _batch_indices(args[0], axes[0], args[1:], axes[1:])
        return self(args[0], *indices), axis


class ScatterUpdate(Moving):
    """Returns `x` changed by `values` at the places that `gather` would read, taken in C order."""

    inputs = ("x", "values", "*indices")
    linear_inputs, updated_input, index_kind = 2, 0, Indexing.ARRAYS

    def infer(self, x: Atom, values: Atom, *indices: Atom) -> ArrayType:
        _require_fit(x, values, _gathered_shape(x, indices))
        return x.type

    def vmap(self, args: Sequence[Staged], axes: Axes, size: Int) -> Mapped:
        x, at = _with_batch(args[0], args[1], axes, size)
        indices, axis, rank = _batch_indices(x, at, args[2:], axes[2:])
        return self(x, shapes.aligned(args[1], axes[1], axis, rank), *indices), at


@register
class Scatter(ScatterUpdate):
    """Of several writes to one place, the last stays."""

    name = "scatter"

    def compute(self, x: Any, values: Any, *indices: Any) -> Any:
        result = np.array(x)
        # NumPy writes in memory order, so only contiguous operands give C order.
        places = tuple(np.array(index, order="C") for index in np.broadcast_arrays(*indices))
        result[places] = np.array(np.broadcast_to(values, places[0].shape + x.shape[len(places) :]), order="C")
        return result

    def transpose(self, operands: Sequence[Any], cotangent: Staged) -> Tangents:
        indices, nothing = operands[2:], zero(cotangent.dtype)
        shape = common_shape(*(index.type.shape for index in indices))
        turns = reshape(Iota()(shapes.element_count(shape)), shape)
        last_turns = self(shapes.empty(cotangent.shape[: len(indices)], INDEX), turns, *indices)
        stayed = reshape(equal(Gather()(last_turns, *indices), turns), shape + (1,) * (cotangent.ndim - len(indices)))
        return [self(cotangent, nothing, *indices), where(stayed, Gather()(cotangent, *indices), 0)]


@register
class ScatterAdd(ScatterUpdate):
    name = "scatter_add"
    only_moves, adds_in_place = False, True

    def compute(self, x: Any, values: Any, *indices: Any) -> Any:
        result = np.array(x)
        shape = np.broadcast_shapes(*map(np.shape, indices)) + x.shape[len(indices) :]
        np.add.at(result, indices, np.broadcast_to(values, shape).copy())
        return result

    def transpose(self, operands: Sequence[Any], cotangent: Staged) -> Tangents:
        return [cotangent, Gather()(cotangent, *operands[2:])]


@register
@dataclass(frozen=True)
class Concatenate(Moving):
    """Joins arrays of one dtype along `axis`. `size` is the sum of their sizes there."""

    name = "concatenate"
    inputs = ("size", "*parts")
    axis: int

    def infer(self, size: Atom, *parts: Atom) -> ArrayType:
        first = parts[0].type
        return ArrayType(shapes.replaced(first.shape, self.axis, atom_size(size)), first.dtype)

    def compute(self, size: int, *parts: Any) -> Any:
        return np.concatenate(parts, self.axis)

    def expand(self, size: Staged, *parts: Staged) -> Staged:
        result = shapes.empty(self.infer(size.atom, parts[0].atom).shape, parts[0].dtype)
        for part, window in zip(parts, self._windows(parts)):
            result = Write((1,) * result.ndim)(result, part, *window)
        return result

    def jvp(self, primals: Sequence[Staged], out: Staged, tangents: Tangents) -> Tangent:
        return self(primals[0], *map(shapes.or_zeros, tangents[1:], primals[1:]))

    def transpose(self, operands: Sequence[Any], cotangent: Staged) -> Tangents:
        return [None, *(Read((1,) * cotangent.ndim)(cotangent, *window) for window in self._windows(operands[1:]))]

    def vmap(self, args: Sequence[Staged], axes: Axes, size: Int) -> Mapped:
        at = next(axis for axis in axes if axis is not None)
        parts = [shapes.to_axis(part, axis, at, size) for part, axis in zip(args[1:], axes[1:])]
        return Concatenate(self.axis + (at <= self.axis))(args[0], *parts), at

    def _windows(self, parts: Sequence[Staged]) -> list[list[Atom]]:
        windows: list[list[Atom]] = []
        offset: Int = 0
        for part in parts:
            starts = [offset if axis == self.axis else 0 for axis in range(part.ndim)]
            windows.append(size_atoms([*starts, *part.shape]))
            offset = add(offset, part.shape[self.axis])
        return windows


@register
class InvertPermutation(Builtin):
    """The place of each number along the last axis, which holds each of 0, 1, ..., size - 1 once."""

    name = "invert_permutation"
    cost_class = Cost.COPY

    def infer(self, x: Atom) -> ArrayType:
        return x.type

    def compute(self, x: Any) -> Any:
        return np.argsort(x)

    def vmap(self, args: Sequence[Staged], axes: Axes, size: Int) -> Mapped:
        return self(shapes.to_axis(args[0], axes[0], 0, size)), 0


def item_window(shape: Sequence[Index], index: Index, axis: int = 0) -> tuple[tuple[int, ...], list[Atom]]:
    """The steps and operands of the window that takes position `index` along `axis`."""
    steps = tuple(POINT if a == axis else 1 for a in range(len(shape)))
    return steps, size_atoms([*(index if step == POINT else 0 for step in steps), *shape[:axis], *shape[axis + 1 :]])


def read_item(x: Input, index: Index, axis: int = 0) -> Staged:
    steps, window = item_window(atom_of(x).type.shape, index, axis)
    return Read(steps)(x, *window)


def read_span(x: Staged | Atom, start: Index, count: Index, axis: int = 0) -> Staged:
    """`count` positions from `start` along `axis`."""
    shape = atom_of(x).type.shape
    if size_of(count) == shape[axis]:
        return x if isinstance(x, Staged) else wrap(x)
    starts = [start if a == axis else 0 for a in range(len(shape))]
    sizes = [count if a == axis else size for a, size in enumerate(shape)]
    return Read((1,) * len(shape))(x, *size_atoms([*starts, *sizes]))


def write_item(x: Input, index: Index, values: Input, axis: int = 0) -> Staged:
    steps, window = item_window(atom_of(x).type.shape, index, axis)
    return Write(steps)(x, values, *window)
