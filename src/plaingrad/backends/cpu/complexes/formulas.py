"""NumPy's elementwise functions of complex numbers, in real arithmetic.

No intermediate result overflows unless the final one does, and the sign of a zero picks the side of a branch cut.
Both sides of each `where` are computed, so that every formula vectorises.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from plaingrad.primitives import complexes, elementwise
from plaingrad.primitives.elementwise import UFUNCS, where
from plaingrad.primitives.ufuncs import LN2, LN10
from plaingrad.staging.staged import Staged, lift

_LARGEST_WHOLE_EXPONENT = 99  # NumPy multiplies out the powers up to this one


@dataclass(frozen=True, eq=False)
class Pair:
    """A complex value as two staged real ones."""

    re: Staged
    im: Staged

    def map(self, function: Callable[[Staged], Staged]) -> Pair:
        return Pair(function(self.re), function(self.im))

    def constant(self, re: float, im: float = 0) -> Pair:
        return Pair(*(lift(self.re.dtype.type(part)) for part in (re, im)))

    @property
    def limits(self) -> np.finfo[Any]:
        return np.finfo(self.re.dtype)

    @property
    def is_nan(self) -> Staged:
        return (self.re != self.re) | (self.im != self.im)

    @property
    def is_infinite(self) -> Staged:
        return (abs(self.re) == np.inf) | (abs(self.im) == np.inf)

    @property
    def is_zero(self) -> Staged:
        return (self.re == 0) & (self.im == 0)


def choose(condition: Staged, z: Pair, w: Pair) -> Pair:
    return Pair(where(condition, z.re, w.re), where(condition, z.im, w.im))


def multiply(z: Pair, w: Pair) -> Pair:
    return Pair(z.re * w.re - z.im * w.im, z.re * w.im + z.im * w.re)


def scale(z: Pair, w: Pair) -> Pair:
    product = multiply(z, w)
    return choose(product.is_nan & (z.is_zero | w.is_zero), z.constant(0), product)


def divide(z: Pair, w: Pair) -> Pair:
    """Smith's method, which divides through by the larger part of `w`."""
    is_wide = abs(w.re) >= abs(w.im)
    top, bottom = (choose(is_wide, v, Pair(v.im, -v.re)) for v in (z, w))
    ratio = bottom.im / bottom.re
    factor = 1 / (bottom.re + bottom.im * ratio)
    quotient = Pair((top.re + top.im * ratio) * factor, (top.im - top.re * ratio) * factor)
    return choose(w.is_zero, z.map(lambda part: part * np.inf), quotient)


