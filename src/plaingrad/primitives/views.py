"""Functionalisation of views: a view is an index map over its base, and a write through it makes a new base value.

before:  v = a[1:];  v[2] = y
after:   a = write(a, y, 3)
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from plaingrad.ir import ArrayType, Atom, Const, Size, Var
from plaingrad.primitives.control import cond, conform
from plaingrad.primitives.elementwise import add, bitwise_and, equal, multiply
from plaingrad.primitives.indexing import POINT, Gather, Read, Scatter, Write
from plaingrad.primitives.shapes import Broadcast, Permute, Reshape, broadcast, permute, reshape, size_atoms, zeros
from plaingrad.primitives.strides import order_of_view
from plaingrad.staging.axis_order import C_ORDER, UNKNOWN_ORDER, AxisOrder, meet
from plaingrad.staging.places import Cell
from plaingrad.staging.staged import Array, Index, Input, Staged, ViewStep, atom_of, size_of, wrap

# The cause that pairs an array with a reshaping of it that NumPy may or may not have copied.
UNKNOWN_LAYOUT = "unknown layout"
# The cause that pairs the result of a transform, which is always a copy, with what the function has returned.
RETURNED_ALIAS = "a transformed function returns an array that has another name"

Remake = Callable[[Any, tuple[int, ...]], Any]


class Origin(NamedTuple):
    """While a copy still holds `atom`, it is what NumPy's `remake(array, shape)` gives, be that a view or a copy."""

    array: Array
    remake: Remake
    atom: Atom


class Choice(Array):
    """One of several arrays, which the path taken decides: option number `tag`."""

    __slots__ = ("options", "tag")

    def __init__(self, tag: Atom, options: Sequence[Array], shape: Sequence[Size]) -> None:
        self.tag, self.options = tag, tuple(options)
        self.type = ArrayType(shape, options[0].dtype)

    @property
    def atom(self) -> Atom:
        def among(first: int) -> Sequence[Input]:
            def this() -> list[Atom]:
                return [conform(self.options[first], self.type)]

            if first == len(self.options) - 1:
                return this()
            return cond(equal(wrap(self.tag), first), this, lambda: among(first + 1))

        return atom_of(among(0)[0])


class _GuardedStep(ViewStep):
    """The last step of a view that only some paths have made. On the others it reads as zeros."""

    exists: Atom

    def read(self, view: Array) -> Atom:
        made = existing_if(None, view)
        (found,) = cond(self.exists, lambda: [conform(made, view.type)], lambda: [zeros(view.shape, view.dtype)])
        return atom_of(found)


def existing_if(exists: Atom | None, array: Array) -> Array:
    """The same view, with another `ViewStep.exists`."""
    if exists is array.exists:
        return array
    *earlier, last = array.steps
    last = (ViewStep if exists is None else _GuardedStep)(last.primitive, last.operands, exists)
    return Array(array.cell, (*earlier, last), array.type)


def cells_of(array: Array) -> list[Cell]:
    """The cells of which the array may be a view."""
    return [option.cell for option in array.options] if isinstance(array, Choice) else [array.cell]


def view(array: Array, step: ViewStep) -> Array:
    """The view that applies one more step. Its operands are in bounds."""
    (result,) = step.primitive.result_types((Var(array.type), *step.operands), ())
    if isinstance(array, Choice):
        options = [view(Array(option.cell, option.steps, array.type), step) for option in array.options]
        return Choice(array.tag, options, result.shape)
    return Array(array.cell, _append(existing_if(None, array).steps, step), result)


def _append(steps: tuple[ViewStep, ...], step: ViewStep) -> tuple[ViewStep, ...]:
    """Windows merge and move to the front, so that writing one element never rewrites a whole row."""
    if not steps:
        return (step,)
    earlier, last = steps[:-1], steps[-1]
    match last.primitive, step.primitive:
        case Permute(keeps_order=True), _:
            return _append(earlier, step)
        case Read(), Read():
            return (*earlier, _window_of_window(last, step))
        case Permute(axes) as permutation, Read(strides):
            rank = len(axes)
            kept = [axes[i] for i in range(rank) if strides[i] != POINT]
            sizes = [size for _, size in sorted(zip(kept, step.operands[rank:]), key=lambda pair: pair[0])]
            starts = [step.operands[i] for i in permutation.inverse]
            window = ViewStep(Read(tuple(strides[i] for i in permutation.inverse)), (*starts, *sizes))
            return _append(_append(earlier, window), ViewStep(Permute(tuple(map(sorted(kept).index, kept)))))
        case Permute(inner), Permute(outer):
            return _append(earlier, ViewStep(Permute(tuple(inner[axis] for axis in outer))))
        case _, Permute(keeps_order=True):
            return steps
        case Reshape(), Reshape():
            return (*earlier, step)
    return (*steps, step)


def _window_of_window(outer: ViewStep, inner: ViewStep) -> ViewStep:
    inner_axes = iter(zip(inner.primitive.steps, inner.operands))
    strides, starts = [], []
    for stride, start in zip(outer.primitive.steps, outer.operands):
        if stride != POINT:
            inner_stride, offset = next(inner_axes)
            offset = offset if stride == 1 else multiply(wrap(offset), stride).atom
            start = offset if start == Const(0) else add(wrap(start), wrap(offset)).atom
            stride *= inner_stride
        strides.append(stride)
        starts.append(start)
    return ViewStep(Read(tuple(strides)), (*starts, *inner.operands[len(inner.primitive.steps) :]))


def window(array: Array, steps: Sequence[int], starts: Sequence[Index], sizes: Sequence[Index]) -> Array:
    """A strided window, as `read` describes it."""
    operands = size_atoms([*starts, *sizes])
    if all(step == 1 for step in steps) and operands == size_atoms([*[0] * array.ndim, *array.type.shape]):
        return transposed(array, range(array.ndim))
    return view(array, ViewStep(Read(tuple(steps)), tuple(operands)))


