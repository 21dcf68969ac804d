"""Scalars and small arrays, each of which is one LLVM value, and needs no loop."""

from __future__ import annotations

import numpy as np

from plaingrad.backends.cpu import arithmetic, vectors
from plaingrad.backends.cpu.llvm.values import Value
from plaingrad.backends.cpu.region_frames import Held, RegionFrame, lane_numbers, lowers, window_lanes
from plaingrad.ir import Const, Node
from plaingrad.primitives.elementwise import Elementwise, add
from plaingrad.primitives.indexing import WindowUpdate
from plaingrad.primitives.reductions import Reduction
from plaingrad.primitives.shapes import Iota


@lowers(Elementwise)
def elementwise(frame: RegionFrame, node: Node) -> list[Held]:
    shape = node.results[0].type.shape
    operands = [frame.register(atom, shape) for atom in node.inputs]
    return [arithmetic.apply(frame.f, node.primitive, [atom.type.dtype for atom in node.inputs], operands)]


@lowers(Iota)
def iota(frame: RegionFrame, node: Node) -> list[Held]:
    return [frame.held(Const(np.arange(node.results[0].type.shape[0])))]


@lowers(Reduction)
def reduction(frame: RegionFrame, node: Node) -> list[Held]:
    f, (x,), axes = frame.f, node.inputs, node.primitive.axes
    vector, lanes = frame.register(x, x.type.shape), lane_numbers(x.type.shape)

    def combine(left: Value, right: Value) -> Value:
        return arithmetic.apply(f, node.primitive.combine, [x.type.dtype] * 2, (left, right))

    rows = np.moveaxis(lanes, axes, range(len(axes))).reshape(-1, node.results[0].type.size or 1)
    if arithmetic.rounds(node.primitive, x.type.dtype):
        return [vectors.in_numpy_order([vectors.pick(f, vector, row) for row in rows.tolist()], combine)]
    if rows.shape[1] == 1 and len(rows) > 3:
        return [vectors.fold(f, vector, 1, combine, arithmetic.neutral(node.primitive, x.type.dtype))]
    return [vectors.pairwise([vectors.pick(f, vector, row) for row in rows.tolist()], combine)]


@lowers(WindowUpdate)
def update(frame: RegionFrame, node: Node) -> list[Held]:
    """A `write` or an `accumulate` whose window is small."""
    f, primitive, (x, values, *window), (result,) = frame.f, node.primitive, node.inputs, node.results
    shape, dtypes = primitive.window_shape(window), [x.type.dtype] * 2
    part = frame.register(values, shape)
    part = f.coerce(part, vectors.of_lanes(part.type, lane_numbers(shape).size))
    if frame.aliasing.in_registers(result) and all(isinstance(atom, Const) for atom in window):
        whole = frame.register(x, x.type.shape)
        lanes = window_lanes(node).ravel().tolist()
        if primitive.adds_in_place:
            part = arithmetic.apply(f, add, dtypes, (vectors.pick(f, whole, lanes), part))
        return [vectors.blend(f, whole, part, lanes)]
    array = frame.take(x, result)
    target = array.window(f, primitive.steps, frame.counts(window))
    frame.save(result, target)
    if primitive.adds_in_place:
        part = arithmetic.apply(f, add, dtypes, (vectors.load(f, target.data, shape, target.strides), part))
    vectors.store(f, part, target.data, shape, target.strides)
    return [array]
