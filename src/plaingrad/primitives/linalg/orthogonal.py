"""The QR and singular value decompositions, whose factors have the signs that LAPACK gives them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from plaingrad.ir import ArrayType, Atom, Size
from plaingrad.primitives.complexes import conjugated, part_dtype, real_part
from plaingrad.primitives.elementwise import equal, less, scale, where
from plaingrad.primitives.linalg import matrices
from plaingrad.primitives.linalg.elimination import inverse
from plaingrad.primitives.linalg.family import Algorithm, MatrixFunction, stack_type
from plaingrad.primitives.linalg.gaps import gaps_of, is_rounding, reciprocal, repeats
from plaingrad.primitives.linalg.matrices import (
    adjoint,
    as_column,
    as_row,
    column_sums,
    corner,
    diagonal,
    lower,
    padded,
    upper,
)
from plaingrad.primitives.linalg.triangular import solve_lower
from plaingrad.primitives.linalg.workspace import Grid, Workspace
from plaingrad.primitives.products import matmul, scale_matmul, transposed
from plaingrad.primitives.shapes import Iota, element_count, empty
from plaingrad.staging.loci import Kind, Locus
from plaingrad.staging.registry import register
from plaingrad.staging.staged import Int, Staged, Tangent, Tangents, staged_size, wrap


def _sides(a: Staged | Atom) -> tuple[Size, Size, Size]:
    """The numbers of rows and of columns, and the smaller of them."""
    rows, columns = a.type.shape[-2:]
    return rows, columns, matrices.shorter_side(rows, columns)


def _lacks_rank(spectrum: Callable[..., Staged], rough: tuple[int, ...] | None) -> Locus:
    def test(order: int, *operands: Staged) -> Staged:
        return is_rounding(as_row(values := spectrum(*operands)), values)

    return Locus(Kind.POLE, None, 0, test, rough)


@register
@dataclass(frozen=True)
class Qr(Algorithm):
    """As `np.linalg.qr`. The derivatives need the first columns of `a` to be independent."""

    name = "qr"
    outputs = ("q", "r")
    loci = (_lacks_rank(lambda a, q, r: diagonal(r), None),)
    complete: bool = False

    def infer(self, a: Atom) -> tuple[ArrayType, ArrayType]:
        m, n, k = _sides(a)
        inner = m if self.complete else k
        return stack_type(a, (m, inner), a.type.dtype), stack_type(a, (inner, n), a.type.dtype)

    def compute(self, a: Any) -> Any:
        return np.linalg.qr(a, "complete" if self.complete else "reduced")

    def work(self, *operands: Staged) -> Int:
        rows, columns = operands[0].shape[-2:]
        return element_count([3, rows, rows if self.complete else columns, columns])

    def expand(self, *operands: Staged) -> Any:
        if operands[0].dtype.kind == "c":
            return self.with_rules(expand=None)(*operands)
        return super().expand(*operands)

    def kernel(self, space: Workspace, *operands: Grid) -> list[Grid]:
        (a,) = operands
        m, n, k = (size if isinstance(size, int) else wrap(size) for size in _sides(a.atom))
        inner = m if self.complete else k
        weights = space.variable(empty([k], a.dtype))
        q = space.variable(matrices.identity_like(empty([m, inner], a.dtype)))
        for j in space.range(0, k, a, weights):
            weights[j] = _make_reflection(space, a, j)
            _reflect(space, a, j, weights[j], a, j + 1)
        for step in space.range(0, k, q):
            j = k - 1 - step
            _reflect(space, a, j, weights[j], q, j)
        return [q, space.variable(upper(corner(wrap(a.contents()), inner, n)))]

    def jvp(self, primals: Sequence[Staged], out: Sequence[Staged], tangents: Sequence[Staged]) -> Tangents:
        (da,), (m, n, k) = tangents, _sides(primals[0])
        q, r = corner(out[0], m, k), corner(out[1], k, n)
        moved = transposed(solve_lower(transposed(corner(r, k, k)), transposed(corner(da, m, k))))
        # Qᴴ dA R⁻¹ is the sum of the skew Qᴴ dQ and the upper dR R⁻¹, whose diagonal is real.
        both = scale_matmul(adjoint(q), moved)
        skew = lower(both, -1) - adjoint(lower(both, -1))
        if both.dtype.kind == "c":
            skew = where(matrices.on_diagonal(both), both - real_part(both), skew)
        dq = moved + scale_matmul(q, skew - both)
        dr = upper(scale_matmul(adjoint(q), da) - scale_matmul(skew, r))
        if self.complete and m != k:
            return _completed_reflections(q, dq), padded(dr, m, n)
        return dq, dr


def _make_reflection(space: Workspace, a: Grid, j: Int) -> Staged:
    """The weight w of the reflection I - w v vᵀ that clears column `j` below the diagonal, where v then lies.

    The element of v on the diagonal is 1. As in LAPACK, a column that is clear already is not reflected.
    """
    head, largest = a[j, j], space.variable(a.dtype.type(0))
    for i in space.range(j + 1, a.shape[0], largest):
        largest[()] = np.maximum(largest[()], abs(a[i, j]))
    is_clear, unit = largest[()] == 0, np.maximum(largest[()], abs(head))
    squares = space.variable(np.square(head / unit))
    for i in space.range(j + 1, a.shape[0], squares):
        squares[()] += np.square(a[i, j] / unit)
    a[j, j] = image = where(is_clear, head, -np.copysign(unit * np.sqrt(squares[()]), head))
    for i in space.range(j + 1, a.shape[0], a):
        a[i, j] /= where(is_clear, 1, head - image)
    return where(is_clear, 0, 1 - head / image)


def _reflect(space: Workspace, a: Grid, j: Int, weight: Staged, x: Grid, first: Int) -> None:
    """Apply the reflection in column `j` of `a` to the columns of `x` from `first` on."""
    for column in space.range(first, x.shape[1], x):
        along = space.variable(x[j, column])
        for i in space.range(j + 1, x.shape[0], along):
            along[()] += a[i, j] * x[i, column]
        change = scale(weight, along[()])
        x[j, column] -= change
        for i in space.range(j + 1, x.shape[0], x):
            x[i, column] -= change * a[i, j]


def _completed_reflections(q: Staged, dq: Staged) -> Staged:
    """The tangent of the square product of Householder's reflections whose first columns are `q`.

    With W = q - I, and W₁ its top square, that product is I + W W₁⁻ᴴ Wᴴ.
    """
    m, _, k = _sides(q)
    w = q - matrices.identity_like(q)
    middle = adjoint(inverse(corner(w, k, k)))
    left, right = matmul(w, middle), matmul(middle, adjoint(w))
    inner = adjoint(dq) - scale_matmul(adjoint(corner(dq, k, k)), right)
    whole = scale_matmul(dq, right) + scale_matmul(left, inner)
    return _with_first_columns(whole, dq, m)


def _with_first_columns(whole: Staged, first: Staged, side: Size) -> Staged:
    """The square matrix `whole`, with its first columns replaced."""
    is_first = as_row(Iota()(staged_size(side))) < first.shape[-1]
    return where(is_first, padded(first, side, side), whole)


@register
@dataclass(frozen=True)
class Svd(MatrixFunction):
    """As `np.linalg.svd`.

    The vectors that `full` adds are not unique, and their tangents are the smallest possible: they do not turn among
    themselves.
    """

    name = "svd"
    outputs = ("u", "s", "vh")
    loci = (*repeats(lambda a, u, s, vh: s, (0, 2)), _lacks_rank(lambda a, u, s, vh: s, (0, 2)))
    full: bool = False

    def infer(self, a: Atom) -> tuple[ArrayType, ArrayType, ArrayType]:
        (m, n, k), dtype = _sides(a), a.type.dtype
        u, vh = ((m, m), (n, n)) if self.full else ((m, k), (k, n))
        return stack_type(a, u, dtype), stack_type(a, [k], part_dtype(dtype)), stack_type(a, vh, dtype)

    @property
    def gufuncs(self) -> tuple[str, ...]:
        return ("svd_f" if self.full else "svd_s",)

    def compute(self, a: Any) -> Any:
        return np.linalg.svd(a, self.full)

    def jvp(self, primals: Sequence[Staged], out: Sequence[Staged], tangents: Sequence[Staged]) -> Tangents:
        (da,), (all_u, s, all_vh), (m, n, k) = tangents, out, _sides(primals[0])
        all_v = adjoint(all_vh)
        u, v = corner(all_u, m, k), corner(all_v, n, k)
        moved = scale_matmul(da, v)
        core = scale_matmul(adjoint(u), moved)
        together = scale(core + adjoint(core), 0.5 * reciprocal(gaps_of(s), s))
        apart = scale(core - adjoint(core), 0.5 * reciprocal(as_row(s) + as_column(s), s))
        du, dv = scale_matmul(u, together + apart), scale_matmul(v, together - apart)
        if m != k:
            du = du + scale(moved - scale_matmul(u, core), _longer(m, k, reciprocal(as_row(s), s)))
        if n != k:
            outside = scale_matmul(adjoint(da), u) - scale_matmul(v, adjoint(core))
            dv = dv + scale(outside, _longer(n, k, reciprocal(as_row(s), s)))
        if da.dtype.kind == "c":
            # LAPACK leaves real the first row of v or, if the matrix is wide, that of u.
            turn = 1j * where(less(staged_size(m), staged_size(n)), _drift(u, du), _drift(v, dv))
            du, dv = du - scale(turn, u), dv - scale(turn, v)
        if self.full:
            du, dv = _completed_basis(all_u, du), _completed_basis(all_v, dv)
        return du, real_part(diagonal(core)), adjoint(dv)


def _drift(vectors: Staged, change: Staged) -> Staged:
    """The change of phase of each vector's first element, which is real. One that is all but zero has no phase."""
    first = as_column(Iota()(vectors.shape[-2])) == 0
    anchor, rise = (as_row(column_sums(where(first, x, 0))) for x in (vectors.real, change.imag))
    is_lost = abs(anchor) < np.finfo(anchor.dtype).eps ** (1 / 3)
    return scale(rise, where(is_lost, 0, 1 / where(is_lost, 1, anchor)))


