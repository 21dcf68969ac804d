"""Reads the arguments that NumPy's functions share: arrays, dtypes, shapes, axes and options."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from plaingrad.ir import DTYPES, FLOAT, INDEX, is_inexact
from plaingrad.library.support import sizes
from plaingrad.primitives.checks import require
from plaingrad.primitives.elementwise import less_equal
from plaingrad.primitives.promotion import convert
from plaingrad.staging import hooks
from plaingrad.staging.errors import Unsupported
from plaingrad.staging.places import Cell
from plaingrad.staging.staged import PYTHON_DTYPES, Array, Scalar, Staged, Value, is_object, lift

ABSENT: Any = np._NoValue  # The default of a keyword for which None has a meaning of its own.

_NEGATIVE = "negative dimensions are not allowed"
_MOST_ELEMENTS = 2.0**56  # More than any address space holds.

F = TypeVar("F", bound=Callable[..., Any])


def method(*names: str) -> Callable[[F], F]:
    """Make the decorated function these methods of a staged value."""

    def record(function: F) -> F:
        hooks.methods.update(dict.fromkeys(names, function))
        return function

    return record


def attribute(name: str) -> Callable[[F], F]:
    """Make the decorated function this property of a staged value."""

    def record(function: F) -> F:
        hooks.properties[name] = function
        return function

    return record


def operand(x: Value) -> Value:
    """`x` as an operand of a ufunc. A Python number stays as it is, since an int may be of any size."""
    if is_object(x):
        raise Unsupported("a Python object is used as a number or an array")
    return x if type(x) in PYTHON_DTYPES else lift(x)


def strong(x: Value) -> Value:
    """`x` as a staged array or NumPy scalar."""
    x = lift(operand(x))
    return Scalar(x.atom) if x.weak else x


def as_array(x: Value) -> Value:
    """`x` if it is a staged array, and otherwise a new one, which may have no axes."""
    x = strong(x)
    return x if isinstance(x, Array) else Array(Cell(x.atom))


def with_elements(x: Value) -> Value:
    """`x`, staged, for a function that treats an empty array or one without axes in a way of its own."""
    x = strong(x)
    if not x.ndim or 0 in x.type.shape:
        raise Unsupported("this function is compiled for an array that has axes and elements")
    return x


def inexact(x: Value) -> Value:
    """`x`, as float64 if it holds bools or ints."""
    x = strong(x)
    return x if is_inexact(x.dtype) else convert(x, FLOAT)


def as_real(x: Value) -> Value:
    """`x` as float64, for a function that refuses complex numbers."""
    x = strong(x)
    if x.dtype.kind == "c":
        raise TypeError(f"Cannot cast array data from {x.dtype!r} to dtype('float64') according to the rule 'safe'")
    return convert(x, FLOAT)


def promoted(*arrays: Value) -> list[Value]:
    """The arrays in their common dtype."""
    staged = list(map(strong, arrays))
    dtype = np.result_type(*(x.dtype for x in staged))
    return [convert(x, dtype) for x in staged]


def target(x: Value) -> Value:
    """`x`, which is about to be written."""
    if not isinstance(x, Array) or is_object(x):
        if isinstance(x, Scalar | np.generic | int | float | complex) and not is_object(x):
            raise TypeError("a number cannot be written to: an array is needed")
        raise Unsupported(f"a {type(x).__name__} that compiled code does not own is written")
    return x


def read_dtype(dtype: Any, default: Any = FLOAT) -> np.dtype[Any]:
    found: np.dtype[Any] = np.dtype(default if dtype is None else dtype)
    if found not in DTYPES:
        raise Unsupported(f"the dtype {found} is not compiled")
    # Equal dtypes, such as long and long long, must be one object in the graph.
    return np.dtype(found.str)


def read_int(value: Value) -> Value:
    """An int or a staged Python int, from anything that `operator.index` takes."""
    if not isinstance(value, Staged):
        return sizes.normal(lift(operator.index(value)))
    if operand(value).ndim or (value.dtype.kind not in "iu" and not (value.weak and value.dtype.kind == "b")):
        raise TypeError(f"'{type_name(value)}' object cannot be interpreted as an integer")
    # One that would wrap around to a negative int is as far out of any bounds as this.
    return sizes.normal(convert(np.minimum(value, 2**62) if value.dtype == np.uint64 else value, INDEX))


def read_ints(values: Value) -> list[Value]:
    """One int, or a sequence of them, as a list."""
    return [read_int(value) for value in (values if is_sequence(values) else [values])]


def read_size(value: Value, message: str = _NEGATIVE) -> Value:
    size = read_int(value)
    if not sizes.is_natural(size):
        require(less_equal(0, size), ValueError, message, size)
    return sizes.at_least_zero(size)


def read_shape(shape: Value) -> list[Value]:
    return list(map(read_size, read_ints(shape)))


def read_new_shape(shape: Value, times: Sequence[Value] = (), message: str = _NEGATIVE) -> list[Value]:
    """The shape of an array to be made, perhaps of copies of one of shape `times`.

    Its elements may never be stored, so no allocation would fail, and later sums and products of sizes would wrap.
    """
    lengths = read_ints(shape)
    checked = [read_size(length, message) for length in lengths]
    if not all(map(sizes.is_natural, lengths)):
        count = functools.reduce(operator.mul, [convert(size, FLOAT) for size in (*checked, *times)])
        require(less_equal(count, _MOST_ELEMENTS), MemoryError, "the array is too large")
    return checked


def read_axis(axis: Value, ndim: int) -> int:
    return normalize_axis_index(operator.index(axis), ndim)


def read_axis_or_first(axis: Value, ndim: int) -> int:
    """For an array that has been flattened if there is no axis."""
    return read_axis(0 if axis is None else axis, ndim)


def read_axes(axes: Value, ndim: int) -> tuple[int, ...]:
    """None stands for every axis."""
    if axes is None:
        return tuple(range(ndim))
    return normalize_axis_tuple([operator.index(axis) for axis in read_ints(axes)], ndim)


def is_sequence(value: Value) -> bool:
    return isinstance(value, list | tuple | range) or (isinstance(value, Array | np.ndarray) and value.ndim > 0)


def type_name(value: Value) -> str:
    """The name of the type that the staged value has in Python."""
    if isinstance(value, Array):
        return "numpy.ndarray"
    return type(value.dtype.type().item()).__name__ if value.weak else f"numpy.{value.dtype.name}"


def only(name: str, value: Any, *compiled: Any) -> None:
    """Fall back unless the option has one of the values that are compiled."""
    if not any(value is option or (isinstance(value, str | bool) and value == option) for option in compiled):
        raise Unsupported(f"{name}={value!r} is not compiled")


def replaced(shape: Sequence[Value], axis: int, *new: Value) -> tuple[Value, ...]:
    """`shape` with any number of sizes in the place of one."""
    return (*shape[:axis], *new, *shape[axis + 1 :])
