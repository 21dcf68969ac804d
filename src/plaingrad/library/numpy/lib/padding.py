"""`np.pad`, which fills the margins of one axis after another."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from plaingrad.library.numpy.core.creation import cast_for_storing
from plaingrad.library.numpy.core.ranges import linspace
from plaingrad.library.support import sizes
from plaingrad.library.support.arguments import only, read_size
from plaingrad.library.support.axes import along, part, positions
from plaingrad.library.support.operands import as_array, as_list, strong
from plaingrad.library.support.results import fresh_array
from plaingrad.primitives import views
from plaingrad.primitives.checks import require
from plaingrad.primitives.elementwise import where
from plaingrad.primitives.promotion import convert
from plaingrad.primitives.shapes import empty
from plaingrad.staging.errors import Unsupported
from plaingrad.staging.hooks import implements
from plaingrad.staging.staged import Array, ArrayLike, Int, Real, Staged


def _folded(index: Staged, period: Real, turn: Staged) -> Staged:
    index = index % period
    return np.minimum(index, turn - index)


# The position in an axis of `size` that a place outside it copies.
_SOURCES: dict[str, Callable[[Staged, Staged], Staged]] = {
    "edge": lambda index, size: np.clip(index, 0, size - 1),
    "wrap": lambda index, size: index % size,
    "reflect": lambda index, size: _folded(index, 2 * size - 2, 2 * size - 2),
    "symmetric": lambda index, size: _folded(index, 2 * size, 2 * size - 1),
}
_STATISTICS: dict[str, Any] = {"maximum": np.max, "minimum": np.min, "mean": np.mean, "median": np.median}
# The keyword that each mode takes, and its default.
_OPTIONS: dict[str, tuple[str, Any]] = {
    "constant": ("constant_values", 0),
    "linear_ramp": ("end_values", 0),
    **dict.fromkeys(["reflect", "symmetric"], ("reflect_type", "even")),
    **dict.fromkeys(_STATISTICS, ("stat_length", None)),
}


def _pairs(values: Any, ndim: int) -> list[list[Any]]:
    """Two values for each axis. A staged int stays the variable that it is, and a constant stays one."""

    def stretched(items: object, count: int) -> list[Any]:
        given = as_list(items)
        if len(given) not in (1, count):
            raise ValueError("operands could not be broadcast together with remapped shapes")
        return given * (count // len(given))

    if isinstance(values, dict):
        raise Unsupported("pad with a dict of widths is not compiled")
    is_nested = values is not None and strong(values).ndim > 1
    return [stretched(pair, 2) for pair in stretched(values if is_nested else [values], ndim)]


def _turned(a: Staged, axis: int, copied: Staged, laps: Staged) -> Staged:
    """The odd reflection, from the even one. `laps` counts the lengths of the array from its start to each place."""
    first, last = a[along(axis, slice(1))], a[along(axis, slice(-1, None))]
    laps = laps[(slice(None), *[None] * (a.ndim - axis - 1))]
    turned = where(laps % 2 == 0, copied, 2 * where(laps < 0, first, last) - copied)
    # Each pair of reflections is a shift by twice the rise from end to end.
    rises = laps - np.fmod(laps, 2)
    return where(rises == 0, turned, turned + convert(rises, a.dtype) * (last - first))


def _margin(a: Staged, axis: int, side: int, width: Int, mode: str, value: Any) -> Staged:
    """The padding before the array, on side 0, or after it."""
    size = strong(a.shape[axis])
    if mode in ("constant", "empty"):
        return cast_for_storing(strong(value), a.dtype)
    message = f"can't extend empty axis {axis} using modes other than 'constant' or 'empty'"
    require((size > 0) | (width == 0), ValueError, message)
    if mode in _SOURCES:
        index = positions(width) + (size if side else -width)
        copied = a[along(axis, _SOURCES[mode](index, size))]
        return _turned(a, axis, copied, index // (size - (mode == "reflect"))) if value else copied
    if mode == "linear_ramp":
        ramp = strong(linspace(value, a[along(axis, -side)], width, endpoint=False, dtype=a.dtype, axis=axis))
        return np.flip(ramp, axis) if side else ramp
    if value is not None:
        length = sizes.smaller(read_size(value, "index can't contain negative values"), size)
        a = part(a, axis, sizes.minus(size, length) if side else 0, length)
    statistic = _STATISTICS[mode](a, axis, keepdims=True)
    return convert(np.rint(statistic) if a.dtype.kind in "iu" and statistic.dtype.kind == "f" else statistic, a.dtype)


@implements(np.pad)
def pad(array: ArrayLike, pad_width: ArrayLike, mode: Any = "constant", **kwargs: Any) -> Staged:
    only("mode", mode, "constant", "empty", "linear_ramp", *_SOURCES, *_STATISTICS)
    value = kwargs.pop(*_OPTIONS.get(mode, ("", 0)))
    if mode in ("reflect", "symmetric"):
        only("reflect_type", value, "even", *["odd"] * (strong(array).dtype.kind != "b"))
        value = value == "odd"
    if kwargs:
        raise Unsupported(f"pad with {min(kwargs)}= is not compiled")
    a = as_array(array)
    if not a.ndim or strong(pad_width).dtype.kind != "i":
        raise Unsupported("pad is compiled for an array that has axes, and for signed widths")
    message = "index can't contain negative values"
    widths = [[read_size(width, message) for width in pair] for pair in _pairs(pad_width, a.ndim)]
    shape = [sizes.plus(sizes.plus(size, before), after) for size, (before, after) in zip(a.shape, widths)]
    padded = fresh_array(empty(shape, a.dtype))

    def region(axis: int) -> Array:
        """All of the axes before this one, which have their margins, and the middle of the others."""
        starts = [0] * axis + [before for before, _ in widths[axis:]]
        return views.window(padded, [1] * a.ndim, starts, [*shape[:axis], *a.shape[axis:]])

    views.assign(region(0), a)
    for axis, values in enumerate(_pairs(value, a.ndim)):
        for side, (width, start) in enumerate(zip(widths[axis], [0, sizes.plus(widths[axis][0], a.shape[axis])])):
            if not sizes.same(width, 0):
                margin = _margin(region(axis), axis, side, width, mode, values[side])
                views.assign(part(region(axis + 1), axis, start, width), margin)
    return padded
