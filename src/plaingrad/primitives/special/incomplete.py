"""The incomplete gamma and beta functions, and Student's distribution.

Their slopes in a shape parameter have no closed form. They come from differentiating a series or a continued
fraction, whose length is fixed beforehand: at a whole parameter the value ends early, but its slope does not.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import numpy as np

from plaingrad.ir import FLOAT, INDEX
from plaingrad.primitives.control import for_loop
from plaingrad.primitives.elementwise import scale, where
from plaingrad.primitives.promotion import broadcast_shape, convert
from plaingrad.primitives.reductions import Max
from plaingrad.primitives.shapes import StopGradient, broadcast
from plaingrad.primitives.special.family import declare, in_double
from plaingrad.primitives.special.gammas import digamma, gammaln, log_beta, log_gamma_ratio
from plaingrad.primitives.staged import Value

_CENTRAL_TERMS = 16  # Each is at most a thirtieth of the one before.


def _descend(size: Value, step: Callable[..., Sequence[Value]], initial: Sequence[Value], like: Value) -> list[Value]:
    """Run `step(k, *state)` for k down to 1, from where the terms are negligible for parameters of this size."""
    size = StopGradient()(where((size > 0) & (size < np.inf), size, 0))
    largest = np.maximum(Max(tuple(range(size.ndim)))(size), 0) if size.ndim else size
    count = convert(100 + 10 * np.sqrt(largest), INDEX)
    state = [broadcast(value, like.shape) for value in initial]
    return for_loop(count, lambda i, *now: step(convert(count - i, FLOAT), *now), state, [x.type for x in state])


def _spread(*operands: Value) -> list[Value]:
    shape = broadcast_shape(*(x.type.shape for x in operands))
    return [broadcast(x, shape) for x in operands]


def _gamma_density(a: Value, x: Value) -> Value:
    return where(x == np.inf, 0, np.exp(scale(a - 1, np.log(x)) - x - gammaln(a)))


@in_double
def _gammainc_in_shape(a: Value, x: Value) -> Value:
    a, x = _spread(a, x)
    below = x < a + 1
    near, far = where(below, x, 0), where(below | (x == np.inf), a + 1, x)

    def step(k: Value, series: Value, dseries: Value, fraction: Value, dfraction: Value) -> list[Value]:
        ratio, quotient = near / (a + k), k * (a - k) / fraction
        return [
            1 + ratio * series,
            ratio * (dseries - series / (a + k)),
            far - a + (2 * k - 1) + quotient,
            (k - quotient * dfraction) / fraction - 1,
        ]

    series, dseries, fraction, dfraction = _descend(a, step, [1.0, 0.0, np.inf, 0.0], x)
    lower = scale(gammainc(a, x), np.log(x) - digamma(a + 1) + dseries / series)
    upper = scale(gammaincc(a, x), np.log(x) - digamma(a) - dfraction / fraction)
    return where(below, lower, -upper)


def _beta_density(a: Value, b: Value, x: Value) -> Value:
    return np.exp(scale(a - 1, np.log(x)) + scale(b - 1, np.log1p(-x)) - log_beta(a, b))


@in_double
def _betainc_in_first(a: Value, b: Value, x: Value) -> Value:
    return _betainc_slope(a, b, x, 1.0)


@in_double
def _betainc_in_second(a: Value, b: Value, x: Value) -> Value:
    return _betainc_slope(a, b, x, 0.0)


def _betainc_slope(a: Value, b: Value, x: Value, share_of_a: float) -> Value:
    """The slope as `a` moves by its share of 1, and `b` by the rest."""
    a, b, x = _spread(a, b, x)
    # The fraction converges quickly below the mean, and I(a, b, x) = 1 - I(b, a, 1 - x).
    below = x * (a + b + 2) < a + 1
    p, q, z = where(below, a, b), where(below, b, a), where(below, x, 1 - x)
    dp = where(below, share_of_a, 1 - share_of_a)
    dq = 1 - dp

    def step(m: Value, fraction: Value, dfraction: Value) -> list[Value]:
        first, second, third = p + 2 * m, p + (2 * m - 1), p + (2 * m - 2)
        weight = m * z / (first * second)
        even = (q - m) * weight
        deven = dq * weight - dp * even * (1 / first + 1 / second)
        odd = -(p + (m - 1)) * (p + q + (m - 1)) * z / (second * third)
        dodd = odd * (1 / (p + q + (m - 1)) + dp * (1 / (p + (m - 1)) - 1 / second - 1 / third))
        for term, dterm in ((even, deven), (odd, dodd)):
            quotient = term / fraction
            fraction, dfraction = 1 + quotient, (dterm - quotient * dfraction) / fraction
        return [fraction, dfraction]

    fraction, dfraction = _descend(np.minimum(a, b), step, [1.0, 0.0], x)
    growth = scale(dp, np.log(z) - digamma(p + 1)) + scale(dq, np.log1p(-z) - digamma(q)) + digamma(p + q)
    return scale(where(below, betainc(a, b, x), -betaincc(a, b, x)), growth - dfraction / fraction)


def log_student_density(df: Value, t: Value) -> Value:
    normal = df == np.inf
    df = where(normal, 1, df)
    value = log_gamma_ratio(0.5 * df, 0.5) - 0.5 * np.log(math.pi * df) - 0.5 * (df + 1) * np.log1p(t * t / df)
    return where(normal, -0.5 * (t * t + math.log(2 * math.pi)), value)


def _central_slope(df: Value, t: Value) -> Value:
    """From stdtr = 1/2 + t · density · ₂F₁((df + 1)/2, 1; 3/2; z), with z = t² / (df + t²)."""
    middle, z = 0.5 * (df + 1), t * t / (df + t * t)
    dz = -z / (df + t * t)

    def step(i: Value, series: Value, dseries: Value) -> list[Value]:
        k = convert(_CENTRAL_TERMS - 1 - i, FLOAT)
        ratio, dratio = (middle + k) * z / (1.5 + k), (0.5 * z + (middle + k) * dz) / (1.5 + k)
        return [1 + ratio * series, dratio * series + ratio * dseries]

    series, dseries = for_loop(_CENTRAL_TERMS, step, [broadcast(1.0, z.shape), broadcast(0.0, z.shape)])
    growth = 0.5 * (digamma(middle) - digamma(0.5 * df) - 1 / df + np.log1p(-z)) + middle * z / df
    return t * np.exp(log_student_density(df, t)) * (growth * series + dseries)


def _tail_slope(df: Value, t: Value) -> Value:
    """From the tail, which is I(df/2, 1/2, df / (df + t²)) / 2."""
    shape = -0.25 * np.sign(t) * _betainc_in_first(0.5 * df, convert(0.5, FLOAT), df / (df + t * t))
    return shape - scale(np.exp(log_student_density(df, t)), 0.5 * t / df)


@in_double
def _stdtr_in_df(df: Value, t: Value) -> Value:
    # The tail's formula loses a small t to rounding, and is not smooth at 0.
    central = t * t * (df + 3) < 0.1 * df
    slope = where(central, _central_slope(df, where(central, t, 0)), _tail_slope(df, where(central, 1, t)))
    return where(df == np.inf, 0, slope)


gammainc = declare("gammainc", a=lambda a, x, _: _gammainc_in_shape(a, x), x=lambda a, x, _: _gamma_density(a, x))
gammaincc = declare("gammaincc", a=lambda a, x, _: -_gammainc_in_shape(a, x), x=lambda a, x, _: -_gamma_density(a, x))
betainc = declare(
    "betainc",
    a=lambda a, b, x, _: _betainc_in_first(a, b, x),
    b=lambda a, b, x, _: _betainc_in_second(a, b, x),
    x=lambda a, b, x, _: _beta_density(a, b, x),
)
betaincc = declare(
    "betaincc",
    a=lambda a, b, x, _: -_betainc_in_first(a, b, x),
    b=lambda a, b, x, _: -_betainc_in_second(a, b, x),
    x=lambda a, b, x, _: -_beta_density(a, b, x),
)
stdtr = declare("stdtr", df=lambda df, t, _: _stdtr_in_df(df, t), t=lambda df, t, _: np.exp(log_student_density(df, t)))

# The slopes of an inverse follow from those of the function.
gammaincinv = declare(
    "gammaincinv",
    a=lambda a, p, x: -_gammainc_in_shape(a, x) / _gamma_density(a, x),
    p=lambda a, p, x: 1 / _gamma_density(a, x),
)
gammainccinv = declare(
    "gammainccinv",
    a=lambda a, q, x: -_gammainc_in_shape(a, x) / _gamma_density(a, x),
    q=lambda a, q, x: -1 / _gamma_density(a, x),
)
betaincinv = declare(
    "betaincinv",
    a=lambda a, b, p, x: -_betainc_in_first(a, b, x) / _beta_density(a, b, x),
    b=lambda a, b, p, x: -_betainc_in_second(a, b, x) / _beta_density(a, b, x),
    p=lambda a, b, p, x: 1 / _beta_density(a, b, x),
)
stdtrit = declare(
    "stdtrit",
    df=lambda df, p, t: -_stdtr_in_df(df, t) * np.exp(-log_student_density(df, t)),
    p=lambda df, p, t: np.exp(-log_student_density(df, t)),
)
