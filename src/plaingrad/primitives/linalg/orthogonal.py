"""The QR and singular value decompositions, and the pseudo-inverse.

Their factors come from LAPACK, since the signs are its choice.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from plaingrad.ir import ArrayType, Atom, Size
from plaingrad.primitives.elementwise import equal, scale, where
from plaingrad.primitives.linalg.elimination import inverse
from plaingrad.primitives.linalg.family import MatrixFunction
from plaingrad.primitives.linalg.matrices import (
    adjoint,
    as_column,
    as_row,
    column_sums,
    conjugated,
    corner,
    diagonal,
    identity_like,
    lower,
    on_diagonal,
    padded,
    real_dtype,
    real_part,
    shorter_side,
    stack_type,
    transposed,
    upper,
)
from plaingrad.primitives.linalg.spectra import reciprocal_gaps
from plaingrad.primitives.linalg.triangular import solve_lower
from plaingrad.primitives.products import matmul, scale_matmul
from plaingrad.primitives.registry import register
from plaingrad.primitives.shapes import Iota
from plaingrad.primitives.staged import Value, staged_size


def _sides(a: Value) -> tuple[Size, Size, Size]:
    """The numbers of rows and of columns, and the smaller of them."""
    rows, columns = a.type.shape[-2:]
    return rows, columns, shorter_side(rows, columns)


@register
@dataclass(frozen=True)
class Qr(MatrixFunction):
    """As `np.linalg.qr`. The derivatives need the first columns of `a` to be independent."""

    name = "qr"
    outputs = ("q", "r")
    complete: bool = False

    def infer(self, a: Atom) -> tuple[ArrayType, ArrayType]:
        m, n, k = _sides(a)
        inner = m if self.complete else k
        return stack_type(a, (m, inner), a.type.dtype), stack_type(a, (inner, n), a.type.dtype)

    def compute(self, a: Any) -> Any:
        return np.linalg.qr(a, "complete" if self.complete else "reduced")

    def jvp(self, primals: Sequence[Value], out: Value, tangents: Sequence[Value]) -> tuple[Value, Value]:
        (da,), (m, n, k) = tangents, _sides(primals[0])
        q, r = corner(out[0], m, k), corner(out[1], k, n)
        moved = transposed(solve_lower(transposed(corner(r, k, k)), transposed(corner(da, m, k))))
        # Qᴴ dA R⁻¹ is the sum of the skew Qᴴ dQ and the upper dR R⁻¹, whose diagonal is real.
        both = scale_matmul(adjoint(q), moved)
        skew = lower(both, -1) - adjoint(lower(both, -1))
        if both.dtype.kind == "c":
            skew = where(on_diagonal(both), both - real_part(both), skew)
        dq = moved + scale_matmul(q, skew - both)
        dr = upper(scale_matmul(adjoint(q), da) - scale_matmul(skew, r))
        if self.complete and m != k:
            return _completed_reflections(q, dq), padded(dr, m, n)
        return dq, dr


def _completed_reflections(q: Value, dq: Value) -> Value:
    """The tangent of the square product of Householder's reflections whose first columns are `q`.

    With W = q - I, and W₁ its top square, that product is I + W W₁⁻ᴴ Wᴴ.
    """
    m, _, k = _sides(q)
    w = q - identity_like(q)
    middle = adjoint(inverse(corner(w, k, k)))
    left, right = matmul(w, middle), matmul(middle, adjoint(w))
    inner = adjoint(dq) - scale_matmul(adjoint(corner(dq, k, k)), right)
    whole = scale_matmul(dq, right) + scale_matmul(left, inner)
    return _with_first_columns(whole, dq, m)


def _with_first_columns(whole: Value, first: Value, side: Size) -> Value:
    """The square matrix `whole`, with its first columns replaced."""
    is_first = as_row(Iota()(staged_size(side))) < first.shape[-1]
    return where(is_first, padded(first, side, side), whole)


@register
@dataclass(frozen=True)
class Svd(MatrixFunction):
    """As `np.linalg.svd`.

    Where the factors are not unique, their tangents are the smallest possible: the vectors that `full` adds do
    not turn among themselves, and a complex pair of vectors shares its change of phase equally.
    """

    name = "svd"
    outputs = ("u", "s", "vh")
    full: bool = False

    def infer(self, a: Atom) -> tuple[ArrayType, ArrayType, ArrayType]:
        (m, n, k), dtype = _sides(a), a.type.dtype
        u, vh = ((m, m), (n, n)) if self.full else ((m, k), (k, n))
        return stack_type(a, u, dtype), stack_type(a, [k], real_dtype(dtype)), stack_type(a, vh, dtype)

    def compute(self, a: Any) -> Any:
        return np.linalg.svd(a, self.full)

    def jvp(self, primals: Sequence[Value], out: Value, tangents: Sequence[Value]) -> tuple[Value, Value, Value]:
        (da,), (all_u, s, all_vh), (m, n, k) = tangents, out, _sides(primals[0])
        all_v = adjoint(all_vh)
        u, v = corner(all_u, m, k), corner(all_v, n, k)
        moved = scale_matmul(da, v)
        core = scale_matmul(adjoint(u), moved)
        together = scale(core + adjoint(core), 0.5 * reciprocal_gaps(s))
        sums = as_row(s) + as_column(s)
        apart = scale(core - adjoint(core), 0.5 / sums)
        du, dv = scale_matmul(u, together + apart), scale_matmul(v, together - apart)
        if m != k:
            du = du + scale(moved - scale_matmul(u, core), _longer(m, k, as_row(1 / s)))
        if n != k:
            outside = scale_matmul(adjoint(da), u) - scale_matmul(v, adjoint(core))
            dv = dv + scale(outside, _longer(n, k, as_row(1 / s)))
        if self.full:
            du, dv = _completed_basis(all_u, du), _completed_basis(all_v, dv)
        return du, real_part(diagonal(core)), adjoint(dv)


def _longer(side: Size, shorter: Size, slope: Value) -> Value:
    """`slope`, or zeros if a side that is a runtime value turns out to be the shorter."""
    return where(equal(staged_size(side), staged_size(shorter)), 0, slope)


def _completed_basis(basis: Value, change: Value) -> Value:
    """The tangent of a unitary matrix, given that of its first columns."""
    side, _, k = _sides(change)
    if side == k:
        return change
    following = scale_matmul(-corner(basis, side, k), scale_matmul(adjoint(change), basis))
    return _with_first_columns(following, change, side)


@register
class SingularValues(MatrixFunction):
    """As `np.linalg.svdvals`."""

    name = "svdvals"
    outputs = ("s",)

    def infer(self, a: Atom) -> ArrayType:
        return svd.infer(a)[1]

    def compute(self, a: Any) -> Any:
        return np.linalg.svdvals(a)

    def jvp(self, primals: Sequence[Value], out: Value, tangents: Sequence[Value]) -> Value:
        u, _, vh = svd(primals[0])
        return real_part(column_sums(scale(scale_matmul(tangents[0], adjoint(vh)), conjugated(u))))


@register
class PseudoInverse(MatrixFunction):
    """The pseudo-inverse of `a`, whose singular values are zero, to rounding, unless they exceed `cutoff`.

    Its derivatives are those at a constant rank. They need no gaps between singular values, as those of `svd` do.
    """

    name = "pinv"
    inputs = ("a", "cutoff")

    def has_slope(self, position: int) -> bool:
        return position == 0

    def infer(self, a: Atom, cutoff: Atom) -> ArrayType:
        return stack_type(a, a.type.shape[:-3:-1], a.type.dtype)

    def expand(self, a: Value, cutoff: Value) -> Value:
        return truncated_inverse(a, cutoff)

    def jvp(self, primals: Sequence[Value], out: Value, tangents: Sequence[Value]) -> Value:
        a, da = primals[0], tangents[0]
        m, n = a.type.shape[-2:]
        if isinstance(m, int) and isinstance(n, int) and m < n:
            return adjoint(_tall_pseudo_inverse_tangent(adjoint(a), adjoint(out), adjoint(da)))
        return _tall_pseudo_inverse_tangent(a, out, da)


def _tall_pseudo_inverse_tangent(a: Value, p: Value, da: Value) -> Value:
    """-P dA P + P Pᴴ dAᴴ (I - A P) + (I - P A) dAᴴ Pᴴ P, through squares of the number of columns only."""
    projector, back = matmul(p, a), adjoint(da)
    within = scale_matmul(p, da)
    off_range = scale_matmul(matmul(p, adjoint(p)), back - scale_matmul(scale_matmul(back, a), p))
    off_rows = scale_matmul(identity_like(projector) - projector, adjoint(within))
    return off_range + scale_matmul(off_rows - within, p)


qr, svd, singular_values, pseudo_inverse = Qr(), Svd(), SingularValues(), PseudoInverse()


def truncated_inverse(a: Value, cutoff: Value) -> Value:
    """The inverse of the part of `a` whose singular values exceed `cutoff`."""
    u, s, vh = svd(a)
    kept = s > as_column(cutoff)
    return matmul(adjoint(vh) * as_row(where(kept, 1 / where(kept, s, 1), 0)), adjoint(u))
