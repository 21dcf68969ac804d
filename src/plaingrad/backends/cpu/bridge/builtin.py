"""The trampoline behind every executable: it guards the arguments, runs a body, and makes its result or error.

What it knows of a compiled function is the tuple that the builtin holds: a plan, whatever the code refers to, and
its library. A plan is a `PLAN` followed by the template of a frame, with slots for the parameters, for the results,
and for the final contents of the written parameters.
"""

from __future__ import annotations

import struct
from collections.abc import Sequence
from functools import cache

from plaingrad.backends.cpu.bridge import (
    abi,
    argument_slots,
    boxing,
    python_handlers,
    result_ownership,
    state,
    undo_log,
)
from plaingrad.backends.cpu.bridge.argument_slots import ArgumentSlot, Forms, Walk
from plaingrad.backends.cpu.bridge.state import CALL, CONTEXT, RECORD, Status
from plaingrad.backends.cpu.llvm.builder import FunctionBuilder, Module, Prototype
from plaingrad.backends.cpu.llvm.linker import Library
from plaingrad.backends.cpu.llvm.types import I1, I8, I32, I64, PTR, VOID
from plaingrad.backends.cpu.llvm.values import Struct, StructRef, Value
from plaingrad.backends.cpu.runtime import arena
from plaingrad.backends.cpu.runtime.runtime_module import RuntimeModule
from plaingrad.backends.signature import Executable

PLAN = Struct(body=PTR, params=I64, results=I64, written=I64, frame_bytes=I64)
FIRST_REFERENCE = 1  # where the owner's tuple goes on after the plan

BODY = Prototype("plaingrad_body", I32, (PTR, PTR))  # (context, frame) to a status
LEAVE = Prototype("plaingrad_bridge_leave", I32, (PTR, PTR, PTR))  # (context, frame, result slots) to a status
_ENTER = Prototype("plaingrad_bridge_enter", PTR, (PTR, PTR, I64))
_OVERLAPS = Prototype("overlaps", I1, (PTR, I64, PTR, I8))
_WRITE_BACK = Prototype("write_back", I32, (PTR, PTR, PTR, PTR))
_CONCLUDE = Prototype("conclude", PTR, (PTR, I32), "nounwind cold")


def make(
    library: Library, params: Sequence[ArgumentSlot], outputs: Sequence[ArgumentSlot], references: Sequence[object]
) -> Executable:
    """A builtin that runs the library's `BODY`, and keeps `references` alive."""
    frame, written = b"".join(slot.template for slot in (*params, *outputs)), sum(slot.written for slot in params)
    counts = struct.pack("4q", len(params), len(outputs) - written, written, len(frame))
    return assemble(library, counts + frame, references)


def assemble(library: Library, description: bytes, references: Sequence[object]) -> Executable:
    """`description` is the plan without its one address."""
    plan = struct.pack("P", library[BODY.name]) + description
    executable: Executable = _method().bind((plan, *references, library))
    return executable


def take_apart(executable: Executable) -> tuple[Library, bytes, Sequence[object]]:
    """What `assemble` was given."""
    plan, *references, library = executable.__self__  # type: ignore[attr-defined]
    return library, plan[PTR.itemsize :], references


@cache
def _method() -> abi.MethodDef:
    return abi.MethodDef(MODULE.library[_ENTER.name], abi.POSITIONAL)


def _write(module: Module) -> None:
    module.define(_OVERLAPS, _overlaps)
    module.define(_WRITE_BACK, _write_back)
    module.define(_CONCLUDE, _conclude)
    module.export(_ENTER, _enter)
    module.export(LEAVE, _leave)


def _plan_of(f: FunctionBuilder, owner: Value) -> StructRef:
    return PLAN.at(abi.bytes_data(f, abi.item(f, owner, 0)))


def _misfit(f: FunctionBuilder) -> Value:
    return abi.retain(f, abi.known(f, "NotImplemented"))


