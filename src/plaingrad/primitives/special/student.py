"""Student's distribution, with derivatives in its degrees of freedom that keep their digits as it nears the normal."""

from __future__ import annotations

import math

import numpy as np

from plaingrad.ir import FLOAT
from plaingrad.primitives.control import for_loop
from plaingrad.primitives.elementwise import where
from plaingrad.primitives.promotion import convert
from plaingrad.primitives.shapes import broadcast
from plaingrad.primitives.special.coefficients import BERNOULLI, STUDENT_DRIFT
from plaingrad.primitives.special.family import declare_special, in_double, with_derivatives
from plaingrad.primitives.special.gammas import LOG_ROOT_TAU, STIRLING_START, PolygammaDifference, log_gamma_ratio
from plaingrad.primitives.special.incomplete import beta_tail
from plaingrad.primitives.special.logarithms import deviance
from plaingrad.primitives.special.polynomials import horner
from plaingrad.primitives.surrogates import finite
from plaingrad.staging.loci import ends
from plaingrad.staging.staged import Staged

CENTRAL_TERMS = 16  # Each is at most a thirtieth of the one before.
NEARLY_NORMAL = 500  # The series in 1 / df serves where df exceeds this many times 1 + t².


def _score(df: Staged, t: Staged) -> Staged:
    """The derivative of the log density in `df`."""
    df, square = finite(df), np.square(finite(t))
    step, z, rest = 1 / df, square / (df + square), df / (df + square)
    # The terms in 1 / df cancel, in the derivative of the normalising factor as in that of the kernel.
    series = step * step * horner(step * step, [(4**k - 1) * b / (2 * k) for k, b in enumerate(BERNOULLI, 1)])
    factor = where(df < 3 * STIRLING_START, 0.5 * (PolygammaDifference(0)(0.5 * df, 0.5) - step), series)
    return factor + 0.5 * (z * step - deviance(1, rest, z))


def _derivative_in_deviate(df: Staged, t: Staged) -> Staged:
    df, t = finite(df), finite(t)
    return -t * (1 + 1 / df) / (1 + t * (t / df))


@with_derivatives(df=lambda df, t, _: _score(df, t), t=lambda df, t, _: _derivative_in_deviate(df, t))
def log_student_density(df: Staged, t: Staged) -> Staged:
    value = log_gamma_ratio(0.5 * df, 0.5) - 0.5 * np.log(math.pi * df) - 0.5 * (df + 1) * np.log1p(t * t / df)
    return where(df == np.inf, -0.5 * t * t - LOG_ROOT_TAU, value)


def _central_drift(df: Staged, t: Staged) -> Staged:
    """From stdtr = 1/2 + t · density · ₂F₁((df + 1)/2, 1; 3/2; z), with z = t² / (df + t²)."""
    middle, z = 0.5 * (df + 1), t * t / (df + t * t)
    dz = -z / (df + t * t)

    def step(i: Staged, series: Staged, dseries: Staged) -> list[Staged]:
        k = convert(CENTRAL_TERMS - 1 - i, FLOAT)
        ratio, dratio = (middle + k) * z / (1.5 + k), (0.5 * z + (middle + k) * dz) / (1.5 + k)
        return [1 + ratio * series, dratio * series + ratio * dseries]

    series, dseries = for_loop(CENTRAL_TERMS, step, [broadcast(1.0, z.shape), broadcast(0.0, z.shape)])
    return -t * (_score(df, t) * series + dseries)


def _tail_drift(df: Staged, t: Staged) -> Staged:
    """From the tail, which is I(df/2, 1/2, x) / 2 with x = df / (df + t²)."""
    x, rest = df / (df + t * t), t * t / (df + t * t)
    tail = beta_tail(0.5 * df, convert(0.5, FLOAT), x, rest, 1.0)
    return t * (0.5 / df - 0.25 * tail.drift / (x * rest))


def _drift(df: Staged, t: Staged) -> Staged:
    """The derivative in `df` of the quantile that lies at `t`."""
    df, t = finite(df), finite(t)
    # The tail's formula is not smooth at 0, and its two terms cancel as df grows.
    is_normal, is_central = df > NEARLY_NORMAL * (1 + t * t), t * t * (df + 3) < 0.1 * df
    step, small = 1 / df, where(is_normal & (abs(t) < 100), t, 0)
    normal = small * step * step * horner(step, [horner(small * small, row) for row in STUDENT_DRIFT])
    central, tail = _central_drift(df, where(is_central, t, 0)), _tail_drift(df, where(is_central, 1, t))
    return where(is_normal, normal, where(is_central, central, tail))


def _density(df: Staged, t: Staged) -> Staged:
    return np.exp(log_student_density(df, t))


stdtr = declare_special(
    "stdtr",
    df=in_double(lambda df, t, _: -_density(df, t) * _drift(df, t)),
    t=in_double(lambda df, t, _: _density(df, t)),
)
stdtrit = declare_special(
    "stdtrit",
    df=in_double(lambda df, _, t: _drift(df, t)),
    p=in_double(lambda df, _, t: np.exp(-log_student_density(df, t))),
    loci=ends(0, 1, operand=1),
)
