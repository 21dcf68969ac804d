"""The places at which an array is true."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from plaingrad.ir import BOOL, INDEX, ArrayType, Atom, atom_size
from plaingrad.library.support import sizes
from plaingrad.library.support.arguments import method, read_axis_or_first, strong
from plaingrad.library.support.results import fresh
from plaingrad.primitives.control import for_loop
from plaingrad.primitives.indexing import Read, read_item, write_item
from plaingrad.primitives.promotion import convert
from plaingrad.primitives.reductions import Sum
from plaingrad.primitives.shapes import element_count, empty, reshape
from plaingrad.staging.hooks import implements
from plaingrad.staging.primitive import Builtin
from plaingrad.staging.registry import register
from plaingrad.staging.staged import Value


@register
class FlatNonzero(Builtin):
    """The positions at which a vector of bools is true, of which there are `count`."""

    name = "flat_nonzero"
    inputs = ("mask", "count")
    outputs = ("positions",)

    def infer(self, mask: Atom, count: Atom) -> ArrayType:
        return ArrayType([atom_size(count)], INDEX)

    def compute(self, mask: Any, count: int) -> Any:
        return np.flatnonzero(mask)

    def expand(self, mask: Value, count: Value) -> Value:
        # Every position is written, and only a true one is kept, so that no branch depends on the data.
        def visit(i: Value, found: Value, positions: Value) -> list[Value]:
            return [found + read_item(mask, i), write_item(positions, found, i)]

        _, positions = for_loop(mask.shape[0], visit, [0, empty([sizes.plus(count, 1)], INDEX)])
        return Read((1,))(positions, 0, count)


def flat(x: Value) -> Value:
    """A copy of the elements in C order."""
    return reshape(x, [element_count(x.shape)])


def with_axis(a: Value, axis: Value) -> tuple[Value, int]:
    """The array and the axis along which a function works. Without one, or without any, the array is flattened."""
    a = strong(a)
    a = flat(a) if axis is None or not a.ndim else a
    return a, read_axis_or_first(axis, a.ndim)


@implements(np.flatnonzero)
def flatnonzero(a: Value) -> Value:
    mask = flat(convert(strong(a), BOOL))
    return FlatNonzero()(mask, Sum((0,))(convert(mask, INDEX)))


def unravel(positions: Value, shape: Sequence[Value]) -> tuple[Value, ...]:
    """The index along each axis of positions in C order, which are in bounds."""
    indices = []
    for size in reversed(shape[1:]):
        indices.append(positions % size)
        positions = positions // size
    return fresh(positions), *reversed(indices)


@implements(np.nonzero)
@method("nonzero")
def nonzero(a: Value) -> tuple[Value, ...]:
    a = strong(a)
    if not a.ndim:
        raise ValueError("Calling nonzero on 0d arrays is not allowed. Use np.atleast_1d(scalar).nonzero() instead.")
    return unravel(flatnonzero(a), a.shape)
