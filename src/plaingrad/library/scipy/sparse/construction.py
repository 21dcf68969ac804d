"""The constructors of sparse matrices, and the functions that build one from diagonals, blocks or other matrices."""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse

from plaingrad.ir import INDEX
from plaingrad.library.scipy.sparse.compressed import Shape, Triplets, joined, like
from plaingrad.library.scipy.sparse.dense import Matrix
from plaingrad.library.scipy.sparse.lines import Line
from plaingrad.library.scipy.sparse.matrices import Sparse, class_for, result_class
from plaingrad.library.scipy.sparse.storage import FORMATS, Storage
from plaingrad.library.support import sizes
from plaingrad.library.support.arguments import ABSENT, DTypeLike, only, read_dtype, read_int, read_shape, read_size
from plaingrad.library.support.operands import as_array, as_list, is_sequence, strong
from plaingrad.library.support.replicas import substitutes, traced
from plaingrad.library.support.results import agreed_size, fresh
from plaingrad.primitives.checks import require
from plaingrad.primitives.promotion import convert
from plaingrad.primitives.shapes import Iota, broadcast, zeros
from plaingrad.staging.errors import Unsupported
from plaingrad.staging.staged import Int, Staged

_LENGTHS = "all index and data arrays must have the same length"


def _defines(*names: str) -> Callable[[Any], Any]:
    """The function is given the real one first, whose name or whose result on samples decides the class."""

    def record(function: Any) -> Any:
        for name in names:
            real = getattr(scipy.sparse, name)
            substitutes(real)(traced(functools.partial(function, real)))
        return function

    return record


def _read_shape(shape: Any) -> Shape:
    if len(lengths := read_shape(shape)) != 2:
        raise Unsupported("only a sparse array of two axes is compiled")
    return lengths[0], lengths[1]


def _values(data: Any, dtype: DTypeLike, copy: bool = False, ndim: int = 1) -> Staged:
    data = as_array(data)
    data = convert(data, read_dtype(dtype, data.dtype))
    if data.ndim != ndim or data.dtype.kind == "b":
        raise Unsupported("a sparse matrix of such values is not compiled")
    return fresh(data) if copy else data


def _positions(given: Any, copy: bool, narrows: bool) -> Staged:
    """Where SciPy `narrows` indices to 32 bits, it shares only those that are so already."""
    positions = as_array(given)
    copy = copy or positions.dtype.itemsize < 4 or (narrows and positions.dtype.itemsize > 4)
    if positions.ndim != 1:
        raise Unsupported("an array of indices that has not one axis is not compiled")
    return convert(positions, INDEX) if positions.dtype.kind != "i" else fresh(positions) if copy else positions


def _detached(part: Staged) -> Staged:
    """A compressed matrix copies a view of less than half an array."""
    size, whole = part.type.size, as_array(part).cell.value.type.size
    return fresh(part) if size is not None and whole is not None and size < whole // 2 else part


def _extent(positions: Staged, size: Int | None, data: Staged, axis: int) -> Int:
    """The size along an axis, within which the positions are checked to be."""
    agreed_size(positions.shape[0], data.shape[0], ValueError, _LENGTHS)
    highest = convert(np.max(positions, initial=-1), INDEX)
    require(np.min(positions, initial=0) >= 0, ValueError, f"negative axis {axis} index")
    if size is None:
        require(highest >= 0, ValueError, "cannot infer dimensions from zero sized index arrays")
        return sizes.normal(highest + 1)
    require(highest < size, ValueError, f"axis {axis} index {{}} exceeds matrix dimension {{}}", highest, size)
    return size


def _empty(shape: Shape, dtype: np.dtype[Any]) -> Triplets:
    return Triplets(zeros([0], dtype), zeros([0], INDEX), zeros([0], INDEX), shape)


