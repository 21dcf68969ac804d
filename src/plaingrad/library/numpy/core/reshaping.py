"""Shape queries, and the views that reshape, transpose, broadcast or flip an array."""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from plaingrad.library.support import memory_order, sizes
from plaingrad.library.support.arguments import DTypeLike, ShapeLike, only, read_ints, read_new_shape, read_size
from plaingrad.library.support.axes import Axes, count_along, flat, read_axes, read_axis
from plaingrad.library.support.operands import as_array, operand, strong
from plaingrad.library.support.results import Results, agreed_size, fit, fresh_array, shape_text
from plaingrad.primitives import views
from plaingrad.primitives.checks import require
from plaingrad.primitives.elementwise import equal, less, where
from plaingrad.primitives.promotion import broadcast_shape, python_type
from plaingrad.primitives.shapes import element_count
from plaingrad.staging.errors import Unsupported
from plaingrad.staging.hooks import attribute, implements, method
from plaingrad.staging.staged import Array, ArrayLike, Int, Staged, size_of, staged_size


@implements(np.shape)
def shape(a: ArrayLike) -> tuple[Int, ...]:
    return strong(a).shape


@implements(np.ndim)
def ndim(a: ArrayLike) -> int:
    return strong(a).ndim


@implements(np.size)
@attribute("size")
def size(a: ArrayLike, axis: Axes = None) -> Int:
    a = strong(a)
    return count_along(a, read_axes(axis, a.ndim))


attribute("itemsize")(lambda a: a.dtype.itemsize)
attribute("nbytes")(lambda a: sizes.times(size(a), a.dtype.itemsize))


@implements(np.isscalar)
def isscalar(element: ArrayLike) -> bool:
    return not isinstance(operand(element), Array) if isinstance(element, Staged) else np.isscalar(element)


@implements(np.iterable)
def iterable(y: ArrayLike) -> bool:
    return operand(y).ndim > 0 if isinstance(y, Staged) else np.iterable(y)


@implements(np.result_type)
def result_type(*arrays_and_dtypes: Any) -> np.dtype[Any]:
    def described(x: Staged) -> Any:
        return kind() if (kind := python_type(x)) else operand(x).dtype

    return np.result_type(*(described(x) if isinstance(x, Staged) else x for x in arrays_and_dtypes))


def _resolve(a: Staged, wanted: list[Int]) -> list[Int]:
    """The shape that `reshape` gives, with its unknown size worked out."""
    count = size(a)

    def demand(ok: Staged) -> None:
        require(ok, ValueError, f"cannot reshape array of size {{}} into shape {shape_text(wanted)}", count, *wanted)

    # Sizes on both sides cancel, so that the unknown one is static, or a size of `a`, whenever it can be.
    left, right = list(a.type.shape), {}
    for axis, n in enumerate(wanted):
        if size_of(n) in left:
            left.remove(size_of(n))
        else:
            right[axis] = n
    unknown = {axis: less(n, 0) for axis, n in right.items() if not sizes.is_natural(n)}
    given = {axis: where(unknown[axis], 1, n) if axis in unknown else n for axis, n in right.items()}
    if len(unknown) > 1:
        unknown_count = np.count_nonzero(np.stack(list(unknown.values())))
        require(unknown_count < 2, ValueError, "can only specify one unknown dimension")
    missing = sizes.quotient(element_count(left), element_count(given.values()))
    shape = list(wanted)
    for axis, is_unknown in unknown.items():
        shape[axis] = (
            missing if isinstance(wanted[axis], int) else sizes.at_least_zero(where(is_unknown, missing, wanted[axis]))
        )
        demand(~is_unknown | less(0, element_count(given.get(place, n) for place, n in enumerate(wanted))))
    if not sizes.same(element_count(left), element_count(shape[axis] for axis in right)):
        demand(equal(count, element_count(shape)))
    return shape


