"""The undo log: the old contents of the caller's memory, which a failed speculation puts back.

A write is logged where it is, so that a few writes to a large array cost little. Once an array's entries take more
room than the array, one last entry takes all of it, and its watch ends.
"""

from __future__ import annotations

from plaingrad.backends.cpu.bridge import abi
from plaingrad.backends.cpu.bridge.state import CALL, CONTEXT, Status
from plaingrad.backends.cpu.llvm.builder import FunctionBuilder, Module, Prototype
from plaingrad.backends.cpu.llvm.types import I8, I32, I64, PTR
from plaingrad.backends.cpu.llvm.values import Struct, StructRef, Value
from plaingrad.backends.cpu.runtime import arena
from plaingrad.backends.cpu.runtime.runtime_module import RuntimeModule
from plaingrad.staging.errors import FailedSpeculation

# One for each written argument. `bytes` is zero unless writes to it are logged. `logged` is the size of its entries.
WATCH = Struct(data=PTR, bytes=I64, logged=I64)
_ENTRY = Struct(data=PTR, bytes=I64)  # It follows the bytes that it describes, since the log is read backwards.
_PAGE = 2048  # The log's first size, and what any array may add to it before it is saved whole.

SAVE = Prototype("plaingrad_undo_save", I32, (PTR, PTR, PTR, I64))  # (context, watch, data, bytes) to a status


def _padded(size: Value) -> Value:
    return (size + 7) & -8


def _save(f: FunctionBuilder, address: Value, watch_address: Value, part: Value, part_bytes: Value) -> Value:
    context, watch = CONTEXT.at(address), WATCH.at(watch_address)
    call, whole = CALL.at(context.call), watch.bytes
    offset = f.cast("ptrtoint", part, I64) - f.cast("ptrtoint", watch.data, I64)
    f.ret_if(f.compare("uge", offset, whole) | part_bytes.eq(0), Status.OK)
    is_last = (watch.logged > whole + _PAGE) | part_bytes.eq(whole)
    data, size = f.select(is_last, watch.data, part), f.select(is_last, whole, part_bytes)
    watch.bytes = f.select(is_last, 0, whole)
    start, length = call.undo_bytes, _padded(size) + _ENTRY.size
    with f.if_(start + length > call.undo_room, likely=False):
        grown = arena.grow(f, context.arena, call.undo_log, start, f.max(start + length, _PAGE))
        abi.return_if_null(f, grown, Status.NO_MEMORY)
        call.undo_log, call.undo_room = grown, arena.capacity(f, grown)
    call.undo_bytes, watch.logged = start + length, watch.logged + length
    copy = f.gep(I8, call.undo_log, start)
    entry = _ENTRY.at(f.gep(I8, copy, _padded(size)))
    entry.data, entry.bytes = data, size
    with f.if_else(size.eq(8), likely=True) as (word, other):
        with word:
            f.memcpy(copy, data, 8)
        with other:
            f.memcpy(copy, data, size)
    return f.const(I32, Status.OK)


def roll_back(f: FunctionBuilder, call: StructRef, error: Value) -> None:
    """Undo the logged writes, the latest first, if the exception is a `FailedSpeculation`."""
    kind = abi.known(f, "FailedSpeculation", FailedSpeculation.__module__)
    is_undone = abi.call(f, "PyErr_GivenExceptionMatches", I32, error, kind).ne(0)
    with f.while_(lambda: is_undone & (call.undo_bytes > 0)):
        entry = _ENTRY.at(f.gep(I8, call.undo_log, call.undo_bytes - _ENTRY.size))
        call.undo_bytes -= _padded(entry.bytes) + _ENTRY.size
        f.memcpy(entry.data, f.gep(I8, call.undo_log, call.undo_bytes), entry.bytes)


def _write(module: Module) -> None:
    module.export(SAVE, _save)


MODULE = RuntimeModule(_write, level=1)
