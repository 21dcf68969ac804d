"""Finds memory for the operands of a `Nest` node, and runs it."""

from __future__ import annotations

from plaingrad.backends.cpu.arrays import Array, Pointer, stride_along
from plaingrad.backends.cpu.counts import Count
from plaingrad.backends.cpu.frames import Frame, Held
from plaingrad.backends.cpu.llvm.types import I64
from plaingrad.backends.cpu.llvm.values import Value
from plaingrad.backends.cpu.nests import threads
from plaingrad.backends.cpu.nests.groups import Counter, Input, Nest, Output, is_own_window
from plaingrad.backends.cpu.nests.kernel import Loops, Stream
from plaingrad.backends.cpu.nests.stages import Axes
from plaingrad.ir import Node
from plaingrad.primitives.indexing import ScatterUpdate, WindowUpdate


def nest(frame: Frame, node: Node) -> list[Held]:
    primitive: Nest = node.primitive
    extents = frame.counts(primitive.space)
    outputs = [operand for operand in primitive.operands if isinstance(operand, Output)]
    # Taking an array over may move views of it, so the results get their memory first.
    results = {output: _result(frame, primitive, output, outputs[n + 1 :]) for n, output in enumerate(outputs)}
    streams = [
        _target(frame, operand, results[operand], extents)
        if isinstance(operand, Output)
        else _source(frame, operand, extents)
        for operand in primitive.operands
    ]
    threads.run(frame.context, Loops(primitive.kernel, extents, tuple(streams)), frame.depth)
    return list(results.values())


def _result(frame: Frame, nest: Nest, output: Output, later: list[Output]) -> Array:
    node = output.node
    if not isinstance(node.primitive, WindowUpdate | ScatterUpdate):
        return frame.room_for(node.results[0])
    inputs = [operand for operand in nest.operands if isinstance(operand, Input)]
    busy = {
        each.atom for each in inputs if each.indexed or each.axes != output.axes or not is_own_window(each.atom, node)
    }
    busy.update(each.node.inputs[0] for each in later if isinstance(each.node.primitive, WindowUpdate | ScatterUpdate))
    return frame.take(node.inputs[0], node.results[0], busy)


def _target(frame: Frame, output: Output, array: Array, extents: tuple[Count, ...]) -> Stream:
    primitive, inputs = output.node.primitive, output.node.inputs
    if isinstance(primitive, WindowUpdate):
        array = array.window(frame.f, primitive.steps, frame.counts(inputs[2:]))
    indexed = len(inputs[2:]) if isinstance(primitive, ScatterUpdate) else 0
    return _stream(array.data, array.strides, output.axes, len(extents), indexed)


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
