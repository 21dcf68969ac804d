"""Argument slots: the descriptors through which a value crosses between compiled code and Python.

A slot (the struct `SLOT`) describes one value, so one shared routine can guard, unpack and box the values of any
function. Slots lie end to end in a frame, each followed by its sizes. Before a value is unpacked, its slot has the
sizes that it must have, with `FREE` for any.
"""

from __future__ import annotations

import enum
import itertools
import struct
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from plaingrad.backends.cpu.arrays import stored_type
from plaingrad.backends.cpu.llvm.builder import FunctionBuilder
from plaingrad.backends.cpu.llvm.types import I1, I8, I64, PTR
from plaingrad.backends.cpu.llvm.values import Struct, StructRef, Value
from plaingrad.ir import BOOL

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

    def store_header(self, f: FunctionBuilder, slot: StructRef) -> None:
        f.store(f.const(I64, struct.unpack("q", self.header)[0]), slot.address)

    def load(self, f: FunctionBuilder, slot: StructRef) -> Datum:
        """The value that was unpacked into `slot`."""
        sizes = [
            size if type(size) is int else f.load(I64, size_address(f, slot, axis))
            for axis, size in enumerate(self.shape)
        ]
        if self.dtype.kind == "c":
            return Buffer(slot.data, [*sizes, 2])
        if self.shape:
            return Buffer(slot.data, sizes)
        scalar = f.load(stored_type(self.dtype), slot.data)
        return scalar.ne(0) if self.dtype == BOOL else scalar

    def store(self, f: FunctionBuilder, slot: StructRef, datum: Datum) -> None:
        """Fill `slot`, whose header is there already, so that it can be boxed."""
        if isinstance(datum, Buffer):
            slot.data, slot.word = datum.data, 0 if datum.block is None else datum.block
            self.store_sizes(f, slot, datum.sizes[: len(self.shape)])
        else:
            slot.data = word = slot["word"].address
            store_scalar(f, datum, word)

    def store_sizes(self, f: FunctionBuilder, slot: StructRef, sizes: Sequence[Value | int]) -> None:
        for axis, size in enumerate(sizes):
            f.store(f.coerce(size, I64), size_address(f, slot, axis))


def with_offsets(slots: Sequence[ArgumentSlot]) -> Iterator[tuple[ArgumentSlot, int]]:
    return zip(slots, itertools.accumulate((slot.size for slot in slots), initial=0))


def placed(f: FunctionBuilder, slots: Sequence[ArgumentSlot], frame: Value) -> list[tuple[ArgumentSlot, StructRef]]:
    return [(slot, SLOT.at(f.gep(I8, frame, offset))) for slot, offset in with_offsets(slots)]


# What follows is for the shared code, which learns of a slot only by reading it.


def field(f: FunctionBuilder, slot: StructRef, name: str) -> Value:
    """A field of the header, as an i64."""
    return f.cast("zext", slot[name].value, I64)


def allows(slot: StructRef, form: Forms) -> Value:
    return (slot.forms & int(form)).ne(0)


def size_address(f: FunctionBuilder, slot: StructRef, axis: Value | int) -> Value:
    return f.gep(I64, f.gep(I8, slot.address, SLOT.size), axis)


def count_bytes(f: FunctionBuilder, slot: StructRef) -> Value:
    """Work out the slot's `bytes` from its sizes."""
    total = f.variable(I64, field(f, slot, "itemsize"))
    with f.range(0, field(f, slot, "ndim")) as axis:
        total.value *= f.load(I64, size_address(f, slot, axis))
    slot.bytes = total.value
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
            slot = SLOT.at(self.next.value)
            self.next.value = size_address(f, slot, field(f, slot, "ndim"))
            yield position, slot