class _Scaled:
    """`z` times a power of four, such that its squared modulus neither overflows nor underflows."""

    def __init__(self, z: Pair) -> None:
        self._kind, self._shift = z.re.dtype.type, z.limits.maxexp * 3 // 8 * 2
        size, limit = abs(z.re) + abs(z.im), 2.0 ** (z.limits.maxexp * 3 // 8)
        self._is_large, self._is_small = size > limit, size < 1 / limit
        self.z = z.map(lambda part: part * self.undo(lambda exponent: 2.0**-exponent))
        self.square = where(z.is_infinite, np.inf, self.z.re * self.z.re + self.z.im * self.z.im)

    def undo(self, function: Callable[[int], float]) -> Staged:
        """A function of the power of two by which the scaled number must be multiplied to give `z`."""
        large, small, plain = (self._kind(function(exponent)) for exponent in (self._shift, -self._shift, 0))
        return where(self._is_large, large, where(self._is_small, small, plain))


def absolute(z: Pair) -> Staged:
    scaled = _Scaled(z)
    return np.sqrt(scaled.square) * scaled.undo(lambda exponent: 2.0**exponent)


def sign(z: Pair) -> Pair:
    scaled = _Scaled(z)
    unit = scaled.z.map(lambda part: part / np.sqrt(scaled.square))
    along_infinity = z.map(lambda part: where(abs(part) == np.inf, np.sign(part), 0))
    has_one_infinity = (abs(z.re) == np.inf) != (abs(z.im) == np.inf)
    return choose(z.is_zero, z.constant(0), choose(has_one_infinity, along_infinity, unit))


def sqrt(z: Pair) -> Pair:
    scaled = _Scaled(z)
    larger = np.sqrt(0.5 * (abs(scaled.z.re) + np.sqrt(scaled.square))) * scaled.undo(lambda k: 2.0 ** (k // 2))
    smaller = where(z.is_zero, 0, abs(z.im) / (2 * larger))
    root = choose(z.re < 0, Pair(smaller, larger), Pair(larger, smaller))
    return choose(abs(z.im) == np.inf, Pair(abs(z.im), z.im), Pair(root.re, np.copysign(root.im, z.im)))


def _log_modulus(z: Pair) -> Staged:
    scaled = _Scaled(z)
    larger, smaller = np.maximum(abs(z.re), abs(z.im)), np.minimum(abs(z.re), abs(z.im))
    near_one = np.log1p((larger - 1) * (larger + 1) + smaller * smaller)
    is_near_one = (larger > 0.5) & (larger < 2)
    return 0.5 * where(is_near_one, near_one, np.log(scaled.square)) + scaled.undo(lambda exponent: exponent * LN2)


def log(z: Pair) -> Pair:
    return Pair(_log_modulus(z), np.arctan2(z.im, z.re))


def _is_huge_exponent(z: Pair) -> Staged:
    """Whether exp(|re|) may overflow, although its product with a sine need not."""
    return abs(z.re) > math.floor(math.log(z.limits.max))


def _times_sine(factor: Staged, again: Staged, angle: Staged) -> Staged:
    """`factor * sin(angle) * again`, which is zero for an angle of zero whatever the factors are."""
    return where(angle == 0, angle * np.copysign(1, factor), factor * np.sin(angle) * again)


def exp(z: Pair) -> Pair:
    is_halved = _is_huge_exponent(z)
    growth = np.exp(where(is_halved, 0.5 * z.re, z.re))
    again = where(is_halved, growth, 1)
    angle = where((z.re == -np.inf) & ~(abs(z.im) < np.inf), 0, z.im)
    return Pair(growth * np.cos(angle) * again, where(angle == 0, angle, growth * np.sin(angle) * again))


def expm1(z: Pair) -> Pair:
    half_sine = np.sin(0.5 * z.im)
    return Pair(np.expm1(z.re) * np.cos(z.im) - 2 * half_sine * half_sine, np.exp(z.re) * np.sin(z.im))


def _hyperbolic(z: Pair) -> tuple[Staged, Staged, Staged]:
    """The sinh and the cosh of the real part, each short of the factor that comes third."""
    is_halved = _is_huge_exponent(z)
    x = where(is_halved, 0.5 * z.re, z.re)
    return np.sinh(x), np.cosh(x), where(is_halved, 2 * np.cosh(x), 1)


def sinh(z: Pair) -> Pair:
    odd, even, again = _hyperbolic(z)
    return Pair(odd * np.cos(z.im) * again, _times_sine(even, again, z.im))


def cosh(z: Pair) -> Pair:
    odd, even, again = _hyperbolic(z)
    return Pair(even * np.cos(z.im) * again, _times_sine(odd, again, z.im))


def tanh(z: Pair) -> Pair:
    tangent, odd = np.tan(z.im), np.sinh(z.re)
    secant_squared = 1 + tangent * tangent
    divisor = 1 + secant_squared * odd * odd
    near = Pair(secant_squared * np.sqrt(1 + odd * odd) * odd / divisor, tangent / divisor)
    far = Pair(np.sign(z.re), where(np.isinf(z.re), 0, 4 * tangent / secant_squared * np.exp(-2 * abs(z.re))))
    return choose(abs(z.re) > 2 - math.log(z.limits.eps) / 2, far, near)


# The inverse sines and cosines are Kahan's: each cut is that of a square root.


def _far_out(z: Pair) -> tuple[Staged, Staged]:
    """Whether 1 is lost beside the number, whose roots' products may then overflow, and log |2z|."""
    return np.maximum(abs(z.re), abs(z.im)) > 1 / z.limits.eps, _log_modulus(z) + LN2


def arcsin(z: Pair) -> Pair:
    p, q = sqrt(Pair(1 - z.re, -z.im)), sqrt(Pair(1 + z.re, z.im))
    near = Pair(np.arctan2(z.re, p.re * q.re - p.im * q.im), np.arcsinh(p.re * q.im - p.im * q.re))
    is_far, size = _far_out(z)
    return choose(is_far, Pair(np.arctan2(z.re, abs(z.im)), np.copysign(size, z.im)), near)


def arccos(z: Pair) -> Pair:
    p, q = sqrt(Pair(1 - z.re, -z.im)), sqrt(Pair(1 + z.re, z.im))
    near = Pair(2 * np.arctan2(p.re, q.re), np.arcsinh(q.re * p.im - q.im * p.re))
    is_far, size = _far_out(z)
    return choose(is_far, Pair(np.arctan2(abs(z.im), z.re), -np.copysign(size, z.im)), near)


def arccosh(z: Pair) -> Pair:
    p, q = sqrt(Pair(z.re - 1, z.im)), sqrt(Pair(z.re + 1, z.im))
    near = Pair(np.arcsinh(p.re * q.re + p.im * q.im), 2 * np.arctan2(p.im, q.re))
    is_far, size = _far_out(z)
    return choose(is_far, Pair(size, np.arctan2(z.im, z.re)), near)


def arctanh(z: Pair) -> Pair:
    x = abs(z.re)
    gap = absolute(Pair(1 - x, z.im))
    re = where(gap < z.limits.eps, 0.5 * (LN2 - np.log(gap)), 0.25 * np.log1p(4 * (x / gap) / gap))
    im = 0.5 * (np.arctan2(z.im, 1 + x) + np.arctan2(z.im, 1 - x))
    return Pair(np.copysign(where(gap == np.inf, 0, re), z.re), where(np.isinf(z.im), np.copysign(np.pi / 2, z.im), im))


def _mirrored(function: Callable[[Pair], Pair]) -> Callable[[Pair], Pair]:
    """The circular twin of an odd hyperbolic function, or the reverse: the same with the two parts exchanged."""

    def twin(z: Pair) -> Pair:
        w = function(Pair(z.im, z.re))
        return Pair(w.im, w.re)

    return twin


def power(z: Pair, w: Pair) -> Pair:
    is_whole = (w.im == 0) & (np.floor(w.re) == w.re) & (abs(w.re) <= _LARGEST_WHOLE_EXPONENT)
    product, square, rest = z.constant(1), z, abs(w.re)
    for _ in range(_LARGEST_WHOLE_EXPONENT.bit_length()):
        half = np.floor(0.5 * rest)
        product = choose(rest > 2 * half, multiply(product, square), product)
        square, rest = multiply(square, square), half
    whole = choose(w.re < 0, divide(z.constant(1), product), product)
    of_zero = choose(w.re > 0, z.constant(0), z.constant(np.nan, np.nan))
    return choose(z.is_zero & ~w.is_zero, of_zero, choose(is_whole, whole, exp(multiply(w, log(z)))))


def _precedes(compare: np.ufunc) -> Callable[[Pair, Pair], Staged]:
    """Complex numbers are ordered by their real parts first, and a NaN is not ordered."""
    return lambda z, w: where(z.re == w.re, compare(z.im, w.im), z.re < w.re) & ~(z.is_nan | w.is_nan)


less, less_equal = _precedes(np.less), _precedes(np.less_equal)

_OF_UFUNCS: dict[np.ufunc, Callable[..., Any]] = {
    np.add: lambda z, w: Pair(z.re + w.re, z.im + w.im),
    np.subtract: lambda z, w: Pair(z.re - w.re, z.im - w.im),
    np.negative: lambda z: z.map(np.negative),
    np.conjugate: lambda z: Pair(z.re, -z.im),
    np.rint: lambda z: z.map(np.rint),
    np.multiply: multiply,
    np.divide: divide,
    np.power: power,
    np.absolute: absolute,
    np.sign: sign,
    np.sqrt: sqrt,
    np.exp: exp,
    np.exp2: lambda z: exp(z.map(lambda part: LN2 * part)),
    np.expm1: expm1,
    np.log: log,
    np.log2: lambda z: log(z).map(lambda part: part / LN2),
    np.log10: lambda z: log(z).map(lambda part: part / LN10),
    np.log1p: lambda z: log(Pair(1 + z.re, z.im)),
    np.sin: _mirrored(sinh),
    np.cos: lambda z: cosh(Pair(-z.im, z.re)),
    np.tan: _mirrored(tanh),
    np.sinh: sinh,
    np.cosh: cosh,
    np.tanh: tanh,
    np.arcsin: arcsin,
    np.arccos: arccos,
    np.arctan: _mirrored(arctanh),
    np.arcsinh: _mirrored(arcsin),
    np.arccosh: arccosh,
    np.arctanh: arctanh,
    np.equal: lambda z, w: (z.re == w.re) & (z.im == w.im),
    np.not_equal: lambda z, w: (z.re != w.re) | (z.im != w.im),
    np.less: less,
    np.less_equal: less_equal,
    np.greater: lambda z, w: less(w, z),
    np.greater_equal: lambda z, w: less_equal(w, z),
    np.maximum: lambda z, w: choose(z.is_nan | less_equal(w, z), z, w),
    np.minimum: lambda z, w: choose(z.is_nan | less_equal(z, w), z, w),
}

# By primitive. Each takes a `Pair` for a complex operand, and gives one for a complex result.
FORMULAS: dict[Any, Callable[..., Any]] = {
    **{UFUNCS[ufunc]: formula for ufunc, formula in _OF_UFUNCS.items()},
    elementwise.scale: scale,
    elementwise.where: choose,
    complexes.imag: lambda z: z.im,
    complexes.make_complex: Pair,
}
