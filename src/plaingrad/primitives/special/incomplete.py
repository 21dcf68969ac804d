"""The incomplete gamma and beta functions, and their inverses.

Their derivatives in a shape parameter have no closed form. They come from differentiating a series or a continued
fraction, whose length is fixed beforehand: at a whole parameter the value ends early, but its derivative does not.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from plaingrad.ir import FLOAT, INDEX
from plaingrad.primitives.control import for_loop
from plaingrad.primitives.elementwise import where
from plaingrad.primitives.promotion import broadcast_shape, convert
from plaingrad.primitives.reductions import Max
from plaingrad.primitives.shapes import broadcast
from plaingrad.primitives.special.densities import beta_density, gamma_density
from plaingrad.primitives.special.family import Special, declare_special, in_double
from plaingrad.primitives.special.gammas import PolygammaDifference, digamma, gammaln, log_beta
from plaingrad.primitives.special.logarithms import power, power_times_log
from plaingrad.primitives.surrogates import finite, held, surrogate
from plaingrad.primitives.ufuncs import is_root_of_zero
from plaingrad.staging.loci import Kind, Locus, ends
from plaingrad.staging.staged import Staged

LARGEST_SHAPE = 1e13  # Beyond it a derivative is NaN, since its series would take seconds.
NEAR_END = 1e-12  # Below it, two terms of the series of a quantile give its derivatives.


class Tail(NamedTuple):
    """The tail that converges at a point: whether it is the lower, and how it depends on one shape."""

    is_lower: Staged
    growth: Staged  # The derivative of its logarithm.
    length: Staged  # Its ratio to the density.

    @property
    def drift(self) -> Staged:
        """The derivative of the quantile that lies at the point."""
        return where(self.is_lower, -self.length, self.length) * self.growth


def _descend(size: Staged, step: Callable[..., Sequence[Staged]], initial: Sequence[float]) -> list[Staged]:
    """Run `step(k, *state)` for k down to 1, from where the terms are negligible for parameters of this size."""
    state = [where(size > LARGEST_SHAPE, np.nan, broadcast(value, size.shape)) for value in initial]
    size = held(where((size > 0) & (size <= LARGEST_SHAPE), size, 0))
    largest = np.maximum(Max(tuple(range(size.ndim)))(size), 0) if size.ndim else size
    count = convert(100 + 10 * np.sqrt(largest), INDEX)
    return for_loop(count, lambda i, *now: step(convert(count - i, FLOAT), *now), state, [x.type for x in state])


def _spread(*operands: Staged) -> list[Staged]:
    shape = broadcast_shape(*(x.type.shape for x in operands))
    return [broadcast(x, shape) for x in operands]


def gamma_tail(a: Staged, x: Staged) -> Tail:
    a, x = _spread(a, finite(x))
    below = x < a + 1
    near, far = where(below, x, 0), where(below, a + 1, x)

    def step(k: Staged, series: Staged, dseries: Staged, fraction: Staged, dfraction: Staged) -> list[Staged]:
        ratio, quotient = near / (a + k), k * (a - k) / fraction
        return [
            1 + ratio * series,
            ratio * (dseries - series / (a + k)),
            far - a + (2 * k - 1) + quotient,
            (k - quotient * dfraction) / fraction - 1,
        ]

    # Far from the mean, both converge geometrically.
    series, dseries, fraction, dfraction = _descend(where(abs(x - a) < 0.5 * a, a, 0), step, [1.0, 0.0, 1.0, 0.0])
    growth = np.log(x) - digamma(where(below, a + 1, a)) + where(below, dseries / series, -dfraction / fraction)
    return Tail(below, growth, where(below, x / a * series, x / fraction))


@in_double
def _gammainc_in_shape(a: Staged, x: Staged) -> Staged:
    tail = gamma_tail(a, x)
    derivative = where(tail.is_lower, gammainc(a, x), -gammaincc(a, x)) * tail.growth
    # At 0, each derivative vanishes or is infinite as that of the leading term does.
    return where(x == 0, power_times_log(x, a), derivative)


def beta_tail(a: Staged, b: Staged, x: Staged, rest: Staged, share_of_a: float) -> Tail:
    """As `a` moves by its share of 1, and `b` by the remainder. `rest` is 1 - x, which may be known better than x."""
    a, b, x, rest = _spread(a, b, x, rest)
    # The fraction converges quickly below the mean, and I(a, b, x) = 1 - I(b, a, 1 - x).
    below = x * (b + 1) < rest * (a + 1)
    p, q, z, y = where(below, a, b), where(below, b, a), where(below, x, rest), where(below, rest, x)
    dp = where(below, share_of_a, 1 - share_of_a)
    dq = 1 - dp
    excess, dexcess = p * y - q * z + 1, dp * y - dq * z

    # The even part of the usual fraction, whose terms do not cancel as z nears 1. Its factor p is left out.
    def step(m: Staged, fraction: Staged, dfraction: Staged) -> list[Staged]:
        middle, first, second, third = p + (2 * m - 1), p + (m - 1), p + q + (m - 1), p + (2 * m + 1)
        weight, reach, share = m * z / middle, excess + m * (1 + y), (p + m) / third
        divisor = m + (q - m) * weight + share * reach + fraction
        ddivisor = dq * weight + dp * ((m + 1) / third * reach / third - (q - m) * weight / middle)
        factor = where(m == 1, 1, first) / middle * second * weight * z / divisor
        growth = dp * (where(m == 1, -1, m / first) + (m - q) / second) / middle + dq / second
        growth = growth - (ddivisor + share * dexcess + dfraction) / divisor
        return [factor * (q - m), factor * (dq + (q - m) * growth)]

    is_central = excess < 0.5 * p * y + 1
    fraction, dfraction = _descend(where(is_central, np.minimum(a, b), 0), step, [0.0, 0.0])
    fraction, dfraction = fraction + excess / (p + 1), dfraction + (dexcess - dp * excess / (p + 1)) / (p + 1)
    moves_p = dp == 1
    base, other = where(moves_p, z, y), where(moves_p, y, z)
    logarithm = where(base < 0.5, np.log(base), np.log1p(-other))
    normalising = PolygammaDifference(0)(where(moves_p, p + 1, q), where(moves_p, q - 1, p))
    return Tail(below, logarithm + normalising - dfraction / fraction, z * y / (p * fraction))


def _betainc_in_shape(share_of_a: float, a: Staged, b: Staged, x: Staged) -> Staged:
    tail = beta_tail(a, b, x, 1 - x, share_of_a)
    derivative = where(tail.is_lower, betainc(a, b, x), -betaincc(a, b, x)) * tail.growth
    # At an end, the derivative of the leading term zᵖ / (p B(p, q)).
    p, q, z, moves_p = where(x == 0, a, b), where(x == 0, b, a), where(x == 0, x, 1 - x), (x == 0) == (share_of_a == 1)
    growth = PolygammaDifference(0)(q, p)
    leading = where(moves_p, power_times_log(z, p), power(z, p) * growth * np.exp(np.minimum(-log_beta(p, q), 700)) / p)
    return where(x == 0, leading, where(x == 1, -leading, derivative))


def _signed(sign: int, formula: Callable[..., Staged]) -> Callable[..., Staged]:
    """A derivative, from a formula of the inputs in float64."""
    return lambda *operands: sign * in_double(formula)(*operands[:-1])


def _roots_at_ends(operand: int, *, at_one: bool) -> tuple[Locus, ...]:
    """Where the argument is at an end of its range, from which the function grows as the root that a shape gives."""

    def is_root(order: int, *operands: Staged) -> Staged:
        x, (a, b) = operands[operand], (operands[0], operands[operand - 1])
        return is_root_of_zero(order, x, a, None) | (at_one and is_root_of_zero(order, 1 - x, b, None))

    return (Locus(Kind.END, operand=operand, test=is_root),)


gammainc, gammaincc = (
    declare_special(
        name, a=_signed(sign, _gammainc_in_shape), x=_signed(sign, gamma_density), loci=_roots_at_ends(1, at_one=False)
    )
    for name, sign in (("gammainc", 1), ("gammaincc", -1))
)
betainc, betaincc = (
    declare_special(
        name,
        a=_signed(sign, partial(_betainc_in_shape, 1.0)),
        b=_signed(sign, partial(_betainc_in_shape, 0.0)),
        x=_signed(sign, beta_density),
        loci=_roots_at_ends(2, at_one=True),
    )
    for name, sign in (("betainc", 1), ("betaincc", -1))
)

# The derivatives of an inverse follow from those of the function.
_gamma_drift = in_double(lambda a, _, x: gamma_tail(a, x).drift)
_gammaincinv = declare_special(
    "gammaincinv", a=_gamma_drift, p=in_double(lambda a, _, x: 1 / gamma_density(a, x)), loci=ends(0, 1, operand=1)
)
_gammainccinv = declare_special(
    "gammainccinv", a=_gamma_drift, q=in_double(lambda a, _, x: -1 / gamma_density(a, x)), loci=ends(0, 1, operand=1)
)
_betaincinv = declare_special(
    "betaincinv",
    a=in_double(lambda a, b, _, x: beta_tail(a, b, x, 1 - x, 1.0).drift),
    b=in_double(lambda a, b, _, x: beta_tail(a, b, x, 1 - x, 0.0).drift),
    p=in_double(lambda a, b, _, x: 1 / beta_density(a, b, x)),
    loci=ends(0, 1, operand=2),
)


def _leading_term(a: Staged, p: Staged, log_factor: Staged) -> Staged:
    """The x for which xᵃ = p exp(log_factor)."""
    return power(p, 1 / a) * np.exp(log_factor / a)


def _gamma_quantile(inverse: Special, a: Staged, given: Staged, p: Staged) -> Staged:
    x = inverse(a, given)
    # Right to the second term, and exact at a = 1.
    rate = 2 / (a + 1)
    near = -np.log1p(-rate * _leading_term(a, p, gammaln(a + 1))) / rate
    return surrogate(x, where(x < NEAR_END, near, x))


def gammaincinv(a: Staged, p: Staged) -> Staged:
    return _gamma_quantile(_gammaincinv, a, p, p)


def gammainccinv(a: Staged, q: Staged) -> Staged:
    return _gamma_quantile(_gammainccinv, a, q, 1 - q)


def betaincinv(a: Staged, b: Staged, p: Staged) -> Staged:
    x = _betaincinv(a, b, p)
    # A quantile near 1 has lost its distance from 1, which its mirror image keeps.
    is_low = (x < 0.5) | (p < 1e-3)
    a, b, p = where(is_low, a, b), where(is_low, b, a), where(is_low, p, 1 - p)
    z, rate = _betaincinv(a, b, p), 2 / (a + 1)
    near = -np.expm1(np.log1p(-rate * b * _leading_term(a, p, np.log(a) + log_beta(a, b))) / b) / rate
    z = where(z * (b + 1) < NEAR_END, near, z)
    return surrogate(x, where(is_low, z, 1 - z))
