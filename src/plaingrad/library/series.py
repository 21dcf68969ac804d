"""The series of `numpy.polynomial`, whose coefficients have the lowest degree first: their values and their bases."""

from __future__ import annotations

import functools
from collections.abc import Callable

import numpy as np
from numpy import polynomial

from plaingrad.library import sizes
from plaingrad.library.arguments import inexact, operand, read_size
from plaingrad.primitives.checks import require
from plaingrad.primitives.control import for_loop
from plaingrad.primitives.elementwise import less, where
from plaingrad.primitives.hooks import implements
from plaingrad.primitives.indexing import read_item, write_item
from plaingrad.primitives.promotion import broadcast_shape, convert, result_dtype
from plaingrad.primitives.shapes import empty, reshape, zeros
from plaingrad.primitives.staged import Value

# From k and x, the a and b for which polynomial k + 1 is a times polynomial k, less b times polynomial k - 1.
Recurrence = Callable[[Value, Value], tuple[Value, Value]]

_FAMILIES: dict[tuple[object, str], Recurrence] = {
    (polynomial.chebyshev, "cheb"): lambda k, x: (where(k == 0, x, 2 * x), 1),
    (polynomial.legendre, "leg"): lambda k, x: ((2 * k + 1) / (k + 1) * x, k / (k + 1)),
    (polynomial.laguerre, "lag"): lambda k, x: ((2 * k + 1 - x) / (k + 1), k / (k + 1)),
    (polynomial.hermite, "herm"): lambda k, x: (2 * x, 2 * k),
    (polynomial.hermite_e, "herme"): lambda k, x: (x, k),
}


def _operands(x: Value, c: Value, tensor: bool) -> list[Value]:
    """The points and the coefficients, in one dtype, and in shapes that broadcast but for the first axis of `c`."""
    x, c = operand(x), np.atleast_1d(inexact(c))
    require(less(0, c.shape[0]), IndexError, "there are no coefficients")
    dtype = result_dtype(x, c)
    x = convert(x, dtype)
    return [x, reshape(convert(c, dtype), c.shape + (1,) * (x.ndim if tensor else 0))]


def _value(recurrence: Recurrence, x: Value, c: Value, tensor: bool = True) -> Value:
    """By Clenshaw's method."""
    x, c = _operands(x, c, tensor)
    nothing = zeros(broadcast_shape(x.type.shape, c.type.shape[1:]), x.dtype)

    def descend(i: Value, last: Value, before: Value) -> list[Value]:
        k = c.shape[0] - 1 - i
        degree = convert(k, x.real.dtype)
        return [read_item(c, k) + recurrence(degree, x)[0] * last - recurrence(degree + 1, x)[1] * before, last]

    return for_loop(c.shape[0], descend, [nothing, nothing], [nothing.type] * 2)[0]


@implements(polynomial.polynomial.polyval)
def polyval(x: Value, c: Value, tensor: bool = True) -> Value:
    x, c = _operands(x, c, tensor)
    return np.polyval(c[::-1], x)


def _vandermonde(recurrence: Recurrence, x: Value, deg: Value) -> Value:
    x, count = np.atleast_1d(inexact(x)), sizes.plus(read_size(deg, "deg must be non-negative"), 1)

    def ascend(k: Value, last: Value, before: Value, rows: Value) -> list[Value]:
        a, b = recurrence(convert(k, x.real.dtype), x)
        return [a * last - b * before, last, write_item(rows, k, last)]

    start = [x * 0 + 1, zeros(x.shape, x.dtype), empty((count, *x.shape), x.dtype)]
    return np.moveaxis(for_loop(count, ascend, start, [value.type for value in start])[2], 0, -1)


implements(polynomial.polynomial.polyvander)(functools.partial(_vandermonde, lambda k, x: (x, 0)))
for (_module, _prefix), _recurrence in _FAMILIES.items():
    implements(getattr(_module, f"{_prefix}val"))(functools.partial(_value, _recurrence))
    implements(getattr(_module, f"{_prefix}vander"))(functools.partial(_vandermonde, _recurrence))
