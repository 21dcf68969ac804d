"""Bufferisation of a `Nest` node: find memory for its operands and results, and emit it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import replace

from plaingrad.backends.cpu.arrays import MemRef, Pointer, stride_along
from plaingrad.backends.cpu.fusion import parallel
from plaingrad.backends.cpu.fusion.indexed_ops import Axes, Role, indexed_op
from plaingrad.backends.cpu.fusion.kernel import Loops, Store, Stream
from plaingrad.backends.cpu.fusion.nest_building import Counter, Nest, NestInput, Output, is_own_window
from plaingrad.backends.cpu.fusion.strided_gathers import steps_of, with_strides_for_gathers
from plaingrad.backends.cpu.fusion.sum_overflow import with_recovery
from plaingrad.backends.cpu.fusion.tiling import MOST_ROWS
from plaingrad.backends.cpu.llvm.types import I64
from plaingrad.backends.cpu.llvm.values import Value
from plaingrad.backends.cpu.lowering import products, stacks
from plaingrad.backends.cpu.region_frames import Held, RegionFrame, lowers
from plaingrad.backends.cpu.symbolic_sizes import Count
from plaingrad.backends.remarks import RemarkKind
from plaingrad.ir import Atom, Const, Node, Var
from plaingrad.primitives.indexing import ScatterUpdate, WindowUpdate
from plaingrad.primitives.stacks import Push


@lowers(Nest)
def nest(frame: RegionFrame, node: Node) -> list[Held]:
    primitive: Nest = node.primitive
    results, targets = find_room(frame, [primitive], node.results)
    loops = loops_of(frame, with_bundles(primitive, results), targets)
    if primitive.is_tiled:
        is_threaded = products.in_tiles(frame, primitive.ops[-1].node, loops)
    else:
        is_threaded = parallel.run(frame.context, loops, frame.depth)
    remark_on(frame, primitive, is_threaded)
    return [results[var] for var in node.results]


def remark_on(frame: RegionFrame, nest: Nest, is_threaded: bool) -> None:
    operations = [op.node for op in dict.fromkeys(nest.ops) if op.role is not Role.VIEW]
    sizes = " by ".join(str(size) if type(size) is int else "?" for size in nest.space) or "1"
    what = f"a matrix product of {sizes}" if nest.is_tiled else f"a loop over {sizes} elements"
    for location in dict.fromkeys(node.location for node in operations):
        if len(operations) > 1:
            frame.remark(location, RemarkKind.FUSED, f"one of {len(operations)} operations in {what}")
        frame.remark(location, RemarkKind.VECTORISED, what)
        if is_threaded:
            frame.remark(location, RemarkKind.THREADED, what)


def find_room(
    frame: RegionFrame, nests: Sequence[Nest], wanted: Collection[Var]
) -> tuple[dict[Atom, MemRef], dict[Output, MemRef]]:
    """The wanted results of nests that run as one node, and the part of one that each output writes.

    This comes before any input is looked up, since taking an array over may move views of it.
    """
    outputs: dict[Node, list[Output]] = {}
    for output in (output for each in nests for output in each.written if output.node.results[0] in wanted):
        outputs.setdefault(output.node, []).append(output)
    results: dict[Atom, MemRef] = {}
    targets: dict[Output, MemRef] = {}
    for position, (source, parts) in enumerate(outputs.items()):
        later = [atom for each in list(outputs)[position + 1 :] for atom in _in_memory(each)]
        busy = {atom for each in nests for atom in _read_out_of_step(each, parts[0])}.union(later)
        results[source.results[0]], arrays = _prepare(frame, parts, busy, results)
        targets.update(zip(parts, arrays))
        if parts[0].is_update or parts[0].reuses:
            for array in arrays:
                frame.save(source.results[0], array)
    return results, targets


def _in_memory(node: Node) -> list[Atom]:
    op = indexed_op(node)
    assert op is not None
    return op.other_inputs


def _read_out_of_step(nest: Nest, output: Output) -> set[Atom]:
    """The arrays that the nest reads, but for one that it reads only at the points that `output` then writes."""
    is_own = output in nest.written
    is_last = not any(each.is_update and each.node.inputs[0] is output.node.results[0] for each in nest.written)

    def is_in_step(x: NestInput) -> bool:
        is_aligned = is_own and not x.indexed and x.axes == output.axes
        return is_aligned and is_own_window(x.atom, output.node, or_parallel=is_last)

    return {x.atom for x in nest.read if x.atom is not output.reuses and not is_in_step(x)}


def _prepare(
    frame: RegionFrame, outputs: Sequence[Output], busy: set[Atom], earlier: Mapping[Atom, MemRef]
) -> tuple[MemRef, list[MemRef]]:
    """The result of the outputs' node, and the part of it that each of them writes."""
    node, old = outputs[0].node, outputs[0].reuses
    (result,) = node.results
    match node.primitive:
        case WindowUpdate(steps):
            base = node.inputs[0]
            array = earlier[base] if base in earlier else frame.take(base, result, busy)
            return array, [array.window(frame.f, steps, frame.counts(node.inputs[2:]))]
        case ScatterUpdate():
            array = frame.take(node.inputs[0], result, busy)
        case Push():
            array, slots = stacks.make_room(frame, node, busy.union(node.inputs[1:]))
            streamed = [output.pushed for output in outputs if output.pushed is not None]
            for position, value in enumerate(node.inputs[1:]):
                if position not in streamed:
                    frame.assign(slots[position], value)
            return array, [slots[position] for position in streamed]
        case _ if old is None:
            array = frame.room_for(result)
        case _:
            spare = frame.isolate(old, busy) if frame.aliasing.are_versions(old, result) else frame.array(old)
            array = spare if spare and spare.is_dense else frame.room_for(result)
    return array, [array]


