"""Reading and writing `x[key]`: basic indices give a view, and index arrays then pick from that view."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from plaingrad.ir import BOOL, INDEX, Const
from plaingrad.library.numpy.core.creation import cast_as_array, cast_for_storing
from plaingrad.library.numpy.core.masks import nonzero
from plaingrad.library.support import sizes
from plaingrad.library.support.arguments import read_int
from plaingrad.library.support.axes import cycled, positions
from plaingrad.library.support.operands import as_array, operand, strong, target, type_name
from plaingrad.library.support.results import agreed_size, fit, fresh, shape_text
from plaingrad.primitives import views
from plaingrad.primitives.checks import CheckIndex, require
from plaingrad.primitives.elementwise import less, not_equal, where
from plaingrad.primitives.indexing import POINT, Gather, Scatter
from plaingrad.primitives.promotion import align, broadcast_shape, convert
from plaingrad.primitives.shapes import Reshape, common_shape, element_count, replaced, reshape, size_atoms
from plaingrad.staging.errors import Unsupported
from plaingrad.staging.hooks import attribute, implements
from plaingrad.staging.staged import Array, ArrayLike, Int, Scalar, Staged, ViewStep, lift, staged_size

_NOT_AN_INDEX = (
    "only integers, slices (`:`), ellipsis (`...`), numpy.newaxis (`None`) and integer or boolean arrays are valid "
    "indices"
)


class Flat(Array):
    """`x.flat`: a vector that writes through to `x` whatever its layout, and whose slices are copies."""

    __slots__ = ()

    is_iterator = True


@dataclass(frozen=True)
class Selection:
    """What a key picks: `view[indices]`, with an index array for each leading axis."""

    view: Array
    indices: Sequence[Staged] = ()

    @property
    def shape(self) -> tuple[Int, ...]:
        picked = common_shape((), *(index.type.shape for index in self.indices))
        return (*map(staged_size, picked), *self.view.shape[len(self.indices) :])

    def read(self) -> Staged:
        return fresh(Gather()(self.view, *self.indices))

    def spread(self, values: Staged) -> Staged:
        """`values`, checked to fit what `read` gives."""
        shape = self.shape
        message = (
            f"shape mismatch: value array of shape {shape_text(values.shape)} "
            f"could not be broadcast to indexing result of shape {shape_text(shape)}"
        )
        return fit(values, shape, message)

    def update(self, scatter: Any, values: Staged) -> None:
        views.assign(self.view, scatter(self.view, self.spread(values), *self.indices), in_part=True)


def checked_index(index: ArrayLike, size: Int, axis: int) -> Staged:
    """An int or an array of them, in bounds and counted from the front. A constant is checked at once."""
    index = convert(strong(index), INDEX)
    if isinstance(index.atom, Const) and isinstance(size, int):
        return strong(CheckIndex(axis).compute(np.asarray(index), size)[()])
    return CheckIndex(axis)(index, size)


def _read_entry(entry: Any) -> Any:
    """None, Ellipsis, a slice, or staged bools or ints."""
    if entry is None or entry is Ellipsis or isinstance(entry, slice):
        return entry
    if isinstance(entry, str | dict | set):
        raise IndexError(_NOT_AN_INDEX)
    index = strong(entry)
    if isinstance(entry, list | tuple) and index.type.size == 0:
        return convert(index, INDEX)
    if index.dtype.kind not in "biu":
        raise IndexError("arrays used as indices must be of integer (or boolean) type" if index.ndim else _NOT_AN_INDEX)
    return index


def _read_key(key: Any) -> list[Any]:
    return [_read_entry(entry) for entry in (key if isinstance(key, tuple) else (key,))]


def _is_mask(entry: Any) -> bool:
    return isinstance(entry, Staged) and entry.dtype == BOOL


def _is_int(entry: Any) -> bool:
    return isinstance(entry, Scalar) and entry.dtype != BOOL


def _axes_taken(entry: Any) -> int:
    return 0 if entry is None or entry is Ellipsis else entry.ndim if _is_mask(entry) else 1


def _checked_mask(mask: Staged, shape: Sequence[Int], first_axis: int) -> Staged:
    """`mask` in the sizes of the axes that it covers."""
    for axis, own in enumerate(mask.shape, first_axis):
        message = (
            f"boolean index did not match indexed array along axis {axis}; "
            "size of axis is {} but size of corresponding boolean axis is {}"
        )
        agreed_size(shape[axis], own, IndexError, message, shape[axis], own)
    return reshape(mask, shape[first_axis : first_axis + mask.ndim])


class SliceExtent(NamedTuple):
    """`size` positions from `start`, which may be out of bounds if there are none."""

    start: Int
    step: Int
    size: Int


def _span_of(key: slice, size: Int) -> SliceExtent:
    """`slice.indices` for runtime values: what a slice takes from an axis."""
    try:
        start, stop, step = (None if part is None else read_int(part) for part in (key.start, key.stop, key.step))
    except TypeError:
        raise TypeError("slice indices must be integers or None or have an __index__ method") from None
    step = 1 if step is None else step
    require(not_equal(step, 0), ValueError, "slice step cannot be zero")
    if isinstance(step, int):
        first, extent = (_forwards if step > 0 else _backwards)(start, stop, size)
        stride: Int = abs(step)
    else:
        forwards, backwards = (*_forwards(start, stop, size), step), (*_backwards(start, stop, size), -step)
        first, extent, stride = (sizes.normal(where(less(0, step), a, b)) for a, b in zip(forwards, backwards))
    return SliceExtent(first, step, sizes.ceiling(sizes.at_least_zero(extent), stride))


def _forwards(start: Int | None, stop: Int | None, size: Int) -> tuple[Int, Int]:
    first = 0 if start is None else _by_sign(start, sizes.at_least_zero, lambda at: at, size)
    if stop is None:
        return first, sizes.minus(size, first)
    # `x[:n - 1]` and `x[:n - 2]` are `x[:-1]` and `x[:-2]` even where the bound is negative.
    if isinstance(size, int) or sizes.constant_gap(size, stop) not in (0, 1, 2):
        stop = _by_sign(stop, lambda at: at, lambda at: sizes.smaller(at, size), size)
    return first, sizes.minus(stop, first)


def _backwards(start: Int | None, stop: Int | None, size: Int) -> tuple[Int, Int]:
    last = sizes.plus(size, -1)
    first = last if start is None else _by_sign(start, lambda at: at, lambda at: sizes.smaller(at, last), size)
    end = -1 if stop is None else _by_sign(stop, lambda at: sizes.larger(at, -1), lambda at: at, size)
    return first, sizes.minus(first, end)


def _by_sign(bound: Int, from_end: Callable[[Int], Int], from_front: Callable[[Int], Int], size: Int) -> Int:
    """`from_end(bound + size)` for a negative bound, else `from_front(bound)`."""
    if sizes.is_natural(bound):
        return from_front(bound)
    wrapped = from_end(sizes.plus(bound, size))
    return wrapped if isinstance(bound, int) else sizes.normal(where(less(bound, 0), wrapped, from_front(bound)))


class _Selector:
    """Walks along a key, and gathers the window, the new axes and the index arrays that it asks for."""

    def __init__(self, x: Array) -> None:
        self.x = x
        self.steps: list[int] = []
        self.starts: list[Int] = []
        self.kept: list[Int] = []  # The sizes of the window.
        self.shape: list[Int] = []  # The same, with the new axes.
        self.strided: dict[int, Staged] = {}  # The positions of each slice with a runtime step, by axis of `shape`.
        self.indices: dict[int, Staged] = {}  # By axis of `shape`.

    def take(self, entry: Any) -> None:
        axis = len(self.steps)
        if entry is None:
            self.shape.append(1)
        elif isinstance(entry, slice):
            self._take_slice(entry, self.x.shape[axis])
        elif _is_mask(entry):
            self._take_mask(_checked_mask(entry, self.x.shape, axis))
        elif _is_int(entry):
            self.steps.append(POINT)
            self.starts.append(checked_index(entry, self.x.shape[axis], axis))
        else:
            self._take_positions(checked_index(entry, self.x.shape[axis], axis))

    def _keep(self, start: Int, step: int, size: Int) -> None:
        self.starts.append(start)
        self.steps.append(step)
        self.kept.append(size)
        self.shape.append(size)

    def _take_slice(self, entry: slice, size: Int) -> None:
        if entry.start is None and entry.stop is None and entry.step is None:
            return self._keep(0, 1, size)
        span = _span_of(entry, size)
        if isinstance(span.step, int):
            return self._keep(span.start, span.step, span.size)
        self.strided[len(self.shape)] = span.start + span.step * positions(span.size)
        self._keep(0, 1, size)

    def _take_positions(self, places: Staged) -> None:
        self.indices[len(self.shape)] = places
        self._keep(0, 1, self.x.shape[len(self.steps)])

    def _take_mask(self, mask: Staged) -> None:
        if mask.ndim:
            for places in nonzero(mask):
                self._take_positions(places)
        else:
            (self.indices[len(self.shape)],) = nonzero(reshape(mask, [1]))
            self.shape.append(1)

    def view(self) -> Array:
        view = views.window(self.x, self.steps, self.starts, self.kept)
        if len(self.shape) != len(self.kept):
            view = views.reshaped(view, self.shape)
        for axis, places in self.strided.items():
            others = replaced(range(view.ndim), axis)
            picked = views.picked(views.transposed(view, (axis, *others)), [places])
            view = views.transposed(picked, [*range(1, axis + 1), 0, *range(axis + 1, view.ndim)])
        return view


def _broadcast_indices(indices: Sequence[Staged]) -> list[Staged]:
    shapes = " ".join(shape_text(index.shape) for index in indices)
    message = f"shape mismatch: indexing arrays could not be broadcast together with shapes {shapes} "
    shape = broadcast_shape(*(index.type.shape for index in indices), error=IndexError, message=message)
    return [align(index, shape) for index in indices]


def _select(x: Array, entries: list[Any]) -> Selection:
    if sum(entry is Ellipsis for entry in entries) > 1:
        raise IndexError("an index can only have a single ellipsis ('...')")
    taken = sum(map(_axes_taken, entries))
    if taken > x.ndim:
        raise IndexError(f"too many indices for array: array is {x.ndim}-dimensional, but {taken} were indexed")
    selector, position = _Selector(x), None
    for entry in entries if any(entry is Ellipsis for entry in entries) else [*entries, Ellipsis]:
        if position is None and isinstance(entry, Staged):
            position = len(selector.shape)
        for part in [slice(None)] * (x.ndim - taken) if entry is Ellipsis else [entry]:
            selector.take(part)
    view, indices = selector.view(), selector.indices
    if not indices:
        return Selection(view)
    # Beside an index array an int counts as one too, and their axes go first unless they are all neighbours.
    advanced = [place for place, entry in enumerate(entries) if isinstance(entry, Staged)]
    lead = position if position and advanced[-1] - advanced[0] == len(advanced) - 1 else 0
    others = [axis for axis in range(view.ndim) if axis not in indices]
    view = views.transposed(view, [*others[:lead], *indices, *others[lead:]])
    arrays = _broadcast_indices(list(indices.values()))
    rank = lead + max(array.ndim for array in arrays)
    whole = [positions(size, axis, rank) for axis, size in enumerate(view.shape[:lead])]
    return Selection(view, [*whole, *arrays])


def select(x: Array, key: Any) -> Selection:
    return _select(x, _read_key(key))


@implements(operator.getitem)
def getitem(x: object, key: Any, /) -> Staged:
    if not isinstance(x, Staged | np.ndarray | np.generic):
        raise Unsupported(f"a {type(x).__name__} is indexed by a runtime value")
    if (staged := lift(operand(x))).weak:
        raise TypeError(f"'{type_name(staged)}' object is not subscriptable")
    entries = _read_key(key)
    if not isinstance(x, Array | np.ndarray) and any(map(_axes_taken, entries)):
        raise IndexError("invalid index to scalar variable.")
    selection = _select(as_array(staged), entries)
    if selection.indices:
        return selection.read()
    if isinstance(x, Flat) or (not selection.view.ndim and all(map(_is_int, entries))):
        return fresh(selection.view)
    return selection.view


@implements(operator.setitem)
def setitem(x: ArrayLike, key: Any, value: ArrayLike, /) -> None:
    x, entries = target(x), _read_key(key)
    is_basic = all(_is_int(entry) for entry in entries if isinstance(entry, Staged))
    values = (cast_for_storing if is_basic else cast_as_array)(value, x.dtype)
    if len(entries) == 1 and _is_mask(entries[0]) and values.ndim <= x.ndim - entries[0].ndim:
        return _fill_where(x, entries[0], values)
    selection = _select(x, entries)
    if isinstance(x, Flat) and values.ndim:
        values = _repeated_to_fill(values, selection.shape)
    if selection.indices:
        selection.update(Scatter(), values)
    elif values.ndim and not selection.view.ndim and all(map(_is_int, entries)):
        raise ValueError("setting an array element with a sequence.")
    elif not _is_same_view(values, selection.view):
        views.assign(selection.view, fit(values, selection.view.shape))


def _repeated_to_fill(values: Staged, shape: Sequence[Int]) -> Staged:
    """What an assignment through `.flat` writes."""
    if not shape or values.type.size == 0:
        raise Unsupported("an array is assigned to one element of .flat, or an empty one to any")
    return reshape(cycled(values, sizes.normal(element_count(shape))), shape)


def _is_same_view(a: Staged, b: Array) -> bool:
    """`x[key] += y` ends by assigning a view to itself."""
    return type(a) is type(b) is Array and a.cell is b.cell and a.steps == b.steps and a.cell.writeable


def _fill_where(x: Array, mask: Staged, values: Staged) -> None:
    """Assign the same values at every true place, which needs no list of those places."""
    rest = x.shape[mask.ndim :]
    mask = _checked_mask(mask, x.shape, 0)
    views.assign(x, where(reshape(mask, (*mask.shape, *[1] * len(rest))), fit(values, rest), x), in_part=True)


@attribute("flat")
def flat_view(x: ArrayLike) -> Staged:
    x = as_array(x)
    vector = views.view(x, ViewStep(Reshape(), tuple(size_atoms([sizes.normal(element_count(x.shape))]))))
    return Flat(vector.cell, vector.steps, vector.type)


@implements(np.ndarray.flat)
def assign_flat(x: ArrayLike, value: ArrayLike, /) -> None:
    setitem(flat_view(x), slice(None), value)
