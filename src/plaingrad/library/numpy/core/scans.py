"""Prefix scans along an axis: `cumsum`, `cumprod` and `ufunc.accumulate`."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from plaingrad.ir import ArrayType, Atom
from plaingrad.library.numpy.core.reductions import summing_dtype
from plaingrad.library.support import sizes
from plaingrad.library.support.arguments import DTypeLike
from plaingrad.library.support.axes import read_axis_or_first, with_axis
from plaingrad.library.support.operands import Out, strong
from plaingrad.library.support.results import deliver, fresh
from plaingrad.primitives.control import cond, for_loop
from plaingrad.primitives.elementwise import add, less
from plaingrad.primitives.indexing import POINT, Read, Write
from plaingrad.primitives.promotion import convert
from plaingrad.primitives.shapes import Linear, broadcast, element_count, replaced, reshape
from plaingrad.staging.hooks import implements, method
from plaingrad.staging.registry import register
from plaingrad.staging.staged import ArrayLike, Int, Staged


def scan(combine: Callable[[Staged, Staged], Staged], x: Staged, axis: int) -> Staged:
    """The running results of `combine` along an axis, computed in the order of memory."""
    outer, length, inner = element_count(x.shape[:axis]), x.shape[axis], x.shape[axis + 1 :]
    fibers = reshape(x, (outer, length, *inner))
    steps = (POINT, POINT, *[1] * len(inner))

    def window(fiber: Int, i: Int) -> tuple[Int, ...]:
        return (fiber, i, *[0] * len(inner), *inner)

    def scan_fiber(fiber: Int, results: Staged) -> list[Staged]:
        def advance(i: Staged, running: Staged, results: Staged) -> list[Staged]:
            place = window(fiber, add(i, 1))
            running = combine(running, Read(steps)(fibers, *place))
            return [running, Write(steps)(results, running, *place)]

        return for_loop(sizes.plus(length, -1), advance, [Read(steps)(fibers, *window(fiber, 0)), results])[1:]

    def scan_all() -> list[Staged]:
        return scan_fiber(0, fibers) if sizes.same(outer, 1) else for_loop(outer, scan_fiber, [fibers])

    return reshape(cond(less(1, length), scan_all, lambda: [fibers])[0], x.shape)


@register
@dataclass(frozen=True)
class CumulativeSum(Linear):
    name = "cumulative_sum"
    axis: int

    def infer(self, x: Atom) -> ArrayType:
        return x.type

    def compute(self, x: Any) -> Any:
        return np.cumsum(x, self.axis, x.dtype)

    def expand(self, x: Staged) -> Staged:
        return scan(add, x, self.axis)

    def transpose(self, operands: Sequence[Staged], cotangent: Staged) -> list[Staged]:
        return [np.flip(self(np.flip(cotangent, self.axis)), self.axis)]

    def vmap(self, args: Sequence[Staged], axes: Sequence[int], size: Int) -> tuple[Staged, int]:
        return CumulativeSum(self.axis + (axes[0] <= self.axis))(args[0]), axes[0]


def accumulate(ufunc: np.ufunc, x: Staged, axis: int) -> Staged:
    """`ufunc.accumulate` in the dtype of `x`."""
    return fresh(CumulativeSum(axis)(x) if ufunc is np.add else scan(ufunc, x, axis))


def _running(
    ufunc: np.ufunc, a: ArrayLike, axis: int | None = None, dtype: DTypeLike = None, out: Out = None
) -> Staged:
    a, axis = with_axis(a, axis)
    return deliver(accumulate(ufunc, convert(a, summing_dtype(a, dtype, out)), axis), out)


def _cumulative(
    ufunc: np.ufunc,
    x: ArrayLike,
    /,
    *,
    axis: int | None = None,
    dtype: DTypeLike = None,
    out: Out = None,
    include_initial: bool = False,
) -> Staged:
    if axis is None and strong(x).ndim > 1:
        raise ValueError("For arrays which have more than one dimension ``axis`` argument is required.")
    result = _running(ufunc, x, axis, summing_dtype(strong(x), dtype, out))
    if include_initial:
        axis = read_axis_or_first(axis, result.ndim)
        initial = broadcast(result.dtype.type(ufunc.identity), replaced(result.shape, axis, 1))
        result = np.concatenate([initial, result], axis)
    return deliver(result, out)


cumsum = method("cumsum")(implements(np.cumsum)(functools.partial(_running, np.add)))
cumprod = method("cumprod")(implements(np.cumprod)(functools.partial(_running, np.multiply)))
implements(np.cumulative_sum)(functools.partial(_cumulative, np.add))
implements(np.cumulative_prod)(functools.partial(_cumulative, np.multiply))
