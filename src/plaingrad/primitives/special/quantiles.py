"""Implicit reparameterisation: a draw moves with the shapes of its distribution as the quantile at that point does.

With F(x, a) held fixed, dx/da = -(dF/da) / (dF/dx). That needs no inverse of F, and no knowledge of the sampler.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from plaingrad.primitives.elementwise import Derivative, Elementwise, chain_rule, where
from plaingrad.primitives.promotion import broadcast_shape
from plaingrad.primitives.shapes import broadcast
from plaingrad.primitives.special.incomplete import beta_tail, gamma_tail
from plaingrad.staging.staged import Staged, Tangent


def _gamma(a: Staged, x: Staged) -> Staged:
    return where(x == 0, 0, gamma_tail(a, x).drift)


def _beta(share_of_a: float, a: Staged, b: Staged, x: Staged) -> Staged:
    return where((x == 0) | (x == 1), 0, beta_tail(a, b, x, 1 - x, share_of_a).drift)


def _log_odds(share_of_a: float, a: Staged, b: Staged, odds: Staged) -> Staged:
    """The derivative of log(odds), where odds / (1 + odds) has a beta distribution."""
    z, rest = odds / (1 + odds), 1 / (1 + odds)
    return beta_tail(a, b, z, rest, share_of_a).drift / (z * rest)


def _power(a: Staged, x: Staged) -> Staged:
    """For a distribution of which xᵃ does not depend on `a`."""
    return where(x == 0, 0, -x * np.log(x) / a)


def _triangular(corner: int, left: Staged, mode: Staged, right: Staged, x: Staged) -> Staged:
    """On each side of the mode, the distance from the end goes as the root of that side's length times the whole."""
    is_left = x < mode
    end = where(is_left, left, right)
    by_mode, by_far_end = (x - end) / (2 * (mode - end)), abs(x - end) / (2 * (right - left))
    return by_mode if corner == 1 else where(is_left == (corner == 0), 1 - by_mode - by_far_end, by_far_end)


# For a method of a generator, the derivative in each parameter, as a function of the parameters and the draw.
DRIFTS: dict[str, tuple[Derivative, ...]] = {
    "standard_gamma": (_gamma,),
    "chisquare": (lambda df, x: _gamma(df / 2, x / 2),),
    "beta": (lambda a, b, x: _beta(1.0, a, b, x), lambda a, b, x: _beta(0.0, a, b, x)),
    "f": (
        lambda m, n, x: x * (_log_odds(1.0, m / 2, n / 2, m * x / n) / 2 - 1 / m),
        lambda m, n, x: x * (_log_odds(0.0, m / 2, n / 2, m * x / n) / 2 + 1 / n),
    ),
    "standard_t": (lambda n, x: x / 2 * (_log_odds(0.0, broadcast(0.5, ()), n / 2, x * x / n) / 2 + 1 / n),),
    "weibull": (_power,),
    "power": (_power,),
    "pareto": (lambda a, x: -(1 + x) * np.log1p(x) / a,),
    "triangular": tuple(lambda *operands, corner=corner: _triangular(corner, *operands) for corner in range(3)),
}


@dataclass(frozen=True)
class Reparameterised(Elementwise):
    """`x`, a constant that `method` has drawn with these parameters, as a function of them."""

    name = "reparameterised"
    inputs = ("x", "*parameters")
    method: str

    def compute(self, *operands: Any) -> Any:
        return np.broadcast_arrays(*operands)[0].copy()

    def expand(self, *operands: Staged) -> Staged:
        return broadcast(operands[0], broadcast_shape(*(x.type.shape for x in operands)))

    def jvp(self, primals: Sequence[Staged], out: Staged, tangents: Sequence[Staged]) -> Tangent:
        return chain_rule(tangents[1:], DRIFTS[self.method], *primals[1:], out)
