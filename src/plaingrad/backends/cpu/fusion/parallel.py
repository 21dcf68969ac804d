"""Parallelisation: run a large nest in chunks over threads. The chunks, and so the result, depend on sizes alone."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

from plaingrad.backends.cpu.arrays import MemRef, Pointer, stored_type
from plaingrad.backends.cpu.bridge import Context
from plaingrad.backends.cpu.closures import Task
from plaingrad.backends.cpu.fusion import loop_order, nest_functions, serial, sum_overflow, tiling
from plaingrad.backends.cpu.fusion.kernel import Kernel, Load, Loops, Reduce, Stream
from plaingrad.backends.cpu.fusion.tile_body import advance
from plaingrad.backends.cpu.llvm.builder import FunctionBuilder
from plaingrad.backends.cpu.llvm.types import I64
from plaingrad.backends.cpu.llvm.values import Value
from plaingrad.backends.cpu.runtime import arena, chunk_affinity
from plaingrad.backends.cpu.symbolic_sizes import Count, Monomial, count_of, estimate, product, saturated, value_of
from plaingrad.primitives import cost_model
from plaingrad.primitives.reductions import Reduction

WORTH_THREADS = 1 << 16  # Cycles of work.
ROWS_PER_PARTIAL = 16  # A chunk that needs its own copy of a reduction's array must add to it this often.
_WORTH_CALL = 1 << 7  # Points.
_CHUNK = 1 << 14
_MOST_CHUNKS = 32
_ENOUGH_CHUNKS = 8  # The outermost loop that gives as many is the one to cut.
_ALIGNED = 64  # Chunks of the loop along the lanes are multiples of this, so that only the last has a tail.


def run(context: Context, loops: Loops, depth: int) -> bool:
    """Emit the nest, inside `depth` loops of the program, and say whether it may use threads."""
    f, loops = context.f, loop_order.simplified(replace(loops, runs=loops.runs * cost_model.SIZE**depth))
    points, lanes = product(loops.extents), tiling.register_lanes(loops.kernel)
    least = WORTH_THREADS * lanes // loops.kernel.cost
    is_short = points < _WORTH_CALL if isinstance(points, int) else depth > 0 and len(loops.extents) == 1
    emit = serial.emit if is_short and not nest_functions.is_crowded(f, depth) else nest_functions.call
    is_small = points < least if isinstance(points, int) else is_short and (depth > 1 or not loops.runs)
    if is_small or loops.kernel.is_ordered:
        emit(f, loops)
        return False
    if isinstance(points, int) or not is_short:
        return _run_in_chunks(context, loops, least)
    with f.if_else(value_of(f, points) < least, likely=True) as (small, large):
        with small:
            emit(f, loops)
        with large:
            _run_in_chunks(context, loops, least)
    return True


def divide(f: FunctionBuilder, extent: Count, points: Count, least: int, multiple: int = 1) -> tuple[Count, Count]:
    """How many chunks `extent` iterations over `points` points make, at least one, and the iterations of each.

    `least` points are worth threads.
    """
    smallest = max(least * _CHUNK // WORTH_THREADS, 1)
    if isinstance(extent, int) and isinstance(points, int):
        wanted = min(points // smallest, _MOST_CHUNKS) if points >= least else 1
        iterations = max(-(-extent // (wanted * multiple)), 1) * multiple
        return max(-(-extent // iterations), 1), iterations
    whole, work = value_of(f, extent), saturated(f, points)
    chunks, each = f.variable(whole.type, 1), f.variable(whole.type, whole)
    with f.if_(work >= max(least, 1)):
        each.value = ((whole - 1) // (f.min(work // smallest, _MOST_CHUNKS) * multiple) + 1) * multiple
        chunks.value = (whole - 1) // each.value + 1
    return count_of(chunks.value), count_of(each.value)


def start_task(context: Context, chunks: Count) -> Task:
    """A task whose chunks need no Python and may run in any order."""
    taken, task = context.f.variable(I64, 0), Task(context)
    count, worker = value_of(task.f, task.count(chunks)), task.f.parameters[-1]
    task.chunk = chunk_affinity.claim(task.f, task.value(taken.address), count, task.chunk, worker)
    return task


def new_partials(context: Context, chunks: Count, like: Pointer, size: Count) -> MemRef:
    """A row of `size` elements for each chunk. The caller frees it."""
    block = context.alloc(saturated(context.f, chunks * size * stored_type(like.dtype).itemsize))
    return MemRef.dense(replace(like, address=block), (chunks, size))


def combine_partials(
    context: Context, partials: MemRef, reduction: Reduction, target: Pointer, *, may_overflow: bool = False
) -> None:
    """Reduce the rows, in their order, and free them."""
    element = Load(partials.dtype, 0)
    kernel = Kernel((element,), (), (Reduce(1, element, reduction),))
    loops = Loops(kernel, partials.shape, (Stream.over(partials), Stream(target, (0, 1))))
    nest_functions.call(context.f, sum_overflow.with_recovery(loops) if may_overflow else loops)
    arena.free(context.f, partials.data.address)


def _multiple(loops: Loops, axis: int, plan: tiling.TilePlan) -> int:
    """What the iterations of a chunk are a multiple of, if the chunks cut that loop."""

    def is_planned_as(planned: int | None) -> bool:
        pairs = zip(loops.operands, plan.loops.operands)
        return planned is not None and all(own.strides[axis] == other.strides[planned] for own, other in pairs)

    if is_planned_as(plan.lane_axis):
        return _ALIGNED
    targets = [loops.walked(sink.operand) for sink in loops.kernel.reductions]
    if any(walked and axis not in walked for walked in targets):
        return ROWS_PER_PARTIAL
    return plan.rows if is_planned_as(plan.row_axis) else 1


def _run_in_chunks(context: Context, loops: Loops, least: int) -> bool:
    f, extents, plan = context.f, loops.extents, tiling.plan(loops)
    multiples = [_multiple(loops, axis, plan) for axis in range(len(extents))]
    counts = [_MOST_CHUNKS if isinstance(n, Monomial) else n // multiple for n, multiple in zip(extents, multiples)]
    axis = max(range(len(extents)), key=lambda axis: min(counts[axis], _ENOUGH_CHUNKS))
    chunks, iterations = divide(f, extents[axis], product(extents), least, multiples[axis])
    if chunks == 1:
        nest_functions.call(f, loops)
        return False
    targets = {}
    for sink in loops.kernel.reductions:
        start, walked = loops.operands[sink.operand].start, loops.walked(sink.operand)
        if axis not in walked and isinstance(start, Pointer):
            targets[sink] = start, new_partials(context, chunks, start, product(extents[each] for each in walked))
    task = start_task(context, chunks)
    _emit_chunk(task, loops, axis, iterations, {sink.operand: rows for sink, (_, rows) in targets.items()})
    task.run(value_of(f, chunks))
    for sink, (target, rows) in targets.items():
        combine_partials(context, rows, sink.reduction, target, may_overflow=sink.may_overflow)
    return True


def part_of(f: FunctionBuilder, extent: Count, first: Count, most: Count) -> Count:
    """How many of `most` iterations from `first` on are within `extent`. It shows what surely divides them."""
    both = math.gcd(extent, most) if isinstance(extent, int) and isinstance(most, int) else 1
    if both == most:
        return most
    iterations = f.min(value_of(f, most), value_of(f, extent) - value_of(f, first))
    return Monomial((iterations if both == 1 else f.binary("udiv exact", iterations, both),), both)


def runs_of_parts(whole: Loops, part: Sequence[Count]) -> int:
    """The `runs` of loops with these extents, into which `whole` is cut. Sizes that are unknown may well be large."""
    points = product(whole.extents)
    runs = whole.runs * estimate(points) // max(estimate(product(part)), 1)
    return runs if isinstance(points, int) else runs * cost_model.SIZE


def _emit_chunk(task: Task, loops: Loops, axis: int, iterations: Count, partials: dict[int, MemRef]) -> None:
    f, chunk = task.f, count_of(task.chunk)
    extents, iterations = list(task.counts(loops.extents)), task.count(iterations)
    operands = []
    for number, outer in enumerate(loops.operands):
        strides = task.counts(outer.strides)
        start: Pointer | Value
        if number in partials:
            start = task.array(partials[number]).item(f, chunk).data
        else:
            start = task.value(outer.start) if isinstance(outer.start, Value) else task.pointer(outer.start)
            start = advance(f, start, strides[axis] * iterations * chunk)
        operands.append(Stream(start, strides, task.counts(outer.index_strides)))
    extents[axis] = part_of(f, extents[axis], iterations * chunk, iterations)
    nest_functions.call(f, Loops(loops.kernel, tuple(extents), tuple(operands), runs_of_parts(loops, extents)))
