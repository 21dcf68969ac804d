"""The entropies, losses and transformations of `scipy.special` that are formulas in logarithms and powers."""

from __future__ import annotations

import functools
import math

import numpy as np
import scipy.special

from plaingrad.library.scipy.special.ufuncs import ufunc
from plaingrad.library.support.operands import strong
from plaingrad.primitives.elementwise import scale, where
from plaingrad.primitives.special.family import in_double
from plaingrad.primitives.special.logarithms import divergence, power, times_log_ratio
from plaingrad.primitives.special.polynomials import horner
from plaingrad.primitives.surrogates import held, surrogate
from plaingrad.staging.hooks import implements
from plaingrad.staging.staged import ArrayLike, Staged

for _same in (np.cbrt, np.exp2, np.expm1, np.log1p):
    ufunc(_same.__name__)(_same)
ufunc("exp10")(lambda x: 10**x)
ufunc("cosm1")(lambda x: surrogate(-2 * np.sin(0.5 * x) ** 2, np.cos(x)))
implements(scipy.special.softplus)(lambda x: np.logaddexp(0, x))


def _times_logarithm(log: np.ufunc, pole: int, x: ArrayLike, y: ArrayLike) -> Staged:
    """The product, which is 0 where `x` is, unless `y` is NaN."""
    x, y = strong(x), strong(y)
    is_void = (held(x) == 0) & (held(y) == pole)
    # A `y` that many elements share keeps its one logarithm.
    logarithm = log(where(is_void, held(y), y) if is_void.type.shape == y.type.shape else y)
    value = where((held(x) == 0) & ~np.isnan(held(y)), 0, x * logarithm)
    return surrogate(value, x * where(is_void, held(logarithm), logarithm))


xlogy = ufunc("xlogy")(functools.partial(_times_logarithm, np.log, 0))
xlog1py = ufunc("xlog1py")(functools.partial(_times_logarithm, np.log1p, -1))


@ufunc("entr")
def entr(x: Staged) -> Staged:
    return where(x < 0, -np.inf, surrogate(0 - scale(x, np.log(x)), -times_log_ratio(x, 1)))


@ufunc("rel_entr")
def rel_entr(x: Staged, y: Staged) -> Staged:
    return where(np.isnan(x) | np.isnan(y), np.nan, where((x < 0) | (y < 0), np.inf, times_log_ratio(x, y)))


@ufunc("kl_div")
@in_double
def kl_div(x: Staged, y: Staged) -> Staged:
    outside = ((x < 0) & (y == y)) | ((x == x) & (y < 0)) | ((x > 0) & (y == 0))
    return where(outside, np.inf, divergence(x, y))


@ufunc("huber")
def huber(delta: Staged, r: Staged) -> Staged:
    size = where(r < 0, -r, r)
    return where(delta < 0, np.inf, where(size <= delta, 0.5 * r * r, delta * (size - 0.5 * delta)))


@ufunc("pseudo_huber")
@in_double
def pseudo_huber(delta: Staged, r: Staged) -> Staged:
    value = where((delta == 0) | (r == 0), 0, delta * delta * np.expm1(0.5 * np.log1p((r / delta) ** 2)))
    # The asymptote on each side, and a rest: no derivative of these forms cancels.
    length, size = np.hypot(delta, r), where(r < 0, -r, r)
    inner = 0.5 * r * r * (1 - (r / (length + delta)) ** 2)
    outer = delta * (size - delta + delta**2 / (length + size))
    return where(delta < 0, np.inf, surrogate(value, where(size < delta, inner, where(length == 0, 0, outer))))


def _relative_growth(x: Staged) -> Staged:
    """expm1(x) / x near 0, where that quotient has no derivatives."""
    return horner(x, [1 / math.factorial(k + 1) for k in range(20)])


@ufunc("exprel")
@in_double
def exprel(x: Staged) -> Staged:
    far = where(abs(x) < 1, 1, x)
    return where(abs(x) < 1, _relative_growth(x), where(x == np.inf, x, np.expm1(far) / far))


def _box_cox(log: np.ufunc, base: Staged, x: Staged, exponent: Staged) -> Staged:
    """At a `base` of 0, the derivatives are those of the power."""
    logarithm = log(where((base == 0) & (exponent != 0), held(x), x))
    product = surrogate(where(abs(exponent) < 1e-19, 0, exponent * logarithm), exponent * logarithm)
    growth = surrogate(np.expm1(product), where(base < 0.5, power(base, exponent), np.expm1(product)))
    is_near = abs(product) < 1
    return where(is_near, logarithm * _relative_growth(product), growth / where(is_near, 1, exponent))


ufunc("boxcox")(in_double(lambda x, exponent: _box_cox(np.log, x, x, exponent)))
ufunc("boxcox1p")(in_double(lambda x, exponent: _box_cox(np.log1p, 1 + x, x, exponent)))
