"""Functions that need no series, but care with range and rounding."""

import math

from plaingrad.backends.cpu.llvm import host
from plaingrad.backends.cpu.llvm.values import Value
from plaingrad.backends.cpu.maths import libm
from plaingrad.backends.cpu.maths.simd import copysign, fabs, fused_muladd, layout, muladd, sqrt, where


def hypot(x: Value, y: Value) -> Value:
    square = muladd(x, x, y * y)
    is_ordinary = (square > 2.0 ** (layout(x).fraction + 2 - layout(x).bias)) & (square < math.inf)
    return libm.patch(sqrt(square), ~(is_ordinary | (x.eq(0) & y.eq(0))), "hypot", x, y)


def fmod(x: Value, y: Value) -> Value:
    """Exact: the rounded quotient is at most one too large, and either way a float holds the remainder."""
    if not host.cpu().has_fma:
        return libm.call("fmod", x, y)
    size, divisor = fabs(x), fabs(y)
    quotient = x.function.math("floor", size / divisor)
    rest = fused_muladd(-quotient, divisor, size)
    is_ordinary = (quotient < 2.0 ** layout(x).fraction) & (divisor < math.inf)
    return libm.patch(copysign(where(rest < 0.0, rest + divisor, rest), x), ~is_ordinary, "fmod", x, y)
