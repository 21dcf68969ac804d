"""The objects that are subscripted to make arrays: `r_`, `c_`, `mgrid` and `ogrid`."""

from __future__ import annotations

from typing import Any

import numpy as np

from plaingrad.library.numpy.core.ranges import arange, linspace, meshgrid
from plaingrad.library.support import sizes
from plaingrad.library.support.arguments import read_size
from plaingrad.library.support.axes import positions
from plaingrad.library.support.operands import operand, strong
from plaingrad.library.support.results import Results, to_int
from plaingrad.primitives.promotion import convert, result_dtype
from plaingrad.staging.errors import Unsupported
from plaingrad.staging.hooks import implements
from plaingrad.staging.staged import Numeric, Staged


def _spaced(key: slice) -> Staged:
    """An imaginary step is a count of points, the last of which is the stop."""
    start = 0 if key.start is None else key.start
    if key.step is not None and strong(key.step).dtype.kind == "c":
        return strong(linspace(start, key.stop, convert(abs(strong(key.step)), np.dtype(int))))
    return arange(start, key.stop, key.step)


@implements(type(np.r_).__getitem__)
def join(joiner: Any, key: Any) -> Staged:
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
def grid(maker: Any, key: Any) -> Results:
    if isinstance(key, slice):
        return _spaced(key)
    axes = [_axis_of_grid(entry) for entry in key]
    dtype = result_dtype(0, *(number for _, _, _, numbers in axes for number in numbers))
    counts = [sizes.at_least_zero(count) if maker.sparse else read_size(count) for count, *_ in axes]
    vectors = [convert(positions(n), dtype) * step + start for n, (_, start, step, _) in zip(counts, axes)]
    if maker.sparse:
        return meshgrid(*vectors, indexing="ij", sparse=True)
    return np.stack(meshgrid(*(convert(vector, dtype) for vector in vectors), indexing="ij"))


def _axis_of_grid(key: slice) -> tuple[Staged, Numeric, Numeric, list[Numeric]]:
    """The count, the start and the step, and the numbers that decide the dtype."""
    start, stop = operand(0 if key.start is None else key.start), operand(key.stop)
    step: Any = operand(1 if key.step is None else key.step)
    if strong(step).dtype.kind != "c":
        return to_int(np.ceil(strong((stop - start) / step))), start, step, [start, stop, step]
    count = to_int(strong(abs(step)))
    return count, start, (stop - start) / sizes.larger(count - 1, 1), [start, stop, abs(step)]
