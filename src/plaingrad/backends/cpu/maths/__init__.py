"""Transcendental functions of float32 and float64 as generic LLVM IR, for scalars and for vectors of any length.

A kernel is within 2 ulp of the true value, with or without fused multiply-add. On one CPU, a lane's result depends
neither on its neighbours nor on how many they are. A function that has no kernel is as accurate as the C library.
"""

from collections.abc import Callable

from plaingrad.backends.cpu.llvm.builder import Function, Signature
from plaingrad.backends.cpu.llvm.types import F32, F64
from plaingrad.backends.cpu.llvm.values import Operand, Value
from plaingrad.backends.cpu.maths import exponential, libm, logarithm, special, trigonometric

__all__ = ["KERNELS", "NAMES", "call"]

KERNELS: dict[str, Callable[..., Value]] = {
    "arctan": trigonometric.arctan,
    "arctan2": trigonometric.arctan2,
    "cos": trigonometric.cos,
    "cosh": exponential.cosh,
    "erf": special.erf,
    "exp": exponential.exp,
    "exp2": exponential.exp2,
    "expm1": exponential.expm1,
    "log": logarithm.log,
    "log10": logarithm.log10,
    "log1p": logarithm.log1p,
    "log2": logarithm.log2,
    "power": logarithm.power,
    "sin": trigonometric.sin,
    "sinh": exponential.sinh,
    "tan": trigonometric.tan,
    "tanh": exponential.tanh,
}

# Every ufunc of NumPy and scipy.special that `call` covers, by its `__name__`.
NAMES = frozenset({*KERNELS, *libm.C_NAMES})


def call(f: Function, name: str, *operands: Operand) -> Value:
    """Emit the ufunc `name` on floats of one width. A scalar or a number beside a vector is splatted."""
    values = f.unify(*operands)
    type = values[0].type
    if type.element not in (F32, F64):
        raise TypeError(f"{name} takes float32 or float64, not {type}")
    if name not in KERNELS:
        return libm.call(name, *values)
    signature = Signature(f"maths.{name}.{type.suffix}", type, (type,) * len(values), f"alwaysinline {libm.PURE}")
    return f.call(f.module.define(signature, lambda _, *parameters: KERNELS[name](*parameters)), *values)