@implements(np.reshape)
def reshape(a: ArrayLike, /, shape: ShapeLike, order: str = "C", *, copy: bool | None = None) -> Staged:
    a = as_array(a)
    if order == "A":
        order = "C" if memory_order.axes_in_memory(a, order) == list(range(a.ndim)) else "F"
    only("order", order, "C", "F")
    only("copy", copy, None, True)
    new = _resolve(a, read_ints(shape))
    a = fresh_array(a) if copy else a
    return memory_order.reshaped(a, new) if order == "C" else memory_order.reshaped(as_array(a.T), new[::-1]).T


@method("reshape")
def reshape_method(a: ArrayLike, *shape: Any, order: str = "C", copy: bool | None = None) -> Staged:
    return reshape(a, shape[0] if len(shape) == 1 else shape, order, copy=copy)


def _in_order(a: Array, order: str | None) -> Array:
    """A view whose C order is `order` in `a`."""
    only("order", order, None, "C", "F", "K", "A")
    if order in ("K", "A") and not views.is_contiguous(a):
        return views.transposed(a, memory_order.axes_in_memory(a, order))
    return as_array(a.T) if order == "F" else a


@implements(np.ravel)
@method("ravel")
def ravel(a: ArrayLike, order: str | None = "C") -> Staged:
    a = _in_order(as_array(a), order)
    return memory_order.reshaped(memory_order.contiguous(a), [size(a)])


@method("flatten")
def flatten(a: ArrayLike, order: str | None = "C") -> Staged:
    return flat(_in_order(as_array(a), order))


@method("view")
def view(a: Staged, dtype: DTypeLike = None, type: type = np.ndarray) -> Staged:
    if type is not np.ndarray or not (dtype is None or dtype is np.ndarray or np.dtype(dtype) == a.dtype):
        raise Unsupported("a view of the same bytes as another type is not compiled")
    return transpose(a, range(a.ndim))


@implements(np.transpose, np.permute_dims)
@attribute("T")
def transpose(a: ArrayLike, axes: Axes = None) -> Staged:
    if not isinstance(a, Array) and isinstance(a, Staged) and not a.weak:
        return a
    a = as_array(a)
    if axes is not None and len(read_ints(axes)) != a.ndim:
        raise ValueError("axes don't match array")
    return views.transposed(a, range(a.ndim)[::-1] if axes is None else read_axes(axes, a.ndim))


@method("transpose")
def transpose_method(a: Staged, *axes: Any) -> Staged:
    return transpose(a, axes[0] if len(axes) == 1 else axes or None)


@implements(np.swapaxes)
@method("swapaxes")
def swapaxes(a: ArrayLike, axis1: int, axis2: int) -> Array:
    a = as_array(a)
    i, j = read_axis(axis1, a.ndim), read_axis(axis2, a.ndim)
    return views.transposed(a, [{i: j, j: i}.get(axis, axis) for axis in range(a.ndim)])


@implements(np.matrix_transpose, np.linalg.matrix_transpose)
@attribute("mT")
def matrix_transpose(x: ArrayLike, /) -> Staged:
    if strong(x).ndim < 2:
        raise ValueError("matrix transpose with ndim < 2 is undefined")
    return swapaxes(x, -1, -2)


@implements(np.moveaxis)
def moveaxis(a: ArrayLike, source: ShapeLike, destination: ShapeLike) -> Array:
    a = as_array(a)
    sources, destinations = read_axes(source, a.ndim), read_axes(destination, a.ndim)
    if len(sources) != len(destinations):
        raise ValueError("`source` and `destination` arguments must have the same number of elements")
    moved, others = dict(zip(destinations, sources)), (axis for axis in range(a.ndim) if axis not in sources)
    return views.transposed(a, [moved[axis] if axis in moved else next(others) for axis in range(a.ndim)])


@implements(np.rollaxis)
def rollaxis(a: ArrayLike, axis: int, start: int = 0) -> Staged:
    a, start = as_array(a), operator.index(start)
    axis, before = read_axis(axis, a.ndim), start if start == a.ndim else read_axis(start, a.ndim)
    return moveaxis(a, axis, before - (axis < before))


