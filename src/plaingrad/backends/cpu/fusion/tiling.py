"""Register tiling: chooses the axis along which a loop nest is vectorised, and another that is unrolled and jammed.

Rows share loads and the shuffles that finish their reductions, and are transposed in registers where memory runs
across them. A short axis, such as that of coordinates, becomes the rows and needs no loop at all.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

from plaingrad.backends.cpu import maths
from plaingrad.backends.cpu.arrays import Pointer
from plaingrad.backends.cpu.fusion import loop_order
from plaingrad.backends.cpu.fusion.kernel import Apply, Kernel, Load, Loops, Reduce, Stream, Term
from plaingrad.backends.cpu.fusion.tile_memory import SPANNED
from plaingrad.backends.cpu.llvm import host
from plaingrad.backends.cpu.symbolic_sizes import Count, estimate, product
from plaingrad.backends.cpu.vectors import has_masks
from plaingrad.primitives import cost_model

MOST_ROWS = 8
_MOST_REGISTERS = 4  # For each row.
_MOST_CODE = 200  # The cost of an iteration with several rows. LLVM's time grows with it.
_WORTH_ROWS = 1 << 11  # Points, in all runs.
_WORTH_REGISTERS = 1 << 8
_WORTH_MUCH_CODE = 1 << 19
_GAIN_OF_ROWS = 0.85


def register_lanes(kernel: Kernel) -> int:
    """The points that fill one register. Integers beside floats are mostly indices, and do not count."""
    dtypes = [term.dtype for term in kernel.terms]
    widest = max(dtype.itemsize for dtype in [dtype for dtype in dtypes if dtype.kind == "f"] or dtypes)
    return host.cpu().vector_bytes // widest


def may_be_unit(stream: Stream) -> bool:
    """Whether an innermost stride that only run time knows is likely to be 1, or the 0 of a size that repeats."""
    return not isinstance(stream.strides[-1], int) and 1 not in stream.strides


def is_multiple(extent: Count, of: int) -> bool:
    return (extent if isinstance(extent, int) else extent.coefficient) % of == 0


@dataclass(frozen=True)
class TilePlan:
    """The lanes lie along the last axis of `loops`, and the `rows` along `row_axis`."""

    loops: Loops
    row_axis: int | None = None
    rows: int = 1

    @property
    def lane_axis(self) -> int:
        return len(self.loops.extents) - 1

    @property
    def points(self) -> int:
        return estimate(product(self.loops.extents)) * self.loops.runs

    @cached_property
    def register(self) -> int:
        return register_lanes(self.loops.kernel)

    @cached_property
    def guessed(self) -> list[int]:
        """The operands for which the vector code assumes what `may_be_unit` suggests."""
        return [number for number, stream in enumerate(self.loops.operands) if may_be_unit(stream)]

    @cached_property
    def is_contiguous(self) -> bool:
        return all(stream.strides[-1] in (0, 1) or may_be_unit(stream) for stream in self.loops.operands)

    @cached_property
    def has_static_lanes(self) -> bool:
        return isinstance(self.loops.extents[-1], int) and not self.guessed

    @cached_property
    def has_masks(self) -> bool:
        """Whether what whole registers leave of a runtime extent is one masked iteration, and not a scalar loop."""
        kernel, starts = self.loops.kernel, [stream.start for stream in self.loops.operands]
        is_native = all(has_masks(start.dtype) for start in starts if isinstance(start, Pointer))
        is_gathered_row = any(isinstance(t, Load) and t.inputs and self.loops.walked(t.operand) for t in kernel.terms)
        return is_native and self.is_contiguous and not (self.has_static_lanes or kernel.is_ordered or is_gathered_row)

    @cached_property
    def lanes(self) -> int:
        """The points in a row of a full iteration: several registers, so that one need not wait for another."""
        kernel, extent = self.loops.kernel, self.loops.extents[-1]
        if self.has_static_lanes and self.is_contiguous and isinstance(extent, int):
            registers = -(-extent // self.register)
            if registers in (1, 2, _MOST_REGISTERS) and registers * self.rows * kernel.cost <= _MOST_CODE:
                return extent
        return self.register * max(1 << (self._registers // self.rows).bit_length() >> 1, 1)

    @property
    def _registers(self) -> int:
        """A light kernel needs them to hide the loop, and a chain of polynomials to hide its latency."""
        kernel, cost = self.loops.kernel, self._cost_of_register
        series = sum(isinstance(term, Apply) and term.primitive.name in maths.KERNELS for term in kernel.terms)
        is_light = cost <= 16 and len(kernel.reductions) <= 2
        is_long_chain = series > 1 and cost <= _MOST_CODE and self.points >= _WORTH_MUCH_CODE
        if self.points < _WORTH_REGISTERS:
            return 1
        return _MOST_REGISTERS if is_light or is_long_chain else 2 if cost <= 60 else 1

    @cached_property
    def looped(self) -> list[int]:
        """The axes that need a loop, since one tile does not cover them."""
        sides = {self.row_axis: self.rows, self.lane_axis: self.lanes if self.has_static_lanes else None}
        return [axis for axis, extent in enumerate(self.loops.extents) if extent != sides.get(axis)]

    def level_of(self, axes: frozenset[int]) -> int:
        """How many loops must be entered for these axes to have their indices."""
        return max((level + 1 for level, axis in enumerate(self.looped) if axis in axes), default=0)

    # The estimates are in cycles.

    @property
    def cycles(self) -> float:
        """For each point."""
        extent, loops = max(estimate(self.loops.extents[-1]), 1), self.loops
        row = -(-extent // self.register) * self._cost_of_register + 2 / self.rows
        row += sum(self._cost_of_finishing(sink, extent) for sink in loops.kernel.reductions)
        narrow = [axes for axes in loops.axes_of.values() if self.lane_axis not in axes and self.lane_axis - 1 in axes]
        return (row + len(narrow) / 2) / extent

    @cached_property
    def _cost_of_register(self) -> float:
        kernel, axes_of = self.loops.kernel, self.loops.axes_of
        wide = [term for term in kernel.terms if self.lane_axis in axes_of[term]]
        computing = sum(self._shared(self._cost_of_term(term), axes_of[term]) for term in wide)
        return computing + sum(3 + self._cost_of_access(s.operand) for s in kernel.stores) + len(kernel.reductions)

    def _shared(self, cost: float, axes: frozenset[int]) -> float:
        return cost if self.row_axis in axes else cost / self.rows

    def _cost_of_term(self, term: Term) -> float:
        if not isinstance(term, Load):
            return cost_model.vector_cost(term.primitive)
        is_scattered = any(self.lane_axis in self.loops.axes_of[index] for index in term.inputs)
        return 2 * self.register if is_scattered else self._cost_of_access(term.operand)

    def _cost_of_access(self, operand: int) -> float:
        stream = self.loops.operands[operand]
        stride = abs(estimate(stream.strides[-1]))
        if stride <= 1 or may_be_unit(stream):
            return 1
        if any(store.operand == operand for bundle in self.loops.kernel.bundles for store in bundle):
            return 2
        if self.row_axis is not None and stream.strides[self.row_axis] == 1:
            return 1 + math.log2(self.rows) + (0 if stride == self.rows else 2 * self.register / self.rows)
        return 2 * stride if stride <= SPANNED else self.register * (1 if stride <= 2 * SPANNED else 3)

    def _cost_of_finishing(self, sink: Reduce, extent: int) -> float:
        """For each row: to combine its lanes if they are reduced, or else to add it to memory."""
        walked = self.loops.walked(sink.operand)
        if self.level_of(walked) < self.level_of(frozenset(range(self.lane_axis))):
            return 0
        if self.lane_axis in walked:
            return self._shared(-(-extent // self.register) * 3 * self._cost_of_access(sink.operand), walked)
        return 2 + 6 / self.rows if self.row_axis in walked else 8 / self.rows


def plan(loops: Loops) -> TilePlan:
    loops = loop_order.simplified(loops)
    if loops.kernel.is_ordered or len(loops.extents) == 1:
        return TilePlan(loops)
    return min(candidates(loops), key=lambda each: each.cycles / (1 if each.rows == 1 else _GAIN_OF_ROWS))


def candidates(loops: Loops) -> list[TilePlan]:
    axes = range(len(loops.extents))
    orders = ([*axes[:axis], *axes[axis + 1 :], axis] for axis in reversed(axes))
    plain = [TilePlan(loop_order.merged(loop_order.with_axes(loops, each))) for each in orders]
    return [*plain, *(tall for each in plain for tall in _with_rows(each))]


def _with_rows(plain: TilePlan) -> Iterator[TilePlan]:
    loops = plain.loops
    if plain.guessed or plain.points < _WORTH_ROWS:
        return
    most = min(MOST_ROWS, _MOST_CODE // loops.kernel.cost)
    for axis in reversed(range(plain.lane_axis)):
        extent = loops.extents[axis]
        if isinstance(extent, int) and extent <= MOST_ROWS:
            heights = [extent]
        else:
            heights = [4, MOST_ROWS] if any(stream.strides[axis] == 1 for stream in loops.operands) else [4]
        yield from (replace(plain, row_axis=axis, rows=rows) for rows in heights if 1 < rows <= most)
