"""The type of a value: a static rank and dtype, and sizes that are ints or runtime values."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

BOOL = np.dtype(np.bool_)
INDEX = np.dtype(np.int64)
FLOAT = np.dtype(np.float64)
OBJECT = np.dtype(object)  # A Python value, which only the interpreter may look into.

DTYPES = frozenset(
    np.dtype(code) for code in ["?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f4", "f8", "c8", "c16"]
)


@dataclass(frozen=True, init=False, repr=False)
class ArrayType:
    """The shape and dtype of an array or, with shape `()`, of a scalar.

    A size of `None` is known only at run time. Inside a graph, such a size is the variable that holds it.

    >>> ArrayType((None, 3), np.float32)
    float32[?, 3]
    """

    shape: tuple[Any, ...]
    dtype: np.dtype[Any]

    def __init__(self, shape: Iterable[Any], dtype: DTypeLike) -> None:
        object.__setattr__(self, "shape", tuple(shape))
        object.__setattr__(self, "dtype", np.dtype(dtype))

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int | None:
        """The number of elements, if no size is a runtime value."""
        count = 1
        for size in self.shape:
            if type(size) is not int:
                return None
            count *= size
        return count

    def __repr__(self) -> str:
        sizes = ", ".join("?" if size is None else str(size) for size in self.shape)
        return f"{self.dtype.name}[{sizes}]" if self.shape else self.dtype.name


_SCALARS = {dtype.num: ArrayType((), dtype) for dtype in DTYPES}


def scalar_type(dtype: np.dtype[Any]) -> ArrayType:
    """As `ArrayType((), dtype)`, but shared."""
    known = _SCALARS.get(dtype.num)
    return known if known is not None and known.dtype is dtype else ArrayType((), dtype)


def is_inexact(dtype: np.dtype[Any]) -> bool:
    """Whether values of this dtype have derivatives."""
    return dtype.kind in "fc"


def static_part(of: ArrayType) -> ArrayType:
    """The type with None for each runtime size."""
    return ArrayType([size if type(size) is int else None for size in of.shape], of.dtype)


def may_match(left: ArrayType, right: ArrayType) -> bool:
    """Whether the types can describe one value. A runtime size is trusted to be what its use needs."""
    return (
        left.dtype == right.dtype
        and left.ndim == right.ndim
        and all(a == b or type(a) is not int or type(b) is not int for a, b in zip(left.shape, right.shape))
    )
