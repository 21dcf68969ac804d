"""The state of a running call, and the shared native code that fails, polls and takes or drops the GIL.

A call holds the GIL until it has done some work, and after a callback it holds it until it has done as much again.
So neither a small call nor a loop of callbacks pays for passing it to and fro.
"""

from __future__ import annotations

import enum
import time

from plaingrad.backends.cpu.bridge import abi
from plaingrad.backends.cpu.llvm import host
from plaingrad.backends.cpu.llvm.builder import FunctionBuilder, Module, Prototype
from plaingrad.backends.cpu.llvm.types import I32, I64, PTR, VOID
from plaingrad.backends.cpu.llvm.values import Struct, StructRef, Value
from plaingrad.backends.cpu.runtime import arena, stack
from plaingrad.backends.cpu.runtime.runtime_module import RuntimeModule

WORK_PER_POLL = 1 << 16
_NANOSECONDS_PER_SIGNAL_CHECK = 50_000_000
_UNKNOWN_LIMIT = -1  # every stack pointer is below it, so the first test takes the slow path


class Status(enum.IntEnum):
    """What a native function returns."""

    OK = 0
    MISFIT = enum.auto()  # the arguments fail a guard
    FAILED = enum.auto()  # a check failed, and the context has its record
    RAISED = enum.auto()  # Python raised, and the call has the exception
    NO_MEMORY = enum.auto()
    TOO_DEEP = enum.auto()
    NEEDS_PYTHON = enum.auto()  # a chunk of a parallel job came to a callback
    STOPPED = enum.auto()  # an earlier chunk failed, so this one's outcome does not matter


class Patience(enum.IntEnum):
    """For how many nanoseconds a poll leaves a signal to another poll, at which the program's state is tidier."""

    NONE = 0
    SHORT = 200_000_000
    LONG = 600_000_000
    ENDLESS = 1 << 62


# One for each call. Only the calling thread writes it.
CALL = Struct(
    owner=PTR,  # the tuple that the builtin holds
    thread=PTR,  # Python's thread state while the GIL is released, else null
    session=PTR,  # made by the first callback
    outcome=PTR,  # the results, or the exception
    next_signal_check=I64,
    overdue=I64,  # the nanoseconds by which the last poll found that check late, and yet left it
    patience=I64,  # the least that it must be late by for the next poll to make it
    undo_bytes=I64,  # the length of the undo log. The fields below are set only by code that may add to it.
    undo_log=PTR,
    undo_room=I64,
    watches=PTR,
)

# One for the call, and one for each chunk of a parallel job.
CONTEXT = Struct(arena=PTR, fuel=I64, stack_limit=PTR, call=PTR, record=PTR, job=PTR, chunk=I64, worker=I64)

JOB = Struct(parent=PTR, task=PTR, env=PTR, lock=I64, failed_chunk=I64, record=PTR, status=I32)

# What a failed check leaves behind. A word for each of its operands follows.
RECORD = Struct(site=I64, bytes=I64)

FAIL = Prototype("plaingrad_bridge_fail", I32, (PTR, I64, PTR, I64), "nounwind cold")
POLL = Prototype("plaingrad_bridge_poll", I32, (PTR,), "nounwind cold")
RELEASE_GIL = Prototype("plaingrad_bridge_release_gil", VOID, (PTR,))
PROBE_STACK = Prototype("plaingrad_bridge_probe_stack", I32, (PTR,), "nounwind cold")


