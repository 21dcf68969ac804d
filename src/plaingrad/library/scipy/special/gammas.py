"""The gamma and beta functions of `scipy.special`, and its factorials and binomial coefficients."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable

import numpy as np
import scipy.special

from plaingrad.ir import FLOAT, INDEX
from plaingrad.library.scipy.special.ufuncs import real, ufunc
from plaingrad.library.support.arguments import only
from plaingrad.library.support.axes import take_unchecked
from plaingrad.library.support.operands import filled, strong
from plaingrad.library.support.results import fresh_array
from plaingrad.primitives.control import for_loop
from plaingrad.primitives.elementwise import scale, where
from plaingrad.primitives.promotion import convert, loop_dtypes
from plaingrad.primitives.special import gammas
from plaingrad.primitives.special.family import alternating, in_double, is_whole, sin_pi
from plaingrad.primitives.special.gammas import gamma, log_beta, log_gamma_ratio
from plaingrad.primitives.surrogates import at_most, held, surrogate, with_held_decisions
from plaingrad.staging.errors import Unsupported
from plaingrad.staging.hooks import implements
from plaingrad.staging.staged import Array, ArrayLike, Staged

_FACTORIALS = np.array([float(math.factorial(n)) for n in range(171)])  # All that are finite.
LEAST_COUNTED = -(2.0**31)  # SciPy counts poles in 32 bits, and takes Γ to be positive beyond them.
MOST_FACTORS = 19  # Of a binomial coefficient that is multiplied out.

ufunc("gamma")(gamma)
ufunc("digamma")(gammas.digamma)


@ufunc("gammaln")
def gammaln(x: Staged) -> Staged:
    return where(x == -np.inf, x, gammas.gammaln(x))


def _is_pole(x: Staged) -> Staged:
    return (x <= 0) & is_whole(x)


def _sign_between_poles(x: Staged) -> Staged:
    return where((x < 0) & (x >= LEAST_COUNTED), alternating(np.floor(x)), 1)


@ufunc("gammasgn")
def gammasgn(x: Staged) -> Staged:
    at_pole = where(x == 0, np.copysign(1, held(x)), np.nan)
    return where(_is_pole(x) | np.isnan(x), at_pole, _sign_between_poles(x))


@ufunc("rgamma")
@in_double
def rgamma(x: Staged) -> Staged:
    # The reflection has the derivatives at the zeros, which the reciprocal of a pole lacks.
    value = gamma(where(x < 0.5, 1 - x, x))
    reciprocal = surrogate(1 / value, np.exp(-gammas.gammaln(at_most(x, 1e3))))
    return where(x == -np.inf, 0, where(x < 0.5, scale(value, sin_pi(x) / math.pi), reciprocal))


def _signed_log_beta(a: Staged, b: Staged) -> tuple[Staged, Staged]:
    """A pole of Γ(a + b) may cancel one of Γ(a) or Γ(b). The reflection formula then gives regular arguments."""
    pole, other = where(_is_pole(a), a, b), where(_is_pole(a), b, a)
    cancels = _is_pole(pole) & is_whole(other) & (pole + other <= 0) & (np.minimum(a, b) >= LEAST_COUNTED)
    a, b = where(cancels, 1 - pole - other, pole), other
    is_infinite = _is_pole(a) | _is_pole(b)
    sign = where(is_infinite, 1, _sign_between_poles(a) * _sign_between_poles(b) * _sign_between_poles(a + b))
    return where(cancels, alternating(other), 1) * sign, where(is_infinite, np.inf, log_beta(a, b))


@ufunc("betaln")
@in_double
def betaln(a: Staged, b: Staged) -> Staged:
    return _signed_log_beta(a, b)[1]


@ufunc("beta")
@in_double
def beta(a: Staged, b: Staged) -> Staged:
    sign, logarithm = _signed_log_beta(a, b)
    return sign * np.exp(logarithm)


@ufunc("binom")
@in_double
def binom(n: Staged, k: Staged) -> Staged:
    low, high = where(2 * k < n, k, n - k), where(2 * k < n, n - k, k)
    # Reflecting Γ(low + 1) turns its poles into the zeros of a sine, which has the derivatives there.
    reflects = low < -0.5
    swaps = reflects & (-low > n + 1)
    start, step = where(swaps, -low, n + 1), where(swaps, n + 1, -low)
    factor = gammas.gammaln(where(reflects, step, low + 1))
    size = np.exp(where(reflects, factor, -factor) - log_gamma_ratio(start, step))
    # Beside a whole k, the difference would round the fraction of n away.
    sine = alternating(np.rint(n)) * alternating(np.rint(k)) * sin_pi((k - np.rint(k)) - (n - np.rint(n)))
    sine = where(is_whole(k) & (2 * k >= n), sine, sin_pi(-low))
    model = size * where(reflects, _sign_between_poles(n + 1) * _sign_between_poles(high + 1) * sine / math.pi, 1)
    # A product of a few factors keeps the last digits of a count.
    top, bottom = (
        math.prod(where(i <= low, start + i, 1) for i in range(1, MOST_FACTORS + 1)) for start in (high, 0.0)
    )
    is_short = is_whole(k) & is_whole(low) & (low + high == n) & (low >= 0) & (low <= MOST_FACTORS) & np.isfinite(top)
    value = where(is_short, top / bottom, model)
    return where(_is_pole(n + 1), np.nan, surrogate(where(is_whole(n) & is_whole(k), np.rint(value), value), model))


def _counts(n: ArrayLike, k: ArrayLike) -> list[Staged]:
    """As floats of the width that SciPy's ufuncs take them in."""
    n, k = strong(n), strong(k)
    return [real(convert(x, dtype)) for x, dtype in zip((n, k), loop_dtypes(scipy.special.binom, (n, k)))]


