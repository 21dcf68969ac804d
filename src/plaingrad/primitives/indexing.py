"""Primitives that read or update part of an array. Their indices are in bounds: checks come first."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from plaingrad.ir import INDEX, ArrayType, Atom, Size, atom_size, zero
from plaingrad.primitives.elementwise import add, equal, where
from plaingrad.primitives.registry import register
from plaingrad.primitives.shapes import Iota, Linear, broadcast, common_shape, element_count, empty, reshape, size_atoms
from plaingrad.primitives.staged import Value, atom_of

POINT = 0  # The step of an axis from which one position is taken, and which the window drops.


@dataclass(frozen=True)
class Windowed(Linear):
    """Acts on a strided window. Its operands end with a start for each axis, then a size for each that is kept.

    The start along an axis of size zero may be anything.
    """

    steps: tuple[int, ...]

    def window_shape(self, window: Sequence[Atom]) -> tuple[Size, ...]:
        return tuple(map(atom_size, window[len(self.steps) :]))

    def numpy_index(self, window: Sequence[int]) -> tuple[Any, ...]:
        sizes = iter(window[len(self.steps) :])
        return (*(at if step == POINT else _slice(at, step, next(sizes)) for at, step in zip(window, self.steps)), ...)


def _slice(start: int, step: int, size: int) -> slice:
    stop = start + step * size
    return slice(start, stop if stop >= 0 else None, step) if size else slice(0, 0)


@register
class Read(Windowed):
    name = "read"
    inputs = ("x", "*window")
    keeps_order = True

    def infer(self, x: Atom, *window: Atom) -> ArrayType:
        return ArrayType(self.window_shape(window), x.type.dtype)

    def compute(self, x: Any, *window: int) -> Any:
        return np.asarray(x)[self.numpy_index(window)]

    def transpose(self, operands: Sequence[Value], cotangent: Value) -> list[Value]:
        return [lambda total: Accumulate(self.steps)(total, cotangent, *operands[1:])]


@dataclass(frozen=True)
class WindowUpdate(Windowed):
    """Returns `x` with its window changed by `values`, which may lack axes or be statically 1 along them."""

    inputs = ("x", "values", "*window")
    linear_inputs = 2

    def infer(self, x: Atom, values: Atom, *window: Atom) -> ArrayType:
        _require_fit(x, values, self.window_shape(window))
        return x.type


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

    def transpose(self, operands: Sequence[Value], cotangent: Value) -> list[Value]:
        window = operands[2:]
        overwritten = Read(self.steps)(cotangent, *window)
        return [self(cotangent, zero(cotangent.dtype), *window), overwritten]


@register
class Accumulate(WindowUpdate):
    name = "accumulate"

    def compute(self, x: Any, values: Any, *window: int) -> Any:
        result = np.array(x)
        result[self.numpy_index(window)] += values
        return result

    def transpose(self, operands: Sequence[Value], cotangent: Value) -> list[Value]:
        return [cotangent, Read(self.steps)(cotangent, *operands[2:])]


def _gathered_shape(x: Atom, indices: Sequence[Atom]) -> tuple[Size, ...]:
    return (*common_shape(*(index.type.shape for index in indices)), *x.type.shape[len(indices) :])


@register
class Gather(Linear):
    """`x[indices]`, with an int64 array for each leading axis. These broadcast as elementwise operands do."""

    name = "gather"
    inputs = ("x", "*indices")
    keeps_order = True

    def infer(self, x: Atom, *indices: Atom) -> ArrayType:
        return ArrayType(_gathered_shape(x, indices), x.type.dtype)

    def compute(self, x: Any, *indices: Any) -> Any:
        return x[indices]

    def transpose(self, operands: Sequence[Value], cotangent: Value) -> list[Value]:
        return [lambda total: ScatterAdd()(total, cotangent, *operands[1:])]


class ScatterUpdate(Linear):
    """Returns `x` changed by `values` at the places that `gather` would read, taken in C order."""

    inputs = ("x", "values", "*indices")
    linear_inputs = 2

    def infer(self, x: Atom, values: Atom, *indices: Atom) -> ArrayType:
        _require_fit(x, values, _gathered_shape(x, indices))
        return x.type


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

    def transpose(self, operands: Sequence[Value], cotangent: Value) -> list[Value]:
        indices, nothing = operands[2:], zero(cotangent.dtype)
        shape = common_shape(*(index.type.shape for index in indices))
        turns = reshape(Iota()(element_count(shape)), shape)
        last_turns = self(empty(cotangent.shape[: len(indices)], INDEX), turns, *indices)
        stayed = reshape(equal(Gather()(last_turns, *indices), turns), shape + (1,) * (cotangent.ndim - len(indices)))
        return [self(cotangent, nothing, *indices), where(stayed, Gather()(cotangent, *indices), 0)]


@register
class ScatterAdd(ScatterUpdate):
    name = "scatter_add"

    def compute(self, x: Any, values: Any, *indices: Any) -> Any:
        result = np.array(x)
        shape = np.broadcast_shapes(*map(np.shape, indices)) + x.shape[len(indices) :]
        np.add.at(result, indices, np.broadcast_to(values, shape).copy())
        return result

    def transpose(self, operands: Sequence[Value], cotangent: Value) -> list[Value]:
        return [cotangent, Gather()(cotangent, *operands[2:])]


@register
@dataclass(frozen=True)
class Concatenate(Linear):
    """Joins arrays of one dtype along `axis`. `size` is the sum of their sizes there."""

    name = "concatenate"
    inputs = ("size", "*parts")
    axis: int

    def infer(self, size: Atom, *parts: Atom) -> ArrayType:
        first = parts[0].type
        return ArrayType((*first.shape[: self.axis], atom_size(size), *first.shape[self.axis + 1 :]), first.dtype)

    def compute(self, size: int, *parts: Any) -> Any:
        return np.concatenate(parts, self.axis)

    def expand(self, size: Value, *parts: Value) -> Value:
        result = empty(self.infer(size.atom, parts[0].atom).shape, parts[0].dtype)
        for part, window in zip(parts, self._windows(parts)):
            result = Write((1,) * result.ndim)(result, part, *window)
        return result

    def jvp(self, primals: Sequence[Value], out: Value, tangents: Sequence[Value]) -> Value:
        parts = [broadcast(zero(p.dtype), p.shape) if t is None else t for p, t in zip(primals[1:], tangents[1:])]
        return self(primals[0], *parts)

    def transpose(self, operands: Sequence[Value], cotangent: Value) -> list[Value]:
        return [None, *(Read((1,) * cotangent.ndim)(cotangent, *window) for window in self._windows(operands[1:]))]

    def _windows(self, parts: Sequence[Value]) -> list[list[Atom]]:
        windows, offset = [], 0
        for part in parts:
            starts = [offset if axis == self.axis else 0 for axis in range(part.ndim)]
            windows.append(size_atoms([*starts, *part.shape]))
            offset = add(offset, part.shape[self.axis])
        return windows


def item_window(shape: Sequence[Value], index: Value, axis: int = 0) -> tuple[tuple[int, ...], list[Atom]]:
    """The steps and operands of the window that takes position `index` along `axis`."""
    steps = tuple(POINT if a == axis else 1 for a in range(len(shape)))
    return steps, size_atoms([*(index if step == POINT else 0 for step in steps), *shape[:axis], *shape[axis + 1 :]])


def read_item(x: Value, index: Value, axis: int = 0) -> Value:
    steps, window = item_window(atom_of(x).type.shape, index, axis)
    return Read(steps)(x, *window)


def write_item(x: Value, index: Value, values: Value, axis: int = 0) -> Value:
    steps, window = item_window(atom_of(x).type.shape, index, axis)
    return Write(steps)(x, values, *window)
