"""Least squares: `pinv` and `lstsq`."""

from __future__ import annotations

import numpy as np
from numpy.linalg import LinAlgError

from plaingrad.ir import FLOAT
from plaingrad.library.numpy.linalg.decompositions import rounding_level
from plaingrad.library.numpy.linalg.operands import common, matrices, require_numbers, squares
from plaingrad.library.support import sizes
from plaingrad.library.support.arguments import ABSENT
from plaingrad.library.support.results import agreed_size, fresh
from plaingrad.primitives.complexes import conjugated, part_dtype, real_part
from plaingrad.primitives.control import cond
from plaingrad.primitives.elementwise import where
from plaingrad.primitives.linalg import matrices as parts
from plaingrad.primitives.linalg.fitting import least_squares, pseudo_inverse, truncated_inverse
from plaingrad.primitives.linalg.orthogonal import svd
from plaingrad.primitives.promotion import convert
from plaingrad.primitives.reductions import everywhere
from plaingrad.primitives.shapes import StopGradient, broadcast, reshape
from plaingrad.staging.hooks import implements
from plaingrad.staging.staged import ArrayLike, Real, Staged


def _truncation(values: Staged, rcond: Real) -> tuple[Staged, Staged]:
    """The cutoff for the singular values, and whether the derivatives at a constant rank are those of the truncation.

    They are if what it drops is far below what it keeps.
    """
    values = StopGradient()(values)
    largest = np.max(values, -1, initial=0)
    cutoff = StopGradient()(broadcast(convert(largest * rcond, values.dtype), largest.shape))
    kept = values > parts.as_column(cutoff)
    dropped = np.max(where(kept, 0, values), -1, initial=0)
    least = np.min(where(kept, values, np.inf), -1, initial=np.inf)
    return cutoff, everywhere(dropped <= np.sqrt(np.finfo(values.dtype).eps) * least)


@implements(np.linalg.pinv)
def pinv(a: ArrayLike, rcond: Real | None = None, hermitian: bool = False, *, rtol: Real | None = ABSENT) -> Staged:
    a = parts.hermitian(squares(a)) if hermitian else require_numbers(matrices(a))
    if rcond is None:
        rcond = 1e-15 if rtol is ABSENT else rounding_level(a) if rtol is None else rtol
    elif rtol is not ABSENT:
        raise ValueError("`rtol` and `rcond` can't be both set.")
    cutoff, is_clean = _truncation(svd(StopGradient()(a))[1], rcond)
    return fresh(cond(is_clean, lambda: [pseudo_inverse(a, cutoff)], lambda: [truncated_inverse(a, cutoff)])[0])


@implements(np.linalg.lstsq)
def lstsq(a: ArrayLike, b: ArrayLike, rcond: Real | None = None) -> tuple[Staged, Staged, Staged, Staged]:
    a, b = common(a, b)
    if a.ndim != 2 or b.ndim not in (1, 2):
        raise LinAlgError(f"{b.ndim if a.ndim == 2 else a.ndim}-dimensional array given. Array must be two-dimensional")
    rows, unknowns = agreed_size(a.shape[0], b.shape[0], LinAlgError, "Incompatible dimensions"), a.shape[1]
    # NumPy works in double precision whatever it is given.
    double = np.result_type(a.dtype, FLOAT)
    design = convert(reshape(a, (rows, unknowns)), double)
    targets = convert(reshape(b, (rows, *(b.shape[1:] or [1]))), double)
    if rcond is None:
        rcond = rounding_level(design)
    # LAPACK takes a ratio outside (0, 1) to mean the unit roundoff.
    ratio = convert(where((rcond > 0) & (rcond < 1), rcond, np.finfo(FLOAT).epsneg), FLOAT)
    solution, values = least_squares(design, targets, ratio)
    cutoff, is_clean = _truncation(values, ratio)
    (x,) = cond(is_clean, lambda: [solution], lambda: [truncated_inverse(design, cutoff) @ targets])
    rank = np.count_nonzero(values > cutoff, -1)
    misfit = targets - design @ x
    residuals = np.sum(real_part(misfit * conjugated(misfit)), 0)
    count = sizes.normal(where((rank == unknowns) & (rows > unknowns), targets.shape[1], 0))
    real = part_dtype(a.dtype)
    return (
        fresh(convert(reshape(x, (unknowns, *b.shape[1:])), a.dtype)),
        fresh(convert(residuals[:count], real)),
        convert(rank, np.dtype(np.int32)),
        fresh(convert(values, real)),
    )
