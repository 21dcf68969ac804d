"""Reductions. Each drops its `axes`, which are sorted, and keeps its input's dtype."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from plaingrad.ir import ArrayType, Atom, Const
from plaingrad.primitives.base import Builtin
from plaingrad.primitives.control import cond, for_loop
from plaingrad.primitives.elementwise import Cast, Ufunc, add, divide, equal, multiply, not_equal, scale, subtract
from plaingrad.primitives.indexing import read_item, write_item
from plaingrad.primitives.registry import register
from plaingrad.primitives.shapes import Mapped, broadcast, element_count, permute, reshape
from plaingrad.primitives.staged import Value, size_of
from plaingrad.primitives.ufuncs import maximum, minimum


@dataclass(frozen=True)
class Reduction(Builtin):
    combine: ClassVar[Ufunc]
    axes: tuple[int, ...]

    def identity(self, dtype: np.dtype[Any]) -> Const:
        """The result for no elements."""
        return Const(self.combine.ufunc.identity, dtype)

    def infer(self, x: Atom) -> ArrayType:
        return ArrayType([size for axis, size in enumerate(x.type.shape) if axis not in self.axes], x.type.dtype)

    def compute(self, x: Any) -> Any:
        return self.combine.ufunc.reduce(x, self.axes, dtype=x.dtype, initial=self.identity(x.dtype).value[()])

    def vmap(self, args: Sequence[Value], axes: Sequence[int], size: Value) -> Mapped:
        (at,) = axes
        batched = replace(self, axes=tuple(axis + (axis >= at) for axis in self.axes))
        return batched(*args), at - sum(axis < at for axis in self.axes)

    def keep_axes(self, reduced: Value, shape: Sequence[Value]) -> Value:
        """The result of reducing an array of `shape`, with a 1 for each axis that it lost."""
        return reshape(reduced, [1 if axis in self.axes else size for axis, size in enumerate(shape)])


@register
class Sum(Reduction):
    name, combine = "sum", add

    def jvp(self, primals: Sequence[Value], out: Value, tangents: Sequence[Value]) -> Value:
        return self(tangents[0])

    def transpose(self, operands: Sequence[Value], cotangent: Value) -> list[Value]:
        shape = operands[0].shape
        return [broadcast(self.keep_axes(cotangent, shape) if cotangent.ndim else cotangent, shape)]


@register
class Product(Reduction):
    name, combine = "prod", multiply

    def jvp(self, primals: Sequence[Value], out: Value, tangents: Sequence[Value]) -> Value:
        # Multiplying the other elements, and never dividing by one, is exact at zeros to every order.
        (x,) = primals
        order = [*self.axes, *(axis for axis in range(x.ndim) if axis not in self.axes)]
        count = element_count([x.shape[axis] for axis in self.axes])
        rows, tangent = (reshape(permute(value, order), (count, *out.shape)) for value in (x, tangents[0]))

        def step(i: Value, before: Value, after: Value, others: Value) -> list[Value]:
            j = subtract(subtract(count, 1), i)
            others = write_item(others, i, multiply(read_item(others, i), before))
            others = write_item(others, j, multiply(read_item(others, j), after))
            return [multiply(before, read_item(rows, i)), multiply(after, read_item(rows, j)), others]

        ones = [broadcast(self.identity(x.dtype), shape) for shape in (out.shape, out.shape, rows.shape)]
        return Sum((0,))(scale(tangent, for_loop(count, step, ones)[2]))


class Extremum(Reduction):
    """NaN wins, and tied elements share the slope equally. On bools, these are `any` and `all`."""

    def jvp(self, primals: Sequence[Value], out: Value, tangents: Sequence[Value]) -> Value:
        (x,) = primals
        wins = Cast(x.dtype)(equal(x, self.keep_axes(out, x.shape)))
        return scale(Sum(self.axes)(scale(tangents[0], wins)), divide(1, Sum(self.axes)(wins)))


def _limits(dtype: np.dtype[Any]) -> tuple[Any, Any]:
    if dtype.kind in "iu":
        return np.iinfo(dtype).min, np.iinfo(dtype).max
    return (False, True) if dtype.kind == "b" else (-np.inf, np.inf)


@register
class Max(Extremum):
    name, combine = "max", maximum

    def identity(self, dtype: np.dtype[Any]) -> Const:
        return Const(_limits(dtype)[0], dtype)


@register
class Min(Extremum):
    name, combine = "min", minimum

    def identity(self, dtype: np.dtype[Any]) -> Const:
        return Const(_limits(dtype)[1], dtype)


def sum_to_shape(x: Value, shape: Sequence[Value]) -> Value:
    """The transpose of repeating an array of `shape` along the axes that it lacks or where it is statically 1."""
    sizes = (1,) * (x.ndim - len(shape)) + tuple(map(size_of, shape))
    axes = tuple(axis for axis, size in enumerate(sizes) if size == 1 and x.type.shape[axis] != 1)
    return reshape(Sum(axes)(x) if axes else x, shape)


def sum_to_runtime_shape(x: Value, shape: Sequence[Value]) -> Value:
    """The transpose of `broadcast`, which also repeats along a runtime size of 1."""
    sizes = tuple(map(size_of, shape))
    x = sum_to_shape(x, [1 if size == 1 else full for size, full in zip(sizes, x.shape[x.ndim - len(sizes) :])])
    for axis, size in enumerate(sizes):
        if size != x.type.shape[axis]:
            x = _sum_if_repeated(x, axis, shape[axis])
    return x


def _sum_if_repeated(x: Value, axis: int, size: Value) -> Value:
    shape = (*x.shape[:axis], size, *x.shape[axis + 1 :])
    if isinstance(size_of(size), int):
        return reshape(x, shape)
    is_repeated = not_equal(size, x.shape[axis])
    return cond(is_repeated, lambda: [reshape(Sum((axis,))(x), shape)], lambda: [reshape(x, shape)])[0]


def everywhere(flags: Value) -> Value:
    """Whether all of the staged bools hold."""
    return Min(tuple(range(flags.ndim)))(flags) if flags.ndim else flags
