"""The error function and its complement."""

from plaingrad.backends.cpu.llvm.types import F32, F64
from plaingrad.backends.cpu.llvm.values import Value
from plaingrad.backends.cpu.maths import coefficients, simd
from plaingrad.backends.cpu.maths.exponential import exp_of_pair, normal_exp
from plaingrad.backends.cpu.maths.pairs import exact_product, exact_sum_of_any, residual
from plaingrad.backends.cpu.maths.simd import constant, copysign, fabs, layout, muladd, polynomial, row, where

# From here on erf rounds to 1, by the width of the float.
SATURATION = {32: 4.0, 64: 6.0}
_VANISHING = 27.3  # From here on erfc rounds to 0.
_SHIFT = 128  # The power of two that keeps erfc's terms normal until then.


def erf(x: Value) -> Value:
    size = simd.at_most(fabs(x), SATURATION[layout(x).width])
    near = muladd(size, polynomial(size * size, coefficients.ERF), size)
    far = 1.0 - normal_exp(polynomial(size - 1.0, coefficients.LOG_ERFC))
    return copysign(where(size < 1.0, near, far), x)


def erfc(x: Value) -> Value:
    """exp(-x²) / (1 + 2x), and an excess over that which is so small that its own rounding hardly counts."""
    f = x.function
    if x.type.bits == 32:
        return f.cast("fptrunc", erfc(f.cast("fpext", x, F64)), F32)
    size = simd.at_most(fabs(x), _VANISHING)
    t = size / (size + 3.0)
    square, square_tail = exact_product(size, size)
    divisor, divisor_tail = exact_sum_of_any(size + size, constant(1.0, x))
    inverse = 1.0 / divisor
    bell = exp_of_pair(-square, muladd(divisor_tail, -inverse, -square_tail), shift=_SHIFT)
    y = bell * inverse
    lost, excess = residual(y, divisor, bell) * inverse, t * simd.horner(t - 0.5, row(coefficients.ERFC, x))
    y = (y + muladd(y + lost, excess, lost)) * where(size < _VANISHING, constant(2.0**-_SHIFT, x), 0.0)
    return where(x < 0.0, 2.0 - y, y)
