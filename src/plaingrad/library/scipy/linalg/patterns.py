"""The special matrices of `scipy.linalg`: Toeplitz, circulant, Hankel and block diagonal."""

from __future__ import annotations

import functools

import numpy as np
import scipy.linalg

from plaingrad.library.scipy.linalg.operands import one_matrix
from plaingrad.library.support.axes import offsets, positions
from plaingrad.library.support.operands import strong, with_elements
from plaingrad.library.support.results import fresh
from plaingrad.staging.errors import Unsupported
from plaingrad.staging.hooks import implements
from plaingrad.staging.staged import ArrayLike, Staged


def _vector(x: ArrayLike) -> Staged:
    x = with_elements(x)
    if x.ndim != 1:
        raise Unsupported("this matrix is compiled for one vector at a time")
    return x


@implements(scipy.linalg.toeplitz)
def toeplitz(c: ArrayLike, r: ArrayLike | None = None) -> Staged:
    column = _vector(c)
    row = column.conjugate() if r is None else _vector(r)
    return np.concatenate([column[::-1], row[1:]])[offsets(column.shape[0], row.shape[0]) + column.shape[0] - 1]


@implements(scipy.linalg.circulant)
def circulant(c: ArrayLike) -> Staged:
    column = _vector(c)
    return column[-offsets(column.shape[0], column.shape[0])]


@implements(scipy.linalg.hankel)
def hankel(c: ArrayLike, r: ArrayLike | None = None) -> Staged:
    column = _vector(c)
    row = np.zeros_like(column) if r is None else _vector(r)
    return np.concatenate([column, row[1:]])[positions(column.shape[0], 0, 2) + positions(row.shape[0])]


@implements(scipy.linalg.block_diag)
def block_diag(*arrs: ArrayLike) -> Staged:
    if not arrs:
        raise Unsupported("block_diag of no arrays is not compiled")
    blocks = [one_matrix(np.atleast_2d(strong(a))) for a in arrs]

    def join(a: Staged, b: Staged) -> Staged:
        return np.vstack([np.pad(a, ((0, 0), (0, b.shape[1]))), np.pad(b, ((0, 0), (a.shape[1], 0)))])

    return fresh(functools.reduce(join, blocks))
