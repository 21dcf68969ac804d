"""Arrays from outside that share memory, of which one is written: they become views of one flat array."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds
from numpy.lib.stride_tricks import as_strided

from plaingrad.primitives import views
from plaingrad.primitives.errors import Unsupported
from plaingrad.primitives.staged import Array


def is_regular(array: Any) -> bool:
    """Whether a backend can take the array as it is."""
    return bool(type(array) is np.ndarray and array.flags.c_contiguous and array.flags.aligned and array.dtype.isnative)


def regular_copy(array: Any) -> Any:
    return np.array(array, array.dtype.newbyteorder("="), order="C")


def overlaps(written: Sequence[Any], arrays: Sequence[Any]) -> bool:
    """Whether any of `written`, which are among `arrays`, shares memory with another."""
    return any(sum(np.shares_memory(mine, other) for other in arrays) > 1 for mine in written)


@dataclass(frozen=True)
class Geometry:
    """Where arrays lie in the least stretch of memory that holds them all, in elements."""

    dtype: np.dtype[Any]
    length: int
    offsets: tuple[float, ...]
    shapes: tuple[tuple[int, ...], ...]
    strides: tuple[tuple[float, ...], ...]

    @staticmethod
    def of(*arrays: Any) -> Geometry | None:
        if any(array.dtype != arrays[0].dtype or not array.dtype.isnative for array in arrays):
            return None
        lows, highs = zip(*map(byte_bounds, arrays))
        size = arrays[0].itemsize
        return Geometry(
            arrays[0].dtype,
            (max(highs) - min(lows)) // size,
            tuple((array.ctypes.data - min(lows)) / size for array in arrays),
            tuple(array.shape for array in arrays),
            tuple(tuple(stride / size for stride in array.strides) for array in arrays),
        )

    def flat(self, first: Any) -> Any:
        """That stretch, from the first of the arrays."""
        size, offset = first.itemsize, int(self.offsets[0])
        lowest = as_strided(first, (2,), (-offset * size,))[1:]
        return as_strided(lowest, (self.length,), (size,))

    def view(self, flat: Array, member: int) -> Array:
        offset, shape, strides = self.offsets[member], self.shapes[member], self.strides[member]
        order = sorted(range(len(shape)), key=lambda axis: -abs(strides[axis]))
        count, step = 1, strides[order[-1]] if shape else 1
        for axis in reversed(order):
            if (strides[axis] != count * step and shape[axis] > 1) or not step or step % 1 or offset % 1:
                raise Unsupported("arguments overlap in memory in an irregular way, and one is written")
            count *= shape[axis]
        run = views.reshaped(views.window(flat, [int(step)], [int(offset)], [count]), [shape[axis] for axis in order])
        return views.transposed(run, list(map(order.index, range(len(shape)))))
