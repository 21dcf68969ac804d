"""The methods and operators of every sparse array and matrix of two axes.

SciPy is asked for the class of each result, on tiny matrices.
"""

from __future__ import annotations

import functools
import operator
import warnings
from collections.abc import Callable
from typing import Any, cast

import numpy as np
import scipy.sparse

from plaingrad.frontend.values.objects import REPLICAS
from plaingrad.library.scipy.sparse import indexing
from plaingrad.library.scipy.sparse.compressed import (
    Rows,
    Shape,
    Triplets,
    diagonals_times,
    joined,
    sum_by,
    take,
)
from plaingrad.library.scipy.sparse.dense import Matrix
from plaingrad.library.scipy.sparse.storage import FORMATS, SHARING, Storage, Stored, real_class
from plaingrad.library.support import sizes
from plaingrad.library.support.arguments import DTypeLike, only, read_dtype
from plaingrad.library.support.axes import read_axis
from plaingrad.library.support.operands import operand, strong
from plaingrad.library.support.replicas import Replica, traced
from plaingrad.library.support.results import agreed_size, fresh, with_shape
from plaingrad.primitives.checks import require
from plaingrad.primitives.promotion import convert
from plaingrad.primitives.shapes import Iota, zeros
from plaingrad.staging import hooks
from plaingrad.staging.errors import Unsupported
from plaingrad.staging.staged import Int, Staged


