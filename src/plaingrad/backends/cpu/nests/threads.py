"""Runs a nest, over threads if it is large. Its chunks depend on its sizes alone, and so does its result."""

from __future__ import annotations

from dataclasses import replace

from plaingrad.backends.cpu.arrays import Array, Pointer, stored_type
from plaingrad.backends.cpu.bridge import Context
from plaingrad.backends.cpu.closures import Task
from plaingrad.backends.cpu.counts import Count, count_of, product, saturated, value_of
from plaingrad.backends.cpu.llvm.builder import Function
from plaingrad.backends.cpu.llvm.values import Value
from plaingrad.backends.cpu.nests import order, plans, serial
from plaingrad.backends.cpu.nests.kernel import Kernel, Load, Loops, Reduce, Stream
from plaingrad.backends.cpu.runtime import arena
from plaingrad.primitives.reductions import Reduction

WORTH_THREADS = 1 << 16  # Cycles of work.
_CHUNK = 1 << 14
_MOST_CHUNKS = 32
_ROWS_PER_PARTIAL = 16  # A chunk that needs its own copy of a reduction's array must add to it this often.
_ALIGNED = 64  # Chunks of an innermost loop are multiples of this, so that only the last has a tail.


def run(context: Context, loops: Loops, depth: int) -> None:
    """Emit the nest, inside `depth` loops of the program."""
    f, loops = context.f, order.simplified(loops)
    points, lanes = product(loops.extents), plans.register_lanes(loops.kernel)
    least = WORTH_THREADS * lanes // loops.kernel.cost
    is_row_in_hot_loop = depth > 1 and len(loops.extents) == 1
    if loops.kernel.is_ordered or (points < least if isinstance(points, int) else is_row_in_hot_loop):
        serial.emit(f, loops)
    elif isinstance(points, int) or depth == 0:
        _run_in_chunks(context, loops, least)
    else:
        with f.if_else(value_of(f, points) < least, likely=True) as (small, large):
            with small:
                serial.emit(f, loops)
            with large:
                _run_in_chunks(context, loops, least)


def divide(f: Function, extent: Count, points: Count, least: int, multiple: int = 1) -> tuple[Count, Count]:
    """How many chunks `extent` trips over `points` points make, at least one, and the trips of each.

    `least` points are worth threads.
    """
    smallest = max(least * _CHUNK // WORTH_THREADS, 1)
    if isinstance(extent, int) and isinstance(points, int):
        wanted = min(points // smallest, _MOST_CHUNKS) if points >= least else 1
        trips = max(-(-extent // (wanted * multiple)), 1) * multiple
        return max(-(-extent // trips), 1), trips
    whole, work = value_of(f, extent), saturated(f, points)
    chunks, each = f.variable(whole.type, 1), f.variable(whole.type, whole)
    with f.if_(work >= max(least, 1)):
        each.value = ((whole - 1) // (f.min(work // smallest, _MOST_CHUNKS) * multiple) + 1) * multiple
        chunks.value = (whole - 1) // each.value + 1
    return count_of(chunks.value), count_of(each.value)


def new_partials(context: Context, chunks: Count, like: Pointer, size: Count) -> Array:
    """A row of `size` elements for each chunk. The caller frees it."""
    block = context.alloc(saturated(context.f, chunks * size * stored_type(like.dtype).itemsize))
    return Array.dense(replace(like, address=block), (chunks, size))


def combine_partials(context: Context, partials: Array, reduction: Reduction, target: Pointer) -> None:
    """Reduce the rows, in their order, and free them."""
    element = Load(partials.dtype, 0)
    kernel = Kernel((element,), (), (Reduce(1, element, reduction),))
    serial.emit(context.f, Loops(kernel, partials.shape, (Stream.over(partials), Stream(target, (0, 1)))))
    arena.free(context.f, partials.data.address)


def _run_in_chunks(context: Context, loops: Loops, least: int) -> None:
    f, extents = context.f, loops.extents
    shared = {
        sink: stream for sink in loops.kernel.reductions if (stream := loops.operands[sink.operand]).strides[0] == 0
    }
    sizes = {sink: product(n for n, step in zip(extents, s.strides) if step != 0) for sink, s in shared.items()}
    multiple = _ALIGNED if len(extents) == 1 else _ROWS_PER_PARTIAL if set(sizes.values()) - {1} else 1
    chunks, trips = divide(f, extents[0], product(extents), least, multiple)
    if chunks == 1:
        serial.emit(f, loops)
        return
    targets = {sink: stream.start for sink, stream in shared.items() if isinstance(stream.start, Pointer)}
    partials = {sink: new_partials(context, chunks, target, sizes[sink]) for sink, target in targets.items()}
    task = Task(context)
    _emit_chunk(task, loops, trips, {sink.operand: rows for sink, rows in partials.items()})
    task.run(value_of(f, chunks))
    for sink, rows in partials.items():
        combine_partials(context, rows, sink.reduction, targets[sink])


def _emit_chunk(task: Task, loops: Loops, trips: Count, partials: dict[int, Array]) -> None:
    f, chunk, extents, trips = task.f, count_of(task.chunk), task.counts(loops.extents), task.count(trips)
    operands = []
    for number, outer in enumerate(loops.operands):
        strides = task.counts(outer.strides)
        start: Pointer | Value
        if number in partials:
            start = task.array(partials[number]).item(f, chunk).data
        else:
            start = task.value(outer.start) if isinstance(outer.start, Value) else task.pointer(outer.start)
            start = serial.advance(f, start, strides[0] * trips * chunk)
        operands.append(Stream(start, strides, task.counts(outer.index_strides)))
    if not (isinstance(extents[0], int) and isinstance(trips, int) and extents[0] % trips == 0):
        trips = count_of(f.min(value_of(f, trips), value_of(f, extents[0]) - value_of(f, trips * chunk)))
    serial.emit(f, Loops(loops.kernel, (trips, *extents[1:]), tuple(operands)))
