"""The `np.matrix` that a sparse matrix gives for a sum or a dense result: enough of it to get the array out."""

from __future__ import annotations

from typing import Any, ClassVar

import numpy as np

from plaingrad.library.support.replicas import Replica, traced
from plaingrad.staging import hooks
from plaingrad.staging.errors import Unsupported
from plaingrad.staging.staged import Staged


def _on_array(function: Any) -> Any:
    return traced(lambda matrix, *args, **kwargs: hooks.dispatch(function, matrix.A, *args, **kwargs))


class Matrix(Replica):
    stands_for, is_traced = np.matrix, True
    functions: ClassVar = {function: _on_array(function) for function in (np.asarray, np.array, np.ravel, np.diag)}

    def __init__(self, array: Staged) -> None:
        self.A = array

    def rebuild(self) -> Any:
        return np.asarray(self.A).view(np.matrix)

    shape = property(lambda self: self.A.shape)
    dtype = property(lambda self: self.A.dtype)
    A1 = property(lambda self: self.A.ravel())
    T = property(lambda self: Matrix(self.A.T))

    def ravel(self) -> Matrix:
        return Matrix(self.A.reshape(1, -1))

    def flatten(self) -> Matrix:
        return Matrix(self.A.copy().reshape(1, -1))

    def sum(self) -> Staged:
        return self.A.sum()

    def __getitem__(self, key: Any) -> Staged:
        if not isinstance(key, tuple) or (item := self.A[key]).ndim:
            raise Unsupported("only single elements of a numpy.matrix are compiled")
        return item
