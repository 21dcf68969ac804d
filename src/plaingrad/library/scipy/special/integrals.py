"""The derivatives of SciPy's error functions, and of its exponential, trigonometric and elliptic integrals."""

from __future__ import annotations

import cmath
import math
from functools import partial
from typing import Any

import numpy as np
import scipy.special as S

from plaingrad.library.scipy.special.cylinders import spherical
from plaingrad.library.scipy.special.routines import (
    Estimated,
    Guarded,
    Routine,
    declare,
    declare_inverse,
    declare_like,
    whole,
)
from plaingrad.primitives.elementwise import scale, where
from plaingrad.primitives.special.polynomials import horner
from plaingrad.primitives.special.sigmoids import ERF_PEAK, ROOT_HALF
from plaingrad.primitives.surrogates import finite, held
from plaingrad.staging.staged import Staged

ROOT_TAU = math.sqrt(2 * math.pi)

# From here on, the terms of the Faddeeva function's differential equation cancel, and its asymptotic series serves.
FAR = 10
_ODD_FACTORIALS = [float(math.prod(range(1, 2 * k, 2))) for k in range(18)]


def _dawson_tail(z: Staged) -> Staged:
    """The derivative of the asymptotic series of Dawson's integral."""
    step = 0.5 * (1 / z) ** 2
    return -step * horner(step, _ODD_FACTORIALS[1:])


def _wofz_slope(z: Staged) -> Staged:
    far = where(abs(z) > FAR, z, FAR)
    # The Gaussian is switched on across the real axis, where it is all of the real part.
    gaussian = where(far.imag < -1, 2, where(far.imag < 1, 1, 0)) * np.exp(-np.square(where(far.imag < 1, far, 0)))
    return where(
        abs(z) > FAR, 1j * ERF_PEAK * _dawson_tail(far) - 2 * far * gaussian, 1j * ERF_PEAK - 2 * z * S.wofz(z)
    )


def _dawsn_slope(z: Staged) -> Staged:
    is_far = (z * z).real > FAR**2
    return where(is_far, _dawson_tail(where(is_far, z, FAR)), 1 - 2 * z * S.dawsn(z))


def _voigt_profile(x: Staged, sigma: Staged, gamma: Staged) -> Staged:
    """In the wings it is a series in the variance, which holds down to the Lorentzian."""
    z = x + 1j * gamma
    is_far = (x * x + gamma * abs(held(gamma)) > 2 * FAR**2 * sigma * sigma) & (sigma >= 0)
    has_core = is_far & (gamma < sigma) & (x * x < (4 * FAR * sigma) ** 2)
    step, width = 1 / where(is_far, z, 1), where(is_far & ~has_core, 1, sigma)
    scaled = ROOT_HALF * z / width
    peak = where(is_far, where(has_core, np.exp(-np.square(where(has_core, scaled, 0))), 0), S.wofz(scaled))
    wings = where(is_far, -(step * horner((sigma * step) ** 2, _ODD_FACTORIALS)).imag / math.pi, 0)
    return wings + peak.real / (ROOT_TAU * width)


def normal_density(z: Staged) -> Staged:
    return np.exp(-0.5 * np.square(z if z.dtype.kind == "c" else finite(z))) / ROOT_TAU


def _modified_fresnel_slopes(f: np.ufunc, unit: complex, x: Staged) -> tuple[Staged, Staged]:
    return -np.exp(unit * x * x), -2 * unit * x * f(x)[1] - cmath.exp(-unit * math.pi / 4) / math.sqrt(math.pi)


def owens_slope(h: Staged, a: Staged) -> Staged:
    """The derivative of Owen's T in `a`."""
    return normal_density(h) * normal_density(a * h) / (1 + a * a)


declare("wofz", _wofz_slope)
declare("dawsn", _dawsn_slope)
declare("erf", lambda z: ERF_PEAK * np.exp(-z * z))
declare("erfc", lambda z: -ERF_PEAK * np.exp(-z * z))
declare("erfi", lambda z: ERF_PEAK * np.exp(z * z))
declare("ndtr", normal_density)
declare("log_ndtr", lambda z: ROOT_HALF * ERF_PEAK / S.erfcx(-ROOT_HALF * z))
declare_like("erfcx", lambda z: S.wofz(1j * z))
declare_like("voigt_profile", _voigt_profile)
declare_inverse("ndtri_exp", S.log_ndtr, 0)
declare("owens_t", lambda h, a: -0.5 * normal_density(h) * S.erf(ROOT_HALF * scale(a, h)), owens_slope)
declare("fresnel", lambda z: (np.sin(math.pi / 2 * z * z), np.cos(math.pi / 2 * z * z)))
for _name, _unit in ("modfresnelp", 1j), ("modfresnelm", -1j):  # Below 0, SciPy's values are not the integrals.
    declare(_name, Guarded(partial(_modified_fresnel_slopes, getattr(S, _name), _unit), lambda x: x < 0))


