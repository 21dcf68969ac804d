"""Frozen distributions. Compiled code holds their parameters, and makes SciPy's object only if Python needs it."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np
import scipy.stats

from plaingrad.frontend.capture.captures import adopt
from plaingrad.frontend.values.objects import RECIPES, Deferred, Recipe
from plaingrad.library.scipy.stats import multivariate
from plaingrad.library.scipy.stats.methods import parameters_of, signature_of
from plaingrad.library.support.arguments import only
from plaingrad.library.support.results import fresh
from plaingrad.staging import hooks
from plaingrad.staging.hooks import implements
from plaingrad.staging.staged import ArrayLike

# NumPy's global generator, from which a distribution draws unless the user has given it another.
_SHARED_STATE = np.random.mtrand._rand


def _make(name: str, *parameters: Any) -> Any:
    return getattr(scipy.stats, name)(*parameters)


def _take_apart(frozen: Any) -> tuple[Any, ...] | None:
    """One that has its own random state cannot be made again."""
    name = frozen.dist.name
    if name not in _NAMES or type(frozen.dist) is not type(getattr(scipy.stats, name)):
        return None
    return (name, *parameters_of(name, frozen.args, frozen.kwds)) if frozen.random_state is _SHARED_STATE else None


def _freeze(kind: type, name: str, /, *args: ArrayLike, **kwargs: ArrayLike) -> Deferred:
    return Deferred(kind, _make, tuple(map(adopt, (name, *parameters_of(name, args, kwargs)))))


def _call(method: str, parts: tuple[Any, ...], /, *args: ArrayLike, **kwargs: ArrayLike) -> object:
    name, *parameters = parts
    if method == "stats":
        args, kwargs = (), dict(zip(["moments"], args)) | kwargs
    named = dict(zip(signature_of(name).parameters, parameters))
    return hooks.stage(getattr(getattr(scipy.stats, name), method), *args, **kwargs, **named)


_METHODS = "cdf entropy interval isf logcdf logpdf logpmf logsf mean median moment pdf pmf ppf sf stats std support var"
FROZEN = {scipy.stats.rv_continuous: type(scipy.stats.norm()), scipy.stats.rv_discrete: type(scipy.stats.poisson(1))}
# Those that are made of a name and numbers alone. A few others have a class or a way of freezing of their own.
_NAMES = {
    name: frozen
    for name, distribution in vars(scipy.stats).items()
    for base, frozen in FROZEN.items()
    if isinstance(distribution, base) and type(distribution).__call__ is base.__call__ and distribution.name == name
}
for _frozen in FROZEN.values():
    RECIPES[_frozen] = Recipe(_make, _take_apart)
    for _method in filter(functools.partial(hasattr, _frozen), _METHODS.split()):
        implements(getattr(_frozen, _method))(functools.partial(_call, _method))
for _name, _frozen in _NAMES.items():
    _original = getattr(scipy.stats, _name)
    implements(_original, _original.freeze)(functools.partial(_freeze, _frozen, _name))

Normal: Any = type(scipy.stats.multivariate_normal())


@implements(scipy.stats.multivariate_normal)
def _freeze_normal(mean: ArrayLike | None = None, cov: ArrayLike = 1, allow_singular: bool = False) -> Deferred:
    only("allow_singular", allow_singular, False)
    mean, cov = multivariate.normal_parameters(mean, cov)
    multivariate.covariance_factor(cov)
    return Deferred(Normal, scipy.stats.multivariate_normal, (fresh(mean), fresh(cov)))


def _take_normal_apart(frozen: Any) -> tuple[Any, ...] | None:
    is_plain = frozen.random_state is _SHARED_STATE and not frozen.allow_singular
    return (frozen.mean, np.asarray(frozen.cov)) if is_plain else None


RECIPES[Normal] = Recipe(scipy.stats.multivariate_normal, _take_normal_apart)
implements(Normal.logpdf)(lambda parts, x: multivariate.normal_logpdf(x, *parts))
implements(Normal.entropy)(lambda parts: hooks.stage(scipy.stats.multivariate_normal.entropy, *parts))
implements(Normal.pdf)(lambda parts, x: multivariate.normal_pdf(x, *parts))
