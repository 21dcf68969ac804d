"""The abstract domain of stride analysis: what is known of how NumPy would lay an array out in memory.

Compiled code holds every array in C order. This is what Python must find when it is handed one.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Collection, Iterable, Sequence
from typing import Any

from plaingrad.ir import Size


@dataclasses.dataclass(frozen=True)
class AxisOrder:
    """`axes` go from the largest stride to the smallest, and are empty for C order."""

    axes: tuple[int, ...] = ()
    repeated: frozenset[int] = frozenset()  # The axes whose stride is zero.
    is_dense: bool = True  # Whether the elements surely lie in that order with no gaps.
    is_certain: bool = True  # If not, this is a guess, which decides nothing but how the array is handed over.

    @staticmethod
    def canonical(
        axes: Iterable[int], shape: Sequence[Size], repeated: Collection[int] = (), is_dense: bool = True
    ) -> AxisOrder:
        """An axis that is repeated or of size 1 has no place in memory, and stays where it is."""
        repeated = frozenset(axis for axis in repeated if shape[axis] != 1)
        placed = [axis for axis in axes if shape[axis] != 1 and axis not in repeated]
        moved = dict(zip(sorted(placed), placed))
        axes = () if placed == sorted(placed) else tuple(moved.get(axis, axis) for axis in range(len(shape)))
        return AxisOrder(axes, repeated, is_dense and not repeated)

    @staticmethod
    def of(array: Any) -> AxisOrder:
        """That of a real array."""
        if array.flags.c_contiguous:
            return C_ORDER
        axes = sorted(range(array.ndim), key=lambda axis: -abs(array.strides[axis]))
        repeated = [axis for axis in axes if not array.strides[axis]]
        return AxisOrder.canonical(axes, array.shape, repeated, array.transpose(axes).flags.c_contiguous)

    @property
    def descends(self) -> bool:
        """Whether the strides surely do, so that NumPy gives C order to what it computes element by element."""
        return self.is_certain and not self.axes and not self.repeated

    def all_axes(self, ndim: int) -> tuple[int, ...]:
        return self.axes or tuple(range(ndim))

    def fits(self, ndim: int) -> bool:
        return len(self.axes) in (0, ndim) and all(axis < ndim for axis in self.repeated)

    def with_gaps(self) -> AxisOrder:
        return dataclasses.replace(self, is_dense=False)

    def as_guess(self) -> AxisOrder:
        return dataclasses.replace(self, is_dense=False, is_certain=False)


C_ORDER = AxisOrder()
UNKNOWN_ORDER = C_ORDER.as_guess()


def meet(orders: Iterable[AxisOrder]) -> AxisOrder:
    """What holds of an array that has one of these orders."""
    first, *others = orders = set(orders)
    if not others:
        return first
    if len({(order.axes, order.repeated) for order in orders}) > 1:
        return UNKNOWN_ORDER
    return first.with_gaps() if all(order.is_certain for order in orders) else first.as_guess()
