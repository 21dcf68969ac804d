"""Direct solvers, and norms."""

from __future__ import annotations

from types import BuiltinMethodType
from typing import Any

import numpy as np
import scipy.sparse
import scipy.sparse.linalg as real

from plaingrad.ir import INDEX
from plaingrad.library.scipy.sparse.compressed import Rows, Triplets, joined
from plaingrad.library.scipy.sparse.linalg import factors
from plaingrad.library.scipy.sparse.linalg.factors import GIVEN, SINGULAR, Factorise, Method, SparseSolve
from plaingrad.library.scipy.sparse.matrices import Sparse, class_for
from plaingrad.library.support import sizes
from plaingrad.library.support.arguments import only
from plaingrad.library.support.operands import strong
from plaingrad.library.support.replicas import Replica, substitutes, traced
from plaingrad.library.support.results import agreed_size, fresh, with_shape
from plaingrad.primitives.checks import check
from plaingrad.primitives.promotion import convert
from plaingrad.primitives.shapes import Iota, broadcast
from plaingrad.staging.errors import Unsupported
from plaingrad.staging.staged import Int, Staged

_FLOATS = tuple(map(np.dtype, "fdFD"))


def side_of(matrix: Any) -> Int:
    if not isinstance(matrix, Sparse):
        raise Unsupported("this solver is compiled for a sparse matrix")
    sizes.presume_above(matrix.shape[0], 0, "this solver is compiled for a matrix that has rows")
    return agreed_size(*matrix.shape, ValueError, "the matrix must be square")


def float_type(dtype: np.dtype[Any]) -> np.dtype[Any]:
    return next(each for each in _FLOATS if np.can_cast(dtype, each))


def in_dtype(rows: Rows, dtype: np.dtype[Any]) -> Rows:
    return rows._replace(data=convert(rows.data, dtype))


def _right_side(b: Any, n: Int, dtype: np.dtype[Any]) -> Staged:
    if (b := strong(b)).ndim not in (1, 2) or not np.can_cast(b.dtype, dtype):
        raise Unsupported("this right-hand side is not compiled")
    return convert(with_shape(b, (n, *b.shape[1:]), ValueError, "matrix - rhs dimension mismatch"), dtype)


def _method(name: str, **keywords: Any) -> Method:
    def fixed(value: Any) -> Any:
        if isinstance(value, dict):
            return tuple((key, fixed(item)) for key, item in value.items())
        return value.static() if isinstance(value, Staged) else value

    method = name, fixed({key: value for key, value in sorted(keywords.items()) if value is not None})
    getattr(real, name)(scipy.sparse.eye_array(1, format="csc"), **factors.keywords_of(method))  # It checks them.
    return method


@substitutes(real.spsolve)
@traced
def spsolve(A: Any, b: Any, permc_spec: str | None = None, use_umfpack: bool = True) -> Staged:
    n, b, is_csr = side_of(A), strong(b), A.layout == "csr"
    dtype = np.result_type(float_type(A.dtype), b.dtype)
    notice = "" if A.format in ("csr", "csc") else "spsolve requires A be CSC or CSR matrix format"
    factorise, b = Factorise(_method("splu", permc_spec=permc_spec), notice, True), _right_side(b, n, dtype)
    x = factors.solve(in_dtype(A.rows() if is_csr else A.columns(), dtype), b, factorise, is_csr)
    return x[:, 0] if x.ndim == 2 and x.shape[1] == 1 else x


@substitutes(real.spsolve_triangular)
@traced
def spsolve_triangular(
    A: Any,
    b: Any,
    lower: bool = True,
    overwrite_A: bool = False,
    overwrite_b: bool = False,
    unit_diagonal: bool = False,
) -> Staged:
    n, entries, b = side_of(A), A.triplets(), strong(b)
    dtype = np.result_type(A.dtype, b.dtype, np.float32)
    depth = entries.rows - entries.columns if lower else entries.columns - entries.rows
    entries = entries.where(depth >= int(unit_diagonal))
    if unit_diagonal:
        ones = Triplets(broadcast(convert(1, A.dtype), [n]), Iota()(n), Iota()(n), A.shape)
        entries = joined([entries, ones], A.shape)
    columns, method = (
        in_dtype(entries.T.compressed(), dtype),
        _method("splu", permc_spec="NATURAL", diag_pivot_thresh=0),
    )
    ticket = Factorise(method)(*columns[:3])
    ticket = check(ticket, ticket != SINGULAR, np.linalg.LinAlgError, "A is singular: zero entry on diagonal.")
    return SparseSolve(method)(ticket, *columns[:3], _right_side(b, n, dtype))