@implements(np.expand_dims)
def expand_dims(a: ArrayLike, axis: ShapeLike) -> Array:
    a = as_array(a)
    rank, old = a.ndim + len(read_ints(axis)), iter(a.shape)
    new = read_axes(axis, rank)
    return views.reshaped(a, [1 if place in new else next(old) for place in range(rank)])


@implements(np.squeeze)
@method("squeeze")
def squeeze(a: ArrayLike, axis: Axes = None) -> Staged:
    if not isinstance(a, Array) and isinstance(a, Staged) and not a.weak:
        return a
    a = as_array(a)
    if axis is None:
        axis = [place for place, n in enumerate(a.shape) if operator.index(n) == 1]
    elif not a.ndim and not isinstance(axis, tuple):
        read_axes(axis, 1)  # NumPy lets an array with no axes name its first or its last.
        return a
    axes = read_axes(axis, a.ndim)
    message = "cannot select an axis to squeeze out which has size not equal to one"
    for place in axes:
        agreed_size(a.shape[place], 1, ValueError, message)
    return a[*(0 if place in axes else slice(None) for place in range(a.ndim)), ...] if axes else a


def _at_least(paddings: list[tuple[int, ...]], *arys: ArrayLike) -> Results:
    """`paddings` lists the new axes of an array of each rank that is too low."""
    arrays = [expand_dims(a, paddings[a.ndim]) if a.ndim < len(paddings) else a for a in map(as_array, arys)]
    return arrays[0] if len(arrays) == 1 else tuple(arrays)


atleast_1d = implements(np.atleast_1d)(functools.partial(_at_least, [(0,)]))
atleast_2d = implements(np.atleast_2d)(functools.partial(_at_least, [(0, 1), (0,)]))
atleast_3d = implements(np.atleast_3d)(functools.partial(_at_least, [(0, 1, 2), (0, 2), (2,)]))


@implements(np.broadcast_to)
def broadcast_to(array: ArrayLike, shape: ShapeLike, subok: bool = False) -> Array:
    array = as_array(array)
    new = read_new_shape(shape, message="all elements of broadcast shape must be non-negative")
    if array.ndim > len(new):
        raise ValueError("input operand has more dimensions than allowed by the axis remapping")
    fit(array, new)
    return views.repeated(array, new)


@implements(np.broadcast_shapes)
def broadcast_shapes(*args: ShapeLike) -> tuple[Int, ...]:
    shapes = [tuple(size_of(read_size(n)) for n in read_ints(shape)) for shape in args]
    return tuple(map(staged_size, broadcast_shape((), *shapes)))


@implements(np.broadcast_arrays)
def broadcast_arrays(*args: ArrayLike, subok: bool = False) -> tuple[Staged, ...]:
    arrays = list(map(as_array, args))
    common = broadcast_shape((), *(a.type.shape for a in arrays))
    return tuple(a if a.type.shape == common else views.repeated(a, common) for a in arrays)


@implements(np.flip)
def flip(m: ArrayLike, axis: Axes = None) -> Staged:
    m = as_array(m)
    axes = read_axes(axis, m.ndim)
    return m[tuple(slice(None, None, -1 if place in axes else None) for place in range(m.ndim))]


def _flip_along(axis: int, m: ArrayLike) -> Staged:
    if strong(m).ndim <= axis:
        raise ValueError(f"Input must be >= {axis + 1}-d.")
    return flip(m, axis)


implements(np.flipud)(functools.partial(_flip_along, 0))
implements(np.fliplr)(functools.partial(_flip_along, 1))


@implements(np.rot90)
def rot90(m: ArrayLike, k: int = 1, axes: Sequence[Int] = (0, 1)) -> Staged:
    m = as_array(m)
    if len(axes) != 2:
        raise ValueError("len(axes) must be 2.")
    first, second = read_axes(axes, m.ndim)
    turns = operator.index(k) % 4
    flipped = flip(m, [(), (second,), (first, second), (first,)][turns])
    return swapaxes(flipped, first, second) if turns % 2 else flipped
