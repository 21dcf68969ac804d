"""The error function."""

from plaingrad.backends.cpu.llvm.values import Value
from plaingrad.backends.cpu.maths import coefficients
from plaingrad.backends.cpu.maths.exponential import normal_exp
from plaingrad.backends.cpu.maths.lanes import (
    at_most,
    copysign,
    fabs,
    layout,
    muladd,
    polynomial,
    where,
)

# From here on erf rounds to 1, by the width of the float.
SATURATION = {32: 4.0, 64: 6.0}


def erf(x: Value) -> Value:
    size = at_most(fabs(x), SATURATION[layout(x).width])
    near = muladd(size, polynomial(size * size, coefficients.ERF), size)
    far = 1.0 - normal_exp(polynomial(size - 1.0, coefficients.LOG_ERFC))
    return copysign(where(size < 1.0, near, far), x)
