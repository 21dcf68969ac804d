"""The C interfaces of CPython and NumPy: the fields that native code reads, and the functions that it calls.

Addresses reach a module as imports of the linker, never through its text.
"""

from __future__ import annotations

import ctypes
import importlib
import operator
import sys
from typing import Any

import numpy as np
from numpy._core import _multiarray_umath  # type: ignore[attr-defined]

from plaingrad.backends.cpu.llvm.builder import FunctionBuilder, Prototype
from plaingrad.backends.cpu.llvm.types import I8, I32, I64, PTR, VOID, Type
from plaingrad.backends.cpu.llvm.values import Struct, Value, ValueLike

HEAD = Struct(references=I64, type=PTR)  # the number in a float, a complex or a NumPy scalar comes right after it
SEQUENCE = Struct(**HEAD.types, length=I64)
DTYPE = Struct(**HEAD.types, scalar_type=PTR, kind=I8, code=I8, byte_order=I8, unused=I8, number=I32)
ARRAY = Struct(
    **HEAD.types,
    data=PTR,
    ndim=I32,
    sizes=PTR,
    strides=PTR,
    base=PTR,
    dtype=PTR,
    flags=I32,
    weak_references=PTR,
    buffer_info=PTR,
    allocator=PTR,
)
C_CONTIGUOUS, OWNS_DATA, ALIGNED, WRITEABLE = 0x1, 0x4, 0x100, 0x400
SWAPPED = ord(">" if sys.byteorder == "little" else "<")
OBJECT_NUMBER = np.dtype(object).num
POSITIONAL, WITH_KEYWORDS = 0x80, 0x3  # how a builtin takes its arguments: as a vector, or as a tuple and a dict
EQUAL = 2  # Py_EQ

_TUPLE_ITEMS = tuple.__basicsize__
_BYTES_DATA = bytes.__basicsize__ - 1
_NUMPY_SLOTS = {"PyArray_Scalar": 60, "PyArray_NewFromDescr": 94}


def _python_function(name: str, result: Any, *parameters: Any) -> Any:
    return ctypes.PYFUNCTYPE(result, *parameters)((name, ctypes.pythonapi))


