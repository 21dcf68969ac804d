"""The primitives that put the last axis in order. NaN is last.

NumPy's kernels use the widest vectors, and native code calls them. A short axis is ranked inline instead.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from plaingrad.ir import INDEX, ArrayType, Atom, is_inexact
from plaingrad.library.ranges import positions
from plaingrad.primitives.base import Builtin
from plaingrad.primitives.indexing import Gather, Scatter
from plaingrad.primitives.promotion import convert
from plaingrad.primitives.reductions import Sum
from plaingrad.primitives.registry import register
from plaingrad.primitives.shapes import broadcast, empty, move_axis, reshape
from plaingrad.primitives.staged import Value

LONGEST_RANKED = 32
_MOST_SELECTED = 8


@dataclass(frozen=True)
class Ordering(Builtin):
    def infer(self, x: Atom, *rest: Atom) -> ArrayType:
        return ArrayType(x.type.shape, INDEX)

    def vmap(self, args: Sequence[Value], axes: Sequence[int], size: Value) -> tuple[Value, int]:
        return self(move_axis(args[0], axes[0], 0)), 0


@register
@dataclass(frozen=True)
class Argsort(Ordering):
    name = "argsort"
    stable: bool

    def compute(self, x: Any) -> Any:
        return np.argsort(x, stable=self.stable)


@register
class Argpartition(Ordering):
    """An order in which the elements at the positions `kth`, a vector that is in bounds, are as if sorted."""

    name = "argpartition"
    inputs = ("x", "kth")

    def compute(self, x: Any, kth: Any) -> Any:
        return np.argpartition(x, kth) if x.size and kth.size else np.argsort(x)

    def vmap(self, args: Sequence[Value], axes: Sequence[int], size: Value) -> tuple[Value, int]:
        x = broadcast(args[0], (size, *args[0].shape)) if axes[0] is None else move_axis(args[0], axes[0], 0)
        if axes[1] is None:
            return self(x, args[1]), 0
        kth = move_axis(args[1], axes[1], 0)
        return self.for_each_lane(x, reshape(kth, (size, *[1] * (x.ndim - 2), kth.shape[1]))), 0

    def for_each_lane(self, x: Value, kth: Value) -> Value:
        """The result when `kth` has the rank of `x`, and so differs from lane to lane."""
        return Argsort(stable=False)(x)


@register
class OrderStatistics(Argpartition):
    """The elements that sorting would put at the positions `kth`."""

    name = "order_statistics"

    def infer(self, x: Atom, *rest: Atom) -> ArrayType:
        return ArrayType((*x.type.shape[:-1], *rest[0].type.shape), x.type.dtype)

    def compute(self, x: Any, kth: Any) -> Any:
        wanted, start = np.unique(kth), 0
        if len(wanted) > _MOST_SELECTED:
            return np.sort(x)[..., kth]
        # NumPy's vector kernel selects one position at a time.
        work = np.array(x)
        for position in wanted:
            work[..., start:].partition(position - start)
            start = position + 1
        return work[..., kth]

    def jvp(self, primals: Sequence[Value], out: Value, tangents: Sequence[Value]) -> Value:
        return take_last(tangents[0], take_last(Argpartition()(*primals), primals[1]))

    def for_each_lane(self, x: Value, kth: Value) -> Value:
        return take_last(Sort()(x), kth)


@register
class Sort(Ordering):
    name = "sort"

    def infer(self, x: Atom, *rest: Atom) -> ArrayType:
        return x.type

    def compute(self, x: Any) -> Any:
        return np.sort(x)

    def jvp(self, primals: Sequence[Value], out: Value, tangents: Sequence[Value]) -> Value:
        return take_last(tangents[0], Argsort(stable=False)(primals[0]))


def precedes(a: Value, b: Value) -> Value:
    """Whether `a` is sorted strictly before `b`."""
    return (a < b) | (b != b) & (a == a) if is_inexact(a.dtype) else a < b


def _lanes(x: Value) -> list[Value]:
    return [positions(size, axis, x.ndim) for axis, size in enumerate(x.shape[:-1])]


def take_last(x: Value, index: Value) -> Value:
    """`take_along_axis` on the last axis, for positions that are in bounds."""
    return Gather()(x, *_lanes(x), index)


def _is_short(x: Value) -> bool:
    return isinstance(x.shape[-1], int) and x.shape[-1] <= LONGEST_RANKED and x.dtype.kind != "c"


def _order_by_ranks(x: Value) -> Value:
    """Each element's place is the number of those before it, which needs no branch."""
    size, other, this = x.shape[-1], x[..., :, None], x[..., None, :]
    earlier = positions(size, 0, 2) < positions(size, 1, 2)
    before = precedes(other, this) | earlier & ~precedes(this, other)
    ranks = Sum((x.ndim - 1,))(convert(before, INDEX))
    return Scatter()(empty(x.shape, INDEX), positions(size), *_lanes(x), ranks)


def sorting_order(x: Value, *, stable: bool) -> Value:
    return _order_by_ranks(x) if _is_short(x) else Argsort(stable)(x)


def partitioning_order(x: Value, kth: Value) -> Value:
    return _order_by_ranks(x) if _is_short(x) else Argpartition()(x, kth)


def in_order(x: Value) -> Value:
    return take_last(x, _order_by_ranks(x)) if _is_short(x) else Sort()(x)


def at_ranks(x: Value, kth: Value) -> Value:
    """The elements that sorting would put at `kth`: a vector, or one for each lane."""
    return take_last(in_order(x), kth) if _is_short(x) or kth.ndim > 1 else OrderStatistics()(x, kth)