@_defines(*(f"{format}_{suffix}" for format in FORMATS if format != "bsr" for suffix in ("array", "matrix")))
def construct(real: Any, arg1: Any, shape: Any = None, dtype: DTypeLike = None, copy: bool = False) -> Sparse:
    cls = class_for(real.__name__[:3], real.__name__.endswith("matrix"))
    given = (None, None) if shape is None else _read_shape(shape)
    if not isinstance(arg1, tuple):
        if isinstance(arg1, Sparse):
            source = arg1.with_data(convert(arg1._data, read_dtype(dtype))) if dtype is not None else arg1
            made = source.as_class(cls, copy or cls.format == "dok")
            made = cls(made.layout, made.storage, made.shape, made._data, made._first, made._second)
        else:
            made = cls.from_dense(_values(arg1.A if isinstance(arg1, Matrix) else arg1, dtype, ndim=2))
        if shape is not None and tuple(map(int, given)) != tuple(map(int, made.shape)):  # type: ignore[arg-type]
            raise Unsupported("a sparse matrix is given another shape")
        return made
    if len(arg1) == 2 and not any(map(is_sequence, arg1)):
        only("shape", shape, None)
        return cls.of(_empty(_read_shape(arg1), read_dtype(dtype)), Storage.EXACT | Storage.UNIQUE)
    if cls.format == "dia" and len(arg1) == 2 and shape is not None:
        offsets = _positions(np.atleast_1d(strong(arg1[1])), copy, narrows=True)
        data = _values(np.atleast_2d(strong(arg1[0])), dtype, copy, ndim=2)
        agreed_size(data.shape[0], offsets.shape[0], ValueError, "the numbers of diagonals and of offsets differ")
        require(np.all(np.diff(np.sort(offsets)) != 0), ValueError, "offset array contains duplicates")
        return cls("dia", Storage.EXACT, _read_shape(shape), data, offsets)
    if cls.format in ("csr", "csc", "coo") and len(arg1) == 2 and len(places := as_list(arg1[1])) == 2:
        data, (rows, columns) = _values(arg1[0], dtype, copy), (_positions(x, copy, cls.is_matrix) for x in places)
        extents = _extent(rows, given[0], data, 0), _extent(columns, given[1], data, 1)
        return class_for("coo", cls.is_matrix)("coo", Storage.EXACT, extents, data, rows, columns).as_class(cls)
    if cls.format not in ("csr", "csc") or len(arg1) != 3:
        raise Unsupported(f"this way of making a {real.__name__} is not compiled")
    data, (indices, starts) = _values(arg1[0], dtype, copy), (_positions(x, copy, cls.is_matrix) for x in arg1[1:])
    data, indices = map(_detached, (data, indices))
    major, count = int(cls.format == "csc"), sizes.at_least_zero(sizes.minus(starts.shape[0], 1))
    is_valid = (starts[0] == 0) & (starts[-1] == data.shape[0]) & np.all(np.diff(starts) >= 0)
    require(is_valid, ValueError, "the index pointer must rise from 0 to the number of entries")
    if (expected := given[major]) is not None:
        count = agreed_size(count, expected, ValueError, "the size of the index pointer does not fit the shape")
    other = _extent(indices, given[1 - major], data, 1 - major)
    return cls(cls.format, Storage.EXACT, (other, count) if major else (count, other), data, indices, starts)


def _is_old(real: Any) -> bool:
    return not real.__name__.endswith("array")


def _in_format(entries: Triplets, format: str | None, is_matrix: bool, storage: Storage = Storage.NONE) -> Sparse:
    only("format", format, None, *FORMATS)
    return class_for(format or "dia", is_matrix).of(entries, storage)


def _diagonal(values: Staged, k: Int, shape: Shape) -> Triplets:
    """A single value fills it, and more than it has room for are dropped."""
    top, left = sizes.at_least_zero(-k), sizes.at_least_zero(k)
    count = read_size(sizes.smaller(sizes.minus(shape[0], top), sizes.minus(shape[1], left)), "an offset is too large")
    length = values.shape[0]
    require((length == 1) | (length >= count), ValueError, "Diagonal length does not agree with array size")
    steps = Iota()(count)
    data = broadcast(values, [count]) if sizes.same(length, 1) else values[np.minimum(steps, length - 1)]
    return Triplets(data, steps + top, steps + left, shape)


