"""The functions of `numpy.linalg` that rest on LU or Cholesky factorisation, and matrix powers and chains."""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence

import numpy as np
from numpy.linalg import (
    LinAlgError,
    _umath_linalg,
)
from numpy.linalg._linalg import SlogdetResult

from plaingrad.frontend import prelude
from plaingrad.ir import Var
from plaingrad.library.numpy.core.products import dot
from plaingrad.library.numpy.core.ufunc_formulas import whole_power
from plaingrad.library.numpy.linalg.operands import common, in_double, require_regular, solution, squares
from plaingrad.library.support import sizes
from plaingrad.library.support.arguments import read_int
from plaingrad.library.support.operands import NDArray, Out, as_array, strong
from plaingrad.library.support.results import deliver, fresh
from plaingrad.primitives.checks import require
from plaingrad.primitives.control import cond, while_loop
from plaingrad.primitives.linalg import determinants, triangular
from plaingrad.primitives.linalg.elimination import Solve, factored
from plaingrad.primitives.linalg.matrices import adjoint, diagonal, identity_like
from plaingrad.primitives.reductions import everywhere
from plaingrad.primitives.shapes import element_count, reshape
from plaingrad.staging.errors import Unsupported
from plaingrad.staging.hooks import implements
from plaingrad.staging.staged import ArrayLike, Int, Staged


@implements(np.linalg.solve)
def solve(a: ArrayLike, b: ArrayLike) -> Staged:
    return in_double(_solve, *common(squares(a), b))


@implements(_umath_linalg.solve, _umath_linalg.solve1)
def solve_kernel(a: ArrayLike, b: ArrayLike, /, *, signature: str = "") -> Staged:
    """The array-API layers call it directly, under an `errstate` that turns a singular matrix into the same error."""
    return solve(*(np.asarray(x).astype(code) for x, code in zip((a, b), signature)) if signature else (a, b))


def _solve(a: Staged, b: Staged) -> Staged:
    factors, pivots = factored(a)
    x = solution(Solve(), [a, factors, pivots], b)
    require_regular(factors)
    return x


@implements(np.linalg.inv)
def inv(a: ArrayLike) -> Staged:
    a = squares(a)
    return solve(a, identity_like(a))


@implements(np.linalg.det)
def det(a: ArrayLike) -> Staged:
    return in_double(determinants.det, squares(a))


@implements(np.linalg.slogdet)
def slogdet(a: ArrayLike) -> SlogdetResult:
    return SlogdetResult(*in_double(determinants.slogdet, squares(a)))


@implements(np.linalg.cholesky)
def cholesky(a: ArrayLike, /, *, upper: bool = False) -> Staged:
    def factorise(a: Staged) -> Staged:
        factor = triangular.cholesky(adjoint(a) if upper else a)
        require(everywhere(diagonal(factor) != 0), LinAlgError, "Matrix is not positive definite")
        return adjoint(factor) if upper else factor

    return in_double(factorise, squares(a))


@implements(np.linalg.tensorinv)
def tensorinv(a: ArrayLike, ind: int = 2) -> Staged:
    a, ind = strong(a), operator.index(ind)
    if ind <= 0:
        raise ValueError("Invalid ind argument.")
    inverse = inv(reshape(a, (element_count(a.shape[:ind]), element_count(a.shape[ind:]))))
    return reshape(inverse, a.shape[ind:] + a.shape[:ind])


@implements(np.linalg.tensorsolve)
def tensorsolve(a: ArrayLike, b: ArrayLike, axes: Sequence[int] | None = None) -> Staged:
    a, b = strong(a), strong(b)
    if axes is not None:
        a = np.moveaxis(a, tuple(axes), tuple(range(-len(axes), 0)))
    shape = a.shape[b.ndim :]
    return reshape(solve(reshape(a, (element_count(a.shape[: b.ndim]), element_count(shape))), np.ravel(b)), shape)


@implements(np.linalg.matrix_power)
def matrix_power(a: ArrayLike, n: Int) -> object:
    a, n = as_array(a), read_int(n)
    shape = squares(a).shape
    if isinstance(n, int):
        if n == 1:
            return a
        base = inv(a) if n < 0 else reshape(a, shape)
        return fresh(whole_power(base, abs(n), np.matmul) if n else identity_like(base))
    base = reshape(a, shape)
    if not sizes.is_natural(n):
        if a.dtype.kind not in "fc":
            return matrix_power(a, operator.index(n))  # The sign decides the dtype.
        (base,) = cond(n < 0, lambda: [inv(base)], lambda: [base])
    return prelude.run(_itself_or_power, a, n, power_by_squaring(base, abs(strong(n))))


def _itself_or_power(a: NDArray, n: int, power: NDArray) -> NDArray:
    """For an exponent of 1, NumPy returns the argument and not a copy."""
    return a if n == 1 else power


def power_by_squaring(base: Staged, exponent: Staged) -> Staged:
    """Square matrices to a runtime power that is not negative."""

    def step(rest: Staged, square: Staged, power: Staged) -> list[Staged]:
        (power,) = cond(rest % 2 == 1, lambda: [power @ square], lambda: [power])
        (square,) = cond(rest > 1, lambda: [square @ square], lambda: [square])
        return [rest > 1, rest // 2, square, power]

    types = [exponent.type, base.type, base.type]
    return while_loop(exponent > 0, step, [exponent, base, identity_like(base)], types)[2]


@implements(np.linalg.multi_dot)
def multi_dot(arrays: Sequence[Staged], *, out: Out = None) -> Staged:
    chain = [strong(a) for a in arrays]
    if len(chain) < 2:
        raise ValueError("Expecting at least two arrays.")
    if len(chain) == 2:
        return dot(chain[0], chain[1], out)
    first, *inner, last = chain
    if any(a.ndim != 2 for a in inner) or not {first.ndim, last.ndim} <= {1, 2}:
        raise LinAlgError("the arrays must be two-dimensional")
    if out is not None and not first.ndim == last.ndim == 2:
        raise Unsupported("multi_dot is compiled for an out= that is a matrix")
    sides = [first.type.shape[0] if first.ndim == 2 else 1, *(a.type.shape[0] for a in chain[1:])]
    sides.append(last.type.shape[1] if last.ndim == 2 else 1)
    # A size that is a runtime value counts as larger than all that are known.
    unknown = 2 * max([1, *(side for side in sides if isinstance(side, int))])
    return deliver(_cheapest_product(chain, [unknown if isinstance(side, Var) else side for side in sides]), out)


def _cheapest_product(chain: Sequence[Staged], sides: Sequence[int]) -> Staged:
    """The product in the order of fewest operations. Matrix i has `sides[i]` rows and `sides[i + 1]` columns."""

    @functools.cache
    def plan(start: int, stop: int) -> tuple[int, int]:
        """The cost of the product of `chain[start:stop]`, and where to split it."""
        costs = (
            (plan(start, cut)[0] + plan(cut, stop)[0] + sides[start] * sides[cut] * sides[stop], cut)
            for cut in range(start + 1, stop)
        )
        return min(costs, default=(0, stop))

    def product(start: int, stop: int) -> Staged:
        cut = plan(start, stop)[1]
        return chain[start] if cut == stop else product(start, cut) @ product(cut, stop)

    first, *inner, last = chain
    shape = (*first.shape[:-1], *last.shape[1:])
    chain = [first[None] if first.ndim == 1 else first, *inner, last[:, None] if last.ndim == 1 else last]
    return reshape(product(0, len(chain)), shape)
