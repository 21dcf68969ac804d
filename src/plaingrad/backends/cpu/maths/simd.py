"""The vocabulary of the kernels: operations that treat each lane of a float32 or float64 value alike."""

import struct
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, cast

from plaingrad.backends.cpu.llvm.builder import FunctionBuilder
from plaingrad.backends.cpu.llvm.types import F32, F64, integer
from plaingrad.backends.cpu.llvm.values import Value, ValueLike
from plaingrad.backends.cpu.maths.coefficients import Table


@dataclass(frozen=True)
class FloatFormat:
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


_LAYOUTS = {32: FloatFormat(32, 23, 127, "f"), 64: FloatFormat(64, 52, 1023, "d")}


def layout(x: Value) -> FloatFormat:
    return _LAYOUTS[x.type.bits]


def row(table: Table, x: Value) -> tuple[float, ...]:
    return table[x.type.bits]


def constant(number: float, like: Value) -> Value:
    return like.function.const(like.type, number)


def where(mask: Value, if_true: ValueLike, if_false: ValueLike) -> Value:
    return mask.function.select(mask, if_true, if_false)


def rarely(mask: Value, if_true: Callable[[], Value], if_false: Value) -> Value:
    """`where`, for a mask that is seldom set in any lane: only then does the code of `if_true` run."""
    f, lanes = cast(FunctionBuilder, mask.function), mask.type.lanes
    is_needed = mask if lanes is None else f.bitcast(mask, integer(lanes)).ne(0)
    usual = f.block
    with f.if_(is_needed, likely=False):
        unusual = where(mask, if_true(), if_false), f.block
    return f.phi(if_false.type, (if_false, usual), unusual)


def at_most(x: Value, bound: float) -> Value:
    """The lesser of the two, where a NaN stays a NaN."""
    return where(x > bound, bound, x)


def at_least(x: Value, bound: float) -> Value:
    """The greater of the two, where a NaN stays a NaN."""
    return where(x < bound, bound, x)


def fabs(x: Value) -> Value:
    return x.function.math("fabs", x)


def sqrt(x: Value) -> Value:
    return x.function.math("sqrt", x)


def copysign(size: Value, sign: Value) -> Value:
    return size.function.math("copysign", size, sign)


def muladd(x: Value, y: ValueLike, z: ValueLike) -> Value:
    """x y + z, rounded once or twice as the CPU prefers. Every kernel meets its bound either way."""
    return x.function.math("fmuladd", x, y, z)


def fused_muladd(x: Value, y: ValueLike, z: ValueLike) -> Value:
    """x y + z, rounded once. It is a call for each lane on a CPU without the instruction."""
    return x.function.math("fma", x, y, z)


def polynomial(x: Value, table: Table) -> Value:
    return estrin(x, row(table, x))


def estrin(x: Value, coefficients: Sequence[float]) -> Value:
    """A polynomial whose chain of dependent instructions grows only as the logarithm of its degree."""
    terms = [constant(coefficient, x) for coefficient in coefficients]
    while len(terms) > 2:
        unpaired = terms[-1:] if len(terms) % 2 else []
        terms = [muladd(high, x, low) for low, high in zip(terms[::2], terms[1::2])] + unpaired
        x = x * x
    return muladd(terms[1], x, terms[0])


def horner(x: Value, coefficients: Sequence[float]) -> Value:
    """A polynomial with the fewest instructions and roundings, each of which waits for the last."""
    total = constant(coefficients[-1], x)
    for coefficient in reversed(coefficients[:-1]):
        total = muladd(total, x, coefficient)
    return total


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