class Sparse(Stored):
    T = property(lambda self: self.transpose())

    def asformat(self, format: str | None, copy: bool = False) -> Sparse:
        only("format", format, None, *FORMATS)
        return self.as_class(class_for(format or self.format, self.is_matrix), copy)

    def as_class(self, cls: type[Sparse], copy: bool = False) -> Sparse:
        if cls.format == self.format:
            parts = self.copy() if copy else self
            same = cls is type(self)
            return (
                parts if same else cls(self.layout, self.storage, self.shape, parts._data, parts._first, parts._second)
            )
        entries, storage = self.triplets(), self.storage
        if copy or self.format not in SHARING:
            entries = Triplets(fresh(entries.data), fresh(entries.rows), fresh(entries.columns), self.shape)
        if self.format not in SHARING:
            storage = Storage.PRUNED if self.format != "bsr" else storage & Storage.PRUNED
        elif self.format != "coo" and cls.format != "coo" and Storage.UNIQUE not in storage:
            storage &= ~Storage.EXACT
        return cls.of(entries, storage)

    def copy(self) -> Sparse:
        return self.with_data(fresh(self._data))

    def astype(self, dtype: DTypeLike, casting: str = "unsafe", copy: bool = True) -> Sparse:
        only("casting", casting, "unsafe")
        if read_dtype(dtype) == self.dtype:
            return self.copy() if copy else self
        return self.with_data(convert(self._data, read_dtype(dtype))).unique()

    def toarray(self) -> Staged:
        if self.layout == "dense":
            return fresh(self._data)
        return self.triplets().T.dense().T if self.format == "csc" else self.triplets().dense()

    def todense(self) -> Staged | Matrix:
        return self.as_dense_result(self.toarray())

    def as_dense_result(self, array: Staged) -> Staged | Matrix:
        return Matrix(array) if self.is_matrix else array

    def transpose(self, axes: None = None, copy: bool = False) -> Sparse:
        only("axes", axes, None)
        cls, own = result_class(operator.attrgetter("T"), self), self.copy() if copy else self
        if self.format not in SHARING:
            return cls.of(self.triplets().T, self.storage & Storage.PRUNED)
        indices = (own._second, own._first) if self.format == "coo" else (own._first, own._second)
        return cls(cls.format, self.storage, self.shape[::-1], own._data, *indices)

    def conjugate(self, copy: bool = True) -> Sparse:
        return self.with_data(np.conjugate(self._data)) if copy or self.dtype.kind == "c" else self

    conj = conjugate

    def power(self, n: Any) -> Sparse:
        if strong(n).ndim:
            raise Unsupported("this power of a sparse matrix is not compiled")
        require(strong(n) != 0, NotImplementedError, "zero power is not supported as it would densify the matrix")

        def raised(data: Staged) -> Staged:
            if not self.drops_zeros:
                return strong(data**n)
            is_absent = (data == 0) & (np.real(n) < 0)
            return strong(np.where(is_absent, 0, np.where(is_absent, 1, data) ** n))

        return self.mapped(raised, operator.methodcaller("power", 2))

    def mapped(self, function: Callable[[Staged], Staged], sample: Callable[[Any], Any]) -> Sparse:
        """A function of each element, which is zero at zero."""
        unique = self.as_class(result_class(sample, self)).unique()
        return unique.with_data(function(unique._data))

    def __abs__(self) -> Sparse:
        return self.mapped(np.abs, abs)

    def __neg__(self) -> Sparse:
        return self.with_data(-self._data).as_class(result_class(operator.neg, self))

    def sum(self, axis: int | None = None, dtype: None = None, out: None = None) -> Staged | Matrix:
        only("dtype", dtype, None)
        only("out", out, None)
        entries = self.triplets()
        if axis is None:
            return np.sum(entries.data)
        entries = entries if (axis := read_axis(axis, 2)) else entries.T
        sums = sum_by(convert(entries.data, np.zeros(1, self.dtype).sum().dtype), entries.rows, entries.shape[0])
        return Matrix(np.expand_dims(sums, axis)) if self.is_matrix else sums

    def mean(self, axis: int | None = None, dtype: None = None, out: None = None) -> Staged | Matrix:
        count = self.shape[0] * self.shape[1] if axis is None else self.shape[read_axis(axis, 2)]
        return self.with_data(self._data / count).sum(axis, dtype, out)

    def max(self) -> Staged:
        return self._extreme(np.max)

    def min(self) -> Staged:
        return self._extreme(np.min)

    def _extreme(self, function: Any) -> Staged:
        if self.format not in SHARING:
            raise Unsupported(f"the extremes of a {self.stands_for.__name__} are not compiled")
        data = self.unique()._data
        padded = np.concatenate([data, zeros([1], self.dtype)])
        return cast(Staged, function(padded[: sizes.times(*self.shape)]))

    def diagonal(self, k: Int = 0) -> Staged:
        entries, (m, n) = self.triplets(), self.shape
        count = sizes.at_least_zero(
            sizes.smaller(sizes.plus(m, sizes.smaller(k, 0)), sizes.minus(n, sizes.larger(k, 0)))
        )
        places = np.where(entries.columns - entries.rows == k, np.minimum(entries.rows, entries.columns), count)
        return fresh(sum_by(entries.data, places, sizes.plus(count, 1))[:count])

    def trace(self, offset: Int = 0) -> Staged:
        return self.diagonal(offset).sum()

    def __add__(self, other: Any) -> Any:
        return _sum(operator.add, self, other)

    def __radd__(self, other: Any) -> Any:
        return _sum(operator.add, other, self)

    def __sub__(self, other: Any) -> Any:
        return _sum(operator.sub, self, other)

    def __rsub__(self, other: Any) -> Any:
        return _sum(operator.sub, other, self)

    def __iadd__(self, other: Any) -> Any:
        return self._updated(self + other)

    def __isub__(self, other: Any) -> Any:
        return self._updated(self - other)

    def _updated(self, result: Any) -> Any:
        """SciPy adds in place only to a LIL matrix."""
        if self.format != "lil":
            return result
        self[:, :] = result
        return self

    def __imul__(self, other: Any) -> Sparse:
        return self._scaled(operator.imul, other)

    def __itruediv__(self, other: Any) -> Sparse:
        return self._scaled(operator.itruediv, other)

    def _scaled(self, update: Any, factor: Any) -> Sparse:
        is_copy = self.format in ("lil", "dok") and self.layout != "dense"
        if isinstance(factor, Sparse) or strong(factor).ndim or is_copy or self.dtype.kind not in "fc":
            raise Unsupported("this update of a sparse matrix is not compiled")
        update(self._data, factor)
        return self

    def multiply(self, other: Any) -> Sparse:
        cls = result_class(lambda a, b: a.multiply(b), self, other := _operand(other))
        if isinstance(other, Sparse):
            mine, theirs = self.triplets(), other.triplets()
            if any(n == 1 for n in (*self.shape, *other.shape) if isinstance(n, int)) and self.shape != other.shape:
                raise Unsupported("broadcasting between sparse matrices is not compiled")
            both = joined([mine, theirs], _common_shape(self, other))
            indices, starts, slots = both.pattern()
            is_mine, count = Iota()(slots.shape[0]) < mine.data.shape[0], indices.shape[0]
            left, right = (sum_by(np.where(mask, both.data, 0), slots, count) for mask in (is_mine, ~is_mine))
            return cls.of(Rows(left * right, indices, starts, both.shape).triplets(), Storage.PRUNED)
        if not strong(other).ndim:
            return self.with_data(self._data * other).as_class(cls)
        entries = self.triplets()
        factors = self._spread(other)[entries.rows, entries.columns]
        if Storage.PRUNED not in self.storage:
            return cls.of(entries._replace(data=entries.data * factors))
        is_absent = (entries.data == 0) & ~np.isfinite(factors)
        data = entries.data * np.where(is_absent, np.zeros((), factors.dtype), factors)
        return cls.of(entries._replace(data=data), Storage.PRUNED)

    def _spread(self, dense: Staged) -> Staged:
        """A dense operand in this shape. Where it is the matrix that would repeat, SciPy must do it."""
        for mine, theirs in zip(self.shape[::-1], dense.shape[::-1]):
            if not sizes.same(mine, theirs) and not sizes.same(theirs, 1):
                sizes.presume_above(mine, 1, "a sparse matrix that is broadcast is not compiled")
        return strong(hooks.dispatch(np.broadcast_to, dense, self.shape))

    def __mul__(self, other: Any) -> Any:
        is_scalar = not isinstance(other := _operand(other), Sparse) and not strong(other).ndim
        return self @ other if self.is_matrix and not is_scalar else self.multiply(other)

    def __rmul__(self, other: Any) -> Any:
        return self.__rmatmul__(other) if self.is_matrix and strong(other).ndim else self.multiply(other)

    def __truediv__(self, other: Any) -> Sparse:
        if isinstance(other, Sparse):
            raise Unsupported("a quotient of sparse matrices is not compiled")
        cls, other = result_class(operator.truediv, self, other := _operand(other)), other
        dtype = _sample(self).__truediv__(_sample(other)).dtype
        return self.astype(dtype, copy=False).multiply(1 / convert(other, dtype)).as_class(cls)

    def __pow__(self, n: Any) -> Sparse:
        if not self.is_matrix:
            return self.power(n)
        if operator.index(n) < 1:
            raise Unsupported("this power of a sparse matrix is not compiled")
        return functools.reduce(operator.matmul, [self] * (n - 1), self.copy())

    def __matmul__(self, other: Any) -> Any:
        if isinstance(other, Replica) and not isinstance(other, Sparse | Matrix):
            return NotImplemented
        if not isinstance(other, Sparse):
            return Matrix(self.times(other.A)) if isinstance(other, Matrix) else self.times(strong(other))
        agreed_size(self.shape[1], other.shape[0], ValueError, "matmul: dimension mismatch")
        left = self.triplets()
        terms = other.rows().select(left.columns).triplets()
        data, shape = take(left.data, terms.rows) * terms.data, (self.shape[0], other.shape[1])
        product = Triplets(data, take(left.rows, terms.rows), terms.columns, shape)
        return result_class(operator.matmul, self, other).of(product, Storage.PRUNED)

    def __rmatmul__(self, other: Any) -> Any:
        if isinstance(other, Matrix):
            return Matrix(self.__rmatmul__(other.A))
        return self.times(strong(other).T, transposed=True).T

    def dot(self, other: Any) -> Any:
        return self @ other if isinstance(other, Sparse | Matrix) or strong(other).ndim else self * other

    def times(self, x: Staged, transposed: bool = False) -> Staged:
        if x.ndim not in (1, 2):
            raise Unsupported("a sparse matrix is multiplied by an array that has neither one axis nor two")
        x = with_shape(x, (self.shape[not transposed], *x.shape[1:]), ValueError, "matmul: dimension mismatch")
        if self.layout in ("csr", "csc"):
            return self.rows().times(x, transposed) if self.layout == "csr" else self.columns().times(x, not transposed)
        if self.layout == "dia":
            return diagonals_times(self._data, self._first, self.shape, x, transposed)
        return (self.triplets().T if transposed else self.triplets()).times(x)

    __getitem__, __setitem__, setdiag = indexing.get_item, indexing.set_item, indexing.set_diagonal


