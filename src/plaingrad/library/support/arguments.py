"""Parses the arguments that NumPy's functions share (dtypes, ints, shapes and options), with NumPy's errors."""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence
from typing import Any, Literal, SupportsIndex, TypeAlias

import numpy as np

from plaingrad.ir import DTYPES, FLOAT, INDEX
from plaingrad.library.support import sizes
from plaingrad.library.support.operands import as_list, operand, type_name
from plaingrad.primitives.checks import require
from plaingrad.primitives.elementwise import less_equal
from plaingrad.primitives.promotion import convert
from plaingrad.staging.errors import Unsupported
from plaingrad.staging.staged import Int, Staged, lift

DTypeLike: TypeAlias = "np.dtype[Any] | type | str | None"
ShapeLike: TypeAlias = "Int | Sequence[Int]"
Casting: TypeAlias = Literal["no", "equiv", "safe", "same_kind", "unsafe"]

ABSENT: Any = np._NoValue  # The default of a keyword for which None has a meaning of its own.

_NEGATIVE = "negative dimensions are not allowed"
_MOST_ELEMENTS = 2.0**56  # More than any address space holds.


def read_dtype(dtype: DTypeLike, default: Any = FLOAT) -> np.dtype[Any]:
    found: np.dtype[Any] = np.dtype(default if dtype is None else dtype)
    if found not in DTYPES:
        raise Unsupported(f"the dtype {found} is not compiled")
    # Equal dtypes, such as long and long long, must be one object in the graph.
    return np.dtype(found.str)


def read_int(value: SupportsIndex) -> Int:
    """An int or a staged Python int, from anything that `operator.index` takes."""
    if not isinstance(value, Staged):
        return sizes.normal(lift(operator.index(value)))
    if operand(value).ndim or (value.dtype.kind not in "iu" and not (value.weak and value.dtype.kind == "b")):
        raise TypeError(f"'{type_name(value)}' object cannot be interpreted as an integer")
    # One that would wrap around to a negative int is as far out of any bounds as this.
    return sizes.normal(convert(np.minimum(value, 2**62) if value.dtype == np.uint64 else value, INDEX))


def read_ints(values: ShapeLike) -> list[Int]:
    """One int, or a sequence of them, as a list."""
    return [read_int(value) for value in as_list(values)]


def read_size(value: SupportsIndex, message: str = _NEGATIVE) -> Int:
    size = read_int(value)
    if not sizes.is_natural(size):
        require(less_equal(0, size), ValueError, message, size)
    return sizes.at_least_zero(size)


def read_shape(shape: ShapeLike) -> list[Int]:
    return list(map(read_size, read_ints(shape)))


def read_new_shape(shape: ShapeLike, times: Sequence[Int] = (), message: str = _NEGATIVE) -> list[Int]:
    """The shape of an array to be made, perhaps of copies of one of shape `times`.

    Its elements may never be stored, so no allocation would fail, and later sums and products of sizes would wrap.
    """
    lengths = read_ints(shape)
    checked = [read_size(length, message) for length in lengths]
    if not all(map(sizes.is_natural, lengths)):
        count = functools.reduce(operator.mul, [convert(size, FLOAT) for size in (*checked, *times)])
        require(less_equal(count, _MOST_ELEMENTS), MemoryError, "the array is too large")
    return checked


def only(name: str, value: Any, *compiled: Any) -> None:
    """Fall back unless the option has one of the values that are compiled."""
    if not any(value is option or (isinstance(value, str | bool) and value == option) for option in compiled):
        raise Unsupported(f"{name}={value!r} is not compiled")
