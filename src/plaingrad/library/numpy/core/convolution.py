"""`np.convolve` and `np.correlate`, as direct sums that are unrolled for a short kernel."""

from __future__ import annotations

import functools
import operator

import numpy as np

from plaingrad.ir import INDEX
from plaingrad.library.support import sizes
from plaingrad.library.support.axes import part
from plaingrad.library.support.operands import promoted, strong
from plaingrad.primitives.checks import require
from plaingrad.primitives.complexes import conjugated
from plaingrad.primitives.control import for_loop
from plaingrad.primitives.elementwise import less, less_equal
from plaingrad.primitives.indexing import Concatenate, read_item, write_item
from plaingrad.primitives.promotion import convert
from plaingrad.primitives.shapes import empty
from plaingrad.staging.hooks import implements
from plaingrad.staging.staged import ArrayLike, Int, Staged

_MOST_UNROLLED_TAPS = 16


def _by_dots(a: Staged, taps: Staged, start: Int, count: Int) -> Staged:
    """`count` elements of the full correlation from `start`, each the dot product of the parts that overlap."""

    def correlate_once(i: Staged, results: Staged) -> list[Staged]:
        end = sizes.plus(sizes.plus(start, i), 1)
        shift = sizes.minus(end, taps.shape[0])
        low = sizes.at_least_zero(shift)
        size = sizes.minus(sizes.smaller(end, a.shape[0]), low)
        return [write_item(results, i, np.dot(part(a, 0, low, size), part(taps, 0, sizes.minus(low, shift), size)))]

    results = empty([count], a.dtype)
    return results if sizes.same(count, 0) else for_loop(count, correlate_once, [results])[0]


def _correlation(a: Staged, taps: Staged, start: Int, count: Int) -> Staged:
    """The same. Where a few taps all lie on `a`, it is a sum of shifted copies, which makes one vector loop."""
    width = taps.shape[0]
    if not isinstance(width, int) or width > _MOST_UNROLLED_TAPS:
        return _by_dots(a, taps, start, count)
    head = sizes.smaller(sizes.minus(width - 1, start), count)
    inside = sizes.at_least_zero(sizes.plus(a.shape[0], 1 - width))
    done = sizes.plus(head, inside)
    middle = functools.reduce(operator.add, [read_item(taps, j) * part(a, 0, j, inside) for j in range(width)])
    tail = _by_dots(a, taps, sizes.plus(start, done), sizes.minus(count, done))
    return Concatenate(0)(count, _by_dots(a, taps, start, head), middle, tail)


def _slide(a: Staged, taps: Staged, mode: str, rounding: Int) -> Staged:
    """`rounding` is 1 where the middle of an even length is taken to lie to the left, and otherwise 0."""
    if mode not in ("full", "same", "valid"):
        raise ValueError(f"mode must be one of 'valid', 'same', or 'full' (got {mode!r})")
    for name, x in ("a", a), ("v", taps):
        require(less(0, x.shape[0]), ValueError, f"{name} cannot be empty")
    if mode == "full" and sizes.same(taps.shape[0], 2):  # A factor of a polynomial, whose ends need no loops.
        inside = sizes.plus(a.shape[0], -1)
        early, late = read_item(taps, 1) * a, read_item(taps, 0) * a
        middle = part(late, 0, 0, inside) + part(early, 0, 1, inside)
        return Concatenate(0)(sizes.plus(a.shape[0], 1), part(early, 0, 0, 1), middle, part(late, 0, inside, 1))
    short, long = sizes.smaller(a.shape[0], taps.shape[0]), sizes.larger(a.shape[0], taps.shape[0])
    overhang = sizes.at_least_zero(sizes.plus(short, -1))
    if mode == "same":
        return _correlation(a, taps, sizes.quotient(sizes.minus(short, rounding), 2), long)
    if mode == "full":
        return _correlation(a, taps, 0, sizes.plus(long, overhang))
    return _correlation(a, taps, overhang, sizes.minus(long, overhang))


def _vectors(*arrays: Staged) -> list[Staged]:
    if any(x.ndim != 1 for x in arrays):
        raise ValueError("convolve and correlate take arrays with one axis")
    return promoted(*arrays)


@implements(np.convolve)
def convolve(a: ArrayLike, v: ArrayLike, mode: str = "full") -> Staged:
    a, v = _vectors(*np.atleast_1d(strong(a), strong(v)))
    if isinstance(a.shape[0], int) and not (isinstance(v.shape[0], int) and v.shape[0] <= a.shape[0]):
        a, v = v, a
    return _slide(a, v[::-1], mode, 1)


@implements(np.correlate)
def correlate(a: ArrayLike, v: ArrayLike, mode: str = "valid") -> Staged:
    a, v = _vectors(strong(a), strong(v))
    # NumPy swaps a shorter `a` with `v` and reverses the result, which moves the middle.
    return _slide(a, conjugated(v), mode, convert(less_equal(v.shape[0], a.shape[0]), INDEX))
