"""Triangular systems, and the Cholesky factorisation that leads to them."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from plaingrad.ir import ArrayType, Atom
from plaingrad.primitives.complexes import conjugated, real_part
from plaingrad.primitives.elementwise import total, where
from plaingrad.primitives.linalg import matrices
from plaingrad.primitives.linalg.family import Algorithm, Columnwise, routine, stack_indices
from plaingrad.primitives.linalg.matrices import adjoint, hermitian, on_diagonal
from plaingrad.primitives.linalg.workspace import Grid, Workspace
from plaingrad.primitives.products import scale_matmul, transposed
from plaingrad.primitives.shapes import or_zeros
from plaingrad.quick_dataclasses import dataclass
from plaingrad.staging.registry import register
from plaingrad.staging.staged import Int, Staged, Tangent, Tangents


@register
@dataclass(frozen=True)
class SolveTriangular(Columnwise):
    """The x for which T x = b, where T is one triangle of `a`. With `unit`, its diagonal is ones, and is not read."""

    name = "solve_triangular"
    inputs = ("a", "b")
    lower: bool
    unit: bool = False

    def compute(self, a: Any, b: Any) -> Any:
        x, trsm = np.empty(b.shape, b.dtype), routine("trsm", a)
        for i in stack_indices(b):
            # The transposed system has these arrays in Fortran's order, so BLAS needs no copy of `a`.
            x[i] = trsm(1, a[i].T, b[i].T, side=1, lower=not self.lower, diag=self.unit).T
        return x

    def kernel(self, space: Workspace, *operands: Grid) -> list[Grid]:
        a, x = operands
        n, width = x.shape
        for step in space.range(0, n, x):
            k = step if self.lower else n - 1 - step
            if not self.unit:
                _divide_row(space, x, k, a[k, k])
            for i in space.range(*((k + 1, n) if self.lower else (0, k)), x):
                factor = a[i, k]
                for j in space.range(0, width, x):
                    x[i, j] -= factor * x[k, j]
        return [x]

    def jvp(self, primals: Sequence[Staged], out: Staged, tangents: Tangents) -> Tangent:
        da, db = tangents
        if da is not None:
            read = matrices.lower(da, -self.unit) if self.lower else matrices.upper(da, int(self.unit))
            db = total([db, scale_matmul(read, -out)])
        return self(primals[0], or_zeros(db, out))

    def transpose(self, operands: Sequence[Any], cotangent: Staged) -> Tangents:
        return [None, dataclasses.replace(self, lower=not self.lower)(transposed(operands[0]), cotangent)]


def _divide_row(space: Workspace, x: Grid, row: Int, divisor: Staged) -> None:
    """Divide as BLAS does: exactly for one column, and through one reciprocal for several."""
    width = x.shape[1]
    if isinstance(width, int) and width == 1:
        x[row, 0] /= divisor
        return
    reciprocal = 1 / divisor
    for j in space.range(0, width, x):
        x[row, j] *= reciprocal


solve_lower, solve_upper = SolveTriangular(lower=True), SolveTriangular(lower=False)
solve_unit_lower, solve_unit_upper = SolveTriangular(lower=True, unit=True), SolveTriangular(lower=False, unit=True)


@register
class Cholesky(Algorithm):
    """The lower triangular L for which L Lᴴ has the lower triangle of `a`. If there is none, its diagonal has a 0."""

    name = "cholesky"
    outputs = ("factor",)

    def infer(self, a: Atom) -> ArrayType:
        return a.type

    def compute(self, a: Any) -> Any:
        factor, potrf = np.zeros(a.shape, a.dtype), routine("potrf", a)
        for i in stack_indices(a):
            found, failed = potrf(a[i].T)
            if not failed:
                factor[i] = found.T
        return factor

    def kernel(self, space: Workspace, *operands: Grid) -> list[Grid]:
        (a,) = operands
        n = a.shape[0]
        for k in space.range(0, n, a):
            for i in space.range(k, n, a):
                rest = space.variable(a[i, k])
                for j in space.range(0, k, rest):
                    rest[()] -= a[i, j] * conjugated(a[k, j])
                a[i, k] = rest[()]
            a[k, k] = root = np.sqrt(np.maximum(real_part(a[k, k]), 0))
            reciprocal = 1 / root
            for i in space.range(k + 1, n, a):
                a[i, k] *= reciprocal
                a[k, i] = 0
        return [a]

    def jvp(self, primals: Sequence[Staged], out: Staged, tangents: Sequence[Staged]) -> Tangent:
        # L⁻¹ dA L⁻ᴴ is the sum of the lower triangular L⁻¹ dL and its adjoint.
        both = solve_lower(out, adjoint(solve_lower(out, hermitian(tangents[0]))))
        return scale_matmul(out, where(on_diagonal(both), 0.5 * both, matrices.lower(both)))


cholesky = Cholesky()
