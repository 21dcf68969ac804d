"""The sparse array of one axis that a row or a column of a sparse array is: enough of it to sum and multiply."""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy.sparse

from plaingrad.library.support.operands import strong
from plaingrad.library.support.replicas import Replica, traced


class Line(Replica):
    """It is held as a COO array of one row."""

    stands_for, is_traced, ndim = scipy.sparse.coo_array, True, 1

    def __init__(self, row: Any) -> None:
        self._row = row

    def rebuild(self) -> Any:
        return scipy.sparse.coo_array((self._row.data, self._row.coords[1:]), self._row.shape[1:])

    shape = property(lambda self: self._row.shape[1:])
    dtype = property(lambda self: self._row.dtype)
    data = property(lambda self: self._row.data)

    def toarray(self) -> Any:
        return self._row.toarray()[0]

    todense = toarray

    def sum(self) -> Any:
        return self._row.sum()

    def __matmul__(self, other: Any) -> Any:
        return self._row.times(strong(other))[0]

    dot = __matmul__

    def __rmatmul__(self, other: Any) -> Any:
        return self @ strong(other).T


Line.functions = {np.sum: traced(Line.sum)}
