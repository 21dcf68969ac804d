"""Argument slots: the descriptors through which a value crosses between compiled code and Python.

A slot (the struct `SLOT`) describes one value, so one shared routine can guard, unpack and box the values of any
function. Slots lie end to end in a frame, each followed by its sizes. Before a value is unpacked, its slot has the
sizes that it must have, with `FREE` for any.
"""

from __future__ import annotations

import enum
import struct
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from plaingrad.backends.cpu.llvm.builder import FunctionBuilder
from plaingrad.backends.cpu.llvm.types import F32, F64, I1, I8, I64, PTR, Type, integer
from plaingrad.backends.cpu.llvm.values import Struct, StructRef, Value
from plaingrad.ir import BOOL, OBJECT

FREE = -1

# `data` points at the value's bytes. `word` is room for a scalar, or else the arena block that holds an array.
SLOT = Struct(forms=I8, number=I8, twin=I8, itemsize=I8, ndim=I8, written=I8, data=PTR, word=PTR, bytes=I64)
_HEADER = struct.Struct("6B2x")


class Forms(enum.IntFlag):
    """The Python types that a slot accepts. A slot that is boxed has exactly one."""

    PYTHON = 1
    SCALAR = 2
    ARRAY = 4
    ITSELF = 8


@dataclass(frozen=True)
class Buffer:
    """An array in C order, with a byte for each bool. `block` is the arena block that its holder owns, if any."""

    data: Value
    sizes: Sequence[Value | int]
    block: Value | None = None


# A scalar is a `Value`: an i1 for a bool, and a pointer for an object, where null stands for None.
Datum: TypeAlias = Value | Buffer


def stored_type(dtype: np.dtype[Any]) -> Type:
    if dtype == OBJECT:
        return PTR
    return {4: F32, 8: F64}[dtype.itemsize] if dtype.kind == "f" else integer(8 * dtype.itemsize)


def store_scalar(f: FunctionBuilder, scalar: Value, address: Value) -> None:
    f.store(f.cast("zext", scalar, I8) if scalar.type == I1 else scalar, address)


@dataclass(frozen=True)
class ArgumentSlot:
    """A slot as the compiler knows it. To compiled code, a complex value is a real one with a last axis of two."""

    forms: Forms
    dtype: np.dtype[Any]
    shape: tuple[Any, ...]
    written: bool = False

    @property
    def size(self) -> int:
        return SLOT.size + I64.itemsize * len(self.shape)

    @property
    def header(self) -> bytes:
        # C has two names for a 64-bit integer, and NumPy has a number for each.
        number = np.dtype(self.dtype.str).num
        twin = {"int64": np.dtype("q").num, "uint64": np.dtype("Q").num}.get(self.dtype.name, number)
        return _HEADER.pack(self.forms, number, twin, self.dtype.itemsize, len(self.shape), self.written)

    @property
    def template(self) -> bytes:
        """The slot's bytes, with its static sizes and with no value."""
        sizes = [size if type(size) is int else FREE for size in self.shape]
        return self.header.ljust(SLOT.size, b"\0") + struct.pack(f"{len(sizes)}q", *sizes)

    def read_sizes(self, frame: bytes, offset: int) -> tuple[int, ...]:
        return struct.unpack_from(f"{len(self.shape)}q", frame, offset + SLOT.size)

    def store_header(self, f: FunctionBuilder, cell: StructRef) -> None:
        f.store(f.const(I64, struct.unpack("q", self.header)[0]), cell.address)

    def load(self, f: FunctionBuilder, cell: StructRef) -> Datum:
        """The value that was unpacked into `cell`."""
        sizes = [
            size if type(size) is int else f.load(I64, size_address(f, cell, axis))
            for axis, size in enumerate(self.shape)
        ]
        if self.dtype.kind == "c":
            return Buffer(cell.data, [*sizes, 2])
        if self.shape:
            return Buffer(cell.data, sizes)
        scalar = f.load(stored_type(self.dtype), cell.data)
        return scalar.ne(0) if self.dtype == BOOL else scalar

    def store(self, f: FunctionBuilder, cell: StructRef, datum: Datum) -> None:
        """Fill `cell`, whose header is there already, so that it can be boxed."""
        if isinstance(datum, Buffer):
            cell.data, cell.word = datum.data, 0 if datum.block is None else datum.block
            self.store_sizes(f, cell, datum.sizes[: len(self.shape)])
        else:
            cell.data = word = cell["word"].address
            store_scalar(f, datum, word)

    def store_sizes(self, f: FunctionBuilder, cell: StructRef, sizes: Sequence[Value | int]) -> None:
        for axis, size in enumerate(sizes):
            f.store(f.coerce(size, I64), size_address(f, cell, axis))


def with_offsets(cells: Sequence[ArgumentSlot]) -> Iterator[tuple[ArgumentSlot, int]]:
    offset = 0
    for cell in cells:
        yield cell, offset
        offset += cell.size


def placed(f: FunctionBuilder, cells: Sequence[ArgumentSlot], frame: Value) -> list[tuple[ArgumentSlot, StructRef]]:
    return [(cell, SLOT.at(f.gep(I8, frame, offset))) for cell, offset in with_offsets(cells)]


# What follows is for the shared code, which learns of a slot only by reading it.


def field(f: FunctionBuilder, cell: StructRef, name: str) -> Value:
    """A field of the header, as an i64."""
    return f.cast("zext", cell[name].value, I64)


def allows(cell: StructRef, form: Forms) -> Value:
    return (cell.forms & int(form)).ne(0)


def size_address(f: FunctionBuilder, cell: StructRef, axis: Value | int) -> Value:
    return f.gep(I64, f.gep(I8, cell.address, SLOT.size), axis)


def count_bytes(f: FunctionBuilder, cell: StructRef) -> Value:
    """Work out the slot's `bytes` from its sizes."""
    total = f.variable(I64, field(f, cell, "itemsize"))
    with f.range(0, field(f, cell, "ndim")) as axis:
        total.value *= f.load(I64, size_address(f, cell, axis))
    cell.bytes = total.value
    return total.value


class Walk:
    """A pass along a frame."""

    def __init__(self, f: FunctionBuilder, first: Value) -> None:
        self._f = f
        self.next = f.variable(PTR, first)

    @contextmanager
    def over(self, count: Value) -> Iterator[tuple[Value, StructRef]]:
        """A loop over the next `count` slots, each with its position among them."""
        f = self._f
        with f.range(0, count) as position:
            cell = SLOT.at(self.next.value)
            self.next.value = size_address(f, cell, field(f, cell, "ndim"))
            yield position, cell
