"""`np.packbits` and `np.unpackbits`."""

from __future__ import annotations

from typing import Any

import numpy as np

from plaingrad.library.support import sizes
from plaingrad.library.support.arguments import read_int, read_size
from plaingrad.library.support.axes import with_axis
from plaingrad.library.support.operands import strong
from plaingrad.library.support.results import fresh
from plaingrad.primitives.elementwise import less, where
from plaingrad.primitives.shapes import reshape, zeros
from plaingrad.staging.hooks import implements
from plaingrad.staging.staged import ArrayLike, Int, Staged

_BYTE = np.dtype(np.uint8)


def _shifts(bitorder: str) -> Any:
    if bitorder not in ("big", "little"):
        raise ValueError("'order' must be either 'little' or 'big'")
    return np.arange(8, dtype=_BYTE)[:: -1 if bitorder == "big" else 1]


@implements(np.packbits)
def packbits(a: ArrayLike, /, axis: int | None = None, bitorder: str = "big") -> Staged:
    if strong(a).dtype.kind not in "biu":
        raise TypeError("Expected an input array of integer or boolean data type")
    a, axis = with_axis(a, axis)
    bits = np.moveaxis(a, axis, -1) != 0
    *fibers, size = bits.shape
    count = sizes.ceiling(size, 8)
    padded = zeros((*fibers, sizes.times(count, 8)), _BYTE)
    padded[..., :size] = bits
    packed = (reshape(padded, (*fibers, count, 8)) << _shifts(bitorder)).sum(-1, _BYTE)
    return fresh(np.moveaxis(packed, -1, axis))


@implements(np.unpackbits)
def unpackbits(a: ArrayLike, /, axis: int | None = None, count: Int | None = None, bitorder: str = "big") -> Staged:
    if strong(a).dtype != _BYTE:
        raise TypeError("Expected an input array of unsigned byte data type")
    a, axis = with_axis(a, axis)
    packed = np.moveaxis(a, axis, -1)
    *fibers, size = packed.shape
    bits = reshape(packed[..., None] >> _shifts(bitorder) & 1, (*fibers, sizes.times(size, 8)))
    if count is not None:
        count = read_int(count)
        kept = read_size(where(less(count, 0), count + bits.shape[-1], count), "-count larger than number of elements")
        bits = np.pad(bits[..., :kept], [*[(0, 0)] * len(fibers), (0, sizes.at_least_zero(kept - bits.shape[-1]))])
    return fresh(np.moveaxis(bits, -1, axis))
