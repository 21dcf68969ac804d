"""How the arrays of a replica hold a sparse matrix, and the way from and to SciPy's object.

Its class is the one that SciPy would give, and its `layout` is how its arrays hold it. These differ where SciPy's own
storage is no use to compute with: a DIA matrix that compiled code makes has compressed rows, and a LIL or a DOK matrix
is a dense array with a mask.
"""

from __future__ import annotations

import enum
import operator
import warnings
from typing import Any, ClassVar, Self, cast

import numpy as np
import scipy.sparse

from plaingrad.frontend.capture.captures import OPENED_FROM, adopt
from plaingrad.frontend.state.session import session
from plaingrad.ir import BOOL, DTYPES, INDEX, Const
from plaingrad.library.scipy.sparse.compressed import (
    Rows,
    Shape,
    Triplets,
    like,
    rows_of,
    take,
)
from plaingrad.library.support import sizes
from plaingrad.library.support.replicas import Replica
from plaingrad.library.support.results import fresh
from plaingrad.primitives.indexing import Scatter
from plaingrad.primitives.promotion import convert
from plaingrad.primitives.shapes import Iota, broadcast, zeros
from plaingrad.staging.errors import Unsupported
from plaingrad.staging.staged import Int, Staged

FORMATS = ("csr", "csc", "coo", "dia", "bsr", "lil", "dok")
MOST_CELLS = 2**23  # Of a matrix that is held as a dense array.
SHARING = ("csr", "csc", "coo")  # The formats whose conversions and transposes may share their values.


class Storage(enum.Flag):
    NONE = 0
    EXACT = enum.auto()  # The arrays are those that SciPy would have.
    UNIQUE = enum.auto()  # They are sorted, with one entry for each place.
    PRUNED = enum.auto()  # SciPy would have dropped the zeros.


