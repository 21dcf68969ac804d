"""The `math` module, which takes and gives Python numbers and raises where NumPy gives NaN or infinity."""

from __future__ import annotations

import functools
import math
import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from plaingrad.frontend.values.queries import class_of
from plaingrad.ir import FLOAT, INDEX
from plaingrad.library.python.builtins import real_number
from plaingrad.library.python.numbers import both, is_complex_power, overflowed, refuse
from plaingrad.library.support.arguments import read_int
from plaingrad.library.support.operands import strong, type_name
from plaingrad.library.support.results import TOO_LARGE, agreed_size, to_int, weak
from plaingrad.primitives.checks import ExactMultiply, require
from plaingrad.primitives.control import cond, for_loop
from plaingrad.primitives.elementwise import add, where
from plaingrad.primitives.promotion import convert
from plaingrad.primitives.reductions import Reduction, Sum
from plaingrad.staging import hooks
from plaingrad.staging.errors import IntOverflow, Unsupported
from plaingrad.staging.hooks import F
from plaingrad.staging.registry import register
from plaingrad.staging.staged import Array, ArrayLike, Int, Numeric, Real, Staged, lift

Test = Callable[..., Staged]

_LARGEST_EXPONENT = math.log(sys.float_info.max)


def _has_staged(value: Any) -> bool:
    return any(map(_has_staged, value)) if isinstance(value, list | tuple) else isinstance(value, Staged)


def implements_math(original: Callable[..., Any]) -> Callable[[F], F]:
    """As `hooks.implements`, but `original` itself serves for constants."""

    def record(function: F) -> F:
        @hooks.implements(original)
        @functools.wraps(function)
        def either(*args: object, **kwargs: object) -> object:
            return (function if _has_staged([*args, *kwargs.values()]) else original)(*args, **kwargs)

        return function

    return record


def _float(x: ArrayLike) -> Staged:
    return convert(x if type(x) is int else real_number(x), FLOAT)


def define(
    original: Callable[..., Any],
    formula: Callable[..., Staged],
    undefined: Test | None = None,
    huge: Test | None = None,
) -> Callable[..., Staged]:
    """A function of floats. The tests are on its arguments, so that they do not keep an unused result alive."""

    @implements_math(original)
    def function(*args: ArrayLike) -> Staged:
        floats = list(map(_float, args))
        if undefined:
            refuse(undefined(*floats), ValueError, "math domain error")
        if huge:
            refuse(huge(*floats), OverflowError, "math range error")
        return weak(formula(*floats))

    return function


def _finite_above(limit: float) -> Test:
    return lambda x: (x > limit) & (x < np.inf)


def _is_pole(x: Staged) -> Staged:
    return (x <= 0) & (np.floor(x) == x)


def _special(name: str) -> Callable[[Staged], Staged]:
    def formula(x: Staged) -> Staged:
        import scipy.special

        return lift(hooks.dispatch(getattr(scipy.special, name), x))

    return formula


def _remainder(x: Staged, y: Staged) -> Staged:
    size = abs(y)
    rest = np.fmod(abs(x), size)
    odd = np.fmod(abs(x), 2 * size) >= size
    return np.copysign(1.0, x) * where((rest > size - rest) | (rest == size - rest) & odd, rest - size, rest)


def _length(x: Staged) -> Staged:
    """Only an infinite part, and not an overflow on the way, outweighs a NaN."""
    return where(np.any(x != x) & ~np.any(np.isinf(x)), np.nan, np.hypot.reduce(x))


def _has_no_remainder(x: Staged, y: Staged) -> Staged:
    return (np.isinf(x) | (y == 0)) & (x == x) & (y == y)


def _has_no_power(x: Staged, y: Staged) -> Staged:
    return is_complex_power(x, y) | both(x == 0, (y < 0) & (y > -np.inf))


for _name in ["asinh", "atan", "atan2", "cbrt", "copysign", "degrees", "fabs", "isfinite", "isinf", "isnan", "radians"]:
    define(getattr(math, _name), getattr(np, _name))
for _name in ["sin", "cos", "tan"]:
    define(getattr(math, _name), getattr(np, _name), np.isinf)
for _name in ["exp", "expm1"]:
    define(getattr(math, _name), getattr(np, _name), huge=_finite_above(_LARGEST_EXPONENT))
