"""Polynomials of staged values."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import cast

from plaingrad.staging.staged import Staged


def horner(x: Staged, coefficients: Sequence[Staged | float]) -> Staged:
    """The polynomial with these coefficients, constant term first."""
    total = coefficients[-1]
    for coefficient in reversed(coefficients[:-1]):
        total = total * x + coefficient
    return cast(Staged, total)  # It is a number only if the polynomial is a constant.


def divided_difference(x: Staged, y: Staged, coefficients: Sequence[float]) -> Staged:
    """(P(x) - P(y)) / (x - y), without the subtractions."""
    at_x = total = cast(Staged, coefficients[-1])
    for coefficient in reversed(coefficients[1:-1]):
        at_x = at_x * x + coefficient
        total = total * y + at_x
    return total


@dataclass(frozen=True)
class Fit:
    """A function between `low` and `high`, as a polynomial in the position that is -1 and 1 at those ends."""

    low: float
    high: float
    coefficients: tuple[float, ...]

    def __call__(self, x: Staged) -> Staged:
        t = (x - (self.low + self.high) / 2) * (2 / (self.high - self.low))
        # Two chains of half the length halve the latency.
        square = t * t
        return horner(square, self.coefficients[::2]) + t * horner(square, self.coefficients[1::2])
