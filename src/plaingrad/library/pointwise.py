"""NumPy's functions that act on each element but are not ufuncs, and its comparisons of whole arrays."""

from __future__ import annotations

import functools
import operator
from typing import Any

import numpy as np

from plaingrad.ir import BOOL, is_inexact
from plaingrad.library import sizes, versions
from plaingrad.library.arguments import as_array, inexact, method, operand, strong
from plaingrad.library.operators import truth
from plaingrad.library.results import deliver, fresh, is_ordered, weak
from plaingrad.primitives.complexes import make_complex
from plaingrad.primitives.control import cond
from plaingrad.primitives.elementwise import bitwise_and, equal, where
from plaingrad.primitives.errors import Unsupported
from plaingrad.primitives.hooks import implements
from plaingrad.primitives.promotion import convert, python_type, result_dtype
from plaingrad.primitives.shapes import reshape
from plaingrad.primitives.staged import Array, Value


@implements(np.clip)
def clip(
    a: Value, a_min: Value = None, a_max: Value = None, out: Value = None, *, min: Value = None, max: Value = None
) -> Value:
    if (min is not None or max is not None) and (a_min is not None or a_max is not None):
        raise ValueError("Passing `min` or `max` keyword argument when `a_min` and `a_max` are provided is forbidden.")
    result = strong(a)
    for limit, bound in (np.maximum, min if a_min is None else a_min), (np.minimum, max if a_max is None else a_max):
        if bound is not None:
            result = limit(result, _within_dtype(operand(bound), result.dtype))
    return deliver(fresh(result, ordered=is_ordered(result)), out)


def _within_dtype(bound: Value, dtype: np.dtype[Any]) -> Value:
    """A Python int beyond the range of an integer dtype does not clip."""
    if python_type(bound) is not int or dtype.kind not in "iu" or dtype.itemsize == 8:
        return bound
    return sizes.smaller(sizes.larger(bound, int(np.iinfo(dtype).min)), int(np.iinfo(dtype).max))


@method("clip")
def clip_method(a: Value, min: Value = None, max: Value = None, out: Value = None) -> Value:
    return clip(a, min, max, out)


@implements(np.round, np.around)
@method("round")
def round_(a: Value, decimals: int = 0, out: Value = None) -> Value:
    a, decimals = strong(a), operator.index(decimals)
    if a.dtype == BOOL:
        raise Unsupported("NumPy rounds bools to float16")
    factor = 10.0 ** abs(decimals)
    if a.dtype.kind == "c":
        rounded = make_complex(round_(a.real, decimals), round_(a.imag, decimals))
    elif decimals < 0:
        rounded = convert(np.rint(a / factor) * factor, a.dtype)
    elif not is_inexact(a.dtype):
        rounded = fresh(a, ordered=is_ordered(a)) if versions.ROUND_COPIES_INTS or not a.ndim else a
    else:
        rounded = np.rint(a * factor) / factor if decimals else np.rint(a)
    return deliver(rounded, out)


@implements(np.fix)
def fix(x: Value, out: Value = None) -> Value:
    return np.trunc(strong(x), out=out)


@implements(np.sinc)
def sinc(x: Value) -> Value:
    angle = np.pi * inexact(x)
    # Near zero the series is exact to rounding, and unlike the quotient has the right derivatives.
    near, square = abs(angle) < 2, angle * angle
    series = functools.reduce(lambda rest, k: 1 - square * rest * (1 / (k * (k + 1))), range(40, 0, -2), 1.0)
    return where(near, series, np.sin(angle) / where(near, 1, angle))


@implements(np.nan_to_num)
def nan_to_num(x: Value, copy: bool = True, nan: Value = 0.0, posinf: Value = None, neginf: Value = None) -> Value:
    x = cleaned = strong(x)
    if x.dtype.kind == "c":
        cleaned = make_complex(*(nan_to_num(part, True, nan, posinf, neginf) for part in (x.real, x.imag)))
    elif is_inexact(x.dtype):
        largest = np.finfo(x.dtype).max
        high, low = largest if posinf is None else posinf, -largest if neginf is None else neginf
        for found, replacement in (x != x, nan), (x == np.inf, high), (x == -np.inf, low):
            cleaned = where(found, convert(operand(replacement), x.dtype), cleaned)
    if copy or not isinstance(x, Array):
        return fresh(cleaned, ordered=is_ordered(x))
    return deliver(cleaned, x)


def _is_infinity(infinity: float, x: Value, out: Value = None) -> Value:
    if strong(x).dtype.kind == "c":
        raise TypeError("This operation is not supported for complex values because it would be ambiguous.")
    return deliver(strong(x) == infinity, out)


implements(np.isposinf)(functools.partial(_is_infinity, np.inf))
implements(np.isneginf)(functools.partial(_is_infinity, -np.inf))


@implements(np.isclose)
def isclose(a: Value, b: Value, rtol: Value = 1e-5, atol: Value = 1e-8, equal_nan: bool = False) -> Value:
    a, b = operand(a), operand(b)
    dtype = result_dtype(a, b, 1.0)
    a, b = convert(a, dtype), convert(b, dtype)
    close = (abs(a - b) <= atol + rtol * abs(b)) & np.isfinite(b) | (a == b)
    return close | (a != a) & (b != b) if equal_nan else close


@implements(np.allclose)
def allclose(a: Value, b: Value, rtol: Value = 1e-5, atol: Value = 1e-8, equal_nan: bool = False) -> Value:
    return truth(np.all(isclose(a, b, rtol, atol, equal_nan)))


@implements(np.array_equal)
def array_equal(a1: Value, a2: Value, equal_nan: bool = False) -> Value:
    a, b = strong(a1), strong(a2)
    if a.ndim != b.ndim:
        return False

    def compare() -> list[Value]:
        shape = [m if isinstance(m, int) else n for m, n in zip(a.shape, b.shape)]
        x, y = reshape(a, shape), reshape(b, shape)
        return [np.all((x == y) | (x != x) & (y != y) if equal_nan else x == y)]

    pairs = [(m, n) for m, n in zip(a.shape, b.shape) if not sizes.same(m, n)]
    if any(isinstance(m, int) and isinstance(n, int) for m, n in pairs):
        return False
    alike = functools.reduce(bitwise_and, [equal(m, n) for m, n in pairs], True)
    return weak(cond(alike, compare, lambda: [False])[0])


@implements(np.array_equiv)
def array_equiv(a1: Value, a2: Value) -> Value:
    a, b = strong(a1), strong(a2)
    pairs = zip(reversed(a.shape), reversed(b.shape))
    fits = functools.reduce(bitwise_and, [equal(m, n) | equal(m, 1) | equal(n, 1) for m, n in pairs], True)
    return weak(cond(fits, lambda: [np.all(a == b)], lambda: [False])[0])


@implements(np.select)
def select(condlist: Value, choicelist: Value, default: Value = 0) -> Value:
    conditions, choices = list(map(strong, condlist)), list(map(operand, choicelist))
    if len(conditions) != len(choices):
        raise ValueError("list of cases must be same length as list of conditions")
    if not conditions:
        raise ValueError("select with an empty condition list is not possible")
    if any(condition.dtype != BOOL for condition in conditions):
        raise TypeError("invalid entry in condlist: should be boolean ndarray")
    dtype = result_dtype(*choices, operand(default))
    result = convert(operand(default), dtype)
    for condition, choice in zip(reversed(conditions), reversed(choices)):
        result = where(condition, convert(choice, dtype), result)
    return as_array(result)
