"""The primitives that sort or partition the last axis. NaN is last.

NumPy's kernels use the widest vectors, and native code calls them. A short axis is ranked inline instead, unless the
result would show the order in which NumPy's kernel happens to leave ties, or the two sides of a partition.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from plaingrad.ir import INDEX, ArrayType, Atom, is_inexact
from plaingrad.library.support.axes import positions
from plaingrad.primitives.control import cond
from plaingrad.primitives.indexing import Gather, InvertPermutation, Scatter
from plaingrad.primitives.promotion import convert
from plaingrad.primitives.reductions import Sum, everywhere
from plaingrad.primitives.shapes import Mapped, empty, move_axis, reshape, to_axis
from plaingrad.staging.primitive import Builtin
from plaingrad.staging.registry import register
from plaingrad.staging.staged import Int, Staged

LONGEST_RANKED = 32
_MOST_SELECTED = 8


@dataclass(frozen=True)
class Ordering(Builtin):
    def infer(self, x: Atom, *rest: Atom) -> ArrayType:
        return ArrayType(x.type.shape, INDEX)

    def vmap(self, args: Sequence[Staged], axes: Sequence[int], size: Int) -> tuple[Staged, int]:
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
        return np.argpartition(x, kth) if x.size and kth.size else np.indices(x.shape)[-1]

    def vmap(self, args: Sequence[Staged], axes: Sequence[int], size: Int) -> Mapped:
        if axes[1] is not None:
            return NotImplemented  # type: ignore[no-any-return]
        return self(move_axis(args[0], axes[0], 0), args[1]), 0


@register
class Partition(Argpartition):
    """As `np.partition`, whose order need not be that of `np.argpartition`."""

    name = "partition"

    def infer(self, x: Atom, *rest: Atom) -> ArrayType:
        return x.type

    def compute(self, x: Any, kth: Any) -> Any:
        return np.partition(x, kth) if x.size and kth.size else x

    def jvp(self, primals: Sequence[Staged], out: Staged, tangents: Sequence[Staged]) -> Staged:
        ranks = InvertPermutation()(sorting_order(out, stable=True))
        return take_last(tangents[0], take_last(sorting_order(primals[0], stable=True), ranks))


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

    def jvp(self, primals: Sequence[Staged], out: Staged, tangents: Sequence[Staged]) -> Staged:
        return take_last(tangents[0], take_last(Argpartition()(*primals), primals[1]))

    def vmap(self, args: Sequence[Staged], axes: Sequence[int], size: Int) -> tuple[Staged, int]:
        if axes[1] is None:
            return super().vmap(args, axes, size)
        x, kth = (to_axis(value, axis, 0, size) for value, axis in zip(args, axes))
        return take_last(Sort()(x), reshape(kth, (size, *[1] * (x.ndim - 2), kth.shape[1]))), 0


@register
class Sort(Ordering):
    name = "sort"

    def infer(self, x: Atom, *rest: Atom) -> ArrayType:
        return x.type

    def compute(self, x: Any) -> Any:
        return np.sort(x)

    def jvp(self, primals: Sequence[Staged], out: Staged, tangents: Sequence[Staged]) -> Staged:
        return take_last(tangents[0], Argsort(stable=False)(primals[0]))


def precedes(a: Staged, b: Staged) -> Staged:
    """Whether `a` is sorted strictly before `b`."""
    return (a < b) | (b != b) & (a == a) if is_inexact(a.dtype) else a < b


def _fibers(x: Staged) -> list[Staged]:
    return [positions(size, axis, x.ndim) for axis, size in enumerate(x.shape[:-1])]


def take_last(x: Staged, index: Staged) -> Staged:
    """`take_along_axis` on the last axis, for positions that are in bounds."""
    return Gather()(x, *_fibers(x), index)


def _is_short(x: Staged) -> bool:
    return isinstance(x.shape[-1], int) and x.shape[-1] <= LONGEST_RANKED and x.dtype.kind != "c"


def _order_by_ranks(x: Staged) -> Staged:
    """Each element's place is the number of those before it, which needs no branch."""
    size, other, this = x.shape[-1], x[..., :, None], x[..., None, :]
    earlier = positions(size, 0, 2) < positions(size, 1, 2)
    before = precedes(other, this) | earlier & ~precedes(this, other)
    ranks = Sum((x.ndim - 1,))(convert(before, INDEX))
    return Scatter()(empty(x.shape, INDEX), positions(size), *_fibers(x), ranks)


def sorting_order(x: Staged, *, stable: bool) -> Staged:
    if not _is_short(x):
        return Argsort(stable)(x)
    order = _order_by_ranks(x)
    if stable:
        return order
    ordered = take_last(x, order)
    has_no_ties = everywhere(precedes(ordered[..., :-1], ordered[..., 1:]))
    return cond(has_no_ties, lambda: [order], lambda: [Argsort(stable=False)(x)])[0]


def in_order(x: Staged) -> Staged:
    return take_last(x, _order_by_ranks(x)) if _is_short(x) else Sort()(x)


def at_ranks(x: Staged, kth: Staged) -> Staged:
    """The elements that sorting would put at `kth`: a vector, or one for each fiber."""
    return take_last(in_order(x), kth) if _is_short(x) or kth.ndim > 1 else OrderStatistics()(x, kth)