def with_bundles(nest: Nest, results: Mapping[Atom, MemRef]) -> Nest:
    """Find the stores that fill neighbouring places of one array, such as the parts of complex numbers."""
    runs: dict[Hashable, dict[int, Store]] = defaultdict(dict)
    for store in nest.kernel.stores:
        output = nest.operands[store.operand]
        if not store.old and isinstance(output, Output) and isinstance(update := output.node.primitive, WindowUpdate):
            array, window = results[output.node.results[0]], list(output.node.inputs[2:])
            if array.strides[-1] == 1 and isinstance(start := window.pop(len(update.steps) - 1), Const):
                runs[array, update, *window][int(start.value)] = store
    whole = [run for run in runs.values() if 1 < len(run) == max(run) - min(run) + 1 <= MOST_ROWS]
    bundles = tuple(tuple(run[start] for start in sorted(run)) for run in whole)
    return replace(nest, kernel=replace(nest.kernel, bundles=bundles))


def loops_of(frame: RegionFrame, nest: Nest, targets: Mapping[Output, MemRef]) -> Loops:
    extents, streams = frame.counts(nest.space), []
    for operand in nest.operands:
        if isinstance(operand, Output):
            array, node = targets[operand], operand.node
            indexed = len(node.inputs[2:]) if isinstance(node.primitive, ScatterUpdate) else 0
            streams.append(_stream(array.data, array.strides, operand.axes, len(extents), indexed))
        elif isinstance(operand, NestInput) and not (operand.atom.type.shape or nest.is_tiled):
            streams.append(Stream(frame.register(operand.atom), (0,) * len(extents)))
        else:
            streams.append(_source(frame, operand, extents))
    loops = Loops(nest.kernel, extents, tuple(streams), 0 if frame.is_cold else 1)
    return with_recovery(with_strides_for_gathers(frame.f, loops))


def _source(frame: RegionFrame, operand: NestInput | Counter, extents: tuple[Count, ...]) -> Stream:
    f = frame.f
    if isinstance(operand, Counter):
        stride = 0 if operand.axis is None else stride_along(f, frame.count(operand.size), 1, extents[operand.axis])
        return _stream(f.const(I64, 0), (stride,), (operand.axis,), len(extents))
    if isinstance(atom := operand.atom, Const) and not operand.indexed and (steps := steps_of(atom)):
        return _stream(f.const(I64, atom.value.flat[0]), steps, operand.axes, len(extents))
    array = frame.array(atom)
    walk = zip(array.shape, array.strides, operand.axes)
    strides = [stride if axis is None else stride_along(f, size, stride, extents[axis]) for size, stride, axis in walk]
    return _stream(array.data, tuple(strides), operand.axes, len(extents), operand.indexed)


def _stream(start: Pointer | Value, strides: tuple[Count, ...], axes: Axes, loops: int, indexed: int = 0) -> Stream:
    by_loop = dict(zip(axes, strides))
    return Stream(start, tuple(by_loop.get(loop, 0) for loop in range(loops)), strides[:indexed])
