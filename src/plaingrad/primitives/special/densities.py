"""The gamma and beta densities, of float64, to full precision at any shapes and with every derivative at the ends.

Near an end, a density is a power times a smooth function. Elsewhere it is the exponential of a saddle-point form,
which leaves out the large terms that cancel between the powers and the gamma functions.
"""

from __future__ import annotations

import numpy as np

from plaingrad.primitives.elementwise import where
from plaingrad.primitives.special.gammas import LOG_ROOT_TAU, STIRLING_START, gammaln, log_beta, stirling_remainder
from plaingrad.primitives.special.logarithms import deviance, power
from plaingrad.primitives.surrogates import finite, held, surrogate
from plaingrad.staging.staged import Staged


def _log_peak(a: Staged) -> Staged:
    """log(aᵃ exp(-a) / Γ(a))."""
    far = 0.5 * np.log(a) - LOG_ROOT_TAU - stirling_remainder(a)
    return where(a < STIRLING_START, a * np.log(a) - a - gammaln(a), far)


def gamma_density(a: Staged, x: Staged) -> Staged:
    x = finite(x)
    is_near, far = x < 1, where(x < 1, 1, x)
    # The derivatives of log Γ(a) would cancel those of its exponential as a vanishes.
    rest = (a - 1) * np.log(far) - x - gammaln(a + 1)
    saddle = _log_peak(a) - deviance(a, far, a - far) - np.log(far) - np.log(a)
    return power(where(is_near, x, 1), a - 1) * (a * np.exp(surrogate(where(is_near, rest, saddle), rest)))


def beta_density(a: Staged, b: Staged, x: Staged) -> Staged:
    is_low = x < 0.5
    p, q, z = where(is_low, a, b), where(is_low, b, a), where(is_low, x, 1 - x)
    # In units of 1 / size, the power and the rest do not overflow against each other.
    total, size = a + b, held(a + b + 1)
    is_near = z * size < 1
    far = where(is_near, 1 / size, z)
    powers = (p - 1) * np.log(far) + (q - 1) * np.log1p(-z)
    gap = p * (1 - z) - q * z
    near = powers + a * np.log1p(b / a) + b * np.log1p(a / b)
    saddle = -deviance(p, total * z, gap) - deviance(q, total * (1 - z), -gap) - np.log(z * (1 - z))
    rest = _log_peak(a) + _log_peak(b) - _log_peak(total) + where(is_near, near, saddle)
    return power(where(is_near, z * size, 1), p - 1) * np.exp(surrogate(rest, powers - log_beta(a, b)))