def _conversion(format: str) -> Callable[..., Sparse]:
    copies = format == "coo"  # The default, unless it is of that format already.
    return lambda self, copy=None: self.asformat(format, copies and self.format != format if copy is None else copy)


def _elementwise(ufunc: Any) -> Callable[[Sparse], Sparse]:
    return lambda self: self.mapped(ufunc, operator.methodcaller(ufunc.__name__))


for _name in "sin tan sinh tanh arcsin arctan arcsinh arctanh expm1 log1p sign sqrt".split():
    setattr(Sparse, _name, _elementwise(getattr(np, _name)))
for _name in FORMATS:
    setattr(Sparse, f"to{_name}", _conversion(_name))
    for _suffix in ("array", "matrix"):
        _members = {"format": _name, "is_matrix": _suffix == "matrix", "__module__": __name__}
        type(f"{_name}_{_suffix}", (Sparse,), _members, stands_for=getattr(scipy.sparse, f"{_name}_{_suffix}"))
Sparse.functions = {
    np.sum: traced(Sparse.sum),
    np.mean: traced(Sparse.mean),
    np.abs: traced(Sparse.__abs__),
    np.transpose: traced(Sparse.transpose),
    np.shape: traced(lambda matrix: matrix.shape),
}


def class_for(format: str, is_matrix: bool) -> type[Sparse]:
    return cast("type[Sparse]", REPLICAS[real_class(format, is_matrix)])


