"""The matrix exponential, by scaling and squaring around a Padé approximant."""

from __future__ import annotations

import math

import numpy as np

from plaingrad.ir import INDEX
from plaingrad.library.support.axes import offsets
from plaingrad.primitives.control import cond, for_loop
from plaingrad.primitives.elementwise import where
from plaingrad.primitives.linalg.elimination import solve
from plaingrad.primitives.linalg.matrices import as_factor, diagonal, identity_like
from plaingrad.primitives.promotion import convert
from plaingrad.primitives.surrogates import held, surrogate
from plaingrad.staging.staged import Int, Staged

DEGREE = 13
# The numerator of the approximant. The denominator is the same polynomial of -a.
TERMS = [math.comb(DEGREE, k) / math.perm(2 * DEGREE, k) for k in range(DEGREE + 1)]
# Up to this norm, the first term of the approximant's error, and of its derivative's, is below the unit roundoff.
LARGEST_NORM = 4


def _norm(a: Staged) -> Staged:
    return np.max(np.sum(abs(held(a)), -2), -1, initial=0)


def exponential(a: Staged) -> Staged:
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

    is_nonzero, gap = held(a) != 0, offsets(a.shape[-1], a.shape[-1])
    lacks_lower, lacks_upper = (~np.any(is_nonzero & side, (-2, -1), keepdims=True) for side in (gap < 0, gap > 0))
    is_known = (lacks_lower & (gap <= 0)) | (lacks_upper & (gap >= 0))

    def restored(power: Staged, done: Int) -> Staged:
        """A triangular matrix keeps its zeros, and its diagonal is known. Squaring would lose the slow rates."""

        def restore() -> list[Staged]:
            rates = diagonal(held(a))[..., None] * np.exp2(convert(done - counts, halvings.dtype))
            return [surrogate(where(is_known, where(gap == 0, np.exp(rates), 0), power), power)]

        return cond(np.any(lacks_lower | lacks_upper), restore, lambda: [power])[0]

    def square(iteration: Staged, power: Staged) -> list[Staged]:
        squared = restored(power @ power, iteration + 1)
        return [squared if a.ndim == 2 else where(iteration < counts, squared, power)]

    return for_loop(np.max(counts, initial=0), square, [restored(_approximant(scaled), 0)], [a.type])[0]


def _approximant(a: Staged) -> Staged:
    a2 = a @ a
    a4 = a2 @ a2
    a6 = a4 @ a2

    def in_squares(c: list[float]) -> Staged:
        return a6 @ (c[6] * a6 + c[5] * a4 + c[4] * a2) + c[3] * a6 + c[2] * a4 + c[1] * a2 + c[0] * identity_like(a)

    even, odd = in_squares(TERMS[::2]), a @ in_squares(TERMS[1::2])
    return solve(even - odd, even + odd)
