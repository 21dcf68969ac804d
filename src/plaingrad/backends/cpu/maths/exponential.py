"""The exponentials and the hyperbolic functions, all by x = k log(2) + r with an integer k and a small r."""

import math

from plaingrad.backends.cpu.llvm.values import Value
from plaingrad.backends.cpu.maths import coefficients, simd
from plaingrad.backends.cpu.maths.libm import patch
from plaingrad.backends.cpu.maths.pairs import exact_sum
from plaingrad.backends.cpu.maths.simd import constant, copysign, fabs, layout, muladd, polynomial, row, where

LN2 = math.log(2)


def exp(x: Value) -> Value:
    vanishes = x < (layout(x).lowest_exponent - 1) * LN2
    # A scalar loop waits for each result, and a vector would too often have one lane that takes the branch.
    return _exp_soonest(x, vanishes) if x.type.lanes is None else _exp_without_branches(x, vanishes)


def exp2(x: Value) -> Value:
    vanishes = x <= layout(x).lowest_exponent - 1
    x = where(vanishes, 0.0, simd.at_most(x, layout(x).bias + 2))
    k = simd.nearest_whole(x, 1.0, offset=2 * layout(x).bias)
    return _exp_in_two_steps((x - k.value) * LN2, k, vanishes)


def expm1(x: Value) -> Value:
    bounded = simd.at_least(x, -(layout(x).fraction + 4) * LN2)
    k = simd.nearest_whole(bounded, 1 / LN2, offset=layout(x).bias)
    ln2_head, ln2_tail = row(coefficients.LN2, x)
    head, tail = muladd(k.value, -ln2_head, bounded), k.value * -ln2_tail
    r = head + tail
    scale = simd.power_of_two(k.bits)
    # The terms that may cancel are exact and are summed first.
    leading = muladd(scale, head, scale - 1.0)
    y = muladd(scale, muladd(r * r, polynomial(r, coefficients.EXPM1), tail), leading)
    # Only a directed rounding mode leaves so large an r.
    return patch(copysign(y, x), (x > largest_normal_argument(x)) | (fabs(r) > 0.35), "expm1", x)


def sinh(x: Value) -> Value:
    size, square = fabs(x), x * x
    half = normal_exp(size, shift=-1)
    y = where(size < 1.0, muladd(size * square, polynomial(square, coefficients.SINH), size), half - 0.25 / half)
    return patch(copysign(y, x), size > largest_normal_argument(x), "sinh", x)


def cosh(x: Value) -> Value:
    size = fabs(x)
    half = normal_exp(size, shift=-1)
    return patch(half + 0.25 / half, size > largest_normal_argument(x), "cosh", x)


def tanh_and_sech_squared(x: Value) -> tuple[Value, Value]:
    """With g = r coth(r), tanh(r) is r / g and exp(2r) is (g + r) / (g - r), so one polynomial serves all x.

    The second result is the derivative of the first. It may lose a digit, and is zero where it would underflow.
    """
    largest = (layout(x).bias // 2 + 0.85) * LN2
    size = simd.at_most(fabs(x), largest)
    # Rounding down from 7/8 keeps k = 0 for as long as 1 - 2 / (exp(2x) + 1) would cancel, in any rounding mode.
    k = simd.nearest_whole(simd.at_least(muladd(size, 1 / LN2, -0.375), 0.0), 1.0)
    # One part of log(2) is enough, since the derivative of tanh falls faster than k grows.
    r = muladd(k.value, -LN2, size)
    square = r * r
    g = muladd(square, polynomial(square, coefficients.COTH), 1.0)
    below = g - r
    four_to_k = simd.as_float((k.bits << (layout(x).fraction + 1)) + layout(x).encode(1.0))
    is_small = k.value < 0.5
    quotient = where(is_small, r, 4.0 * below) / where(is_small, g, muladd(four_to_k, g + r, below))
    far = where(fabs(x) > largest, 0.0, quotient * muladd(quotient, -0.25, 1.0))
    tanh = copysign(where(is_small, quotient, muladd(quotient, -0.5, 1.0)), x)
    return tanh, where(is_small, muladd(quotient, -quotient, 1.0), far)


def normal_exp(x: Value, shift: int = 0) -> Value:
    """exp(x) * 2**shift, where that is neither subnormal nor close to overflow."""
    k = simd.nearest_whole(x, 1 / LN2, offset=layout(x).bias + shift)
    r, scale = _remainder(x, k), simd.power_of_two(k.bits)
    # One rounding fewer than `_scaled_exp`, which leaves the callers room for their own.
    return muladd(muladd(r * r, polynomial(r, coefficients.EXP), r), scale, scale)


def exp_of_pair(head: Value, tail: Value, shift: int = 0) -> Value:
    """As `normal_exp`, within little more than half an ulp."""
    k = simd.nearest_whole(head, 1 / LN2, offset=layout(head).bias + shift)
    ln2_head, ln2_tail = row(coefficients.LN2, head)
    r, r_tail = exact_sum(muladd(k.value, -ln2_head, head), muladd(k.value, -ln2_tail, tail))
    leading, error = exact_sum(constant(1.0, r), r)
    rest = muladd(r * r, polynomial(r, coefficients.EXPM1), muladd(r_tail, leading, error))
    return (leading + rest) * simd.power_of_two(k.bits)


def largest_normal_argument(x: Value) -> float:
    """Up to this size of argument, 2**k is a normal number."""
    return (layout(x).bias - 1) * LN2


def _remainder(x: Value, k: simd.Whole) -> Value:
    head, tail = row(coefficients.LN2, x)
    return muladd(k.value, -tail, muladd(k.value, -head, x))


def _scaled_exp(r: Value, scale: Value) -> Value:
    """exp(r) times a power of two, which joins the low terms while the high ones are still being summed."""
    terms, square = row(coefficients.EXP, r), r * r
    low = muladd(muladd(square, simd.estrin(r, terms[:2]), r), scale, scale)
    return muladd(square * square * scale, simd.estrin(r, terms[2:]), low)


def _exp_without_branches(x: Value, vanishes: Value) -> Value:
    x = where(vanishes, 0.0, simd.at_most(x, (layout(x).bias + 2) * LN2))
    k = simd.nearest_whole(x, 1 / LN2, offset=2 * layout(x).bias)
    return _exp_in_two_steps(_remainder(x, k), k, vanishes)


def _exp_soonest(x: Value, vanishes: Value) -> Value:
    """The same bits as `_exp_without_branches`, with a predicted branch in place of its clamps and second factor."""
    bias = layout(x).bias
    # The same offset breaks ties in the same way.
    k = simd.nearest_whole(x, 1 / LN2, offset=2 * bias)
    y = where(vanishes, 0.0, _scaled_exp(_remainder(x, k), simd.power_of_two(k.bits - bias)))
    # Within this bound, a term that underflows is too small to change the result.
    is_extreme = fabs(x) > (bias - 2 * layout(x).fraction) * LN2
    return simd.rarely(is_extreme & ~vanishes, lambda: _exp_without_branches(x, vanishes), y)


def _exp_in_two_steps(r: Value, k: simd.Whole, vanishes: Value) -> Value:
    """exp(r) * 2**k, for a k that carries twice the bias: two normal factors reach both subnormals and overflow.

    A result that vanishes is a product with zero, since an underflow takes a microcode assist on many CPUs.
    """
    half = simd.shift_right(k.bits, 1)
    return _scaled_exp(r, simd.power_of_two(half)) * where(vanishes, 0.0, simd.power_of_two(k.bits - half))
