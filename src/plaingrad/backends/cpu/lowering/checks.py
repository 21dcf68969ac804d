"""Checks: a comparison, and a cold branch that leaves the function."""

from __future__ import annotations

from plaingrad.backends.cpu import arithmetic
from plaingrad.backends.cpu.llvm.values import Value
from plaingrad.backends.cpu.region_frames import Held, RegionFrame, lowers
from plaingrad.backends.cpu.symbolic_sizes import count_of, value_of
from plaingrad.ir import INDEX, Node
from plaingrad.primitives.checks import Check, CheckIndex, Exact

_OVERFLOWING = {"exact_add": "sadd", "exact_subtract": "ssub", "exact_multiply": "smul"}


@lowers(Check)
def check(frame: RegionFrame, node: Node) -> list[Held]:
    operands = [frame.register(atom) for atom in node.inputs]
    with frame.f.if_(~operands[1], likely=False):
        frame.context.fail(node, operands)
    return [operands[0]]


@lowers(Exact)
def exact(frame: RegionFrame, node: Node) -> list[Held]:
    operands = [frame.register(atom) for atom in node.inputs]
    result, overflowed = frame.f.with_overflow(_OVERFLOWING[node.primitive.name], *operands)
    with frame.f.if_(overflowed, likely=False):
        frame.context.fail(node, operands)
    return [result]


@lowers(CheckIndex)
def check_index(frame: RegionFrame, node: Node) -> list[Held]:
    f, (indices, size), (result,) = frame.f, node.inputs, node.results
    length = frame.register(size)

    def from_front(given: Value) -> Value:
        index = arithmetic.convert(f, given, indices.type.dtype, INDEX)
        counted = f.variable(index.type, index)
        with f.if_(f.compare("uge", index, length), likely=False):
            counted.value = wrapped = index if indices.type.dtype.kind == "u" else index + length
            with f.if_(f.compare("uge", wrapped, length), likely=False):
                frame.context.fail(node, [given, length])
        return counted.value

    if not indices.type.shape:
        return [from_front(frame.register(indices))]
    source, target = frame.array(indices), frame.room_for(result)
    if not source.is_dense:
        source = frame.copy(source, result)
    with f.range(0, value_of(f, target.size)) as position:
        at = count_of(position)
        target.data.shifted(f, at).store(f, from_front(source.data.shifted(f, at).load(f)))
    return [target]
