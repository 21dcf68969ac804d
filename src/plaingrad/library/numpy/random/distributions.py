"""Draws of independent numbers, with NumPy's checks of their parameters.

Under a transform, a draw whose parameters may move is reparameterised: it is a standard draw that is shifted and
scaled, and its shapes move it as they move its quantile. Either way it takes the same numbers from the stream.
"""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from plaingrad.frontend.state.session import session
from plaingrad.frontend.values.objects import PyObject
from plaingrad.ir import FLOAT, INDEX, Const
from plaingrad.library.numpy.random.generators import Generator, RandomState, as_returned, draw, read_size, sampler
from plaingrad.library.support.arguments import DTypeLike, ShapeLike, only, read_dtype
from plaingrad.library.support.operands import as_real, strong
from plaingrad.library.support.results import fit
from plaingrad.primitives.checks import require
from plaingrad.primitives.promotion import broadcast_shape, convert
from plaingrad.primitives.shapes import element_count
from plaingrad.primitives.special.quantiles import DRIFTS, Reparameterised
from plaingrad.primitives.surrogates import held
from plaingrad.staging.errors import Unsupported
from plaingrad.staging.staged import ArrayLike, Int, Staged, lift, staged_size

_LARGEST_RATE = 2.0**63 - 10 * 2.0**31.5  # Ten standard deviations below the largest int.


class Parameter(NamedTuple):
    """`is_bad` finds the values that NumPy refuses, of which its error says `fault`."""

    is_bad: Callable[[Staged], Staged] | None = None
    fault: str = ""
    default: Any = inspect.Parameter.empty
    dtype: np.dtype[Any] = FLOAT

    def __call__(self, default: float) -> Parameter:
        return self._replace(default=default)


REAL, WHOLE = Parameter(), Parameter(dtype=INDEX)
NATURAL = Parameter(lambda x: np.signbit(x) & (x == x), "{0} < 0")
POSITIVE = Parameter(lambda x: x <= 0, "{0} <= 0")
SHARE = Parameter(lambda p: ~((p >= 0) & (p <= 1)), "{0} < 0, {0} > 1 or {0} is NaN")
_CHANCE = Parameter(lambda p: ~((p > 0) & (p <= 1)), "{0} <= 0, {0} > 1 or {0} is NaN")
_RATE = Parameter(lambda x: ~((x >= 0) & (x <= _LARGEST_RATE)), "{0} < 0, {0} is too large or {0} is NaN")
_PLACED = {"loc": REAL(0.0), "scale": NATURAL(1.0)}

_CONTINUOUS: dict[str, dict[str, Parameter]] = {
    **{name: {} for name in ("random", "standard_normal", "standard_exponential", "standard_cauchy")},
    **dict.fromkeys(["normal", "laplace", "logistic", "gumbel"], _PLACED),
    **{name: {"scale": NATURAL(1.0)} for name in ("exponential", "rayleigh")},
    **{name: {"df": POSITIVE} for name in ("chisquare", "standard_t")},
    **{name: {"a": POSITIVE} for name in ("pareto", "power")},
    "lognormal": {"mean": REAL(0.0), "sigma": NATURAL(1.0)},
    "uniform": {"low": REAL(0.0), "high": REAL(1.0)},
    "standard_gamma": {"shape": NATURAL},
    "gamma": {"shape": NATURAL, "scale": NATURAL(1.0)},
    "beta": {"a": POSITIVE, "b": POSITIVE},
    "f": {"dfnum": POSITIVE, "dfden": POSITIVE},
    "weibull": {"a": NATURAL},
    "triangular": {"left": REAL, "mode": REAL, "right": REAL},
    "wald": {"mean": POSITIVE, "scale": POSITIVE},
    "vonmises": {"mu": REAL, "kappa": NATURAL},
    "noncentral_chisquare": {"df": POSITIVE, "nonc": NATURAL},
    "noncentral_f": {"dfnum": POSITIVE, "dfden": POSITIVE, "nonc": NATURAL},
}
_DISCRETE: dict[str, dict[str, Parameter]] = {
    "poisson": {"lam": _RATE(1.0)},
    "binomial": {"n": Parameter(lambda n: n < 0, "{0} < 0", dtype=INDEX), "p": SHARE},
    "geometric": {"p": _CHANCE},
    # These have no native sampler, so NumPy's method checks them.
    "negative_binomial": {"n": REAL, "p": REAL},
    "hypergeometric": {"ngood": WHOLE, "nbad": WHOLE, "nsample": WHOLE},
    "logseries": {"p": REAL},
    "zipf": {"a": REAL},
}
_LAWS = _CONTINUOUS | _DISCRETE

