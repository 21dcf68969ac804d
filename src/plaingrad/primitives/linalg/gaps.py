"""The gaps between eigenvalues or singular values, by which the derivatives of their vectors divide."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from plaingrad.primitives.elementwise import where
from plaingrad.primitives.linalg.matrices import as_column, as_row, on_diagonal
from plaingrad.primitives.reductions import Max
from plaingrad.primitives.shapes import reshape
from plaingrad.staging.loci import Kind, Locus
from plaingrad.staging.staged import Staged

_ROUNDING = 16  # A gap of so many units in the last place of the largest value is rounding error.


def _largest(values: Staged) -> Staged:
    """The largest magnitude of each spectrum, as a matrix of one element."""
    return reshape(Max((values.ndim - 1,))(abs(values)), (*values.shape[:-1], 1, 1))


def is_rounding(gaps: Staged, values: Staged) -> Staged:
    return abs(gaps) <= np.multiply(_ROUNDING * np.finfo(values.dtype).eps, _largest(values))


def reciprocal(gaps: Staged, values: Staged) -> Staged:
    """1 / gaps, or 0 where one is rounding error.

    The vectors of equal values then do not turn among themselves, which is right for as long as they stay equal.
    """
    is_closed = is_rounding(gaps, values)
    return where(is_closed, 0, 1 / where(is_closed, 1, gaps))


def gaps_of(values: Staged) -> Staged:
    """The matrix of values[j] - values[i]."""
    return as_row(values) - as_column(values)


def repeats(
    spectrum: Callable[..., Staged], vectors: tuple[int, ...] | None, least_order: int = 1
) -> tuple[Locus, ...]:
    """Where the values that `spectrum` picks from the inputs and results are equal, and where they nearly are.

    A derivative of order k loses k times the digits that a gap lacks, and is watched before that is half of them.
    """

    def is_repeated(order: int, *operands: Staged) -> Staged:
        gaps = gaps_of(values := spectrum(*operands))
        return is_rounding(gaps, values) & ~on_diagonal(gaps)

    def is_close(order: int, *operands: Staged) -> Staged:
        gaps = gaps_of(values := spectrum(*operands))
        share: float = float(np.finfo(values.dtype).eps) ** (1 / (1 + min(max(order, least_order), 2)))
        return (abs(gaps) <= share * _largest(values)) & ~is_rounding(gaps, values)

    return Locus(Kind.POLE, None, 0, is_repeated, vectors), Locus(Kind.CLUSTER, None, 0, is_close, vectors)
