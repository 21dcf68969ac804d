"""The elementwise functions that are not ufuncs (`where`, `clip`, `round`), and comparisons of whole arrays."""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from plaingrad.ir import BOOL, INDEX, is_inexact
from plaingrad.library.numpy.core.masks import nonzero
from plaingrad.library.numpy.core.ufuncs import call
from plaingrad.library.support import results, sizes, versions
from plaingrad.library.support.arguments import ABSENT, DTypeLike, read_dtype
from plaingrad.library.support.operands import Out, as_array, inexact, operand, strong, target
from plaingrad.library.support.results import Results, deliver, fresh, fresh_array, weak
from plaingrad.primitives.complexes import make_complex
from plaingrad.primitives.control import cond
from plaingrad.primitives.elementwise import bitwise_and, equal, where
from plaingrad.primitives.promotion import convert, python_type, result_dtype
from plaingrad.primitives.shapes import reshape
from plaingrad.staging.errors import Unsupported
from plaingrad.staging.hooks import implements, method
from plaingrad.staging.staged import Array, ArrayLike, Real, Staged, lift

_MOST_DECIMALS = 22


@implements(np.clip)
def clip(
    a: ArrayLike,
    a_min: ArrayLike | None = ABSENT,
    a_max: ArrayLike | None = ABSENT,
    out: Out = None,
    *,
    min: ArrayLike | None = ABSENT,
    max: ArrayLike | None = ABSENT,
    dtype: DTypeLike = None,
) -> Staged:
    if (a_min is ABSENT) != (a_max is ABSENT):
        raise TypeError("clip() takes both of the positional arguments 'a_min' and 'a_max', or neither")
    if a_min is not ABSENT and (min is not ABSENT or max is not ABSENT):
        raise ValueError("Passing `min` or `max` keyword argument when `a_min` and `a_max` are provided is forbidden.")
    a, bounds = strong(a), zip((np.maximum, np.minimum), (min, max) if a_min is ABSENT else (a_min, a_max))
    limits = [(limit, _within_dtype(operand(x), a.dtype)) for limit, x in bounds if x is not None and x is not ABSENT]
    if not limits:
        return strong(call(np.positive, a, out=out, dtype=dtype))
    result = convert(a, result_dtype(a, *(bound for _, bound in limits)))
    if dtype is not None and read_dtype(dtype) != result.dtype:
        raise Unsupported("clip is compiled for the dtype of its operands")
    for number, (limit, bound) in enumerate(limits, 1):
        result = strong(call(limit, result, bound, out=out if number == len(limits) else None))
    return result


def _within_dtype(bound: Any, dtype: np.dtype[Any]) -> Any:
    """A Python int beyond the range of an integer dtype does not clip."""
    if python_type(bound) is not int or dtype.kind not in "iu" or dtype == INDEX:
        return bound
    return sizes.smaller(sizes.larger(bound, int(np.iinfo(dtype).min)), min(int(np.iinfo(dtype).max), 2**63 - 1))


@method("clip")
def clip_method(a: ArrayLike, min: ArrayLike | None = None, max: ArrayLike | None = None, out: Out = None) -> Staged:
    return clip(a, min, max, out)


@implements(np.round, np.around)
@method("round")
def round_(a: ArrayLike, decimals: int = 0, out: Out = None) -> Staged:
    a, decimals = strong(a), operator.index(decimals)
    if a.dtype == BOOL:
        raise Unsupported("NumPy rounds bools to float16")
    if abs(decimals) > _MOST_DECIMALS or (
        out is not None and (target(out).dtype != a.dtype or not is_inexact(a.dtype))
    ):
        raise Unsupported("round is compiled for powers of ten that are exact, and for an out= of its own float dtype")
    factor = 10.0 ** abs(decimals)
    if a.dtype.kind == "c":
        rounded = make_complex(round_(a.real, decimals), round_(a.imag, decimals))
    elif decimals < 0:
        rounded = convert(np.rint(a / factor) * factor, a.dtype)
    elif not is_inexact(a.dtype):
        rounded = fresh(a) if versions.ROUND_COPIES_INTS or not a.ndim else a
    else:
        rounded = np.rint(a * factor) / factor if decimals else np.rint(a)
    return deliver(rounded, out)


@implements(np.fix)
def fix(x: ArrayLike, out: Out = None) -> Staged:
    return strong(call(np.trunc, strong(x), out=out))


@implements(np.sinc)
def sinc(x: ArrayLike) -> Staged:
    angle = np.pi * inexact(x)
    # Near zero the series is exact to rounding, and unlike the quotient has the right derivatives.
    near, square = abs(angle) < 2, angle * angle
    series: Real = 1.0
    for k in range(40, 0, -2):
        series = 1 - square * series * (1 / (k * (k + 1)))
    return where(near, series, np.sin(angle) / where(near, 1, angle))


