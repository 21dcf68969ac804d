"""The pseudo-inverse, and least squares."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from plaingrad.ir import ArrayType, Atom
from plaingrad.primitives.complexes import part_dtype
from plaingrad.primitives.elementwise import total, where
from plaingrad.primitives.linalg.family import MatrixFunction, stack_indices, stack_type
from plaingrad.primitives.linalg.matrices import adjoint, as_column, as_row, identity_like
from plaingrad.primitives.linalg.orthogonal import singular_values, svd
from plaingrad.primitives.products import matmul, scale_matmul
from plaingrad.primitives.shapes import StopGradient, or_zeros
from plaingrad.staging.registry import register
from plaingrad.staging.staged import Staged, Tangent, Tangents


@register
class PseudoInverse(MatrixFunction):
    """The pseudo-inverse of `a`, whose singular values are zero, to rounding, unless they exceed `cutoff`.

    Its derivatives are those at a constant rank. They need no gaps between singular values, as those of `svd` do.
    """

    name = "pinv"
    inputs = ("a", "cutoff")
    differentiable_inputs = (0,)

    def infer(self, a: Atom, cutoff: Atom) -> ArrayType:
        return stack_type(a, a.type.shape[:-3:-1], a.type.dtype)

    def expand(self, a: Staged, cutoff: Staged) -> Staged:
        return truncated_inverse(a, cutoff)

    def jvp(self, primals: Sequence[Staged], out: Staged, tangents: Sequence[Staged]) -> Tangent:
        a, da = primals[0], tangents[0]
        m, n = a.type.shape[-2:]
        if isinstance(m, int) and isinstance(n, int) and m < n:
            return adjoint(_tall_pseudo_inverse_tangent(adjoint(a), adjoint(out), adjoint(da)))
        return _tall_pseudo_inverse_tangent(a, out, da)


def _tall_pseudo_inverse_tangent(a: Staged, p: Staged, da: Staged) -> Staged:
    """-P dA P + P Pᴴ dAᴴ (I - A P) + (I - P A) dAᴴ Pᴴ P, through squares of the number of columns only."""
    projector, back = matmul(p, a), adjoint(da)
    within = scale_matmul(p, da)
    # A P is taken from factors of moderate size, so that no product in either mode has three of P's size.
    unit = StopGradient()(np.max(abs(p), (-2, -1), keepdims=True, initial=np.finfo(p.dtype).tiny))
    off_range = scale_matmul(matmul(p, adjoint(p)), back - scale_matmul(scale_matmul(back, a * unit), p / unit))
    off_rows = scale_matmul(identity_like(projector) - projector, adjoint(within))
    return off_range + scale_matmul(off_rows - within, p)


@register
class LeastSquares(MatrixFunction):
    """The x that `pinv` of `a` gives for the matrix `b`, which LAPACK finds for less, and the singular values.

    The cutoff is `ratio`, which lies between 0 and 1, times the largest of those.
    """

    name = "least_squares"
    inputs = ("a", "b", "ratio")
    outputs = ("x", "s")
    differentiable_inputs = (0, 1)

    def infer(self, a: Atom, b: Atom, ratio: Atom) -> tuple[ArrayType, ArrayType]:
        return stack_type(a, (a.type.shape[-1], b.type.shape[-1]), a.type.dtype), singular_values.infer(a)

    def compute(self, a: Any, b: Any, ratio: Any) -> tuple[Any, Any]:
        x = np.zeros((*a.shape[:-2], a.shape[-1], b.shape[-1]), a.dtype)
        values = np.empty((*a.shape[:-2], min(a.shape[-2:])), part_dtype(a.dtype))
        for i in stack_indices(a):
            x[i], _, _, values[i] = np.linalg.lstsq(a[i], b[i], ratio[i])
        return x, values

    def jvp(self, primals: Sequence[Staged], out: Sequence[Staged], tangents: Tangents) -> Tangents:
        (a, b, ratio), (x, values), (da, db, _) = primals, out, tangents
        p = pseudo_inverse(a, ratio * np.max(values, -1, initial=0))
        if da is None:
            return scale_matmul(p, or_zeros(db, b)), None
        # dx = P (db - dA x) + P Pᴴ dAᴴ (b - A x) + (I - P A) dAᴴ Pᴴ x
        off_rows = scale_matmul(adjoint(da), matmul(adjoint(p), x))
        off_range = scale_matmul(adjoint(p), scale_matmul(adjoint(da), b - matmul(a, x)))
        within = total([db, off_range, scale_matmul(da, -x), scale_matmul(a, -off_rows)])
        return off_rows + scale_matmul(p, or_zeros(within, b)), singular_values.jvp([a], values, [da])


pseudo_inverse, least_squares = PseudoInverse(), LeastSquares()


def truncated_inverse(a: Staged, cutoff: Staged) -> Staged:
    """The inverse of the part of `a` whose singular values exceed `cutoff`."""
    u, s, vh = svd(a)
    kept = s > as_column(cutoff)
    return matmul(adjoint(vh) * as_row(where(kept, 1 / where(kept, s, 1), 0)), adjoint(u))