for _name in ["sinh", "cosh"]:
    define(getattr(math, _name), getattr(np, _name), huge=lambda x: _finite_above(710.4758600739439)(abs(x)))
for _name in ["log2", "log10"]:
    define(getattr(math, _name), getattr(np, _name), lambda x: x <= 0)
for _name in ["asin", "acos"]:
    define(getattr(math, _name), getattr(np, _name), lambda x: abs(x) > 1)
define(math.tanh, np.tanh)
define(math.nextafter, np.nextafter)
define(math.exp2, np.exp2, huge=_finite_above(math.nextafter(1024.0, 0.0)))
define(math.log1p, np.log1p, lambda x: x <= -1)
define(math.sqrt, np.sqrt, lambda x: x < 0)
define(math.acosh, np.arccosh, lambda x: x < 1)
define(math.atanh, np.arctanh, lambda x: abs(x) >= 1)
define(math.fmod, np.fmod, _has_no_remainder)
define(math.remainder, _remainder, _has_no_remainder)
define(math.pow, np.power, _has_no_power, lambda x, y: overflowed(x**y, x, y))
define(math.hypot, lambda *xs: functools.reduce(np.hypot, xs[1:], abs(xs[0])))
define(math.ulp, lambda x: where(np.isinf(x), np.inf, np.spacing(np.minimum(abs(x), 2.0**1023))))
define(math.erf, _special("erf"))
define(math.erfc, _special("erfc"))
define(math.gamma, _special("gamma"), _is_pole, lambda x: overflowed(_special("gamma")(x), x))
define(
    math.lgamma,
    lambda x: where(abs(x) < 1e-300, -np.log(abs(x)), _special("gammaln")(where(np.isinf(x), np.inf, x))),
    lambda x: _is_pole(x) & (x > -np.inf),
    _finite_above(2.5599833278516383e305),
)
_natural_log = define(math.log, np.log, lambda x: x <= 0)


@implements_math(math.log)
def log(x: ArrayLike, base: ArrayLike | None = None, /) -> Staged:
    return _natural_log(x) if base is None else _natural_log(x) / _natural_log(base)


def _to_whole(ufunc: np.ufunc, x: Staged, /) -> Staged:
    """A NumPy scalar that has no method for this goes through a float."""
    if hasattr(class_of(x), f"__{ufunc.__name__}__"):
        return to_int(ufunc(real_number(x)))
    if ufunc is np.trunc:
        raise TypeError(f"type {type_name(x)} doesn't define __trunc__ method")
    return to_int(ufunc(_float(x)))


for _name in ["floor", "ceil", "trunc"]:
    implements_math(getattr(math, _name))(functools.partial(_to_whole, getattr(np, _name)))


@implements_math(math.modf)
def modf(x: ArrayLike, /) -> tuple[Staged, ...]:
    return tuple(map(weak, np.modf(_float(x))))


@implements_math(math.frexp)
def frexp(x: ArrayLike, /) -> tuple[Staged, Staged]:
    mantissa, exponent = np.frexp(_float(x))
    return weak(mantissa), to_int(exponent)


@implements_math(math.ldexp)
def ldexp(x: ArrayLike, i: Int, /) -> Staged:
    result = np.ldexp(_float(x), strong(read_int(i)))
    refuse(overflowed(result, _float(x)), OverflowError, "math range error")
    return weak(result)


@implements_math(math.isclose)
def isclose(a: ArrayLike, b: ArrayLike, *, rel_tol: Real = 1e-9, abs_tol: Real = 0.0) -> Staged:
    a, b, relative, absolute = map(_float, (a, b, rel_tol, abs_tol))
    refuse((relative < 0) | (absolute < 0), ValueError, "tolerances must be non-negative")
    near = abs(a - b) <= np.maximum(relative * np.maximum(abs(a), abs(b)), absolute)
    return weak((a == b) | near & np.isfinite(a) & np.isfinite(b))


def _vector(values: ArrayLike) -> Staged:
    vector = strong(values)
    if vector.ndim != 1 or vector.dtype.kind == "c":
        raise TypeError("a sequence of real numbers is needed")
    return convert(vector, FLOAT)


@implements_math(math.dist)
def dist(p: ArrayLike, q: ArrayLike, /) -> Staged:
    p, q = _vector(p), _vector(q)
    agreed_size(p.shape[0], q.shape[0], ValueError, "both points must have the same number of dimensions")
    return weak(_length(p - q))


