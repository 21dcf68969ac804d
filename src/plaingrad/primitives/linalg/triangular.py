"""Triangular systems, and the Cholesky factorisation that leads to them."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from plaingrad.ir import ArrayType, Atom
from plaingrad.primitives.complexes import conjugated, real_part
from plaingrad.primitives.control import cond, for_loop
from plaingrad.primitives.elementwise import add, less, multiply, negative, subtract, total, where
from plaingrad.primitives.indexing import Accumulate, Read, Write
from plaingrad.primitives.linalg import matrices
from plaingrad.primitives.linalg.family import Algorithm, Columnwise, routine, stack_indices
from plaingrad.primitives.linalg.matrices import adjoint, hermitian, on_diagonal
from plaingrad.primitives.linalg.workspace import Grid, Workspace
from plaingrad.primitives.products import scale_matmul, transposed
from plaingrad.primitives.shapes import or_zeros, size_atoms
from plaingrad.primitives.ufuncs import floor_divide, maximum
from plaingrad.staging.registry import register
from plaingrad.staging.staged import Int, Staged, Tangent, Tangents

_BLOCK = 96  # Columns.


@register
@dataclass(frozen=True)
class SolveTriangular(Columnwise):
    """The x for which T x = b, where T is one triangle of `a`. With `unit`, its diagonal is ones, and is not read."""

    name = "solve_triangular"
    inputs = ("a", "b")
    lower: bool
    unit: bool = False

    def compute(self, a: Any, b: Any) -> Any:
        x, is_vector = np.empty(b.shape, b.dtype), b.shape[-1] == 1
        solve = routine("trsv" if is_vector else "trsm", a)
        for i in stack_indices(b):
            # The transposed system has these arrays in Fortran's order, so BLAS needs no copy of `a`.
            if is_vector:
                x[i][:, 0] = solve(a[i].T, b[i][:, 0], lower=not self.lower, trans=1, diag=self.unit)
            else:
                x[i] = solve(1, a[i].T, b[i].T, side=1, lower=not self.lower, diag=self.unit).T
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
        return scale_matmul(out, _lower_half(both))

    def structured_vjp(self, primals: Sequence[Staged], out: Staged, cotangent: Staged) -> Tangents | None:
        """The formula takes 4 n³ operations, and the reverse of a blocked factorisation a sixth of that."""
        side = out.type.shape[-1]
        if out.dtype.kind == "c" or (isinstance(side, int) and side <= 2 * _BLOCK):
            return None
        is_large = less(2 * _BLOCK, out.shape[-1])
        return cond(is_large, lambda: [_in_blocks(out, cotangent)], lambda: [_pull_back(out, cotangent)])


def _lower_half(a: Staged) -> Staged:
    """The lower triangular matrix whose sum with its adjoint is the Hermitian `a`."""
    return where(on_diagonal(a), 0.5 * a, matrices.lower(a))


def _pull_back(factor: Staged, cotangent: Staged) -> Staged:
    """The cotangent of a real matrix, from that of its Cholesky factor."""
    upper = transposed(factor)
    one_sided = solve_upper(upper, transposed(solve_upper(upper, _lower_half(scale_matmul(upper, cotangent)))))
    return _lower_half(add(one_sided, transposed(one_sided)))


def _in_blocks(factor: Staged, cotangent: Staged) -> Staged:
    """As `_pull_back`, by undoing the steps of a left-looking factorisation, from the last block of columns.

    With R left of the diagonal block D, C below it and B below R, a step is D = cholesky(D - R Rᵀ), C = (C - B Rᵀ) D⁻ᵀ.
    """
    *stack, n, _ = factor.shape
    steps = (1,) * factor.ndim

    def undo(number: Staged, running: Staged) -> list[Staged]:
        end = subtract(n, multiply(number, _BLOCK))
        start = maximum(subtract(end, _BLOCK), 0)
        before, block, after = (0, start), (start, subtract(end, start)), (end, subtract(n, end))
        r, d, b, c = (
            size_atoms([*[0] * len(stack), rows[0], columns[0], *stack, rows[1], columns[1]])
            for rows in (block, after)
            for columns in (before, block)
        )
        left, diagonal, corner, below = (Read(steps)(factor, *window) for window in (r, d, b, c))
        across = solve_upper(transposed(diagonal), transposed(Read(steps)(running, *c)))
        own = _pull_back(diagonal, subtract(Read(steps)(running, *d), scale_matmul(across, below)))
        running = Write(steps)(Write(steps)(running, transposed(across), *c), own, *d)
        running = Accumulate(steps)(running, negative(scale_matmul(transposed(across), left)), *b)
        moved = add(scale_matmul(across, corner), scale_matmul(add(own, transposed(own)), left))
        return [Accumulate(steps)(running, negative(moved), *r)]

    blocks = floor_divide(add(n, _BLOCK - 1), _BLOCK)
    return for_loop(blocks, undo, [matrices.lower(cotangent)], [factor.type])[0]


cholesky = Cholesky()
