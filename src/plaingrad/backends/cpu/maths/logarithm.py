"""The logarithms and powers, all by x = 2**k (1 + f) and log(1 + f) = 2 atanh(s) with s = f / (2 + f)."""

import math

from plaingrad.backends.cpu.llvm.values import Value
from plaingrad.backends.cpu.maths import coefficients, simd
from plaingrad.backends.cpu.maths.exponential import LN2, exp_of_pair, largest_normal_argument, normal_exp
from plaingrad.backends.cpu.maths.libm import patch
from plaingrad.backends.cpu.maths.pairs import exact_product, exact_sum, residual, split
from plaingrad.backends.cpu.maths.simd import constant, copysign, fabs, layout, muladd, polynomial, row

SQRT_HALF = math.sqrt(0.5)


def log(x: Value) -> Value:
    k, m = _decompose(x)
    return patch(_natural_log(k, m - 1.0, m + 1.0), _is_not_positive_normal(x), "log", x)


def log1p(x: Value) -> Value:
    k, f = _decompose_one_plus(x)
    y = copysign(_natural_log(k, f, f + 2.0), x)
    return patch(y, ~((x > -1.0) & (x < 2.0 ** (layout(x).bias - 2))), "log1p", x)


def log1p_of_pair(head: Value, tail: Value) -> Value:
    """For a head that is not negative, and far from overflow."""
    k, f = _decompose_one_plus(head)
    ln2_head, ln2_tail = row(coefficients.LN2, f)
    return muladd(k, ln2_head, f) + _plus_series(f, f + 2.0, muladd(k, ln2_tail, tail / (head + 1.0)))


def log2(x: Value) -> Value:
    k, m = _decompose(x)
    head, tail = _scaled_log(m, coefficients.LOG2_E)
    total, error = exact_sum(k, head)
    return patch(total + (error + tail), _is_not_positive_normal(x), "log2", x)


def log10(x: Value) -> Value:
    k, m = _decompose(x)
    head, tail = _scaled_log(m, coefficients.LOG10_E)
    unit_head, unit_tail = row(coefficients.LOG10_2, x)
    total, error = exact_sum(k * unit_head, head)
    return patch(total + (error + muladd(k, unit_tail, tail)), _is_not_positive_normal(x), "log10", x)


def power(x: Value, y: Value) -> Value:
    """exp(y log(x)) in pairs of floats, so that a result that a float can hold, such as 10**2, is exact."""
    return power_from_log(x, y, *log_of_size(x))


def log_of_size(x: Value) -> tuple[Value, Value]:
    return _precise_log(fabs(x))


def power_from_log(x: Value, y: Value, log_head: Value, log_tail: Value) -> Value:
    head, tail = exact_product(y, log_head)
    magnitude = exp_of_pair(head, muladd(y, log_tail, tail))
    # The tail is NaN where splitting a huge y overflows.
    is_extreme = ~(fabs(head + tail) < largest_normal_argument(x))
    return simd.rarely(_is_not_positive_normal(x) | is_extreme, lambda: _signed_power(x, y, head, magnitude), magnitude)


def _signed_power(x: Value, y: Value, log: Value, magnitude: Value) -> Value:
    """Whole powers of negative numbers, and powers that vanish, stay in SIMD lanes too."""
    whole = simd.nearest_whole(simd.at_most(fabs(y), 2.0 ** (layout(x).fraction - 2)), 1.0)
    signs, is_fraction = simd.as_bits(x) & (whole.bits << (layout(x).width - 1)), whole.value.ne(fabs(y))

    def extreme() -> Value:
        is_tiny = ~_is_not_positive_normal(fabs(x)) & (log < (layout(x).lowest_exponent - 2) * LN2)
        vanishes = (is_tiny | (x.eq(0) & (y > 0.0))) & ~(is_fraction & (simd.as_bits(x) < 0))
        return patch(simd.flip_sign(constant(0.0, x), signs), ~vanishes, "power", x, y)

    is_extreme = _is_not_positive_normal(fabs(x)) | is_fraction | ~(fabs(log) < largest_normal_argument(x) - 1)
    return simd.rarely(is_extreme, extreme, simd.flip_sign(magnitude, signs))


