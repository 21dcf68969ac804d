"""`np.nonzero` and `np.flatnonzero`, by branch-free stream compaction."""

from __future__ import annotations

from typing import Any

import numpy as np

from plaingrad.ir import BOOL, INDEX, ArrayType, Atom, atom_size
from plaingrad.library.support import sizes
from plaingrad.library.support.axes import flat, unravel
from plaingrad.library.support.operands import strong
from plaingrad.primitives.control import for_loop
from plaingrad.primitives.indexing import Read, read_item, write_item
from plaingrad.primitives.promotion import convert
from plaingrad.primitives.reductions import Sum
from plaingrad.primitives.shapes import empty
from plaingrad.staging.hooks import implements, method
from plaingrad.staging.primitive import Builtin
from plaingrad.staging.registry import register
from plaingrad.staging.staged import ArrayLike, Int, Staged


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

    def expand(self, mask: Staged, count: Int) -> Staged:
        # Every position is written, and only a true one is kept, so that no branch depends on the data.
        def visit(i: Staged, found: Staged, positions: Staged) -> list[Staged]:
            return [found + read_item(mask, i), write_item(positions, found, i)]

        _, positions = for_loop(mask.shape[0], visit, [0, empty([sizes.plus(count, 1)], INDEX)])
        return Read((1,))(positions, 0, count)


@implements(np.flatnonzero)
def flatnonzero(a: ArrayLike) -> Staged:
    mask = flat(convert(strong(a), BOOL))
    return FlatNonzero()(mask, Sum((0,))(convert(mask, INDEX)))


@implements(np.nonzero)
@method("nonzero")
def nonzero(a: ArrayLike) -> tuple[Staged, ...]:
    a = strong(a)
    if not a.ndim:
        raise ValueError("Calling nonzero on 0d arrays is not allowed. Use np.atleast_1d(scalar).nonzero() instead.")
    return unravel(flatnonzero(a), a.shape)
