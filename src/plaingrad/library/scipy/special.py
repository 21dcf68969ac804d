"""`scipy.special`, for real arguments."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
import scipy.special

from plaingrad.ir import FLOAT, INDEX
from plaingrad.library.arguments import inexact, only, promoted, read_axes, strong, with_elements
from plaingrad.library.results import fresh, fresh_array
from plaingrad.library.sorting import take_unchecked
from plaingrad.library.ufuncs import formula
from plaingrad.primitives.checks import require
from plaingrad.primitives.elementwise import scale, where
from plaingrad.primitives.errors import Unsupported
from plaingrad.primitives.hooks import implements
from plaingrad.primitives.promotion import convert
from plaingrad.primitives.reductions import everywhere
from plaingrad.primitives.shapes import StopGradient
from plaingrad.primitives.special import bessel, gammas, incomplete, sigmoids
from plaingrad.primitives.special.family import alternating, in_double, is_whole, sin_pi
from plaingrad.primitives.special.gammas import gamma, log_beta, log_gamma_ratio
from plaingrad.primitives.special.polynomials import horner
from plaingrad.primitives.special.sigmoids import ROOT_HALF
from plaingrad.primitives.staged import Array, Value

F = TypeVar("F", bound=Callable[..., Any])

_FACTORIALS = np.array([float(math.factorial(n)) for n in range(171)])  # All that are finite.


def real(x: Value) -> Value:
    """`x` as floats."""
    x = inexact(x)
    if x.dtype.kind == "c":
        raise Unsupported("special functions of complex numbers are not compiled")
    return x


def ufunc(name: str) -> Callable[[F], F]:
    """Compile SciPy's ufunc of that name as the decorated function of floats of one width."""

    def record(function: F) -> F:
        # Some of them are new to SciPy.
        if hasattr(scipy.special, name):
            formula(getattr(scipy.special, name))(lambda *operands: function(*promoted(*map(real, operands))))
        return function

    return record


for _primitive in (
    sigmoids.expit, sigmoids.logit, sigmoids.erf, sigmoids.erfc, sigmoids.erfcx, sigmoids.erfinv, sigmoids.erfcinv,
    sigmoids.log_ndtr, gamma, incomplete.gammainc, incomplete.gammaincc, incomplete.gammaincinv,
    incomplete.gammainccinv, incomplete.betainc, incomplete.betaincc, incomplete.betaincinv, incomplete.stdtr,
    incomplete.stdtrit, bessel.jv, bessel.yv, bessel.iv, bessel.ive, bessel.kve,
):  # fmt: skip
    ufunc(_primitive.name)(_primitive)
for _same in (np.cbrt, np.exp2, np.expm1, np.log1p):
    ufunc(_same.__name__)(_same)


def _kv(order: Value, x: Value) -> Value:
    return scale(bessel.kve(order, x), np.exp(-x))


ufunc("kv")(_kv)
_OF_ANY_ORDER: dict[str, Callable[[Value, Value], Value]] = {
    "j{}": bessel.jv, "y{}": bessel.yv, "i{}": bessel.iv, "i{}e": bessel.ive, "k{}": _kv, "k{}e": bessel.kve,
}  # fmt: skip
for _order in (0, 1):
    for _name, _general in _OF_ANY_ORDER.items():
        ufunc(_name.format(_order))(functools.partial(_general, _order))

ufunc("digamma")(gammas.digamma)
ufunc("exp10")(lambda x: 10**x)
ufunc("cosm1")(lambda x: -2 * np.sin(0.5 * x) ** 2)
ufunc("log_expit")(lambda x: -np.logaddexp(0, -x))
ufunc("chdtr")(lambda df, x: incomplete.gammainc(0.5 * df, 0.5 * x))
ufunc("chdtrc")(lambda df, x: incomplete.gammaincc(0.5 * df, 0.5 * x))
ufunc("pdtr")(lambda k, mean: where(k < 0, np.nan, incomplete.gammaincc(np.floor(k) + 1, mean)))
ufunc("pdtrc")(lambda k, mean: where(k < 0, np.nan, incomplete.gammainc(np.floor(k) + 1, mean)))


@ufunc("ndtr")
def ndtr(x: Value) -> Value:
    return 0.5 * sigmoids.erfc(-ROOT_HALF * x)


@ufunc("ndtri")
def ndtri(p: Value) -> Value:
    return 0 - math.sqrt(2) * sigmoids.erfcinv(2 * p)


def times_logarithm(x: Value, logarithm: Value, argument: Value) -> Value:
    """The product, which is 0 where `x` is, unless the logarithm's `argument` is NaN."""
    return where(np.isnan(argument) | ~np.isfinite(x), x * logarithm, scale(x, logarithm))


@ufunc("xlogy")
def xlogy(x: Value, y: Value) -> Value:
    return times_logarithm(x, np.log(y), y)


