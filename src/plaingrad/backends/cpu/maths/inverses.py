"""The inverses of the sine, the cosine and the hyperbolic functions."""

from plaingrad.backends.cpu.llvm.values import Value
from plaingrad.backends.cpu.maths import coefficients
from plaingrad.backends.cpu.maths.libm import patch
from plaingrad.backends.cpu.maths.logarithm import log1p_of_pair
from plaingrad.backends.cpu.maths.pairs import exact_product, exact_sum, exact_sum_of_any, precise_root, residual
from plaingrad.backends.cpu.maths.simd import constant, copysign, fabs, layout, muladd, polynomial, row, where


def arcsin(x: Value) -> Value:
    is_small, head, tail = _small_arcsin(fabs(x))
    return copysign(where(is_small, head + tail, _from_eighths(constant(2.0, x), -2.0 * head, -2.0 * tail)), x)


def arccos(x: Value) -> Value:
    is_small, head, tail = _small_arcsin(fabs(x))
    eighths = where(is_small, 2.0, where(x < 0.0, 4.0, constant(0.0, x)))
    factor = where(is_small, -1.0, constant(2.0, x)) * copysign(constant(1.0, x), x)
    return _from_eighths(eighths, factor * head, factor * tail)


def arcsinh(x: Value) -> Value:
    """log1p(x + (√(1 + x²) - 1))."""
    size = fabs(x)
    square, square_tail = exact_product(size, size)
    total, total_tail = exact_sum_of_any(square, constant(1.0, x))
    root, root_tail = precise_root(total, total_tail + square_tail)
    less_one, lost = exact_sum(root, constant(-1.0, x))
    head, tail = exact_sum(size, less_one)
    y = log1p_of_pair(*exact_sum(head, tail + (root_tail + lost)))
    return patch(copysign(y, x), ~(size < _largest_to_square(x)), "arcsinh", x)


def arccosh(x: Value) -> Value:
    """log1p((x - 1) + √((x - 1) (x + 1)))."""
    (below, below_tail), (above, above_tail) = (exact_sum(x, constant(one, x)) for one in (-1.0, 1.0))
    square, square_tail = exact_product(below, above)
    root, root_tail = precise_root(square, muladd(below, above_tail, muladd(above, below_tail, square_tail)))
    head, tail = exact_sum(root, below)
    y = log1p_of_pair(head, tail + (root_tail + below_tail))
    return patch(y, ~((x >= 1.0) & (x < _largest_to_square(x))), "arccosh", x)


def arctanh(x: Value) -> Value:
    """log1p(2x / (1 - x)) / 2."""
    size = fabs(x)
    divisor, divisor_tail = exact_sum(constant(1.0, x), -size)
    inverse = 1.0 / divisor
    head = (size + size) * inverse
    tail = muladd(head, -divisor_tail, residual(head, divisor, size + size)) * inverse
    return patch(copysign(0.5 * log1p_of_pair(head, tail), x), ~(size < 1.0), "arctanh", x)


def _largest_to_square(x: Value) -> float:
    return 2.0 ** (layout(x).bias // 2 - 2)


def _small_arcsin(size: Value) -> tuple[Value, Value, Value]:
    """Whether `size` is below 1/2, and as a pair the arc sine of it if so, or else of √((1 - size) / 2)."""
    is_small = size < 0.5
    half_rest = muladd(size, -0.5, 0.5)
    root, root_tail = precise_root(half_rest, 0.0)
    head, square = where(is_small, size, root), where(is_small, size * size, half_rest)
    series = polynomial(square, coefficients.ARCSIN)
    return is_small, head, muladd(head * square, series, where(is_small, 0.0, root_tail))


def _from_eighths(eighths: Value, head: Value, tail: Value) -> Value:
    """So many eighths of a turn, plus a pair that is smaller unless they are none."""
    unit_head, unit_tail = row(coefficients.QUARTER_PI, head)
    total, error = exact_sum(eighths * unit_head, head)
    return total + (muladd(eighths, unit_tail, tail) + error)
