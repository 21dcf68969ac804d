"""The derivatives of SciPy's hypergeometric functions, orthogonal polynomials and wave functions."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np
import scipy.special as S

from plaingrad.library.scipy.special.routines import (
    ESTIMATED,
    Formula,
    Guarded,
    declare,
    declare_like,
    zero_without_derivative,
)
from plaingrad.primitives.elementwise import scale, where
from plaingrad.primitives.surrogates import held
from plaingrad.staging.staged import Staged

# The series of a polynomial ends in a factor of 0, beside which the next function may be infinite.
declare("hyp0f1", ESTIMATED, lambda b, z: S.hyp0f1(b + 1, z) / b)
declare("hyp1f1", *[ESTIMATED] * 2, lambda a, b, z: scale(a / b, S.hyp1f1(a + 1, b + 1, z)))
declare("hyperu", *[ESTIMATED] * 2, lambda a, b, z: scale(-a, S.hyperu(a + 1, b + 1, z)))
declare("hyp2f1", *[ESTIMATED] * 3, lambda a, b, c, z: scale(a * b / c, S.hyp2f1(a + 1, b + 1, c + 1, z)))


def _lowered(f: np.ufunc, n: Staged, *operands: Staged | float) -> Staged:
    """The polynomial of the degree before. At a negative whole degree it is 0, where SciPy may give NaN."""
    found, degree = f(n - 1, *operands), held(n)
    return where((degree <= 0) & (degree % 1 == 0) & ~np.isfinite(found), zero_without_derivative(n), found)


def _legendre_slope(n: Staged, x: Staged) -> Staged:
    return _lowered(S.eval_gegenbauer, where(n < -0.5, -n - 1, n), 1.5, x)


def _chebyu_slope(n: Staged, x: Staged) -> Staged:
    return where(n < -1, -2, 2) * _lowered(S.eval_gegenbauer, where(n < -1, -n - 2, n), 2.0, x)


def _jacobi_slope(n: Staged, a: Staged, b: Staged, x: Staged) -> Staged:
    return (n + a + b + 1) / 2 * _lowered(S.eval_jacobi, n, a + 1, b + 1, x)


def _shifted_jacobi(n: Staged, p: Staged, q: Staged, x: Staged) -> Any:
    return S.eval_jacobi(n, p - q, q - 1, 2 * x - 1) / S.binom(2 * n + p - 1, n)


declare("eval_legendre", ESTIMATED, _legendre_slope)
declare("eval_chebyt", ESTIMATED, lambda n, x: n * S.eval_chebyu(n - 1, x))
declare("eval_chebyu", ESTIMATED, _chebyu_slope)
declare("eval_gegenbauer", *[ESTIMATED] * 2, lambda n, a, x: 2 * a * _lowered(S.eval_gegenbauer, n, a + 1, x))
declare("eval_jacobi", *[ESTIMATED] * 3, _jacobi_slope)
declare("eval_laguerre", ESTIMATED, lambda n, x: -_lowered(S.eval_genlaguerre, n, 1.0, x))
declare("eval_genlaguerre", *[ESTIMATED] * 2, lambda n, a, x: -_lowered(S.eval_genlaguerre, n, a + 1, x))
declare("eval_hermite", None, lambda n, x: 2 * n * _lowered(S.eval_hermite, n, x))
declare("eval_hermitenorm", None, lambda n, x: n * _lowered(S.eval_hermitenorm, n, x))
declare_like("eval_chebyc", lambda n, x: 2 * S.eval_chebyt(n, x / 2))
declare_like("eval_chebys", lambda n, x: S.eval_chebyu(n, x / 2))
declare_like("eval_sh_jacobi", _shifted_jacobi)
declare_like("eval_sh_legendre", lambda n, x: S.eval_legendre(n, 2 * x - 1))
declare_like("eval_sh_chebyt", lambda n, x: S.eval_chebyt(n, 2 * x - 1))
declare_like("eval_sh_chebyu", lambda n, x: S.eval_chebyu(n, 2 * x - 1))


def _lpmv_slope(m: Staged, v: Staged, x: Staged) -> Any:
    return ((v + m) * (v - m + 1) * S.lpmv(m - 1, v, x) - S.lpmv(m + 1, v, x)) / (2 * np.sqrt((1 - x) * (1 + x)))


declare("lpmv", None, ESTIMATED, Guarded(_lpmv_slope, lambda m, v, x: (m % 2 == 0) & (abs(x) > 0.99)))


def _second_order(f: np.ufunc, coefficient: Formula, v: Staged, x: Staged) -> tuple[Staged, Staged]:
    """For a routine that returns y and y', where y'' is the coefficient times y."""
    value, derivative = f(v, x)
    return derivative, coefficient(v, x) * value


declare("pbdv", ESTIMATED, partial(_second_order, S.pbdv, lambda v, x: x * x / 4 - v - 0.5))
declare("pbvv", ESTIMATED, partial(_second_order, S.pbvv, lambda v, x: x * x / 4 - v - 0.5))
declare("pbwa", ESTIMATED, partial(_second_order, S.pbwa, lambda a, x: a - x * x / 4))
declare(" ".join(f"mathieu_{kind}" for kind in "a b cem sem modcem1 modcem2 modsem1 modsem2".split()), None)
for _kind in "cv ang1 rad1 rad2 ang1_cv rad1_cv rad2_cv".split():
    declare(f"pro_{_kind} obl_{_kind}", None, None)
declare("_ellip_harm", ESTIMATED, ESTIMATED, None, None, ESTIMATED, None, None)