_SHARED = {"random": "random_standard_uniform", "uniform": "uniform"}
_SHARED |= {name: f"random_{name}" for name in ("laplace", "logistic", "gumbel", "triangular", "poisson")}
_LEGACY = ("standard_normal", "normal", "lognormal", "standard_exponential", "exponential")
_OURS = {name: name for name in ("standard_normal", "normal", "lognormal", "binomial")}
_SAMPLERS: dict[type | None, dict[str, str]] = {
    Generator: {name: f"random_{name}" for name in (*_CONTINUOUS, "geometric")} | _SHARED | _OURS,
    RandomState: {name: f"legacy_{name}" for name in _LEGACY} | _SHARED,
}

# Each takes a function that makes a draw of the right size, and the parameters.
_FORMULAS: dict[str, Callable[..., Staged]] = {
    "normal": lambda sample, loc, scale: loc + scale * sample("standard_normal"),
    "lognormal": lambda sample, mean, sigma: np.exp(mean + sigma * sample("standard_normal")),
    "exponential": lambda sample, scale: scale * sample("standard_exponential"),
    "uniform": lambda sample, low, high: low + (high - low) * sample("random"),
    "laplace": lambda sample, loc, scale: loc + scale * sample("laplace", 0.0, 1.0),
    "logistic": lambda sample, loc, scale: loc + scale * sample("logistic", 0.0, 1.0),
    "gumbel": lambda sample, loc, scale: loc + scale * sample("gumbel", 0.0, 1.0),
    "rayleigh": lambda sample, scale: scale * sample("rayleigh", 1.0),
    "gamma": lambda sample, shape, scale: scale * sample("standard_gamma", shape),
}


def refuse(is_bad: Staged, message: str, error: type[Exception] = ValueError) -> None:
    require(~np.any(is_bad), error, message)


def may_move(*parameters: Staged) -> bool:
    """Whether a derivative in one of them may be asked for."""
    return session().stack.is_transformed and not all(isinstance(x.atom, Const) for x in parameters)


def _whole(x: ArrayLike) -> Staged:
    if not np.can_cast((x := strong(x)).dtype, INDEX):
        raise Unsupported(f"a draw is compiled for ints, and is given {x.dtype}")
    return convert(x, INDEX)


def spread(size: ShapeLike | None, parameters: Sequence[Staged]) -> list[Int]:
    """The shape of the result, to which the parameters have been checked to broadcast."""
    if size is None:
        return list(map(staged_size, broadcast_shape((), *(x.type.shape for x in parameters))))
    shape = read_size(size)
    for x in parameters:
        if x.ndim > len(shape):
            raise ValueError("the size of the output is not compatible with the shapes of the parameters")
        fit(x, shape)
    return shape


def _check(generator: PyObject, method: str, values: Sequence[Staged]) -> None:
    for (name, parameter), x in zip(_LAWS[method].items(), values):
        if parameter.is_bad is not None:
            refuse(parameter.is_bad(x), parameter.fault.format(name))
    if method == "uniform":
        refuse(~np.isfinite(width := values[1] - values[0]), "high - low range exceeds valid bounds", OverflowError)
        if generator.kind is Generator:
            refuse(np.signbit(width), "high - low < 0")
    elif method == "triangular":
        left, mode, right = values
        for is_bad, fault in (
            (left > mode, "left > mode"),
            (mode > right, "mode > right"),
            (left == right, "left == right"),
        ):
            refuse(is_bad, fault)


