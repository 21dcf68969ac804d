"""Sylvester's equation, and the square root of a matrix, whose derivative solves one."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from plaingrad.ir import ArrayType, Atom
from plaingrad.primitives.complexes import complex_dtype
from plaingrad.primitives.elementwise import Cast, total
from plaingrad.primitives.linalg.family import MatrixFunction, stack_indices
from plaingrad.primitives.products import scale_matmul, transposed
from plaingrad.primitives.shapes import or_zeros
from plaingrad.staging.registry import register
from plaingrad.staging.staged import Staged, Tangent, Tangents


@register
class Sylvester(MatrixFunction):
    """The x for which a x + x b = q. It is NaN if an input is not finite."""

    name = "sylvester"
    inputs = ("a", "b", "q")
    outputs = ("x",)

    def infer(self, a: Atom, b: Atom, q: Atom) -> ArrayType:
        return q.type

    def compute(self, a: Any, b: Any, q: Any) -> Any:
        import scipy.linalg

        x = np.full(q.shape, np.nan, q.dtype)
        for i in stack_indices(q):
            if np.isfinite(a[i]).all() and np.isfinite(b[i]).all():
                x[i] = scipy.linalg.solve_sylvester(a[i], b[i], q[i])
        return x

    def jvp(self, primals: Sequence[Staged], out: Staged, tangents: Tangents) -> Tangent:
        da, db, dq = tangents
        left, right = None if da is None else scale_matmul(da, -out), None if db is None else scale_matmul(-out, db)
        return self(*primals[:2], or_zeros(total([dq, left, right]), out))

    def transpose(self, operands: Sequence[Any], cotangent: Staged) -> Tangents:
        return [None, None, self(transposed(operands[0]), transposed(operands[1]), cotangent)]


@register
class SquareRoot(MatrixFunction):
    """As `scipy.linalg.sqrtm`, with a complex result whatever its values."""

    name = "sqrtm"

    def infer(self, a: Atom) -> ArrayType:
        return ArrayType(a.type.shape, complex_dtype(a.type.dtype))

    def compute(self, a: Any) -> Any:
        import scipy.linalg

        root = np.empty(a.shape, complex_dtype(a.dtype))
        for i in stack_indices(a):
            root[i] = scipy.linalg.sqrtm(a[i])
        return root

    def jvp(self, primals: Sequence[Staged], out: Staged, tangents: Sequence[Staged]) -> Tangent:
        return sylvester(out, out, Cast(out.dtype)(tangents[0]))


sylvester, square_root = Sylvester(), SquareRoot()