@_defines("diags", "diags_array")
def diags(
    real: Any, diagonals: Any, offsets: Any = 0, shape: Any = None, format: str | None = None, dtype: Any = ABSENT
) -> Sparse:
    if not is_sequence(offsets):
        if not is_sequence(diagonals) or strong(diagonals).ndim != 1:
            diagonals = diagonals if is_sequence(diagonals) else [diagonals]
        else:
            diagonals = [diagonals]
    lines, ks = [np.atleast_1d(strong(line)) for line in diagonals], list(map(read_int, as_list(offsets)))
    if len(lines) != len(ks) or not lines or any(line.ndim != 1 for line in lines):
        raise Unsupported("these diagonals are not compiled")
    for a, b in itertools.combinations(ks, 2):
        require(a != b, ValueError, "offset array contains duplicates")
    if dtype is ABSENT or dtype is None:
        common = np.result_type(*(line.dtype for line in lines))
        dtype = common if dtype is None or common.kind in "fc" else float
    shape = _read_shape([sizes.plus(lines[0].shape[0], sizes.larger(ks[0], -ks[0]))] * 2 if shape is None else shape)
    entries = joined([_diagonal(_values(line, dtype), k, shape) for line, k in zip(lines, ks)], shape)
    return _in_format(entries, format, _is_old(real), Storage.PRUNED)


@_defines("spdiags")
def spdiags(real: Any, data: Any, diags: Any, m: Any = None, n: Any = None, format: str | None = None) -> Sparse:
    shape = (strong(data).shape[-1],) * 2 if m is None else m if n is None else (m, n)
    return construct(scipy.sparse.dia_matrix, (data, diags), shape).asformat(format)  # type: ignore[no-any-return]


@_defines("eye", "eye_array")
def eye(real: Any, m: Int, n: Any = None, k: Int = 0, dtype: DTypeLike = float, format: str | None = None) -> Sparse:
    shape = _read_shape((m, m if n is None else n))
    entries = _diagonal(strong(np.ones(1, read_dtype(dtype))), read_int(k), shape)
    return _in_format(entries, format, _is_old(real), Storage.EXACT | Storage.UNIQUE)


@_defines("identity")
def identity(real: Any, n: Int, dtype: DTypeLike = "d", format: str | None = None) -> Sparse:
    return eye(real, n, n, 0, dtype, format)  # type: ignore[no-any-return]


def as_sparse(block: Any) -> Any:
    """A block as a matrix, and as what SciPy would be given for it."""
    return block if isinstance(block, Sparse) else class_for("coo", False).from_dense(_values(block, None, ndim=2))


def _kind(block: Any) -> Any:
    return block if block is None or isinstance(block, Sparse) else strong(block)


def _pruning(blocks: Any) -> Storage:
    """Converting a DIA matrix drops its zeros too."""
    drops = any(Storage.PRUNED in block.storage or block.format == "dia" for block in blocks)
    return Storage.PRUNED if drops else Storage.NONE


def _kron(a: Triplets, b: Triplets) -> Triplets:
    data = (a.data[:, None] * b.data).ravel()
    rows = like((a.rows[:, None] * b.shape[0] + b.rows).ravel(), data)
    columns = like((a.columns[:, None] * b.shape[1] + b.columns).ravel(), data)
    return Triplets(data, rows, columns, (sizes.times(a.shape[0], b.shape[0]), sizes.times(a.shape[1], b.shape[1])))


@_defines("kron")
def kron(real: Any, A: Any, B: Any, format: str | None = None) -> Sparse:
    """With no format SciPy chooses BSR for a fairly dense `B`. That needs its count of entries while staging."""
    cls = result_class(real, _kind(A), _kind(B), format or "coo")
    a, b = as_sparse(A), as_sparse(B)
    right = b.triplets()
    count, cells = right.data.shape[0], sizes.times(*b.shape)
    if format is None and isinstance(count, int) and isinstance(cells, int) and 2 * count >= cells:
        cls = class_for("bsr", cls.is_matrix)
    return cls.of(_kron(a.triplets(), right), _pruning([a, b]))