def new_context(f: FunctionBuilder, call: Value, memory: Value) -> StructRef:
    context = CONTEXT.at(f.alloca(I64, CONTEXT.size // I64.itemsize))
    context.arena, context.fuel, context.stack_limit, context.call = memory, WORK_PER_POLL, _UNKNOWN_LIMIT, call
    context.record = context.job = context.chunk = context.worker = 0
    return context


def take_gil(f: FunctionBuilder, call: StructRef) -> None:
    with f.if_(call.thread.ne(0)):
        abi.call(f, "PyEval_RestoreThread", VOID, call.thread)
        call.thread = 0


def catch(f: FunctionBuilder, call: StructRef) -> Value:
    """Make the pending exception the call's outcome, and give the status that says so."""
    return f.call(f.module.define(Prototype("catch", I32, (PTR,), "nounwind cold"), _catch), call.address)


def _catch(f: FunctionBuilder, address: Value) -> Value:
    kind, error, traceback = parts = [f.variable(PTR) for _ in range(3)]
    abi.call(f, "PyErr_Fetch", VOID, *(part.address for part in parts))
    abi.call(f, "PyErr_NormalizeException", VOID, *(part.address for part in parts))
    with f.if_(traceback.value.ne(0)):
        abi.call(f, "PyException_SetTraceback", I32, error.value, traceback.value)
    call = CALL.at(address)
    for unwanted in (kind.value, traceback.value, call.outcome):
        abi.release(f, unwanted)
    call.outcome = error.value
    return f.const(I32, Status.RAISED)


def _write(module: Module) -> None:
    module.export(FAIL, _fail)
    module.export(RELEASE_GIL, _release_gil)
    module.export(POLL, _poll)
    module.export(PROBE_STACK, _probe_stack)


def _fail(f: FunctionBuilder, address: Value, site: Value, operands: Value, size: Value) -> Value:
    context = CONTEXT.at(address)
    record = RECORD.at(arena.alloc(f, context.arena, size + RECORD.size))
    abi.return_if_null(f, record.address, Status.NO_MEMORY)
    record.site, record.bytes = site, size
    f.memcpy(record_operands(f, record), operands, size)
    context.record = record.address
    return f.const(I32, Status.FAILED)


def record_operands(f: FunctionBuilder, record: StructRef) -> Value:
    return f.gep(I64, record.address, RECORD.size // I64.itemsize)


def _release_gil(f: FunctionBuilder, address: Value) -> None:
    context = CONTEXT.at(address)
    call = CALL.at(context.call)
    with f.if_(context.worker.eq(0)), f.if_(call.thread.eq(0)):
        call.thread = abi.call(f, "PyEval_SaveThread", PTR)


def _poll(f: FunctionBuilder, address: Value) -> Value:
    context = CONTEXT.at(address)
    context.fuel = WORK_PER_POLL
    inner = f.variable(PTR, address)
    with f.while_(lambda: CONTEXT.at(inner.value).job.ne(0)):
        job = JOB.at(CONTEXT.at(inner.value).job)
        f.ret_if(job["failed_chunk"].atomic_load() < CONTEXT.at(inner.value).chunk, Status.STOPPED)
        inner.value = job.parent
    with f.if_(context.worker.eq(0)):
        _check_signals(f, CALL.at(context.call))
        f.call(RELEASE_GIL, address)
    return f.const(I32, Status.OK)


def _check_signals(f: FunctionBuilder, call: StructRef) -> None:
    """Run Python's signal handlers if that is due. It always is while the GIL is held, which makes it cheap."""
    clock = f.alloca(I64, 2)
    host.call_c(f, "clock_gettime", f.const(I32, time.CLOCK_MONOTONIC), clock)
    now = f.load(I64, clock) * 1_000_000_000 + f.load(I64, f.gep(I64, clock, 1))
    with f.if_(call.next_signal_check.eq(0)):
        call.next_signal_check = now + _NANOSECONDS_PER_SIGNAL_CHECK
    call.overdue = now - call.next_signal_check
    with f.if_((call.thread.eq(0) & call.patience.eq(0)) | (call.overdue >= call.patience)):
        call.next_signal_check, call.overdue = now + _NANOSECONDS_PER_SIGNAL_CHECK, 0
        take_gil(f, call)
        with f.if_(abi.call(f, "PyErr_CheckSignals", I32).ne(0)):
            f.ret(catch(f, call))


def _probe_stack(f: FunctionBuilder, address: Value) -> Value:
    CONTEXT.at(address).stack_limit = limit = stack.limit(f)
    return f.select(stack.is_exhausted(f, limit), f.const(I32, Status.TOO_DEEP), Status.OK)


MODULE = RuntimeModule(_write, level=0)
