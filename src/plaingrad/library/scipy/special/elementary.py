"""The derivatives of SciPy's elementary routines, of its zeta functions, and of its complex gamma functions."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
import scipy.special as S
from scipy.special import _ufuncs as U

from plaingrad.library.scipy.special.routines import ESTIMATED, Guarded, declare, declare_inverse, declare_like
from plaingrad.primitives.elementwise import where
from plaingrad.primitives.special.coefficients import BERNOULLI
from plaingrad.primitives.special.gammas import STIRLING_START, PolygammaDifference
from plaingrad.primitives.special.logarithms import power
from plaingrad.primitives.special.polynomials import horner
from plaingrad.staging.staged import Staged

DEGREE = math.pi / 180

declare("sindg", lambda x: DEGREE * S.cosdg(x))
declare("cosdg", lambda x: -DEGREE * S.sindg(x))
declare("tandg", lambda x: DEGREE * (1 + S.tandg(x) ** 2))
declare("cotdg", lambda x: -DEGREE * (1 + S.cotdg(x) ** 2))
declare("_sinpi", lambda z: math.pi * U._cospi(z))
declare("_cospi", lambda z: -math.pi * U._sinpi(z))
declare_like("radian", lambda degrees, minutes, seconds: DEGREE * (degrees + minutes / 60 + seconds / 3600))
declare_like("round", np.rint)

declare("expm1", np.exp)
declare("log1p", lambda z: 1 / (1 + z))
declare("xlogy", lambda x, y: np.log(y), lambda x, y: x / y)
declare("xlog1py", lambda x, y: S.log1p(y), lambda x, y: x / (1 + y))
declare("_log1pmx", lambda x: -x / (1 + x))
declare("_log1mexp", lambda x: np.exp(x) / np.expm1(x))
declare_like("powm1", power)
declare_inverse("inv_boxcox", S.boxcox, 0)
declare_inverse("inv_boxcox1p", S.boxcox1p, 0)


def _lambertw_slope(z: Staged, branch: Staged, tolerance: Staged) -> Any:
    w = U._lambertw(z, branch, tolerance)
    return np.exp(-w) / (1 + w)


declare("_lambertw", _lambertw_slope, None, None)
declare("wrightomega", lambda z: S.wrightomega(z) / (1 + S.wrightomega(z)))


def _trigamma(z: Staged) -> Staged:
    """By the reflection formula, the recurrence and Stirling's series."""
    is_left = z.real < 0
    right = where(is_left, 1 - z, z)
    step = 1 / (right + STIRLING_START)
    series = step * (1 + step * (0.5 + step * horner(step * step, BERNOULLI)))
    value = sum(((1 / (right + k)) ** 2 for k in range(STIRLING_START)), series)
    reflects = is_left & (abs(z.imag) < 50)  # Beyond, the sine overflows where its term has long vanished.
    return where(is_left, -value, value) + where(reflects, (math.pi / U._sinpi(where(reflects, z, 0.5))) ** 2, 0)


declare("psi", _trigamma)
declare("loggamma", S.psi)
declare("gamma", lambda z: S.gamma(z) * S.psi(z))
declare("rgamma", Guarded(lambda z: -S.rgamma(z) * S.psi(z), lambda z: (z.real < 0.1) & (abs(U._sinpi(z)) < 0.1)))
declare(
    "poch",
    Guarded(lambda z, m: S.poch(z, m) * PolygammaDifference(0)(z, m), lambda z, m: (z <= 0) | (z + m <= 0)),
    Guarded(lambda z, m: S.poch(z, m) * S.psi(z + m)),
)
declare("_lgam1p", lambda x: S.psi(1 + x))
declare_like("_factorial", lambda n: S.gamma(where(n < 0, 0, n) + 1))
declare("_stirling2_inexact", None, None)

declare("_zeta", ESTIMATED, lambda s, q: -s * U._zeta(s + 1, q))
declare("zetac _igam_fac _lanczos_sum_expg_scaled")
declare("_gen_harmonic", None)
declare("_normalized_gen_harmonic", None, None, None)
declare_like("_riemann_zeta", S.zetac)  # Of a real number, for which that keeps the digits of the tail.
declare("_riemann_zeta")
