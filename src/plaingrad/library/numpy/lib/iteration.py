"""`np.broadcast`, for the shape that it finds, and `np.nditer`, as a plain loop over the elements."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from plaingrad.frontend import prelude
from plaingrad.library.support.operands import NDArray
from plaingrad.library.support.replicas import Replica, traced
from plaingrad.primitives import views
from plaingrad.staging.errors import Unsupported
from plaingrad.staging.staged import Array


class Broadcast(Replica, stands_for=np.broadcast):
    def __init__(self, *arrays: Any) -> None:
        self._arrays = tuple([np.asarray(array) for array in arrays])
        self.shape = np.broadcast_shapes(*[array.shape for array in self._arrays])
        self.size, self.numiter = math.prod(self.shape), len(arrays)
        self.nd = self.ndim = len(self.shape)

    def rebuild(self) -> Any:
        return np.broadcast(*self._arrays)


@traced
def _require_plain(arrays: tuple[Any, ...], options: dict[str, Any], extra: tuple[Any, ...]) -> None:
    """NumPy iterates in the order of memory."""
    if options or extra or not all(isinstance(a, Array) and not a.steps and views.is_contiguous(a) for a in arrays):
        raise Unsupported("nditer is compiled for whole arrays in C order, and for no options")


def _elements(arrays: tuple[NDArray, ...], shape: tuple[int, ...]) -> Iterator[Any]:
    for index in np.ndindex(shape):
        items = tuple([np.broadcast_to(array, shape)[(*index, ...)] for array in arrays])
        yield items if len(items) > 1 else items[0]


def _nditer(op: Any, *extra: Any, **options: Any) -> Iterator[Any]:
    arrays = tuple([np.asarray(array) for array in (op if isinstance(op, list | tuple) else [op])])
    _require_plain(arrays, options, extra)
    shape = np.broadcast_shapes(*[array.shape for array in arrays])
    if math.prod(shape) == 0:
        raise ValueError("Iteration of zero-sized operands is not enabled")
    return _elements(arrays, shape)


prelude.FUNCTIONS[np.nditer] = _nditer
