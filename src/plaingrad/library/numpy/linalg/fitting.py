"""Least squares: `pinv`, `lstsq` and `polyfit`."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np
from numpy.linalg import LinAlgError

from plaingrad.ir import FLOAT
from plaingrad.library.numpy.linalg.decompositions import rounding_level
from plaingrad.library.numpy.linalg.operands import common, matrices, require_numbers, squares
from plaingrad.library.numpy.linalg.systems import inv
from plaingrad.library.support import sizes
from plaingrad.library.support.arguments import ABSENT, inexact, only
from plaingrad.library.support.results import agreed_size, fresh
from plaingrad.primitives.checks import require
from plaingrad.primitives.control import cond
from plaingrad.primitives.elementwise import where
from plaingrad.primitives.linalg import matrices as parts
from plaingrad.primitives.linalg.fitting import least_squares, pseudo_inverse, truncated_inverse
from plaingrad.primitives.linalg.orthogonal import svd
from plaingrad.primitives.promotion import convert
from plaingrad.primitives.reductions import everywhere
from plaingrad.primitives.shapes import StopGradient, broadcast, reshape
from plaingrad.staging.hooks import implements
from plaingrad.staging.staged import Value


def _truncation(values: Value, rcond: Value) -> tuple[Value, Value]:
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
def pinv(a: Value, rcond: Value = None, hermitian: bool = False, *, rtol: Value = ABSENT) -> Value:
    a = parts.hermitian(squares(a)) if hermitian else require_numbers(matrices(a))
    if rcond is None:
        rcond = 1e-15 if rtol is ABSENT else rounding_level(a) if rtol is None else rtol
    elif rtol is not ABSENT:
        raise ValueError("`rtol` and `rcond` can't be both set.")
    cutoff, is_clean = _truncation(svd(StopGradient()(a))[1], rcond)
    return fresh(cond(is_clean, lambda: [pseudo_inverse(a, cutoff)], lambda: [truncated_inverse(a, cutoff)])[0])


@implements(np.linalg.lstsq)
def lstsq(a: Value, b: Value, rcond: Value = None) -> tuple[Value, Value, Value, Value]:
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
    residuals = np.sum(parts.real_part(misfit * parts.conjugated(misfit)), 0)
    count = sizes.normal(where((rank == unknowns) & (rows > unknowns), targets.shape[1], 0))
    real = parts.real_dtype(a.dtype)
    return (
        fresh(convert(reshape(x, (unknowns, *b.shape[1:])), a.dtype)),
        fresh(convert(residuals[:count], real)),
        convert(rank, np.dtype(np.int32)),
        fresh(convert(values, real)),
    )


@implements(np.polyfit)
def polyfit(
    x: Value, y: Value, deg: Value, rcond: Value = None, full: bool = False, w: Value = None, cov: Any = False
) -> Value:
    only("cov", cov, False, True, "unscaled")
    x, y, terms = inexact(x), inexact(y), operator.index(deg) + 1
    if terms <= 0:
        raise ValueError("expected deg >= 0")
    if x.ndim != 1 or y.ndim not in (1, 2):
        raise TypeError("expected 1D vector for x, and 1D or 2D array for y")
    require(x.shape[0] != 0, TypeError, "expected non-empty vector for x")
    count = agreed_size(x.shape[0], y.shape[0], TypeError, "expected x and y to have same length")
    if rcond is None:
        rcond = count * np.finfo(x.dtype).eps
    design = np.vander(convert(x, np.result_type(x.dtype, FLOAT)), terms)
    along_rows = (slice(None), *[None] * (y.ndim - 1))
    if w is not None:
        w = inexact(w)
        if w.ndim != 1:
            raise TypeError("expected a 1-d array for weights")
        agreed_size(w.shape[0], count, TypeError, "expected w and y to have the same length")
        design, y = design * w[:, None], y * w[along_rows]
    # Columns of one length make the system far better conditioned.
    lengths = np.sqrt(np.sum(design * design, 0))
    design = design / lengths
    scaled, residuals, rank, values = lstsq(design, y, rcond)
    coefficients = scaled / lengths[along_rows]
    if full:
        return coefficients, residuals, rank, values, rcond
    if not cov:
        return coefficients
    covariance = (inv(design.T @ design) / np.outer(lengths, lengths))[(slice(None), *along_rows)]
    if cov != "unscaled":
        require(count > terms, ValueError, "the number of data points must exceed order to scale the covariance matrix")
        covariance = covariance * (residuals / (count - terms))
    return coefficients, covariance
