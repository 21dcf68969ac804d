"""Kaiser's window and the Bessel function `np.i0`, whose derivatives lose digits when taken through their source."""

from __future__ import annotations

from collections.abc import Callable
from typing import cast

import numpy as np

from plaingrad.ir import INDEX
from plaingrad.library.support import sizes
from plaingrad.library.support.arguments import read_int
from plaingrad.library.support.axes import positions
from plaingrad.library.support.operands import as_array, as_real, inexact, strong
from plaingrad.primitives.checks import require
from plaingrad.primitives.control import cond
from plaingrad.primitives.elementwise import equal, where
from plaingrad.primitives.promotion import convert
from plaingrad.primitives.special.bessel import iv, ive
from plaingrad.primitives.surrogates import surrogate
from plaingrad.staging.errors import Unsupported
from plaingrad.staging.hooks import implements
from plaingrad.staging.staged import ArrayLike, Int, Real, Staged


def _window(taper: Callable[[Staged], Staged], M: Real) -> Staged:
    """`taper` at `M` places from -1 to 1. A single place is the middle, and a fraction of one adds a place."""
    gaps: Int
    if strong(M).dtype.kind == "f":
        length = as_real(M)
        whole = where(length < 0, 0, np.ceil(length))
        require(whole < 2.0**63, ValueError, "the length of a window must be finite")
        count, gaps = sizes.at_least_zero(convert(whole, INDEX)), length - 1
    else:
        count = sizes.at_least_zero(read_int(cast(Int, M)))
        gaps = sizes.plus(count, -1)
    return taper((2 * positions(count) - gaps) / where(equal(gaps, 0), 1, gaps))


@implements(np.i0)
def i0(x: ArrayLike) -> Staged:
    x = inexact(x)
    if x.dtype.kind == "c":
        raise TypeError("i0 not supported for complex values")
    # SciPy's kernel gives NaN next to zero and far past overflow, where the value no longer changes.
    size, least = abs(x), np.finfo(x.dtype).tiny * 2**20
    return as_array(iv(0, surrogate(where(size < least, 0, where((size > 1e3) & (size < np.inf), 1e3, x)), x)))


@implements(np.kaiser)
def kaiser(M: Real, beta: ArrayLike) -> Staged:
    beta = as_real(beta)
    if beta.ndim:
        raise Unsupported("kaiser is compiled for one beta")

    def taper(x: Staged) -> Staged:
        share = np.sqrt(1 - x * x)

        def scaled() -> list[Staged]:
            return [ive(0, beta * share) / ive(0, beta) * np.exp(abs(beta) * (share - 1))]

        # The plain quotient's derivatives underflow for a large `beta`, and the scaled one's cancel for a small one.
        return cond(abs(beta) < 30, lambda: [i0(beta * share) / i0(beta)], scaled)[0]

    return _window(taper, M)