def _sample(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_sample, value))
    if isinstance(value, Sparse):
        return value.stands_for(np.eye(3, dtype=value.dtype))
    if not isinstance(value, Staged):
        return value if value is None or isinstance(value, str) else type(value)(1)
    ones = np.ones((3,) * value.ndim, value.dtype)[()]
    return ones.item() if value.weak else ones


def result_class(function: Callable[..., Any], *operands: Any) -> type[Sparse]:
    """The class of what SciPy gives for operands of these kinds."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return cast("type[Sparse]", REPLICAS[type(function(*map(_sample, operands)))])
    except Exception:
        raise Unsupported("this operation on a sparse matrix is not compiled") from None


def _operand(value: Any) -> Any:
    return value if isinstance(value, Sparse) else operand(value)


def _common_shape(a: Sparse, b: Sparse) -> Shape:
    m, n = (agreed_size(mine, theirs, ValueError, "inconsistent shapes") for mine, theirs in zip(a.shape, b.shape))
    return m, n


def _sum(function: Callable[[Any, Any], Any], left: Any, right: Any) -> Any:
    if isinstance(left, Sparse) and isinstance(right, Sparse):
        mine, theirs = left.triplets(), right.triplets()
        if function is operator.sub:
            theirs = theirs._replace(data=-convert(theirs.data, np.result_type(left.dtype, right.dtype)))
        both, cls = joined([mine, theirs], _common_shape(left, right)), result_class(function, left, right)
        return cls.of(both.compressed().triplets() if cls.format == "coo" else both, Storage.PRUNED)
    matrix, other = (left, right) if isinstance(left, Sparse) else (right, left)
    if type(other) is int and other == 0:  # What `sum` starts from.
        return -matrix if matrix is right and function is operator.sub else matrix.copy()
    if not (other := strong(other)).ndim or matrix.format == "dok":
        raise Unsupported("this sum with a sparse matrix is not compiled")
    pair = matrix.toarray(), matrix._spread(other)
    return matrix.as_dense_result(function(*(pair if matrix is left else pair[::-1])))
