"""Aliasing among array arguments: those that overlap, if one is written, become views of one flat array."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds
from numpy.lib.stride_tricks import as_strided

from plaingrad.primitives import views
from plaingrad.staging.axis_order import AxisOrder
from plaingrad.staging.errors import Unsupported
from plaingrad.staging.staged import Array

_NPY_ARRAY_WRITEABLE = 0x400


def is_writeable(array: Any) -> bool:
    """Asking for `flags.writeable` would warn about an array from `np.broadcast_arrays`, though nothing writes it."""
    return bool(array.flags.num & _NPY_ARRAY_WRITEABLE)


def is_regular(array: Any) -> bool:
    """Whether a backend can take the array as it is."""
    return bool(type(array) is np.ndarray and array.flags.c_contiguous and array.flags.aligned and array.dtype.isnative)


def layout(array: Any) -> str:
    """All that staging knows of the memory of an array that is not regular."""
    order = "regular" if is_regular(array) else _order_in_words(array)
    return order if array.dtype.isnative else f"{order} and byte-swapped"


def _order_in_words(array: Any) -> str:
    if array.flags.c_contiguous:
        return "in C order"
    if array.ndim < 2 or (array.ndim == 2 and array.strides[0] > array.strides[1] > 0):
        return "strided"
    if array.flags.f_contiguous and 1 not in array.shape:
        return "in Fortran order"
    order = AxisOrder.of(array)
    words = ("dense" if order.is_dense else "strided") + f" with its axes in the order {order.axes}" * bool(order.axes)
    return words + f" and repeated along {sorted(order.repeated)}" * bool(order.repeated)


def regular_copy(array: Any) -> Any:
    return np.array(array, array.dtype.newbyteorder("="), order="C")


def overlaps_itself(array: Any) -> bool:
    """Whether two elements may lie at one address."""
    extent = array.itemsize
    for stride, size in sorted((abs(stride), size) for stride, size in zip(array.strides, array.shape) if size > 1):
        if stride < extent:
            return bool(array.size)
        extent += stride * (size - 1)
    return False


def overlaps(written: int, *arrays: Any) -> bool:
    """Whether any of the first `written` arrays shares memory with another, or with itself."""
    return any(overlaps_itself(a) or sum(np.shares_memory(a, b) for b in arrays) > 1 for a in arrays[:written])


def filled(places: list[Any], values: list[Any], writeable: bool) -> list[Any]:
    """The places, with the values in them. They are views of one blank array."""
    for place, value in zip(places, values):
        was_writeable, place.flags.writeable = place.flags.writeable, True
        place[...] = value
        place.flags.writeable = was_writeable and writeable
    return places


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
        kinds = {(type(array), array.dtype, is_writeable(array)) for array in arrays}
        if len(kinds) > 1 or type(arrays[0]) is not np.ndarray or not arrays[0].dtype.isnative:
            return None
        lows, highs = zip(*map(byte_bounds, arrays))
        if any(low > high for low, high in zip(sorted(lows)[1:], sorted(highs))):  # What lies between is not theirs.
            return None
        size, shapes = arrays[0].itemsize, tuple(array.shape for array in arrays)
        offsets = tuple((array.ctypes.data - min(lows)) / size for array in arrays)
        strides = tuple(tuple(stride / size for stride in array.strides) for array in arrays)
        return Geometry(arrays[0].dtype, (max(highs) - min(lows)) // size, offsets, shapes, strides)

    def flat(self, array: Any, member: int) -> Any:
        """That stretch, from the array that is the given member. It is safe to read only if the geometry holds."""
        size, offset = array.itemsize, int(self.offsets[member])
        lowest = as_strided(array, (2,), (-offset * size,))[1:]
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
