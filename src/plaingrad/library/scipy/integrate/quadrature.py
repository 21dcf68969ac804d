"""`quad` and its relatives. Where the native quadrature fails, SciPy's own runs, and reports as it does."""

from __future__ import annotations

import operator
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.integrate
import scipy.special

from plaingrad.ir import FLOAT
from plaingrad.library.scipy.integrate.adaptive import EPSILON
from plaingrad.library.scipy.integrate.leibniz import NUMBER, integrate
from plaingrad.library.scipy.optimize.delegation import Compiled, as_tuple, in_python, weak
from plaingrad.library.support.arguments import only
from plaingrad.library.support.callbacks import Parameters, convert, held, takes_callbacks
from plaingrad.library.support.operands import strong
from plaingrad.primitives import promotion
from plaingrad.primitives.complexes import make_complex
from plaingrad.primitives.control import FLAG, cond
from plaingrad.primitives.elementwise import Surrogate, where
from plaingrad.primitives.shapes import empty
from plaingrad.staging import hooks
from plaingrad.staging.errors import Unsupported
from plaingrad.staging.hooks import implements
from plaingrad.staging.staged import ArrayLike, Operand, Staged, lift

TOLERANCE = 1.49e-8
MOST_VECTOR_INTERVALS = 500  # Beyond these, `quad_vec` is left to SciPy.
_ALGEBRAIC = ("alg", "alg-loga", "alg-logb", "alg-log")
_COMPLEX_HAS_DIRECTION = scipy.integrate.quad(abs, 1, 0, complex_func=True)[0].real < 0  # SciPy may drop the sign.


def _reals(value: Any, ndim: int, what: str) -> Staged:
    array = empty([0], FLOAT) if value is None and ndim else strong(value)
    if array.ndim != ndim or array.dtype.kind not in "biuf":
        raise Unsupported(f"{what} is compiled only as {'a vector of real numbers' if ndim else 'a real number'}")
    return promotion.convert(array, FLOAT)


def _options(epsabs: Operand, epsrel: Operand, limit: Operand) -> Staged:
    if strong(limit).dtype.kind not in "iu":
        raise Unsupported("limit is compiled only as an int")
    return held([np.stack([_reals(x, 0, "an option") for x in (epsabs, epsrel, limit)])])[0]


def _or_else(is_good: Staged, value: Staged, error: Staged, work: Callable[..., Any], *args: Any) -> Parameters:
    """The value and its error, or else what `work` finds. If that fails too, the derivative is NaN."""

    def rescue() -> list[Staged]:
        return in_python(work, [value.type, NUMBER, FLAG], *args)

    found, error, has_converged = cond(is_good, lambda: [*held([value, error]), True], rescue)
    model = value * promotion.convert(where(has_converged, 1.0, np.nan), value.dtype)
    return Surrogate()(found, model), weak(error)


def _weighted(
    f: Callable[..., Staged], parameters: Parameters, a: Staged, b: Staged, weight: str, wvar: Staged, options: Staged
) -> tuple[Staged, Staged, Staged]:
    """The integral of f times a weight, its error, and whether both can be trusted."""
    lower, upper, points, rest = np.minimum(a, b), np.maximum(a, b), empty([0], FLOAT), lift(0.0)
    is_valid, sign = np.isfinite(b - a), where(b < a, -1.0, 1.0)

    def oscillating(given: Parameters, x: Staged) -> Staged:
        return f(given[1:], x) * (np.cos if weight == "cos" else np.sin)(given[0] * x)

    def algebraic(given: Parameters, t: Staged) -> Staged:
        (alpha, beta), start, span = given[0], given[1], given[2]
        logs = np.log(span * t) if weight in ("alg-loga", "alg-log") else 1.0
        logs = logs * np.log(span * (1 - t)) if weight in ("alg-logb", "alg-log") else logs
        return f(given[3:], start + span * t) * (span * t) ** alpha * (span * (1 - t)) ** beta * logs * span

    def without_pole(given: Parameters, t: Staged) -> Staged:
        """Each side of the pole is mapped to a unit interval, so that no node comes near it as it moves."""
        pole, middle, start, end, is_within = given[:5]
        span = where(t < 0, middle - start, end - middle)
        y = f(given[5:], middle + t * span)
        return where(is_within, (y - f(given[5:], middle)) / t, y * span / (middle - pole + t * span))

    function: Callable[[Parameters, Staged], Staged]
    limits: tuple[Operand, Operand]
    if weight in ("cos", "sin"):
        function, limits, given, sign = oscillating, (a, b), (wvar, *parameters), lift(1.0)
    elif weight in _ALGEBRAIC:
        function, limits, given = algebraic, (0.0, 1.0), (wvar, lower, upper - lower, *parameters)
        is_valid = is_valid & np.all(wvar > -1)
    else:
        is_within = (lower < wvar) & (wvar < upper)
        middle = where(is_within, wvar, 0.5 * (lower + upper))
        function, given = without_pole, (wvar, middle, lower, upper, is_within, *parameters)
        rest = where(is_within, f(parameters, middle) * np.log((upper - middle) / (middle - lower)), 0.0)
        limits, points = (-1.0, 1.0), lift(np.zeros(1))
        is_valid = is_valid & (wvar != lower) & (wvar != upper)
    value, error, is_good = integrate(function, given, tuple(map(lift, limits)), points, options)
    return sign * (value + rest) * where(is_valid, 1.0, np.nan), error[0], is_good & is_valid


