"""Array creation: `np.array` from nested sequences, copies and casts, and `zeros`, `full` and their like."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence
from typing import Any, cast

import numpy as np

from plaingrad.ir import DTYPES
from plaingrad.library.support import results
from plaingrad.library.support.arguments import Casting, DTypeLike, ShapeLike, only, read_dtype, read_new_shape
from plaingrad.library.support.memory_order import contiguous
from plaingrad.library.support.operands import as_array, is_sequence, operand, strong, target
from plaingrad.library.support.results import fit, fresh, fresh_array
from plaingrad.primitives import shapes, views
from plaingrad.primitives.checks import require
from plaingrad.primitives.elementwise import where as choose
from plaingrad.primitives.indexing import Concatenate
from plaingrad.primitives.promotion import convert, python_type
from plaingrad.staging.hooks import implements, method
from plaingrad.staging.staged import Array, ArrayLike, Int, Scalar, Staged, lift

_RAGGED = "setting an array element with a sequence. The requested array has an inhomogeneous shape."


def cast_for_storing(value: ArrayLike, dtype: np.dtype[Any]) -> Staged:
    """`value` as an element or a part of an array of `dtype` would hold it. It is not copied."""
    if isinstance(value, list | tuple | range):
        return _from_sequence(value, dtype)
    value = operand(value)
    if python_type(value) is complex and dtype.kind not in "bc":
        raise TypeError(f"a complex number cannot be stored as {dtype}")
    # A number goes by way of a Python int, which must fit. But a NumPy scalar wraps around in an unsigned dtype.
    is_checked = not isinstance(value, Array) and dtype.kind in ("iu" if python_type(value) else "i")
    if not is_checked or python_type(value) is int or np.can_cast(strong(value).dtype, dtype):
        return convert(value, dtype)
    number = strong(value).real
    if dtype == np.uint64:  # The upper half of its range is beyond a Python int in compiled code.
        convert(results.to_int(choose((number >= 2.0**63) & (number < 2.0**64), 0, number)), dtype)
        return convert(number, dtype)
    return convert(results.to_int(number), dtype)


def cast_as_array(value: ArrayLike, dtype: np.dtype[Any]) -> Staged:
    """The same, where NumPy first makes an array of a NumPy scalar, and so does not check its range."""
    is_scalar = isinstance(value, Scalar | np.generic) and not python_type(value)
    return convert(operand(value), dtype) if is_scalar else cast_for_storing(value, dtype)


def _leaves(nested: Any) -> Iterator[Any]:
    if isinstance(nested, list | tuple):
        for item in nested:
            yield from _leaves(item)
    else:
        yield nested


def _from_sequence(items: Sequence[Any], dtype: np.dtype[Any] | None) -> Staged:
    leaves = list(_leaves(items))
    if all(isinstance(leaf, int | float | complex | range | np.generic) or type(leaf) is np.ndarray for leaf in leaves):
        constant = np.array(items, dtype)
        return lift(constant.astype(read_dtype(constant.dtype), order="C"))
    if dtype is None:
        dtype = np.result_type(*{strong(leaf).dtype for leaf in leaves})
    rows = [cast_for_storing(item, dtype) for item in items]
    shape = rows[0].shape
    for row in rows[1:]:
        if row.ndim != len(shape):
            raise ValueError(_RAGGED)
        shape = tuple(results.agreed_size(a, b, ValueError, _RAGGED) for a, b in zip(shape, row.shape))
    return Concatenate(0)(len(rows), *(shapes.reshape(row, (1, *shape)) for row in rows))


def _check_order(order: str | None) -> None:
    """Compiled code holds a new array in C order whatever is asked for, and the frontend notes NumPy's."""
    only("order", order, None, "C", "F", "K", "A")


@implements(np.array)
def array(
    object: ArrayLike,
    dtype: DTypeLike = None,
    *,
    copy: Any = True,
    order: str | None = "K",
    subok: bool = False,
    ndmin: int = 0,
) -> Array:
    only("copy", copy, True, False, None)
    wanted = None if dtype is None else read_dtype(dtype)
    if isinstance(object, list | tuple | range):
        source = _from_sequence(object, wanted)
    else:
        source = strong(object) if wanted is None else cast_as_array(object, wanted)
    _check_order(order)
    if copy or source is not object or not isinstance(source, Array):
        if copy is False:
            raise ValueError("Unable to avoid copy while creating an array as requested.")
        result = fresh_array(source)
    else:
        source = source if wanted is None else views.in_named_dtype(source)
        result = source if order not in ("C", "F") else contiguous(source, order)
    return views.reshaped(result, (1,) * (ndmin - result.ndim) + result.shape) if ndmin > result.ndim else result


@implements(np.asarray, np.asanyarray)
def asarray(a: ArrayLike, dtype: DTypeLike = None, order: str | None = None, *, copy: Any = None) -> Array:
    return array(a, dtype, copy=copy, order=order)


@implements(np.from_dlpack)
def from_dlpack(x: Array, /, *, device: str | None = None, copy: bool | None = None) -> Array:
    only("device", device, None, "cpu")
    return cast(Array, array(x, copy=copy)[...])


@implements(np.asarray_chkfinite)
def asarray_chkfinite(a: ArrayLike, dtype: DTypeLike = None, order: str | None = None) -> Array:
    a = asarray(a, dtype, order)
    require(np.isfinite(a).all(), ValueError, "array must not contain infs or NaNs")
    return a


