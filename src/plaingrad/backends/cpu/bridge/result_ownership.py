"""Zero-copy results: a large result's block becomes an array's memory, and goes back to an arena when the array dies.

So a result is never copied, and a caller that drops each result meets no fresh page. The array owns its memory
as any other does, through an allocator of the kind that NumPy lets its users supply.
"""

from __future__ import annotations

import ctypes

from plaingrad.backends.cpu.bridge import abi, boxing
from plaingrad.backends.cpu.bridge.argument_slots import SLOT
from plaingrad.backends.cpu.llvm.builder import FunctionBuilder, Module, Prototype
from plaingrad.backends.cpu.llvm.linker import Library
from plaingrad.backends.cpu.llvm.types import I64, PTR, VOID
from plaingrad.backends.cpu.llvm.values import StructRef, Value
from plaingrad.backends.cpu.runtime import arena, blocks
from plaingrad.backends.cpu.runtime.blocks import ARENA
from plaingrad.backends.cpu.runtime.runtime_module import RuntimeModule

FROM_BYTES = 16 << 10  # below this, a copy is as quick

HAND_OVER = Prototype("plaingrad_bridge_hand_over", PTR, (PTR, PTR))
_MALLOC = Prototype("handover_malloc", PTR, (PTR, I64))
_CALLOC = Prototype("handover_calloc", PTR, (PTR, I64, I64))
_REALLOC = Prototype("handover_realloc", PTR, (PTR, PTR, I64))
_FREE = Prototype("handover_free", VOID, (PTR, PTR, I64))
_HANDLER, _CAPSULE, _CAPSULE_NAME = "handover_handler", "handover_capsule", "handover_capsule_name"


class _Handler(ctypes.Structure):
    """NumPy's `PyDataMem_Handler`."""

    _fields_ = (
        ("name", ctypes.c_char * 127),
        ("version", ctypes.c_uint8),
        ("context", ctypes.c_void_p),
        ("functions", ctypes.c_void_p * 4),
    )


def _write(module: Module) -> None:
    module.storage(_HANDLER, ctypes.sizeof(_Handler), exported=True)
    module.storage(_CAPSULE, PTR.itemsize, exported=True)
    module.storage(_CAPSULE_NAME, 16, exported=True)
    module.export(_MALLOC, _malloc)
    module.export(_CALLOC, _calloc)
    module.export(_REALLOC, _realloc)
    module.export(_FREE, _free)
    module.export(HAND_OVER, _hand_over)


def _hand_over(f: FunctionBuilder, address: Value, source: Value) -> Value:
    """Box the array in a slot whose `bytes` are known. A block of the arena `source` is taken if it can be."""
    slot = SLOT.at(address)
    block = f.variable(PTR, 0)
    with f.if_(slot.word.eq(slot.data)):
        header = blocks.header_of(f, slot.word)
        with f.if_(header.owner.eq(source) & (header.capacity <= 2 * slot.bytes)):
            block.value = slot.word
    with f.if_(block.value.eq(0)):
        block.value = arena.alloc(f, source, slot.bytes)
        with f.if_(block.value.eq(0)):
            f.ret(abi.call(f, "PyErr_NoMemory", PTR))
        f.memcpy(block.value, slot.data, slot.bytes)
    array = abi.ARRAY.at(boxing.new_array(f, slot, block.value))
    abi.return_if_null(f, array.address)
    _detach(f, blocks.header_of(f, block.value))
    array.flags |= abi.OWNS_DATA
    array.allocator = abi.retain(f, f.load(PTR, f.address_of(_CAPSULE)))
    return array.address


def _detach(f: FunctionBuilder, header: StructRef) -> None:
    owner = ARENA.at(header.owner)
    owner.held -= header.extent
    owner.unsettled -= 1
    blocks.unlink(f, header)
    header.owner = 0


def _malloc(f: FunctionBuilder, unused: Value, size: Value) -> Value:
    source = arena.acquire(f)
    abi.return_if_null(f, source)
    block = arena.alloc(f, source, size)
    with f.if_(block.ne(0)):
        _detach(f, blocks.header_of(f, block))
    arena.release(f, source)
    return block


def _calloc(f: FunctionBuilder, unused: Value, count: Value, itemsize: Value) -> Value:
    block = f.call(_MALLOC, unused, count * itemsize)
    with f.if_(block.ne(0)):
        f.memzero(block, count * itemsize)
    return block


def _realloc(f: FunctionBuilder, unused: Value, old: Value, size: Value) -> Value:
    new = f.call(_MALLOC, unused, size)
    with f.if_(new.ne(0) & old.ne(0)):
        f.memcpy(new, old, f.min(size, arena.capacity(f, old)))
        f.call(_FREE, unused, old, 0)
    return new


def _free(f: FunctionBuilder, unused: Value, block: Value, size: Value) -> None:
    """The first idle arena adopts the block, since the next call will get that one."""
    with f.if_(block.ne(0)):
        adopter, header = ARENA.at(arena.acquire(f)), blocks.header_of(f, block)
        with f.if_(adopter.address.ne(0)):
            header.owner, header.earlier, header.later = adopter.address, adopter.earlier, adopter.address
            blocks.link(f, header)
            blocks.push_idle(f, adopter.address, header)
            adopter.held += header.extent
            arena.release(f, adopter.address)


def _register(library: Library) -> None:
    """The allocator and its capsule are never freed, since an array may outlive every module."""
    handler = _Handler.from_address(library[_HANDLER])
    handler.name, handler.version = b"plaingrad", 1
    handler.functions[:] = [library[function.name] for function in (_MALLOC, _CALLOC, _REALLOC, _FREE)]
    (ctypes.c_char * 16).from_address(library[_CAPSULE_NAME]).value = b"mem_handler"
    capsule = abi.new_capsule(library[_HANDLER], library[_CAPSULE_NAME], None)
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(capsule))
    ctypes.c_void_p.from_address(library[_CAPSULE]).value = id(capsule)


MODULE = RuntimeModule(_write, level=0, prepare=_register)