class Stored(Replica):
    """`_first` and `_second` are the indices and the row starts, the rows and the columns, the offsets, or the mask."""

    is_traced, static, assignable = True, ("shape",), ("data",)
    pattern: ClassVar[tuple[str, ...]] = ("_first", "_second")
    format: ClassVar[str]
    is_matrix: ClassVar[bool]
    ndim = 2

    def __init__(self, layout: str, storage: Storage, shape: Shape, data: Staged, first: Any, second: Any = None):
        if data.dtype.kind == "b":
            raise Unsupported("a sparse matrix of bools is not compiled")
        self.layout, self.storage, self.shape = layout, storage, shape
        self._data, self._first, self._second = data, first, second

    @classmethod
    def take_apart(cls, real: Any, /) -> dict[str, Any] | None:
        if real.ndim != 2 or real.dtype not in DTYPES or real.dtype.kind == "b":
            return None
        storage = Storage.EXACT | (Storage.UNIQUE if getattr(real, "has_canonical_format", False) else Storage.NONE)
        if cls.format in ("lil", "dok"):
            real, storage = real.tocsr(), Storage.NONE
        if real.format in ("coo", "dia"):
            first, second = real.coords if real.format == "coo" else (real.offsets, None)
        elif real.indptr[-1] == len(real.data):
            first, second = real.indices, real.indptr
        else:
            return None
        return vars(cls(real.format, storage, (int(real.shape[0]), int(real.shape[1])), real.data, first, second))

    def rebuild(self) -> Any:
        data: Any = self._data
        if self.layout == "dense":
            return self.stands_for(data)
        small = np.int32 if max(*self.shape, data.size) < 2**31 else np.int64
        indices = [x.astype(small) for x in (self._first, self._second) if x is not None]
        parts = (data, tuple(indices)) if self.layout == "coo" else (data, *indices)
        real = real_class(self.layout, self.is_matrix)(parts, self.shape)
        if self.drops_zeros:
            real = real.copy()
            real.eliminate_zeros()
        with warnings.catch_warnings(action="ignore"):
            return real.asformat(self.format)

    @classmethod
    def of(cls, entries: Triplets, storage: Storage = Storage.NONE) -> Self:
        """`storage` is what would hold if SciPy had made it from these triplets."""
        if cls.format == "coo":
            return cls("coo", storage, entries.shape, *entries[:3])
        if cls.format in ("lil", "dok"):
            if operator.index(entries.shape[0]) * operator.index(entries.shape[1]) > MOST_CELLS:
                raise Unsupported(f"a {cls.format} matrix of more than {MOST_CELLS} cells is not compiled")
            mask = Scatter()(zeros(entries.shape, BOOL), True, entries.rows, entries.columns)
            return cls("dense", Storage.PRUNED, entries.shape, entries.dense(), mask)
        layout, rows = ("csc", entries.T.compressed()) if cls.format == "csc" else ("csr", entries.compressed())
        storage &= ~Storage.EXACT if layout != cls.format else storage
        return cls(layout, storage | Storage.UNIQUE, entries.shape, *rows[:3])

    @classmethod
    def from_dense(cls, array: Staged) -> Self:
        """Under a transform each element is an entry, since one that is zero may have a derivative."""
        is_fixed = isinstance(array.atom, Const) or not session().stack.is_transformed or array.dtype.kind in "iu"
        entries = _masked(array, array != 0 if is_fixed else broadcast(True, array.shape))
        return cls.of(entries, Storage.UNIQUE | (Storage.EXACT if is_fixed else Storage.PRUNED))

    def triplets(self) -> Triplets:
        data, shape = self._data, self.shape
        if self.layout == "coo":
            rows, columns = (like(convert(x, INDEX), data) for x in (self._first, self._second))
            return Triplets(data, rows, columns, shape)
        if self.layout == "dense":
            return _masked(data, self._first)
        if self.layout == "dia":
            columns = broadcast(Iota()(data.shape[1]), data.shape)
            rows = columns - like(self._first, data)[:, None]
            every = Triplets(data.ravel(), rows.ravel(), columns.ravel(), shape)
            return every.where((every.rows >= 0) & (every.rows < shape[0]) & (every.columns < shape[1]))
        if self.layout == "bsr":
            count, height, width = data.shape
            rows = rows_of(self._second, count)[:, None, None] * height + Iota()(height)[:, None]
            columns = like(convert(self._first, INDEX), data)[:, None, None] * width + Iota()(width)
            rows, columns = (broadcast(x, data.shape).ravel() for x in (rows, columns))
            return Triplets(data.ravel(), rows, columns, shape)
        return self.rows().triplets() if self.layout == "csr" else self.columns().triplets().T

    def rows(self) -> Rows:
        return Rows(self._data, self._first, self._second, self.shape) if self.layout == "csr" else self._merged()

    def columns(self) -> Rows:
        """The compressed rows of the transpose."""
        is_there = self.layout == "csc"
        return Rows(self._data, self._first, self._second, self.shape[::-1]) if is_there else self._merged(True)

    def _merged(self, transposed: bool = False) -> Rows:
        return (self.triplets().T if transposed else self.triplets()).compressed()

    def with_data(self, data: Staged) -> Self:
        first, second = (x if x is None else fresh(x) for x in (self._first, self._second))
        return type(self)(self.layout, self.storage, self.shape, data, first, second)

    def unique(self) -> Self:
        """With one entry for each place, as a function that is not linear needs."""
        if Storage.UNIQUE in self.storage or self.layout in ("dense", "dia"):
            return self
        return self.of(self._merged().triplets(), self.storage & ~Storage.EXACT | Storage.UNIQUE)

    def become(self, other: Stored) -> None:
        """Take new arrays. SciPy may keep the old ones, so only a transform, which Python cannot serve, asks this."""
        if not session().stack.is_transformed or self.format not in SHARING:
            raise Unsupported(f"the pattern of a {self.stands_for.__name__} is changed in place")
        state = {name: adopt(value) for name, value in vars(other).items() if name != OPENED_FROM}
        vars(self)[OPENED_FROM].overwrite(state)

    def sum_duplicates(self) -> None:
        if Storage.UNIQUE not in self.storage:
            self.become(self.unique())

    sort_indices = sum_duplicates

    def eliminate_zeros(self) -> None:
        storage = self.storage & ~Storage.EXACT | Storage.PRUNED
        self.become(type(self)(self.layout, storage, self.shape, self._data, self._first, self._second))

    def _exact(self, name: str, layouts: tuple[str, ...], part: str) -> Staged:
        if Storage.EXACT not in self.storage or self.layout not in layouts:
            raise Unsupported(f"the {name} of this {self.stands_for.__name__} is not compiled")
        return cast(Staged, getattr(self, part))

    @property
    def data(self) -> Staged:
        return self._exact("data", FORMATS, "_data")

    @data.setter
    def data(self, values: Any) -> None:
        """Unlike the methods, it is staged from source. `A.data *= 2` assigns the array that is there."""
        if values is not self.data:
            if not isinstance(values, np.ndarray) or values.ndim != self._data.ndim or values.dtype.kind == "b":
                raise Unsupported("this assignment to the data of a sparse matrix is not compiled")
            if values.shape != self._data.shape:
                raise ValueError("the new data of a sparse matrix must have the shape of the old")
            self._data = values  # type: ignore[assignment]

    indices = property(lambda self: self._exact("indices", ("csr", "csc", "bsr"), "_first"))
    indptr = property(lambda self: self._exact("indptr", ("csr", "csc", "bsr"), "_second"))
    offsets = property(lambda self: self._exact("offsets", ("dia",), "_first"))
    row = property(lambda self: self._exact("row", ("coo",), "_first"))
    col = property(lambda self: self._exact("col", ("coo",), "_second"))
    coords = property(lambda self: (self.row, self.col))
    dtype = property(lambda self: self._data.dtype)
    real = property(lambda self: self.with_data(self._data.real))
    imag = property(lambda self: self.with_data(self._data.imag))

    @property
    def drops_zeros(self) -> bool:
        """Whether an entry that is zero is one that SciPy would not have."""
        return Storage.PRUNED in self.storage and "dia" not in (self.format, self.layout)

    @property
    def nnz(self) -> Int:
        if self.drops_zeros and self.format != "bsr":
            return sizes.normal(np.count_nonzero(self._data))
        return self._exact("nnz", (*SHARING, "bsr"), "_data").size

    size = nnz


def real_class(format: str, is_matrix: bool) -> Any:
    return getattr(scipy.sparse, f"{format}_{'matrix' if is_matrix else 'array'}")


def _masked(array: Staged, mask: Staged) -> Triplets:
    (places,), (m, n) = np.nonzero(mask.ravel()), array.shape
    return Triplets(take(array.ravel(), places), places // n, places % n, (m, n))