def cbrt(x: Value) -> Value:
    """A rough root, and then a step of Newton's method on an exact residual, so that the root of a cube is exact."""
    size = fabs(x)
    k, m = _decompose(size)
    rough = normal_exp(_natural_log(k, m - 1.0, m + 1.0) * (1 / 3))
    square, square_tail = exact_product(rough, rough)
    excess = muladd(square_tail, rough, -residual(square, rough, size))
    bound = 2.0 ** (layout(x).bias - 2 * layout(x).fraction)
    return patch(copysign(rough - excess / (3.0 * square), x), ~((size > 1 / bound) & (size < bound)), "cbrt", x)


def _centred(x: Value) -> Value:
    """The bits of x, moved so that the exponent field steps at √½ and not at 1."""
    return simd.as_bits(x) + (layout(x).encode(1.0) - layout(x).encode(SQRT_HALF))


def _unbiased(exponent: Value) -> Value:
    """An exponent field's value as a float, without the conversion that most CPUs lack for vectors of 64 bits."""
    unit = 2.0 ** layout(exponent).fraction
    return simd.as_float(exponent | layout(exponent).encode(unit)) - (unit + layout(exponent).bias)


def _decompose(x: Value) -> tuple[Value, Value]:
    """k and m in [√½, √2) with x = 2**k m."""
    bits, fraction = _centred(x), layout(x).fraction
    m = (bits & (2**fraction - 1)) + layout(x).encode(SQRT_HALF)
    return _unbiased(simd.shift_right(bits, fraction)), simd.as_float(m)


def _decompose_one_plus(x: Value) -> tuple[Value, Value]:
    """k and f with 1 + x = 2**k (1 + f). The rounded 1 + x only chooses k, and f comes from x itself."""
    biased = simd.shift_right(_centred(x + 1.0), layout(x).fraction)
    scale = simd.power_of_two(2 * layout(x).bias - biased)
    return _unbiased(biased), muladd(x, scale, scale - 1.0)


def _is_not_positive_normal(x: Value) -> Value:
    smallest = 1 << layout(x).fraction
    return x.function.compare("uge", simd.as_bits(x) - smallest, layout(x).encode(math.inf) - smallest)


def _plus_series(f: Value, two_plus_f: Value, small: Value) -> Value:
    """log(1 + f) - f + small. Since 2s = f - sf, the error of s touches only this lesser part of the logarithm."""
    s = f / two_plus_f
    square = s * s
    return muladd(s * square, polynomial(square, coefficients.ATANH), muladd(s, -f, small))


def _natural_log(k: Value, f: Value, two_plus_f: Value) -> Value:
    head, tail = row(coefficients.LN2, f)
    return muladd(k, head, f) + _plus_series(f, two_plus_f, k * tail)


def _scaled_log(m: Value, factor: coefficients.Table) -> tuple[Value, Value]:
    """log(m) times a constant, as an exact head and a tail."""
    f = m - 1.0
    head, tail = row(factor, m)
    f_head, f_tail = split(f)
    return f_head * head, muladd(_plus_series(f, m + 1.0, f_tail), head + tail, f_head * tail)


def _precise_log(x: Value) -> tuple[Value, Value]:
    """log(x) as a pair, with as many spare bits as an exponent has."""
    k, m = _decompose(x)
    f = m - 1.0
    divisor, divisor_tail = exact_sum(constant(2.0, f), f)
    inverse = 1.0 / divisor
    s = f * inverse
    product, product_tail = exact_product(s, divisor)
    s_tail = muladd(s, -divisor_tail, (f - product) - product_tail) * inverse

    square, square_tail = exact_product(s, s)
    cube, cube_tail = exact_product(square, s)
    third_head, third_tail = row(coefficients.TWO_THIRDS, x)
    cubic, tail = exact_product(cube, constant(third_head, x))
    tail = muladd(muladd(square_tail, s, cube_tail), third_head, muladd(cube, third_tail, tail))
    # The derivative of 2 atanh(s) is 2 / (1 - s²).
    tail = muladd(s_tail, muladd(muladd(square, square, square), 2.0, 2.0), tail)

    ln2_head, ln2_tail = row(coefficients.LN2, x)
    linear, linear_error = exact_sum(k * ln2_head, s + s)
    total, total_error = exact_sum(linear, cubic)
    tail = muladd(k, ln2_tail, tail + linear_error + total_error)
    return exact_sum(total, muladd(cube * square, polynomial(square, coefficients.PRECISE_ATANH), tail))
