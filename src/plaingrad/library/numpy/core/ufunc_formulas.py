"""The ufuncs that are composed of other ufuncs, or that need a check or a special case around their primitive."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from plaingrad.ir import BOOL, FLOAT, Const, is_inexact
from plaingrad.library.numpy.core.ufuncs import COMPARISONS, formula
from plaingrad.primitives import ufuncs
from plaingrad.primitives.checks import require
from plaingrad.primitives.control import while_loop
from plaingrad.primitives.elementwise import UFUNCS, multiply, where
from plaingrad.primitives.promotion import broadcast_shape, convert
from plaingrad.primitives.reductions import everywhere
from plaingrad.primitives.shapes import StopGradient, broadcast, zeros
from plaingrad.staging.staged import Staged

# A whole power up to this is a few products, which are quicker than `pow` and have every derivative at zero.
LARGEST_UNROLLED_POWER = 16

formula(np.positive)(lambda x: x)
formula(np.square)(lambda x: x * x)
formula(np.fabs)(ufuncs.absolute)
formula(np.deg2rad, np.radians)(lambda x: x * (math.pi / 180))
formula(np.rad2deg, np.degrees)(lambda x: x * (180 / math.pi))
formula(np.divmod)(lambda x, y: (x // y, x % y))
formula(np.isnan)(lambda x: x != x)
formula(np.fmax)(lambda x, y: where(x != x, y, where(y != y, x, np.maximum(x, y))))
formula(np.fmin)(lambda x, y: where(x != x, y, where(y != y, x, np.minimum(x, y))))
formula(np.heaviside)(lambda x, at_zero: where(x == 0, at_zero, np.maximum(np.sign(x), 0)))

formula(np.logical_not)(lambda x: ~convert(x, BOOL))
formula(np.logical_and)(lambda x, y: convert(x, BOOL) & convert(y, BOOL))
formula(np.logical_or)(lambda x, y: convert(x, BOOL) | convert(y, BOOL))
formula(np.logical_xor)(lambda x, y: convert(x, BOOL) ^ convert(y, BOOL))


def _compare(ufunc: np.ufunc, x: Staged, y: Staged) -> Staged:
    """NumPy compares int64 with uint64 exactly, in a loop of mixed dtypes."""
    compare = UFUNCS[ufunc]
    if x.dtype == y.dtype:
        return compare(x, y)
    signed, if_negative = (x, ufunc(-1, 0)) if x.dtype.kind == "i" else (y, ufunc(0, -1))
    return where(signed < 0, if_negative, compare(*(convert(side, np.dtype(np.uint64)) for side in (x, y))))


def _round(ufunc: np.ufunc, x: Staged) -> Staged:
    return UFUNCS[ufunc](x) if is_inexact(x.dtype) else x


for _ufunc in COMPARISONS:
    formula(_ufunc)(functools.partial(_compare, _ufunc))
for _rounding in (np.floor, np.ceil, np.trunc):
    formula(_rounding)(functools.partial(_round, _rounding))


@formula(np.isinf)
def isinf(x: Staged) -> Staged:
    if x.dtype.kind == "c":
        return isinf(x.real) | isinf(x.imag)
    return abs(x) == np.inf if is_inexact(x.dtype) else zeros(x.shape, BOOL)


@formula(np.isfinite)
def isfinite(x: Staged) -> Staged:
    if x.dtype.kind == "c":
        return isfinite(x.real) & isfinite(x.imag)
    return abs(x) < np.inf if is_inexact(x.dtype) else broadcast(np.True_, x.shape)


@formula(np.reciprocal)
def reciprocal(x: Staged) -> Staged:
    return 1 / x if is_inexact(x.dtype) else convert(1 / x, x.dtype)


def whole_power(x: Staged, exponent: int, product: Callable[[Staged, Staged], Staged] = multiply) -> Staged:
    """`x` to a positive power, by squaring."""
    if exponent == 1:
        return x
    half = whole_power(x, exponent // 2, product)
    square = product(half, half)
    return product(square, x) if exponent % 2 else square


@formula(np.float_power)
def float_power(x: Staged, y: Staged) -> Staged:
    """NumPy takes no root for a half power here, which would be NaN for minus infinity."""
    is_half = not y.ndim and isinstance(y.atom, Const) and y.static() == 0.5
    return ufuncs.power(x, y) if is_half else power(x, y)


@formula(np.power)
def power(x: Staged, y: Staged) -> Staged:
    if x.dtype.kind == "i":
        require(everywhere(y >= 0) | (x.size == 0), ValueError, "Integers to negative integer powers are not allowed.")
    if y.ndim or not isinstance(y.atom, Const) or y.static().imag:
        return ufuncs.power(x, y)
    exponent = float(y.static().real)
    if exponent == 0.5:
        return ufuncs.sqrt(x)
    if not exponent.is_integer() or abs(exponent) > LARGEST_UNROLLED_POWER:
        return ufuncs.power(x, y)
    if exponent == 0:
        return broadcast(x.dtype.type(1), x.shape)
    if exponent > 0 or x.dtype.kind == "c":
        product = whole_power(x, int(abs(exponent)))
        return product if exponent > 0 else 1 / product
    # The reciprocal comes first, since the derivative of that of a power leaves the range long before the result does.
    return ufuncs.power(x, y) if isinstance(x.atom, Const) else whole_power(1 / x, -int(exponent))


@formula(np.modf)
def modf(x: Staged) -> tuple[Staged, Staged]:
    whole = np.trunc(x)
    fraction = where(isinf(x), 0, x - whole)
    # A zero has the sign of `x`, and the derivative stays 1.
    return where(np.signbit(x), -where(isinf(x), 0, whole - x), fraction), whole


@formula(np.ldexp)
def ldexp(x: Staged, exponent: Staged) -> Staged:
    # Three factors span the whole range of a float64, and none overflows.
    total = np.minimum(np.maximum(convert(exponent, FLOAT), -3000), 3000)
    third = np.trunc(total / 3)
    return convert(convert(x, FLOAT) * np.exp2(total - 2 * third) * np.exp2(third) * np.exp2(third), x.dtype)


@formula(np.frexp)
def frexp(x: Staged) -> tuple[Staged, Staged]:
    fraction = convert(x, FLOAT)
    exponent = zeros(x.shape, FLOAT)
    # Scaling by a power of two is exact. Two steps lift any float to 1 or more, and a bisection brings it below 2.
    for bound, shift in (2.0**-100, 1000), (1.0, 100):
        is_small = abs(fraction) < bound
        fraction = where(is_small, fraction * 2.0**shift, fraction)
        exponent = where(is_small, exponent - shift, exponent)
    for shift in (2**bit for bit in reversed(range(10))):
        is_large = abs(fraction) >= 2.0**shift
        fraction = where(is_large, fraction * 2.0**-shift, fraction)
        exponent = where(is_large, exponent + shift, exponent)
    exponent = where(isfinite(x) & (x != 0), exponent + 1, 0)
    return convert(fraction / 2, x.dtype), convert(exponent, np.dtype(np.int32))


@formula(np.spacing)
def spacing(x: Staged) -> Staged:
    x = StopGradient()(x)
    return np.nextafter(x, convert(where(x < 0, -np.inf, np.inf), x.dtype)) - x


def _magnitude(x: Staged) -> Staged:
    """Unsigned, since no signed int holds the magnitude of the most negative one."""
    return convert(abs(x), np.dtype(f"u{x.dtype.itemsize}"))


@formula(np.gcd)
def gcd(x: Staged, y: Staged) -> Staged:
    def step(a: Staged, b: Staged) -> list[Staged]:
        rest = a % b
        return [~everywhere(rest == 0), where(b == 0, a, b), rest]

    shape = broadcast_shape(x.type.shape, y.type.shape)
    return convert(while_loop(True, step, [broadcast(_magnitude(side), shape) for side in (x, y)])[0], x.dtype)


@formula(np.lcm)
def lcm(x: Staged, y: Staged) -> Staged:
    return convert(_magnitude(x) // _magnitude(gcd(x, y)) * _magnitude(y), x.dtype)


@formula(np.bitwise_count)
def bitwise_count(x: Staged) -> Staged:
    bits: Any = convert(_magnitude(x), np.dtype(np.uint64))
    # Each round adds neighbouring counts, which doubles their width.
    for width in (1, 2, 4, 8, 16, 32):
        mask = (2**64 - 1) // (2**width + 1)
        bits = (bits & mask) + ((bits >> width) & mask)
    return convert(bits, np.dtype(np.uint8))
