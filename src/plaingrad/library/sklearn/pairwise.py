"""Parts of scikit-learn's validators, and the Cython routines under its pairwise metrics."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np
from sklearn.externals.array_api_compat.numpy import linalg as array_api
from sklearn.metrics import pairwise
from sklearn.metrics._pairwise_distances_reduction import ArgKmin
from sklearn.utils import _unique, multiclass

from plaingrad.frontend.values.objects import SUBSTITUTES, Value
from plaingrad.ir import FLOAT, INDEX, ArrayType
from plaingrad.library.support.operands import NDArray
from plaingrad.library.support.pure_calls import modelled, pure_call
from plaingrad.library.support.replicas import substitutes, traced
from plaingrad.staging.errors import Unsupported
from plaingrad.staging.staged import Staged


def _without_note(labels: Value) -> Value:
    """The original notes the distinct labels in the array's dtype, only so that later checks need not find them."""
    return labels


SUBSTITUTES[_unique._attach_unique] = _without_note
SUBSTITUTES[array_api.solve] = np.linalg.solve  # Its source calls the gufuncs.


@substitutes(multiclass.unique_labels)
def _unique_labels(*ys: Any, ys_types: Any = None) -> Any:
    """The original gathers them in a set, which keeps the first of equal numbers with its dtype."""
    for kind in ys_types or [multiclass.type_of_target(y) for y in ys]:
        if kind not in ("binary", "multiclass"):
            raise Unsupported("unique_labels is compiled for one class in each sample")
    labels = np.unique(np.concatenate([np.ravel(y) for y in ys]))
    if labels.dtype != np.asarray(ys[0]).dtype:
        raise Unsupported("unique_labels is compiled for labels of the first array's dtype")
    return labels


@substitutes(pairwise._chi2_kernel_fast)
def _chi_squared(x: NDArray, y: NDArray, result: NDArray) -> None:
    total = x[:, None] + y
    result[...] = -np.sum(np.square(x[:, None] - y) / (total + (total == 0)), -1)


@substitutes(pairwise.haversine_distances)
def _haversine(X: NDArray, Y: NDArray | None = None) -> NDArray:
    x, y = np.asarray(X, float), np.asarray(X if Y is None else Y, float)
    if x.shape[1:] != (2,) or y.shape[1:] != (2,):
        raise Unsupported("haversine_distances is compiled for rows of a latitude and a longitude")
    sines = np.square(np.sin((x[:, None] - y) / 2))
    found: NDArray = 2 * np.arcsin(np.sqrt(sines[..., 0] + np.cos(x[:, :1]) * np.cos(y[:, 0]) * sines[..., 1]))
    return found


@traced
def order_of(metric: str, p: Any = 2, w: None = None) -> float:
    """That of the norm which gives the metric."""
    orders = {"euclidean": 2, "l2": 2, "manhattan": 1, "l1": 1, "chebyshev": np.inf, "minkowski": p, "p": p}
    if metric not in orders or w is not None or not float(orders[metric]) >= 1:
        raise Unsupported(f"neighbours by the metric {metric} are not compiled")
    return float(orders[metric])


@traced
def to_neighbours(found: Staged, x: Staged, data: Staged, places: Staged, p: float) -> Staged:
    return modelled(found, np.linalg.norm(x[:, None] - data[places], float(p), -1))


def _nearest(x: NDArray, y: NDArray, k: int, metric: str, p: float) -> Any:
    return ArgKmin.compute(x, y, k, metric, None, {"p": p} if metric in ("minkowski", "p") else {}, None, True)


@traced
def _by_brute_force(x: Staged, y: Staged, k: int, metric: str, p: float) -> tuple[Staged, ...]:
    types = [ArrayType((x.type.shape[0], operator.index(k)), dtype) for dtype in (FLOAT, INDEX)]
    return tuple(pure_call(_nearest, types, x, y, k, metric, p))


@substitutes(ArgKmin.compute.__func__)
def _k_nearest(
    cls: type, X: Any, Y: Any, k: int, metric: str, metric_kwargs: Any, strategy: Any, return_distance: bool
) -> Any:
    found, places = _by_brute_force(X, Y, k, metric, p := order_of(metric, **metric_kwargs or {}))
    return (to_neighbours(found, X, Y, places, p), places) if return_distance else places