class Factors(Replica, stands_for=real.SuperLU):
    is_traced, static = True, ("shape",)

    def __init__(self, method: Method, ticket: Any, columns: Any) -> None:
        self._name, self._keywords, self._ticket, self.shape = method[0], frozenset(method[1]), ticket, columns[3]
        self._data, self._indices, self._starts = columns[:3]

    @classmethod
    def take_apart(cls, real: Any, /) -> dict[str, Any] | None:
        data, nothing = real.solve(np.zeros((real.shape[0], 0), np.int8)).ravel(), np.zeros(0, INDEX)
        return vars(cls((GIVEN, ()), factors.lend(real), (data, nothing, nothing, real.shape)))

    def rebuild(self) -> Any:
        if self._name == GIVEN:
            return factors.given[int(self._ticket[0])]
        matrix = scipy.sparse.csc_array((self._data, self._indices, self._starts), self.shape, copy=True)
        return getattr(real, self._name)(matrix, **factors.keywords_of(self._method))

    @property
    def _method(self) -> Method:
        return self._name, tuple(sorted(self._keywords))

    def solve(self, rhs: Any, trans: str = "N") -> Staged:
        only("trans", trans, "N", "T", "H")
        b, flip = _right_side(rhs, self.shape[0], self._data.dtype), np.conjugate if trans == "H" else fresh
        solve = SparseSolve(self._method, trans != "N")
        return flip(solve(self._ticket[0], self._data, self._indices, self._starts, flip(b)))


class Solver(Factors, stands_for=BuiltinMethodType):
    """The bound method that `factorized` gives."""

    @classmethod
    def take_apart(cls, method: Any, /) -> dict[str, Any] | None:
        is_ours = type(method.__self__) is real.SuperLU and method.__name__ == "solve"
        return super().take_apart(method.__self__) if is_ours else None

    def rebuild(self) -> Any:
        return super().rebuild().solve

    __call__ = Factors.solve


def _factorised(cls: type[Factors], A: Any, method: Method) -> Factors:
    n, notice = side_of(A), "" if A.format == "csc" else f"{method[0]} converted its input to CSC format"
    parts = list(map(fresh, in_dtype(A.columns(), float_type(A.dtype))[:3]))
    ticket = Factorise(method, notice)(*parts)
    ticket = check(ticket, ticket != SINGULAR, RuntimeError, "Factor is exactly singular")
    return cls(method, broadcast(ticket, [1]), (*parts, (n, n)))


@substitutes(real.splu)
@traced
def splu(A: Any, permc_spec: str | None = None, diag_pivot_thresh: Any = None, **more: Any) -> Factors:
    return _factorised(Factors, A, _method("splu", permc_spec=permc_spec, diag_pivot_thresh=diag_pivot_thresh, **more))


@substitutes(real.spilu)
@traced
def spilu(A: Any, drop_tol: Any = None, fill_factor: Any = None, **more: Any) -> Factors:
    return _factorised(Factors, A, _method("spilu", drop_tol=drop_tol, fill_factor=fill_factor, **more))


@substitutes(real.factorized)
@traced
def factorized(A: Any) -> Factors:
    return _factorised(Solver, A, _method("splu"))


@substitutes(real.norm)
@traced
def norm(x: Any, ord: Any = None, axis: int | None = None) -> Staged:
    if not isinstance(x, Sparse) or ord not in ((None, "fro", 1, np.inf) if axis is None else (None, 1, 2)):
        raise Unsupported("this norm is not compiled")
    entries, is_quadratic = x.as_class(class_for("csr", False)).unique(), ord in (None, "fro", 2)
    terms = (entries._data * np.conjugate(entries._data)).real if is_quadratic else np.abs(entries._data)
    sums: Any = entries.with_data(terms).sum(axis if axis is not None or is_quadratic else int(ord != 1))
    return strong(np.sqrt(sums) if is_quadratic else np.max(sums) if axis is None else sums)
