"""Direct N-dimensional correlation with a small kernel, which `ndimage` and `signal` share."""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Callable, Sequence

from plaingrad.library.support import sizes
from plaingrad.library.support.axes import unravel
from plaingrad.library.support.operands import as_array
from plaingrad.primitives import views
from plaingrad.primitives.control import for_loop
from plaingrad.primitives.indexing import POINT, Read
from plaingrad.primitives.shapes import element_count, size_atoms, zeros
from plaingrad.staging.staged import Int, Staged

MOST_UNROLLED = 49  # Weights, which then make one loop over the array.


def correlation(x: Staged, weights: Staged, times: Callable[[Staged, Staged], Staged] = operator.mul) -> Staged:
    """The weighted sum at each place where the weights, which have the dtype of `x`, lie wholly on it."""
    shape = [sizes.at_least_zero(sizes.plus(sizes.minus(n, k), 1)) for n, k in zip(x.shape, weights.shape)]

    def term(place: Sequence[Int]) -> Staged:
        weight = Read((POINT,) * x.ndim)(weights, *size_atoms(place))
        return times(weight, views.window(as_array(x), [1] * x.ndim, place, shape))

    if 0 < (weights.type.size or 0) <= MOST_UNROLLED:
        return functools.reduce(operator.add, map(term, itertools.product(*map(range, weights.shape))))
    nothing, count = zeros(shape, x.dtype), element_count(weights.shape)
    return for_loop(count, lambda i, total: [total + term(unravel(i, weights.shape))], [nothing])[0]
