"""Questions about the memory of an array (flags, strides and overlap), answered by stride and alias analysis."""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib import stride_tricks

from plaingrad.backends.guard_program import Op
from plaingrad.frontend.capture.captures import captured
from plaingrad.frontend.codegen.identities import REMAKE
from plaingrad.frontend.state.hints import Decision
from plaingrad.frontend.state.session import hint_here, hinted_here, session
from plaingrad.ir import Var, current_builder
from plaingrad.ir.graph import clock
from plaingrad.library.support import memory_order, sizes
from plaingrad.library.support.arguments import ShapeLike, only, read_ints, read_new_shape
from plaingrad.library.support.axes import flat, positions
from plaingrad.library.support.operands import as_array
from plaingrad.library.support.replicas import Replica, assemble
from plaingrad.primitives import views
from plaingrad.primitives.shapes import broadcast, element_count
from plaingrad.staging import hooks
from plaingrad.staging.axis_order import UNKNOWN_ORDER
from plaingrad.staging.errors import Unsupported, WholeFunctionFallback
from plaingrad.staging.hooks import attribute, implements, method
from plaingrad.staging.places import Cell, journal
from plaingrad.staging.staged import Array, ArrayLike, Int, Staged, size_of


def is_writeable(a: Array) -> bool:
    """The array may be a view, or a transform's parameter, of any that the call has taken, so all are guarded."""
    cells = [each for cell in views.cells_of(a) for each in (cell, *cell.may_alias) if isinstance(each, Cell)]
    if len({cell.writeable for cell in cells}) > 1 or isinstance(a, views.Choice):
        raise Unsupported("whether this array is writeable is not known when compiling")
    if a.cell.writeable and not views.is_writeable(a):
        raise Unsupported("a broadcast array may or may not be writeable")
    for taken in captured().inputs:
        if taken.cell is not None and taken.array is not None:
            captured().require_writeable(taken.source, taken.cell.writeable)
    return a.cell.writeable


def is_aligned(a: Array) -> bool:
    guards = captured().guards
    for taken in captured().inputs:
        if not taken.is_regular:
            if not taken.array.flags.aligned:
                raise Unsupported("an argument is not aligned")
            guards.require(guards.attribute(guards.attribute(taken.source, "flags"), "aligned"), Op.IS, True)
    return True


_IN_C, _IN_FORTRAN = (functools.partial(memory_order.is_contiguous, order=order) for order in "CF")
_FLAGS = {
    **dict.fromkeys(["C", "CONTIGUOUS", "C_CONTIGUOUS"], _IN_C),
    **dict.fromkeys(["F", "FORTRAN", "F_CONTIGUOUS"], _IN_FORTRAN),
    **dict.fromkeys(["W", "WRITEABLE"], is_writeable),
    **dict.fromkeys(["A", "ALIGNED"], is_aligned),
    "FNC": lambda a: _IN_FORTRAN(a) and not _IN_C(a),
    "FORC": lambda a: _IN_C(a) or _IN_FORTRAN(a),
}


def _set_writeable(flags: Any, value: bool) -> None:
    flags.array.setflags(write=bool(value))


class Flags(Replica, stands_for=type(np.zeros(0).flags)):
    is_traced, assignable = True, ("writeable",)
    array: Array

    def __getitem__(self, key: str) -> object:
        only("the flag", key, *_FLAGS)
        return _FLAGS[key](self.array)  # type: ignore[operator]

    def rebuild(self) -> Any:
        return self.array.flags  # type: ignore[attr-defined]


for _name in filter(lambda name: len(name) > 1, _FLAGS):
    setattr(Flags, _name.lower(), property(lambda self, key=_name: self[key], _set_writeable))  # type: ignore[misc]


@attribute("flags")
def flags(a: Staged) -> Flags:
    if not isinstance(a, Array):
        raise Unsupported("the flags of a scalar are not compiled")
    return assemble(Flags, array=a)


