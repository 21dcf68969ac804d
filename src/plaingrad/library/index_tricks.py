"""The objects that are subscripted to make arrays: `r_`, `c_`, `mgrid` and `ogrid`."""

from __future__ import annotations

from typing import Any

import numpy as np

from plaingrad.library.arguments import operand, strong
from plaingrad.library.ranges import arange, linspace
from plaingrad.primitives.errors import Unsupported
from plaingrad.primitives.hooks import implements
from plaingrad.primitives.promotion import convert, result_dtype
from plaingrad.primitives.staged import Value


def _spaced(key: slice) -> Value:
    """An imaginary step is a count of points, the last of which is the stop."""
    start = 0 if key.start is None else key.start
    if key.step is not None and strong(key.step).dtype.kind == "c":
        return linspace(start, key.stop, convert(abs(strong(key.step)), np.dtype(int)))
    return arange(start, key.stop, key.step)


@implements(type(np.r_).__getitem__)
def join(joiner: Any, key: Any) -> Value:
    entries = key if isinstance(key, tuple) else (key,)
    if any(isinstance(entry, str) for entry in entries) or not (joiner is np.r_ or joiner is np.c_):
        raise Unsupported("r_ and c_ with a directive are not compiled")
    parts = [_spaced(entry) if isinstance(entry, slice) else operand(entry) for entry in entries]
    dtype = result_dtype(*parts)
    arrays = [np.atleast_1d(convert(part, dtype)) for part in parts]
    if joiner is np.r_:
        return np.concatenate(arrays)
    return np.concatenate([array[:, None] if array.ndim == 1 else array for array in arrays], -1)


@implements(type(np.mgrid).__getitem__)
def grid(maker: Any, key: Any) -> Value:
    if isinstance(key, slice):
        return _spaced(key)
    vectors = list(map(_spaced, key))
    dtype = result_dtype(*vectors)
    grids = np.meshgrid(*(convert(vector, dtype) for vector in vectors), indexing="ij", sparse=maker.sparse)
    return grids if maker.sparse else np.stack(grids)
