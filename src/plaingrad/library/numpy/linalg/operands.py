"""Reads the matrices that linear algebra takes, and raises what NumPy raises for those that it refuses."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np
from numpy.linalg import LinAlgError

from plaingrad.ir import FLOAT
from plaingrad.library.support.operands import inexact, promoted
from plaingrad.library.support.results import agreed_size, fresh
from plaingrad.primitives.checks import require
from plaingrad.primitives.linalg.matrices import diagonal
from plaingrad.primitives.promotion import broadcast_shape, convert
from plaingrad.primitives.reductions import everywhere
from plaingrad.primitives.shapes import broadcast, element_count, move_axis, reshape
from plaingrad.staging.staged import ArrayLike, Staged


def common(*arrays: ArrayLike) -> list[Staged]:
    """The arrays in the one dtype in which LAPACK would take them."""
    return promoted(*map(inexact, arrays))


def matrices(a: ArrayLike) -> Staged:
    a = inexact(a)
    if a.ndim < 2:
        raise LinAlgError(f"{a.ndim}-dimensional array given. Array must be at least two-dimensional")
    return a


def squares(
    a: ArrayLike, error: type[Exception] = LinAlgError, message: str = "Last 2 dimensions of the array must be square"
) -> Staged:
    """The stack of square matrices, with one size for their rows and columns."""
    a = matrices(a)
    side = agreed_size(a.shape[-2], a.shape[-1], error, message)
    return reshape(a, (*a.shape[:-2], side, side))


def in_double(function: Callable[..., Staged], *arrays: Staged) -> Staged:
    """As in `numpy.linalg`, whose routines take doubles. Their results are rounded if all that was given is single."""
    results = function(*(convert(a, np.result_type(a.dtype, FLOAT)) for a in arrays))
    is_single = all(np.finfo(a.dtype).bits == 32 for a in arrays)

    def rounded(x: Staged) -> Staged:
        return fresh(convert(x, np.dtype("F" if x.dtype.kind == "c" else "f")) if is_single else x)

    return list(map(rounded, results)) if isinstance(results, tuple | list) else rounded(results)


def require_numbers(a: Staged) -> Staged:
    """A matrix whose singular values are wanted. As a check, it raises within `try`, and if they are never used."""
    require(everywhere(a == a), LinAlgError, "SVD did not converge")
    return a


def require_regular(triangular: Staged, message: str = "Singular matrix") -> None:
    require(everywhere(diagonal(triangular) != 0), LinAlgError, message)


def require_finite(*arrays: Staged, error: type[Exception] = ValueError) -> None:
    for a in arrays:
        require(everywhere(np.isfinite(a)), error, "array must not contain infs or NaNs")


def solution(solver: Callable[..., Staged], system: Sequence[Staged], b: Staged) -> Staged:
    """`solver(*system, b)`, where `b` is a vector or a stack of matrices that broadcasts against the system's.

    The first array of `system` is the stack of square matrices, and the others have its leading axes.
    """
    a = system[0]
    if not b.ndim:
        raise ValueError("the right-hand side does not have enough dimensions")
    if b.ndim == 1:
        return reshape(solution(solver, system, reshape(b, (*b.shape, 1))), a.shape[:-1])
    message = "the right-hand side has {} rows, where the matrix has {}"
    agreed_size(b.shape[-2], a.shape[-1], ValueError, message, b.shape[-2], a.shape[-1])
    b = reshape(b, (*b.shape[:-2], a.shape[-1], b.shape[-1]))
    if a.ndim == 2:
        # All the columns of a stack of right-hand sides make one wide matrix.
        rows_first = move_axis(b, b.ndim - 2, 0)
        wide = reshape(rows_first, (a.shape[-1], element_count(rows_first.shape[1:])))
        return move_axis(reshape(solver(*system, wide), rows_first.shape), 0, b.ndim - 2)
    stack = broadcast_shape(a.type.shape[:-2], b.type.shape[:-2])
    repeated = [broadcast(x, (*stack, *x.shape[a.ndim - 2 :])) for x in system]
    return solver(*repeated, broadcast(b, (*stack, *b.shape[-2:])))