def _enter(f: FunctionBuilder, owner: Value, arguments: Value, count: Value) -> Value:
    plan, misfit = _plan_of(f, owner), f.new_block()
    frame = f.assign(PTR, f"alloca i8, {plan.frame_bytes}, align 16")
    f.memcpy(frame, f.gep(I8, plan.address, PLAN.size), plan.frame_bytes)
    f.jump_if(count.ne(plan.params), misfit, likely=False)
    with Walk(f, frame).over(count) as (position, slot):
        f.jump_if(~boxing.unpack(f, slot, f.load(PTR, f.gep(PTR, arguments, position))), misfit, likely=False)
    with f.if_(plan.written.ne(0)), Walk(f, frame).over(count) as (_, slot), f.if_(slot.written.ne(0)):
        f.jump_if(f.call(_OVERLAPS, frame, count, slot.address, 0), misfit, likely=False)

    memory = arena.acquire(f)
    with f.if_(memory.eq(0), likely=False):
        f.ret(abi.call(f, "PyErr_NoMemory", PTR))
    call = CALL.at(f.alloca(I64, CALL.size // I64.itemsize))
    call.owner = owner
    call.thread = call.session = call.outcome = call.next_signal_check = call.undo_bytes = 0
    call.overdue = call.patience = 0
    context = state.new_context(f, call.address, memory)
    status = f.call_pointer(plan.body, BODY, context.address, frame)
    with f.if_(status.ne(Status.OK) | call.session.ne(0), likely=False):
        call.outcome = f.call(_CONCLUDE, context.address, status)
    arena.release(f, memory)
    f.ret(call.outcome)

    f.start(misfit)
    return _misfit(f)


def _overlaps(f: FunctionBuilder, frame: Value, count: Value, address: Value, written: Value) -> Value:
    """Whether a slot's bytes meet those of another of the parameters: any, or with `written` set, a written one."""
    slot = argument_slots.SLOT.at(address)
    with Walk(f, frame).over(count) as (_, other):
        meets = f.compare("ult", slot.data, f.gep(I8, other.data, other.bytes))
        meets &= f.compare("ult", other.data, f.gep(I8, slot.data, slot.bytes))
        counts = other.address.ne(address) & (other.written >= written) & slot.bytes.ne(0) & other.bytes.ne(0)
        f.ret_if(meets & counts, True)
    return f.const(I1, False)


def _leave(f: FunctionBuilder, address: Value, frame: Value, results: Value) -> Value:
    """Box the results, then update the written parameters, whose old contents a result may still point at."""
    context = CONTEXT.at(address)
    call = CALL.at(context.call)
    plan, walk = _plan_of(f, call.owner), Walk(f, results)
    state.take_gil(f, call)
    call.outcome = boxes = abi.call(f, "PyTuple_New", PTR, plan.results)
    with f.if_(boxes.eq(0), likely=False):
        f.ret(state.catch(f, call))
    with walk.over(plan.results) as (position, slot):
        boxed, size = f.variable(PTR), argument_slots.count_bytes(f, slot)
        is_large = (size >= result_ownership.FROM_BYTES) & slot.number.ne(abi.OBJECT_NUMBER)
        with f.if_else(argument_slots.allows(slot, Forms.ARRAY) & is_large) as (large, small):
            with large:
                boxed.value = result_ownership.MODULE.call(f, result_ownership.HAND_OVER, slot.address, context.arena)
                with f.if_(boxed.value.eq(0), likely=False):
                    abi.call(f, "PyErr_Clear", VOID)
                    f.ret(Status.NO_MEMORY)
            with small:
                boxed.value = boxing.box(f, slot)
        with f.if_(boxed.value.eq(0), likely=False):
            f.ret(state.catch(f, call))
        f.store(boxed.value, f.gep(PTR, abi.tuple_items(f, boxes), position))
    with f.if_(plan.written.ne(0)):
        f.ret(f.call(_WRITE_BACK, context.arena, plan.address, frame, walk.next.value))
    return f.const(I32, Status.OK)


def _write_back(f: FunctionBuilder, memory: Value, address: Value, frame: Value, finals: Value) -> Value:
    """Copy each final value to its parameter. Its slot's `bytes` arrives as the offset of the parameter's slot."""
    plan = PLAN.at(address)
    targets = f.assign(PTR, f"alloca ptr, {plan.written}")
    with Walk(f, finals).over(plan.written) as (position, final):
        param = argument_slots.SLOT.at(f.gep(I8, frame, final.bytes))
        f.store(param.data, f.gep(PTR, targets, position))
        final.bytes = f.select(final.data.eq(param.data), 0, param.bytes)
        # The final contents of one parameter may be the first contents of another.
        with f.if_(f.call(_OVERLAPS, frame, plan.params, final.address, 1)):
            spare = arena.alloc(f, memory, final.bytes)
            abi.return_if_null(f, spare, Status.NO_MEMORY)
            f.memcpy(spare, final.data, final.bytes)
            final.data = spare
    with Walk(f, finals).over(plan.written) as (position, final):
        f.memcpy(f.load(PTR, f.gep(PTR, targets, position)), final.data, final.bytes)
    return f.const(I32, Status.OK)


def _conclude(f: FunctionBuilder, address: Value, first_status: Value) -> Value:
    """What the builtin returns, for a call that failed or that called Python."""
    context, status = CONTEXT.at(address), f.variable(I32, first_status)
    call = CALL.at(context.call)
    state.take_gil(f, call)
    with f.if_(call.session.ne(0)):
        closed = abi.invoke(f, abi.known(f, "RunningCall.close", python_handlers.__name__), call.session)
        with f.if_(closed.eq(0)):
            status.value = state.catch(f, call)
        abi.release(f, closed)
        abi.release(f, call.session)
    with f.if_(status.value.eq(Status.OK)):
        f.ret(call.outcome)
    with f.if_(status.value.eq(Status.MISFIT)):
        f.ret(_misfit(f))
    with f.if_(status.value.eq(Status.NO_MEMORY)):
        arena.empty(f, context.arena)  # Whoever handles the error will need memory too.
    with f.if_(status.value.ne(Status.RAISED)):
        abi.release(f, call.outcome)
        call.outcome = _new_error(f, context, status.value)
        abi.return_if_null(f, call.outcome)
    error = call.outcome
    undo_log.roll_back(f, call, error)
    traceback = abi.call(f, "PyException_GetTraceback", PTR, error)
    abi.call(f, "PyErr_Restore", VOID, abi.retain(f, abi.HEAD.at(error).type), error, traceback)
    return f.const(PTR, 0)


def _new_error(f: FunctionBuilder, context: StructRef, status: Value) -> Value:
    error = f.variable(PTR)
    with f.if_else(status.eq(Status.FAILED)) as (checked, other):
        with checked:
            record = RECORD.at(context.record)
            site = abi.item(f, CALL.at(context.call).owner, record.site)
            error.value = abi.invoke_method(f, site, "error", "y#", state.record_operands(f, record), record.bytes)
        with other:
            handlers = abi.known(f, "python_handlers", __package__)
            error.value = abi.invoke_method(f, handlers, "error_of", "i", status)
    return error.value


MODULE = RuntimeModule(_write, level=1)  # Every call runs through it.
