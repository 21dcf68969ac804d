"""Eigenvalues and eigenvectors.

The vectors that a user sees come from LAPACK, since their signs and order are its choice.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from plaingrad.ir import ArrayType, Atom
from plaingrad.primitives.complexes import complex_dtype, conjugated, part_dtype, real_part
from plaingrad.primitives.control import cond, conform
from plaingrad.primitives.elementwise import Cast, scale, where
from plaingrad.primitives.linalg import rotations
from plaingrad.primitives.linalg.elimination import inverse
from plaingrad.primitives.linalg.family import MatrixFunction, for_each_matrix, stack_indices, stack_type
from plaingrad.primitives.linalg.gaps import gaps_of, reciprocal, repeats
from plaingrad.primitives.linalg.matrices import adjoint, as_column, as_row, column_sums, diagonal, hermitian
from plaingrad.primitives.products import scale_matmul, transposed
from plaingrad.primitives.reductions import Max, Min, everywhere
from plaingrad.primitives.shapes import Iota
from plaingrad.staging.registry import register
from plaingrad.staging.staged import Staged, Tangent, Tangents, atom_of


def _keep_real(vectors: Staged, change: Staged, anchors: Staged) -> Staged:
    """`change` plus the turn of each vector that keeps its element at `anchors`, a mask, on the real line."""
    anchor = as_row(column_sums(where(anchors, vectors.real, 0)))
    drift = as_row(column_sums(where(anchors, change.imag, 0)))
    return change - scale(drift, 1j * vectors * where(anchor == 0, 0, 1 / anchor))


@register
@dataclass(frozen=True)
class Eigh(MatrixFunction):
    """As `np.linalg.eigh` or, if `robust`, by LAPACK's relatively robust representations, which SciPy prefers.

    The method, and the triangle that it reads, decide the signs of the vectors.
    """

    name = "eigh"
    outputs = ("values", "vectors")
    loci = repeats(lambda a, values, vectors: values, (1,))
    upper: bool = False
    robust: bool = False

    @property
    def gufuncs(self) -> tuple[str, ...]:
        return () if self.robust else ("eigh_up" if self.upper else "eigh_lo",)

    def infer(self, a: Atom) -> tuple[ArrayType, ArrayType]:
        return stack_type(a, a.type.shape[-1:], part_dtype(a.type.dtype)), a.type

    def compute(self, a: Any) -> Any:
        if not self.robust:
            return np.linalg.eigh(a, "U" if self.upper else "L")
        import scipy.linalg

        values, vectors = np.empty(a.shape[:-1], part_dtype(a.dtype)), np.empty(a.shape, a.dtype)
        for i in stack_indices(a):
            values[i], vectors[i] = scipy.linalg.eigh(a[i], lower=not self.upper, check_finite=False)
        return values, vectors

    def jvp(self, primals: Sequence[Staged], out: Sequence[Staged], tangents: Sequence[Staged]) -> Tangents:
        (values, vectors), (da,) = out, tangents
        moved = scale_matmul(hermitian(adjoint(da) if self.upper else da), vectors)
        mixing = scale_matmul(adjoint(vectors), moved)
        change = scale_matmul(vectors, scale(mixing, reciprocal(gaps_of(values), values)))
        if vectors.dtype.kind == "c":
            # LAPACK leaves real the row at which its reduction starts.
            n = vectors.shape[-1]
            change = _keep_real(vectors, change, as_column(Iota()(n)) + self.upper == (n if self.upper else 0))
        return _rayleigh(vectors, moved), change


def _rayleigh(vectors: Staged, moved: Staged) -> Staged:
    return real_part(column_sums(scale(moved, conjugated(vectors))))


def _rotate_if_tiny(primitive: MatrixFunction, a: Staged) -> Any:
    """The eigenvalues and, if the primitive gives them, the vectors."""
    lapack = primitive.with_rules(expand=None)
    if a.dtype.kind == "c" or a.type.shape[-1] not in rotations.SIDES:
        return lapack(a)
    types = primitive.result_types((atom_of(a),), ())

    def inline() -> list[Atom]:
        return list(map(conform, for_each_matrix(lambda one: rotations.diagonalise(one)[: len(types)], a), types))

    is_safe = everywhere(abs(a) < np.finfo(a.dtype).max / 1024)
    return primitive.from_tuple(cond(is_safe, inline, lambda: primitive.as_tuple(lapack(a))))


@register
class UnsignedEigh(Eigh):
    """As `eigh`, for uses to which the signs of the vectors do not matter."""

    name = "unsigned_eigh"

    def expand(self, a: Staged) -> Any:
        return _rotate_if_tiny(self, a)


@register
class Eigvalsh(MatrixFunction):
    """As `np.linalg.eigvalsh`, of the lower triangle."""

    name, gufuncs = "eigvalsh", ("eigvalsh_lo",)
    outputs = ("values",)
    loci = repeats(lambda a, values: values, ())

    def infer(self, a: Atom) -> ArrayType:
        return eigh.infer(a)[0]

    def compute(self, a: Any) -> Any:
        return np.linalg.eigvalsh(a)

    def expand(self, a: Staged) -> Any:
        return _rotate_if_tiny(self, a)

    def jvp(self, primals: Sequence[Staged], out: Staged, tangents: Sequence[Staged]) -> Tangent:
        _, vectors = UnsignedEigh()(primals[0])
        return _rayleigh(vectors, scale_matmul(hermitian(tangents[0]), vectors))


@register
class Eig(MatrixFunction):
    """As `np.linalg.eig`, with complex results whatever their values."""

    name = "eig"
    outputs = ("values", "vectors")
    loci = repeats(lambda a, values, vectors: values, None, least_order=2)  # A defective matrix lacks some vectors.

    def infer(self, a: Atom) -> tuple[ArrayType, ArrayType]:
        dtype = complex_dtype(a.type.dtype)
        return stack_type(a, a.type.shape[-1:], dtype), ArrayType(a.type.shape, dtype)

    def compute(self, a: Any) -> Any:
        return tuple(part.astype(complex_dtype(a.dtype), copy=False) for part in np.linalg.eig(a))

    def jvp(self, primals: Sequence[Staged], out: Sequence[Staged], tangents: Sequence[Staged]) -> Tangents:
        values, vectors = out
        mixing = scale_matmul(inverse(vectors), scale_matmul(Cast(vectors.dtype)(tangents[0]), vectors))
        change = scale_matmul(vectors, scale(mixing, reciprocal(gaps_of(values), values)))
        # LAPACK gives each vector the length 1, and makes its largest element real.
        change = change - scale(as_row(_rayleigh(vectors, change)), vectors)
        return diagonal(mixing), _keep_real(vectors, change, _largest_real(vectors))


def _largest_real(vectors: Staged) -> Staged:
    """A mask of the first of the largest real elements in each column."""
    down = (vectors.ndim - 2,)
    size, row = where(vectors.imag == 0, abs(vectors.real), 0), as_column(Iota()(vectors.shape[-1]))
    return row == as_row(Min(down)(where(size == as_row(Max(down)(size)), row, vectors.shape[-1])))


@register
class Eigvals(MatrixFunction):
    """As `np.linalg.eigvals`, with complex results whatever their values."""

    name = "eigvals"
    outputs = ("values",)
    loci = repeats(lambda a, values: values, None, least_order=2)

    def infer(self, a: Atom) -> ArrayType:
        return eig.infer(a)[0]

    def compute(self, a: Any) -> Any:
        return np.linalg.eigvals(a).astype(complex_dtype(a.dtype), copy=False)

    def jvp(self, primals: Sequence[Staged], out: Staged, tangents: Sequence[Staged]) -> Tangent:
        values, vectors = eig(primals[0])
        moved = scale_matmul(Cast(vectors.dtype)(tangents[0]), vectors)
        changes = column_sums(scale(moved, transposed(inverse(vectors))))
        # LAPACK may find the values in another order when it finds the vectors too.
        return np.take_along_axis(changes, matching(out, values), -1)  # type: ignore[arg-type]


def matching(wanted: Staged, found: Staged) -> Staged:
    """The position in `found` of the value nearest to each that is `wanted`, and its own position on a tie."""
    distances = abs(as_row(wanted) - as_column(found))
    nearest = np.argmin(distances, -2)
    own = diagonal(distances) == Min((distances.ndim - 2,))(distances)
    return where(own, Iota()(wanted.shape[-1]), nearest)


eigh, eigvalsh, eig, eigvals = Eigh(), Eigvalsh(), Eig(), Eigvals()
