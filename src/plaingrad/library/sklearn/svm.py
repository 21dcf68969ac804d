"""The Cython routines under support vector machines."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.svm import _libsvm

from plaingrad.ir import FLOAT, ArrayType
from plaingrad.library.support.arguments import only
from plaingrad.library.support.axes import positions
from plaingrad.library.support.pure_calls import pure_call
from plaingrad.staging.hooks import implements
from plaingrad.staging.staged import Staged

REGRESSIONS = 3, 4  # Values of `svm_type`.


@implements(_libsvm.decision_function)
def decision_function(
    X: Staged, support: Staged, SV: Staged, nSV: Staged, coef: Staged, intercept: Staged, /, *_: Any, **options: Any
) -> Staged:
    """A column for each pair of classes. The vectors of a class have a row of coefficients for each other class."""
    kernels: dict[str, Callable[[], Staged]] = {
        "linear": lambda: X @ SV.T,
        "poly": lambda: (options["gamma"] * (X @ SV.T) + options["coef0"]) ** options["degree"],
        "rbf": lambda: np.exp(-options["gamma"] * np.sum(np.square(X[:, None] - SV), -1)),
        "sigmoid": lambda: np.tanh(options["gamma"] * (X @ SV.T) + options["coef0"]),
        "precomputed": lambda: X[:, support],
    }
    only("kernel", options.get("kernel"), *kernels)
    if (count := int(coef.shape[0]) + 1) > 2:
        owners = np.searchsorted(np.cumsum(nSV), positions(coef.shape[1]), "right")
        pairs = itertools.combinations(range(count), 2)
        coef = np.stack([coef[j - 1] * (owners == i) + coef[i] * (owners == j) for i, j in pairs])
    return kernels[options["kernel"]]() @ coef.T + intercept


@implements(_libsvm.predict)
def predict(X: Staged, /, *model: Any, svm_type: int, **options: Any) -> Staged:
    if svm_type in REGRESSIONS:
        return decision_function(X, *model, **options)[:, 0].copy()
    return pure_call(_libsvm.predict, [ArrayType(X.type.shape[:1], FLOAT)], X, *model, svm_type=svm_type, **options)[0]
