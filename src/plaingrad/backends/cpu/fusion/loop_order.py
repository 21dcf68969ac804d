"""Loop interchange and collapsing: put a nest's loops in the order of memory, and make them as few as can be.

before:  for j in range(m): for i in range(n): y[i, j] = x[i, j]
after:   for k in range(n * m): y.flat[k] = x.flat[k]
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from plaingrad.backends.cpu.fusion.kernel import Loops
from plaingrad.backends.cpu.symbolic_sizes import Count, estimate


def simplified(loops: Loops) -> Loops:
    """The same work in at least one loop. One moves inwards only if no operand's stride along it is the longer."""
    axes: list[int] = []
    for axis in (axis for axis, extent in enumerate(loops.extents) if extent != 1):
        position = len(axes)
        while position and not loops.kernel.is_ordered and _is_outside(loops, axis, axes[position - 1]):
            position -= 1
        axes.insert(position, axis)
    return merged(with_axes(loops, axes))


def with_axes(loops: Loops, axes: Sequence[int]) -> Loops:
    operands = (replace(stream, strides=tuple(stream.strides[axis] for axis in axes)) for stream in loops.operands)
    return replace(loops, extents=tuple(loops.extents[axis] for axis in axes), operands=tuple(operands))


def _is_outside(loops: Loops, axis: int, other: int) -> bool:
    pairs = [(stream.strides[axis], stream.strides[other]) for stream in loops.operands]
    return {abs(estimate(own)) > abs(estimate(theirs)) for own, theirs in pairs if own != 0 and theirs != 0} == {True}


def merged(loops: Loops) -> Loops:
    """Join each loop to the one outside it where no operand has a gap."""
    axes: list[int] = []
    extents: list[Count] = []
    for axis, extent in enumerate(loops.extents):
        if axes and extent != 0 and all(s.strides[axes[-1]] == s.strides[axis] * extent for s in loops.operands):
            axes[-1], extents[-1] = axis, extents[-1] * extent
        else:
            axes.append(axis)
            extents.append(extent)
    if not axes:
        return replace(loops, extents=(1,), operands=tuple(replace(each, strides=(0,)) for each in loops.operands))
    return replace(with_axes(loops, axes), extents=tuple(extents))
