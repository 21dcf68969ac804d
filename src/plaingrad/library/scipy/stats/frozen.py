"""Frozen distributions. Compiled code holds their parameters, and makes SciPy's object only if Python needs it."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np
import scipy.stats

from plaingrad.frontend.capture.captures import adopt
from plaingrad.frontend.values.objects import RECIPES, Deferred, Recipe
from plaingrad.library.scipy.stats import multivariate
from plaingrad.library.scipy.stats.methods import FAMILIES, Continuous, Discrete, Shifted, parameters_of
from plaingrad.library.support.arguments import only
from plaingrad.library.support.results import fresh
from plaingrad.staging import hooks
from plaingrad.staging.errors import Unsupported
from plaingrad.staging.hooks import implements
from plaingrad.staging.staged import ArrayLike

# NumPy's global generator, from which a distribution draws unless the user has given it another.
_SHARED_STATE = np.random.mtrand._rand


def _make(name: str, *parameters: Any) -> Any:
    return getattr(scipy.stats, name)(*parameters)


def _take_apart(frozen: Any) -> tuple[Any, ...] | None:
    """One that has its own random state cannot be made again."""
    name = frozen.dist.name
    if name not in FAMILIES or type(frozen.dist) is not type(getattr(scipy.stats, name)):
        return None
    return (name, *parameters_of(name, frozen.args, frozen.kwds)) if frozen.random_state is _SHARED_STATE else None


def _freeze(kind: type, name: str, /, *args: ArrayLike, **kwargs: ArrayLike) -> Deferred:
    return Deferred(kind, _make, tuple(map(adopt, (name, *parameters_of(name, args, kwargs)))))


def _call(method: str, parts: tuple[Any, ...], /, *args: ArrayLike, **kwargs: ArrayLike) -> object:
    name, *parameters = parts
    if kwargs or len(args) != 1:
        raise Unsupported(f"{method} of a frozen distribution is compiled for one positional argument")
    return hooks.dispatch(getattr(getattr(scipy.stats, name), method), *args, *parameters)


FROZEN: dict[type[Shifted], type] = {Continuous: type(scipy.stats.norm()), Discrete: type(scipy.stats.poisson(1))}
for _kind, _frozen in FROZEN.items():
    RECIPES[_frozen] = Recipe(_make, _take_apart)
    for _method in _kind.methods:
        implements(getattr(_frozen, _method))(functools.partial(_call, _method))
for _name, (_kind, _) in FAMILIES.items():
    _original = getattr(scipy.stats, _name)
    implements(_original, _original.freeze)(functools.partial(_freeze, FROZEN[_kind], _name))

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
implements(Normal.pdf)(lambda parts, x: multivariate.normal_pdf(x, *parts))
