"""Python's builtins on staged numbers and arrays."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import Any, SupportsIndex

import numpy as np

from plaingrad.ir import FLOAT, INDEX, is_inexact
from plaingrad.library.numpy.core import reductions
from plaingrad.library.numpy.core.pointwise import round_
from plaingrad.library.python.numbers import exact_product
from plaingrad.library.python.operator import truth
from plaingrad.library.support.arguments import read_int
from plaingrad.library.support.axes import flat
from plaingrad.library.support.operands import operand, strong, type_name
from plaingrad.library.support.results import agreed_size, to_int, weak
from plaingrad.primitives.checks import require
from plaingrad.primitives.elementwise import less, where
from plaingrad.primitives.promotion import convert, python_type
from plaingrad.primitives.shapes import element_count, reshape
from plaingrad.staging.errors import Unsupported
from plaingrad.staging.hooks import dispatch, implements, method
from plaingrad.staging.staged import Array, ArrayLike, Int, Numeric, Real, Staged

_EXACT_POWERS_OF_TEN = 22
_BITS = np.arange(64, dtype=np.uint64)


def real_number(x: ArrayLike | None) -> Staged:
    """`x` as a staged scalar, where Python needs one real number."""
    if isinstance(x, str | list | tuple | dict) or x is None:
        raise TypeError(f"must be real number, not {type(x).__name__}")
    x = strong(x)
    if x.ndim:
        raise TypeError("only 0-dimensional arrays can be converted to Python scalars")
    if x.dtype.kind == "c":
        raise TypeError("must be real number, not complex")
    return reshape(x, ())


@implements(len)
def len_(x: Any, /) -> Int:
    if not isinstance(x, Staged):
        return len(x)
    if not operand(x).ndim:
        raise TypeError(
            "len() of unsized object" if isinstance(x, Array) else f"object of type '{type_name(x)}' has no len()"
        )
    return x.shape[0]


@implements(int)
def int_(*args: Any, **kwargs: Any) -> Int:
    if len(args) == 1 and isinstance(args[0], Staged) and not kwargs:
        return to_int(real_number(args[0]))
    return int(*args, **kwargs)


@implements(float)
def float_(x: Any = 0.0, /) -> Real:
    return weak(convert(real_number(x), FLOAT)) if isinstance(x, Staged) else float(x)


@implements(operator.index)
def index(x: SupportsIndex, /) -> Int:
    return read_int(x) if isinstance(x, Staged) else operator.index(x)


@method("item")
def item(a: Staged, *position: Any) -> Staged:
    if len(position) not in (0, 1, a.ndim):
        raise ValueError("incorrect number of indices for array")
    if position:
        key = position[0] if len(position) == 1 else position
        a = a[key] if isinstance(key, tuple) else flat(a)[key]
    agreed_size(element_count(a.shape), 1, ValueError, "can only convert an array of size 1 to a Python scalar")
    number = reshape(a, ())
    return to_int(number) if a.dtype.kind in "iu" else weak(convert(number, np.dtype(type(a.dtype.type().item()))))


@method("tolist")
def tolist(a: Staged) -> Staged | list[Any]:
    return [tolist(row) for row in a] if a.ndim else item(a)


@method("is_integer")
def is_integer(x: ArrayLike) -> Staged:
    x = real_number(x)
    return weak((np.floor(x) == x) & np.isfinite(x))


def _magnitude(x: Staged) -> Staged:
    """That of the least int64 wraps to itself, and is right as an unsigned int."""
    return convert(np.abs(strong(convert(x, INDEX))), np.dtype(np.uint64))


@method("bit_length")
def bit_length(x: Staged) -> Staged:
    return weak(np.sum(_magnitude(x) >> _BITS != 0))


@method("bit_count")
def bit_count(x: Staged) -> Staged:
    return weak(np.sum((x if x.dtype == np.uint64 else _magnitude(x)) >> _BITS & 1 != 0))


@implements(round)
def round_number(number: Any, ndigits: Int | None = None) -> object:
    if not isinstance(number, Staged):
        return round(number, ndigits if ndigits is None else operator.index(ndigits))
    if isinstance(number, Array):
        raise TypeError("type numpy.ndarray doesn't define __round__ method")
    x = real_number(number)
    if ndigits is None:
        return to_int(np.rint(x) if is_inexact(x.dtype) else x)
    digits = operator.index(ndigits)
    if not number.weak:
        return round_(x, digits)
    if not is_inexact(x.dtype) and digits >= 0:
        return to_int(x)
    if not 0 <= digits <= _EXACT_POWERS_OF_TEN:
        raise Unsupported(f"rounding a Python number to {digits} digits is not compiled")
    return weak(_round_exactly(x, 10.0**digits))


def _round_exactly(x: Staged, factor: float) -> Staged:
    """Python rounds the exact value of a float, so a tie that the scaling made is broken by the scaling's error."""
    scaled, error = exact_product(x, factor)
    tie = scaled - np.floor(scaled) == 0.5
    whole = np.rint(where(tie, scaled + 0.25 * np.sign(error), scaled))
    return where(abs(scaled) < 2.0**52, whole / factor, x)


def _extreme(builtin: Callable[..., Any], beats: Callable[..., Any], /, *args: Any) -> object:
    """Python keeps the first of equals, and NaN neither beats a number nor is beaten."""
    if len(args) == 1 and isinstance(args[0], Staged):
        return _extreme_element(builtin, _items(args[0]))
    items = list(args[0]) if len(args) == 1 and isinstance(args[0], list | tuple) else args
    if not any(isinstance(item, Staged) for item in items):
        return builtin(*args)
    if any(strong(item).ndim for item in items):
        raise Unsupported(f"{builtin.__name__} of several arrays is not compiled")

    def better(best: Staged, other: Staged) -> Staged:
        chosen = where(dispatch(beats, other, best), other, best)
        return weak(chosen) if python_type(best) and python_type(other) else chosen

    return functools.reduce(better, items)


def _extreme_element(builtin: Callable[..., Any], x: Staged) -> Staged:
    if x.ndim > 1:
        raise Unsupported(f"{builtin.__name__} of the rows of an array is not compiled")
    require(less(0, x.shape[0]), ValueError, f"{builtin.__name__}() arg is an empty sequence")
    position_of, worst = (reductions.argmax, -np.inf) if builtin is max else (reductions.argmin, np.inf)
    if not is_inexact(x.dtype):
        return x[position_of(x)]
    return x[where(np.isnan(x[0]), 0, position_of(where(x != x, worst, x)))]


implements(max)(functools.partial(_extreme, max, operator.gt))
implements(min)(functools.partial(_extreme, min, operator.lt))


def _items(iterable: ArrayLike) -> Staged:
    if not isinstance(iterable, Staged):
        raise Unsupported(f"a {type(iterable).__name__} is not an array")
    if not operand(iterable).ndim:
        raise TypeError(f"'{type_name(iterable)}' object is not iterable")
    return iterable


@implements(sum)
def sum_(iterable: ArrayLike, /, start: ArrayLike = 0) -> Numeric:
    items, start = _items(iterable), operand(start)
    if items.type.shape[0] == 0:
        return start
    total = reductions.sum_(items, 0, np.result_type(start, items))
    return total if type(start) is int and start == 0 else start + total


def _quantify(reduction: Callable[..., Staged], iterable: ArrayLike, /) -> Staged | bool:
    if _items(iterable).ndim > 1:
        raise Unsupported("the truth of each row of an array is not compiled")
    return truth(reduction(iterable))


implements(any)(functools.partial(_quantify, reductions.any_))
implements(all)(functools.partial(_quantify, reductions.all_))
