"""Parts and rearrangements of a stack of matrices, whose last two axes are the rows and the columns."""

from __future__ import annotations

from plaingrad.ir import Size
from plaingrad.primitives.complexes import conjugated, real_part
from plaingrad.primitives.elementwise import Cast, equal, less_equal, where
from plaingrad.primitives.fft import zero_padded
from plaingrad.primitives.indexing import Gather, Read
from plaingrad.primitives.products import transposed
from plaingrad.primitives.reductions import Sum
from plaingrad.primitives.shapes import Iota, broadcast, move_axis, permute, reshape, size_atoms
from plaingrad.primitives.ufuncs import minimum
from plaingrad.staging.staged import Index, Staged, size_of, wrap


def shorter_side(rows: Index, columns: Index) -> Size:
    rows, columns = size_of(rows), size_of(columns)
    return size_of(rows if rows == columns else minimum(*map(wrap, size_atoms([rows, columns]))))


def adjoint(a: Staged) -> Staged:
    return conjugated(transposed(a))


def as_row(v: Staged) -> Staged:
    return reshape(v, (*v.shape[:-1], 1, v.shape[-1]))


def as_column(v: Staged) -> Staged:
    return reshape(v, (*v.shape, 1))


def as_factor(scalars: Staged) -> Staged:
    """A scalar for each matrix, as a matrix of one element."""
    return reshape(scalars, (*scalars.shape, 1, 1))


def _positions(a: Staged) -> tuple[Staged, Staged]:
    return as_column(Iota()(a.shape[-2])), Iota()(a.shape[-1])


def on_diagonal(a: Staged) -> Staged:
    return equal(*_positions(a))


def lower(a: Staged, offset: int = 0) -> Staged:
    """As `np.tril`."""
    row, column = _positions(a)
    return where(less_equal(column, row + offset), a, 0)


def upper(a: Staged, offset: int = 0) -> Staged:
    """As `np.triu`."""
    row, column = _positions(a)
    return where(less_equal(row + offset, column), a, 0)


def identity_like(a: Staged) -> Staged:
    return broadcast(Cast(a.dtype)(on_diagonal(a)), a.shape)


def hermitian(a: Staged) -> Staged:
    """The Hermitian matrix that has the lower triangle of `a`."""
    row, column = _positions(a)
    full = where(less_equal(column, row), a, adjoint(a))
    return where(on_diagonal(a), real_part(a), full) if a.dtype.kind == "c" else full


def diagonal(a: Staged) -> Staged:
    places = Iota()(shorter_side(*a.shape[-2:]))
    matrices_first = permute(a, (a.ndim - 2, a.ndim - 1, *range(a.ndim - 2)))
    return move_axis(Gather()(matrices_first, places, places), 0, a.ndim - 2)


def column_sums(a: Staged) -> Staged:
    return Sum((a.ndim - 2,))(a)


def element_sum(a: Staged) -> Staged:
    return Sum((a.ndim - 2, a.ndim - 1))(a)


def corner(a: Staged, rows: Index, columns: Index) -> Staged:
    """The first rows and columns."""
    shape = (*a.shape[:-2], rows, columns)
    if tuple(map(size_of, shape)) == a.type.shape:
        return a
    return Read((1,) * a.ndim)(a, *size_atoms([*[0] * a.ndim, *shape]))


def padded(a: Staged, rows: Index, columns: Index) -> Staged:
    """The matrices of this shape that have `a` as their corner, and zeros elsewhere."""
    shape = (*a.shape[:-2], rows, columns)
    return a if tuple(map(size_of, shape)) == a.type.shape else zero_padded(a, shape)
