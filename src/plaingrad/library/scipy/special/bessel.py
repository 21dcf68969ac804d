"""The Bessel functions of `scipy.special`."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable

import numpy as np

from plaingrad.ir import Const
from plaingrad.library.scipy.special.routines import Routine
from plaingrad.library.scipy.special.ufuncs import ufunc
from plaingrad.primitives.elementwise import where
from plaingrad.primitives.special import bessel
from plaingrad.primitives.special.family import in_double
from plaingrad.primitives.surrogates import held, surrogate
from plaingrad.staging.staged import Int, Real, Staged

# From here on, and from the square of the order, so many terms of Hankel's series give double precision.
HANKEL_START, HANKEL_TERMS = 50, 14
FARTHEST = 2**30 - 0.5  # Beyond it, SciPy gives NaN for the scaled functions of any order.


def _of_order(primitive: bessel.Bessel, order: Int, x: Staged) -> Staged:
    """Only an order that is not a constant may need a derivative, and only a constant one is computed inline."""
    is_constant = isinstance(order, int) or isinstance(order.atom, Const)
    return (primitive if is_constant else Routine(primitive.name))(order, x)


_j, _y, _i = (functools.partial(_of_order, primitive) for primitive in (bessel.jv, bessel.yv, bessel.iv))


def _with_far_derivatives(value: Staged, order: Int, x: Staged, sign: int, factor: Real) -> Staged:
    """Far out, neighbouring orders cancel in a scaled function's derivative. The terms of its series do not."""
    is_far = abs(x) > np.maximum(order * order, HANKEL_START)
    size = where(is_far, abs(x), HANKEL_START)
    series: Real
    step, series = sign / size, 1
    for k in range(HANKEL_TERMS, 0, -1):
        series = 1 + series * step * ((4 * order * order - (2 * k - 1) ** 2) / (8 * k))
    return surrogate(value, where(is_far, factor * size**-0.5 * series, value))


def _ive(order: Int, x: Staged) -> Staged:
    value = _of_order(bessel.ive, order, x)
    return _with_far_derivatives(value, order, x, -1, np.sign(held(value)) / math.sqrt(2 * math.pi))


def _kve(order: Int, x: Staged) -> Staged:
    return _with_far_derivatives(_of_order(bessel.kve, order, x), order, x, 1, math.sqrt(math.pi / 2))


def _k(order: Int, x: Staged) -> Staged:
    """SciPy's `kv` underflows before its `k0` and `k1` do."""
    return bessel.kve(order, x) * np.exp(-x) if isinstance(order, int) else _of_order(bessel.kv, order, x)


def _within_reach(function: Callable[[Int, Staged], Staged], order: Int, x: Staged) -> Staged:
    value = function(order, x)
    return surrogate(where(abs(x) > FARTHEST, np.nan, value), value)


_OF_ANY_ORDER: dict[str, Callable[[Int, Staged], Staged]] = {
    "j{}": _j, "y{}": _y, "i{}": _i, "i{}e": _ive, "k{}": _k, "k{}e": _kve,
}  # fmt: skip
for _name, _general in _OF_ANY_ORDER.items():
    ufunc(_name.format("v"))(in_double(functools.partial(_within_reach, _general) if "e" in _name else _general))
    for _order in (0, 1):
        ufunc(_name.format(_order))(in_double(functools.partial(_general, _order)))
