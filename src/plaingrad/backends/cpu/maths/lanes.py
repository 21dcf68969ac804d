"""The vocabulary of the kernels: operations that treat each lane of a float32 or float64 value alike."""

import struct
from dataclasses import dataclass
from typing import NamedTuple

from plaingrad.backends.cpu.llvm.types import F32, F64, integer
from plaingrad.backends.cpu.llvm.values import Operand, Value
from plaingrad.backends.cpu.maths.coefficients import Table


@dataclass(frozen=True)
class Layout:
    """An IEEE 754 format: its bits in all, those of its fraction, its exponent's bias, and its code in `struct`."""

    width: int
    fraction: int
    bias: int
    code: str

    @property
    def lowest_exponent(self) -> int:
        """That of the smallest subnormal."""
        return 1 - self.bias - self.fraction

    def encode(self, number: float) -> int:
        return int.from_bytes(struct.pack(f">{self.code}", number))


_LAYOUTS = {32: Layout(32, 23, 127, "f"), 64: Layout(64, 52, 1023, "d")}


def layout(x: Value) -> Layout:
    return _LAYOUTS[x.type.bits]


def row(table: Table, x: Value) -> tuple[float, ...]:
    return table[x.type.bits]


def constant(number: float, like: Value) -> Value:
    return like.function.const(like.type, number)


def where(mask: Value, if_true: Operand, if_false: Operand) -> Value:
    return mask.function.select(mask, if_true, if_false)


def at_most(x: Value, bound: float) -> Value:
    """The lesser of the two, where a NaN stays a NaN."""
    return where(x > bound, bound, x)


def at_least(x: Value, bound: float) -> Value:
    """The greater of the two, where a NaN stays a NaN."""
    return where(x < bound, bound, x)


def fabs(x: Value) -> Value:
    return x.function.math("fabs", x)


def copysign(size: Value, sign: Value) -> Value:
    return size.function.math("copysign", size, sign)


def muladd(x: Value, y: Operand, z: Operand) -> Value:
    """x y + z, rounded once or twice as the CPU prefers. Every kernel meets its bound either way."""
    return x.function.math("fmuladd", x, y, z)


def fused_muladd(x: Value, y: Operand, z: Operand) -> Value:
    """x y + z, rounded once. It is a call for each lane on a CPU without the instruction."""
    return x.function.math("fma", x, y, z)


def polynomial(x: Value, table: Table) -> Value:
    """By Estrin's scheme, whose chain of dependent instructions grows only as the logarithm of the degree."""
    terms = [constant(coefficient, x) for coefficient in row(table, x)]
    while len(terms) > 2:
        unpaired = terms[-1:] if len(terms) % 2 else []
        terms = [muladd(high, x, low) for low, high in zip(terms[::2], terms[1::2])] + unpaired
        x = x * x
    return muladd(terms[1], x, terms[0])


def as_bits(x: Value) -> Value:
    return x.function.bitcast(x, integer(x.type.bits).vector(x.type.lanes))


def as_float(bits: Value) -> Value:
    return bits.function.bitcast(bits, {32: F32, 64: F64}[bits.type.bits].vector(bits.type.lanes))


def shift_right(bits: Value, count: int) -> Value:
    """Without the sign, since AVX2 has no signed shift for lanes of 64 bits."""
    return bits.function.binary("lshr", bits, count)


def power_of_two(biased_exponent: Value) -> Value:
    """The float whose sign and exponent fields are the operand's lowest bits."""
    return as_float(biased_exponent << layout(biased_exponent).fraction)


def flip_sign(x: Value, signs: Value) -> Value:
    """-x in the lanes where the highest bit of `signs` is set."""
    return as_float(as_bits(x) ^ (signs & layout(x).encode(-0.0)))


class Whole(NamedTuple):
    """A whole number as a float, and as an integer of which only the low bits count."""

    value: Value
    bits: Value


def nearest_whole(x: Value, factor: float, offset: int = 0) -> Whole:
    """x times `factor`, rounded by adding a float whose last place is 1. `offset` is added to the bits alone."""
    shifter = 1.5 * 2.0 ** layout(x).fraction + offset
    shifted = x + shifter if factor == 1 else muladd(x, factor, shifter)
    return Whole(shifted - shifter, as_bits(shifted))