_capsule_pointer = _python_function("PyCapsule_GetPointer", ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
_new_builtin = _python_function(
    "PyCFunction_NewEx", ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p
)
new_capsule = _python_function("PyCapsule_New", ctypes.py_object, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_void_p)
_numpy_api = ctypes.cast(_capsule_pointer(_multiarray_umath._ARRAY_API, None), ctypes.POINTER(ctypes.c_void_p))


class _Addresses:
    """Finds a function of either interface, or a `known` object, by its symbol alone, and so in any process."""

    def __getitem__(self, symbol: str) -> int:
        if "$" in symbol:
            module, name = symbol.split("$")
            return id(operator.attrgetter(name)(importlib.import_module(module)))
        if symbol in _NUMPY_SLOTS:
            return int(_numpy_api[_NUMPY_SLOTS[symbol]])
        return ctypes.c_void_p.from_buffer(ctypes.pythonapi[symbol]).value or 0


def call(f: FunctionBuilder, name: str, result: Type, *arguments: Value) -> Value:
    """Call a function of either interface."""
    f.module.imports[name] = _Addresses()
    return f.call(Prototype(name, result, tuple(value.type for value in arguments)), *arguments)


def known(f: FunctionBuilder, name: str, module: str = "builtins") -> Value:
    """The address of an object that a module holds for as long as the process lives."""
    f.module.imports[symbol := f"{module}${name}"] = _Addresses()
    return f.address_of(f.module.declare_data(symbol))


def none(f: FunctionBuilder) -> Value:
    return known(f, "None")


def retain(f: FunctionBuilder, value: Value) -> Value:
    call(f, "Py_IncRef", VOID, value)
    return value


def release(f: FunctionBuilder, value: Value) -> None:
    """Give up a reference. Null is allowed."""
    call(f, "Py_DecRef", VOID, value)


def invoke(f: FunctionBuilder, function: Value, *arguments: Value) -> Value:
    """Call a Python function. The result is a new reference, or null."""
    vector = f.alloca(PTR, max(len(arguments), 1))
    for position, argument in enumerate(arguments):
        f.store(argument, f.gep(PTR, vector, position))
    return call(f, "PyObject_Vectorcall", PTR, function, vector, f.const(I64, len(arguments)), f.const(PTR, 0))


def invoke_method(f: FunctionBuilder, owner: Value, name: str, format: str = "", *arguments: Value) -> Value:
    """Call a method, with arguments that `Py_BuildValue` makes by `format`. This is for slow paths."""
    # Before 3.13, only the function with the longer name takes the length of a bytes object as a `Py_ssize_t`.
    symbol = "PyObject_CallMethod" if sys.version_info >= (3, 13) else "_PyObject_CallMethod_SizeT"
    f.module.imports[symbol] = _Addresses()
    signature = Prototype(symbol, PTR, (PTR, PTR, PTR), variadic=True)
    return f.call(signature, owner, f.string(name), f.string(format), *arguments)


def tuple_items(f: FunctionBuilder, value: Value) -> Value:
    return f.gep(I8, value, _TUPLE_ITEMS)


def item(f: FunctionBuilder, value: Value, index: Value | int) -> Value:
    """An item of a tuple, borrowed."""
    return f.load(PTR, f.gep(PTR, tuple_items(f, value), index))


def bytes_data(f: FunctionBuilder, value: Value) -> Value:
    return f.gep(I8, value, _BYTES_DATA)


def return_if_null(f: FunctionBuilder, pointer: Value, result: ValueLike = 0) -> None:
    """Return `result` if `pointer` is null."""
    f.ret_if(pointer.eq(0), result, likely=False)


class MethodDef(ctypes.Structure):
    """A `PyMethodDef`. It is never freed, since its builtins read it even while Python shuts down."""

    _fields_ = (
        ("name", ctypes.c_char_p),
        ("function", ctypes.c_void_p),
        ("flags", ctypes.c_int),
        ("doc", ctypes.c_char_p),
    )

    def __init__(self, function: int, convention: int) -> None:
        super().__init__(b"compiled", function, convention, None)
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(self))

    def bind(self, owner: object) -> Any:
        return _new_builtin(ctypes.addressof(self), owner, None)


def _layouts_hold() -> bool:
    """Whether live objects have their fields where native code will look for them."""

    def read(value: object, offset: int, type: Any = ctypes.c_size_t) -> Any:
        return type.from_address(id(value) + offset).value

    array, pair, at = np.zeros((2, 3), np.float32), (None, Ellipsis), ARRAY.offsets
    swapped, numbers = array.dtype.newbyteorder(), (1.5, 1.5 + 0j, np.float64(1.5), np.complex128(1.5))
    return (
        read(array, HEAD.offsets["type"]) == id(np.ndarray)
        and all(read(number, HEAD.size, ctypes.c_double) == 1.5 for number in numbers)
        and read(np.int8(7), HEAD.size, ctypes.c_int8) == 7
        and read(pair, SEQUENCE.offsets["length"]) == len(pair)
        and read(list(pair), SEQUENCE.offsets["length"]) == len(pair)
        and read(pair, _TUPLE_ITEMS + PTR.itemsize) == id(pair[1])
        and read(b"ab", _BYTES_DATA, ctypes.c_char) == b"a"
        and read(array, at["data"]) == array.ctypes.data
        and read(array, at["ndim"], ctypes.c_int) == array.ndim
        and read(array, at["dtype"]) == id(array.dtype)
        and read(array, at["flags"], ctypes.c_int) == C_CONTIGUOUS | OWNS_DATA | ALIGNED | WRITEABLE
        and tuple((ctypes.c_int64 * 2).from_address(read(array, at["sizes"]))) == array.shape
        and np.ndarray.__basicsize__ >= ARRAY.size
        and read(array, at["allocator"]) != 0 == read(array[1:], at["allocator"])
        and read(swapped, DTYPE.offsets["number"], ctypes.c_int) == swapped.num
        and read(swapped, DTYPE.offsets["byte_order"], ctypes.c_int8) == SWAPPED
    )


if not _layouts_hold():
    raise ImportError(f"the CPU backend does not know the objects of Python {sys.version} with NumPy {np.__version__}")
