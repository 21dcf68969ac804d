"""The first-class types of LLVM IR, and the spelling of their constants and of names."""

from __future__ import annotations

import ctypes
import re
import struct
from dataclasses import dataclass, field
from functools import cache
from typing import Literal


@dataclass(frozen=True, slots=True)
class Type:
    """A scalar, or a vector of `lanes` scalars. As in LLVM, an integer has no sign: its operations do."""

    kind: Literal["int", "float", "pointer", "void"]
    bits: int
    lanes: int | None = None
    text: str = field(init=False, compare=False, repr=False)

    def __post_init__(self) -> None:
        floating = {16: "half", 32: "float", 64: "double"}.get(self.bits)
        scalar = {"int": f"i{self.bits}", "float": floating, "pointer": "ptr", "void": "void"}[self.kind]
        object.__setattr__(self, "text", scalar if self.lanes is None else f"<{self.lanes} x {scalar}>")

    def __str__(self) -> str:
        return self.text

    @property
    def element(self) -> Type:
        return self.vector(None)

    def vector(self, lanes: int | None) -> Type:
        """This type's element in `lanes` lanes, where None gives the scalar."""
        return _interned(self.kind, self.bits, lanes)

    @property
    def is_float(self) -> bool:
        return self.kind == "float"

    @property
    def itemsize(self) -> int:
        """The bytes of one element."""
        return (self.bits + 7) // 8

    @property
    def suffix(self) -> str:
        """How the name of an overloaded intrinsic spells this type, such as `v8f32`."""
        scalar = "p0" if self.kind == "pointer" else f"{self.kind[0]}{self.bits}"
        return scalar if self.lanes is None else f"v{self.lanes}{scalar}"

    def literal(self, number: float) -> str:
        """The constant of this type that has `number` in every lane. Integers wrap, and floats round."""
        if self.lanes is not None:
            return f"splat ({self.element} {self.element.literal(number)})"
        if self.kind == "float":
            rounded = ctypes.c_float(number).value if self.bits == 32 else number
            return "0x" + struct.pack(">d", rounded).hex()
        if number != int(number):
            raise TypeError(f"{number!r} is not a constant of type {self}")
        if self.kind == "pointer":
            return f"inttoptr (i64 {int(number)} to ptr)" if number else "null"
        half = 1 << (self.bits - 1)
        return str((int(number) + half) % (2 * half) - half)


_interned = cache(Type)


def integer(bits: int) -> Type:
    return _interned("int", bits, None)


I1, I8, I16, I32, I64 = map(integer, (1, 8, 16, 32, 64))
F32 = _interned("float", 32, None)
F64 = _interned("float", 64, None)
PTR = _interned("pointer", 64, None)
VOID = _interned("void", 0, None)

_PLAIN_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_.]*")
_NEEDS_ESCAPE = re.compile(rb"[^ !#-\[\]-~]")


def quote(data: bytes) -> str:
    """Any bytes as one string of LLVM IR."""
    return '"' + _NEEDS_ESCAPE.sub(lambda match: b"\\%02X" % match[0][0], data).decode() + '"'


def global_name(name: str) -> str:
    return f"@{name}" if _PLAIN_NAME.fullmatch(name) else "@" + quote(name.encode(errors="backslashreplace"))
