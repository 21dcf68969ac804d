"""Bessel functions. A derivative is a sum over the neighbouring orders, so it has no false pole at 0."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from plaingrad.ir import Const, Node, Var, cursor
from plaingrad.primitives.elementwise import Add, scale, where
from plaingrad.primitives.special import coefficients as fits
from plaingrad.primitives.special.family import Special, in_double
from plaingrad.primitives.special.polynomials import horner
from plaingrad.primitives.ufuncs import is_root_of_zero
from plaingrad.staging.errors import DifferentiationError
from plaingrad.staging.loci import Kind, Locus
from plaingrad.staging.registry import register
from plaingrad.staging.staged import Staged, Tangent, wrap

HIGHEST_INLINE_ORDER = 2  # That of the derivative of order 1.

# Where the fits in x² end, and those in 1/x begin.
WAVE_START, GROWTH_START, DECAY_START = 5, 8, 2
GROWTH_TERMS = 22  # Of the power series of I, up to `GROWTH_START`.


class Bessel(Special):
    """The smallest whole orders, if they are constants, are computed inline."""

    inputs = ("order", "x")
    loci = (Locus(Kind.END, operand=1, test=lambda order, n, x, y: np.isinf(y) | is_root_of_zero(order, x, abs(n), y)),)
    reflection: ClassVar[int]  # The function of order -n is this to the power n, times that of order n.

    def inline(self, order: int, x: Staged) -> Staged:
        raise NotImplementedError

    def derivative(self, order: Staged, x: Staged, out: Staged) -> Staged:
        raise NotImplementedError

    def expand(self, order: Staged, x: Staged) -> Staged:
        n = order.static() if isinstance(order.atom, Const) and not order.ndim else math.inf
        if abs(n) not in range(HIGHEST_INLINE_ORDER + 1):
            return self.with_rules(expand=None)(order, x)
        value = in_double(functools.partial(self.inline, int(abs(n))))(x)
        return -value if n < 0 and self.reflection ** int(-n) < 0 else value

    def jvp(self, primals: Sequence[Staged], out: Staged, tangents: Sequence[Staged]) -> Tangent:
        if tangents[0] is not None:
            problem = "the result depends on the order of a Bessel function, in which it has no compiled derivative"
            raise DifferentiationError(cursor.location.describe(problem, "Hold it constant with pg.stop_gradient."))
        return scale(tangents[1], self.derivative(primals[0], primals[1], out))


def shifted(order: Staged, step: int) -> Staged:
    """The order plus a step. Steps add up, so that K derivatives meet O(K) distinct orders, not 2 to the K."""
    match order.atom:
        case Var(node=Node(primitive=Add(), inputs=[base, Const(value=earlier)])) if (
            not earlier.ndim and earlier % 1 == 0
        ):
            order, step = wrap(base), step + int(earlier)
    return order + step if step else order


def _wave(order: int, x: Staged) -> tuple[Staged, Staged]:
    """J and Y, from `WAVE_START` on."""
    step = 1 / x
    if order == 2:
        (j0, y0), (j1, y1) = _wave(0, x), _wave(1, x)
        return 2 * step * j1 - j0, 2 * step * y1 - y0
    p, q = ((fits.FAR_P0, fits.FAR_Q0), (fits.FAR_P1, fits.FAR_Q1))[order]
    size, lag = p(step * step), step * q(step * step)
    # These are √2 times the cosine and sine of the phase. Subtracting π/4 from a large x would round it.
    plus, minus = np.sin(x) + np.cos(x), np.sin(x) - np.cos(x)
    cosine, sine = (minus, -plus) if order else (plus, minus)
    amplitude = np.sqrt(step / math.pi)
    return amplitude * (size * cosine - lag * sine), amplitude * (size * sine + lag * cosine)


def _near_j(order: int, x: Staged) -> Staged:
    fit = (fits.NEAR_J0, fits.NEAR_J1, fits.NEAR_J2)[order]
    return (0.5 * x) ** order / math.factorial(order) * (1 + x * x * fit(x * x))


def _with_parity(order: int, x: Staged, of_magnitude: Staged) -> Staged:
    return where(x < 0, -of_magnitude, of_magnitude) if order % 2 else of_magnitude


class Oscillating(Bessel):
    reflection = -1

    def derivative(self, order: Staged, x: Staged, out: Staged) -> Staged:
        return 0.5 * (self(shifted(order, -1), x) - self(shifted(order, 1), x))


@register
class BesselJ(Oscillating):
    name = "jv"

    def inline(self, order: int, x: Staged) -> Staged:
        return where(abs(x) < WAVE_START, _near_j(order, x), _with_parity(order, x, _wave(order, abs(x))[0]))


@register
class BesselY(Oscillating):
    name = "yv"

    def inline(self, order: int, x: Staged) -> Staged:
        if order == 2:
            return where(x == 0, -np.inf, 2 / x * self.inline(1, x) - self.inline(0, x))
        singular = scale(np.log(x), _near_j(order, x))
        near = singular + (x * fits.NEAR_Y1(x * x) - 1 / abs(x) if order else fits.NEAR_Y0(x * x))
        return where(x < WAVE_START, 2 / math.pi * near, _wave(order, x)[1])


def _near_i(order: int, x: Staged) -> Staged:
    terms = [1 / (math.factorial(k) * math.factorial(k + order)) for k in range(GROWTH_TERMS)]
    return (0.5 * x) ** order * horner(0.25 * x * x, terms)


def _far_i(order: int, x: Staged) -> Staged:
    """I exp(-|x|), from `GROWTH_START` on."""
    step = 1 / abs(x)
    if order == 2:
        return _far_i(0, x) - 2 / x * _far_i(1, x)
    return _with_parity(order, x, np.sqrt(step) * (fits.FAR_I0, fits.FAR_I1)[order](step))


@register
class BesselI(Bessel):
    name = "iv"
    reflection = 1

    def inline(self, order: int, x: Staged) -> Staged:
        # exp(|x|) overflows before the result does.
        root = np.exp(0.5 * abs(x))
        return where(abs(x) < GROWTH_START, _near_i(order, x), root * _far_i(order, x) * root)

    def derivative(self, order: Staged, x: Staged, out: Staged) -> Staged:
        return 0.5 * (self(shifted(order, -1), x) + self(shifted(order, 1), x))


@register
class ScaledBesselI(BesselI):
    name = "ive"

    def inline(self, order: int, x: Staged) -> Staged:
        return where(abs(x) < GROWTH_START, np.exp(-abs(x)) * _near_i(order, x), _far_i(order, x))

    def derivative(self, order: Staged, x: Staged, out: Staged) -> Staged:
        return super().derivative(order, x, out) - np.sign(x) * out


@register
class ScaledBesselK(Bessel):
    name = "kve"
    reflection = 1

    def inline(self, order: int, x: Staged) -> Staged:
        if order == 2:
            return self.inline(0, x) + 2 / abs(x) * self.inline(1, x)
        singular = scale(np.log(x) - math.log(2), _near_i(order, x))
        near = singular + 1 / abs(x) + x * fits.NEAR_K1(x * x) if order else fits.NEAR_K0(x * x) - singular
        return where(x < DECAY_START, np.exp(x) * near, np.sqrt(1 / x) * (fits.FAR_K0, fits.FAR_K1)[order](1 / x))

    def derivative(self, order: Staged, x: Staged, out: Staged) -> Staged:
        return out - 0.5 * (self(shifted(order, -1), x) + self(shifted(order, 1), x))


@register
class BesselK(ScaledBesselK):
    name = "kv"

    def inline(self, order: int, x: Staged) -> Staged:
        return ScaledBesselK().inline(order, x) * np.exp(-x)

    def derivative(self, order: Staged, x: Staged, out: Staged) -> Staged:
        return -0.5 * (self(shifted(order, -1), x) + self(shifted(order, 1), x))


jv, yv, iv, ive, kv, kve = BesselJ(), BesselY(), BesselI(), ScaledBesselI(), BesselK(), ScaledBesselK()
