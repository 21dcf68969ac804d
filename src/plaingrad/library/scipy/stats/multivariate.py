"""The distributions of vectors."""

from __future__ import annotations

import operator

import numpy as np
import scipy.stats
from numpy.linalg import LinAlgError

from plaingrad.ir import FLOAT
from plaingrad.library.numpy.linalg.operands import require_finite, solution
from plaingrad.library.scipy.special.logarithms import xlogy
from plaingrad.library.scipy.stats.methods import double
from plaingrad.library.support.arguments import only
from plaingrad.library.support.operands import with_elements
from plaingrad.library.support.results import agreed_size, fresh
from plaingrad.primitives.checks import require
from plaingrad.primitives.control import cond
from plaingrad.primitives.elementwise import where
from plaingrad.primitives.linalg.matrices import diagonal, identity_like
from plaingrad.primitives.linalg.spectra import eigvalsh
from plaingrad.primitives.linalg.triangular import cholesky, solve_lower
from plaingrad.primitives.shapes import element_count, reshape, zeros
from plaingrad.primitives.special.gammas import LOG_ROOT_TAU, gammaln
from plaingrad.primitives.special.logarithms import power
from plaingrad.primitives.surrogates import held, surrogate
from plaingrad.staging.errors import Unsupported
from plaingrad.staging.hooks import implements
from plaingrad.staging.staged import ArrayLike, Staged

# SciPy takes a covariance for singular if an eigenvalue is no more than this share of the largest.
SINGULAR_RATIO = 1e6 * np.finfo(FLOAT).eps


def normal_parameters(mean: ArrayLike | None, cov: ArrayLike | None) -> tuple[Staged, Staged]:
    """The mean as a vector, and the covariance as a matrix of its size."""
    cov = double(1.0 if cov is None else cov)
    if cov.ndim > 2:
        raise ValueError(f"Array 'cov' must be at most two-dimensional, but cov.ndim = {cov.ndim}")
    mean = zeros(cov.shape[:1] if cov.ndim == 2 else [1], FLOAT) if mean is None else double(mean)
    if mean.ndim > 1 and mean.type.size != 1:
        raise ValueError("Array 'mean' must be a vector")
    size = element_count(mean.shape)
    mean = reshape(mean, [size])
    message = "Dimension mismatch: 'cov' has a side of {}, and 'mean' the length {}"
    for side in cov.shape:
        agreed_size(side, size, ValueError, message, side, size)
    if cov.ndim == 2:
        return mean, reshape(cov, (size, size))
    return mean, np.diag(np.zeros_like(mean) + cov)


def _require_definite(cov: Staged, whitening: Staged) -> None:
    """Raise as SciPy does. The eigenvalues that it judges by are needed only if a bound on their ratio fails."""

    def judge() -> list[Staged]:
        values = eigvalsh(cov)
        least, threshold = np.min(values), SINGULAR_RATIO * np.max(abs(values))
        require(least >= -threshold, ValueError, "The input matrix must be symmetric positive semidefinite.")
        message = "When `allow_singular is False`, the input matrix must be symmetric positive definite."
        require(least > threshold, LinAlgError, message)
        return []

    bound = np.sum(diagonal(cov)) * np.sum(whitening * whitening)
    cond((bound > 0) & (bound * SINGULAR_RATIO < 1), list, judge)


def covariance_factor(cov: Staged) -> Staged:
    """The Cholesky factor of a covariance that SciPy accepts."""
    require_finite(cov)
    factor = cholesky(cov)
    _require_definite(held(cov), solve_lower(held(factor), identity_like(factor)))
    return factor


@implements(scipy.stats.multivariate_normal.logpdf)
def normal_logpdf(
    x: ArrayLike, mean: ArrayLike | None = None, cov: ArrayLike = 1, allow_singular: bool = False
) -> Staged:
    only("allow_singular", allow_singular, False)
    mean, cov = normal_parameters(mean, cov)
    factor, x = covariance_factor(cov), double(x)
    if x.ndim < 2:
        # A vector is one point, unless the points are numbers.
        x = np.atleast_1d(x)
        x = x[:, None] if mean.shape[0] == 1 else x[None, :]
    white = solution(solve_lower, [factor], (x - mean)[..., None])[..., 0]
    value = -0.5 * np.sum(white * white, -1) - np.sum(np.log(diagonal(factor))) - mean.shape[0] * LOG_ROOT_TAU
    return fresh(np.squeeze(value))


@implements(scipy.stats.multivariate_normal.pdf)
def normal_pdf(x: ArrayLike, mean: ArrayLike | None = None, cov: ArrayLike = 1, allow_singular: bool = False) -> Staged:
    return np.exp(normal_logpdf(x, mean, cov, allow_singular))


def _dirichlet_parts(x: ArrayLike, alpha: ArrayLike) -> tuple[Staged, Staged, Staged]:
    """The points, the powers of their parts, and the logarithm of the normalising factor."""
    x, alpha = double(with_elements(x)), double(with_elements(alpha))
    if x.ndim > 2 or alpha.ndim != 1 or operator.index(x.shape[0]) != operator.index(alpha.shape[0]):
        raise Unsupported("dirichlet is compiled for a vector of parameters, and points that have as many parts")
    require(~(np.min(alpha) <= 0), ValueError, "All parameters must be greater than 0")
    powers = reshape(alpha - 1, (*alpha.shape, *[1] * (x.ndim - 1)))
    outside = (np.min(x) < 0) | (np.max(x) > 1) | np.any((x == 0) & (powers < 0)) | np.any(abs(x.sum(0) - 1) > 1e-9)
    require(~outside, ValueError, "The input vector 'x' must lie within the normal simplex.")
    return x, powers, gammaln(alpha.sum()) - gammaln(alpha).sum()


@implements(scipy.stats.dirichlet.logpdf)
def dirichlet_logpdf(x: ArrayLike, alpha: ArrayLike) -> Staged:
    x, powers, log_factor = _dirichlet_parts(x, alpha)
    return fresh(np.squeeze(np.sum(xlogy(powers, x), 0) + log_factor))


@implements(scipy.stats.dirichlet.pdf)
def dirichlet_pdf(x: ArrayLike, alpha: ArrayLike) -> Staged:
    value = np.exp(dirichlet_logpdf(x, alpha))
    # As in the beta density, a part near 0 enters as a power.
    x, powers, log_factor = _dirichlet_parts(x, alpha)
    size = held(np.sum(powers + 1) + 1)
    is_near = held(x) * size < 1
    rest = np.exp(np.sum(powers * np.log(where(is_near, 1 / size, x)), 0) + log_factor)
    return fresh(surrogate(value, np.squeeze(np.prod(power(where(is_near, x * size, 1), powers), 0) * rest)))