def transposed(array: Array, axes: Sequence[int]) -> Array:
    """A view even if no axis moves, since only the cell's own array may have no steps: `x[:]` is not `x`."""
    return view(array, ViewStep(Permute(tuple(axes))))


def picked(array: Array, indices: Sequence[Input]) -> Array:
    """The view of evenly spaced places that `gather` reads: a diagonal, or a slice whose step is a runtime value."""
    return view(array, ViewStep(Gather(), tuple(map(atom_of, indices))))


def numpy_picked(base: Any, *indices: Any) -> Any:
    """The NumPy view that `picked` stands for. Its indices change evenly along each axis, so strides describe it."""
    places = np.broadcast_arrays(*indices)
    if not places[0].size:
        return base[indices]
    origin, rank = base[*(place.flat[0] for place in places), ...], places[0].ndim
    neighbours = [tuple(int(a == axis and size > 1) for a in range(rank)) for axis, size in enumerate(places[0].shape)]
    strides = [sum((p[at] - p.flat[0]) * stride for p, stride in zip(places, base.strides)) for at in neighbours]
    return np.lib.stride_tricks.as_strided(origin, places[0].shape + origin.shape, (*strides, *origin.strides))


def repeated(array: Array, shape: Sequence[Index]) -> Array:
    """The read-only view of `np.broadcast_to`."""
    return view(array, ViewStep(Broadcast(), tuple(size_atoms(shape))))


def is_writeable(array: Array) -> bool:
    return array.cell.writeable and not any(isinstance(step.primitive, Broadcast) for step in array.steps)


def reshaped(array: Array, shape: Sequence[Index]) -> Array:
    """A view where NumPy's `reshape` surely gives one. Otherwise a copy, which may alias the array."""
    sizes = tuple(map(size_of, shape))
    same_but_for_ones = [n for n in sizes if n != 1] == [n for n in array.type.shape if n != 1]
    if array.ndim == 1 or same_but_for_ones or is_contiguous(array):
        return view(array, ViewStep(Reshape(), tuple(size_atoms(sizes))))
    order = C_ORDER if order_of(array).descends else UNKNOWN_ORDER
    return may_alias_copy(array, atom_of(reshape(array, sizes)), order, np.reshape)


def may_alias_copy(array: Array, atom: Atom, order: AxisOrder, remake: Remake) -> Array:
    """An array with this value, for which NumPy may or may not have shared the memory of `array`."""
    copy = Cell(atom, order=order)
    if not isinstance(array, Choice) and array.exists is None:
        copy.origin = Origin(array, remake, atom)
    for cell in cells_of(array):
        copy.pair_transitively(cell, UNKNOWN_LAYOUT)
    return Array(copy)


def in_named_dtype(array: Array) -> Array:
    """The array, when asked for the dtype that it has here. NumPy may copy one that was passed byte-swapped."""
    aliases = (each for cell in cells_of(array) for each in (cell, *cell.may_alias))
    if not any(isinstance(cell, Cell) and cell.is_swapped for cell in aliases):
        return array
    return may_alias_copy(array, array.atom, order_of(array), lambda base, _: base.astype(base.dtype.type, copy=False))


def order_of(array: Array) -> AxisOrder:
    """What holds on every path of the order that NumPy would give the array."""
    if isinstance(array, Choice):
        return meet(map(order_of, array.options))
    return order_of_view(array, array.cell.order if isinstance(array.cell.order, AxisOrder) else UNKNOWN_ORDER)


def is_contiguous(array: Array) -> bool:
    """Whether NumPy would surely hold the array contiguously in C order."""
    return order_of(array) == C_ORDER


def assign(array: Array, values: Input, *, in_part: bool = False) -> None:
    """Write `values` to the whole view. They have its dtype, and may lack axes or be statically 1 along them.

    With `in_part`, they are the view's own contents with some elements changed.
    """
    atom = atom_of(values)
    options = array.options if isinstance(array, Choice) else (array,)
    for number, option in enumerate(options):
        if not is_writeable(option):
            raise ValueError("assignment destination is read-only")
        old = option.cell.load()

        def updated(old: Atom = old, steps: tuple[ViewStep, ...] = option.steps) -> list[Staged]:
            return [_write(wrap(old), steps, wrap(atom))]

        chosen = equal(wrap(array.tag), number) if isinstance(array, Choice) else True
        if option.exists is not None:
            chosen = bitwise_and(chosen, wrap(option.exists))
        (new,) = cond(chosen, updated, lambda old=old: [old])
        is_window = any(step.primitive.reads_by_index for step in option.steps) and array.type != option.cell.type
        option.cell.is_replaced |= not (in_part or is_window)
        option.cell.overwrite(conform(new, option.cell.type))


def _write(base: Staged, steps: tuple[ViewStep, ...], values: Staged) -> Staged:
    if not steps:
        return broadcast(values, base.shape)
    step, rest = steps[0], steps[1:]
    if isinstance(step.primitive, Read) and not rest:
        return Write(step.primitive.steps)(base, values, *step.operands)
    return put_back(step, base, _write(step.primitive(base, *step.operands), rest, values))


def put_back(step: ViewStep, base: Staged, part: Staged) -> Staged:
    """`base`, with `part` in place of what the step takes from it."""
    match step.primitive:
        case Read(strides):
            return Write(strides)(base, part, *step.operands)
        case Gather():
            return Scatter()(base, part, *step.operands)
        case Permute():
            return permute(part, step.primitive.inverse)
    return reshape(part, base.type.shape)
