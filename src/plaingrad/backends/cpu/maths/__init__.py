"""Transcendental functions of float32 and float64 as generic LLVM IR, for scalars and for vectors of any length.

A kernel is within 2 ulp of the true value, with or without fused multiply-add. On one CPU, a lane's result depends
neither on its neighbours nor on how many they are. A function that has no kernel is as accurate as the C library.
"""

from collections.abc import Callable
from functools import partial

from plaingrad.backends.cpu.llvm.builder import FunctionBuilder
from plaingrad.backends.cpu.llvm.types import F32, F64
from plaingrad.backends.cpu.llvm.values import Value, ValueLike
from plaingrad.backends.cpu.maths import algebraic, exponential, inverses, libm, logarithm, special, trigonometric
from plaingrad.backends.cpu.maths.kernel_calls import Kernel, call_kernel, call_twin

_SINGLE_KERNELS: list[Kernel] = [
    algebraic.fmod,
    algebraic.hypot,
    exponential.cosh,
    exponential.exp,
    exponential.exp2,
    exponential.expm1,
    exponential.sinh,
    inverses.arccos,
    inverses.arccosh,
    inverses.arcsin,
    inverses.arcsinh,
    inverses.arctanh,
    logarithm.cbrt,
    logarithm.log,
    logarithm.log10,
    logarithm.log1p,
    logarithm.log2,
    logarithm.power,
    special.erf,
    special.erfc,
    trigonometric.arctan,
    trigonometric.arctan2,
    trigonometric.tan,
]

# How to call each ufunc that has a kernel of our own.
KERNELS: dict[str, Callable[..., Value]] = {
    **{kernel.__name__: partial(call_kernel, kernel) for kernel in _SINGLE_KERNELS},
    "sin": partial(call_twin, trigonometric.sin_and_cos, 0),
    "cos": partial(call_twin, trigonometric.sin_and_cos, 1),
    "tanh": partial(call_twin, exponential.tanh_and_sech_squared, 0),
}
sech_squared = partial(call_twin, exponential.tanh_and_sech_squared, 1)
log_head, log_tail = (partial(call_twin, logarithm.log_of_size, index) for index in (0, 1))
power_from_log = partial(call_kernel, logarithm.power_from_log)

# Every ufunc of NumPy and scipy.special that `call` covers, by its `__name__`.
NAMES = frozenset({*KERNELS, "gammaln", "nextafter"})


def call(f: FunctionBuilder, name: str, *operands: ValueLike) -> Value:
    """Emit the ufunc `name` on floats of one width. A scalar or a number beside a vector is splatted."""
    values = f.unify(*operands)
    type = values[0].type
    if type.element not in (F32, F64):
        raise TypeError(f"{name} takes float32 or float64, not {type}")
    return KERNELS[name](f, *values) if name in KERNELS else libm.call(name, *values)
