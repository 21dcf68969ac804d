"""Numerical differentiation by Chebyshev interpolation, for partial derivatives that have no closed form.

The function is sampled at the Chebyshev points of an interval, and the interpolant is differentiated. Its last
coefficients measure truncation and noise together. The interval shrinks while that error estimate falls, and lies to
one side of the point at the edge of a domain. A derivative whose estimate stays large is NaN.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.polynomial import chebyshev
from numpy.typing import NDArray

Values = NDArray[Any]

DEGREE = 16
SHRINKAGE, MOST_INTERVALS = 4, 48
NARROWEST = 1e-11  # As a share of the point. In a narrower interval, the nodes would round to each other.
GOAL, TOLERANCE = 1e-12, 1e-6  # Relative errors: one that ends the search, and the largest that is accepted.
NEGLIGIBLE = 1e-11  # An error is also accepted if it is this share of the function, as where the derivative is 0.
BLOCK = 4096  # The elements whose samples are in memory at once.

_EPSILON = np.finfo(float).eps
_NODES = np.sin(np.pi * (np.arange(DEGREE + 1) / DEGREE - 0.5))
_TO_COEFFICIENTS = np.linalg.inv(chebyshev.chebvander(_NODES, DEGREE))


def differentiate(function: Callable[..., Values], orders: Sequence[int], *operands: Values) -> Values:
    """The partial derivative of an elementwise function, of these orders. A complex operand moves its real part."""
    if not any(orders):
        return function(*operands)
    shape, point = np.broadcast(*operands).shape, [x.ravel() for x in np.broadcast_arrays(*operands)]
    starts = range(0, max(len(point[0]), 1), BLOCK)
    blocks = [_search(function, orders, [x[start : start + BLOCK] for x in point]) for start in starts]
    return np.concatenate(blocks).reshape(shape)


@functools.cache
def _weights(order: int, place: int) -> Values:
    """Those of the samples in the interpolant's derivative at a place between -1 and 1."""
    return np.asarray(chebyshev.chebval(place, chebyshev.chebder(_TO_COEFFICIENTS, order)))


def _search(function: Callable[..., Values], orders: Sequence[int], point: Sequence[Values]) -> Values:
    position = int(np.flatnonzero(orders)[0])
    order, x, value = orders[position], point[position], function(*point)
    others = [0 if i == position else count for i, count in enumerate(orders)]
    units = [np.maximum(abs(each), 1.0) for each in point]
    floor = NEGLIGIBLE * abs(value) / math.prod(unit**count for unit, count in zip(units, orders))
    best, least = np.full_like(value, np.nan), np.full(len(x), np.inf)
    is_open = np.isfinite(value) & np.isfinite(x) & (order < DEGREE - 2)

    def attempt(rows: Values, radius: Values, place: int) -> Values:
        """Keep the estimates that are acceptable and the best so far. Returns where the samples are finite."""
        moved, h = [each[rows, None] for each in point], radius[rows]
        moved[position] = moved[position] - h[:, None] * (place - _NODES)  # A sum would lose an imaginary part of -0.
        samples = differentiate(function, others, *moved)
        centre, size = samples[:, (place + 1) * DEGREE // 2], abs(samples).max(1)
        rises = samples - centre[:, None]
        found, change = (rises @ _weights(k, place) / h**order for k in (order, order + 1))
        noise = np.maximum(abs(rises @ _TO_COEFFICIENTS[-3:].T).max(1), _EPSILON * size)
        error = noise * abs(_weights(order, place)).sum() / h**order
        refuted = rows[abs(found - best[rows]) > 10 * (error + least[rows])]
        best[refuted], least[refuted] = np.nan, np.inf
        is_better = (error <= TOLERANCE * (abs(found) + abs(change) / DEGREE) + floor[rows]) & (error < least[rows])
        best[rows[is_better]], least[rows[is_better]] = found[is_better], error[is_better]
        # Beside an edge, a weak singularity looks like noise until the interval is clear of it.
        is_final = (error <= GOAL * abs(found)) | (noise <= 8 * _EPSILON * abs(centre)) | (~is_better & (place == 0))
        is_open[rows] &= ~(is_final & np.isfinite(least[rows]) & np.isfinite(error))
        return np.isfinite(samples)

    for level in range(MOST_INTERVALS):
        radius = 0.5 * units[position] / float(SHRINKAGE) ** level
        is_open &= radius > NARROWEST * abs(x)
        if not len(rows := np.flatnonzero(is_open)):
            break
        is_finite = attempt(rows, radius, 0)
        below, above = is_finite[:, : DEGREE // 2 + 1].all(1), is_finite[:, DEGREE // 2 :].all(1)
        for place, chosen in (-1, above & ~below), (1, below & ~above):
            if chosen.any():
                attempt(rows[chosen], radius, place)
    return best
