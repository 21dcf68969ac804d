"""NumPy's elementwise functions, one declaration each: the ufunc and its derivatives."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from plaingrad.primitives.complexes import conjugate, imag, make_complex, real
from plaingrad.primitives.elementwise import Cast, Elementwise, Surrogate, Ufunc, declare, instance, scale, where
from plaingrad.primitives.shapes import or_zeros
from plaingrad.staging.loci import Kind, Locus, poles, tie
from plaingrad.staging.staged import Staged, Tangent, Tangents

LN2, LN10 = math.log(2), math.log(10)


def _share(wins: Staged, x: Staged, y: Staged) -> Staged:
    """The derivative of an extremum: tied operands get half each."""
    return where(x == y, 0.5, Cast(x.dtype)(wins))


def _derivative_in_base(x: Staged, y: Staged, _: Staged) -> Staged:
    return scale(y, x ** (y - 1))


def _derivative_in_exponent(x: Staged, _: Staged, power: Staged) -> Staged:
    return scale(power, np.log(x))


def is_root_of_zero(order: int, x: Staged, y: Staged, _: Staged | None) -> Staged:
    """Whether one of the first derivatives of a power is infinite."""
    return (x == 0) & (real(y) < order) & ((real(y) < 0) | (y != np.floor(real(y))))


def _cosine(leg: Staged, length: Staged) -> Staged:
    return leg / where(length == 0, 1, length)


def _over_square(x: Staged, y: Staged) -> Staged:
    """x / (x² + y²), with no square that may overflow or underflow."""
    larger = np.maximum(abs(x), abs(y))
    u, v = x / larger, y / larger
    return u / (u * u + v * v) / larger


class SechSquared(Elementwise):
    """The value of the derivative of `tanh`, which a backend can compute beside it."""

    name = "sech_squared"

    def compute(self, x: Any) -> Any:
        decay = np.exp(-2 * abs(x))
        return 4 * decay / (1 + decay) ** 2


def _tanh_derivative(x: Staged, y: Staged) -> Staged:
    """1 - y², in a form that keeps its digits where y rounds to 1. The plain form has the cheaper derivatives."""
    if x.dtype.kind != "c":
        return Surrogate()(SechSquared()(x), 1 - y * y)
    x, size = where(real(x) < 0, -x, x), where(real(x) < 0, -y, y)
    return Surrogate()(np.exp(-2 * x) * ((1 + size) * (1 + size)), 1 - y * y)


def _leg(x: Staged, angle: Staged, side: np.ufunc) -> Staged:
    """The square root of 1 - x², which is `side(angle)`. Only that form is on the right side of a branch cut."""
    return side(angle) if x.dtype.kind == "c" else np.sqrt((1 - x) * (1 + x))


class Absolute(Ufunc):
    """Of complex numbers it is not holomorphic, and so has no derivative."""

    ufunc = np.absolute
    loci = (Locus(Kind.KINK),)

    def jvp(self, primals: Sequence[Staged], out: Staged, tangents: Tangents) -> Tangent:
        (x,), t = primals, or_zeros(tangents[0], primals[0])
        return real(scale(t, conjugate(np.sign(x)))) if x.dtype.kind == "c" else scale(t, np.sign(x))


class Sign(Ufunc):
    """Of a complex number, it turns as that number's argument does."""

    ufunc = np.sign
    loci = (Locus(Kind.JUMP),)
    is_flat_on_reals = True

    def jvp(self, primals: Sequence[Staged], out: Staged, tangents: Tangents) -> Tangent:
        (x,), t = primals, or_zeros(tangents[0], primals[0])
        return scale(make_complex(0, imag(scale(t, 1 / x))), out) if x.dtype.kind == "c" else None


_ORIGIN = (Locus(Kind.POLE, None, test=lambda order, x, y, _: (x == 0) & (y == 0)),)

