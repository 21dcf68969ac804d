"""`lfilter`, in the transposed direct form."""

from __future__ import annotations

import numpy as np
import scipy.signal

from plaingrad.library.scipy.extents import filled
from plaingrad.library.support import sizes
from plaingrad.library.support.arguments import promoted, read_axis, strong
from plaingrad.library.support.results import agreed_size
from plaingrad.primitives.checks import require
from plaingrad.primitives.control import for_loop
from plaingrad.primitives.elementwise import where
from plaingrad.primitives.indexing import read_item, write_item
from plaingrad.primitives.shapes import empty, reshape, zeros
from plaingrad.staging.errors import Unsupported
from plaingrad.staging.hooks import implements
from plaingrad.staging.staged import Value


@implements(scipy.signal.lfilter)
def lfilter(b: Value, a: Value, x: Value, axis: int = -1, zi: Value = None) -> Value:
    b, a, x, *given = promoted(b, a, x, *([] if zi is None else [zi]))
    if x.dtype.kind not in "fc":
        raise Unsupported("lfilter is compiled for floats and complex numbers")
    b, a = np.atleast_1d(b, a)
    if b.ndim != 1 or a.ndim != 1 or not x.ndim:
        raise ValueError("the coefficients must be vectors, and x must have an axis")
    b, a, axis = filled(b), filled(a), read_axis(axis, filled(x).ndim)
    require((b.shape[0] > 0) & (a.shape[0] > 0), ValueError, "the coefficients cannot be empty")
    is_recursive = strong(a.shape[0]) > 1
    require((a[0] != 0) | ~is_recursive, ValueError, "the filter coefficient a[0] cannot be 0")
    # The state has a delayed sum for each coefficient but the first. The last of `delays` stays 0.
    order = sizes.plus(sizes.larger(b.shape[0], a.shape[0]), -1)
    samples = np.moveaxis(x, axis, 0)
    column = (sizes.plus(order, 1), *[1] * (x.ndim - 1))
    b, a = (reshape(np.pad(c / a[0], (0, sizes.minus(column[0], c.shape[0]))), column) for c in (b, a))
    delays = zeros((column[0], *samples.shape[1:]), x.dtype)
    if given:
        if given[0].ndim != x.ndim:
            raise ValueError("Dimensions of parameters x and zi must match")
        initial = np.moveaxis(given[0], axis, 0)
        agreed_size(initial.shape[0], order, ValueError, "Unexpected shape for parameter zi")
        delays[:-1] = initial

    def advance(i: Value, delays: Value, results: Value) -> list[Value]:
        sample = read_item(samples, i)
        y = delays[0] + b[0] * sample
        # Without feedback, a sample that is not finite leaves the state again.
        delays[:-1] = delays[1:] + b[1:] * sample - where(is_recursive, a[1:] * y, 0)
        return [delays, write_item(results, i, y)]

    delays, results = for_loop(samples.shape[0], advance, [delays, empty(samples.shape, x.dtype)])
    y = np.moveaxis(results, 0, axis)
    return (y, np.moveaxis(delays[:-1], 0, axis)) if given else y
