"""Reductions. Each drops its `axes`, which are sorted, and keeps its input's dtype."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from plaingrad.ir import INDEX, ArrayType, Atom, Const
from plaingrad.primitives import elementwise
from plaingrad.primitives.control import cond, for_loop
from plaingrad.primitives.elementwise import Cast, Ufunc, add, divide, equal, multiply, not_equal, scale, subtract
from plaingrad.primitives.indexing import read_item, read_span, write_item
from plaingrad.primitives.shapes import Mapped, broadcast, element_count, empty, permute, reshape
from plaingrad.primitives.ufuncs import absolute, floor_divide, maximum, minimum
from plaingrad.staging.loci import Kind, Locus
from plaingrad.staging.primitive import Builtin
from plaingrad.staging.registry import register
from plaingrad.staging.staged import Index, Int, Staged, Tangent, Tangents, size_of, staged_size
from plaingrad.staging.traits import Cost

_MOST_UNROLLED = 16
_BLOCK = 256
# A sum may be reordered, so one that is not finite is taken again with its terms divided by this.
HEADROOM = 2.0**40


@dataclass(frozen=True)
class Reduction(Builtin):
    is_speculatable, cost_class = True, Cost.REDUCTION
    combine: ClassVar[Ufunc]
    axes: tuple[int, ...]

    @property
    def is_reorderable(self) -> bool:
        """Whether a backend may combine the elements in any order."""
        return True

    def identity(self, dtype: np.dtype[Any]) -> Const:
        """The result for no elements."""
        return Const(self.combine.ufunc.identity, dtype)

    def infer(self, x: Atom) -> ArrayType:
        return ArrayType([size for axis, size in enumerate(x.type.shape) if axis not in self.axes], x.type.dtype)

    def compute(self, x: Any) -> Any:
        return self.combine.ufunc.reduce(x, self.axes, dtype=x.dtype, initial=self.identity(x.dtype).value[()])

    def vmap(self, args: Sequence[Staged], axes: Sequence[int], size: Int) -> Mapped:
        (at,) = axes
        batched = replace(self, axes=tuple(axis + (axis >= at) for axis in self.axes))
        return batched(*args), at - sum(axis < at for axis in self.axes)

    def keep_axes(self, reduced: Staged, shape: Sequence[Index]) -> Staged:
        """The result of reducing an array of `shape`, with a 1 for each axis that it lost."""
        return reshape(reduced, [1 if axis in self.axes else size for axis, size in enumerate(shape)])


@register
class Sum(Reduction):
    name, combine, is_partwise = "sum", add, True

    def compute(self, x: Any) -> Any:
        total = super().compute(x)
        if x.dtype.kind != "f" or np.isfinite(total).all():
            return total
        return np.where(np.isfinite(total), total, super().compute(x / HEADROOM) * HEADROOM)

    jvp = elementwise.linear_jvp

    def transpose(self, operands: Sequence[Any], cotangent: Staged) -> Tangents:
        shape = operands[0].shape
        return [broadcast(self.keep_axes(cotangent, shape) if cotangent.ndim else cotangent, shape)]

    @staticmethod
    def to_runtime_shape(x: Staged, shape: Sequence[Index]) -> Staged:
        """The transpose of `broadcast`, which also repeats along a runtime size of 1."""
        sizes = tuple(map(size_of, shape))
        x = sum_to_shape(x, [1 if size == 1 else full for size, full in zip(sizes, x.shape[x.ndim - len(sizes) :])])
        for axis, size in enumerate(sizes):
            if size != x.type.shape[axis]:
                x = _sum_if_repeated(x, axis, shape[axis])
        return x


@register
@dataclass(frozen=True)
class Product(Reduction):
    """From left to right, as in NumPy: in another order the factors 2, 1/2, 2, ... overflow."""

    name, combine = "prod", multiply
    in_order: bool = True

    @property
    def is_reorderable(self) -> bool:
        return not self.in_order

    def expand(self, x: Staged) -> Staged:
        if x.dtype.kind not in "fc":
            return Product(self.axes, in_order=False)(x)
        kept = [axis for axis in range(x.ndim) if axis not in self.axes]
        shape, count = [x.shape[axis] for axis in kept], element_count([x.shape[axis] for axis in self.axes])
        is_short = isinstance(count := staged_size(size_of(count)), int) and count <= _MOST_UNROLLED
        if is_short or x.ndim - 1 in kept or x.dtype.kind == "c":
            rows = reshape(permute(x, [*self.axes, *kept]), (count, *shape))
            return _multiply_in_turn(broadcast(self.identity(x.dtype), shape), rows)
        lanes = reshape(permute(x, [*kept, *self.axes]), (element_count(shape), count))
        (products,) = for_loop(
            lanes.shape[0],
            lambda i, products: [write_item(products, i, _multiply_by_blocks(read_item(lanes, i)))],
            [empty(lanes.shape[:1], x.dtype)],
        )
        return reshape(products, shape)

    def jvp(self, primals: Sequence[Staged], out: Staged, tangents: Sequence[Staged]) -> Tangent:
        # Multiplying the other elements, and never dividing by one, is exact at zeros to every order.
        (x,) = primals
        order = [*self.axes, *(axis for axis in range(x.ndim) if axis not in self.axes)]
        count = element_count([x.shape[axis] for axis in self.axes])
        rows, tangent = (reshape(permute(value, order), (count, *out.shape)) for value in (x, tangents[0]))

        def step(i: Staged, before: Staged, after: Staged, others: Staged) -> list[Staged]:
            j = subtract(subtract(count, 1), i)
            others = write_item(others, i, multiply(read_item(others, i), before))
            others = write_item(others, j, multiply(read_item(others, j), after))
            return [multiply(before, read_item(rows, i)), multiply(after, read_item(rows, j)), others]

        ones = [broadcast(self.identity(x.dtype), shape) for shape in (out.shape, out.shape, rows.shape)]
        return Sum((0,))(scale(tangent, for_loop(count, step, ones)[2]))


def _multiply_in_turn(start: Staged, rows: Staged) -> Staged:
    if isinstance(rows.shape[0], int) and rows.shape[0] <= _MOST_UNROLLED:
        return functools.reduce(multiply, [read_item(rows, i) for i in range(rows.shape[0])], start)
    return for_loop(rows.shape[0], lambda i, product: [multiply(product, read_item(rows, i))], [start])[0]


def _multiply_by_blocks(vector: Staged) -> Staged:
    """A block may take any order if the products of its large and of its small factors, which bound all, are normal."""
    unordered, limits = Product((0,), in_order=False), np.finfo(vector.dtype)

    def step(i: Staged, product: Staged) -> list[Staged]:
        block = read_span(vector, multiply(i, _BLOCK), _BLOCK)
        whole, size = unordered(block), absolute(block)
        is_safe = (unordered(maximum(size, 1)) < limits.max) & (unordered(minimum(size, 1)) > limits.tiny)
        return cond(is_safe, lambda: [multiply(product, whole)], lambda: [_multiply_in_turn(product, block)])

    blocks, product = floor_divide(vector.shape[0], _BLOCK), vector.dtype.type(1)
    if size_of(blocks) != 0:
        (product,) = for_loop(blocks, step, [product])
    done = multiply(blocks, _BLOCK)
    return _multiply_in_turn(product, read_span(vector, done, subtract(vector.shape[0], done)))


class Extremum(Reduction):
    """NaN wins, and tied elements share the derivative equally. On bools, these are `any` and `all`."""

    def jvp(self, primals: Sequence[Staged], out: Staged, tangents: Sequence[Staged]) -> Tangent:
        (x,) = primals
        wins = Cast(x.dtype)(equal(x, self.keep_axes(out, x.shape)))
        return scale(Sum(self.axes)(scale(tangents[0], wins)), divide(1, Sum(self.axes)(wins)))

    @property
    def loci(self) -> tuple[Locus, ...]:  # type: ignore[override]
        def is_tied(order: int, x: Staged, out: Staged) -> Staged:
            return (Sum(self.axes)(Cast(INDEX)(equal(x, self.keep_axes(out, x.shape)))) > 1) & np.isfinite(out)

        return (Locus(Kind.KINK, None, test=is_tied),)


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


def sum_to_shape(x: Staged, shape: Sequence[Index]) -> Staged:
    """The transpose of repeating an array of `shape` along the axes that it lacks or where it is statically 1."""
    sizes = (1,) * (x.ndim - len(shape)) + tuple(map(size_of, shape))
    axes = tuple(axis for axis, size in enumerate(sizes) if size == 1 and x.type.shape[axis] != 1)
    return reshape(Sum(axes)(x) if axes else x, shape)


def _sum_if_repeated(x: Staged, axis: int, size: Index) -> Staged:
    shape = (*x.shape[:axis], size, *x.shape[axis + 1 :])
    if isinstance(size_of(size), int):
        return reshape(x, shape)
    is_repeated = not_equal(size, x.shape[axis])
    return cond(is_repeated, lambda: [reshape(Sum((axis,))(x), shape)], lambda: [reshape(x, shape)])[0]


def everywhere(flags: Staged) -> Staged:
    """Whether all of the staged bools hold."""
    return Min(tuple(range(flags.ndim)))(flags) if flags.ndim else flags