@ufunc("xlog1py")
def xlog1py(x: Value, y: Value) -> Value:
    return times_logarithm(x, np.log1p(y), y)


@ufunc("entr")
def entr(x: Value) -> Value:
    return where(x < 0, -np.inf, 0 - scale(x, np.log(x)))


@ufunc("rel_entr")
def rel_entr(x: Value, y: Value) -> Value:
    # The logarithm of a ratio near 1 is inaccurate, and the ratio of distant numbers may overflow.
    close = (x < 2 * y) & (y < 2 * x)
    value = scale(x, where(close, np.log1p((x - y) / y), np.log(x) - np.log(y)))
    return where(np.isnan(x) | np.isnan(y), np.nan, where((x < 0) | (y < 0), np.inf, value))


@ufunc("kl_div")
def kl_div(x: Value, y: Value) -> Value:
    outside = ((x < 0) & (y == y)) | ((x == x) & (y < 0)) | ((x > 0) & (y == 0))
    return where(outside, np.inf, rel_entr(x, y) - x + y)


@ufunc("huber")
def huber(delta: Value, r: Value) -> Value:
    return where(delta < 0, np.inf, where(abs(r) <= delta, 0.5 * r * r, delta * (abs(r) - 0.5 * delta)))


@ufunc("pseudo_huber")
def pseudo_huber(delta: Value, r: Value) -> Value:
    value = delta * delta * np.expm1(0.5 * np.log1p((r / delta) ** 2))
    return where(delta < 0, np.inf, where(delta == 0, 0, value))


def _relative_growth(x: Value) -> Value:
    """expm1(x) / x near 0, where that quotient has no derivatives."""
    return horner(x, [1 / math.factorial(k + 1) for k in range(20)])


@ufunc("exprel")
def exprel(x: Value) -> Value:
    return where(abs(x) < 1, _relative_growth(x), where(x == np.inf, x, np.expm1(x) / x))


def _box_cox(logarithm: Value, power: Value) -> Value:
    exponent = where(np.isnan(power), power, scale(power, logarithm))
    return where(abs(exponent) < 1, logarithm * _relative_growth(exponent), np.expm1(exponent) / power)


ufunc("boxcox")(lambda x, power: _box_cox(np.log(x), power))
ufunc("boxcox1p")(lambda x, power: _box_cox(np.log1p(x), power))


@ufunc("gammaln")
def gammaln(x: Value) -> Value:
    return where(x == -np.inf, x, gammas.gammaln(x))


def _is_pole(x: Value) -> Value:
    return (x <= 0) & is_whole(x)


def _sign_between_poles(x: Value) -> Value:
    return where(x < 0, alternating(np.floor(x)), 1)


@ufunc("gammasgn")
def gammasgn(x: Value) -> Value:
    at_pole = where(x == 0, np.copysign(1, StopGradient()(x)), np.nan)
    return where(_is_pole(x) | np.isnan(x), at_pole, _sign_between_poles(x))


@ufunc("rgamma")
def rgamma(x: Value) -> Value:
    # The reflection has the slopes at the zeros, which the reciprocal of a pole lacks.
    value = gamma(where(x < 0.5, 1 - x, x))
    return where(x == -np.inf, 0, where(x < 0.5, scale(value, sin_pi(x) / math.pi), 1 / value))


def _cancel_poles(a: Value, b: Value) -> tuple[Value, Value, Value]:
    """Arguments, and a sign, that give the same beta function and where Γ(a + b) does not cancel a pole."""
    low, high = where(a < b, a, b), where(a < b, b, a)
    cancels = _is_pole(low) & is_whole(high) & (low + high <= 0)
    return where(cancels, 1 - low - high, low), high, where(cancels, alternating(high), 1)


@ufunc("betaln")
@in_double
def betaln(a: Value, b: Value) -> Value:
    a, b, _ = _cancel_poles(a, b)
    return log_beta(a, b)


@ufunc("beta")
@in_double
def beta(a: Value, b: Value) -> Value:
    a, b, sign = _cancel_poles(a, b)
    sign = sign * _sign_between_poles(a) * _sign_between_poles(b) * _sign_between_poles(a + b)
    return where(_is_pole(a) | _is_pole(b), np.inf, sign * np.exp(log_beta(a, b)))


def _whole_where(exact: Value, value: Value) -> Value:
    """`value`, without its rounding error where it is known to be whole, and with the same derivatives."""
    held = StopGradient()(value)
    return value + where(exact & np.isfinite(held), np.rint(held) - held, 0)


