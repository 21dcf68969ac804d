"""`rvs`: the draws that each of SciPy's distributions takes from a generator, shifted and scaled."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.stats

from plaingrad.frontend.capture.captures import captured
from plaingrad.frontend.operations import interop
from plaingrad.frontend.values.objects import PyObject, Value
from plaingrad.frontend.values.queries import map_items
from plaingrad.ir import FLOAT, INDEX
from plaingrad.library.numpy.random import generators, vectors
from plaingrad.library.numpy.random.distributions import independent, refuse, spread
from plaingrad.library.numpy.random.generators import GLOBAL, on_frontend_values, stream_of
from plaingrad.library.scipy.stats import frozen, multivariate
from plaingrad.library.scipy.stats.methods import FAMILIES, Discrete, double, parameters_of
from plaingrad.library.support.operands import strong
from plaingrad.library.support.results import fresh, weak
from plaingrad.primitives.control import cond
from plaingrad.primitives.draws import GENERATORS
from plaingrad.primitives.elementwise import where
from plaingrad.primitives.promotion import convert
from plaingrad.primitives.shapes import broadcast
from plaingrad.primitives.surrogates import held, surrogate
from plaingrad.staging.errors import Unsupported
from plaingrad.staging.hooks import implements
from plaingrad.staging.staged import Staged

# The generator's method, which takes the shapes. A distribution in neither table inverts its cdf.
_METHODS = {
    **{"norm": "standard_normal", "t": "standard_t", "expon": "standard_exponential", "gamma": "standard_gamma"},
    **{"chi2": "chisquare", "binom": "binomial", "nbinom": "negative_binomial"},
    **{name: name for name in ("laplace", "logistic", "uniform", "beta", "poisson")},
}
_FORMULAS: dict[str, Callable[..., Staged]] = {
    "lognorm": lambda sample, s: np.exp(s * sample("standard_normal")),
    "halfnorm": lambda sample: abs(sample("standard_normal")),
    "bernoulli": lambda sample, p: sample("binomial", 1, p),
}


def _stream(random_state: Value, distribution: Any) -> PyObject:
    """`distribution` is None for a frozen one, which is compiled only if it draws from the global generator."""
    if random_state is None and distribution is not None and not (captures := captured()).is_constant:
        source = captures.guards.attribute(captures.guards.constant(distribution), "random_state")
        random_state = captures.take(source, distribution.random_state)
    if random_state is None or random_state is np.random:
        return stream_of(GLOBAL)
    if (random_state.kind if isinstance(random_state, PyObject) else type(random_state)) in GENERATORS:
        return stream_of(random_state)
    if isinstance(random_state, PyObject) or strong(interop.export(random_state)).ndim:
        raise Unsupported("random_state is compiled for None, an int, a Generator and a RandomState")
    return generators.new(np.random.RandomState, random_state)


def _rvs(name: str, parameters: tuple[Any, ...], size: Any, generator: PyObject) -> Staged:
    kind, distribution = FAMILIES[name]
    values = list(map(strong, parameters))
    shapes, (loc, *scale) = values[: len(distribution.shapes)], values[len(distribution.shapes) :]
    if size is not None and any(x.ndim > len(generators.read_size(size)) for x in values):
        raise Unsupported("rvs is compiled for a size that has as many axes as each parameter")
    shape, spreads = spread(size, values), held(double(scale[0] if scale else 1))
    refuse(~(distribution.valid(*(held(double(x)) for x in shapes)) & (spreads >= 0)), "Domain error in arguments.")

    def sample(method: str, *given: Any) -> Staged:
        return strong(independent(method, generator, *given, size=tuple(shape) or None))

    def standard() -> Staged:
        if name in _METHODS:
            return sample(_METHODS[name], *shapes)
        if name in _FORMULAS:
            return _FORMULAS[name](sample, *shapes)
        return distribution.ppf(sample("random"), *map(double, shapes))  # type: ignore[misc]

    if kind is Discrete:
        counts = convert(standard() + loc, INDEX)
        return fresh(counts) if shape else weak(counts)
    # With no spread at all, SciPy draws nothing. The derivative in the scale is then unknown.
    is_flat = np.all(spreads == 0)
    (z,) = cond(is_flat, lambda: [broadcast(np.nan, shape)], lambda: [standard()])
    x = z * scale[0] + loc
    return fresh(surrogate(where(is_flat, convert(loc, FLOAT), x), x))


def _of_family(name: str, /, *args: Value, random_state: Value = None, **kwargs: Value) -> Staged:
    given, keywords = list(map(interop.export, args)), map_items(kwargs, interop.export)
    count = len(FAMILIES[name][1].shapes) + len(FAMILIES[name][0].placement)
    size = given.pop() if len(given) == count + 1 and "size" not in keywords else keywords.pop("size", None)
    return _rvs(name, parameters_of(name, given, keywords), size, _stream(random_state, getattr(scipy.stats, name)))


def _of_frozen(parts: Any, size: Value = None, random_state: Value = None) -> Staged:
    name, *parameters = interop.export(parts)
    if name not in FAMILIES:
        raise Unsupported(f"draws from {name} are not compiled")
    return _rvs(name, tuple(parameters), interop.export(size), _stream(random_state, None))


def _normal(owner: Any, mean: Value = None, cov: Value = 1, size: Value = 1, random_state: Value = None) -> Staged:
    parameters = multivariate.normal_parameters(interop.export(mean), interop.export(cov))
    x = vectors.multivariate_normal(_stream(random_state, owner), *parameters, interop.export(size), "raise")
    return fresh(np.squeeze(x))


for _name in FAMILIES:
    implements(getattr(scipy.stats, _name).rvs)(on_frontend_values(functools.partial(_of_family, _name)))
implements(*(kind.rvs for kind in frozen.FROZEN.values()))(on_frontend_values(_of_frozen))
implements(scipy.stats.multivariate_normal.rvs)(
    on_frontend_values(functools.partial(_normal, scipy.stats.multivariate_normal))
)
implements(frozen.Normal.rvs)(
    on_frontend_values(lambda parts, size=1, random_state=None: _normal(None, parts[0], parts[1], size, random_state))
)
