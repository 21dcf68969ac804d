"""Finds memory for the operands of a `Nest` node, and runs it."""

from __future__ import annotations

from collections.abc import Sequence

from plaingrad.backends.cpu.arrays import Array, Pointer, stride_along
from plaingrad.backends.cpu.counts import Count
from plaingrad.backends.cpu.frames import Frame, Held
from plaingrad.backends.cpu.llvm.types import I64
from plaingrad.backends.cpu.llvm.values import Value
from plaingrad.backends.cpu.lowering import stacks
from plaingrad.backends.cpu.nests import threads
from plaingrad.backends.cpu.nests.groups import Counter, Input, Nest, Output, is_own_window
from plaingrad.backends.cpu.nests.kernel import Loops, Stream
from plaingrad.backends.cpu.nests.stages import Axes, stage_of
from plaingrad.ir import Atom, Node
from plaingrad.primitives.indexing import ScatterUpdate, WindowUpdate
from plaingrad.primitives.stacks import Push


def nest(frame: Frame, node: Node) -> list[Held]:
    primitive: Nest = node.primitive
    extents = frame.counts(primitive.space)
    outputs: dict[Node, list[Output]] = {}
    for operand in primitive.operands:
        if isinstance(operand, Output):
            outputs.setdefault(operand.node, []).append(operand)
    # Taking an array over may move views of it, so the results get their memory first.
    results, targets = [], {}
    for position, (source, parts) in enumerate(outputs.items()):
        later = [atom for each in list(outputs)[position + 1 :] for atom in _in_memory(each)]
        result, arrays = _prepare(frame, parts, _read_out_of_step(primitive, parts[0]).union(later))
        indexed = len(source.inputs[2:]) if isinstance(source.primitive, ScatterUpdate) else 0
        results.append(result)
        for part, array in zip(parts, arrays):
            targets[part] = _stream(array.data, array.strides, part.axes, len(extents), indexed)
    streams = [
        targets[each] if isinstance(each, Output) else _source(frame, each, extents) for each in primitive.operands
    ]
    threads.run(frame.context, Loops(primitive.kernel, extents, tuple(streams)), frame.depth)
    return list(results)


def _in_memory(node: Node) -> list[Atom]:
    stage = stage_of(node)
    assert stage is not None
    return stage.other_inputs


def _read_out_of_step(nest: Nest, output: Output) -> set[Atom]:
    """The arrays that the nest reads, but for one that it reads only at the points that `output` then writes."""
    inputs = (operand for operand in nest.operands if isinstance(operand, Input))
    return {x.atom for x in inputs if x.indexed or x.axes != output.axes or not is_own_window(x.atom, output.node)}


def _prepare(frame: Frame, outputs: Sequence[Output], busy: set[Atom]) -> tuple[Array, list[Array]]:
    """The result of the outputs' node, and the part of it that each of them writes."""
    node = outputs[0].node
    match node.primitive:
        case WindowUpdate(steps):
            array = frame.take(node.inputs[0], node.results[0], busy)
            return array, [array.window(frame.f, steps, frame.counts(node.inputs[2:]))]
        case ScatterUpdate():
            array = frame.take(node.inputs[0], node.results[0], busy)
        case Push():
            array, slots = stacks.make_room(frame, node, busy.union(node.inputs[1:]))
            streamed = [output.pushed for output in outputs if output.pushed is not None]
            for position, value in enumerate(node.inputs[1:]):
                if position not in streamed:
                    frame.assign(slots[position], value)
            return array, [slots[position] for position in streamed]
        case _:
            array = frame.room_for(node.results[0])
    return array, [array]


def _source(frame: Frame, operand: Input | Counter, extents: tuple[Count, ...]) -> Stream:
    f = frame.f
    if isinstance(operand, Counter):
        stride = 0 if operand.axis is None else stride_along(f, frame.count(operand.size), 1, extents[operand.axis])
        return _stream(f.const(I64, 0), (stride,), (operand.axis,), len(extents))
    if not operand.atom.type.shape:
        return Stream(frame.register(operand.atom), (0,) * len(extents))
    array = frame.array(operand.atom)
    walk = zip(array.shape, array.strides, operand.axes)
    strides = [stride if axis is None else stride_along(f, size, stride, extents[axis]) for size, stride, axis in walk]
    return _stream(array.data, tuple(strides), operand.axes, len(extents), operand.indexed)


def _stream(start: Pointer | Value, strides: tuple[Count, ...], axes: Axes, loops: int, indexed: int = 0) -> Stream:
    by_loop = dict(zip(axes, strides))
    return Stream(start, tuple(by_loop.get(loop, 0) for loop in range(loops)), strides[:indexed])