def _longer(side: Size, shorter: Size, derivative: Staged) -> Staged:
    """`derivative`, or zeros if a side that is a runtime value turns out to be the shorter."""
    return where(equal(staged_size(side), staged_size(shorter)), 0, derivative)


def _completed_basis(basis: Staged, change: Staged) -> Staged:
    """The tangent of a unitary matrix, given that of its first columns."""
    side, _, k = _sides(change)
    if side == k:
        return change
    following = scale_matmul(-corner(basis, side, k), scale_matmul(adjoint(change), basis))
    return _with_first_columns(following, change, side)


@register
class SingularValues(MatrixFunction):
    """As `np.linalg.svdvals`."""

    name, gufuncs = "svdvals", ("svd",)
    outputs = ("s",)
    loci = (*repeats(lambda a, s: s, ()), _lacks_rank(lambda a, s: s, ()))

    def infer(self, a: Atom) -> ArrayType:
        return svd.infer(a)[1]

    def compute(self, a: Any) -> Any:
        return np.linalg.svdvals(a)

    def jvp(self, primals: Sequence[Staged], out: Staged, tangents: Sequence[Staged]) -> Tangent:
        u, _, vh = svd(primals[0])
        return real_part(matrices.column_sums(scale(scale_matmul(tangents[0], adjoint(vh)), conjugated(u))))


qr, svd, singular_values = Qr(), Svd(), SingularValues()
