"""Reduction accumulators: the registers in which a reduction runs, and how they are loaded and stored."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import reduce

import numpy as np

from plaingrad.backends.cpu import arithmetic, vectors
from plaingrad.backends.cpu.arithmetic import type_of
from plaingrad.backends.cpu.fusion import sum_overflow
from plaingrad.backends.cpu.fusion.kernel import Apply, Reduce, Term
from plaingrad.backends.cpu.fusion.tile_body import Points
from plaingrad.backends.cpu.fusion.tile_memory import Tile, TileAccess
from plaingrad.backends.cpu.fusion.tiling import TilePlan
from plaingrad.backends.cpu.llvm.builder import FunctionBuilder
from plaingrad.backends.cpu.llvm.values import Value, Variable
from plaingrad.backends.cpu.symbolic_sizes import product
from plaingrad.ir import FLOAT
from plaingrad.primitives.elementwise import multiply
from plaingrad.primitives.reductions import Sum

# A sum drifts if it may have more terms than this. So one of float32 is kept in float64, and one of float64 is
# compensated: every few iterations its registers pass all that they can to a second set, and keep the rounding error.
_LONG_SUM = 4096
ITERATIONS_PER_CARRY = 32


class Accumulator:
    """A reduction through the loops from `level` inwards. It has registers for each width of tile."""

    def __init__(self, f: FunctionBuilder, plan: TilePlan, sink: Reduce) -> None:
        self.f, self.plan, self.sink = f, plan, sink
        walked, extents = plan.loops.walked(sink.operand), plan.loops.extents
        self.level = plan.level_of(walked)
        # Whether no loop further out reduces too, so that each element is stored just once.
        self.is_complete = not sink.resumes and walked.issuperset(plan.looped[: self.level])
        self._keeps_lanes, self._keeps_rows = plan.lane_axis in walked, plan.row_axis in walked
        length = product(extents[axis] for axis in plan.looped[self.level :])
        is_short = isinstance(length, int) and length < _LONG_SUM
        is_long = isinstance(sink.reduction, Sum) and not (is_short or sink.is_dot)
        self.dtype = FLOAT if is_long and sink.term.dtype == np.float32 else sink.term.dtype
        self._neutral = arithmetic.neutral(sink.reduction, self.dtype)
        self.is_compensated = is_long and sink.term.dtype == FLOAT and not self._keeps_lanes
        self._running: dict[int, list[Variable]] = {}
        self._carried: dict[int, list[Variable]] = {}

    def open(self, target: TileAccess, widths: Sequence[int]) -> None:
        self._running = {lanes: self._registers(target.tile.rows, lanes) for lanes in widths}
        self._carried = {lanes: self._registers(target.tile.rows, lanes) for lanes in widths if self.is_compensated}
        if self._keeps_lanes:
            for register, before in zip(self._running[target.tile.lanes], self._before(target), strict=True):
                register.value = before

    def _registers(self, rows: int, lanes: int) -> list[Variable]:
        return [self.f.variable(vectors.of_lanes(type_of(self.dtype), lanes), self._neutral) for _ in range(rows)]

    def _before(self, target: TileAccess) -> list[Value]:
        if self.is_complete:
            identity = self.sink.reduction.identity(self.sink.term.dtype).value.item()
            return [self.f.const(vectors.of_lanes(type_of(self.dtype), target.tile.lanes), identity)] * target.tile.rows
        return [arithmetic.convert(self.f, row, self.sink.term.dtype, self.dtype) for row in target.load(self.f)]

    def following(self, tile: Tile, values: dict[Term, list[Value]], plain: frozenset[Term]) -> list[Value]:
        """What the registers hold after this iteration. The terms in `plain` are ordinary products."""
        term, rows = self.sink.term, range(tile.rows)
        is_product = isinstance(term, Apply) and (term.primitive == multiply or term in plain)
        fuses = is_product and arithmetic.rounds(self.sink.reduction, term.dtype) and term.dtype == self.dtype

        def with_row(total: Value, row: int) -> Value:
            own = [values[each][row % len(values[each])] for each in (term.inputs if fuses else [term])]
            if fuses:
                return self.f.math("fmuladd", *own, total)
            return self._combine(arithmetic.convert(self.f, own[0], term.dtype, self.dtype), total)

        before = [register.value for register in self._running[tile.lanes]]
        if self._keeps_rows:
            after = [with_row(total, row) for row, total in enumerate(before)]
        elif tile.rows == 1 or self.level == len(self.plan.looped):
            after = [reduce(with_row, rows, before[0])]
        else:  # The next iteration need wait for only one of these steps.
            neutral = self.f.const(before[0].type, self._neutral)
            after = [self._combine(reduce(with_row, rows, neutral), before[0])]
        if tile.mask is None or self._keeps_lanes:
            return after
        return [self.f.select(tile.mask, new, old) for new, old in zip(after, before)]

    def advance(self, tile: Tile, following: Sequence[Value]) -> None:
        for register, value in zip(self._running[tile.lanes], following, strict=True):
            register.value = value

    def carry(self, lanes: int) -> None:
        for running, carried in zip(self._running[lanes], self._carried[lanes]):
            low, high = running.value, carried.value
            carried.value = both = high + low
            running.value = self.f.select(self.f.math("fabs", both) < math.inf, (high - both) + low, 0)

    def close(self, points: Points, target: TileAccess) -> None:
        f = self.f
        if self._keeps_lanes:
            rows = [register.value for register in self._running[target.tile.lanes]]
        else:
            folded = self._folded()
            if self.sink.may_overflow and self.dtype == self.sink.term.dtype:
                folded = sum_overflow.recovered(points, self.sink, self.level, folded)
            rows = vectors.deal(f, self._combine(folded, vectors.join(f, self._before(target))), target.tile.rows)
        target.store(f, [arithmetic.convert(f, row, self.dtype, self.sink.term.dtype) for row in rows])

    def _folded(self) -> Value:
        """A lane for each row."""
        f, neutral = self.f, self._neutral
        sets = [[register.value for register in each] for each in (*self._running.values(), *self._carried.values())]
        parts = [vectors.join(f, rows) for rows in sets if rows[0].type.lanes is None]
        if wide := [rows for rows in sets if rows[0].type.lanes is not None]:
            lanes = min(self.plan.register, vectors.lanes_of(wide[0][0]))
            narrowed = [[vectors.fold(f, part, lanes, self._combine, neutral) for part in row] for row in zip(*wide)]
            rows = [vectors.pairwise(row, self._combine) for row in narrowed]
            if self.plan.rows == 1 or not self._keeps_rows:  # A leftover row takes the order of the others.
                parts.append(vectors.fold(f, rows[0], 1, self._combine, neutral))
            else:
                parts.append(vectors.fold_each(f, rows, self._combine))
        return vectors.pairwise(parts, self._combine)

    def _combine(self, new: Value, total: Value) -> Value:
        """In this order an extremum tests only the new value for NaN, and so keeps that test off the critical path."""
        return arithmetic.apply(self.f, self.sink.reduction.combine, (self.dtype, self.dtype), (new, total))
