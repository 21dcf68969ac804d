"""SIMD code generation for a nest on one thread: loops around a tile of vectors, with invariant terms hoisted."""

from __future__ import annotations

import operator
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from plaingrad.backends.cpu import arithmetic, vectors
from plaingrad.backends.cpu.arithmetic import type_of
from plaingrad.backends.cpu.arrays import MemRef, Pointer, stored_type
from plaingrad.backends.cpu.fusion import tiling
from plaingrad.backends.cpu.fusion.accumulators import ITERATIONS_PER_CARRY, Accumulator
from plaingrad.backends.cpu.fusion.kernel import Load, Loops, Reduce, Stream, Term, transfer
from plaingrad.backends.cpu.fusion.nan_speculation import NanSpeculation, speculate_products
from plaingrad.backends.cpu.fusion.tile_body import Points, Start, Values, advance
from plaingrad.backends.cpu.fusion.tile_memory import Tile
from plaingrad.backends.cpu.llvm import host
from plaingrad.backends.cpu.llvm.builder import FunctionBuilder
from plaingrad.backends.cpu.llvm.types import I64
from plaingrad.backends.cpu.llvm.values import Value, Variable
from plaingrad.backends.cpu.symbolic_sizes import Count, count_of, value_of


def emit(f: FunctionBuilder, loops: Loops) -> None:
    _Emitter(f, tiling.plan(loops)).emit()


def fill_with_identity(f: FunctionBuilder, sink: Reduce, target: MemRef) -> None:
    identity = f.const(type_of(target.dtype), sink.reduction.identity(target.dtype).value.item())
    emit(f, transfer(Stream(identity, (0,) * len(target.shape)), target))


class _Copy(NamedTuple):
    """One copy of the innermost loop. Each takes what the one before it left over."""

    points: int
    is_masked: bool = False  # Whether its last iteration may have fewer.


def _copies(plan: tiling.TilePlan) -> list[_Copy]:
    extent, full = plan.loops.extents[-1], plan.lanes
    if plan.has_static_lanes and isinstance(extent, int):
        rest = extent % full
        half = full // 2 if 2 * plan.register < rest <= 3 * plan.register else 0  # No register is all padding.
        return [_Copy(points) for points in (full if extent >= full else 0, half, rest - half) if points] or [_Copy(1)]
    copies = [_Copy(full)] * (full > plan.register) + [_Copy(plan.register, plan.has_masks)]
    return copies + [_Copy(1)] * bool(plan.guessed or not plan.has_masks)


