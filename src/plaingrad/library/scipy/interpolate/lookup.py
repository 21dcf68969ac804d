"""What all interpolants share: binary search for a point's interval, and the treatment of points beyond the ends.

Every decision reads held values. So at a knot or an end, the derivative is that of the piece which gives the value.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Literal, TypeAlias

import numpy as np

from plaingrad.ir import FLOAT, INDEX
from plaingrad.library.numpy.core.creation import ascontiguousarray
from plaingrad.library.support import sizes
from plaingrad.library.support.operands import as_array, strong
from plaingrad.library.support.replicas import traced
from plaingrad.library.support.results import fresh_array
from plaingrad.primitives.checks import require
from plaingrad.primitives.control import while_loop
from plaingrad.primitives.elementwise import less, where
from plaingrad.primitives.indexing import POINT, Gather, Read
from plaingrad.primitives.promotion import convert
from plaingrad.primitives.shapes import reshape, size_atoms, zeros
from plaingrad.primitives.surrogates import held, surrogate
from plaingrad.staging.errors import Unsupported
from plaingrad.staging.staged import ArrayLike, Int, Operand, Staged

Extrapolation: TypeAlias = bool | Literal["periodic"]

NAMED_ENDS = {"clamped": 1, "natural": 2}  # The order of the derivative that is zero there.


@traced
def extrapolation(given: Any, default: Any = True) -> Extrapolation:
    chosen = default if given is None else given
    return "periodic" if isinstance(chosen, str) and chosen == "periodic" else bool(chosen)


def real_points(x: ArrayLike) -> Staged:
    if strong(x).dtype.kind == "c":
        raise Unsupported("interpolation is compiled for real points")
    return convert(strong(x), FLOAT)


@traced
def doubles(values: ArrayLike) -> Staged:
    """A contiguous array of float64 or complex128. As in SciPy's objects, it is `values` itself if that is one."""
    array = as_array(values)
    return ascontiguousarray(array, np.result_type(array.dtype, FLOAT)) if array.ndim else array


def take(a: Staged, *indices: Int) -> Staged:
    """`a[indices]`, in bounds. With scalars it is one read, whose transpose touches no other element."""
    if any(strong(index).ndim for index in indices):
        return Gather()(a, *map(strong, indices))
    rest = a.shape[len(indices) :]
    return Read((POINT,) * len(indices) + (1,) * len(rest))(a, *size_atoms([*indices, *[0] * len(rest), *rest]))


def search(x: Staged, count: Int, is_before: Callable[[Staged], Staged]) -> Staged:
    """For each point, the last of `count` intervals that it is not before, or else the first."""

    def halve(low: Staged, span: Staged) -> list[Staged]:
        rest = span >> 1
        middle = low + (span - rest)
        return [rest > 0, where(is_before(middle), low, middle), rest]

    return while_loop(less(1, count), halve, [zeros(x.shape, INDEX), strong(sizes.plus(count, -1))])[0]


def locate(knots: Staged, x: Staged) -> tuple[Staged, Staged]:
    """The piece of each point, and whether it is beyond the ends. The knots may descend."""
    count = sizes.plus(knots.shape[0], -1)
    first, last = held(take(knots, 0)), held(take(knots, count))
    sign = where(last < first, -1.0, 1.0)
    along = sign * held(x)
    piece = search(x, count, lambda i: along < sign * held(take(knots, i)))
    return piece, is_outside(along, sign * first, sign * last)


def padded(x: Staged, axes: int) -> Staged:
    """Something that goes with the points, with room for the axes of a vector value."""
    return reshape(x, (*x.shape, *[1] * axes)) if x.ndim else x


def placed(values: Staged, points: Staged, axis: int) -> Staged:
    """The result: an array in which the axes of the points, which came first, start at `axis`."""
    moved = range(points.ndim)
    return np.moveaxis(fresh_array(values), list(moved), [axis + a for a in moved])


def is_outside(x: Staged, low: Staged, high: Staged) -> Staged:
    return (held(x) < held(low)) | (held(x) > held(high))


def clamped(x: Staged, low: Staged, high: Staged) -> Staged:
    return where(held(x) < held(low), low, where(held(x) > held(high), high, x))


def wrapped(x: Staged, start: Staged, end: Staged) -> tuple[Staged, Staged]:
    """The same place in the first period, and the number of periods from there to `x`."""
    turns, rest = np.divmod(held(x - start), held(end - start))
    return surrogate(held(start) + rest, x - turns * (end - start)), turns


def undefined_where(mask: Staged, values: Staged) -> Staged:
    """NaN at these points, in the derivatives too."""
    return values * padded(where(mask, np.nan, 1.0), values.ndim - mask.ndim)


def filled_where(mask: Staged, fill: Operand, values: Staged) -> Staged:
    return where(padded(mask, values.ndim - mask.ndim), convert(strong(fill), values.dtype), values)


def limits(a: ArrayLike, b: ArrayLike) -> tuple[Staged, Staged]:
    if strong(a).ndim or strong(b).ndim:
        raise Unsupported("a spline is integrated between two numbers")
    return real_points(a), real_points(b)


def periodic_integral(
    integral: Callable[[Staged, Staged], Staged], a: Staged, b: Staged, start: Staged, end: Staged
) -> Staged:
    """From `integral`, which holds within the first period."""
    (a, before), (b, after) = wrapped(a, start, end), wrapped(b, start, end)
    return fresh_array(integral(a, b) + (after - before) * integral(start, end))


def require_periodic(y: Staged, rtol: float) -> None:
    first, last = held(y[0]), held(y[-1])
    is_closed = np.all(abs(first - last) <= 1e-15 + rtol * abs(last))
    require(is_closed, ValueError, "The first and last `y` point must be identical when bc_type='periodic'.")
