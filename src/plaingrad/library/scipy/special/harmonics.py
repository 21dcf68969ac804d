"""Legendre functions and spherical harmonics, which SciPy wraps in objects that choose a ufunc by their keywords."""

from __future__ import annotations

import math
import operator
from functools import partial
from typing import Any

import numpy as np
import scipy.special as S

from plaingrad.library.scipy.special.routines import ENTRIES, ESTIMATED, Entry, Guarded, Partial, Routine
from plaingrad.library.support.arguments import only
from plaingrad.library.support.operands import strong
from plaingrad.library.support.results import fresh
from plaingrad.primitives.elementwise import where
from plaingrad.primitives.promotion import convert
from plaingrad.primitives.surrogates import held
from plaingrad.staging.errors import Unsupported
from plaingrad.staging.hooks import implements
from plaingrad.staging.staged import ArrayLike, Staged

HIGHEST = 2  # Of the derivatives that SciPy computes.


def _legendre_slope(k: int, n: Staged, z: Staged) -> Any:
    degree = where(n < 0, -n - 1, n)
    return math.prod(range(1, 2 * k + 2, 2)) * S.eval_gegenbauer(degree - k - 1, k + 1.5, z)


def _spherical_slope(k: int, n: Staged, m: Staged, theta: Staged) -> Staged:
    """By the ladder operators. SciPy takes the sine of the angle to be positive."""

    def rung(step: int) -> Staged:
        weight = np.sqrt(np.maximum((n - step * m) * (n + step * m + 1), 0) * 1.0)
        return weight * Routine(f"sph_legendre_p[{k}]")(n, m + step, theta)

    return where(np.sin(held(theta)) < 0, -0.5, 0.5) * (rung(1) - rung(-1))


def _associated_slope(k: int, norm: bool, *operands: Staged) -> Staged:
    return Routine(f"assoc_legendre_p[{k + 1}, {norm}]")(*operands)


def _associated(k: int, norm: bool, n: Any, m: Any, z: Any, cut: Any) -> Any:
    return S.assoc_legendre_p(n, m, z, branch_cut=cut, norm=norm, diff_n=k)[k]


for _k in range(HIGHEST + 1):
    ENTRIES[f"legendre_p[{_k}]"] = Entry(
        lambda *xs, k=_k: S.legendre_p(*xs, diff_n=k)[k], (None, partial(_legendre_slope, _k))
    )
    ENTRIES[f"sph_legendre_p[{_k}]"] = Entry(
        lambda *xs, k=_k: S.sph_legendre_p(*xs, diff_n=k)[k], (None, None, partial(_spherical_slope, _k))
    )
    for _norm in False, True:
        _slope: Partial = Guarded(partial(_associated_slope, _k, _norm)) if _k < HIGHEST else ESTIMATED
        ENTRIES[f"assoc_legendre_p[{_k}, {_norm}]"] = Entry(partial(_associated, _k, _norm), (None, None, _slope, None))


def _derivatives(entry: str, diff_n: int, *operands: ArrayLike) -> list[Staged]:
    """The function and its derivatives. `entry` has a place for their order."""
    only("diff_n", diff_n, *range(HIGHEST + 1))
    return [Routine(entry.format(k))(*map(strong, operands)) for k in range(diff_n + 1)]


@implements(S.legendre_p)
def legendre_p(n: ArrayLike, z: ArrayLike, /, *, diff_n: int = 0) -> Staged:
    return np.stack(_derivatives("legendre_p[{}]", diff_n, n, z))


@implements(S.sph_legendre_p)
def sph_legendre_p(n: ArrayLike, m: ArrayLike, theta: ArrayLike, /, *, diff_n: int = 0) -> Staged:
    return np.stack(_derivatives("sph_legendre_p[{}]", diff_n, n, m, theta))


@implements(S.assoc_legendre_p)
def assoc_legendre_p(
    n: ArrayLike, m: ArrayLike, z: ArrayLike, /, *, branch_cut: ArrayLike = 2, norm: bool = False, diff_n: int = 0
) -> Staged:
    return np.stack(_derivatives(f"assoc_legendre_p[{{}}, {bool(norm)}]", diff_n, n, m, z, branch_cut))


@implements(S.sph_harm_y)
def sph_harm_y(n: ArrayLike, m: ArrayLike, theta: ArrayLike, phi: ArrayLike, /, *, diff_n: int = 0) -> Any:
    n, m, theta, phi = map(strong, (n, m, theta, phi))
    dtype = S.sph_harm_y(*(np.empty(0, x.dtype) for x in (n, m, theta, phi))).dtype
    polar = _derivatives("sph_legendre_p[{}]", diff_n, n, m, convert(theta, np.finfo(dtype).dtype))

    def part(in_theta: int, in_phi: int) -> Staged:
        return convert(polar[in_theta] * math.prod([1j * m] * in_phi, start=np.exp(1j * (m * phi))), dtype)

    def gradient(in_theta: int, in_phi: int) -> Staged:
        return np.stack([part(in_theta + 1, in_phi), part(in_theta, in_phi + 1)], -1)

    value = fresh(part(0, 0)) if polar[0].ndim or phi.ndim else np.asarray(part(0, 0))
    if diff_n < HIGHEST:
        return (value, gradient(0, 0)) if diff_n else value
    return value, gradient(0, 0), np.stack([gradient(1, 0), gradient(0, 1)], -2)


def _of_all(function: Any, count: int, *args: Any, **keywords: Any) -> Any:
    """The table of a function up to the degree, and the order, that its first `count` arguments give."""
    limits, points = [*map(operator.index, args[:count])], args[count:]
    if min(limits) < 0:
        raise Unsupported("a negative degree or order is not compiled")
    ranges = [np.arange(limits[0] + 1), *(np.r_[: m + 1, -m:0] for m in limits[1:])]
    rank = max(strong(x).ndim for x in (*points, keywords.get("branch_cut", 0)))
    return function(*(x.reshape(x.shape + (1,) * rank) for x in np.ix_(*ranges)), *points, **keywords)


for _function, _count in (legendre_p, 1), (sph_legendre_p, 2), (assoc_legendre_p, 2), (sph_harm_y, 2):
    implements(getattr(S, f"{_function.__name__}_all"))(partial(_of_all, _function, _count))