class _Emitter:
    def __init__(self, f: FunctionBuilder, plan: tiling.TilePlan) -> None:
        self.f, self.plan, self.loops, self.kernel = f, plan, plan.loops, plan.loops.kernel
        self.values: Values = {}
        self.terms: list[list[Term]] = [[] for _ in range(len(plan.looped) + 1)]  # By the loops around them.
        for term, axes in self.loops.axes_of.items():
            self.terms[plan.level_of(axes)].append(term)
        self.copies = _copies(plan)
        self.totals = [Accumulator(f, plan, sink) for sink in self.kernel.reductions]
        self.speculation = speculate_products(self.kernel, self.terms[-1], plan.rows * -(-plan.lanes // plan.register))
        self.widths = [vectors.padded(copy.points) for copy in self.copies]
        # The iterations since each level's compensated totals were opened, so that all rows carry at the same terms.
        self.iterations: dict[tuple[int, int], Variable] = {}

    def emit(self) -> None:
        plan, loops = self.plan, self.loops
        for sink in (total.sink for total in self.totals if not total.is_complete and not total.sink.resumes):
            stream, axes = loops.operands[sink.operand], sorted(loops.walked(sink.operand))
            assert isinstance(stream.start, Pointer)
            shape, strides = (tuple(each[axis] for axis in axes) for each in (loops.extents, stream.strides))
            fill_with_identity(self.f, sink, MemRef(stream.start, shape, strides))
        rows = 1 if plan.row_axis in plan.looped else plan.rows
        lanes = 1 if plan.lane_axis in plan.looped else plan.lanes
        self._level(0, Points(self.f, plan, Tile.of(self.f, rows, lanes), [stream.start for stream in loops.operands]))

    def _level(self, level: int, points: Points) -> None:
        """Emit all that is inside that many loops."""
        is_innermost = level == len(self.plan.looped)
        points.evaluate(self.terms[level], self.values, self.speculation.products)
        targets = {total: points.access(total.sink.operand) for total in self.totals if total.level == level}
        for total, target in targets.items():
            total.open(target, [points.tile.lanes] if is_innermost else self.widths)
        if any(total.is_compensated for total in targets):
            self.iterations |= {(level, lanes): self.f.variable(I64, 0) for lanes in self.widths}
        if is_innermost:
            self._finish_iteration(points)
        else:
            axis = self.plan.looped[level]
            for inner in self._along_lanes(points) if axis == self.plan.lane_axis else self._along(axis, points):
                self._level(level + 1, inner)
        for total, target in targets.items():
            total.close(points, target)

    # Loops. Each of these yields once for each copy of the loop's body, while that is being emitted.

    def _indices(self, begin: Value, end: Value, step: int) -> Iterator[Count]:
        first, last = count_of(begin), count_of(end)
        if isinstance(first, int) and last == first + step:
            yield first
            return
        with self.f.range(begin, end, step, is_final=True) as index:
            yield count_of(index)

    def _moved(self, points: Points, axis: int, index: Count, tile: Tile) -> Points:
        strides = [stream.strides[axis] for stream in self.loops.operands]
        starts = [advance(self.f, start, stride * index) for start, stride in zip(points.starts, strides)]
        return replace(points, tile=tile, starts=starts)

    def _rounded(self, extent: Count, multiple: int) -> Value:
        if isinstance(extent, int):
            return self.f.const(I64, extent - extent % multiple)
        return value_of(self.f, extent) & -multiple

    def _along(self, axis: int, points: Points) -> Iterator[Points]:
        f, extent, tile = self.f, self.loops.extents[axis], points.tile
        begin, end = f.const(I64, 0), value_of(f, extent)
        if axis == self.plan.row_axis:
            tall, is_even = replace(tile, rows=self.plan.rows), tiling.is_multiple(extent, self.plan.rows)
            in_tiles = end if is_even else self._rounded(extent, tall.rows)
            yield from (self._moved(points, axis, index, tall) for index in self._indices(begin, in_tiles, tall.rows))
            if is_even:
                return
            begin = in_tiles
        yield from (self._moved(points, axis, index, tile) for index in self._indices(begin, end, 1))

    def _along_lanes(self, points: Points) -> Iterator[Points]:
        f, extent, axis = self.f, self.loops.extents[-1], self.plan.lane_axis
        begin, in_vectors, starts = f.const(I64, 0), extent, points.starts
        if self.plan.guessed:
            in_vectors, starts = self._check_guesses(points)
        for copy in self.copies:
            if copy is self.copies[-1]:
                end = value_of(f, extent)
            else:
                end = value_of(f, in_vectors) if copy.is_masked else self._rounded(in_vectors, copy.points)
            for index in self._indices(begin, end, copy.points):
                tile = Tile.of(f, points.tile.rows, copy.points)
                if copy.is_masked:
                    tile = replace(tile, mask=f.first_lanes(end - value_of(f, index), tile.lanes))
                yield self._moved(points if tile.lanes == 1 else replace(points, starts=starts), axis, index, tile)
            begin = end

    def _check_guesses(self, points: Points) -> tuple[Count, list[Start]]:
        """How many points of this row the vector code can take, and where it finds its operands.

        An operand whose stride turns out to be zero is read from a vector of copies of its element.
        """
        f, extent, starts = self.f, value_of(self.f, self.loops.extents[-1]), list(points.starts)
        read = {term.operand for term in self.kernel.terms if isinstance(term, Load) and not term.inputs}
        for operand in self.plan.guessed:
            stride, start = value_of(f, self.loops.operands[operand].strides[-1]), starts[operand]
            if not isinstance(start, Pointer):
                continue
            extent = f.select(f.compare("ule" if operand in read else "eq", stride, 1), extent, 0)
            if operand in read:
                copies = Pointer(f.alloca(stored_type(start.dtype), self.plan.lanes, host.CACHE_LINE), start.dtype)
                with f.if_(stride.eq(0) & (extent > 0)):
                    copies.store(f, f.splat(start.load(f), self.plan.lanes))
                starts[operand] = Pointer(f.select(stride.eq(0), copies.address, start.address), start.dtype)
        return count_of(extent), starts

    # One iteration.

    def _finish_iteration(self, points: Points) -> None:
        results = self._results(points, self.values, self.speculation)
        if self.speculation.products:
            results = self._corrected(points, results)
        stored = dict(zip(self.kernel.stores, results))
        for bundle in self.kernel.bundles:
            points.store_bundle(bundle[0], [stored.pop(store) for store in bundle])
        for store, rows in stored.items():
            points.store(store, rows, self.values)
        for total, rows in zip(self.totals, results[len(self.kernel.stores) :]):
            total.advance(points.tile, rows)
        self._carry(points.tile.lanes)

    def _carry(self, lanes: int) -> None:
        compensated = [total for total in self.totals if total.is_compensated]
        for level in sorted({total.level for total in compensated}):
            counter = self.iterations[level, lanes]
            counter.value = iterations = counter.value + 1
            with self.f.if_((iterations & (ITERATIONS_PER_CARRY - 1)).eq(0)):
                for total in (total for total in compensated if total.level == level):
                    total.carry(lanes)

    def _results(self, points: Points, values: Values, taken: NanSpeculation) -> list[list[Value]]:
        """The rows for each store, and then for each total."""
        stored = [points.in_full(store.term, values) for store in self.kernel.stores]
        return stored + [total.following(points.tile, values, taken.products) for total in self.totals]

    def _corrected(self, points: Points, hasty: Sequence[list[Value]]) -> list[list[Value]]:
        f, values = self.f, dict(self.values)
        in_doubt = [term in self.speculation.doubtful for term in self.kernel.results]
        is_spoilt = _has_nan(f, [row for rows, doubt in zip(hasty, in_doubt) if doubt for row in rows])
        usual = f.block
        with f.if_(is_spoilt, likely=False):
            points.evaluate(self.speculation.doubtful, values)
            careful, rare = self._results(points, values, NanSpeculation()), f.block
        return [
            [f.phi(row.type, (row, usual), (other, rare)) for row, other in zip(rows, others)] if doubt else rows
            for rows, others, doubt in zip(hasty, careful, in_doubt)
        ]


def _has_nan(f: FunctionBuilder, values: Sequence[Value]) -> Value:
    """A sum is NaN if any of its terms is. That it may also be so for other reasons does no harm."""
    flags = []
    for type in dict.fromkeys(value.type for value in values):
        total = vectors.pairwise([value for value in values if value.type == type], operator.add)
        lanes = min(host.cpu().vector_bytes // type.itemsize, vectors.lanes_of(total))
        total = vectors.fold(f, total, lanes, operator.add, -0.0)
        flags.append(arithmetic.any_lane(f, total.ne(total)))
    return vectors.pairwise(flags, operator.or_)
