"""Strip mining of a `Chain` node: each thread takes a run of row strips, and each strip goes through all nests."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from plaingrad.backends.cpu.arrays import MemRef
from plaingrad.backends.cpu.fusion import nest_functions, parallel, serial
from plaingrad.backends.cpu.fusion.kernel import Loops
from plaingrad.backends.cpu.fusion.nest_building import Nest, NestInput, Output
from plaingrad.backends.cpu.fusion.tile_body import advance
from plaingrad.backends.cpu.fusion.tile_fusion import Chain, work_of
from plaingrad.backends.cpu.fusion.tiling import MOST_ROWS
from plaingrad.backends.cpu.llvm.builder import FunctionBuilder
from plaingrad.backends.cpu.llvm.values import Value
from plaingrad.backends.cpu.lowering import fused, products
from plaingrad.backends.cpu.region_frames import Held, RegionFrame, lowers
from plaingrad.backends.cpu.symbolic_sizes import Count, count_of, product, saturated, value_of
from plaingrad.backends.remarks import RemarkKind
from plaingrad.ir import Node, Region, Size, Var
from plaingrad.primitives.cost_model import volume

_STRIP_BYTES = 16 << 10  # Of the largest array, so that it stays in the first cache.
_MOST_BYTES = 128 << 10  # Up to this size a strip has enough rows for a tile, in the second cache.
_ROWS_OF_PRODUCT = 32  # They repay the copy of its right factor.
_FEWEST_STRIPS = 8


@dataclass(frozen=True)
class _Cut:
    """A strip has one index along all but the last of the leading loops, and `height` of them along that."""

    extents: tuple[Count, ...]
    height: Count

    @property
    def axis(self) -> int:
        return len(self.extents) - 1

    def bands(self, f: FunctionBuilder) -> Count:
        """The strips along the last loop."""
        extent, height = self.extents[-1], self.height
        if isinstance(extent, int) and isinstance(height, int):
            return -(-extent // height)
        return count_of((value_of(f, extent) + value_of(f, height) - 1) // value_of(f, height))

    def locate(self, f: FunctionBuilder, strip: Value) -> tuple[list[Count], Count]:
        """The indices at which a strip starts, and its rows."""
        indices: list[Count] = []
        for extent in reversed([*self.extents[:-1], self.bands(f)][1:]):
            indices.insert(0, count_of(f.binary("urem", strip, value_of(f, extent))))
            strip = f.binary("udiv", strip, value_of(f, extent))
        *outer, band = count_of(strip), *indices
        return [*outer, band * self.height], parallel.part_of(f, self.extents[-1], band * self.height, self.height)


@lowers(Chain)
def chain(frame: RegionFrame, node: Node) -> list[Held]:
    f, nests = frame.f, [step.primitive for step in node.primitive.steps]
    results, targets = fused.find_room(frame, nests, node.results)
    nests = [fused.with_bundles(each, results) for each in nests]
    cut = _choose_cut(frame, node.primitive)
    sinks = {each.operands[sink.operand]: sink for each in nests for sink in each.kernel.reductions}
    shared = {output: sink for output, sink in sinks.items() if 0 not in output.axes}
    strips = product(cut.extents[:-1]) * cut.bands(f)
    multiple = 1 if all(targets[output].size == 1 for output in shared) else _strips_per_partial(cut)
    chunks, iterations = parallel.divide(f, strips, _work(frame, nests), parallel.WORTH_THREADS, multiple)
    partials = {x: parallel.new_partials(frame.context, chunks, targets[x].data, targets[x].size) for x in shared}

    task = parallel.start_task(frame.context, chunks)
    worker = frame.worker(task, Region((), (), ()), node.uses())
    own = {output: task.array(array) for output, array in targets.items()}
    for output, rows in partials.items():
        own[output] = MemRef.dense(task.array(rows).item(task.f, count_of(task.chunk)).data, own[output].shape)
    cut = _Cut(task.counts(cut.extents), task.count(cut.height))
    each_chunk, total = (value_of(task.f, count) for count in task.counts([iterations, strips]))
    for output, sink in shared.items():
        serial.fill_with_identity(task.f, sink, own[output])
    begin = task.chunk * each_chunk
    _run_strips(worker, nests, cut, own, begin, task.f.min(begin + each_chunk, total))
    task.run(value_of(f, chunks))

    for output, rows in partials.items():
        parallel.combine_partials(frame.context, rows, shared[output].reduction, targets[output].data)
    for each in nests:
        fused.remark_on(frame, each, is_threaded=True)
        location = each.ops[-1].node.location
        frame.remark(location, RemarkKind.FUSED, f"one of {len(nests)} loops that share strips of rows")
    return [results[var] for var in node.results]


def _work(frame: RegionFrame, nests: Sequence[Nest]) -> Count:
    """Roughly the cycles of all the steps, in proportion to the points of the longest."""
    longest = max(nests, key=lambda each: volume(each.space) * work_of(each))
    each_point = sum(volume(each.space) * work_of(each) for each in nests) / max(volume(longest.space), 1)
    points = product(frame.counts(longest.space))
    if isinstance(points, int):
        return math.ceil(points * each_point)
    return count_of(saturated(frame.f, points * math.ceil(16 * each_point)) >> 4)


def _strips_per_partial(cut: _Cut) -> int:
    return -(-parallel.ROWS_PER_PARTIAL // (cut.height if isinstance(cut.height, int) else MOST_ROWS))


def _row(nests: Sequence[Nest], axis: int) -> tuple[int, list[Size]]:
    """The bytes of an element, and the sizes inside `axis`, of the largest array that the strips cut and read."""
    rows = [
        (x.atom.type.dtype.itemsize, [each.space[a] for a in x.axes if a is not None and a > axis])
        for each in nests
        for x in each.read
        if axis in x.axes
    ]
    return max(rows, key=lambda row: row[0] * volume(row[1]), default=(1, []))


def _choose_cut(frame: RegionFrame, chain: Chain) -> _Cut:
    f, nests = frame.f, [step.primitive for step in chain.steps]
    rows = [_row(nests, axis) for axis in range(chain.depth)]
    fitting = [size * volume(shape) <= _STRIP_BYTES and Var not in map(type, shape) for size, shape in rows]
    axis = [*fitting[:-1], True].index(True)
    extents, (itemsize, shape) = frame.counts(nests[0].space[: axis + 1]), rows[axis]
    row = product(frame.counts(shape)) * itemsize
    has_product = any(each.is_tiled and len(each.space) - 3 == axis for each in nests)
    fewest = _ROWS_OF_PRODUCT if has_product else MOST_ROWS if len(shape) <= 1 else 1
    if not isinstance(row, int):
        size = f.max(value_of(f, row), 1)
        return _Cut(extents, count_of(f.max(f.max(_STRIP_BYTES // size, 1), f.min(_MOST_BYTES // size, fewest))))
    height = _STRIP_BYTES // max(row, 1)
    if isinstance(total := product(extents), int):
        height = min(height, total // _FEWEST_STRIPS)
    height = max(height, min(_MOST_BYTES // max(row, 1), fewest), 1)
    return _Cut(extents, _tidy_height(extents[-1], height))


def _tidy_height(extent: Count, about: int) -> int:
    """Best are strips that are all alike, and whose rows fill tiles."""
    power = 1 << about.bit_length() >> 1
    if not isinstance(extent, int):
        return power
    divisors = [n for n in range(power, 2 * about + 1) if extent % n == 0 and n % min(power, MOST_ROWS) == 0]
    return max(extent, 1) if extent <= about else min(divisors, key=lambda n: abs(n - about), default=power)


def _run_strips(
    frame: RegionFrame, nests: Sequence[Nest], cut: _Cut, targets: dict[Output, MemRef], begin: Value, end: Value
) -> None:
    f, outputs = frame.f, [output for each in nests for output in each.written]
    local = {output: _room_for_strip(frame, output, cut) for output in outputs if output not in targets}
    targets = targets | local
    frame.values.update((output.node.results[0], targets[output]) for output in outputs)
    in_place = {output.node.results[0] for output in local}
    steps = [fused.loops_of(frame, each, targets) for each in nests]
    with f.range(begin, end, is_final=True) as strip:
        indices, rows = cut.locate(f, strip)
        for each, loops in zip(nests, steps):
            stays = [x in local or (isinstance(x, NestInput) and x.atom in in_place) for x in each.operands]
            part = _part(f, loops, indices, rows, stays)
            if each.is_tiled:
                products.in_tiles(frame, each.ops[-1].node, part, in_strips=True)
            else:
                nest_functions.call(f, part)
    frame.close()


def _room_for_strip(frame: RegionFrame, output: Output, cut: _Cut) -> MemRef:
    """It has the shape of the whole result, but every strip lies at its start."""
    (result,) = output.node.results
    shape = frame.counts(result.type.shape)
    heights: dict[int | None, Count] = {**dict.fromkeys(range(cut.axis), 1), cut.axis: cut.height}
    room = frame.allocate(result, [heights.get(axis, size) for axis, size in zip(output.axes, shape)])
    return MemRef(room.data, shape, room.strides)


def _part(f: FunctionBuilder, loops: Loops, indices: Sequence[Count], rows: Count, stays: Sequence[bool]) -> Loops:
    """The loops over one strip. Operands that stay have their strip at their start."""
    axis, operands = len(indices) - 1, []
    for stream, is_local in zip(loops.operands, stays):
        start = stream.start
        for index, stride in zip(() if is_local else indices, stream.strides):
            start = advance(f, start, stride * index)
        operands.append(replace(stream, start=start, strides=stream.strides[axis:]))
    sinks = tuple(replace(sink, resumes=axis not in loops.walked(sink.operand)) for sink in loops.kernel.reductions)
    kernel, extents = replace(loops.kernel, reductions=sinks), (rows, *loops.extents[axis + 1 :])
    return Loops(kernel, extents, tuple(operands), parallel.runs_of_parts(loops, extents))
