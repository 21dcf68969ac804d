"""Sparse LU factorisation by SuperLU, as two primitives.

The factors stay in Python, and the graph holds a ticket for them, so a solve and all its derivatives share one
factorisation. Only the latest factors are kept: a solve whose ticket has expired factorises again.
"""

from __future__ import annotations

import itertools
import threading
import warnings
import weakref
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy.sparse
import scipy.sparse.linalg

from plaingrad.ir import INDEX, ArrayType, Atom
from plaingrad.library.scipy.sparse.compressed import Rows, over_right_sides
from plaingrad.library.support.implicit import nan_unless
from plaingrad.primitives.elementwise import total
from plaingrad.primitives.shapes import Axes, Mapped, or_zeros
from plaingrad.staging.primitive import Builtin
from plaingrad.staging.staged import Int, Staged, Tangent, Tangents

KEPT_BYTES, FEWEST_KEPT, MOST_KEPT = 2**26, 2, 256
SINGULAR = -1  # The ticket of a matrix that has no factors.
GIVEN = "given"  # The routine of factors that came from outside, without their matrix.

Method = tuple[str, tuple[tuple[str, Any], ...]]  # The name of SciPy's routine, and its keywords.

_tickets, _lock = itertools.count(), threading.Lock()
_kept: dict[int, tuple[Any, bytes]] = {}  # The factors and the values that they came from, the latest last.
given: dict[int, Any] = {}


def lend(factors: Any) -> Any:
    """An array that holds a ticket for factors from outside, which is good for as long as the array lasts."""
    ticket = np.array([number := next(_tickets)], INDEX)
    given[number] = factors
    weakref.finalize(ticket, given.pop, number)
    return ticket


def keywords_of(method: Method) -> dict[str, Any]:
    return {key: dict(value) if key == "options" else value for key, value in method[1]}


def _is_dominant(matrix: Any) -> bool:
    """Whether it is structurally symmetric, and partial pivoting will take every pivot from the diagonal."""
    other, size = matrix.tocsr(), abs(matrix)
    is_symmetric = np.array_equal(other.indptr, matrix.indptr) and np.array_equal(other.indices, matrix.indices)
    return is_symmetric and bool(np.all((2 + 1e-12) * size.diagonal() >= size.sum(axis=0)))


def _factorise(ticket: int, method: Method, data: Any, indices: Any, starts: Any) -> Any:
    options, n = keywords_of(method), len(starts) - 1
    matrix = scipy.sparse.csc_array((data.copy(), indices.astype(np.intc), starts.astype(np.intc)), (n, n))
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    if method == ("splu", ()) and n > 256 and _is_dominant(matrix):  # A symmetric ordering then fills in far less.
        options = {"permc_spec": "MMD_AT_PLUS_A", "options": {"SymmetricMode": True}}
        options |= {"relax": 1, "panel_size": 1 if n < 10_000 else 4}  # Its supernodes are too small for wide panels.
    factors = getattr(scipy.sparse.linalg, method[0])(matrix, **options)
    with _lock:
        _kept.pop(ticket, None)
        _kept[ticket] = factors, data.tobytes()
        size = sum(each.nnz for each, _ in _kept.values()) * 16
        while len(_kept) > MOST_KEPT or (len(_kept) > FEWEST_KEPT and size > KEPT_BYTES):
            size -= _kept.pop(next(iter(_kept)))[0].nnz * 16
    return factors


@dataclass(frozen=True)
class Factorise(Builtin):
    """The ticket for the factors of compressed columns. SciPy's `notice` about their format is given each time."""

    name = "sparse_factorise"
    inputs = ("data", "indices", "starts")
    differentiable_inputs = ()
    method: Method
    notice: str = ""
    warns_if_singular: bool = False

    def infer(self, *matrix: Atom) -> ArrayType:
        return ArrayType((), INDEX)

    def infer_value(self, *matrix: Any) -> None:
        """A ticket means nothing in another process."""

    def compute(self, *matrix: Any) -> Any:
        if self.notice:
            warnings.warn(self.notice, scipy.sparse.SparseEfficiencyWarning, stacklevel=2)
        try:
            _factorise(ticket := next(_tickets), self.method, *matrix)
        except RuntimeError as error:
            if "singular" not in str(error):
                raise
            if self.warns_if_singular:
                warnings.warn("Matrix is exactly singular", scipy.sparse.linalg.MatrixRankWarning, stacklevel=2)
            ticket = SINGULAR
        return np.int64(ticket)


@dataclass(frozen=True)
class SparseSolve(Builtin):
    """The x for which A x = b, or Aᵀ x = b, along the first axis of `b`. It is NaN if A is singular."""

    name = "sparse_solve"
    inputs = ("ticket", "data", "indices", "starts", "b")
    differentiable_inputs = (1, 4)
    method: Method
    transposed: bool = False

    def infer(self, *operands: Atom) -> ArrayType:
        return operands[-1].type

    def compute(self, ticket: Any, data: Any, indices: Any, starts: Any, b: Any) -> Any:
        if ticket == SINGULAR or not b.size:
            return np.full_like(b, np.nan)
        if self.method[0] == GIVEN:
            factors = given[int(ticket)]
        else:
            factors, source = _kept.get(int(ticket), (None, None))
            if source != data.tobytes():
                factors = _factorise(int(ticket), self.method, data, indices, starts)
        x = factors.solve(b.reshape(len(b), -1), "T" if self.transposed else "N")
        return np.ascontiguousarray(x).reshape(b.shape)

    def jvp(self, primals: Sequence[Staged], out: Staged, tangents: Tangents) -> Tangent:
        _, dA, _, _, db = tangents
        if dA is not None:
            change = Rows(dA, primals[2], primals[3], (out.shape[0],) * 2).times(-out, not self.transposed)
            # Incomplete factors solve no equation in A.
            db = total([db, nan_unless(False, change) if self.method[0] == "spilu" else change])
        return self(*primals[:4], or_zeros(db, out))

    def transpose(self, operands: Sequence[Any], cotangent: Staged) -> Tangents:
        return [None] * 4 + [replace(self, transposed=not self.transposed)(*operands[:4], cotangent)]

    def vmap(self, args: Sequence[Staged], axes: Axes, size: Int) -> Mapped:
        return over_right_sides(self, args, axes, 4)


def solve(columns: Rows, b: Staged, factorise: Factorise | None = None, transposed: bool = False) -> Staged:
    factorise = factorise or Factorise(("splu", ()))
    return SparseSolve(factorise.method, transposed)(factorise(*columns[:3]), *columns[:3], b)