def _quad_in_scipy(f: Any, a: float, b: float, options: Any, points: Any, weight: Any, wvar: Any) -> tuple[Any, ...]:
    found = scipy.integrate.quad(
        f, a, b, (), 1, *options[:2], int(options[2]), points, weight, np.asarray(wvar).tolist()
    )
    if found[3:]:
        warnings.warn(found[3], scipy.integrate.IntegrationWarning, stacklevel=2)
    return *found[:2], not found[3:]


def _real_quad(
    func: Compiled, a: Staged, b: Staged, options: Staged, points: Any, weight: Any, wvar: Any
) -> Parameters:
    f, parameters, cuts = func.callback, func.parameters, _reals(points, 1, "points")
    if weight is None:
        value, errors, is_good = integrate(f, parameters, (a, b), cuts, options)
        error = errors[0]
    else:
        wvar = _reals(wvar, int(weight in _ALGEBRAIC), "wvar")
        value, error, is_good = _weighted(f, parameters, a, b, weight, wvar, options)
    # SciPy raises its own errors for what it refuses.
    is_good = is_good & ((options[0] > 0) | (options[1] >= 50 * EPSILON)) & (options[2] > cuts.shape[0])
    is_good = is_good & np.isfinite(b - a) if points is not None else is_good
    return _or_else(is_good, value, error, _quad_in_scipy, func, a, b, options, points, weight, wvar)


def _real_number(y: Any) -> Any:
    if np.ndim(y) or np.iscomplexobj(y):
        raise Unsupported("quad is compiled for an integrand that returns a real number")
    return np.float64(y)


@implements(scipy.integrate.quad)
@takes_callbacks("func", "args")
def quad(
    func: Any,
    a: Operand,
    b: Operand,
    args: Any = (),
    full_output: int = 0,
    epsabs: Operand = TOLERANCE,
    epsrel: Operand = TOLERANCE,
    limit: Operand = 50,
    points: ArrayLike | None = None,
    weight: str | None = None,
    wvar: ArrayLike | None = None,
    *,
    complex_func: bool = False,
) -> Parameters:
    only("full_output", bool(full_output), False)
    only("weight", weight, None, *("cos", "sin", "cauchy", *_ALGEBRAIC) * (points is None))
    lower, upper, options = _reals(a, 0, "a limit"), _reals(b, 0, "a limit"), _options(epsabs, epsrel, limit)

    def part(finish: Callable[[Any], Any]) -> Parameters:
        f = Compiled.of(func, [0.0], as_tuple(args), finish=finish)
        return _real_quad(f, lower, upper, options, points, weight, wvar)

    if not complex_func:
        return tuple(map(weak, part(_real_number)))
    if not _COMPLEX_HAS_DIRECTION:
        lower, upper = where(upper < lower, upper, lower), where(upper < lower, lower, upper)
    return tuple(weak(make_complex(*pair)) for pair in zip(part(_real_part), part(_imaginary_part)))


def _real_part(y: Any) -> Any:
    return _real_number(y.real)


def _imaginary_part(y: Any) -> Any:
    return _real_number(y.imag)


@implements(scipy.integrate.quad_vec)
@takes_callbacks("f", "args")
def quad_vec(
    f: Any,
    a: Operand,
    b: Operand,
    epsabs: Operand = 1e-200,
    epsrel: Operand = 1e-8,
    norm: str = "2",
    cache_size: Operand = 1e8,
    limit: Operand = 10000,
    workers: int = 1,
    points: ArrayLike | None = None,
    quadrature: str | None = None,
    full_output: bool = False,
    *,
    args: Any = (),
) -> Parameters:
    only("norm", norm, "2", "max")
    only("workers", operator.index(workers), 1)
    only("quadrature", quadrature, None, "gk21", "gk15")
    only("full_output", bool(full_output), False)
    function, parameters = convert(f, [0.0], as_tuple(args), finish=_in_double)
    cuts, func = _reals(points, 1, "points"), Compiled(function, parameters, (lift(0.0),))
    lower, upper, options = _reals(a, 0, "a limit"), _reals(b, 0, "a limit"), _options(epsabs, epsrel, limit)

    def in_scipy(f: Any, a: float, b: float, options: Any, cuts: Any) -> tuple[Any, ...]:
        value, error, info = scipy.integrate.quad_vec(
            f, a, b, *options[:2], norm, 1e8, options[2], 1, cuts, quadrature, True
        )
        return value, error, info.status in (0, 2)  # 2 is rounding error.

    # Each element has its own error, and SciPy asks for an eighth of the tolerance in their norm.
    tighter = np.minimum(options * np.array([1 / 64, 1 / 64, 1]), np.array([np.inf, np.inf, MOST_VECTOR_INTERVALS]))
    value, errors, is_good = integrate(function, parameters, (lower, upper), cuts, tighter)
    error = np.sqrt(np.sum(errors**2)) if norm == "2" else np.max(errors, initial=0.0)
    return _or_else(is_good, value, error, in_scipy, func, lower, upper, options, cuts)