def _expn_slope(n: Staged, x: Staged) -> Staged:
    is_lowest = whole(n) == 0
    step = 1 / where(is_lowest, x, 1)
    return -where(is_lowest, np.exp(-x) * step * (1 + step), S.expn(np.maximum(whole(n) - 1, 0), x))


def _spence_slope(z: Staged) -> Staged:
    is_near = abs(1 - z) < 0.25
    far = where(is_near, 2, z)
    return where(is_near, -S.hyp2f1(1, 1, 2, where(is_near, 1 - z, 0)), np.log(far) / (1 - far))


declare("exp1", lambda z: -np.exp(-z) / z)
declare("expi", lambda z: np.exp(z) / z)
declare("expn", None, _expn_slope)
declare("_scaled_exp1")
declare("sici", lambda z: (spherical("j", 0, z), np.cos(z) / z))
declare("shichi", lambda z: (spherical("i", 0, z), np.cosh(z) / z))
declare("spence", _spence_slope)


def _amplitude_slope(is_first_kind: bool, phi: Any, m: Any) -> Any:
    """The derivative of an incomplete elliptic integral in m. Carlson's form of it does not cancel at m = 0."""

    def quarter(sine: Any, square: Any) -> Any:
        delta = (1 - m) * sine * sine + square
        return sine**3 / 6 * (S.elliprd(square, 1, delta) if is_first_kind else -S.elliprd(square, delta, 1))

    turns = np.rint(phi / math.pi)
    periods = np.where(turns == 0, 0, 2 * turns * quarter(1, 0))
    return periods + quarter(np.sin(phi) * (1 - 2 * (turns % 2)), np.cos(phi) ** 2)


def _delta(phi: Staged, m: Staged) -> Staged:
    return np.sqrt((1 - m) * np.sin(phi) ** 2 + np.cos(phi) ** 2)


def _jacobi_slopes(u: Staged, m: Staged) -> tuple[Staged, ...]:
    sn, cn, dn, _ = S.ellipj(u, m)
    return cn * dn, -sn * dn, -m * sn * cn, dn


def _jacobi_slopes_in_parameter(u: Staged, m: Staged) -> tuple[Staged, ...]:
    """The amplitude is the inverse of the integral of the first kind."""
    sn, cn, dn, amplitude = S.ellipj(u, m)
    lag = Routine("ellipkinc", orders=(1,))(amplitude, m)
    return -cn * dn * lag, sn * dn * lag, m * sn * cn * lag - 0.5 * sn * sn / dn, -dn * lag


def _cycled(formula: Any) -> list[Guarded]:
    """The partial derivatives of a symmetric function of three arguments, from that in the last."""
    return [Guarded(lambda *xs, i=i: formula(*xs[i + 1 :], *xs[: i + 1])) for i in range(3)]


def _agm_slope(a: Staged, b: Staged) -> Any:
    mean = S.agm(a, b)
    return 2 / (3 * math.pi) * (a / mean) * S.elliprd(0, (b / mean) ** 2, (a / mean) ** 2)


declare("ellipk", lambda m: math.pi / 8 * S.hyp2f1(0.5, 0.5, 2, m) / (1 - m))
declare("ellipe", lambda m: -math.pi / 8 * S.hyp2f1(0.5, 1.5, 2, m))
declare("ellipkm1", lambda p: -math.pi / 8 * S.hyp2f1(0.5, 0.5, 2, 1 - p) / p)
declare("ellipkinc", lambda phi, m: 1 / _delta(phi, m), Estimated(partial(_amplitude_slope, True)))
declare("ellipeinc", _delta, Estimated(partial(_amplitude_slope, False)))
declare("ellipj", _jacobi_slopes, Guarded(_jacobi_slopes_in_parameter))
declare("elliprc", Guarded(lambda x, y: -S.elliprd(y, y, x) / 6), Guarded(lambda x, y: -S.elliprd(x, y, y) / 3))
declare("elliprf", *_cycled(lambda x, y, z: -S.elliprd(x, y, z) / 6))
declare("elliprg", *_cycled(lambda x, y, z: (x * S.elliprd(y, z, x) + y * S.elliprd(z, x, y)) / 12))
declare("elliprd elliprj")
declare("agm", _agm_slope, lambda a, b: _agm_slope(b, a))
