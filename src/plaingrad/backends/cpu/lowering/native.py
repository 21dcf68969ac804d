"""Calls of C functions through pointers, whose addresses the linker fills in."""

from plaingrad.backends.cpu.arithmetic import type_of
from plaingrad.backends.cpu.llvm.builder import Prototype
from plaingrad.backends.cpu.llvm.types import I64, PTR
from plaingrad.backends.cpu.region_frames import Held, RegionFrame, lowers
from plaingrad.ir import Node
from plaingrad.primitives.native import AddressOf, Exports, NativeCall, Symbol


@lowers(Symbol)
def symbol(frame: RegionFrame, node: Node) -> list[Held]:
    f, name = frame.f, node.primitive.symbol
    f.module.imports[name] = Exports(node.primitive.module)
    return [f.cast("ptrtoint", f.address_of(f.module.declare_data(name)), I64)]


@lowers(AddressOf)
def address_of(frame: RegionFrame, node: Node) -> list[Held]:
    return [frame.f.cast("ptrtoint", frame.register(node.inputs[0]), I64)]


@lowers(NativeCall)
def native_call(frame: RegionFrame, node: Node) -> list[Held]:
    f, (address, *arguments) = frame.f, map(frame.register, node.inputs)
    prototype = Prototype("native", type_of(node.primitive.returns), tuple(x.type for x in arguments))
    return [f.call_pointer(f.cast("inttoptr", address, PTR), prototype, *arguments)]