exp = declare(np.exp, lambda x, y: y)
exp2 = declare(np.exp2, lambda x, y: LN2 * y)
expm1 = declare(np.expm1, lambda x, y: np.exp(x))
log = declare(np.log, lambda x, y: 1 / x, loci=poles(0))
log2 = declare(np.log2, lambda x, y: (1 / LN2) / x, loci=poles(0))
log10 = declare(np.log10, lambda x, y: (1 / LN10) / x, loci=poles(0))
log1p = declare(np.log1p, lambda x, y: 1 / (1 + x), loci=poles(-1))
sqrt = declare(np.sqrt, lambda x, y: 0.5 / y, loci=poles(0))
cbrt = declare(np.cbrt, lambda x, y: (1 / 3) / (y * y), loci=poles(0))
power = declare(np.power, _derivative_in_base, _derivative_in_exponent, loci=(Locus(Kind.POLE, test=is_root_of_zero),))

sin = declare(np.sin, lambda x, y: np.cos(x))
cos = declare(np.cos, lambda x, y: -np.sin(x))
tan = declare(np.tan, lambda x, y: 1 + y * y)
arcsin = declare(np.arcsin, lambda x, y: 1 / _leg(x, y, np.cos), loci=poles(1, -1))
arccos = declare(np.arccos, lambda x, y: -1 / _leg(x, y, np.sin), loci=poles(1, -1))
arctan = declare(np.arctan, lambda x, y: 1 / (1 + x * x), loci=poles(1j, -1j))
arctan2 = declare(np.arctan2, lambda y, x, _: _over_square(x, y), lambda y, x, _: -_over_square(y, x), loci=_ORIGIN)
hypot = declare(np.hypot, lambda x, y, r: _cosine(x, r), lambda x, y, r: _cosine(y, r), loci=_ORIGIN)

sinh = declare(np.sinh, lambda x, y: np.cosh(x))
cosh = declare(np.cosh, lambda x, y: np.sinh(x))
tanh = declare(np.tanh, _tanh_derivative)
arcsinh = declare(np.arcsinh, lambda x, y: 1 / np.cosh(y), loci=poles(1j, -1j))
arccosh = declare(np.arccosh, lambda x, y: 1 / np.sinh(y), loci=poles(1, -1))
arctanh = declare(np.arctanh, lambda x, y: 1 / ((1 - x) * (1 + x)), loci=poles(1, -1))

absolute = instance(Absolute)
copysign = declare(
    np.copysign, lambda x, y, z: np.sign(x) * np.sign(z), None, loci=(*Absolute.loci, Locus(Kind.JUMP, operand=1))
)
maximum = declare(
    np.maximum, lambda x, y, _: _share(x > y, x, y), lambda x, y, _: _share(y > x, x, y), loci=tie(Kind.KINK)
)
minimum = declare(
    np.minimum, lambda x, y, _: _share(x < y, x, y), lambda x, y, _: _share(y < x, x, y), loci=maximum.loci
)
remainder = declare(np.remainder, lambda x, y, _: 1, lambda x, y, _: -np.floor_divide(x, y))
fmod = declare(np.fmod, lambda x, y, _: 1, lambda x, y, rest: np.rint((rest - x) / y))
nextafter = declare(np.nextafter, lambda x, y, _: 1, None)

floor_divide = declare(np.floor_divide)
floor, ceil, trunc, rint = declare(np.floor), declare(np.ceil), declare(np.trunc), declare(np.rint)
sign, signbit = instance(Sign), declare(np.signbit, loci=(Locus(Kind.INEQUALITY),))
left_shift, right_shift = declare(np.left_shift), declare(np.right_shift)


def _add_exponentials(x: Staged, y: Staged, log_base: float) -> Staged:
    # Equal infinities have no difference.
    gap = where(x == y, 0, np.abs(x - y))
    return np.maximum(x, y) + np.log1p(np.exp(-log_base * gap)) / log_base


def _portion(x: Staged, y: Staged) -> Staged:
    """exp(x) / (exp(x) + exp(y))."""
    return 1 / (1 + np.exp(y - x))


logaddexp = declare(
    np.logaddexp,
    lambda x, y, _: _portion(x, y),
    lambda x, y, _: _portion(y, x),
    expand=lambda x, y: _add_exponentials(x, y, 1.0),
)
logaddexp2 = declare(
    np.logaddexp2,
    lambda x, y, _: _portion(LN2 * x, LN2 * y),
    lambda x, y, _: _portion(LN2 * y, LN2 * x),
    expand=lambda x, y: _add_exponentials(x, y, LN2),
)
