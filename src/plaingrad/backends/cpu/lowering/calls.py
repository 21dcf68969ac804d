"""Calls: of recursive functions, and back into Python."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from contextlib import nullcontext

from plaingrad.backends.cpu import vectors
from plaingrad.backends.cpu.alias_analysis import Aliasing
from plaingrad.backends.cpu.arrays import MemRef, Pointer
from plaingrad.backends.cpu.bridge import Buffer, Datum
from plaingrad.backends.cpu.bridge.state import Patience
from plaingrad.backends.cpu.llvm.builder import Prototype
from plaingrad.backends.cpu.llvm.types import I32, I64, PTR
from plaingrad.backends.cpu.llvm.values import Value, Variable
from plaingrad.backends.cpu.lowering import passing
from plaingrad.backends.cpu.lowering.unwinding import Head, landing
from plaingrad.backends.cpu.region_frames import Held, RegionFrame, lowers
from plaingrad.backends.cpu.symbolic_sizes import Count, count_of, product, value_of
from plaingrad.ir import Atom, Function, Node, Var
from plaingrad.primitives import cost_model
from plaingrad.primitives.control import Call


def _parameter_ways(aliasing: Aliasing, function: Function) -> list[passing.CallingConvention]:
    # A recursion may pass on views at every level, and must not copy them.
    lent = passing.Borrowed if function.body.functions else passing.Contiguous

    def way(param: Var) -> type[passing.CallingConvention]:
        if aliasing.in_registers(param):
            return passing.CallingConvention
        return passing.Owned if param in aliasing.owned_params else lent

    return [way(param)(param) for param in function.body.params]


def _result_ways(aliasing: Aliasing, function: Function) -> list[passing.CallingConvention]:
    results = zip(aliasing.results[function], aliasing.returned[function])
    return [passing.way_for(aliasing, var, base is not None) for var, base in results]


def _result_places(ways: Sequence[passing.CallingConvention], address: Value) -> list[Variable]:
    types = passing.types_of(ways)
    words = itertools.accumulate(map(vectors.words_of, types), initial=0)
    return [Variable(type, address.function.gep(I64, address, word)) for type, word in zip(types, words)]


def signature(aliasing: Aliasing, function: Function, name: str) -> Prototype:
    """A function takes the context, room for its results and then its parameters, and returns a status."""
    parameters = passing.types_of(_parameter_ways(aliasing, function))
    # Endless recursion must run out of stack, as it does in Python.
    return Prototype(name, I32, (PTR, PTR, *parameters), 'nounwind "disable-tail-calls"="true"')


def define(frame: RegionFrame, function: Function) -> None:
    """Emit the body of a function of that signature."""
    _, room, *arguments = frame.f.parameters
    frame.f.parameter_attributes[1] = "noalias"
    frame.precedes_speculation = True
    ways, head = _parameter_ways(frame.aliasing, function), Head.of(frame, function.body)

    def unpacked(receiver: RegionFrame) -> list[Held]:
        return passing.unpack(receiver, ways, arguments, [None] * len(ways))

    with head.stops(function.body.params, unpacked) if head else nullcontext():
        frame.context.check_stack()
        frame.context.poll(min(cost_model.of_region(function.body), 256))
    frame.bind(function.body.params, unpacked(frame))
    with landing(frame, None, Patience.ENDLESS) if head else nullcontext():
        frame.run()
    ways = _result_ways(frame.aliasing, function)
    for place, value in zip(_result_places(ways, room), passing.pack(frame, ways, function.body.results)):
        place.value = value
    frame.close()
    frame.f.ret(0)


@lowers(Call)
def call(frame: RegionFrame, node: Node) -> list[Held]:
    f, function = frame.f, node.primitive.function
    arguments = passing.pack(frame, _parameter_ways(frame.aliasing, function), node.inputs)
    ways = _result_ways(frame.aliasing, function)
    room = f.alloca(I64, max(sum(map(vectors.words_of, passing.types_of(ways))), 1))
    frame.context.run(lambda: f.call(frame.program.signature(function), frame.context.address, room, *arguments))
    values = [place.value for place in _result_places(ways, room)]
    return passing.unpack(frame, ways, values, passing.bases_of(frame, ways, node.results))


def as_datum(frame: RegionFrame, atom: Atom) -> Datum:
    """The value as the bridge takes it."""
    if not atom.type.shape:
        return frame.register(atom)
    array = frame.array(atom)
    if not array.is_dense:
        array = frame.copy(array, Var(atom.type))
    block = array.storage.block if array.storage and array.is_whole else None
    return Buffer(array.data.address, [value_of(frame.f, size) for size in array.shape], block)


def parts_of(frame: RegionFrame, buffer: Buffer, var: Var) -> tuple[Pointer, tuple[Count, ...]]:
    """The start and the shape of a buffer that is to become `var`."""
    shape = tuple(size if isinstance(size, int) else count_of(size) for size in buffer.sizes)
    return Pointer(buffer.data, var.type.dtype, frame.aliasing.family(var)), shape


def callback(frame: RegionFrame, node: Node) -> list[Held]:
    def adopted(buffer: Buffer, var: Var) -> MemRef:
        data, shape = parts_of(frame, buffer, var)
        return frame.adopt(data, shape, buffer.data, product(shape))

    results = frame.context.callback(node, [as_datum(frame, atom) for atom in node.inputs], frame.register)
    return [adopted(datum, var) if isinstance(datum, Buffer) else datum for datum, var in zip(results, node.results)]
