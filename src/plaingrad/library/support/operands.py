"""Coercion of arguments to staged values, as `np.asarray` coerces them to arrays."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, TypeAlias, TypeGuard, overload

import numpy as np

from plaingrad.ir import FLOAT, is_inexact
from plaingrad.library.support import sizes
from plaingrad.primitives.promotion import convert, python_type
from plaingrad.staging.errors import Unsupported
from plaingrad.staging.staged import Array, ArrayLike, Numeric, Real, Scalar, Staged, is_object, lift, wrap_array

Out: TypeAlias = Array | None  # What a user may pass for `out=`.
# An array in a function that the frontend stages from source, and that is therefore written as a user's is.
NDArray: TypeAlias = "np.ndarray[Any, Any]"


@overload
def operand(x: Staged) -> Staged: ...
@overload
def operand(x: Real) -> Real: ...
@overload
def operand(x: ArrayLike) -> Numeric: ...
def operand(x: ArrayLike) -> Numeric:
    """`x` as an operand of a ufunc. A Python number stays as it is, since an int may be of any size."""
    if is_object(x):
        raise Unsupported("a Python object is used as a number or an array")
    return x if isinstance(x, int | float | complex) and python_type(x) else lift(x)


def strong(x: ArrayLike) -> Staged:
    """`x` as a staged array or NumPy scalar."""
    x = lift(operand(x))
    return Scalar(x.atom) if x.weak else x


def as_array(x: ArrayLike) -> Array:
    """`x` if it is a staged array, and otherwise a new one, which may have no axes."""
    x = strong(x)
    return x if isinstance(x, Array) else wrap_array(x.atom)


def with_elements(x: ArrayLike) -> Staged:
    """`x`, staged, for a function that treats an empty array or one without axes in a way of its own."""
    x = strong(x)
    if not x.ndim or 0 in x.type.shape:
        raise Unsupported("this function is compiled for an array that has axes and elements")
    return x


def filled(x: ArrayLike) -> Staged:
    """The same, with a guard on runtime sizes too, since SciPy treats an empty array specially."""
    x = with_elements(x)
    sizes.presume_above(x.size, 0, "this function is compiled for an array that has elements")
    return x


def inexact(x: ArrayLike) -> Staged:
    """`x`, as float64 if it holds bools or ints."""
    x = strong(x)
    return x if is_inexact(x.dtype) else convert(x, FLOAT)


def as_real(x: ArrayLike) -> Staged:
    """`x` as float64, for a function that refuses complex numbers."""
    x = strong(x)
    if x.dtype.kind == "c":
        raise TypeError(f"Cannot cast array data from {x.dtype!r} to dtype('float64') according to the rule 'safe'")
    return convert(x, FLOAT)


def promoted(*arrays: ArrayLike) -> list[Staged]:
    """The arrays in their common dtype."""
    staged = list(map(strong, arrays))
    dtype = np.result_type(*(x.dtype for x in staged))
    return [convert(x, dtype) for x in staged]


def target(x: object) -> Array:
    """`x`, which is about to be written."""
    if not isinstance(x, Array) or is_object(x):
        if isinstance(x, Scalar | np.generic | int | float | complex) and not is_object(x):
            raise TypeError("a number cannot be written to: an array is needed")
        raise Unsupported(f"a {type(x).__name__} that compiled code does not own is written")
    return x


def is_sequence(value: object) -> TypeGuard[Sequence[Any]]:
    return isinstance(value, list | tuple | range) or (isinstance(value, Array | np.ndarray) and value.ndim > 0)


def type_name(value: Staged) -> str:
    """The name of the type that the staged value has in Python."""
    if isinstance(value, Array):
        return "numpy.ndarray"
    return type(value.dtype.type().item()).__name__ if value.weak else f"numpy.{value.dtype.name}"


def ordered_numbers(a: ArrayLike) -> Staged:
    """`a`, staged, whose elements are about to be ranked."""
    a = strong(a)
    if a.dtype.kind == "c":
        raise Unsupported("the order of complex numbers is not compiled")
    return a


def as_list(value: object) -> list[Any]:
    """The items of a sequence, or else the value alone."""
    return list(value) if is_sequence(value) else [value]
