"""The gamma function, its logarithm, and the derivatives of that."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.polynomial import polynomial

from plaingrad.primitives.elementwise import scale, total, where
from plaingrad.primitives.special import family
from plaingrad.primitives.special.coefficients import BERNOULLI, DIGAMMA, DIGAMMA_ROOT, RECIPROCAL_GAMMA
from plaingrad.primitives.special.family import alternating, in_double, is_whole, sin_pi, with_derivatives
from plaingrad.primitives.special.polynomials import divided_difference, horner
from plaingrad.staging.registry import register
from plaingrad.staging.staged import Staged, Tangent

LOG_ROOT_TAU = 0.5 * math.log(2 * math.pi)

# From here on, the terms of Stirling's series for which we have Bernoulli's numbers give double precision.
STIRLING_START = 10
LAST_EXACT_GAMMA = 23  # Γ of a whole number up to this is a float64, which a product of its factors gives exactly.
HIGHEST_INLINE_ORDER = 4  # The formula grows with the order, and a Taylor series needs every order.


@register
@dataclass(frozen=True)
class Polygamma(family.Special):
    """The derivative of digamma of this order."""

    name = "polygamma"
    order: int

    def compute(self, *operands: Any) -> Any:
        import scipy.special

        (x,) = operands
        found = scipy.special.polygamma(self.order, x.astype(float)) if self.order else scipy.special.digamma(x)
        return found.astype(x.dtype, copy=False)

    def expand(self, x: Staged) -> Staged:
        if self.order > HIGHEST_INLINE_ORDER:
            return self.with_rules(expand=None)(x)
        return in_double(lambda x: _polygamma(self.order, x) if self.order else _digamma(x))(x)

    def jvp(self, primals: Sequence[Staged], out: Staged, tangents: Sequence[Staged]) -> Tangent:
        return scale(tangents[0], Polygamma(self.order + 1)(primals[0]))


@register
@dataclass(frozen=True)
class PolygammaDifference(family.Formula):
    """ψ(x + step) - ψ(x), for ψ of this order. It stays accurate however small the step is."""

    name, inputs = "polygamma_difference", ("x", "step")
    order: int

    def formula(self, x: Staged, step: Staged) -> Staged:
        plain = Polygamma(self.order)(x + step) - Polygamma(self.order)(x)
        if self.order > HIGHEST_INLINE_ORDER:
            return plain
        return where((abs(step) < 0.5 * x) & (x < np.inf), _polygamma_difference(self.order, x, step), plain)

    def jvp(self, primals: Sequence[Staged], out: Staged, tangents: Sequence[Staged]) -> Tangent:
        (x, step), order = primals, self.order + 1
        derivatives = PolygammaDifference(order)(x, step), Polygamma(order)(x + step)
        return total([scale(t, derivative) for t, derivative in zip(tangents, derivatives) if t is not None])


def _reflection(order: int, x: Staged) -> Staged:
    """The derivative of π cot(πx) of this order, which is a polynomial in that cotangent."""
    coefficients = np.array([0, math.pi])
    for _ in range(order):
        coefficients = polynomial.polymul(polynomial.polyder(coefficients), [-math.pi, 0, -math.pi])
    offset = x - np.rint(x)
    return horner(where(abs(offset) == 0.5, 0, 1 / np.tan(math.pi * offset)), coefficients.tolist())


def _digamma(x: Staged) -> Staged:
    positive = where(x < 0, 1 - x, x)
    far = positive + STIRLING_START
    square = 1 / (far * far)
    series = square * horner(square, _euler_maclaurin(0))
    shifted = np.log(far) - 0.5 / far - series - sum(1 / (positive + k) for k in range(STIRLING_START - 1, 0, -1))
    near_root = (positive - DIGAMMA_ROOT[0] - DIGAMMA_ROOT[1]) * DIGAMMA(positive)
    value = where((positive > DIGAMMA.low) & (positive < DIGAMMA.high), near_root, shifted - 1 / positive)
    return where(x < 0, where(is_whole(x), np.nan, value - _reflection(0, x)), value)


def _euler_maclaurin(order: int) -> list[float]:
    return [b * math.comb(2 * k + order - 1, order) / (2 * k) for k, b in enumerate(BERNOULLI, 1)]


def _polygamma(order: int, x: Staged) -> Staged:
    positive, shift, sign = where(x < 0, 1 - x, x), STIRLING_START + order, (-1) ** (order + 1)
    # Hurwitz's zeta function of order + 1: its first terms, and the rest by the formula of Euler and Maclaurin.
    step = 1 / (positive + shift)
    rest = step**order * (1 / order + step * (0.5 + step * horner(step * step, _euler_maclaurin(order))))
    zeta = sum(((1 / (positive + k)) ** (order + 1) for k in reversed(range(shift))), rest)
    value = sign * float(math.factorial(order)) * zeta
    reflected = -sign * value - _reflection(order, x)
    return where((x <= 0) & is_whole(x), sign * np.inf, where(x < 0, reflected, value))


def _polygamma_difference(order: int, x: Staged, step: Staged) -> Staged:
    """The sum of `_polygamma`, with each term replaced by its change."""

    def fall(shift: int, coefficients: Sequence[float]) -> Staged:
        u, v = 1 / (x + shift), 1 / (x + step + shift)
        return step * v * u * divided_difference(u, v, coefficients)

    shift = STIRLING_START + order
    rest = [*[0] * order, 1 / (order or 1), 0.5, *(c for term in _euler_maclaurin(order) for c in (term, 0))][:-1]
    change = sum((fall(k, [0] * (order + 1) + [1]) for k in reversed(range(shift))), fall(shift, rest))
    return (-1) ** order * float(math.factorial(order)) * change if order else change + np.log1p(step / (x + shift))


def stirling_remainder(x: Staged) -> Staged:
    """log Γ(x) - (x - 1/2) log x + x - log(2π) / 2, from `STIRLING_START` on."""
    step = 1 / x
    return step * horner(step * step, [b / (2 * k * (2 * k - 1)) for k, b in enumerate(BERNOULLI, 1)])


def _near_gamma(x: Staged) -> Staged:
    """By the recurrence, from within 1/2 of 1."""
    nearest = np.rint(x)
    offset, size = x - nearest, abs(x)
    rising = math.prod(where(abs(nearest) > k, size - k, 1) for k in range(1, LAST_EXACT_GAMMA))
    reciprocal = 1 + offset * RECIPROCAL_GAMMA(offset)
    falling = where(nearest == 0, x, size * rising * offset * alternating(nearest))
    return where(nearest > 0, rising, 1) / where(nearest > 0, reciprocal, reciprocal * falling)


def _far_gamma(x: Staged) -> Staged:
    """By Stirling's series and, for a negative x, the reflection formula."""
    size = np.clip(abs(x), LAST_EXACT_GAMMA, 200)  # Beyond, Γ has overflowed or vanished.
    # The power is taken as two factors, since it overflows before Γ does.
    root = size ** (0.5 * size - 0.25)
    rest = root * np.exp(-size) * (math.sqrt(2 * math.pi) * np.exp(stirling_remainder(size)))
    return where(x < 0, math.pi / (size * sin_pi(x) * rest) / root, rest * root)


