"""Linear operators. Those that SciPy composes from others are all held as a pair of functions."""

# mypy: allow-untyped-defs, allow-untyped-calls, allow-incomplete-defs
from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np
import scipy.sparse
import scipy.sparse.linalg as real

from plaingrad.library.support.replicas import Replica, assemble, substitutes
from plaingrad.staging.errors import Unsupported

_Custom = type(real.LinearOperator((1, 1), np.copy))
_FUNCTIONS = ("matvec", "rmatvec", "matmat", "rmatmat")


class Operator(Replica, stands_for=_Custom):
    static = ("shape",)
    shape: Any
    dtype: Any
    _matvec: Any
    _rmatvec: Any
    _matmat: Any
    _rmatmat: Any
    ndim = 2

    @classmethod
    def take_apart(cls, real: Any, /) -> dict[str, Any] | None:
        functions = {f"_{name}": getattr(real, f"_CustomLinearOperator__{name}_impl") for name in _FUNCTIONS}
        return {"shape": tuple(map(int, real.shape)), "dtype": real.dtype, **functions}

    def rebuild(self) -> Any:
        return real.LinearOperator(self.shape, dtype=self.dtype, **{n: getattr(self, f"_{n}") for n in _FUNCTIONS})

    def matvec(self, x):
        return _on_vector(self._matvec, x, self.shape[1], self.shape[0])

    def rmatvec(self, x):
        return _on_vector(self._rmatvec, x, self.shape[0], self.shape[1])

    def matmat(self, X):
        return _on_columns(self._matmat, self.matvec, X, self.shape[1], self.shape[0], self.dtype)

    def rmatmat(self, X):
        return _on_columns(self._rmatmat, self.rmatvec, X, self.shape[0], self.shape[1], self.dtype)

    def dot(self, x):
        if isinstance(x, real.LinearOperator):
            if self.shape[1] != x.shape[0]:
                raise ValueError("cannot multiply the operators: shape mismatch")
            forward, backward = partial(_chain, self.matvec, x.matvec), partial(_chain, x.rmatvec, self.rmatvec)
            return _composed((self.shape[0], x.shape[1]), np.result_type(self.dtype, x.dtype), forward, backward)
        if np.ndim(x) == 0:
            forward, backward = partial(_scaled, x, self.matvec), partial(_scaled, np.conj(x), self.rmatvec)
            return _composed(self.shape, np.result_type(self.dtype, type(x)), forward, backward)
        return self.matvec(x) if np.ndim(x) == 1 else self.matmat(x)

    __call__ = __mul__ = dot

    def __matmul__(self, x):
        if not isinstance(x, real.LinearOperator) and np.ndim(x) == 0:
            raise ValueError("Scalar operands are not allowed, use '*' instead")
        return self.dot(x)

    def __rmul__(self, x):
        if np.ndim(x) != 0:
            raise Unsupported("an array times a LinearOperator is not compiled")
        return self.dot(x)

    def __neg__(self):
        return self.dot(-1)

    def __add__(self, other):
        if not isinstance(other, real.LinearOperator):
            raise Unsupported("this sum with a LinearOperator is not compiled")
        if self.shape[0] != other.shape[0] or self.shape[1] != other.shape[1]:
            raise ValueError("cannot add the operators: shape mismatch")
        forward, backward = partial(_sum, self.matvec, other.matvec), partial(_sum, self.rmatvec, other.rmatvec)
        return _composed(self.shape, np.result_type(self.dtype, other.dtype), forward, backward)

    def __sub__(self, other):
        return self + -other

    def adjoint(self):
        return _composed(self.shape[::-1], self.dtype, self.rmatvec, self.matvec)

    def transpose(self):
        return _composed(self.shape[::-1], self.dtype, partial(_mirror, self.rmatvec), partial(_mirror, self.matvec))

    H, T = property(adjoint), property(transpose)


class OfMatrix(Operator, stands_for=type(real.aslinearoperator(np.eye(1)))):
    A: Any
    _matvec = _matmat = property(lambda self: self.A.dot)
    _rmatvec = _rmatmat = property(lambda self: self.A.T.conj().dot)

    @classmethod
    def take_apart(cls, real: Any, /) -> dict[str, Any] | None:
        return {"shape": tuple(map(int, real.shape)), "dtype": real.dtype, "A": real.A}

    def rebuild(self) -> Any:
        return real.aslinearoperator(self.A)


def _on_vector(function, x, columns, rows):
    x = np.asarray(x)
    if function is None or x.ndim not in (1, 2):
        raise Unsupported("this product with a LinearOperator is not compiled")
    if x.shape[0] != columns or x.size != columns:
        raise ValueError("dimension mismatch")
    return np.asarray(function(x)).reshape((rows, 1)[: x.ndim])


def _on_columns(function, on_vector, X, columns, rows, dtype):
    X = np.asarray(X)
    if X.ndim != 2 or X.shape[0] != columns:
        raise ValueError("dimension mismatch")
    if function is not None:
        return function(X)
    return np.array([on_vector(column.reshape(-1, 1))[:, 0] for column in X.T]).T


def _chain(outer, inner, x):
    return outer(inner(x))


def _scaled(factor, function, x):
    return factor * function(x)


def _sum(first, second, x):
    return first(x) + second(x)


def _mirror(function, x):
    return np.conj(function(np.conj(x)))


def _composed(shape, dtype, matvec, rmatvec):
    return linear_operator(shape, matvec, rmatvec, None, dtype)


@substitutes(real.LinearOperator)
def linear_operator(shape, matvec, rmatvec=None, matmat=None, dtype=None, rmatmat=None):
    rows, columns = shape
    if dtype is None:
        dtype = _on_vector(matvec, np.zeros(columns, np.int8), columns, rows).dtype
    functions = {"_matvec": matvec, "_rmatvec": rmatvec, "_matmat": matmat, "_rmatmat": rmatmat}
    return assemble(Operator, shape=(rows, columns), dtype=np.dtype(dtype), **functions)


@substitutes(real.aslinearoperator)
def as_operator(A):
    if isinstance(A, Operator):
        return A
    if not (isinstance(A, np.ndarray) or scipy.sparse.issparse(A)) or A.ndim != 2:
        raise Unsupported("this kind of linear operator is not compiled")
    return assemble(OfMatrix, shape=A.shape, dtype=A.dtype, A=A)
