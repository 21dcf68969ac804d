"""The Cython routines under `gaussian_kde`."""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy.linalg
import scipy.special
from scipy.stats import _stats

from plaingrad.library.support.operands import NDArray
from plaingrad.library.support.replicas import substitutes


def _log_kernels(points: NDArray, xi: NDArray, cho_cov: NDArray) -> Any:
    """The logarithm of each point's normal density, along the second axis, at each of `xi`."""
    centres = scipy.linalg.solve_triangular(cho_cov, points.T, lower=True).T
    places = scipy.linalg.solve_triangular(cho_cov, xi.T, lower=True).T
    squares = np.sum(np.square(places[:, None] - centres), -1)
    return -squares / 2 - np.sum(np.log(np.diagonal(cho_cov))) - points.shape[1] / 2 * np.log(2 * np.pi)


@substitutes(_stats.gaussian_kernel_estimate["double"])
def estimate(points: NDArray, values: NDArray, xi: NDArray, cho_cov: NDArray, dtype: Any) -> Any:
    return np.exp(_log_kernels(points, xi, cho_cov)) @ values


@substitutes(_stats.gaussian_kernel_estimate_log["double"])
def log_estimate(points: NDArray, values: NDArray, xi: NDArray, cho_cov: NDArray, dtype: Any) -> Any:
    return scipy.special.logsumexp(_log_kernels(points, xi, cho_cov)[:, :, None], 1, values)