def _is_new(a: Array) -> bool:
    """Whether the present function has made its memory, and no other array may stand for that."""
    if isinstance(a, views.Choice) or a.cell.source is not None or a.cell.may_alias:
        return False
    first = next((old for place, old in journal.entries or () if place is a.cell), a.cell.value)
    return not isinstance(first, Var) or first.node is not None


@method("setflags")
def setflags(a: Staged, write: bool | None = None, align: None = None, uic: None = None) -> None:
    """A new array becomes a read-only view of itself. Every name must see that, so the object itself changes."""
    if not isinstance(a, Array) or align is not None or uic is not None:
        raise WholeFunctionFallback("it sets a flag of an array")
    try:
        if write is None or bool(write) == is_writeable(a):
            return
    except Unsupported as error:
        raise WholeFunctionFallback(str(error)) from None
    is_own = _is_new(a) or (a.cell.origin is not None and isinstance(a.cell.origin.remake, functools.partial))
    if write or not is_own or a.cell.created_at < current_builder().created_at:
        raise WholeFunctionFallback("it sets a flag of an array from outside this branch, loop or function")
    session().hints.irreversible = next(clock)
    a.steps = views.repeated(a, a.shape).steps


@implements(np.may_share_memory, np.shares_memory)
def shares_memory(a: ArrayLike, b: ArrayLike, /) -> object:
    if not (isinstance(a, Array) and isinstance(b, Array)):
        if all(isinstance(x, Staged | list | int | float) for x in (a, b)):
            return False
    elif a is b:
        return a.size > 0
    elif set(views.cells_of(a)).isdisjoint(views.cells_of(b)) and (_is_new(a) or _is_new(b)):
        return False
    raise Unsupported("whether these arrays overlap is not known when compiling")


@attribute("strides")
def strides(a: Staged) -> tuple[Int, ...]:
    """Along an axis of one element NumPy's stride is arbitrary."""
    order = views.order_of(a := as_array(a))
    if not (order.is_dense and order.is_certain and all(map(memory_order.has_several, a.shape))):
        raise Unsupported("the strides of this array are not known when compiling")
    axes = order.all_axes(a.ndim)
    inner = ([a.shape[other] for other in axes[axes.index(axis) + 1 :]] for axis in range(a.ndim))
    return tuple(sizes.times(element_count(lengths), a.dtype.itemsize) for lengths in inner)


@implements(stride_tricks.as_strided)
def as_strided(
    x: ArrayLike, shape: ShapeLike, strides: Sequence[Int], subok: bool = False, writeable: bool = True
) -> Staged:
    """A gather. Its elements may overlap, so a write to it, or to `x` before it is read, is left to Python."""
    if hinted_here(Decision.ESCAPE):
        raise WholeFunctionFallback("the result of as_strided is written")
    x, lengths = as_array(x), read_new_shape(shape)
    steps = [operator.index(stride) for stride in read_ints(strides)]
    if not views.is_contiguous(x) or len(steps) != len(lengths) or any(n < 0 or n % x.itemsize for n in steps):
        raise Unsupported("as_strided is compiled for whole elements of an array in C order")
    hops = [step // x.itemsize for step in steps]
    last = functools.reduce(sizes.plus, [0, *(sizes.times(sizes.plus(n, -1), hop) for n, hop in zip(lengths, hops))])
    if not hooks.are_equal(size_of(sizes.larger(sizes.minus(sizes.plus(last, 1), x.size), 0)), 0):
        raise Unsupported("as_strided may reach past the end of the array")
    places = sum(positions(n, axis, len(hops)) * hops[axis] for axis, n in enumerate(lengths))
    session().hints.learn([REMAKE])  # If it is returned, its elements must overlap.
    remake = functools.partial(stride_tricks.as_strided, strides=steps, writeable=bool(writeable))
    result = views.may_alias_copy(x, broadcast(flat(x)[places], lengths).atom, UNKNOWN_ORDER, remake)
    result.cell.writeable = bool(writeable) and is_writeable(x)
    result.cell.pair(session().heap.lent, frozenset([hint_here(Decision.ESCAPE)]))
    return result
