"""Products of powers and logarithms, whose derivatives of every order are exact where the logarithm is infinite."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from plaingrad.primitives.elementwise import scale, total, where
from plaingrad.primitives.special.family import Formula, with_derivatives
from plaingrad.primitives.special.polynomials import horner
from plaingrad.primitives.ufuncs import is_root_of_zero
from plaingrad.staging.loci import Kind, Locus, ends
from plaingrad.staging.registry import register
from plaingrad.staging.staged import Staged, Tangent

# Up to this relative gap, so many terms of the series of artanh give a deviance to double precision.
SERIES_END, SERIES_TERMS = 0.2, 12


@register
@dataclass(frozen=True)
class PowerDerivative(Formula):
    """A partial derivative of `x**y`, of these orders. At x = 0 it is its limit from above."""

    name, inputs = "power_derivative", ("x", "y")
    in_base: int
    in_exponent: int

    @property
    def loci(self) -> tuple[Locus, ...]:  # type: ignore[override]
        def is_steep(order: int, x: Staged, y: Staged, _: Staged) -> Staged:
            if self.in_exponent:
                return (x == 0) & (y <= order + self.in_base)
            return is_root_of_zero(order + self.in_base, x, y, None)

        return (Locus(Kind.END, test=is_steep),)

    def formula(self, x: Staged, y: Staged) -> Staged:
        # It is a power of x, times a polynomial in log x.
        terms: list[Staged | int] = [*[0] * self.in_exponent, 1]
        for step in range(self.in_base):
            terms = [(y - step) * c + k * higher for k, (c, higher) in enumerate(zip(terms, [*terms[1:], 0]), 1)]
        polynomial = terms[-1]
        for term in reversed(terms[:-1]):
            polynomial = scale(polynomial, np.log(x)) + term
        return scale(polynomial, x ** (y - self.in_base))

    def jvp(self, primals: Sequence[Staged], out: Staged, tangents: Sequence[Staged]) -> Tangent:
        orders = (self.in_base + 1, self.in_exponent), (self.in_base, self.in_exponent + 1)
        return total([scale(t, PowerDerivative(*pair)(*primals)) for t, pair in zip(tangents, orders) if t is not None])


power, power_times_log = PowerDerivative(0, 0), PowerDerivative(0, 1)


_ZEROS = (*ends(0), *ends(0, operand=1))


def share(x: Staged, y: Staged) -> Staged:
    """x / y, which is 0 if both are: the derivative in y of x log y."""
    return x / where((x == 0) & (y == 0), 1, y)


@with_derivatives(x=lambda x, y, _: 1 / x, y=lambda x, y, _: -1 / y, loci=_ZEROS)
def log_ratio(x: Staged, y: Staged) -> Staged:
    # The logarithm of a ratio near 1 is inaccurate, and the ratio of distant numbers may overflow.
    return where((x < 2 * y) & (y < 2 * x), np.log1p((x - y) / y), np.log(x) - np.log(y))


@with_derivatives(x=lambda x, y, _: log_ratio(x, y) + 1, y=lambda x, y, _: -share(x, y), loci=_ZEROS)
def times_log_ratio(x: Staged, y: Staged) -> Staged:
    return scale(x, log_ratio(x, y))


@with_derivatives(x=lambda x, y, _: log_ratio(x, y), y=lambda x, y, _: 1 - share(x, y), loci=_ZEROS)
def divergence(x: Staged, y: Staged) -> Staged:
    """x log(x / y) - x + y."""
    return where(x == 0, y, x * np.log(x / y) - x + y)


def deviance(x: Staged | int, y: Staged, gap: Staged) -> Staged:
    """The `divergence` of positive numbers, with all its digits where they are close. `gap` is x - y."""
    v = gap / (x + y)
    series = gap * v + 2 * x * v * v * v * horner(v * v, [1 / (2 * k + 3) for k in range(SERIES_TERMS)])
    return where(abs(v) < SERIES_END, series, x * np.log(x / y) - gap)
