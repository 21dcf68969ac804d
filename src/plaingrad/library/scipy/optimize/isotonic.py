"""Isotonic regression. SciPy pools the adjacent violators, and each pool's value is its weighted mean."""

from __future__ import annotations

import numpy as np
from scipy.optimize._pava_pybind import pava

from plaingrad.library.support.axes import positions
from plaingrad.library.support.operands import NDArray
from plaingrad.library.support.pure_calls import INT, modelled, pure_call
from plaingrad.library.support.results import weak
from plaingrad.primitives.elementwise import where
from plaingrad.primitives.shapes import reshape
from plaingrad.staging.hooks import implements
from plaingrad.staging.staged import Array, Staged


def _on_copies(*arrays: NDArray) -> object:
    return pava(*map(np.copy, arrays))


@implements(pava)
def pool(x: Array, w: Array, starts: Array) -> tuple[Staged, ...]:
    """It writes over its arguments. Only the first `count` weights and starts are those of pools."""
    means, weights, found, count = pure_call(_on_copies, [x.type, w.type, starts.type, INT], x, w, starts)
    places = positions(x.shape[0])
    pools = np.searchsorted(where(places < count, reshape(found[1:], x.shape), x.shape[0]), places, "right")
    totals, masses = (reshape(np.bincount(pools, each, x.shape[0]), x.shape) for each in (w * x, w))
    x[...], w[...], starts[...] = modelled(means, totals[pools] / masses[pools]), modelled(weights, masses), found
    return x, w, starts, weak(count)
