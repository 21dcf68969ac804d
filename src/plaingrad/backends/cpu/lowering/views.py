"""Primitives that compute nothing: other strides for an array in memory, a shuffle for one in registers."""

from __future__ import annotations

from plaingrad.backends.cpu import vectors
from plaingrad.backends.cpu.alias_analysis import is_small
from plaingrad.backends.cpu.llvm.values import Value
from plaingrad.backends.cpu.region_frames import Held, RegionFrame, lane_numbers, lowers, window_lanes
from plaingrad.ir import Const, Node, zero
from plaingrad.primitives.indexing import Read
from plaingrad.primitives.shapes import Barrier, Broadcast, Empty, Permute, Reshape


def _vector(frame: RegionFrame, node: Node) -> Value | None:
    """The node's first input, if that is in registers and the result can be too."""
    held = frame.held(node.inputs[0])
    return held if isinstance(held, Value) and is_small(node.results[0].type) else None


@lowers(Empty)
def empty(frame: RegionFrame, node: Node) -> list[Held]:
    """It gets its memory when something takes it over."""
    (result,) = node.results
    if frame.aliasing.in_registers(result):
        return [frame.held(zero(result.type.dtype))]
    return [frame.array(zero(result.type.dtype)).broadcast(frame.f, frame.counts(node.inputs))]


@lowers(Read)
def read(frame: RegionFrame, node: Node) -> list[Held]:
    (x, *window), primitive = node.inputs, node.primitive
    if (vector := _vector(frame, node)) is not None and all(isinstance(atom, Const) for atom in window):
        return [vectors.pick(frame.f, vector, window_lanes(node).ravel().tolist())]
    return [frame.array(x).window(frame.f, primitive.steps, frame.counts(window))]


@lowers(Barrier)
def barrier(frame: RegionFrame, node: Node) -> list[Held]:
    return [frame.held(node.inputs[0])]


@lowers(Broadcast)
def broadcast(frame: RegionFrame, node: Node) -> list[Held]:
    if _vector(frame, node) is not None:
        return [frame.register(node.inputs[0], node.results[0].type.shape)]
    return [frame.array(node.inputs[0]).broadcast(frame.f, frame.counts(node.inputs[1:]))]


@lowers(Permute)
def permute(frame: RegionFrame, node: Node) -> list[Held]:
    (x,), axes = node.inputs, node.primitive.axes
    if (vector := _vector(frame, node)) is not None:
        return [vectors.pick(frame.f, vector, lane_numbers(x.type.shape).transpose(axes).ravel().tolist())]
    return [frame.array(x).permuted(axes)]


@lowers(Reshape)
def reshape(frame: RegionFrame, node: Node) -> list[Held]:
    if (vector := _vector(frame, node)) is not None:
        return [vector]
    array, shape = frame.array(node.inputs[0]), frame.counts(node.inputs[1:])
    view = array.reshaped(shape) or frame.copy(array, node.results[0]).reshaped(shape)
    assert view is not None
    return [view]