@ufunc("binom")
@in_double
def binom(n: Value, k: Value) -> Value:
    low, high = where(2 * k < n, k, n - k), where(2 * k < n, n - k, k)
    # Reflecting Γ(low + 1) turns its poles into the zeros of a sine, which has the slopes there.
    reflects = low < -0.5
    core = beta(where(reflects, n, high) + 1, where(reflects, -low, low + 1))
    value = where(reflects, core * sin_pi(-low) / math.pi, 1 / ((n + 1) * core))
    return where(_is_pole(n + 1), np.nan, _whole_where(is_whole(n) & is_whole(k), value))


@implements(scipy.special.comb)
def comb(N: Value, k: Value, *, exact: bool = False, repetition: bool = False) -> Value:
    only("exact", exact, False)
    n, k = promoted(real(N), real(k))
    if repetition:
        # The versions of SciPy differ on a NaN.
        count = where(np.isnan(n + k), float(scipy.special.comb(np.nan, 1, repetition=True)), binom(n + k - 1, k))
        return where((k == 0) & (n >= 0), 1, count)
    return where((k <= n) & (n >= 0) & (k >= 0), binom(n, k), 0)


@implements(scipy.special.perm)
def perm(N: Value, k: Value, exact: bool = False) -> Value:
    only("exact", exact, False)
    n, k = promoted(real(N), real(k))
    value = in_double(lambda n, k: _whole_where(is_whole(n) & is_whole(k), np.exp(log_gamma_ratio(n - k + 1, k))))(n, k)
    return where((k <= n) & (n >= 0) & (k >= 0), value, 0)


@implements(scipy.special.factorial)
def factorial(n: Value, exact: bool = False, extend: str = "zero") -> Value:
    only("exact", exact, False)
    only("extend", extend, "zero")
    n = convert(real(with_elements(n) if isinstance(n, Array) else n), FLOAT)
    value, is_listed = gamma(n + 1), is_whole(n) & (n >= 0) & (n < len(_FACTORIALS))
    exact = take_unchecked(strong(_FACTORIALS), convert(where(is_listed, n, 0), INDEX))
    return where(n < 0, 0, value + where(is_listed, exact - StopGradient()(value), 0))


@implements(scipy.special.polygamma)
def polygamma(n: Value, x: Value) -> Value:
    order = strong(n)
    if order.ndim or order.dtype.kind not in "iu" or operator.index(order) < 0:
        raise Unsupported("polygamma is compiled for one order, which is an int and not negative")
    return fresh_array(gammas.Polygamma(operator.index(order))(convert(real(x), FLOAT)))


@implements(scipy.special.multigammaln)
def multigammaln(a: Value, d: Value) -> Value:
    a, d = real(a), strong(d)
    if d.ndim or d.dtype.kind not in "iu":
        raise Unsupported("multigammaln is compiled for a dimension that is an int")
    d = operator.index(d)
    require(everywhere(~(a <= 0.5 * (d - 1))), ValueError, "condition a > 0.5 * (d-1) not met")
    return d * (d - 1) * 0.25 * math.log(math.pi) + np.sum(gammaln(a[..., None] - np.arange(d, dtype=a.dtype) / 2), -1)


def _peak(x: Value, axis: Value) -> Value:
    """The largest element, as a constant: a shift by it changes no result, and keeps `exp` from overflowing."""
    return np.max(StopGradient()(x), axis, keepdims=True)


def _finite_or_zero(x: Value) -> Value:
    return where(np.isfinite(x), x, 0)


@implements(scipy.special.logsumexp)
def logsumexp(
    a: Value, axis: Value = None, b: Value = None, keepdims: bool = False, return_sign: bool = False
) -> Value:
    a, *weights = promoted(*map(real, [a] if b is None else [a, b]))
    a, *weights = np.broadcast_arrays(*map(np.atleast_1d, [a, *weights]))
    axes = read_axes(axis, a.ndim)
    if axis is not None or return_sign:
        with_elements(a)
    counted = where(weights[0] == 0, -np.inf, a) if weights else a
    peak = _finite_or_zero(np.max(StopGradient()(counted), axes, keepdims=True, initial=-np.inf))
    total = np.sum(functools.reduce(scale, weights, np.exp(a - peak)), axes, keepdims=True)
    parts = [np.log(abs(total) if return_sign else total) + peak, np.sign(total)]
    value, sign = (fresh(part if keepdims else np.squeeze(part, axes)) for part in parts)
    return (value, sign) if return_sign else value


@implements(scipy.special.softmax)
def softmax(x: Value, axis: Value = None) -> Value:
    x = real(x)
    weights = np.exp(x - _peak(x, axis))
    return weights / np.sum(weights, axis, keepdims=True)


@implements(scipy.special.log_softmax)
def log_softmax(x: Value, axis: Value = None) -> Value:
    x = real(x)
    shifted = x - _finite_or_zero(_peak(x, axis))
    return shifted - np.log(np.sum(np.exp(shifted), axis, keepdims=True))


if hasattr(scipy.special, "softplus"):
    implements(scipy.special.softplus)(lambda x: np.logaddexp(0, x))
