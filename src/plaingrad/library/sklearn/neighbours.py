"""Nearest neighbours and kernel densities. scikit-learn searches its trees, and formulas give the derivatives."""

from __future__ import annotations

import functools
import operator
from typing import Any

import numpy as np
import sklearn.neighbors as neighbors
from sklearn.utils import arrayfuncs

from plaingrad.frontend.operations.interop import export
from plaingrad.frontend.values.callables import takes_staged_values
from plaingrad.ir import FLOAT, INDEX, ArrayType
from plaingrad.library.sklearn.pairwise import order_of, to_neighbours
from plaingrad.library.support.arguments import only
from plaingrad.library.support.pure_calls import modelled, pure_call
from plaingrad.library.support.replicas import Replica, sealed, substitutes, traced
from plaingrad.primitives.surrogates import held
from plaingrad.staging.errors import Unsupported
from plaingrad.staging.staged import Staged, is_object

_LOG_KERNELS = {"gaussian": lambda squares: -squares / 2, "exponential": lambda squares: -np.sqrt(squares)}


@functools.lru_cache(maxsize=1)  # So that a loop of queries builds its tree once.
def _grow(kind: str, data: bytes, width: int, leaf_size: int, p: float) -> Any:
    return getattr(neighbors, kind)(np.frombuffer(data).reshape(-1, width), leaf_size, "minkowski", p=p)


def _search(method: str, source: Any, kind: str, leaf_size: int, p: float, /, *args: Any, **options: Any) -> Any:
    """`source` is the points, or holds a tree from outside."""
    tree = source[()][0] if source.dtype == object else _grow(kind, source.tobytes(), source.shape[1], leaf_size, p)
    return getattr(tree, method)(*args, **options)


@takes_staged_values
def _ask(recipe: Any, method: str, x: Any, count: Any, /, *args: Any, **options: Any) -> Any:
    """With a `count`, the results are distances and indices."""
    shape = (x.type.shape[0],) if count is None else (x.type.shape[0], operator.index(count))
    types = [ArrayType(shape, dtype) for dtype in (FLOAT, INDEX)[: len(shape)]]
    given = [each if is_object(each) else export(each) for each in (*recipe, x, *args)]
    return tuple(pure_call(_search, types, method, *given, **{name: export(each) for name, each in options.items()}))


@traced
def _log_density(found: Staged, x: Staged, data: Staged, h: Any, kernel: str, p: float, is_exact: Any) -> Staged:
    only("kernel", kernel, *_LOG_KERNELS)
    only("a metric other than the Euclidean", float(p) != 2, False)
    logs = _LOG_KERNELS[kernel](np.sum(np.square((x[:, None] - data) / h), -1))
    total = np.sum(np.exp(logs - held(np.max(logs, 1, keepdims=True))), 1)
    return modelled(found, np.log(total) - x.shape[1] * np.log(h), is_exact)


def _rows(points: Any) -> Any:
    points = np.array(points)
    if points.ndim != 2 or points.dtype.kind == "c":
        raise Unsupported("a tree is compiled for a matrix of real points")
    if not (points.size and np.isfinite(points).all()):
        raise ValueError("The points must be finite, and there must be some.")
    return points.astype(float)


class KDTree(Replica, stands_for=neighbors.KDTree):
    sample_weight = None

    def __init__(self, X: Any, leaf_size: int = 40, metric: str = "p", sample_weight: Any = None, **rest: Any) -> None:
        if sample_weight is not None or leaf_size < 1:
            raise Unsupported("a tree is compiled for points without weights")
        self.data = _rows(X)
        self._recipe = self.data.copy(), type(self).__name__, leaf_size, order_of(metric, **rest)

    def query(self, X: Any, k: int = 1, return_distance: bool = True) -> Any:
        found, places = _ask(self._recipe, "query", x := _rows(X), k, k)
        return (to_neighbours(found, x, self.data, places, self._recipe[3]), places) if return_distance else places

    def kernel_density(self, X: Any, h: Any, kernel: str = "gaussian", return_log: bool = False, **options: Any) -> Any:
        (found,) = _ask(self._recipe, "kernel_density", x := _rows(X), None, h, kernel, return_log=True, **options)
        is_exact = (options.get("atol", 0) == 0) & (options.get("rtol", 0) <= 1e-8)
        found = _log_density(found, x, self.data, h, kernel, self._recipe[3], is_exact)
        return found if return_log else np.exp(found)

    @classmethod
    def take_apart(cls, real: Any, /) -> dict[str, Any] | None:
        data, *_, metric, weights = real.__getstate__()
        is_plain = type(metric).__name__.startswith(("Euclidean", "Manhattan", "Chebyshev")) and weights is None
        return {"data": data, "_recipe": (sealed(real), "", 0, metric.__getstate__()[0])} if is_plain else None

    def rebuild(self) -> Any:
        source, _, leaf_size, p = self._recipe
        return source[0] if source.dtype == object else self.stands_for(source, leaf_size, "minkowski", p=p)


class BallTree(KDTree, stands_for=neighbors.BallTree):
    pass


substitutes(arrayfuncs._all_with_any_reduction_axis_1)(lambda array, value: bool(np.any(np.all(array == value, 1))))
