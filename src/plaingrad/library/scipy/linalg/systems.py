"""The linear systems of `scipy.linalg`, and the matrix exponential."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.linalg
from numpy.linalg import LinAlgError
from scipy._lib.array_api_compat.numpy import linalg as array_api

from plaingrad.frontend import prelude
from plaingrad.ir import FLOAT, INDEX
from plaingrad.library.numpy.core.reductions import squared_magnitude
from plaingrad.library.numpy.linalg import fitting, systems
from plaingrad.library.numpy.linalg.operands import solution
from plaingrad.library.scipy.linalg.banded import eliminate
from plaingrad.library.scipy.linalg.exponential import exponential
from plaingrad.library.scipy.linalg.operands import lower_first, one_matrix, read, squares
from plaingrad.library.support import sizes
from plaingrad.library.support.arguments import only
from plaingrad.library.support.operands import NDArray, strong, with_elements
from plaingrad.library.support.results import agreed_size, fresh, weak
from plaingrad.primitives.checks import require
from plaingrad.primitives.complexes import conjugated
from plaingrad.primitives.elementwise import where
from plaingrad.primitives.linalg import elimination
from plaingrad.primitives.linalg.matrices import adjoint, diagonal, hermitian, lower, upper
from plaingrad.primitives.linalg.triangular import SolveTriangular, solve_lower, solve_upper
from plaingrad.primitives.products import transposed
from plaingrad.primitives.promotion import convert
from plaingrad.primitives.reductions import everywhere
from plaingrad.primitives.shapes import Iota, reshape
from plaingrad.staging import hooks
from plaingrad.staging.errors import Unsupported
from plaingrad.staging.hooks import implements
from plaingrad.staging.staged import ArrayLike, Int, Real, Staged

_TRANSPOSITIONS = {0: 0, "N": 0, 1: 1, "T": 1, 2: 2, "C": 2}


def symmetric(a: Staged, is_lower: bool) -> Staged:
    half = a if is_lower else transposed(a)
    return lower(half) + transposed(lower(half, -1))


def _definite(a: Staged, is_lower: bool) -> Staged:
    systems.cholesky(lower_first(a, is_lower))
    return hermitian(lower_first(a, is_lower))


# The whole matrix for each value of `assume_a`, from the part that is read.
_STRUCTURES: dict[str | None, Callable[[Staged, bool], Staged]] = {
    **dict.fromkeys([None, "gen", "general"], lambda a, _: a),
    **dict.fromkeys(["sym", "symmetric"], symmetric),
    **dict.fromkeys(["her", "hermitian"], lambda a, is_lower: hermitian(lower_first(a, is_lower))),
    **dict.fromkeys(["pos", "positive definite"], _definite),
    "lower triangular": lambda a, _: lower(a),
    "upper triangular": lambda a, _: upper(a),
}


@implements(scipy.linalg.solve)
def solve(
    a: ArrayLike,
    b: ArrayLike,
    lower: bool = False,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
    assume_a: str | None = None,
    transposed: bool = False,
) -> Staged:
    only("assume_a", assume_a, *_STRUCTURES)
    a, b = read(check_finite, a, b)
    a = squares(a)
    if not b.ndim or (transposed and a.dtype.kind == "c"):
        raise Unsupported("this system is not compiled")
    if not hooks.are_equal(a.type.shape[-1], b.type.shape[0]):
        sizes.presume_above(a.size, 1, "a matrix of one element divides each element of b")
    if assume_a in ("pos", "positive definite"):
        return fresh(solution(_solve_by_cholesky, [systems.cholesky(lower_first(a, lower))], b))
    whole = _STRUCTURES[assume_a](a, lower)
    if assume_a in ("lower triangular", "upper triangular"):
        return solve_triangular(whole, b, int(transposed), assume_a == "lower triangular", check_finite=False)
    return fresh(systems.solve(whole.mT if transposed else whole, b))


implements(array_api.solve)(systems.solve)  # Its source calls the gufuncs.


@implements(scipy.linalg.inv)
def inv(
    a: ArrayLike,
    overwrite_a: bool = False,
    check_finite: bool = True,
    *,
    assume_a: str | None = None,
    lower: bool = False,
) -> Staged:
    only("assume_a", assume_a, *_STRUCTURES)
    return fresh(systems.inv(_STRUCTURES[assume_a](squares(read(check_finite, a)[0]), lower)))


@implements(scipy.linalg.det)
def det(a: ArrayLike, overwrite_a: bool = False, check_finite: bool = True) -> Staged:
    (a,) = read(check_finite, a)
    return systems.det(convert(squares(a), np.result_type(a.dtype, FLOAT)))


@implements(scipy.linalg.solve_triangular)
def solve_triangular(
    a: ArrayLike,
    b: ArrayLike,
    trans: Any = 0,
    lower: bool = False,
    unit_diagonal: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
) -> Staged:
    a, b = read(check_finite, a, b)
    a, turn = squares(a), _read_transposition(trans)
    system = (a, transposed(a), adjoint(a))[turn]
    x = solution(SolveTriangular(bool(lower) != bool(turn), bool(unit_diagonal)), [system], b)
    if not unit_diagonal:
        require(everywhere(diagonal(a) != 0) | (strong(b.size) == 0), LinAlgError, "singular matrix")
    return fresh(x)


def _read_transposition(trans: Any) -> int:
    """0 for none, 1 for the transpose and 2 for the adjoint."""
    key = trans if isinstance(trans, str) else operator.index(trans)
    if key not in _TRANSPOSITIONS:
        raise Unsupported(f"trans={key!r} is not compiled")
    return _TRANSPOSITIONS[key]


@implements(scipy.linalg.cholesky)
def cholesky(a: ArrayLike, lower: bool = False, overwrite_a: bool = False, check_finite: bool = True) -> Staged:
    return fresh(systems.cholesky(squares(read(check_finite, a)[0]), upper=not lower))


@implements(scipy.linalg.cho_factor)
def cho_factor(
    a: ArrayLike, lower: bool = False, overwrite_a: bool = False, check_finite: bool = True
) -> tuple[Staged, bool]:
    a = squares(one_matrix(*read(check_finite, a)))
    row, column = Iota()(a.shape[0])[:, None], Iota()(a.shape[0])
    return fresh(where(row >= column if lower else row <= column, systems.cholesky(a, upper=not lower), a)), lower


def _solve_by_cholesky(factor: Staged, b: Staged) -> Staged:
    return solve_upper(adjoint(factor), solve_lower(factor, b))


@implements(scipy.linalg.cho_solve)
def cho_solve(
    c_and_lower: tuple[ArrayLike, bool], b: ArrayLike, overwrite_b: bool = False, check_finite: bool = True
) -> Staged:
    factor, is_lower = c_and_lower
    factor, b = read(check_finite, factor, with_elements(b))
    return fresh(solution(_solve_by_cholesky, [lower_first(squares(factor), bool(is_lower))], b))


@implements(scipy.linalg.lu_factor)
def lu_factor(a: ArrayLike, overwrite_a: bool = False, check_finite: bool = True) -> tuple[Staged, Staged]:
    (a,) = read(check_finite, a)
    # Sizes that are not provably equal are specialised on.
    if a.ndim < 2 or not (sizes.same(*a.shape[-2:]) or operator.index(a.shape[-2]) == operator.index(a.shape[-1])):
        raise Unsupported("lu_factor is compiled for square matrices")
    factors, pivots = elimination.lu(squares(a))
    return fresh(factors), fresh(convert(pivots, np.dtype(np.int32)))


@implements(scipy.linalg.lu_solve)
def lu_solve(
    lu_and_piv: tuple[ArrayLike, ArrayLike],
    b: ArrayLike,
    trans: int = 0,
    overwrite_b: bool = False,
    check_finite: bool = True,
) -> Staged:
    factors, pivots = lu_and_piv
    factors, b = read(False, factors, b)
    read(check_finite, b)
    factors, pivots, turn = squares(factors), convert(strong(pivots), INDEX), _read_transposition(trans)
    message = "the pivots are not those of this factorisation"
    if pivots.ndim != factors.ndim - 1:
        raise ValueError(message)
    pivots = reshape(pivots, [agreed_size(*pair, ValueError, message) for pair in zip(pivots.shape, factors.shape)])
    n = factors.shape[-1]
    require(everywhere((pivots >= Iota()(pivots.shape[-1])) & (pivots < n)), ValueError, message)
    # No check guards the reads that follow, so they need pivots that are in bounds whether or not it has run.
    pivots = reshape(np.clip(pivots, 0, n - 1), factors.shape[:-1])
    solver = elimination.substitute_transposed if turn else elimination.substitute
    return fresh(solution(solver, [conjugated(factors) if turn == 2 else factors, pivots], b))


@implements(scipy.linalg.solve_banded)
def solve_banded(
    l_and_u: tuple[Int, Int],
    ab: ArrayLike,
    b: ArrayLike,
    overwrite_ab: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
) -> Staged:
    below, above = map(operator.index, l_and_u)
    bands, b = read(check_finite, ab, b)
    if bands.ndim != 2 or b.ndim not in (1, 2) or min(below, above) < 0:
        raise Unsupported("solve_banded is compiled for one system")
    n = agreed_size(bands.shape[1], b.shape[0], ValueError, "shapes of ab and b are not compatible.")
    width = below + above + 1
    agreed_size(bands.shape[0], width, ValueError, "invalid values for the number of lower and upper diagonals")
    x, pivots = eliminate(below, above, reshape(bands, (width, n)), reshape(b, (n, *(b.shape[1:] or [1]))))
    require(everywhere(pivots != 0), LinAlgError, "singular matrix")
    return fresh(reshape(x, (n, *b.shape[1:])))


@implements(scipy.linalg.expm)
def expm(A: ArrayLike) -> Staged:
    return fresh(exponential(squares(read(False, A)[0], LinAlgError)))


@implements(scipy.linalg.lstsq)
def lstsq(
    a: ArrayLike,
    b: ArrayLike,
    cond: Real | None = None,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
) -> object:
    a, b = read(check_finite, a, b)
    if b.ndim not in (1, 2):
        raise Unsupported("lstsq is compiled for one system")
    rows = with_elements(one_matrix(a)).shape[0]
    agreed_size(rows, b.shape[0], ValueError, "a and b should have the same number of rows")
    x, residuals, rank, values = fitting.lstsq(a, b, np.finfo(a.dtype).eps if cond is None else cond)
    rank = convert(rank, INDEX)
    if type(scipy.linalg.lstsq(np.eye(1), np.ones(1))[2]) is int:  # The form of the results differs between versions.
        return prelude.run(_with_residuals, b.ndim == 1, fresh(x), residuals, weak(rank), values)
    totals = np.where(rank < a.shape[1], np.nan, np.sum(squared_magnitude(b - a @ x), 0))
    return prelude.run(_with_totals, a.shape[0] > a.shape[1], fresh(x), totals, rank, values)


def _with_totals(is_tall: bool, x: NDArray, totals: NDArray, rank: int, values: NDArray) -> tuple[object, ...]:
    """The shape decides whether there are residuals."""
    return x, totals if is_tall else np.zeros(0, totals.dtype), rank, values


def _with_residuals(is_single: bool, x: NDArray, residuals: NDArray, rank: int, values: NDArray) -> tuple[object, ...]:
    """The rank decides whether the residual of one right-hand side is a number or an empty array."""
    if not len(residuals):
        return x, np.zeros(0, x.dtype), rank, values
    return x, residuals[0] if is_single else residuals, rank, values
