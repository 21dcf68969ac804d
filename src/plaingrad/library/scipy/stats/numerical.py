"""The distributions that SciPy has only by numerical methods. Every value is SciPy's own."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import special, stats
from scipy.stats import _ksstats, _levy_stable, _stats_pythran

from plaingrad.library.scipy.special.routines import ESTIMATED, declare_function, slope
from plaingrad.library.scipy.stats.methods import double
from plaingrad.library.support.implicit import implicit, solve_elementwise
from plaingrad.library.support.operands import NDArray, strong
from plaingrad.library.support.pure_calls import agrees, modelled, pure_call
from plaingrad.library.support.replicas import substitutes, traced
from plaingrad.library.support.results import fresh_array, weak
from plaingrad.primitives.elementwise import scale, where
from plaingrad.primitives.surrogates import finite, held
from plaingrad.staging.errors import Unsupported
from plaingrad.staging.hooks import implements
from plaingrad.staging.staged import ArrayLike, Staged

_held = traced(held)
_kolmogorov = declare_function("_kolmogn", _ksstats.kolmogn, None, ESTIMATED, None)


@implements(_ksstats.kolmogn)
def kolmogorov(n: ArrayLike, x: ArrayLike, cdf: ArrayLike = True) -> Staged:
    return fresh_array(_kolmogorov(strong(n), double(x), strong(cdf)))


@implements(_ksstats.kolmognp)
def kolmogorov_density(n: ArrayLike, x: ArrayLike) -> Staged:
    """The model is the slope of the nearer tail, which has more digits."""
    n, x = np.broadcast_arrays(strong(n), double(x))
    is_lower = n * held(x) ** 2 < 0.7
    model = where(is_lower, 1, -1) * slope(_kolmogorov, 1, n, x, is_lower)
    return fresh_array(modelled(pure_call(_ksstats.kolmognp, [x.type], n, x)[0], model))


@implements(_ksstats.kolmogni)
def kolmogorov_quantile(n: ArrayLike, q: ArrayLike, cdf: ArrayLike = True) -> Staged:
    n, q, cdf = np.broadcast_arrays(strong(n), double(q), strong(cdf))
    (x,) = pure_call(_ksstats.kolmogni, [q.type], n, q, cdf)
    x = implicit(lambda p, x: _kolmogorov(p[0], x, p[1]) - p[2], [n, cdf, q], x, True, solve_elementwise)
    return fresh_array(x)


def _declare_stable(original: Callable[..., float]) -> None:
    names = "quad_eps", "piecewise_x_tol_near_zeta", "piecewise_alpha_tol_near_one"

    def sample(x: float, alpha: float, beta: float, centre: float, *tolerances: float) -> float:
        alpha = centre if abs(centre - 1) < tolerances[2] else alpha
        try:
            is_valid = 0 < alpha <= 2 and abs(beta) <= 1
            return original(x, alpha, beta, **dict(zip(names, tolerances))) if is_valid else np.nan
        except ValueError:  # It has failed to bracket the peak of its integrand.
            return np.nan

    estimate = declare_function(original.__name__, np.vectorize(sample, [float]), *[ESTIMATED] * 3, *[None] * 4)

    def call(x: Staged, alpha: Staged, beta: Staged, **options: Any) -> Staged:
        """SciPy rounds an alpha near 1, where the density may jump, so it has no derivative there."""
        point = list(map(double, (x, alpha, beta)))
        (value,) = pure_call(original, [point[0].type], *point, **options)
        unknown = scale(point[1], where(abs(held(point[1]) - 1) < options[names[2]], np.nan, 0.0))
        return modelled(value, unknown + estimate(*point, held(point[1]), *(double(options[name]) for name in names)))

    substitutes(original)(traced(call))


def _unless_at_jump(name: str, self: Any, x: Any, *args: Any, **kwargs: Any) -> Any:
    """The original shifts `loc` at an alpha of 1, by a test that would ask for a limit across the jump there."""
    alpha = np.asarray(self._parse_args(*args, **kwargs)[0][0], float)
    if self._parameterization() == "S1" and np.any(_held(alpha) == 1):
        raise Unsupported("levy_stable is given an alpha of 1")
    return getattr(stats.rv_continuous, name)(self, x, *args, **kwargs)


for _name in "pdf", "cdf":
    _declare_stable(getattr(_levy_stable, f"_{_name}_single_value_piecewise_Z0"))
    _declare_stable(getattr(_levy_stable, f"_{_name}_single_value_piecewise_Z1"))
substitutes(type(stats.levy_stable).pdf)(lambda *args, **kwargs: _unless_at_jump("pdf", *args, **kwargs))
substitutes(type(stats.levy_stable).cdf)(lambda *args, **kwargs: _unless_at_jump("cdf", *args, **kwargs))

_NORMAL_NODES, _SCALE_NODES = np.arange(-9, 9, 1 / 8), np.arange(-5, 3.5, 1 / 32)[:, None]
NORMAL_FROM = 100_000  # The degrees of freedom from which SciPy takes the standard deviation as known.


def _real_range(method: str, q: float, k: float, df: float) -> Any:
    return getattr(stats.studentized_range, method)(q, k, df)


@traced
def _studentized_range(method: str, q: Staged, k: Staged, df: Staged) -> Staged:
    """The trapezoidal rule, over the least of k normal variates and over the logarithm of their estimated scale."""
    q, k, df, z = double(q), double(k), double(df), _NORMAL_NODES
    logs = where(held(df) < NORMAL_FROM, np.sinh(_SCALE_NODES) / np.sqrt(2 * held(df)), 0)
    weights = np.exp(df * (logs - np.expm1(2 * logs) / 2)) * np.cosh(_SCALE_NODES)
    top, bottom = z + q * np.exp(logs), k * _bell(z) * (z[1] - z[0])
    between = special.ndtr(top) - special.ndtr(z)
    between = where(held(between) > 0, between, 1e-30)
    terms = between ** (k - 1) if method == "_cdf" else (k - 1) * between ** (k - 2) * np.exp(logs) * _bell(top)
    model = np.sum(weights * bottom * terms) / np.sum(weights)
    (value,) = pure_call(_real_range, [q.type], method, q, k, df)
    return modelled(value, model, agrees(value, model) & np.isfinite(value))


def _each_range(method: str, *point: NDArray) -> Any:
    return np.vectorize(functools.partial(_studentized_range, method), [float])(*point)[()]


substitutes(type(stats.studentized_range)._pdf)(lambda self, *point: _each_range("_pdf", *point))
substitutes(type(stats.studentized_range)._cdf)(lambda self, *point: _each_range("_cdf", *point))


def _bell(x: Any) -> Any:
    return np.exp(-x * x / 2) / np.sqrt(2 * np.pi)


def _along_edge(h: Staged, k: Staged, r: Staged) -> Any:
    return -_bell(finite(h)) * special.ndtr((r * finite(h) - finite(k)) / np.sqrt(1 - r * r))


def _at_corner(h: Staged, k: Staged, r: Staged) -> Any:
    return _bell(finite(h)) * _bell((r * finite(h) - finite(k)) / np.sqrt(1 - r * r)) / np.sqrt(1 - r * r)


_PARTIALS = _along_edge, lambda h, k, r: _along_edge(k, h, r), _at_corner
_quadrant = declare_function("_bvnu", np.vectorize(_stats_pythran._bvnu, [float]), *_PARTIALS)


@implements(_stats_pythran._bvnu)
def quadrant(h: ArrayLike, k: ArrayLike, r: ArrayLike, /) -> Staged:
    """The chance that two standard normal variates with the correlation r exceed h and k."""
    return weak(_quadrant(double(h), double(k), double(r)))
