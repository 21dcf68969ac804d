"""Shared native code that calls a primitive's `compute`."""

from __future__ import annotations

from plaingrad.backends.cpu.bridge import abi, argument_slots, boxing, python_handlers, state
from plaingrad.backends.cpu.bridge.state import CALL, CONTEXT, Status
from plaingrad.backends.cpu.llvm.builder import FunctionBuilder, Module, Prototype
from plaingrad.backends.cpu.llvm.types import I1, I8, I32, I64, PTR
from plaingrad.backends.cpu.llvm.values import StructRef, Value
from plaingrad.backends.cpu.runtime import arena
from plaingrad.backends.cpu.runtime.runtime_module import RuntimeModule

BARE = -1  # as a count of results: there is one, and it is not in a tuple

# (context, site, input slots, their count, result slots, their count or BARE, their bytes) to a status
CALLBACK = Prototype("plaingrad_bridge_callback", I32, (PTR, I64, PTR, I64, PTR, I64, I64))
_COMPUTE = Prototype("compute", PTR, (PTR, PTR, I64))
_FITS = Prototype("fits", I1, (PTR, PTR, I64))
_KEEP = Prototype("keep", I32, (PTR, PTR, I64))


def _write(module: Module) -> None:
    module.define(_COMPUTE, _compute)
    module.define(_FITS, _fits)
    module.define(_KEEP, _keep)
    module.export(CALLBACK, _callback)


def _callback(f: FunctionBuilder, address: Value, index: Value, *operands: Value) -> Value:
    inputs, arity, results, count, size = operands
    context = CONTEXT.at(address)
    f.ret_if(context.job.ne(0), Status.NEEDS_PYTHON, likely=False)
    call = CALL.at(context.call)
    state.take_gil(f, call)
    site, raised = abi.item(f, call.owner, index), f.new_block()

    def made(value: Value) -> Value:
        f.jump_if(value.eq(0), raised, likely=False)
        return value

    with f.if_(call.session.eq(0)):
        call.session = made(abi.invoke(f, abi.known(f, "RunningCall", python_handlers.__name__)))
    returned = f.variable(PTR, made(f.call(_COMPUTE, abi.item(f, site, 0), inputs, arity)))
    length = f.select(count.eq(BARE), 1, count)
    with f.if_(~f.call(_FITS, returned.value, results, count), likely=False):
        converted = abi.invoke_method(f, site, "convert", "Oy#", returned.value, results, size)
        abi.release(f, returned.value)
        returned.value = made(converted)
        f.call(_FITS, converted, results, length)
    status = f.call(_KEEP, address, results, length)
    abi.release(f, returned.value)
    f.ret(status)

    f.start(raised)
    state.catch(f, call)
    located = abi.invoke_method(f, site, "locate", "O", call.outcome)
    with f.if_(located.eq(0)):
        state.catch(f, call)
    abi.release(f, located)
    return f.const(I32, Status.RAISED)


def _compute(f: FunctionBuilder, function: Value, inputs: Value, arity: Value) -> Value:
    """What `function` returns for the boxed inputs, or null."""
    vector, boxed = f.assign(PTR, f"alloca ptr, {arity}"), f.variable(I64, 0)
    returned, done = f.variable(PTR, 0), f.new_block()
    with argument_slots.Walk(f, inputs).over(arity) as (position, slot):
        argument = boxing.box(f, slot)
        f.jump_if(argument.eq(0), done, likely=False)
        f.store(argument, f.gep(PTR, vector, position))
        boxed.value += 1
    returned.value = abi.call(f, "PyObject_Vectorcall", PTR, function, vector, arity, f.const(PTR, 0))
    f.start(done)
    with f.range(0, boxed.value) as position:
        abi.release(f, f.load(PTR, f.gep(PTR, vector, position)))
    return returned.value


def _fits(f: FunctionBuilder, returned: Value, results: Value, count: Value) -> Value:
    """Unpack what was returned, if it needs no conversion."""
    with f.if_(count.eq(BARE)):
        f.ret(boxing.unpack(f, argument_slots.SLOT.at(results), returned))
    sequence = abi.SEQUENCE.at(returned)
    f.ret_if(sequence.type.ne(abi.known(f, "tuple")), False)
    f.ret_if(sequence.length.ne(count), False)
    with argument_slots.Walk(f, results).over(count) as (position, slot):
        f.ret_if(~boxing.unpack(f, slot, abi.item(f, returned, position)), False)
    return f.const(I1, True)


def _keep(f: FunctionBuilder, address: Value, results: Value, count: Value) -> Value:
    """Copy the results out of Python's objects: a scalar into its slot, and an array into a block."""
    context = CONTEXT.at(address)
    with argument_slots.Walk(f, results).over(count) as (_, slot):
        with f.if_(slot.number.eq(abi.OBJECT_NUMBER)):
            _keep_objects(f, CALL.at(context.call), slot)
        place = f.variable(PTR, slot["word"].address)
        with f.if_(slot.ndim.ne(0)):
            place.value = arena.alloc(f, context.arena, slot.bytes)
            abi.return_if_null(f, place.value, Status.NO_MEMORY)
        f.memmove(place.value, slot.data, slot.bytes)
        slot.data = place.value
    return f.const(I32, Status.OK)


def _keep_objects(f: FunctionBuilder, call: StructRef, slot: StructRef) -> None:
    with f.range(0, slot.bytes, PTR.itemsize) as offset:
        value = f.load(PTR, f.gep(I8, slot.data, offset))
        with f.if_(value.ne(0) & value.ne(abi.none(f))):
            error = abi.call(f, "PyList_Append", I32, call.session, value)
            with f.if_(error.ne(0), likely=False):
                f.ret(state.catch(f, call))


MODULE = RuntimeModule(_write, level=0)