def _within_range(count: Callable[[Staged, Staged], Staged], n: Staged, k: Staged) -> Staged:
    return with_held_decisions(lambda: where((k <= n) & (n >= 0) & (k >= 0), count(n, k), 0))


def _multisets(n: Staged, k: Staged) -> Staged:
    count = binom(n + k - 1, k)
    return where((k == 0) & (n == 0), 1, surrogate(where((k == 0) & (n >= 0), 1, count), count))


@implements(scipy.special.comb)
def comb(N: ArrayLike, k: ArrayLike, *, exact: bool = False, repetition: bool = False) -> Staged:
    only("exact", exact, False)
    n, k = _counts(N, k)
    if repetition:
        return with_held_decisions(_multisets, n, k)
    return _within_range(binom, n, k)


@in_double
def _falling_factorial(n: Staged, k: Staged) -> Staged:
    """Its whole factors are multiplied out, so it is exact where a float holds it."""
    n, k = np.broadcast_arrays(n, k)
    start, steps = held(n - k + 1), held(where(k <= n, np.floor(k), 0))

    def extend(i: Staged, product: Staged) -> list[Staged]:
        return [product * where(i < steps, start + (held(k) - (i + 1)), 1)]

    count = np.minimum(np.max(steps, initial=0), len(_FACTORIALS))
    (product,) = for_loop(convert(count, INDEX), extend, [np.ones_like(start)])
    value = product * where(k == steps, 1, np.exp(log_gamma_ratio(start, k - steps)))
    return surrogate(value, np.exp(-log_gamma_ratio(n + 1, -k)))


@implements(scipy.special.perm)
def perm(N: ArrayLike, k: ArrayLike, exact: bool = False) -> Staged:
    only("exact", exact, False)
    return _within_range(_falling_factorial, *_counts(N, k))


@implements(scipy.special.factorial)
def factorial(n: ArrayLike, exact: bool = False, extend: str = "zero") -> Staged:
    only("exact", exact, False)
    only("extend", extend, "zero")
    if strong(n).dtype.kind == "b":
        raise Unsupported("factorial of bools is not compiled")
    n = real(filled(n) if isinstance(n, Array) else n)
    value, n = gamma(n + 1), held(n)
    is_listed = is_whole(n) & (n >= 0) & (n < len(_FACTORIALS))
    listed = convert(take_unchecked(strong(_FACTORIALS), convert(where(is_listed, n, 0), INDEX)), n.dtype)
    return convert(where(n < 0, 0, surrogate(where(is_listed, listed, value), value)), FLOAT)


@implements(scipy.special.polygamma)
def polygamma(n: ArrayLike, x: ArrayLike) -> Staged:
    order = strong(n)
    if order.ndim or order.dtype.kind not in "iu" or operator.index(order) < 0:
        raise Unsupported("polygamma is compiled for one order, which is an int and not negative")
    return fresh_array(gammas.Polygamma(operator.index(order))(convert(real(x), FLOAT)))
