"""Polynomials of staged values."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from plaingrad.staging.staged import Value


def horner(x: Value, coefficients: Sequence[float]) -> Value:
    """The polynomial with these coefficients, constant term first."""
    total: Value = coefficients[-1]
    for coefficient in reversed(coefficients[:-1]):
        total = total * x + coefficient
    return total


def divided_difference(x: Value, y: Value, coefficients: Sequence[float]) -> Value:
    """(P(x) - P(y)) / (x - y), without the subtractions."""
    at_x: Value = coefficients[-1]
    total = at_x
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

    def __call__(self, x: Value) -> Value:
        t = (x - (self.low + self.high) / 2) * (2 / (self.high - self.low))
        # Two chains of half the length halve the latency.
        square = t * t
        return horner(square, self.coefficients[::2]) + t * horner(square, self.coefficients[1::2])
