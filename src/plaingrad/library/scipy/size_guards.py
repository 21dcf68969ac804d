"""Guards that fall back to Python for the sizes that SciPy treats specially, such as those of empty arrays."""

from __future__ import annotations

from plaingrad.library.support import sizes
from plaingrad.library.support.operands import with_elements
from plaingrad.staging import hooks
from plaingrad.staging.errors import Unsupported
from plaingrad.staging.staged import ArrayLike, Int, Staged, size_of


def presume_above(size: Int, bound: int, reason: str) -> None:
    """Fall back unless the size exceeds the bound. If the arguments decide it, a guard repeats this test."""
    clipped = size_of(sizes.larger(sizes.smaller(size, bound + 1), bound))
    if not hooks.are_equal(clipped, bound + 1) and hooks.are_equal(clipped, bound):
        raise Unsupported(reason)


def filled(x: ArrayLike) -> Staged:
    """`x`, staged, which has axes and elements."""
    x = with_elements(x)
    presume_above(x.size, 0, "this function is compiled for an array that has elements")
    return x
