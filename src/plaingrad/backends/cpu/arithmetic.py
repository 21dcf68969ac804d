"""NumPy's elementwise functions as LLVM IR, on scalars and on vectors alike. None of them traps or is undefined."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from plaingrad.backends.cpu import maths
from plaingrad.backends.cpu.llvm.builder import FunctionBuilder, Prototype
from plaingrad.backends.cpu.llvm.types import F32, F64, I1, I32, I64, PTR, Type, integer
from plaingrad.backends.cpu.llvm.values import Value
from plaingrad.backends.cpu.maths.simd import rarely
from plaingrad.primitives.elementwise import Cast, Elementwise, Where
from plaingrad.primitives.reductions import Reduction, Sum

DType = np.dtype[Any]
Code = Callable[..., Value]  # From a function and operands of one type to the result.


def type_of(dtype: DType) -> Type:
    """The type of one element in a register."""
    if dtype.kind in "iu":
        return integer(8 * dtype.itemsize)
    return {"?": I1, "f": F32, "d": F64, "O": PTR}[dtype.char]


def has_code(primitive: Elementwise) -> bool:
    return isinstance(primitive, Cast | Where) or primitive.name in _TABLE


def apply(f: FunctionBuilder, primitive: Elementwise, dtypes: Sequence[DType], operands: Sequence[Value]) -> Value:
    """Emit `primitive` on operands of these dtypes. A scalar beside a vector is repeated."""
    match primitive:
        case Cast(target):
            return convert(f, operands[0], dtypes[0], target)
        case Where():
            return f.select(*operands)
    if dtypes[0] != dtypes[-1]:  # NumPy compares int64 with uint64 exactly.
        widened = [f.cast("sext" if d.kind == "i" else "zext", x, integer(128)) for d, x in zip(dtypes, operands)]
        return _TABLE[primitive.name]["i"](f, *f.unify(*widened))
    if primitive.name in ("floor_divide", "remainder") and dtypes[0].kind == "i" and _divides_slowly(*operands):
        return _divide_as_floats(f, primitive.name, *f.unify(*operands))
    return _TABLE[primitive.name][dtypes[0].kind](f, *f.unify(*operands))


def convert(f: FunctionBuilder, x: Value, source: DType, target: DType) -> Value:
    to = type_of(target)
    if source == target:
        return x
    if target.kind == "b":
        return x.ne(0)
    if source.kind == target.kind == "f":
        return f.cast("fpext" if to.bits > x.type.bits else "fptrunc", x, to)
    if target.kind == "f":
        return f.cast("sitofp" if source.kind == "i" else "uitofp", x, to)
    if source.kind == "f":
        return f.cast("trunc", _truncate(f, x, target), to)
    return f.cast("trunc" if to.bits < x.type.bits else "sext" if source.kind == "i" else "zext", x, to)


def _truncate(f: FunctionBuilder, x: Value, target: DType) -> Value:
    """A float as an int that holds `target`. As in NumPy, one out of range gives whatever the processor does."""

    def frozen(opcode: str, type: Type) -> Value:
        result = f.cast(opcode, x, type)
        return f.assign(result.type, f"freeze {result}")

    if target == np.uint64:
        return f.select(x < 0, frozen("fptosi", I64), frozen("fptoui", I64))
    return frozen("fptosi", I32 if np.can_cast(target, np.int32) else I64)


def any_lane(f: FunctionBuilder, mask: Value) -> Value:
    return mask if mask.type.lanes is None else f.bitcast(mask, integer(mask.type.lanes)).ne(0)


def rounds(reduction: Reduction, dtype: DType) -> bool:
    """Whether it is a sum of floats, whose order shows in its last digits and in whether it overflows."""
    return isinstance(reduction, Sum) and dtype.kind == "f"


def neutral(reduction: Reduction, dtype: DType) -> float:
    """What leaves every element as it is. For a sum that is minus zero, which LLVM knows to drop."""
    return -0.0 if rounds(reduction, dtype) else reduction.identity(dtype).value.item()


def _scale(f: FunctionBuilder, x: Value, y: Value) -> Value:
    product = x * y
    if product.type.lanes is not None:
        return f.select(product.ne(product) & (x.eq(0) | y.eq(0)), 0, product)
    usual = f.block
    with f.if_(product.ne(product), likely=False):
        # An empty statement that LLVM cannot move keeps this a branch, and so off the path of the product.
        f.emit('call void asm sideeffect "", ""() memory(inaccessiblemem: readwrite) nounwind willreturn')
        repaired, rare = f.select(x.eq(0) | y.eq(0), 0, product), f.block
    return f.phi(product.type, (product, usual), (repaired, rare))


def _safe_divisor(f: FunctionBuilder, y: Value) -> Value:
    return f.select(y.eq(0) | y.eq(-1), 1, y)


def _signed_floor_divide(f: FunctionBuilder, x: Value, y: Value) -> Value:
    divisor = _safe_divisor(f, y)
    rest = x % divisor
    quotient = x // divisor - f.cast("zext", rest.ne(0) & ((rest ^ y) < 0), x.type)
    return f.select(y.eq(0), 0, f.select(y.eq(-1), -x, quotient))


def _signed_remainder(f: FunctionBuilder, x: Value, y: Value) -> Value:
    rest = x % _safe_divisor(f, y)
    return f.select(rest.ne(0) & ((rest ^ y) < 0), rest + y, rest)


def _divides_slowly(x: Value, y: Value) -> bool:
    """Processors divide integers a lane at a time. LLVM avoids that only for a power of two or a narrow constant."""
    is_quick = y.name.isdigit() and (y.type.bits < 64 or int(y.name).bit_count() == 1)
    return (x.type.lanes or y.type.lanes) is not None and not is_quick


def _divide_as_floats(f: FunctionBuilder, name: str, x: Value, y: Value) -> Value:
    """The quotient of integers below 2**52 never rounds up to a whole number that it is not."""
    dividend, divisor = (f.cast("sitofp", each, F64) for each in (x, y))
    whole = _truncate(f, f.math("floor", dividend / divisor), np.dtype(np.int64 if x.type.bits >= 32 else np.int32))
    quotient = f.cast("trunc", whole, x.type)
    result = f.select(y.eq(0), 0, quotient if name == "floor_divide" else x - quotient * y)
    if x.type.bits < 64:
        return result
    is_huge = f.math("fabs", dividend) + f.math("fabs", divisor) >= 2.0**52
    signature = Prototype(f"{name}.{x.type.suffix}", x.type, (x.type,) * 2, "nounwind noinline willreturn memory(none)")
    return rarely(is_huge, lambda: f.call(f.module.define(signature, _TABLE[name]["i"]), x, y), result)


def _unsigned_division(opcode: str) -> Code:
    return lambda f, x, y: f.select(y.eq(0), 0, f.binary(opcode, x, f.math("umax", y, 1)))


def _float_remainder(f: FunctionBuilder, x: Value, y: Value) -> Value:
    rest = maths.call(f, "fmod", x, y)
    return f.select(rest.eq(0), f.math("copysign", 0.0, y), f.select((y < 0) ^ (rest < 0), rest + y, rest))


def _float_floor_divide(f: FunctionBuilder, x: Value, y: Value) -> Value:
    rest = maths.call(f, "fmod", x, y)
    near = (x - rest) / y
    near = f.select(rest.ne(0) & ((y < 0) ^ (rest < 0)), near - 1, near)
    whole = f.math("floor", near)
    whole = f.select(near - whole > 0.5, whole + 1, whole)
    return f.select(y.eq(0), x / y, f.select(near.eq(0), f.math("copysign", 0.0, x / y), whole))


def _integer_power(f: FunctionBuilder, x: Value, y: Value) -> Value:
    signature = Prototype(f"power.{x.type.suffix}", x.type, (x.type, x.type), "nounwind willreturn memory(none)")
    return f.call(f.module.define(signature, _square_and_multiply), x, y)


def _square_and_multiply(f: FunctionBuilder, x: Value, y: Value) -> Value:
    result, square, bits = f.variable(x.type, 1), f.variable(x.type, x), f.variable(x.type, y)
    with f.while_(lambda: any_lane(f, bits.value.ne(0))):
        result.value *= f.select((bits.value & 1).ne(0), square.value, 1)
        square.value *= square.value
        bits.value = f.binary("lshr", bits.value, 1)
    return result.value


def _shift_out(opcode: str) -> Code:
    return lambda f, x, y: f.select(f.compare("ult", y, x.type.bits), f.binary(opcode, x, y), 0)


def _extremum(predicate: str) -> Code:
    return lambda f, x, y: f.select(x.ne(x), x, f.select(f.compare(predicate, x, y), x, y))


def _intrinsic(name: str) -> Code:
    return lambda f, *operands: f.math(name, *operands)


def _comparison(predicate: str) -> Code:
    return lambda f, x, y: f.compare(predicate, x, y)


def _operator(function: Callable[..., Value]) -> Code:
    return lambda _, *operands: function(*operands)


def _from_maths(name: str, f: FunctionBuilder, *operands: Value) -> Value:
    return maths.call(f, name, *operands)


def _for_kinds(**codes: Code) -> dict[str, Code]:
    """Each keyword lists the kinds of dtype, as NumPy spells them, that its code serves."""
    return {kind: code for kinds, code in codes.items() for kind in kinds}


_AND, _OR = _operator(operator.and_), _operator(operator.or_)
_SAME = _operator(lambda x: x)

_TABLE: dict[str, dict[str, Code]] = {name: _for_kinds(f=partial(_from_maths, name)) for name in maths.NAMES} | {
    "add": _for_kinds(iuf=_operator(operator.add), b=_OR),
    "subtract": _for_kinds(iuf=_operator(operator.sub)),
    "multiply": _for_kinds(iuf=_operator(operator.mul), b=_AND),
    "scale": _for_kinds(f=_scale, iu=_operator(operator.mul), b=_AND),
    "divide": _for_kinds(f=_operator(operator.truediv)),
    "negative": _for_kinds(iuf=_operator(operator.neg)),
    "floor_divide": _for_kinds(f=_float_floor_divide, i=_signed_floor_divide, u=_unsigned_division("udiv")),
    "remainder": _for_kinds(f=_float_remainder, i=_signed_remainder, u=_unsigned_division("urem")),
    "fmod": _for_kinds(
        f=partial(_from_maths, "fmod"), i=lambda f, x, y: x % _safe_divisor(f, y), u=_unsigned_division("urem")
    ),
    "power": _for_kinds(f=partial(_from_maths, "power"), iu=_integer_power),
    "log_head": _for_kinds(f=maths.log_head),
    "log_tail": _for_kinds(f=maths.log_tail),
    "power_from_log": _for_kinds(f=maths.power_from_log),
    "sech_squared": _for_kinds(f=maths.sech_squared),
    "sqrt": _for_kinds(f=_intrinsic("sqrt")),
    "absolute": _for_kinds(f=_intrinsic("fabs"), i=lambda f, x: f.max(x, -x), ub=_SAME),
    "copysign": _for_kinds(f=_intrinsic("copysign")),
    "maximum": _for_kinds(f=_extremum("ogt"), i=_intrinsic("smax"), u=_intrinsic("umax"), b=_OR),
    "minimum": _for_kinds(f=_extremum("olt"), i=_intrinsic("smin"), u=_intrinsic("umin"), b=_AND),
    "floor": _for_kinds(f=_intrinsic("floor"), iub=_SAME),
    "ceil": _for_kinds(f=_intrinsic("ceil"), iub=_SAME),
    "trunc": _for_kinds(f=_intrinsic("trunc"), iub=_SAME),
    "rint": _for_kinds(f=_intrinsic("roundeven")),
    "sign": _for_kinds(
        f=lambda f, x: f.select(x > 0, f.const(x.type, 1), f.select(x < 0, -1, f.math("fabs", x))),
        i=lambda f, x: f.max(f.min(x, 1), -1),
        u=lambda f, x: f.math("umin", x, 1),
    ),
    "signbit": _for_kinds(f=lambda f, x: f.bitcast(x, integer(x.type.bits).vector(x.type.lanes)) < 0),
    "equal": _for_kinds(f=_comparison("oeq"), iub=_comparison("eq")),
    "not_equal": _for_kinds(f=_comparison("une"), iub=_comparison("ne")),
    "less": _for_kinds(f=_comparison("olt"), i=_comparison("slt"), ub=_comparison("ult")),
    "less_equal": _for_kinds(f=_comparison("ole"), i=_comparison("sle"), ub=_comparison("ule")),
    "bitwise_and": _for_kinds(iub=_AND),
    "bitwise_or": _for_kinds(iub=_OR),
    "bitwise_xor": _for_kinds(iub=_operator(operator.xor)),
    "invert": _for_kinds(iub=_operator(operator.invert)),
    "left_shift": _for_kinds(iu=_shift_out("shl")),
    "right_shift": _for_kinds(i=lambda f, x, y: x >> f.math("umin", y, x.type.bits - 1), u=_shift_out("lshr")),
}
