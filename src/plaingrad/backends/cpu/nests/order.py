"""Chooses the order of a nest's loops, and how many points its innermost loop takes at a time."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from plaingrad.backends.cpu.counts import Count, estimate
from plaingrad.backends.cpu.llvm import host
from plaingrad.backends.cpu.nests.kernel import Kernel, Loops, Stream

_NEAR = 8  # Up to this stride, neighbouring lanes share cache lines.


def register_lanes(kernel: Kernel) -> int:
    """The points that fill one register. Integers beside floats are mostly indices, and do not count."""
    dtypes = [term.dtype for term in kernel.terms]
    widest = max(dtype.itemsize for dtype in [dtype for dtype in dtypes if dtype.kind == "f"] or dtypes)
    return host.cpu().vector_bytes // widest


def unrolled_lanes(kernel: Kernel) -> int:
    """The points of one trip: several registers of them, so that the next need not wait for the last."""
    if kernel.cost <= 10 and len(kernel.reductions) <= 2:
        return 4 * register_lanes(kernel)
    return (2 if kernel.cost <= 60 else 1) * register_lanes(kernel)


def may_be_unit(stream: Stream, axis: int) -> bool:
    """Whether a stride that only run time knows is likely to be 1."""
    others = stream.strides[axis + 1 :]
    return not isinstance(stream.strides[axis], int) and 1 not in stream.strides and all(s == 0 for s in others)


def arrange(loops: Loops) -> Loops:
    """The same work in as few loops as can be, and at least one, with the best one for vectors innermost."""
    loops = _merge(loops)
    if loops.kernel.is_ordered:
        return loops
    axes = range(len(loops.extents))
    inner = min(reversed(axes), key=lambda axis: _cost_as_innermost(loops, axis))
    return _merge(_take_axes(loops, [*(axis for axis in axes if axis != inner), inner]))


def _take_axes(loops: Loops, axes: Sequence[int]) -> Loops:
    operands = (replace(stream, strides=tuple(stream.strides[axis] for axis in axes)) for stream in loops.operands)
    return Loops(loops.kernel, tuple(loops.extents[axis] for axis in axes), tuple(operands))


def _merge(loops: Loops) -> Loops:
    """Drop the loops of one trip, and join each loop to the one outside it where no operand has a gap."""
    axes: list[int] = []
    extents: list[Count] = []
    for axis, extent in enumerate(loops.extents):
        if extent == 1:
            continue
        if axes and extent != 0 and all(s.strides[axes[-1]] == s.strides[axis] * extent for s in loops.operands):
            axes[-1], extents[-1] = axis, extents[-1] * extent
        else:
            axes.append(axis)
            extents.append(extent)
    if not axes:
        return Loops(loops.kernel, (1,), tuple(replace(stream, strides=(0,)) for stream in loops.operands))
    return replace(_take_axes(loops, axes), extents=tuple(extents))


def _cost_as_innermost(loops: Loops, axis: int) -> float:
    """Roughly the cycles for each point."""
    kernel, extent = loops.kernel, max(estimate(loops.extents[axis]), 1)
    lanes = register_lanes(kernel)
    folded = sum(loops.operands[sink.operand].strides[axis] == 0 for sink in kernel.reductions)
    row = -(-extent // lanes) * kernel.cost + 2 + 4 * folded
    strided = [s.strides[axis] for s in loops.operands if s.strides[axis] not in (0, 1) and not may_be_unit(s, axis)]
    return row / extent + sum(1.0 if abs(estimate(stride)) <= _NEAR else 3.0 for stride in strided)
