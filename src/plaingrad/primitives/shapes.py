"""Primitives that make arrays or rearrange them whole."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from plaingrad.ir import INDEX, ArrayType, Atom, Size, atom_size, size_atom, zero
from plaingrad.primitives.base import Builtin
from plaingrad.primitives.registry import register
from plaingrad.primitives.staged import Value, atom_of, size_of, wrap


@dataclass(frozen=True)
class Linear(Builtin):
    """Linear in its first `linear_inputs` inputs together, or in all if that is None. The rest are indices."""

    linear_inputs: ClassVar[int | None] = 1

    def jvp(self, primals: Sequence[Value], out: Value, tangents: Sequence[Value]) -> Value:
        count = self.linear_inputs or len(primals)
        return self(*map(or_zeros, tangents[:count], primals), *primals[count:])


@register
@dataclass(frozen=True)
class Empty(Builtin):
    """An array whose elements may hold anything."""

    name = "empty"
    inputs = ("*sizes",)
    dtype: np.dtype[Any]

    def infer(self, *sizes: Atom) -> ArrayType:
        return ArrayType(map(atom_size, sizes), self.dtype)

    def compute(self, *sizes: int) -> Any:
        return np.full(sizes, zero(self.dtype).value)


@register
class Iota(Builtin):
    """0, 1, ..., size - 1."""

    name = "iota"
    inputs = ("size",)

    def infer(self, size: Atom) -> ArrayType:
        return ArrayType([atom_size(size)], INDEX)

    def compute(self, size: int) -> Any:
        return np.arange(size, dtype=INDEX)


@register
class Broadcast(Linear):
    """As `np.broadcast_to`. It alone repeats along a runtime size that turns out to be 1."""

    name = "broadcast"
    inputs = ("x", "*sizes")
    keeps_order = False

    def infer(self, x: Atom, *sizes: Atom) -> ArrayType:
        return ArrayType(map(atom_size, sizes), x.type.dtype)

    def compute(self, x: Any, *sizes: int) -> Any:
        return np.broadcast_to(x, sizes)

    def transpose(self, operands: Sequence[Value], cotangent: Value) -> list[Value]:
        from plaingrad.primitives.reductions import sum_to_runtime_shape

        return [sum_to_runtime_shape(cotangent, operands[0].shape)]


@register
class Reshape(Linear):
    """The same elements in C order. It also restates a shape in other, equal, runtime sizes."""

    name = "reshape"
    inputs = ("x", "*sizes")
    keeps_order = True

    def infer(self, x: Atom, *sizes: Atom) -> ArrayType:
        return ArrayType(map(atom_size, sizes), x.type.dtype)

    def compute(self, x: Any, *sizes: int) -> Any:
        return np.reshape(x, sizes)

    def transpose(self, operands: Sequence[Value], cotangent: Value) -> list[Value]:
        return [reshape(cotangent, operands[0].shape)]


@register
@dataclass(frozen=True)
class Permute(Linear):
    """As `np.transpose`."""

    name = "permute"
    keeps_order = False
    axes: tuple[int, ...]

    @property
    def inverse(self) -> tuple[int, ...]:
        return tuple(map(self.axes.index, range(len(self.axes))))

    def infer(self, x: Atom) -> ArrayType:
        return ArrayType([x.type.shape[axis] for axis in self.axes], x.type.dtype)

    def compute(self, x: Any) -> Any:
        return np.transpose(x, self.axes)

    def transpose(self, operands: Sequence[Value], cotangent: Value) -> list[Value]:
        return [permute(cotangent, self.inverse)]


@register
class StopGradient(Builtin):
    """Its input, as a constant to every derivative."""

    name = "stop_gradient"

    def infer(self, x: Atom) -> ArrayType:
        return x.type

    def compute(self, x: Any) -> Any:
        return x

    def expand(self, x: Value) -> Value:
        return x

    def jvp(self, primals: Sequence[Value], out: Value, tangents: Sequence[Value]) -> None:
        return None

    def has_slope(self, position: int) -> bool:
        return False


@register
class Barrier(Linear):
    """Its input, which no pass may take for its input: what is computed from it again is not merged with the first."""

    name = "barrier"

    def infer(self, x: Atom) -> ArrayType:
        return x.type

    def compute(self, x: Any) -> Any:
        return x

    def transpose(self, operands: Sequence[Value], cotangent: Value) -> list[Value]:
        return [cotangent]


# These take staged values or atoms, check nothing, and return new values, never views.


def size_atoms(shape: Iterable[Value]) -> list[Atom]:
    return [size_atom(size_of(size)) for size in shape]


def _to_shape(primitive: Builtin, x: Value, shape: Iterable[Value]) -> Value:
    atom, sizes = atom_of(x), tuple(map(size_of, shape))
    return wrap(atom if atom.type.shape == sizes else primitive.emit(atom, *map(size_atom, sizes))[0])


def broadcast(x: Value, shape: Iterable[Value]) -> Value:
    return _to_shape(Broadcast(), x, shape)


def reshape(x: Value, shape: Iterable[Value]) -> Value:
    return _to_shape(Reshape(), x, shape)


def permute(x: Value, axes: Iterable[int]) -> Value:
    axes = tuple(axes)
    return wrap(atom_of(x)) if axes == tuple(range(len(axes))) else Permute(axes)(x)


def move_axis(x: Value, source: int, destination: int) -> Value:
    axes = [axis for axis in range(atom_of(x).type.ndim) if axis != source]
    axes.insert(destination, source)
    return permute(x, axes)


def empty(shape: Iterable[Value], dtype: np.dtype[Any]) -> Value:
    return Empty(dtype)(*size_atoms(shape))


def zeros(shape: Iterable[Value], dtype: np.dtype[Any]) -> Value:
    return broadcast(zero(dtype), shape)


def or_zeros(tangent: Value | None, like: Value) -> Value:
    return zeros(like.shape, like.dtype) if tangent is None else tangent


def common_size(sizes: Iterable[Size]) -> Size:
    """The size of an axis along which operands agree or are statically 1: an int if any is."""
    others = [size for size in sizes if size != 1]
    static = {size for size in others if type(size) is int}
    if len(static) > 1:
        raise ValueError(f"the sizes {' and '.join(map(str, sorted(static)))} do not match")
    return static.pop() if static else others[0] if others else 1


def common_shape(*shapes: tuple[Size, ...]) -> tuple[Size, ...]:
    """The shape to which these broadcast, when only a missing axis or a static 1 is repeated."""
    longest = max(shapes, key=len)
    if all(shape == longest or not shape for shape in shapes):
        return longest
    return tuple(common_size(s[axis] for s in shapes if len(s) >= -axis) for axis in range(-len(longest), 0))


def element_count(shape: Iterable[Value]) -> Value:
    """The product of sizes, as an int or a staged int64."""
    from plaingrad.primitives.elementwise import multiply

    sizes = list(map(size_of, shape))
    count: Value = math.prod(size for size in sizes if isinstance(size, int))
    for size in sizes:
        if not isinstance(size, int):
            count = wrap(size) if type(count) is int and count == 1 else multiply(count, wrap(size))
    return count
