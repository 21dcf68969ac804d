"""`scipy.spatial.distance`, for the usual metrics."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from scipy.spatial import distance

from plaingrad.ir import FLOAT, INDEX
from plaingrad.library.support import sizes
from plaingrad.library.support.arguments import only
from plaingrad.library.support.axes import positions
from plaingrad.library.support.operands import strong
from plaingrad.library.support.results import agreed_size
from plaingrad.primitives.checks import require
from plaingrad.primitives.promotion import convert
from plaingrad.primitives.reductions import everywhere
from plaingrad.primitives.shapes import reshape, zeros
from plaingrad.staging.errors import Unsupported
from plaingrad.staging.hooks import implements
from plaingrad.staging.staged import ArrayLike, Int, Staged


def _squared(x: Staged, y: Staged) -> Staged:
    return np.sum(np.square(x - y), -1)


def _cosine(x: Staged, y: Staged) -> Staged:
    return 1 - np.clip(np.sum(x * y, -1) / (np.linalg.norm(x, axis=-1) * np.linalg.norm(y, axis=-1)), -1, 1)


_METRICS: dict[str, Callable[[Staged, Staged], Staged]] = {
    "euclidean": lambda x, y: np.sqrt(_squared(x, y)),
    "sqeuclidean": _squared,
    "cityblock": lambda x, y: np.sum(abs(x - y), -1),
    "chebyshev": lambda x, y: np.nanmax(abs(x - y), -1, initial=0),
    "cosine": _cosine,
}


def _points(x: ArrayLike) -> Staged:
    x = strong(x)
    if x.dtype.kind == "c":
        raise Unsupported("distances between complex points are not compiled")
    if x.ndim != 2:
        raise ValueError("A 2-dimensional array must be passed.")
    return convert(x, FLOAT)


@implements(distance.cdist)
def cdist(XA: ArrayLike, XB: ArrayLike, metric: str = "euclidean") -> Staged:
    only("metric", metric, *_METRICS)
    a, b = _points(XA), _points(XB)
    width = agreed_size(a.shape[1], b.shape[1], ValueError, "XA and XB must have the same number of columns")
    return _METRICS[metric](reshape(a, (a.shape[0], 1, width)), reshape(b, (b.shape[0], width)))


def _pair_count(side: Int) -> Int:
    return sizes.quotient(sizes.times(side, sizes.at_least_zero(sizes.plus(side, -1))), 2)


def _upper_triangle(square: Staged) -> Staged:
    side = positions(square.shape[0])
    return reshape(square[side[:, None] < side], [_pair_count(square.shape[0])])


@implements(distance.pdist)
def pdist(X: ArrayLike, metric: str = "euclidean") -> Staged:
    return _upper_triangle(cdist(X, X, metric))


@implements(distance.squareform)
def squareform(X: ArrayLike, force: str = "no", checks: bool = True) -> Staged:
    only("force", force, "no")
    x = np.atleast_1d(strong(X))
    if x.ndim == 2:
        side = agreed_size(x.shape[0], x.shape[1], ValueError, "The matrix argument must be square.")
        x = reshape(x, (side, side))
        if checks:
            is_valid = everywhere(x == x.T) & everywhere(np.diagonal(x) == 0)
            require(is_valid, ValueError, "A distance matrix must be symmetric, and its diagonal must be zero.")
        return _upper_triangle(x)
    if x.ndim != 1:
        raise ValueError("The first argument must be one or two dimensional array.")
    side = sizes.at_least_zero(convert(np.sqrt(strong(2 * x.shape[0])), INDEX) + 1)
    message = "Incompatible vector size. It must be a binomial coefficient n choose 2 for some integer n >= 2."
    agreed_size(_pair_count(side), x.shape[0], ValueError, message)
    # A last zero serves the diagonal.
    rows, columns = positions(side, 0, 2), positions(side)
    low, high = np.minimum(rows, columns), np.maximum(rows, columns)
    places = np.where(low == high, -1, (low * (2 * side - low - 3) >> 1) + high - 1)
    return np.concatenate([x, zeros([1], x.dtype)])[places]
