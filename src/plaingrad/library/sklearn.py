"""What scikit-learn does that cannot be staged from its source: parts of validators, and routines in Cython."""

from __future__ import annotations

import numpy as np
from sklearn.externals.array_api_compat.numpy import linalg as array_api
from sklearn.metrics import pairwise
from sklearn.utils import _unique

from plaingrad.frontend.values.objects import SUBSTITUTES, Value
from plaingrad.library.support.operands import NDArray
from plaingrad.library.support.replicas import substitutes
from plaingrad.staging.errors import Unsupported


def _without_note(labels: Value) -> Value:
    """The original notes the distinct labels in the array's dtype, only so that later checks need not find them."""
    return labels


SUBSTITUTES[_unique._attach_unique] = _without_note
SUBSTITUTES[array_api.solve] = np.linalg.solve  # Its source calls the gufuncs.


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