@register
class ExactSum(Reduction):
    """A sum along one axis, rounded once."""

    name, combine, is_reorderable = "exact_sum", add, False

    def compute(self, x: Any) -> Any:
        if x.dtype != FLOAT or not x.size:
            return super().compute(x)
        return np.apply_along_axis(math.fsum, self.axes[0], x)

    def jvp(self, primals: Sequence[Staged], out: Staged, tangents: Sequence[Staged]) -> Staged:
        return Sum(self.axes)(tangents[0])


@implements_math(math.fsum)
def fsum(seq: ArrayLike, /) -> Staged:
    """A second sum gathers the rounding errors of the first. Only if that rounds too is Python's own needed."""
    terms = _vector(seq)

    def add_exactly(a: Staged, b: Staged) -> tuple[Staged, Staged]:
        total = a + b
        share = total - a
        return total, (a - (total - share)) + (b - share)

    def add_term(i: Staged, high: Staged, low: Staged, is_exact: Staged) -> list[Staged]:
        high, error = add_exactly(high, terms[i])
        low, error = add_exactly(low, error)
        return [high, low, is_exact & (error == 0)]

    high, low, is_exact = for_loop(terms.shape[0], add_term, [0.0, 0.0, True])
    return weak(cond(is_exact, lambda: [high + low], lambda: [ExactSum((0,))(terms)])[0])


@implements_math(math.prod)
def prod(iterable: Staged | Sequence[Numeric], /, *, start: Numeric = 1) -> Numeric:
    if isinstance(iterable, Array) and iterable.ndim:
        return start * np.prod(iterable, 0, np.result_type(start, iterable))
    if not isinstance(iterable, list | tuple):
        raise Unsupported(f"math.prod of a {type(iterable).__name__} is not compiled")
    return functools.reduce(lambda a, b: a * b, iterable, start)


def _integer(n: Int) -> Staged:
    index = read_int(n)
    return strong(to_int(n) if isinstance(n, Staged) and n.dtype == np.uint64 else index)


def _natural(n: Int, message: str) -> Staged:
    n = _integer(n)
    require(n >= 0, ValueError, message)
    return n


def _unwrapped(n: Staged) -> Staged:
    """A result that is negative only if it is 2**63."""
    require(n >= 0, IntOverflow, TOO_LARGE)
    return weak(n)


@implements_math(math.gcd)
def gcd(*integers: Int) -> Staged:
    return _unwrapped(functools.reduce(lambda a, b: np.gcd(a, b), map(_integer, integers), lift(0)))


@implements_math(math.lcm)
def lcm(*integers: Int) -> Staged:
    def pair(a: Staged, b: Staged) -> Staged:
        return ExactMultiply()(a // np.gcd(a, b), abs(b))

    return _unwrapped(functools.reduce(pair, map(_integer, integers), strong(1)))


@implements_math(math.isqrt)
def isqrt(n: Int, /) -> Staged:
    n = _natural(n, "isqrt() argument must be nonnegative")
    guess = convert(np.sqrt(n), INDEX)
    return weak(guess - (guess * guess > n))


@implements_math(math.perm)
def perm(n: Int, k: Int | None = None, /) -> Staged:
    n = _natural(n, "n must be a non-negative integer")
    k = n if k is None else _natural(k, "k must be a non-negative integer")
    count = where(k <= n, k, 0)
    return weak(for_loop(count, lambda i, product: [ExactMultiply()(product, n - i)], [convert(k <= n, INDEX)])[0])


@implements_math(math.factorial)
def factorial(n: Int, /) -> Staged:
    return perm(_natural(n, "factorial() not defined for negative values"))


@implements_math(math.comb)
def comb(n: Int, k: Int, /) -> Staged:
    n, k = _natural(n, "n must be a non-negative integer"), _natural(k, "k must be a non-negative integer")

    def extend(i: Staged, ways: Staged) -> list[Staged]:
        # Dividing first keeps every step as small as its result.
        common = np.gcd(ways, i + 1)
        return [ExactMultiply()(ways // common, (n - i) // ((i + 1) // common))]

    return weak(for_loop(np.maximum(np.minimum(k, n - k), 0), extend, [convert(k <= n, INDEX)])[0])
