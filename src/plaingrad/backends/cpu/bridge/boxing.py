"""Unboxing and boxing: shared native code from a Python object to a slot's value, and back. It all needs the GIL."""

from __future__ import annotations

import numpy as np

from plaingrad.backends.cpu.bridge import abi, argument_slots
from plaingrad.backends.cpu.bridge.argument_slots import SLOT, Forms
from plaingrad.backends.cpu.llvm.builder import FunctionBuilder, Prototype
from plaingrad.backends.cpu.llvm.types import F64, I1, I8, I32, I64, PTR
from plaingrad.backends.cpu.llvm.values import StructRef, Value

# These tables are indexed by a dtype's number.
_DTYPES = tuple(np.dtype(code) for code in sorted("?bBhHiIlLqQfdgFDGO", key=lambda code: np.dtype(code).num))
_SCALAR_TYPES = tuple(dtype.type for dtype in _DTYPES)
_PYTHON_TYPES = tuple(next((t for t in (bool, int, float, complex) if np.dtype(t) == d), None) for d in _DTYPES)


def unpack(f: FunctionBuilder, slot: StructRef, value: Value) -> Value:
    """Whether the object fits the slot. If so, the slot points into it."""
    return f.call(f.module.define(Prototype("unpack", I1, (PTR, PTR)), _unpack), slot.address, value)


def box(f: FunctionBuilder, slot: StructRef) -> Value:
    """A new reference to a copy of the slot's value, or null with an exception set."""
    return f.call(f.module.define(Prototype("box", PTR, (PTR,)), _box), slot.address)


def new_array(f: FunctionBuilder, slot: StructRef, data: Value) -> Value:
    """An array of the slot's type, or null. It lies over `data` or, if that is null, has memory of its own."""
    dtype = abi.retain(f, _entry(f, "_DTYPES", slot, "number"))
    ndim, sizes, null = f.cast("zext", slot.ndim, I32), argument_slots.size_address(f, slot, 0), f.const(PTR, 0)
    flags = f.select(data.eq(0), f.const(I32, 0), abi.C_CONTIGUOUS | abi.ALIGNED | abi.WRITEABLE)
    return abi.call(f, "PyArray_NewFromDescr", PTR, _ndarray(f), dtype, ndim, sizes, null, data, flags, null)


def _ndarray(f: FunctionBuilder) -> Value:
    return abi.known(f, "ndarray", "numpy")


def _entry(f: FunctionBuilder, table: str, slot: StructRef, key: str) -> Value:
    return abi.item(f, abi.known(f, table, __name__), argument_slots.field(f, slot, key))


def _unpack(f: FunctionBuilder, address: Value, value: Value) -> Value:
    slot, type = SLOT.at(address), abi.HEAD.at(value).type
    word = slot["word"].address
    with f.if_(argument_slots.allows(slot, Forms.ARRAY) & type.eq(_ndarray(f))):
        f.ret(_unpack_array(f, slot, abi.ARRAY.at(value)))
    slot.data, slot.bytes = f.gep(I8, value, abi.HEAD.size), argument_slots.field(f, slot, "itemsize")
    with f.if_(argument_slots.allows(slot, Forms.PYTHON) & type.eq(_entry(f, "_PYTHON_TYPES", slot, "number"))):
        with f.if_(type.eq(abi.known(f, "int"))):
            overflow = f.variable(I32, 0)
            f.store(abi.call(f, "PyLong_AsLongLongAndOverflow", I64, value, overflow.address), word)
            slot.data = word
            f.ret(overflow.value.eq(0))
        with f.if_(type.eq(abi.known(f, "bool"))):
            argument_slots.store_scalar(f, value.eq(abi.known(f, "True")), word)
            slot.data = word
        f.ret(True)
    with f.if_(argument_slots.allows(slot, Forms.ITSELF)):
        slot.data, slot.word = word, value
        f.ret(True)
    one, other = (_entry(f, "_SCALAR_TYPES", slot, key) for key in ("number", "twin"))
    return argument_slots.allows(slot, Forms.SCALAR) & (type.eq(one) | type.eq(other))


def _unpack_array(f: FunctionBuilder, slot: StructRef, array: StructRef) -> Value:
    dtype, ndim = abi.DTYPE.at(array.dtype), argument_slots.field(f, slot, "ndim")
    number, layout = f.cast("sext", dtype.number, I64), abi.C_CONTIGUOUS | abi.ALIGNED
    needed = f.select(slot.written.ne(0), f.const(I32, layout | abi.WRITEABLE), layout)
    fits = number.eq(argument_slots.field(f, slot, "number")) | number.eq(argument_slots.field(f, slot, "twin"))
    fits &= dtype.byte_order.ne(abi.SWAPPED) & (array.flags & needed).eq(needed)
    f.ret_if(~fits | f.cast("sext", array.ndim, I64).ne(ndim), False, likely=False)
    total = f.variable(I64, argument_slots.field(f, slot, "itemsize"))
    with f.range(0, ndim) as axis:
        size, place = f.load(I64, f.gep(I64, array.sizes, axis)), argument_slots.size_address(f, slot, axis)
        expected = f.load(I64, place)
        f.ret_if(expected.ne(size) & expected.ne(argument_slots.FREE), False, likely=False)
        f.store(size, place)
        total.value *= size
    slot.data, slot.bytes = array.data, total.value
    return f.const(I1, True)


def _box(f: FunctionBuilder, address: Value) -> Value:
    slot = SLOT.at(address)
    with f.if_(argument_slots.allows(slot, Forms.ARRAY)):
        f.ret(_box_array(f, slot))
    with f.if_(argument_slots.allows(slot, Forms.ITSELF)):
        f.ret(_retain_or_none(f, f.load(PTR, slot.data)))
    is_python = argument_slots.allows(slot, Forms.PYTHON)
    with f.if_(is_python):
        with f.if_(slot.number.eq(np.dtype(float).num)):
            f.ret(abi.call(f, "PyFloat_FromDouble", PTR, f.load(F64, slot.data)))
        with f.if_(slot.number.eq(np.dtype(int).num)):
            f.ret(abi.call(f, "PyLong_FromLongLong", PTR, f.load(I64, slot.data)))
        with f.if_(slot.number.eq(np.dtype(bool).num)):
            f.ret(abi.call(f, "PyBool_FromLong", PTR, f.cast("zext", f.load(I8, slot.data), I64)))
    dtype = _entry(f, "_DTYPES", slot, "number")
    scalar = abi.call(f, "PyArray_Scalar", PTR, slot.data, dtype, f.const(PTR, 0))
    with f.if_(is_python & scalar.ne(0)):
        number = abi.invoke_method(f, scalar, "item")
        abi.release(f, scalar)
        f.ret(number)
    return scalar


def _box_array(f: FunctionBuilder, slot: StructRef) -> Value:
    array = new_array(f, slot, f.const(PTR, 0))
    abi.return_if_null(f, array)
    data, size = abi.ARRAY.at(array).data, argument_slots.count_bytes(f, slot)
    f.memcpy(data, slot.data, size)
    with f.if_(slot.number.eq(abi.OBJECT_NUMBER)), f.range(0, size, PTR.itemsize) as offset:
        place = f.gep(I8, data, offset)
        f.store(_retain_or_none(f, f.load(PTR, place)), place)
    return array


def _retain_or_none(f: FunctionBuilder, value: Value) -> Value:
    return abi.retain(f, f.select(value.eq(0), abi.none(f), value))