def sample(generator: PyObject, shape: Sequence[Int], method: str, *parameters: ArrayLike) -> Staged:
    """Draws with valid parameters, which broadcast to the shape."""
    values, native = list(map(strong, parameters)), _SAMPLERS[generator.kind].get(method)
    moves = may_move(*values)
    if moves and method in _FORMULAS:
        return _FORMULAS[method](functools.partial(sample, generator, shape), *values)
    is_implicit = moves and method in DRIFTS
    named = dict(zip(_LAWS[method], map(held, values) if is_implicit else values))
    x = draw(generator, method, FLOAT if method in _CONTINUOUS else INDEX, shape, named, native)
    return Reparameterised(method)(x, *values) if is_implicit else x


def independent(method: str, generator: PyObject, /, *args: Any, **kwargs: Any) -> Staged:
    """The generator's method of that name."""
    law, kind = _LAWS[method], inspect.Parameter.POSITIONAL_OR_KEYWORD
    named = [
        inspect.Parameter(name, kind, default=x.default)
        for name, x in (law | {"size": REAL._replace(default=None)}).items()
    ]
    try:
        bound = inspect.Signature(named).bind(*args, **kwargs)
    except TypeError as error:
        raise Unsupported(f"these arguments are not compiled: {error}") from None
    bound.apply_defaults()
    *given, size = bound.args
    values = [as_real(x) if parameter.dtype == FLOAT else _whole(x) for x, parameter in zip(given, law.values())]
    _check(generator, method, list(map(held, values)))
    return as_returned(sample(generator, spread(size, values), method, *values), size)


def _standard(method: str, generator: PyObject, /, size: ShapeLike | None = None, dtype: DTypeLike = FLOAT) -> Staged:
    if (dtype := read_dtype(dtype)) == FLOAT:
        return independent(method, generator, size)
    only("dtype", dtype.name, "float32")
    x = draw(
        generator,
        method,
        dtype,
        read_size(size),
        {},
        f"{_SHARED.get(method, 'random_' + method)}_f",
        options={"dtype": dtype},
    )
    return as_returned(convert(x, FLOAT) if size is None else x, size)


for _method in _LAWS:
    sampler(_method)(functools.partial(independent, _method))
for _method in ("random", "standard_normal", "standard_exponential"):
    sampler(_method, [Generator])(functools.partial(_standard, _method))
sampler("random_sample", [RandomState])(functools.partial(independent, "random"))
sampler("rand", [RandomState])(lambda generator, *shape: independent("random", generator, _sizes(shape)))
sampler("randn", [RandomState])(lambda generator, *shape: independent("standard_normal", generator, _sizes(shape)))


def _sizes(shape: tuple[Int, ...]) -> tuple[Int, ...] | None:
    return shape or None


@sampler("integers", [Generator])
def integers(
    generator: PyObject,
    low: ArrayLike,
    high: ArrayLike | None = None,
    size: ShapeLike | None = None,
    dtype: DTypeLike = np.int64,
    endpoint: bool = False,
) -> Staged:
    is_python, dtype, is_legacy = dtype is int or dtype is bool, read_dtype(dtype), generator.kind is RandomState
    only("endpoint", endpoint, False, True)
    bounds = {"low": _whole(0 if high is None else low), "high": _whole(low if high is None else high)}
    shape = spread(size, list(bounds.values()))
    is_empty = bounds["low"] > bounds["high"] if endpoint else bounds["low"] >= bounds["high"]
    refuse(is_empty & (lift(element_count(shape)) != 0), "low > high" if endpoint else "low >= high")
    method, options = ("randint", {}) if is_legacy else ("integers", {"endpoint": endpoint})
    native = method + "_to" * endpoint if dtype == INDEX else None
    x = draw(generator, method, dtype, shape, bounds, native, options=options | {"dtype": dtype})
    return x if size is None and not is_python else as_returned(x, size)


@sampler("randint", [RandomState])
def randint(
    generator: PyObject,
    low: ArrayLike,
    high: ArrayLike | None = None,
    size: ShapeLike | None = None,
    dtype: DTypeLike = int,
) -> Staged:
    return integers(generator, low, high, size, dtype)
