"""The circular functions, by |x| = k π/2 + r, and the arc tangents."""

import math
from typing import NamedTuple

from plaingrad.backends.cpu.llvm import host
from plaingrad.backends.cpu.llvm.types import F32, F64, I32
from plaingrad.backends.cpu.llvm.values import Value
from plaingrad.backends.cpu.maths import coefficients, simd
from plaingrad.backends.cpu.maths.libm import patch
from plaingrad.backends.cpu.maths.pairs import exact_product, exact_sum
from plaingrad.backends.cpu.maths.simd import constant, copysign, fabs, layout, muladd, polynomial, row, where

# Up to here k is below 2**23, as the parts of π/2 require.
LARGEST_ANGLE = 1e7


class Angle(NamedTuple):
    """|x| as k quarter turns and a rest r + tail in [-π/4, π/4]. Only the lowest bits of k are meaningful."""

    k: Value
    r: Value
    tail: Value


def sin_and_cos(x: Value) -> tuple[Value, Value]:
    """Either needs both polynomials, and a derivative needs both results, so they are computed together."""
    k, r, tail = _reduce(x)
    square = r * r
    cube, series = r * square, polynomial(square, coefficients.SIN)
    # In float32 the tail is only the rounding of r: the bound has room for that, and unused it is never computed.
    sin_r = muladd(cube, series, r) if x.type.bits == 32 else r + muladd(cube, series, tail)
    cos_r = muladd(square, polynomial(square, coefficients.COS), 1.0)
    is_odd, is_unreduced = _is_odd(k), _is_unreduced(x, square)
    sin = simd.flip_sign(where(is_odd, cos_r, sin_r), _half_turns(k) ^ simd.as_bits(x))
    cos = simd.flip_sign(where(is_odd, sin_r, cos_r), _half_turns(k + 1))
    return patch(sin, is_unreduced, "sin", x), patch(cos, is_unreduced, "cos", x)


def tan(x: Value) -> Value:
    k, r, tail = _reduce(x)
    square = r * r
    series = muladd(r * square, polynomial(square, coefficients.TAN), muladd(tail, square, tail))
    tangent, tangent_tail = exact_sum(r, series)
    # An odd k needs -1 / tangent, where one Newton step takes the tail in.
    inverse = -1.0 / tangent
    product, product_tail = exact_product(inverse, tangent)
    residual = muladd(inverse, tangent_tail, (product + 1.0) + product_tail)
    y = simd.flip_sign(where(_is_odd(k), muladd(inverse, residual, inverse), tangent), simd.as_bits(x))
    return patch(y, _is_unreduced(x, square), "tan", x)


def arctan(x: Value) -> Value:
    return copysign(_angle(*_nearest_eighth(fabs(x), constant(1.0, x))), x)


def arctan2(y: Value, x: Value) -> Value:
    rise, run = fabs(y), fabs(x)
    eighths, t = _nearest_eighth(rise, run)
    mirrored = _angle(where(x < 0.0, 4.0 - eighths, eighths), where(x < 0.0, -t, t))
    is_ordinary = (rise + run > 0.0) & (rise + run < math.inf)
    return patch(copysign(mirrored, y), ~is_ordinary, "arctan2", y, x)


def _is_unreduced(x: Value, square_of_rest: Value) -> Value:
    """Whether x is too large, or a directed rounding mode has picked a k that is not the nearest."""
    return (fabs(x) > LARGEST_ANGLE) | (square_of_rest > 0.62)


def _reduce(x: Value) -> Angle:
    """Near a multiple of π/2 the rest loses more digits than x has, so π/2 needs well over twice as many."""
    return {32: _reduce_in_float64, 64: _reduce_in_parts}[layout(x).width](fabs(x))


def _reduce_in_float64(size: Value) -> Angle:
    f = size.function
    wide = f.cast("fpext", size, F64)
    k = simd.nearest_whole(wide, 2 / math.pi)
    head, tail = row(coefficients.HALF_PI, size)
    r = muladd(k.value, -tail, muladd(k.value, -head, wide))
    narrow = f.cast("fptrunc", r, F32)
    return Angle(f.cast("trunc", k.bits, I32), narrow, f.cast("fptrunc", r - f.cast("fpext", narrow, F64), F32))


def _reduce_in_parts(size: Value) -> Angle:
    k = simd.nearest_whole(size, 2 / math.pi)
    first, second, third, last = row(coefficients.HALF_PI, size)
    if host.cpu().has_fma:
        exact = simd.fused_muladd(k.value, -(first + second), size)
    else:
        exact = muladd(k.value, -second, muladd(k.value, -first, size))
    r = muladd(k.value, -third, exact)
    return Angle(k.bits, r, muladd(k.value, -last, muladd(k.value, -third, exact - r)))


def _is_odd(k: Value) -> Value:
    parity = k << (k.type.bits - 1)
    if k.type.lanes is None:
        # A choice between scalar floats stays free of branches only if its condition compares floats.
        return simd.as_float(parity | layout(k).encode(1.0)) < 0.0
    return parity < 0


def _half_turns(k: Value) -> Value:
    """The parity of the half turns in k quarter turns, in the sign bit."""
    return k << (k.type.bits - 2)


def _nearest_eighth(rise: Value, run: Value) -> tuple[Value, Value]:
    """A count of eighth turns, and the tangent, at most 1/2 in size, of what the angle of (run, rise) has beyond."""
    # Between these bounds rise - run is exact.
    is_flat, is_steep = rise + rise <= run, rise >= run + run
    eighths = where(is_flat, 0.0, where(is_steep, 2.0, constant(1.0, run)))
    above = where(is_flat, rise, where(is_steep, -run, rise - run))
    return eighths, above / where(is_flat, run, where(is_steep, rise, rise + run))


def _angle(eighths: Value, t: Value) -> Value:
    head, tail = row(coefficients.QUARTER_PI, t)
    square = t * t
    return muladd(eighths, head, t) + muladd(t * square, polynomial(square, coefficients.ARCTAN), eighths * tail)
