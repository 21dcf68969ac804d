"""The items of a `map`, in chunks over the thread pool. Each chunk has sums of its own, which are added in order."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from plaingrad.backends.cpu import vectors
from plaingrad.backends.cpu.arrays import MemRef
from plaingrad.backends.cpu.closures import Task
from plaingrad.backends.cpu.fusion import parallel
from plaingrad.backends.cpu.llvm.values import Value
from plaingrad.backends.cpu.polling import polled_range
from plaingrad.backends.cpu.region_frames import Held, RegionFrame, lowers
from plaingrad.backends.cpu.symbolic_sizes import Count, count_of, value_of
from plaingrad.backends.cpu.vectorize.small_arrays import each
from plaingrad.backends.cpu.vectorize.vector_loop import LaneAccumulator, VectorLoop
from plaingrad.backends.cpu.vectorize.vector_memory import LaneAddress
from plaingrad.backends.remarks import RemarkKind
from plaingrad.ir import Node, Region, zero
from plaingrad.primitives import cost_model
from plaingrad.primitives.control import Map, passed_inputs
from plaingrad.primitives.elementwise import add
from plaingrad.primitives.python import Raise
from plaingrad.primitives.reductions import Sum


@dataclass(frozen=True)
class _Items:
    """Some items of a `map`, and the memory for their results."""

    count: Count
    mapped: Sequence[MemRef]
    stacked: Sequence[MemRef]
    sums: Sequence[MemRef]


@lowers(Map)
def map_items(frame: RegionFrame, node: Node) -> list[Held]:
    (body,), count = node.regions, frame.count(node.inputs[0])
    mapped, outputs = list(map(frame.array, passed_inputs(node))), list(map(frame.room_for, node.results))
    stacked, sums = outputs[: len(outputs) - node.primitive.summed], outputs[len(outputs) - node.primitive.summed :]
    lanes = plan.lanes if (plan := frame.program.planner.plan(node)) else 1
    least = max(parallel.WORTH_THREADS // cost_model.of_region(body), 2) * lanes
    is_serial = _needs_python(frame, body)
    chunks, iterations = (1, count) if is_serial else parallel.divide(frame.f, count, count, least, lanes)
    if chunks == 1:
        _run(frame, node, _Items(count, mapped, stacked, sums))
        return list(outputs)

    frame.remark(node.location, RemarkKind.THREADED, "items run in chunks, if they are many")
    partials = [parallel.new_partials(frame.context, chunks, total.data, total.size) for total in sums]
    task = Task(frame.context)
    f, chunk, most = task.f, count_of(task.chunk), task.count(iterations)

    def part(outer: MemRef) -> MemRef:
        array = task.array(outer)
        return MemRef(array.item(f, chunk * most).data, array.shape, array.strides)

    own_sums = [MemRef.dense(task.array(p).item(f, chunk).data, task.counts(s.shape)) for p, s in zip(partials, sums)]
    length = count_of(f.min(value_of(f, most), value_of(f, task.count(count)) - value_of(f, chunk * most)))
    items = _Items(length, list(map(part, mapped)), list(map(part, stacked)), own_sums)
    _run(frame.worker(task, Region((), (), ()), body.free), node, items)
    task.run(value_of(frame.f, chunks))
    for rows, total in zip(partials, sums):
        parallel.combine_partials(frame.context, rows, Sum(()), total.data)
    return list(outputs)


def _needs_python(frame: RegionFrame, body: Region) -> bool:
    """Whether items that succeed can call Python, which they must do in order and on the calling thread."""
    nodes = body.all_nodes()
    return any(not frame.program.is_native(node) and not isinstance(node.primitive, Raise) for node in nodes)


def _run(frame: RegionFrame, node: Node, items: _Items) -> None:
    (body,) = node.regions
    for total in items.sums:
        frame.assign(total, zero(total.dtype))
    if (plan := frame.program.planner.plan(node)) is None:
        with polled_range(frame.context, 0, items.count, body) as position:
            _run_item(frame, body, items, position)
        return
    schedule = VectorLoop(frame, node, plan, 0, items.count)
    with schedule.strips():
        _run_groups(schedule, items)
        with schedule.leftovers() as position:
            _run_item(frame, body, items, position, keeps_order=bool(items.stacked))


def _run_item(frame: RegionFrame, body: Region, items: _Items, position: Value, *, keeps_order: bool = False) -> None:
    f, inner, index = frame.f, frame.inner(body, loops=1), count_of(position)
    inner.keeps_order |= keeps_order
    inner.bind(body.params, [array.item(f, index) for array in items.mapped])
    inner.run()
    for array, result in zip(items.stacked, body.results):
        inner.assign(array.item(f, index), result)
    for total, result in zip(items.sums, body.results[len(items.stacked) :]):
        inner.assign(total, result, add)
    inner.close()


def _run_groups(schedule: VectorLoop, items: _Items) -> None:
    frame, f, body = schedule.frame, schedule.f, schedule.body
    summed = body.results[len(items.stacked) :]
    sums = [LaneAccumulator(f, Sum(()), result.type, schedule.plan.lanes) for result in summed]
    with schedule.groups() as (first, failed):
        group = schedule.group({}, failed)

        def place(array: MemRef) -> LaneAddress:
            return LaneAddress(array.item(f, count_of(first)), array.strides[0])

        for param, array in zip(body.params, items.mapped):
            if frame.aliasing.in_registers(param):
                group.define(param, group.load(place(array).seen_as(param.type.shape, array.strides[1:])))
            else:
                group.views[param] = place(array)
        group.run(body)
        for array, result in zip(items.stacked, body.results):
            group.access(place(array)).store(group.vector(result).ravel().tolist())
        for running, result in zip(sums, summed):
            running.elements = each(running.combine, running.elements, group.vector(result))
    for running, total in zip(sums, items.sums):
        before = vectors.load(f, total.data, running.type.shape, total.strides)
        vectors.store(f, running.total(before), total.data, running.type.shape, total.strides)