@implements(np.nan_to_num)
def nan_to_num(
    x: ArrayLike,
    copy: bool = True,
    nan: ArrayLike = 0.0,
    posinf: ArrayLike | None = None,
    neginf: ArrayLike | None = None,
) -> Staged:
    x = cleaned = strong(x)
    if x.dtype.kind == "c":
        cleaned = make_complex(*(nan_to_num(part, True, nan, posinf, neginf) for part in (x.real, x.imag)))
    elif is_inexact(x.dtype):
        largest = np.finfo(x.dtype).max
        high, low = largest if posinf is None else posinf, -largest if neginf is None else neginf
        for found, replacement in (x != x, nan), (x == np.inf, high), (x == -np.inf, low):
            results.require_castable(result_dtype(x, operand(replacement)), x.dtype, "same_kind")
            cleaned = where(found, results.fit(convert(operand(replacement), x.dtype), x.shape), cleaned)
    if copy or not isinstance(x, Array):
        return fresh(cleaned)
    return deliver(cleaned, x)


def _is_infinity(infinity: float, x: ArrayLike, out: Out = None) -> Staged:
    if strong(x).dtype.kind == "c":
        raise TypeError("This operation is not supported for complex values because it would be ambiguous.")
    return strong(call(np.equal, strong(x), infinity, out=out))


implements(np.isposinf)(functools.partial(_is_infinity, np.inf))
implements(np.isneginf)(functools.partial(_is_infinity, -np.inf))


@implements(np.isclose)
def isclose(a: ArrayLike, b: ArrayLike, rtol: Real = 1e-5, atol: Real = 1e-8, equal_nan: bool = False) -> Staged:
    a, b = operand(a), operand(b)
    dtype = result_dtype(a, b, 1.0)
    a, b = convert(a, dtype), convert(b, dtype)
    close = (abs(a - b) <= atol + rtol * abs(b)) & np.isfinite(b) | (a == b)
    return close | (a != a) & (b != b) if equal_nan else close


@implements(np.allclose)
def allclose(a: ArrayLike, b: ArrayLike, rtol: Real = 1e-5, atol: Real = 1e-8, equal_nan: bool = False) -> Staged:
    return weak(np.all(isclose(a, b, rtol, atol, equal_nan)))


@implements(np.array_equal)
def array_equal(a1: ArrayLike, a2: ArrayLike, equal_nan: bool = False) -> Staged | bool:
    a, b = strong(a1), strong(a2)
    if a.ndim != b.ndim:
        return False

    def compare() -> list[Staged]:
        shape = [m if isinstance(m, int) else n for m, n in zip(a.shape, b.shape)]
        x, y = reshape(a, shape), reshape(b, shape)
        return [np.all((x == y) | (x != x) & (y != y) if equal_nan else x == y)]

    pairs = [(m, n) for m, n in zip(a.shape, b.shape) if not sizes.same(m, n)]
    if any(isinstance(m, int) and isinstance(n, int) for m, n in pairs):
        return False
    alike = functools.reduce(bitwise_and, [equal(m, n) for m, n in pairs], lift(True))
    return weak(cond(alike, compare, lambda: [False])[0])


@implements(np.array_equiv)
def array_equiv(a1: ArrayLike, a2: ArrayLike) -> Staged:
    a, b = strong(a1), strong(a2)
    pairs = zip(reversed(a.shape), reversed(b.shape))
    fits = functools.reduce(bitwise_and, [equal(m, n) | equal(m, 1) | equal(n, 1) for m, n in pairs], lift(True))
    return weak(cond(fits, lambda: [np.all(a == b)], lambda: [False])[0])


@implements(np.select)
def select(condlist: Sequence[ArrayLike], choicelist: Sequence[ArrayLike], default: ArrayLike = 0) -> Staged:
    conditions, choices = list(map(strong, condlist)), list(map(operand, choicelist))
    if len(conditions) != len(choices):
        raise ValueError("list of cases must be same length as list of conditions")
    if not conditions:
        raise ValueError("select with an empty condition list is not possible")
    if any(condition.dtype != BOOL for condition in conditions):
        raise TypeError("invalid entry in condlist: should be boolean ndarray")
    dtype = result_dtype(*choices, operand(default))
    result = _wrapped(default, dtype)
    for condition, choice in zip(reversed(conditions), reversed(choices)):
        result = where(condition, _wrapped(choice, dtype), result)
    return as_array(result)


def _wrapped(x: ArrayLike, dtype: np.dtype[Any]) -> Staged:
    """`x` in the dtype, for the functions in which even a Python int that does not fit wraps around."""
    return convert(strong(x) if dtype.kind in "iu" and versions.WHERE_WRAPS_INTS else operand(x), dtype)


@implements(np.where)
def where_(condition: ArrayLike, /, *choices: ArrayLike) -> Results:
    if not choices:
        return nonzero(condition)
    if len(choices) != 2:
        raise ValueError("either both or neither of x and y should be given")
    dtype = result_dtype(*map(operand, choices))
    chosen = where(strong(condition), *(_wrapped(choice, dtype) for choice in choices))
    return fresh_array(chosen)
