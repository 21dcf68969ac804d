"""The items of a `map`, in chunks over the thread pool. Each chunk has sums of its own, which are added in order."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Sequence

from plaingrad.backends.cpu import effort
from plaingrad.backends.cpu.arrays import Array
from plaingrad.backends.cpu.closures import Task
from plaingrad.backends.cpu.counts import Count, count_of, value_of
from plaingrad.backends.cpu.frames import Frame, Held
from plaingrad.backends.cpu.lowering.control import polled_range
from plaingrad.backends.cpu.nests import threads
from plaingrad.backends.remarks import Kind
from plaingrad.ir import Node, Region, zero
from plaingrad.primitives.elementwise import add
from plaingrad.primitives.python import Raise
from plaingrad.primitives.reductions import Sum


def map_items(frame: Frame, node: Node) -> list[Held]:
    (body,), count = node.regions, frame.count(node.inputs[0])
    mapped, outputs = [frame.array(atom) for atom in node.inputs[1:]], [frame.room_for(var) for var in node.results]
    stacked, sums = outputs[: len(outputs) - node.primitive.summed], outputs[len(outputs) - node.primitive.summed :]
    least = max(threads.WORTH_THREADS // effort.of_region(body), 2)
    chunks, trips = (1, count) if _needs_python(frame, body) else threads.divide(frame.f, count, count, least)
    if chunks == 1:
        _run_items(frame, body, count, mapped, stacked, sums)
        return list(outputs)

    frame.remark(node.location, Kind.THREADED, "items run in chunks")
    partials = [threads.new_partials(frame.context, chunks, total.data, total.size) for total in sums]
    task = Task(frame.context)
    f, chunk, each = task.f, count_of(task.chunk), task.count(trips)
    taken = {var: frame.values[var] for var in body.free}
    values = {var: task.array(held) if isinstance(held, Array) else task.value(held) for var, held in taken.items()}

    def part(outer: Array) -> Array:
        array = task.array(outer)
        return Array(array.item(f, chunk * each).data, array.shape, array.strides)

    own_sums = [Array.dense(task.array(p).item(f, chunk).data, task.counts(s.shape)) for p, s in zip(partials, sums)]
    length = count_of(f.min(value_of(f, each), value_of(f, task.count(count)) - value_of(f, chunk * each)))
    worker = Frame(frame.program, task.context, Region((), (), ()), ChainMap(values), frame.depth + 1)
    _run_items(worker, body, length, list(map(part, mapped)), list(map(part, stacked)), own_sums)
    task.run(value_of(frame.f, chunks))
    for rows, total in zip(partials, sums):
        threads.combine_partials(frame.context, rows, Sum(()), total.data)
    return list(outputs)


def _needs_python(frame: Frame, body: Region) -> bool:
    """Whether items that succeed can call Python, which they must do in order and on the calling thread."""
    nodes = (node for region in (body, *(function.body for function in body.functions)) for node in region.walk())
    return any(not frame.program.is_native(node) and not isinstance(node.primitive, Raise) for node in nodes)


def _run_items(
    frame: Frame, body: Region, count: Count, mapped: Sequence[Array], stacked: Sequence[Array], sums: Sequence[Array]
) -> None:
    f = frame.f
    for total in sums:
        frame.assign(total, zero(total.dtype))
    with polled_range(frame, count, body) as position:
        inner, index = frame.inner(body, loops=1), count_of(position)
        inner.bind(body.params, [array.item(f, index) for array in mapped])
        inner.run()
        for array, result in zip(stacked, body.results):
            inner.assign(array.item(f, index), result)
        for total, result in zip(sums, body.results[len(stacked) :]):
            inner.assign(total, result, add)
        inner.close()