@_defines("kronsum")
def kronsum(real: Any, A: Any, B: Any, format: str | None = None) -> Sparse:
    a, b = as_sparse(A).triplets(), as_sparse(B).triplets()
    m, n = (agreed_size(x.shape[0], x.shape[1], ValueError, "a matrix is not square") for x in (a, b))
    one = strong(np.ones(1, np.result_type(a.data.dtype, b.data.dtype)))
    parts = [_kron(_diagonal(one, 0, (n, n)), a), _kron(b, _diagonal(one, 0, (m, m)))]
    cls = result_class(real, _kind(A), _kind(B), format)
    return cls.of(joined(parts, parts[0].shape).compressed().triplets(), Storage.PRUNED)


def _assembled(cls: type[Sparse], blocks: dict[tuple[int, int], Any], counts: tuple[int, int], dtype: Any) -> Sparse:
    """The matrix that has these blocks at these places of a grid."""
    parts = {place: as_sparse(block) for place, block in blocks.items() if block is not None}
    starts = []
    for axis, count in enumerate(counts):
        agree = functools.partial(agreed_size, error=ValueError, message="the blocks have incompatible dimensions")
        lines = [[x.shape[axis] for place, x in parts.items() if place[axis] == n] or [0] for n in range(count)]
        starts.append([0, *itertools.accumulate((functools.reduce(agree, line) for line in lines), sizes.plus)])
    placed = [(x.triplets(), starts[0][i], starts[1][j]) for (i, j), x in parts.items()]
    moved = [x._replace(rows=x.rows + top, columns=x.columns + left) for x, top, left in placed]
    entries = joined(moved, (starts[0][-1], starts[1][-1]))
    return cls.of(entries._replace(data=_values(entries.data, dtype)), _pruning(parts.values()))


def _listed(blocks: Any) -> list[Any]:
    if not isinstance(blocks, list | tuple) or not blocks:
        raise Unsupported("these blocks are not compiled")
    return list(blocks)


@_defines("bmat", "block_array")
def bmat(real: Any, blocks: Any, format: str | None = None, dtype: DTypeLike = None) -> Sparse:
    grid = [list(map(_kind, _listed(row))) for row in _listed(blocks)]
    places = {(i, j): block for i, row in enumerate(grid) for j, block in enumerate(row)}
    cls = result_class(lambda grid: real(grid, format=format), grid)
    return _assembled(cls, places, (len(grid), len(grid[0])), dtype)


@_defines("hstack", "vstack", "block_diag")
def stack(real: Any, blocks: Any, format: str | None = None, dtype: DTypeLike = None) -> Sparse:
    parts, down, across = list(map(_kind, _listed(blocks))), real.__name__ != "hstack", real.__name__ != "vstack"
    places = {(n * down, n * across): block for n, block in enumerate(parts)}
    counts = len(parts) if down else 1, len(parts) if across else 1
    return _assembled(result_class(real, parts, format), places, counts, dtype)


@_defines("tril", "triu")
def triangle(real: Any, A: Any, k: Int = 0, format: str | None = None) -> Sparse:
    cls, matrix = result_class(real, _kind(A), 0, format), as_sparse(A)
    entries, is_kept = matrix.triplets(), operator.le if real is scipy.sparse.tril else operator.ge
    return cls.of(entries.where(is_kept(entries.columns - entries.rows, read_int(k))), _pruning([matrix]))


@_defines("issparse")
def issparse(real: Any, x: Any) -> bool:
    return isinstance(x, Sparse | Line) or real(x)


@_defines("isspmatrix", *(f"isspmatrix_{format}" for format in FORMATS))
def isspmatrix(real: Any, x: Any) -> bool:
    return bool(real(x.stands_for((1, 1)) if isinstance(x, Sparse) else x))
