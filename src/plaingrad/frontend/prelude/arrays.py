"""What `ndarray` does for a subclass, where that needs a test or a loop."""

# mypy: allow-untyped-defs, allow-untyped-calls, allow-incomplete-defs
from __future__ import annotations

import numpy as np

from plaingrad.frontend.values.callables import takes_staged_values
from plaingrad.staging.errors import Unsupported


@takes_staged_values
def refuse(reason):
    raise Unsupported(reason)


def allocated(shape, dtype=float, buffer=None, offset=0, strides=None, order=None):
    if offset or strides is not None:
        refuse("an array is made with an offset or with strides")
    if buffer is None:
        return np.empty(shape, dtype, order or "C")
    if type(buffer) is not np.ndarray or buffer.dtype != np.dtype(dtype) or not buffer.flags[order or "C"]:
        refuse("an array is made from a buffer of another type or layout")
    flat = buffer.reshape(-1, order=order or "C")
    return flat[: np.prod(shape, dtype=int)].reshape(shape, order=order or "C")


def rows(array):
    for i in range(np.ndarray.__len__(array)):
        yield array[i]