def _gamma(x: Staged) -> Staged:
    return where((x < 0) & is_whole(x), np.nan, where(abs(x) <= LAST_EXACT_GAMMA, _near_gamma(x), _far_gamma(x)))


@with_derivatives(x=lambda x, step, _: PolygammaDifference(0)(x, step), step=lambda x, step, _: digamma(x + step))
def log_gamma_ratio(x: Staged, step: Staged) -> Staged:
    """log |Γ(x + step) / Γ(x)|, which stays accurate when x is far larger than the step."""
    large = (x >= STIRLING_START) & (x + step >= STIRLING_START) & (x + step < np.inf)
    start, stride = where(large, x, STIRLING_START), where(large, step, 0)
    end = start + stride
    leading = (start - 0.5) * np.log1p(stride / start) + stride * (np.log(end) - 1)
    plain = where((x == np.inf) & np.isfinite(step), scale(step, x), gammaln(x + step) - gammaln(x))
    return where(large, leading + (stirling_remainder(end) - stirling_remainder(start)), plain)


def log_beta(a: Staged, b: Staged) -> Staged:
    """log |Γ(a) Γ(b) / Γ(a + b)|."""
    smaller, larger = where(a < b, a, b), where(a < b, b, a)
    return gammaln(smaller) - log_gamma_ratio(larger, smaller)


digamma: Polygamma = Polygamma(0)
gamma = family.declare_special("gamma", expand=_gamma, x=lambda x, y: y * digamma(x), loci=family.INFINITE)
gammaln = family.declare_special("gammaln", x=lambda x, y: digamma(x), loci=family.INFINITE)
