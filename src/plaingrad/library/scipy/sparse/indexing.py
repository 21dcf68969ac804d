"""Subscripts of sparse matrices. Each key becomes the positions that NumPy would take from a range."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from plaingrad.ir import BOOL, INDEX
from plaingrad.library.scipy.sparse import matrices
from plaingrad.library.scipy.sparse.compressed import Rows, Triplets, joined, sum_by, take
from plaingrad.library.scipy.sparse.dense import Matrix
from plaingrad.library.scipy.sparse.lines import Line
from plaingrad.library.scipy.sparse.storage import Storage
from plaingrad.library.support import sizes
from plaingrad.library.support.operands import strong
from plaingrad.library.support.replicas import Replica
from plaingrad.library.support.results import fresh, with_shape
from plaingrad.primitives.indexing import Scatter, read_span
from plaingrad.primitives.promotion import convert
from plaingrad.primitives.shapes import Iota, zeros
from plaingrad.staging.errors import Unsupported
from plaingrad.staging.staged import Int, Staged

_REFUSAL = "this subscript of a sparse matrix is not compiled"


def _pair(key: Any) -> tuple[Any, Any]:
    """Two slices or staged arrays, of which a mask has one axis."""
    keys = key if isinstance(key, tuple) else (key,)
    if len(keys) not in (1, 2) or any(part is None or part is Ellipsis for part in keys):
        raise Unsupported(_REFUSAL)
    first, second = (part if isinstance(part, slice) else strong(part) for part in (*keys, slice(None))[:2])
    for part, other in (first, second), (second, first):
        if not isinstance(part, slice):
            is_flat = part.dtype.kind == "b" or isinstance(other, slice)
            if part.dtype.kind not in "biu" or part.ndim > 2 - is_flat or (part.dtype.kind == "b" and not part.ndim):
                raise Unsupported(_REFUSAL)
    return first, second


def _is_all(key: Any) -> bool:
    return isinstance(key, slice) and key.start is None and key.stop is None and key.step is None


def get_item(matrix: matrices.Sparse, key: Any) -> Any:
    keys = _pair(key)
    if matrix.format in ("dia", "bsr", "coo"):
        raise Unsupported(_REFUSAL)
    ranks = tuple(None if isinstance(part, slice) else part.ndim for part in keys)
    if ranks == (0, 0) and matrix.layout == "dense":
        return matrix._data[keys]
    i, j = (Iota()(size)[part] for size, part in zip(matrix.shape, keys))
    if ranks == (0, 0):
        rows, i, j = (matrix.columns(), j, i) if matrix.layout == "csc" else (matrix.rows(), i, j)
        span = slice(rows.starts[i], rows.starts[i + 1])
        return np.sum(np.where(rows.indices[span] == j, rows.data[span], 0), dtype=matrix.dtype)
    if ranks == (1, 1) and matrix.format in ("csr", "csc"):
        i, j = np.broadcast_arrays(i, j)
        found = matrix.rows().select(i).triplets()
        values = sum_by(np.where(found.columns == take(j, found.rows), found.data, 0), found.rows, i.shape[0])
        return Matrix(values[None]) if matrix.is_matrix else values
    is_outer = ranks[0] == 2 and ranks[1] and sizes.same(i.shape[1], 1) and (j.ndim == 1 or sizes.same(j.shape[0], 1))
    if not (is_outer or None in ranks or ranks in ((0, 1), (1, 0))):
        raise Unsupported(_REFUSAL)
    part = _submatrix(matrix, keys, np.ravel(i), np.ravel(j))
    if matrix.is_matrix or 0 not in ranks:
        return part
    return Line((part if ranks[0] == 0 else part.T).asformat("coo"))


def _submatrix(matrix: matrices.Sparse, keys: tuple[Any, Any], i: Staged, j: Staged) -> matrices.Sparse:
    cls, shape = type(matrix), (i.shape[0], j.shape[0])
    if matrix.layout == "dense":
        return cls("dense", matrix.storage, shape, *(x[i[:, None], j] for x in (matrix._data, matrix._first)))
    if matrix.format not in ("csr", "csc"):
        raise Unsupported(_REFUSAL)
    rows, major, minor, key = (
        (matrix.rows(), i, j, keys[1]) if cls.format == "csr" else (matrix.columns(), j, i, keys[0])
    )
    rows, storage = rows.select(major), matrix.storage
    if not _is_all(key):
        rows = _flipped(_flipped(rows).select(minor))
        keeps_order = Storage.UNIQUE in storage and isinstance(key, slice) and key.step is None
        storage = storage if keeps_order else storage & ~Storage.EXACT | Storage.UNIQUE
    return cls(cls.format, storage, shape, *rows[:3])


def _flipped(rows: Rows) -> Rows:
    return rows.triplets().T.compressed()


def _set_compressed(matrix: matrices.Sparse, keys: tuple[Any, Any], value: Any, is_diagonal: bool = False) -> None:
    """As in SciPy, the entries that exist are written in the old array too, unless a diagonal adds to them."""
    if matrix.format not in ("csr", "csc") or isinstance(value, Replica):
        raise Unsupported("this assignment to a sparse matrix is not compiled")
    i, j = (Iota()(size)[part] for size, part in zip(matrix.shape, keys))
    old, is_outer = matrix.triplets(), any(isinstance(part, slice) for part in keys)
    if is_outer and isinstance(value, int | float) and value == 0:  # Whole rows or columns add nothing to the pattern.
        rows, columns = (Scatter()(zeros([size], BOOL), True, at) for size, at in zip(matrix.shape, (i, j)))
        new = old._replace(data=np.where(take(rows, old.rows) & take(columns, old.columns), 0, old.data))
        written = new.data
    else:
        i, j = np.broadcast_arrays(i[:, None] if is_outer and i.ndim and j.ndim else i, j)
        value = strong(value).ravel() if i.ndim < 2 else strong(value)
        i, j = (x if x.ndim else x[None] for x in (i, j))
        values = convert(np.zeros_like(i, matrix.dtype) + value, matrix.dtype)
        values = with_shape(values, i.shape, ValueError, "shape mismatch in assignment").ravel()
        indices, starts, slots = joined([old, Triplets(values, i.ravel(), j.ravel(), old.shape)], old.shape).pattern()
        count = old.data.shape[0]
        own, targets = read_span(slots, 0, count), convert(read_span(slots, count, values.shape[0]), INDEX)
        data = Scatter()(sum_by(old.data, own, indices.shape[0]), values, targets)
        new = Rows(data, indices, starts, old.shape).triplets()
        in_place = indices.shape[0] <= count if is_diagonal else True
        written = np.where(take(Scatter()(zeros(data.shape, BOOL), in_place, targets), own), take(data, own), old.data)
    shared = matrix._data
    matrix.become(matrix.of(new, matrix.storage & Storage.PRUNED))
    shared[...] = written


def set_item(matrix: matrices.Sparse, key: Any, value: Any) -> None:
    """A cell joins the pattern when it is assigned, unless that is with the constant 0."""
    keys = _pair(key)
    if matrix.layout != "dense":
        return _set_compressed(matrix, keys, value)
    if isinstance(value, matrices.Sparse):
        mask, value = value.asformat("lil")._first, value.toarray()
    else:
        value = value.A if isinstance(value, Matrix) else value
        mask = not (isinstance(value, int | float) and value == 0)
    is_line = np.ndim(value) == 2 and sum(isinstance(part, slice) or part.ndim for part in keys) == 1
    matrix._data[keys] = np.ravel(value) if is_line else value
    matrix._first[keys] = np.ravel(mask) if is_line else mask


def set_diagonal(matrix: matrices.Sparse, values: Any, k: Int = 0) -> None:
    (m, n), top, left, values = matrix.shape, sizes.at_least_zero(-k), sizes.at_least_zero(k), strong(values)
    count = sizes.smaller(sizes.minus(m, top), sizes.minus(n, left))
    if int(count) <= 0 or values.ndim > 1:
        raise Unsupported("this diagonal of a sparse matrix is not compiled")
    steps = Iota()(sizes.smaller(count, values.shape[0]) if values.ndim else count)
    assign = set_item if matrix.layout == "dense" else functools.partial(_set_compressed, is_diagonal=True)
    assign(matrix, (steps + top, steps + left), fresh(values[steps]) if values.ndim else values)
