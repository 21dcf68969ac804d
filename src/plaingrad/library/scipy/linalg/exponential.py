"""The matrix exponential, by scaling and squaring around a Padé approximant."""

from __future__ import annotations

import math

import numpy as np

from plaingrad.ir import INDEX
from plaingrad.primitives.control import for_loop
from plaingrad.primitives.elementwise import where
from plaingrad.primitives.linalg.elimination import solve
from plaingrad.primitives.linalg.matrices import as_factor, identity_like
from plaingrad.primitives.promotion import convert
from plaingrad.primitives.shapes import StopGradient
from plaingrad.primitives.staged import Value

DEGREE = 13
# The numerator of the approximant. The denominator is the same polynomial of -a.
TERMS = [math.comb(DEGREE, k) / math.perm(2 * DEGREE, k) for k in range(DEGREE + 1)]
# Up to this norm, the first term of the approximant's error, and of its derivative's, is below the unit roundoff.
LARGEST_NORM = 4


def _norm(a: Value) -> Value:
    return np.max(np.sum(abs(StopGradient()(a)), -2), -1, initial=0)


def exponential(a: Value) -> Value:
    """The exponential of each square matrix of a stack."""
    a2 = a @ a
    a4 = a2 @ a2
    a6 = a4 @ a2
    # The error is a series in the square, whose powers are far smaller than the norm's if `a` is far from normal.
    # Squaring more often than they call for would lose digits.
    size = np.maximum(_norm(a4) ** (1 / 4), _norm(a6) ** (1 / 6))
    size = where(np.isfinite(size), size, _norm(a))
    halvings = where(np.isfinite(size), np.maximum(np.ceil(np.log2(size / LARGEST_NORM)), 0), 0)
    scaled = a * as_factor(np.exp2(-halvings))
    counts = as_factor(convert(halvings, INDEX))

    def square(trip: Value, power: Value) -> list[Value]:
        return [power @ power if a.ndim == 2 else where(trip < counts, power @ power, power)]

    return for_loop(np.max(counts, initial=0), square, [_approximant(scaled)], [a.type])[0]


def _approximant(a: Value) -> Value:
    a2 = a @ a
    a4 = a2 @ a2
    a6 = a4 @ a2

    def in_squares(c: list[float]) -> Value:
        return a6 @ (c[6] * a6 + c[5] * a4 + c[4] * a2) + c[3] * a6 + c[2] * a4 + c[1] * a2 + c[0] * identity_like(a)

    even, odd = in_squares(TERMS[::2]), a @ in_squares(TERMS[1::2])
    return solve(even - odd, even + odd)
