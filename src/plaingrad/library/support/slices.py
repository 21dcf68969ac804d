"""`slice.indices` for runtime values: the start, step and length that a slice takes from an axis."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from plaingrad.library.support import sizes
from plaingrad.library.support.arguments import read_int
from plaingrad.primitives.checks import require
from plaingrad.primitives.elementwise import less, not_equal, where
from plaingrad.staging.staged import Int


class SliceExtent(NamedTuple):
    """`size` positions from `start`, which may be out of bounds if there are none."""

    start: Int
    step: Int
    size: Int


def span_of(key: slice, size: Int) -> SliceExtent:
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
