"""Draws of vectors: multinomial, multivariate normal and Dirichlet."""

from __future__ import annotations

from typing import Any

import numpy as np

from plaingrad.frontend.values.objects import PyObject
from plaingrad.ir import FLOAT, INDEX
from plaingrad.library.numpy.random.distributions import may_move, sample
from plaingrad.library.numpy.random.generators import Generator, RandomState, draw, read_size, sampler
from plaingrad.library.support.arguments import ShapeLike, only, read_int
from plaingrad.library.support.callbacks import CustomFunction, Parameters
from plaingrad.library.support.operands import as_real, strong
from plaingrad.library.support.results import with_shape
from plaingrad.primitives.control import cond, conform
from plaingrad.primitives.shapes import or_zeros
from plaingrad.primitives.special.quantiles import Reparameterised
from plaingrad.primitives.surrogates import held, surrogate
from plaingrad.staging.errors import Unsupported
from plaingrad.staging.staged import ArrayLike, Operand, Staged, Tangents

_TIE = 1e-12  # The gap between two eigenvalues that count as one, as a share of the largest.


def _vector(x: ArrayLike) -> Staged:
    if (x := as_real(x)).ndim != 1:
        raise Unsupported("a draw of vectors is compiled for one vector of parameters")
    return x


@sampler("multinomial")
def multinomial(generator: PyObject, n: ArrayLike, pvals: ArrayLike, size: ShapeLike | None = None) -> Staged:
    if (n := strong(n)).ndim or n.dtype.kind not in "iu":
        raise Unsupported("multinomial is compiled for one int of trials")
    shape = [*read_size(size), *_vector(pvals).shape]
    return draw(generator, "multinomial", INDEX, shape, {"n": read_int(n), "pvals": strong(pvals)}, event_rank=1)


@sampler("dirichlet")
def dirichlet(generator: PyObject, alpha: ArrayLike, size: ShapeLike | None = None) -> Staged:
    """By stick breaking, each part's share of what is left has a beta distribution, and so a derivative."""
    alpha = _vector(alpha)
    moves, shape = may_move(alpha), [*read_size(size), *alpha.shape]
    x = draw(generator, "dirichlet", FLOAT, shape, {"alpha": held(alpha) if moves else alpha}, event_rank=1)
    if not moves:
        return x
    left, later = (np.cumsum(parts[..., ::-1], axis=-1)[..., ::-1] for parts in (held(x), alpha))
    shares = Reparameterised("beta")(held(x)[..., :-1] / left[..., :-1], alpha[:-1], later[1:])
    one = np.ones_like(x[..., :1])
    sticks = np.cumprod(np.concatenate([one, 1 - shares], axis=-1), axis=-1)
    return surrogate(x, sticks * np.concatenate([shares, one], axis=-1))


@sampler("multivariate_normal", [Generator])
def multivariate_normal(
    generator: PyObject,
    mean: ArrayLike,
    cov: ArrayLike,
    size: ShapeLike | None = None,
    check_valid: str = "warn",
    tol: float = 1e-8,
    *,
    method: str = "svd",
) -> Staged:
    only("method", method, "svd", "eigh", "cholesky")
    only("check_valid", check_valid, "warn", "raise", "ignore")
    mean, shape = _vector(mean), read_size(size)
    cov = with_shape(as_real(cov), mean.shape * 2, ValueError, "cov must be a square matrix of the length of mean")
    options: dict[str, Any] = {"check_valid": check_valid} | ({} if method == "svd" else {"method": method})

    def by_numpy(shape: list[Any], mean: Staged, cov: Staged) -> Staged:
        parameters: dict[str, Operand] = {"mean": mean, "cov": cov, "tol": tol}
        return draw(generator, "multivariate_normal", FLOAT, [*shape, *mean.shape], parameters, None, 1, options)

    if not may_move(mean, cov):
        return by_numpy(shape, mean, cov)
    factor = np.linalg.cholesky(cov) if method == "cholesky" else _spectral_factor(generator, cov, method)

    def judge() -> list[Staged]:
        by_numpy([0], held(mean), held(cov))  # It draws nothing, and warns or raises as NumPy does.
        return []

    cond(np.all(abs(held(factor @ factor.T - cov)) <= 1e-12 * abs(held(cov)) + tol / 2), list, judge)
    return mean + sample(generator, [*shape, *mean.shape], "standard_normal") @ factor.T


def _spectral_factor(generator: PyObject, cov: Staged, method: str) -> Staged:
    """At a repeated eigenvalue the eigenvectors have no derivative, so the factor gets one from its equation."""
    fixed = _factor(generator, held(cov), method)
    values = np.sum(fixed * fixed, axis=0)
    is_repeated = np.sum(_are_tied(values)) > values.shape[0]
    is_definite = np.all(values > _TIE * np.max(values, initial=0.0))
    paths = lambda: _tied_factor(fixed, cov), lambda: [conform(_factor(generator, cov, method), fixed.type)]
    return cond(is_repeated & is_definite, *paths)[0]


def _are_tied(values: Staged) -> Staged:
    values = held(values)
    return abs(values - values[:, None]) <= _TIE * np.max(values, initial=0.0)


def _tied_factor_jvp(primals: Parameters, tangents: Tangents) -> tuple[Parameters, Tangents]:
    """F Fᵀ = C gives dF = F X, where X + Xᵀ = F⁻¹ dC F⁻ᵀ.

    Between distinct eigenvalues, X is such that the columns of F stay orthogonal. Between tied ones it is symmetric.
    """
    (factor,), change = _tied_factor(*primals), or_zeros(tangents[1], primals[1])
    values, inverse = np.sum(factor * factor, axis=0), np.linalg.inv(factor)
    are_tied = _are_tied(values)
    shares = np.where(are_tied, 0.5, values / np.where(are_tied, 1.0, values - values[:, None]))
    return (factor,), [factor @ (inverse @ (0.5 * (change + change.T)) @ inverse.T * shares)]


def _tied_factor(factor: Staged, cov: Staged) -> Parameters:
    return CustomFunction(lambda factor, cov: [factor], _tied_factor_jvp)(factor, cov)


def _factor(generator: PyObject, cov: Staged, method: str) -> Staged:
    if method == "eigh":
        values, vectors = np.linalg.eigh(cov)
        return vectors * np.sqrt(abs(values))
    left, values, right = np.linalg.svd(cov)
    return (left if generator.kind is Generator else right.T) * np.sqrt(values)


@sampler("multivariate_normal", [RandomState])
def _legacy_normal(
    generator: PyObject,
    mean: ArrayLike,
    cov: ArrayLike,
    size: ShapeLike | None = None,
    check_valid: str = "warn",
    tol: float = 1e-8,
) -> Staged:
    return multivariate_normal(generator, mean, cov, size, check_valid, tol)
