"""The orthogonal series of `numpy.polynomial`, evaluated by Clenshaw's method, and their Vandermonde matrices."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy import polynomial

from plaingrad.library.support import sizes
from plaingrad.library.support.arguments import read_size
from plaingrad.library.support.operands import inexact, operand, strong
from plaingrad.primitives.checks import require
from plaingrad.primitives.control import for_loop
from plaingrad.primitives.elementwise import less, where
from plaingrad.primitives.indexing import read_item, write_item
from plaingrad.primitives.promotion import broadcast_shape, convert, python_type, result_dtype
from plaingrad.primitives.shapes import broadcast, empty, reshape
from plaingrad.staging.hooks import implements
from plaingrad.staging.staged import ArrayLike, Int, Staged

# From k and x, the a and b for which polynomial k + 1 is a times polynomial k, less b times polynomial k - 1.
Recurrence = Callable[[Staged, Staged], tuple[Staged, Any]]

_FAMILIES: dict[tuple[object, str], Recurrence] = {
    (polynomial.chebyshev, "cheb"): lambda k, x: (where(k == 0, x, 2 * x), 1),
    (polynomial.legendre, "leg"): lambda k, x: ((2 * k + 1) / (k + 1) * x, k / (k + 1)),
    (polynomial.laguerre, "lag"): lambda k, x: ((convert(2 * k + 1, x.dtype) - x) / (k + 1), k / (k + 1)),
    (polynomial.hermite, "herm"): lambda k, x: (2 * x, 2 * k),
    (polynomial.hermite_e, "herme"): lambda k, x: (x, k),
}


def _operands(x: ArrayLike, c: ArrayLike, tensor: bool) -> list[Staged]:
    """The points, and the coefficients in the common dtype and in a shape that broadcasts but for its first axis."""
    x, c = operand(x), np.atleast_1d(inexact(c))
    require(less(0, c.shape[0]), IndexError, "there are no coefficients")
    dtype = result_dtype(x, c)
    x = convert(x, dtype) if python_type(x) or strong(x).dtype.kind == "b" else strong(x)
    return [x, reshape(convert(c, dtype), c.shape + (1,) * (x.ndim if tensor else 0))]


def _value(recurrence: Recurrence, x: ArrayLike, c: ArrayLike, tensor: bool = True) -> Staged:
    """By Clenshaw's method."""
    x, c = _operands(x, c, tensor)
    shape, count = broadcast_shape(x.type.shape, c.type.shape[1:]), c.shape[0]
    steps = sizes.at_least_zero(sizes.plus(count, -2))

    def descend(i: Staged, low: Staged, high: Staged) -> list[Staged]:
        """The series is what its first k terms give, plus `low` and `high` times the next two polynomials."""
        a, b = recurrence(convert(steps - i, c.real.dtype), x)
        return [read_item(c, steps - i - 1) - b * high, low + a * high]

    start = [broadcast(each, shape) for each in (read_item(c, steps), where(less(1, count), c[-1], 0))]
    low, high = for_loop(steps, descend, start, [each.type for each in start]) if not sizes.same(steps, 0) else start
    return low + recurrence(c.real.dtype.type(0), x)[0] * high


@implements(polynomial.polynomial.polyval)
def polyval(x: ArrayLike, c: ArrayLike, tensor: bool = True) -> Staged:
    x, c = _operands(x, c, tensor)
    return np.polyval(c[::-1], x)


def _vandermonde(recurrence: Recurrence, x: ArrayLike, deg: Int) -> Staged:
    x, count = np.atleast_1d(inexact(x)), sizes.plus(read_size(deg, "deg must be non-negative"), 1)

    def ascend(k: Staged, this: Staged, following: Staged, rows: Int) -> list[Staged]:
        a, b = recurrence(convert(k + 1, x.real.dtype), x)
        return [following, a * following if b is None else a * following - b * this, write_item(rows, k, this)]

    start = [x * 0 + 1, recurrence(x.real.dtype.type(0), x)[0], empty((count, *x.shape), x.dtype)]
    return np.moveaxis(for_loop(count, ascend, start, [value.type for value in start])[2], 0, -1)


implements(polynomial.polynomial.polyvander)(functools.partial(_vandermonde, lambda k, x: (x, None)))
for (_module, _prefix), _recurrence in _FAMILIES.items():
    implements(getattr(_module, f"{_prefix}val"))(functools.partial(_value, _recurrence))
    implements(getattr(_module, f"{_prefix}vander"))(functools.partial(_vandermonde, _recurrence))
