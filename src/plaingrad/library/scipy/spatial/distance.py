"""`scipy.spatial.distance`, for the usual metrics."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.spatial import distance

from plaingrad.frontend.operations.library_calls import with_signature
from plaingrad.ir import FLOAT, INDEX
from plaingrad.library.support import sizes
from plaingrad.library.support.arguments import only
from plaingrad.library.support.axes import positions
from plaingrad.library.support.operands import as_real, strong
from plaingrad.library.support.results import agreed_size, with_shape
from plaingrad.primitives.checks import require
from plaingrad.primitives.elementwise import less
from plaingrad.primitives.promotion import convert
from plaingrad.primitives.reductions import everywhere
from plaingrad.primitives.shapes import reshape, zeros
from plaingrad.staging.errors import Unsupported
from plaingrad.staging.hooks import implements
from plaingrad.staging.staged import ArrayLike, Int, Real, Staged, lift


def _sum(terms: Staged, w: Staged | None) -> Staged:
    return np.sum(terms if w is None else w * terms, -1)


def _cosine(x: Staged, y: Staged) -> Staged:
    return 1 - np.clip(np.sum(x * y, -1) / (np.linalg.norm(x, axis=-1) * np.linalg.norm(y, axis=-1)), -1, 1)


def _minkowski(x: Staged, y: Staged, p: Real = 2.0, w: Staged | None = None) -> Staged:
    only("p", 0 < float(p) < np.inf, True)
    return _METRICS["euclidean"](x, y, w) if float(p) == 2 else _sum(abs(x - y) ** float(p), w) ** (1 / float(p))


def _canberra(x: Staged, y: Staged, w: Staged | None = None) -> Staged:
    total = abs(x) + abs(y)
    return _sum(abs(x - y) / (total + (total == 0)), w)


_METRICS: dict[str, Callable[..., Staged]] = {
    "euclidean": lambda x, y, w=None: np.sqrt(_sum(np.square(x - y), w)),
    "sqeuclidean": lambda x, y, w=None: _sum(np.square(x - y), w),
    "cityblock": lambda x, y, w=None: _sum(abs(x - y), w),
    "chebyshev": lambda x, y: np.nanmax(abs(x - y), -1, initial=0),
    "cosine": _cosine,
    "correlation": lambda x, y: _cosine(*(z - np.mean(z, -1, keepdims=True) for z in (x, y))),
    "minkowski": _minkowski,
    "canberra": _canberra,
    "braycurtis": lambda x, y, w=None: _sum(abs(x - y), w) / _sum(abs(x + y), w),
    "hamming": lambda x, y: np.mean(x != y, -1),
    "seuclidean": lambda x, y, V: np.sqrt(np.sum(np.square(x - y) / V, -1)),
    "mahalanobis": lambda x, y, VI: np.sqrt(np.sum((x - y) @ VI * (x - y), -1)),
}
_RANKS = {"w": 1, "V": 1, "VI": 2}


def _points(x: ArrayLike) -> Staged:
    x = strong(x)
    if x.dtype.kind == "c":
        raise Unsupported("distances between complex points are not compiled")
    if x.ndim != 2:
        raise ValueError("A 2-dimensional array must be passed.")
    return convert(x, FLOAT)


def _with_estimates(metric: str, points: Staged, options: dict[str, Any]) -> dict[str, Any]:
    """A metric that is given no spread takes that of the points."""
    if metric == "seuclidean" and options.get("V") is None:
        return options | {"V": np.var(points, 0, ddof=1)}
    if metric == "mahalanobis" and options.get("VI") is None:
        require(less(points.shape[1], points.shape[0]), ValueError, "The number of observations is too small.")
        return options | {"VI": np.linalg.inv(np.atleast_2d(np.cov(points.T))).T}
    return options


@implements(distance.cdist)
def cdist(XA: ArrayLike, XB: ArrayLike, metric: str = "euclidean", **options: Any) -> Staged:
    only("metric", metric, *_METRICS)
    a, b = _points(XA), _points(XB)
    width = agreed_size(a.shape[1], b.shape[1], ValueError, "XA and XB must have the same number of columns")
    options = {name: value for name, value in options.items() if value is not None}
    options = _with_estimates(metric, np.concatenate([reshape(x, (x.shape[0], width)) for x in (a, b)]), options)
    for name in options.keys() & _RANKS:
        options[name] = with_shape(
            as_real(options[name]), [width] * _RANKS[name], ValueError, f"{name} has the wrong shape"
        )
    if "w" in options:
        require(~np.any(options["w"] < 0), ValueError, "Input weights should be all non-negative")
    points = reshape(a, (a.shape[0], 1, width)), reshape(b, (b.shape[0], width))
    return lift(with_signature(_METRICS[metric], points, options)(*points, **options))


def _pair_count(side: Int) -> Int:
    return sizes.quotient(sizes.times(side, sizes.at_least_zero(sizes.plus(side, -1))), 2)


def _upper_triangle(square: Staged) -> Staged:
    side = positions(square.shape[0])
    return reshape(square[side[:, None] < side], [_pair_count(square.shape[0])])


@implements(distance.pdist)
def pdist(X: ArrayLike, metric: str = "euclidean", **options: Any) -> Staged:
    return _upper_triangle(cdist(X, X, metric, **_with_estimates(metric, _points(X), options)))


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
