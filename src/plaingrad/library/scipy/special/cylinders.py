"""The derivatives of SciPy's cylinder functions and their kin: Bessel, Hankel, Struve, Kelvin and Airy functions."""

from __future__ import annotations

import cmath
import math
from functools import partial
from typing import Any

import numpy as np
import scipy.special as S
from scipy.special import _ufuncs as U

from plaingrad.library.scipy.special.routines import ESTIMATED, Guarded, Routine, declare, declare_like, whole
from plaingrad.primitives.elementwise import where
from plaingrad.primitives.special.bessel import shifted
from plaingrad.primitives.special.family import is_whole
from plaingrad.staging.staged import Staged

NEAR_ZERO = 0.25  # Within it, the terms of a formula in 1 / x cancel, and more so at each order.


def _neighbours(name: str, lower: int, higher: int, rate: complex, order: Staged, z: Staged) -> Staged:
    """A sum over the neighbouring orders, which has no false pole at 0. `rate` is that of an exponential scaling."""
    f = Routine(name)
    found: Staged = 0.5 * (lower * f(shifted(order, -1), z) + higher * f(shifted(order, 1), z))
    return found + rate * f(order, z) if rate else found


for _name, _rate in {"jv": 0, "yv": 0, "hankel1": 0, "hankel2": 0, "hankel1e": -1j, "hankel2e": 1j}.items():
    declare(_name, ESTIMATED, partial(_neighbours, _name, 1, -1, _rate))
for _name in "jve", "yve":
    declare(_name, ESTIMATED, partial(_neighbours, _name, 1, -1, 0), scaling=lambda z: -abs(z.imag))
declare("iv", ESTIMATED, partial(_neighbours, "iv", 1, 1, 0))
declare("ive", ESTIMATED, partial(_neighbours, "ive", 1, 1, 0), scaling=lambda z: -abs(z.real))
declare("kv", ESTIMATED, partial(_neighbours, "kv", -1, -1, 0))
declare("kve", ESTIMATED, partial(_neighbours, "kve", -1, -1, 1))
declare_like("yn", lambda n, x: S.yv(whole(n), x))
declare_like("kn", lambda n, x: S.kv(whole(n), x))
declare("wright_bessel", ESTIMATED, ESTIMATED, lambda a, b, x: S.wright_bessel(a, a + b, x))
declare("besselpoly log_wright_bessel _iv_ratio _iv_ratio_c")


def spherical(kind: str, n: Any, z: Staged) -> Any:
    """SciPy's routines leave a negative argument to their callers. Those for j and i have the parity of the order."""
    f = getattr(U, f"_spherical_{kind}n")
    if z.dtype.kind == "c" or kind not in "ji":
        return f(n, z)
    return where(z < 0, 1 - 2 * (n % 2), 1) * f(n, where(z < 0, -z, z))


def _spherical_slope(kind: str, lower: int, higher: int, n: Staged, z: Staged) -> Any:
    return (lower * n * spherical(kind, abs(n - 1), z) + higher * (n + 1) * spherical(kind, n + 1, z)) / (2 * n + 1)


for _kind, _signs in {"j": (1, -1), "y": (1, -1), "i": (1, 1), "k": (-1, -1)}.items():
    declare(f"_spherical_{_kind}n", None, partial(_spherical_slope, _kind, *_signs))
    declare_like(f"_spherical_{_kind}n_d", partial(_spherical_slope, _kind, *_signs))


def _struve_slope(f: np.ufunc, sign: int, v: Staged, x: Staged) -> Any:
    return 0.5 * (f(shifted(v, -1), x) + sign * f(shifted(v, 1), x) + (x / 2) ** v * S.rgamma(v + 1.5) / math.pi**0.5)


for _name, _sign in ("struve", -1), ("modstruve", 1):
    _slope = partial(_struve_slope, getattr(S, _name), _sign)
    declare(_name, ESTIMATED, Guarded(_slope, lambda v, x: is_whole(v) & (abs(x) < NEAR_ZERO)))
declare("itstruve0", lambda x: S.struve(0, x))
declare("itmodstruve0", lambda x: S.modstruve(0, x))
declare("it2struve0", Guarded(lambda x: -S.struve(0, x) / x, lambda x: abs(x) < NEAR_ZERO))


def _bend(sign: int, x: Staged) -> Staged:
    """(1 - J₀(x)) / x, or (I₀(x) - 1) / x."""
    series = sum(float(sign**k / math.factorial(k + 1) ** 2) * (x * x / 4) ** k for k in range(12))
    return where(abs(x) < 1, x / 4 * series, sign * ((S.i0 if sign > 0 else S.j0)(x) - 1) / where(abs(x) < 1, 1, x))


declare("itj0y0", lambda x: (S.j0(x), S.y0(x)))
declare("iti0k0", lambda x: (S.i0(x), S.k0(x)))
declare("it2j0y0", lambda x: (_bend(-1, x), -S.y0(x) / x))
declare("it2i0k0", lambda x: (_bend(1, x), -S.k0(x) / x))


def _kelvin(order: int, x: Staged) -> Any:
    """ber + i bei, or its derivative. Their own differential equation has a false pole at 0."""
    turn = cmath.exp(0.25j * math.pi)
    return turn**order * S.iv(order, turn * x)


declare_like("ber", lambda x: _kelvin(0, x).real)
declare_like("bei", lambda x: _kelvin(0, x).imag)
declare_like("berp", lambda x: _kelvin(1, x).real)
declare_like("beip", lambda x: _kelvin(1, x).imag)
declare("ker", S.kerp)
declare("kei", S.keip)
declare("kerp", lambda x: -S.kei(x) - S.kerp(x) / x)
declare("keip", lambda x: S.ker(x) - S.keip(x) / x)
declare_like("kelvin", lambda x: (_kelvin(0, x), S.ker(x) + 1j * S.kei(x), _kelvin(1, x), S.kerp(x) + 1j * S.keip(x)))


def _airy_slopes(f: np.ufunc, z: Staged) -> tuple[Staged, ...]:
    ai, aip, bi, bip = f(z)
    return aip, z * ai, bip, z * bi


def _airy_scalings(z: Staged) -> tuple[Staged, ...]:
    phase = 2 / 3 * (z if z.dtype.kind == "c" else where(z < 0, 0, z)) ** 1.5
    return phase, phase, -abs(phase.real), -abs(phase.real)


declare("airy", partial(_airy_slopes, S.airy))
declare("airye", partial(_airy_slopes, S.airye), scaling=_airy_scalings)
declare("itairy", lambda x: (*S.airy(x)[::2], *S.airy(-x)[::2]))
