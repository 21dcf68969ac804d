"""Primitives that make arrays or rearrange them whole."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, TypeVar

import numpy as np

from plaingrad.ir import INDEX, ArrayType, Atom, Region, Size, atom_size, size_atom, zero
from plaingrad.staging.primitive import Builtin
from plaingrad.staging.registry import builtin, register
from plaingrad.staging.staged import Index, Input, Int, Staged, Tangent, Tangents, atom_of, size_of, wrap
from plaingrad.staging.traits import Cost

T = TypeVar("T")
Axes = Sequence[int | None]  # The batch axis of each operand of a `vmap` rule, or None if all items share it.
Mapped = tuple[Staged, Any]  # What such a rule returns: its result and that result's batch axis.

VECTOR = 8  # Elements. A shorter innermost axis leaves most lanes of a vector idle.


@dataclass(frozen=True)
class Linear(Builtin):
    """Linear in its first `linear_inputs` inputs together, or in all if that is None. The rest are indices."""

    linear_inputs: ClassVar[int | None] = 1

    def jvp(self, primals: Sequence[Staged], out: Staged, tangents: Tangents) -> Tangent:
        count = self.linear_inputs or len(primals)
        return self(*map(or_zeros, tangents[:count], primals), *primals[count:])


class Moving(Linear):
    """Copies elements of its linear inputs, and computes nothing."""

    only_moves = is_partwise = True
    cost_class: ClassVar[Cost | None] = Cost.COPY


class ViewOperation(Moving):
    """Gives elements of its first input in other places, and in the same memory."""

    is_view = selects_elements = True
    cost_class: ClassVar[Cost | None] = Cost.FREE


@register
@dataclass(frozen=True)
class Empty(Builtin):
    """An array whose elements may hold anything."""

    name = "empty"
    inputs = ("*sizes",)
    is_generated, cost_class = True, Cost.FREE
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
    is_generated, cost_class = True, Cost.COPY

    def infer(self, size: Atom) -> ArrayType:
        return ArrayType([atom_size(size)], INDEX)

    def compute(self, size: int) -> Any:
        return np.arange(size, dtype=INDEX)


@register
class Broadcast(ViewOperation):
    """As `np.broadcast_to`. It alone repeats along a runtime size that turns out to be 1."""

    name = "broadcast"
    inputs = ("x", "*sizes")
    keeps_order, is_generated = False, True

    def infer(self, x: Atom, *sizes: Atom) -> ArrayType:
        return ArrayType(map(atom_size, sizes), x.type.dtype)

    def emit(self, *inputs: Atom, regions: tuple[Region, ...] = ()) -> tuple[Atom, ...]:
        """As for `Reshape`, sizes may disagree on a path that never runs."""
        x, *sizes = inputs
        pairs = zip(reversed(x.type.shape), reversed(self.infer(*inputs).shape))
        disagree = any(type(own) is type(new) is int and own not in (1, new) for own, new in pairs)
        return Empty(x.type.dtype).emit(*sizes) if disagree else super().emit(*inputs)

    def compute(self, x: Any, *sizes: int) -> Any:
        return np.broadcast_to(x, sizes)

    def transpose(self, operands: Sequence[Any], cotangent: Staged) -> Tangents:
        return [builtin("sum").to_runtime_shape(cotangent, operands[0].shape)]

    def vmap(self, args: Sequence[Staged], axes: Sequence[int], size: Int) -> Mapped:
        x, *shape = args
        axis = axis_within(x, axes[0], shape)
        return broadcast(aligned(x, axes[0], axis, len(shape)), with_entry(shape, axis, size)), axis


@register
class Reshape(ViewOperation):
    """The same elements in C order. It also restates a shape in other, equal, runtime sizes."""

    name = "reshape"
    inputs = ("x", "*sizes")
    keeps_order = rearranges_elements = True

    def infer(self, x: Atom, *sizes: Atom) -> ArrayType:
        return ArrayType(map(atom_size, sizes), x.type.dtype)

    def emit(self, *inputs: Atom, regions: tuple[Region, ...] = ()) -> tuple[Atom, ...]:
        """Sizes that have become static may disagree, on a path that never runs. Any value serves there."""
        x, *sizes = inputs
        counts = {x.type.size, self.infer(*inputs).size}
        return super().emit(*inputs) if len(counts - {None}) < 2 else Empty(x.type.dtype).emit(*sizes)

    def compute(self, x: Any, *sizes: int) -> Any:
        return np.reshape(x, sizes)

    def transpose(self, operands: Sequence[Any], cotangent: Staged) -> Tangents:
        return [reshape(cotangent, operands[0].shape)]

    def vmap(self, args: Sequence[Staged], axes: Sequence[int], size: Int) -> Mapped:
        x, *shape = args
        if x.ndim == 1:
            axis = axis_within(x, 0, shape)
        else:
            axis = len(shape) if axes[0] == x.ndim - 1 else 0
            x = x if axes[0] == x.ndim - 1 else move_axis(x, axes[0], 0)
        return reshape(x, with_entry(shape, axis, size)), axis


@register
@dataclass(frozen=True)
class Permute(ViewOperation):
    """As `np.transpose`."""

    name = "permute"
    rearranges_elements = is_speculatable = True
    axes: tuple[int, ...]

    @property
    def keeps_order(self) -> bool:
        return self.axes == tuple(range(len(self.axes)))

    @property
    def inverse(self) -> tuple[int, ...]:
        return tuple(map(self.axes.index, range(len(self.axes))))

    def infer(self, x: Atom) -> ArrayType:
        return ArrayType([x.type.shape[axis] for axis in self.axes], x.type.dtype)

    def compute(self, x: Any) -> Any:
        return np.transpose(x, self.axes)

    def transpose(self, operands: Sequence[Any], cotangent: Staged) -> Tangents:
        return [permute(cotangent, self.inverse)]

    def vmap(self, args: Sequence[Staged], axes: Sequence[int], size: Int) -> Mapped:
        (at,) = axes
        return permute(args[0], with_entry([axis + (axis >= at) for axis in self.axes], at, at)), at


class Identity(Builtin):
    is_view = True
    cost_class: ClassVar[Cost | None] = Cost.FREE

    def infer(self, x: Atom) -> ArrayType:
        return x.type

    def compute(self, x: Any) -> Any:
        return x

    def vmap(self, args: Sequence[Staged], axes: Axes, size: Int) -> Mapped:
        return self(*args), axes[0]


@register
class StopGradient(Identity):
    """Its input, as a constant to every derivative."""

    name = "stop_gradient"
    differentiable_inputs = ()

    def expand(self, x: Staged) -> Staged:
        return x

    def jvp(self, primals: Sequence[Staged], out: Staged, tangents: Tangents) -> None:
        return None


@register
class Barrier(Identity, ViewOperation):
    """Its input, which no pass may take for its input: what is computed from it again is not merged with the first."""

    name = "barrier"
    selects_elements = False

    def transpose(self, operands: Sequence[Any], cotangent: Staged) -> Tangents:
        return [cotangent]


# These take staged values or atoms, check nothing, and return new values, never views.


def size_atoms(shape: Iterable[Index]) -> list[Atom]:
    return [size_atom(size_of(size)) for size in shape]


def _to_shape(primitive: Builtin, x: Input, shape: Iterable[Index]) -> Staged:
    atom, sizes = atom_of(x), tuple(map(size_of, shape))
    return wrap(atom if atom.type.shape == sizes else primitive.emit(atom, *map(size_atom, sizes))[0])


def broadcast(x: Input, shape: Iterable[Index]) -> Staged:
    return _to_shape(Broadcast(), x, shape)


def reshape(x: Input, shape: Iterable[Index]) -> Staged:
    return _to_shape(Reshape(), x, shape)


def permute(x: Input, axes: Iterable[int]) -> Staged:
    axes = tuple(axes)
    return wrap(atom_of(x)) if axes == tuple(range(len(axes))) else Permute(axes)(x)


def move_axis(x: Input, source: int, destination: int) -> Staged:
    axes = [axis for axis in range(atom_of(x).type.ndim) if axis != source]
    axes.insert(destination, source)
    return permute(x, axes)


def with_entry(entries: Sequence[T], position: int, entry: T) -> tuple[T, ...]:
    return (*entries[:position], entry, *entries[position:])


def without_entry(entries: Sequence[T], position: int) -> tuple[T, ...]:
    return (*entries[:position], *entries[position + 1 :])


def replaced(shape: Sequence[T], axis: int, *new: T) -> tuple[T, ...]:
    """`shape` with any number of sizes in the place of one."""
    return (*shape[:axis], *new, *shape[axis + 1 :])


def item_shape(x: Staged, axis: int | None) -> tuple[Size, ...]:
    """The shape of `x` without its batch axis, if it has one."""
    return x.type.shape if axis is None else without_entry(x.type.shape, axis)


def to_axis(x: Input, axis: int | None, to: int, size: Index) -> Staged:
    """`x` with its batch axis at `to`. If it has none, it is repeated."""
    if axis is not None:
        return move_axis(x, axis, to)
    shape = atom_of(x).type.shape
    return broadcast(aligned(x, None, to, len(shape)), with_entry(shape, to, size))


def aligned(x: Input, axis: int | None, to: int, rank: int) -> Staged:
    """`x` as an elementwise operand for a result whose items have `rank` axes, and whose batch axis is `to`."""
    shape = atom_of(x).type.shape
    if axis is None:
        missing = rank - len(shape)
        return wrap(atom_of(x)) if to <= missing or not shape else reshape(x, with_entry(shape, to - missing, 1))
    missing = rank + 1 - len(shape)
    if to >= missing:
        return move_axis(x, axis, to - missing)
    first = move_axis(x, axis, 0)
    return reshape(first, (first.shape[0], *[1] * (missing - to), *first.shape[1:]))


def axis_within(x: Staged, axis: int, shape: Sequence[Index]) -> int:
    """A batch axis for items of `shape` that are computed from the items of `x`, at which `x` needs no transposing.

    A batch of scalars fits anywhere. It goes last if the items' own last axis is short.
    """
    if x.ndim > 1:
        return axis and axis + len(shape) + 1 - int(x.ndim)
    last, count = size_of(shape[-1]) if shape else 1, x.type.shape[0]
    return len(shape) if type(last) is int and last < (min(count, VECTOR) if type(count) is int else VECTOR) else 0


def empty(shape: Iterable[Index], dtype: np.dtype[Any]) -> Staged:
    return Empty(dtype)(*size_atoms(shape))


def zeros(shape: Iterable[Index], dtype: np.dtype[Any]) -> Staged:
    return broadcast(zero(dtype), shape)


def or_zeros(tangent: Tangent, like: Staged | ArrayType) -> Staged:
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


def element_count(shape: Iterable[Index]) -> Int:
    """The product of sizes, as an int or a staged int64."""
    sizes, multiply = list(map(size_of, shape)), builtin("multiply")()
    count: Int = math.prod(size for size in sizes if isinstance(size, int))
    for size in sizes:
        if not isinstance(size, int):
            count = wrap(size) if type(count) is int and count == 1 else multiply(count, wrap(size))
    return count
