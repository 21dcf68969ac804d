"""Compiles SciPy's ufuncs as functions of real floats."""

from __future__ import annotations

from collections.abc import Callable

import scipy.special

from plaingrad.library.numpy.core.ufuncs import formula
from plaingrad.library.support.operands import inexact, promoted
from plaingrad.primitives.surrogates import with_held_decisions
from plaingrad.staging.errors import Unsupported
from plaingrad.staging.hooks import F
from plaingrad.staging.staged import ArrayLike, Staged


def real(x: ArrayLike) -> Staged:
    """`x` as floats."""
    x = inexact(x)
    if x.dtype.kind == "c":
        raise Unsupported("special functions of complex numbers are not compiled")
    return x


def ufunc(name: str) -> Callable[[F], F]:
    """Compile SciPy's ufunc of that name as the decorated function of floats of one width."""

    def record(function: F) -> F:
        formula(getattr(scipy.special, name))(
            lambda *operands: with_held_decisions(function, *promoted(*map(real, operands)))
        )
        return function

    return record
