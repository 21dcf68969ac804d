"""Calls to the C library, one lane at a time: for functions that have no kernel, and for a kernel's rare arguments."""

from functools import partial
from typing import cast

from plaingrad.backends.cpu.llvm.builder import FunctionBuilder, Prototype
from plaingrad.backends.cpu.llvm.types import I1, I32, I64, PTR, integer
from plaingrad.backends.cpu.llvm.values import Value
from plaingrad.backends.cpu.maths.simd import rarely

# Nothing reads errno, so setting it does not count as an effect.
PURE = "nounwind willreturn memory(none)"

# The C names that are not the ufunc's own, with a place for the suffix that marks float32.
_C_NAMES = {
    "arccosh": "acosh{}",
    "arcsinh": "asinh{}",
    "arctan2": "atan2{}",
    "arctanh": "atanh{}",
    "gammaln": "lgamma{}_r",
    "power": "pow{}",
}


def call(name: str, *operands: Value, lanes: Value | None = None) -> Value:
    """The C library's result, through a routine that stays out of line. Lanes that are not in `lanes` get anything."""
    f, type = cast(FunctionBuilder, operands[0].function), operands[0].type
    routine = partial(Prototype, f"libm.{name}.{type.suffix}", type, attributes=f"noinline {PURE}")
    if type.lanes is None:
        return f.call(f.module.define(routine((type,) * len(operands)), partial(_scalar, name)), *operands)
    bits = integer(max(type.lanes, 64))
    signature = f.module.define(routine((bits, *[type] * len(operands))), partial(_each_lane, name))
    chosen = 2**type.lanes - 1 if lanes is None else f.cast("zext", f.bitcast(lanes, integer(type.lanes)), bits)
    return f.call(signature, chosen, *operands)


def patch(result: Value, lanes: Value, name: str, *operands: Value) -> Value:
    """`result`, with the C library's answer in the given lanes and no others, so that no lane affects another."""
    return rarely(lanes, lambda: call(name, *operands, lanes=lanes), result)


def _scalar(name: str, f: FunctionBuilder, *operands: Value) -> Value:
    type = operands[0].type
    symbol = _C_NAMES.get(name, name + "{}").format("f" if type.bits == 32 else "")
    parameters = (type,) * len(operands)
    if symbol.endswith("_r"):
        # The reentrant form writes a sign to its last argument, where the plain one writes to a global.
        return f.call(Prototype(symbol, type, (*parameters, PTR)), *operands, f.alloca(I32))
    return f.call(Prototype(symbol, type, parameters, f"nobuiltin {PURE}"), *operands)


def _each_lane(name: str, f: FunctionBuilder, lanes: Value, *operands: Value) -> Value:
    type = operands[0].type
    arrays = [f.variable(type, operand) for operand in operands]
    results, left = f.variable(type, 0), f.variable(lanes.type, lanes)
    with f.while_(lambda: left.value.ne(0)):
        lane = f.cast("trunc", f.intrinsic(f"cttz.{lanes.type.suffix}", lanes.type, left.value, f.const(I1, 1)), I64)
        scalars = [f.load(type.element, f.gep(type.element, array.address, lane)) for array in arrays]
        f.store(_scalar(name, f, *scalars), f.gep(type.element, results.address, lane))
        left.value &= left.value - 1
    return results.value