@implements(np.ascontiguousarray)
def ascontiguousarray(a: ArrayLike, dtype: DTypeLike = None) -> Array:
    return array(a, dtype, copy=None, order="C", ndmin=1)


@implements(np.asfortranarray)
def asfortranarray(a: ArrayLike, dtype: DTypeLike = None) -> Array:
    return array(a, dtype, copy=None, order="F", ndmin=1)


@implements(np.copy)
def copy(a: ArrayLike, order: str | None = "K", subok: bool = False) -> Array:
    return array(a, order=order)


@method("copy")
def copy_method(a: Staged, order: str | None = "C") -> Staged:
    return array(a, order=order) if isinstance(a, Array) else a


@method("astype")
def astype(
    a: ArrayLike,
    dtype: DTypeLike,
    order: str | None = "K",
    casting: Casting = "unsafe",
    subok: bool = True,
    copy: bool = True,
) -> Staged:
    a, dtype = strong(a), read_dtype(dtype)
    results.require_castable(a.dtype, dtype, casting)
    if isinstance(a, Scalar):
        return convert(a, dtype)
    if a.dtype == dtype and not copy:
        return asarray(a, dtype, order)
    _check_order(order)
    return fresh_array(convert(a, dtype))


@implements(np.astype)
def astype_function(x: ArrayLike, dtype: DTypeLike, /, *, copy: bool = True) -> Staged:
    return astype(x, dtype, copy=copy)


def _as_scalar_type(kind: type[np.generic], value: Any = 0, /) -> Staged | np.generic:
    """A NumPy scalar type, called as a cast."""
    if not isinstance(value, Staged) and not is_sequence(value):
        return kind(value)
    dtype = read_dtype(kind)
    cast = cast_as_array(value, dtype)
    is_same_array = cast is value and cast.ndim
    return views.in_named_dtype(as_array(cast)) if is_same_array else fresh(cast)


for _dtype in DTYPES:
    implements(_dtype.type)(functools.partial(_as_scalar_type, _dtype.type))


@implements(np.empty, np.ndarray)
def empty(shape: ShapeLike, dtype: DTypeLike = None, *, order: str | None = "C") -> Array:
    only("order", order, None, "C", "F")
    return fresh_array(shapes.empty(read_new_shape(shape), read_dtype(dtype)))


@implements(np.full)
def full(shape: ShapeLike, fill_value: ArrayLike, dtype: DTypeLike = None, order: str | None = "C") -> Array:
    only("order", order, None, "C", "F")
    sizes = read_new_shape(shape)
    values = strong(fill_value) if dtype is None else convert(operand(fill_value), read_dtype(dtype))
    return fresh_array(shapes.broadcast(fit(values, sizes), sizes))


def _filled(value: int, shape: ShapeLike, dtype: DTypeLike = None, order: str | None = "C") -> Array:
    return full(shape, value, read_dtype(dtype), order)


implements(np.zeros)(functools.partial(_filled, 0))
ones = implements(np.ones)(functools.partial(_filled, 1))


def _like(a: ArrayLike, dtype: DTypeLike, order: str | None) -> tuple[tuple[Int, ...], np.dtype[Any]]:
    """The shape and dtype of an array modelled on `a`."""
    _check_order(order)
    a = strong(a)
    return a.shape, read_dtype(dtype, a.dtype)


@implements(np.full_like)
def full_like(
    a: ArrayLike,
    fill_value: ArrayLike,
    dtype: DTypeLike = None,
    order: str | None = "K",
    subok: bool = True,
    shape: ShapeLike | None = None,
) -> Array:
    model, dtype = _like(a, dtype, order)
    if shape is not None:
        return full(shape, fill_value, dtype)
    # The sizes of an array need no check, and so stay the same variables.
    values = fit(convert(operand(fill_value), dtype), model)
    return fresh_array(shapes.broadcast(values, model))


@implements(np.zeros_like)
def zeros_like(
    a: ArrayLike, dtype: DTypeLike = None, order: str | None = "K", subok: bool = True, shape: ShapeLike | None = None
) -> Array:
    return full_like(a, 0, dtype, order, subok, shape)


@implements(np.ones_like)
def ones_like(
    a: ArrayLike, dtype: DTypeLike = None, order: str | None = "K", subok: bool = True, shape: ShapeLike | None = None
) -> Array:
    return full_like(a, 1, dtype, order, subok, shape)


@implements(np.empty_like)
def empty_like(
    prototype: ArrayLike,
    dtype: DTypeLike = None,
    order: str | None = "K",
    subok: bool = True,
    shape: ShapeLike | None = None,
) -> Array:
    model, dtype = _like(prototype, dtype, order)
    return fresh_array(shapes.empty(model if shape is None else read_new_shape(shape), dtype))


@method("fill")
def fill(a: Staged, value: ArrayLike, /) -> None:
    values = cast_for_storing(value, a.dtype)
    if values.ndim:
        raise ValueError("setting an array element with a sequence.")
    views.assign(as_array(a), values)


@implements(np.copyto)
def copyto(dst: Array, src: ArrayLike, casting: Casting = "same_kind", where: ArrayLike = True) -> None:
    dst, src = target(dst), operand(src)
    kind = python_type(src)
    results.require_castable(np.result_type(dst.dtype, kind()) if kind else strong(src).dtype, dst.dtype, casting)
    values = fit(convert(src, dst.dtype), dst.shape)
    merged = values if where is True else choose(results.read_mask(where, dst.shape), values, dst)
    views.assign(dst, merged, in_part=where is not True)