def _in_double(y: Any) -> Any:
    if isinstance(y, (list, tuple)) or np.asarray(y).dtype in (np.float32, np.complex64):
        raise Unsupported("quad_vec is compiled for an integrand that returns an array in double precision")
    return np.asarray(y) * 1.0


def _iterated(func: Any, ranges: Any, opts: Any, args: Any) -> Any:
    """The last range is the outermost. Staged from source."""
    a, b = ranges[-1](*args) if callable(ranges[-1]) else ranges[-1]
    options = opts[-1](*args) if callable(opts[-1]) else opts[-1]
    if "points" in options and options["points"] is not None and len(options["points"]) == 0:
        options = {name: value for name, value in options.items() if name != "points"}
    if len(ranges) == 1:
        return scipy.integrate.quad(func, a, b, args, **options)
    return scipy.integrate.quad(lambda x: _iterated(func, ranges[:-1], opts[:-1], (x, *args))[0], a, b, **options)


def _nquad(func: Any, ranges: Any, args: Any, opts: Any) -> Any:
    options = (opts or {},) * len(ranges) if opts is None or isinstance(opts, dict) else tuple(opts)
    if len(options) != len(ranges) or not len(ranges):
        raise Unsupported("nquad is compiled with options for each range")
    return _iterated(func, tuple(ranges), options, () if args is None else tuple(args))


@implements(scipy.integrate.nquad)
@takes_callbacks("func", "ranges", "args", "opts")
def nquad(func: Any, ranges: Any, args: Any = None, opts: Any = None, full_output: bool = False) -> Any:
    only("full_output", bool(full_output), False)
    return hooks.stage(_nquad, func, ranges, args, opts)


def _bounded(lower: Any, upper: Any, count: int) -> Any:
    """A range for `nquad`, from limits that may be functions of the `count` outer variables, outermost first."""
    return lambda *args: tuple(end(*args[:count][::-1]) if callable(end) else end for end in (lower, upper))


def _over_region(func: Any, limits: Any, args: Any, epsabs: Any, epsrel: Any) -> Any:
    ranges = [_bounded(limits[2 * n], limits[2 * n + 1], n) for n in range(len(limits) // 2)]
    return _nquad(func, ranges[::-1], args, {"epsabs": epsabs, "epsrel": epsrel})


@implements(scipy.integrate.dblquad)
@takes_callbacks("func", "gfun", "hfun", "args")
def dblquad(
    func: Any, a: Any, b: Any, gfun: Any, hfun: Any, args: Any = (), epsabs: Any = TOLERANCE, epsrel: Any = TOLERANCE
) -> Any:
    return hooks.stage(_over_region, func, (a, b, gfun, hfun), args, epsabs, epsrel)


@implements(scipy.integrate.tplquad)
@takes_callbacks("func", "gfun", "hfun", "qfun", "rfun", "args")
def tplquad(
    func: Any,
    a: Any,
    b: Any,
    gfun: Any,
    hfun: Any,
    qfun: Any,
    rfun: Any,
    args: Any = (),
    epsabs: Any = TOLERANCE,
    epsrel: Any = TOLERANCE,
) -> Any:
    return hooks.stage(_over_region, func, (a, b, gfun, hfun, qfun, rfun), args, epsabs, epsrel)


def _gauss_legendre(func: Any, a: Any, b: Any, args: Any, nodes: Any, weights: Any) -> Any:
    if np.isinf(a) or np.isinf(b):
        raise ValueError("Gaussian quadrature is only available for finite limits.")
    half = (b - a) / 2
    return half * np.sum(func(a + half * (nodes + 1), *args) * weights, axis=-1), None


@implements(scipy.integrate.fixed_quad)
@takes_callbacks("func", "args")
def fixed_quad(func: Any, a: Any, b: Any, args: Any = (), n: int = 5) -> Any:
    """It has no tolerance, so its derivative is that of the sum."""
    return hooks.stage(_gauss_legendre, func, a, b, args, *map(lift, scipy.special.roots_legendre(operator.index(n))))
