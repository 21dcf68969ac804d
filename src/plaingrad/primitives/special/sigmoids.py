"""The logistic function, the error functions, and their inverses."""

from __future__ import annotations

import math

import numpy as np

from plaingrad.primitives.elementwise import where
from plaingrad.primitives.special.coefficients import ERFCX, FAR_ERFINV, NEAR_ERFINV
from plaingrad.primitives.special.family import Special, declare_special, with_derivatives
from plaingrad.primitives.surrogates import finite
from plaingrad.staging.loci import ends
from plaingrad.staging.registry import register
from plaingrad.staging.staged import Staged

ERF_PEAK = 2 / math.sqrt(math.pi)  # The derivative of erf at 0.
ROOT_HALF = math.sqrt(0.5)

# From here on, this many terms of Laplace's continued fraction give the derivative of erfcx to double precision.
FRACTION_START, FRACTION_TERMS = 10, 12


def _logit(p: Staged) -> Staged:
    # Near 1/2, the odds are too close to 1 for their logarithm to be accurate.
    return where(p > 0.25, np.log1p((2 * p - 1) / (1 - p)), np.log(p / (1 - p)))


def _positive_erfcx(x: Staged) -> Staged:
    return ERFCX(where(x == np.inf, 1, (x - 4) / (x + 4))) / (x + 0.5)


def _erfcx(x: Staged) -> Staged:
    positive = _positive_erfcx(abs(x))
    return where(x < 0, 2 * np.exp(x * x) - positive, positive)


def _laplace_fraction(x: Staged) -> Staged:
    """The `f` of √π erfcx(x) = 1 / (x + 1 / 2f), from `FRACTION_START` on."""
    fraction = x
    for k in range(FRACTION_TERMS, 1, -1):
        fraction = x + (k / 2) / fraction
    return fraction


def _erfcx_derivative(x: Staged, y: Staged) -> Staged:
    # The two terms of the plain formula cancel for large x.
    far = where(x > FRACTION_START, finite(x), FRACTION_START)
    return where(x > FRACTION_START, -y / _laplace_fraction(far), 2 * x * y - ERF_PEAK)


def _log_ndtr(x: Staged) -> Staged:
    scaled_tail, exponent = 0.5 * _positive_erfcx(abs(x) * ROOT_HALF), -0.5 * x * x
    return where(x < 0, np.log(scaled_tail) + exponent, np.log1p(-scaled_tail * np.exp(exponent)))


def _log_ndtr_derivative(x: Staged, y: Staged) -> Staged:
    peak = ERF_PEAK * ROOT_HALF
    x = finite(x)
    # In the far tail this is -x and a small rest, which keeps the digits of the higher derivatives.
    far = ROOT_HALF * where(x < -FRACTION_START / ROOT_HALF, -x, FRACTION_START / ROOT_HALF)
    near = where(x < 0, peak / erfcx(-ROOT_HALF * x), 0.5 * peak * np.exp(-0.5 * x * x - y))
    return where(x < -FRACTION_START / ROOT_HALF, ROOT_HALF / _laplace_fraction(far) - x, near)


def _erfinv(x: Staged, gap: Staged) -> Staged:
    """erfinv(x), given 1 - |x|, which the caller may know more precisely than x tells."""
    w, root = -np.log(gap * (2 - gap)), np.sqrt(-np.log(gap))
    far = where(gap == 0, np.inf, root * FAR_ERFINV(1 / np.sqrt(root)))
    return where(w < NEAR_ERFINV.high, x * NEAR_ERFINV(w), np.copysign(far, x))


def _bell(x: Staged) -> Staged:
    return np.exp(-np.square(finite(x)))


@with_derivatives(x=lambda x, y: -y * np.tanh(0.5 * x))
def logistic_density(x: Staged) -> Staged:
    """The derivative of `expit`, from the parts of its value."""
    odds = np.exp(-x)
    share = 1 / (1 + odds)
    return share * where(x > 0, odds * share, 1 - share)


@with_derivatives(x=lambda x, y: -np.tanh(0.5 * x))
def log_logistic_density(x: Staged) -> Staged:
    return -abs(x) - 2 * np.log1p(np.exp(-abs(x)))


class LogExpit(Special):
    name = "log_expit"
    derivatives = (lambda x, y: expit(-x),)

    def expand(self, x: Staged) -> Staged:
        return np.minimum(x, 0) - np.log1p(np.exp(-abs(x)))


class Expit(Special):
    name = "expit"
    derivatives = (lambda x, y: logistic_density(x),)

    def expand(self, x: Staged) -> Staged:
        return 1 / (1 + np.exp(-x))


expit: Special = register(Expit)()
log_expit = register(LogExpit)()
logit = declare_special("logit", p=lambda p, y: 1 / (p * (1 - p)), expand=_logit, loci=ends(0, 1))

erf = declare_special("erf", x=lambda x, y: ERF_PEAK * _bell(x))
erfc = declare_special("erfc", x=lambda x, y: -ERF_PEAK * _bell(x))
erfcx = declare_special("erfcx", x=_erfcx_derivative, expand=_erfcx)
log_ndtr = declare_special("log_ndtr", x=_log_ndtr_derivative, expand=_log_ndtr)
erfinv = declare_special(
    "erfinv", x=lambda x, y: np.exp(y * y) / ERF_PEAK, expand=lambda x: _erfinv(x, 1 - abs(x)), loci=ends(1, -1)
)
erfcinv = declare_special(
    "erfcinv",
    q=lambda q, y: np.exp(y * y) / -ERF_PEAK,
    expand=lambda q: _erfinv(1 - q, np.minimum(q, 2 - q)),
    loci=ends(0, 2),
)
