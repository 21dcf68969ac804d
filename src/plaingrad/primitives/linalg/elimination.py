"""Gaussian elimination with partial pivoting, and the linear systems that it solves."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from plaingrad.ir import INDEX, ArrayType, Atom
from plaingrad.primitives.elementwise import total, where
from plaingrad.primitives.linalg.family import Algorithm, Columnwise, routine, stack_indices, stack_type
from plaingrad.primitives.linalg.matrices import as_column, identity_like, lower, upper
from plaingrad.primitives.linalg.triangular import solve_lower, solve_unit_lower, solve_unit_upper, solve_upper
from plaingrad.primitives.linalg.workspace import Grid, Workspace
from plaingrad.primitives.products import scale_matmul, transposed
from plaingrad.primitives.shapes import StopGradient, empty, or_zeros
from plaingrad.staging.registry import register
from plaingrad.staging.staged import Int, Staged, Tangent, Tangents


@register
class Lu(Algorithm):
    """P a = L U for a square `a`, with U and all but the unit diagonal of L in one matrix.

    P exchanges each row in turn with the row that its pivot names. If `a` is singular, U has a 0 on its diagonal.
    """

    name = "lu"
    outputs = ("factors", "pivots")

    def infer(self, a: Atom) -> tuple[ArrayType, ArrayType]:
        return a.type, stack_type(a, a.type.shape[-1:], INDEX)

    def compute(self, a: Any) -> tuple[Any, Any]:
        factors, pivots, getrf = np.empty(a.shape, a.dtype), np.empty(a.shape[:-1], INDEX), routine("getrf", a)
        for i in stack_indices(a):
            factors[i], pivots[i], _ = getrf(a[i])
        return factors, pivots

    def kernel(self, space: Workspace, *operands: Grid) -> list[Grid]:
        (a,) = operands
        n = a.shape[0]
        pivots = space.variable(empty([n], INDEX))
        for k in space.range(0, n, a, pivots):
            pivots[k] = pivot_row(space, k, n, lambda i, k=k: a[i, k])
            space.swap_rows(a, k, pivots[k])
            pivot = where(a[k, k] == 0, 1, a[k, k])
            for i in space.range(k + 1, n, a):
                a[i, k] = factor = a[i, k] / pivot
                for j in space.range(k + 1, n, a):
                    a[i, j] -= factor * a[k, j]
        return [a, pivots]

    def jvp(self, primals: Sequence[Staged], out: Sequence[Staged], tangents: Sequence[Staged]) -> Tangents:
        factors, pivots = out
        # L⁻¹ P dA U⁻¹ is the sum of the strictly lower L⁻¹ dL and the upper dU U⁻¹.
        left = solve_unit_lower(factors, exchange(pivots, tangents[0]))
        both = transposed(solve_lower(transposed(factors), transposed(left)))
        return scale_matmul(unit_lower(factors), lower(both, -1)) + scale_matmul(upper(both), upper(factors)), None


def pivot_row(space: Workspace, start: Int, stop: Int, candidate: Any) -> Staged:
    """The first row from `start`, which is less than `stop`, whose `candidate(row)` is largest by LAPACK's measure."""

    def size(x: Staged) -> Staged:
        return abs(x.real) + abs(x.imag) if x.dtype.kind == "c" else abs(x)

    row, largest = space.variable(start), space.variable(size(candidate(start)))
    for i in space.range(start + 1, stop, row, largest):
        found = size(candidate(i))
        better = found > largest[()]
        row[()], largest[()] = where(better, i, row[()]), where(better, found, largest[()])
    return row[()]


def unit_lower(factors: Staged) -> Staged:
    return lower(factors, -1) + identity_like(factors)


@register
@dataclass(frozen=True)
class Exchange(Columnwise):
    """P b, or P⁻¹ b if `backwards`, for the P of `lu`. The pivots are a column."""

    name = "exchange"
    inputs = ("pivots", "b")
    backwards: bool

    def compute(self, pivots: Any, b: Any) -> Any:
        x = np.empty(b.shape, b.dtype)
        for i in stack_indices(b):
            order = list(range(b.shape[-2]))
            for row, other in enumerate(pivots[i].ravel().tolist()):
                order[row], order[other] = order[other], order[row]
            x[i] = b[i][np.argsort(order) if self.backwards else order]
        return x

    def suits_loops(self, work: Int) -> bool:
        return True

    def kernel(self, space: Workspace, *operands: Grid) -> list[Grid]:
        pivots, x = operands
        n = x.shape[0]
        for step in space.range(0, n, x):
            k = n - 1 - step if self.backwards else step
            space.swap_rows(x, k, pivots[k, 0])
        return [x]

    def jvp(self, primals: Sequence[Staged], out: Staged, tangents: Sequence[Staged]) -> Tangent:
        return self(primals[0], tangents[1])

    def transpose(self, operands: Sequence[Any], cotangent: Staged) -> Tangents:
        return [None, Exchange(not self.backwards)(operands[0], cotangent)]


def exchange(pivots: Staged, b: Staged) -> Staged:
    return Exchange(backwards=False)(as_column(pivots), b)


def exchange_back(pivots: Staged, b: Staged) -> Staged:
    return Exchange(backwards=True)(as_column(pivots), b)


def substitute(factors: Staged, pivots: Staged, b: Staged) -> Staged:
    """The x for which P⁻¹ L U x = b."""
    return solve_upper(factors, solve_unit_lower(factors, exchange(pivots, b)))


def substitute_transposed(factors: Staged, pivots: Staged, b: Staged) -> Staged:
    """The x for which (P⁻¹ L U)ᵀ x = b."""
    flipped = transposed(factors)
    return exchange_back(pivots, solve_unit_upper(flipped, solve_lower(flipped, b)))


@register
@dataclass(frozen=True)
class Solve(Columnwise):
    """The x for which a x = b, or aᵀ x = b if `transposed`.

    `factors` and `pivots` are the `lu` of `a`, which the value and all its derivatives share. The value comes from
    them, and the derivatives are in `a`.
    """

    name = "solve"
    inputs = ("a", "factors", "pivots", "b")
    differentiable_inputs = (0, 3)
    transposed: bool = False

    def compute(self, a: Any, factors: Any, pivots: Any, b: Any) -> Any:
        x, getrs = np.empty(b.shape, b.dtype), routine("getrs", b)
        for i in stack_indices(b):
            x[i], _ = getrs(factors[i], pivots[i].astype(np.int32), b[i], trans=self.transposed)
        return x

    def expand(self, *operands: Staged) -> Staged:
        return (substitute_transposed if self.transposed else substitute)(*operands[1:])

    def jvp(self, primals: Sequence[Staged], out: Staged, tangents: Tangents) -> Tangent:
        da, _, _, db = tangents
        if da is not None:
            db = total([db, scale_matmul(transposed(da) if self.transposed else da, -out)])
        return self(*primals[:3], or_zeros(db, out))

    def transpose(self, operands: Sequence[Any], cotangent: Staged) -> Tangents:
        return [None, None, None, Solve(not self.transposed)(*operands[:3], cotangent)]


lu = Lu()


def factored(a: Staged) -> tuple[Staged, Staged]:
    """The `lu` of `a`, as a constant to every derivative."""
    factors, pivots = lu(StopGradient()(a))
    return factors, pivots


def solve(a: Staged, b: Staged) -> Staged:
    """a⁻¹ b, with infinities or NaN if `a` is singular."""
    return Solve()(a, *factored(a), b)


def inverse(a: Staged) -> Staged:
    return solve(a, identity_like(a))
