"""The tapers of signal processing."""

from __future__ import annotations

import functools
from collections.abc import Callable

import numpy as np

from plaingrad.library import sizes
from plaingrad.library.arguments import inexact, read_int
from plaingrad.library.ranges import positions
from plaingrad.primitives.control import for_loop
from plaingrad.primitives.elementwise import where
from plaingrad.primitives.hooks import implements
from plaingrad.primitives.shapes import broadcast
from plaingrad.primitives.staged import Value

_SERIES_LIMIT, _SERIES_TERMS, _ASYMPTOTIC_TERMS = 25.0, 48, 20


def _window(taper: Callable[[Value], Value], M: Value) -> Value:
    """`taper` at `M` places from -1 to 1. A single place is the middle."""
    count = sizes.at_least_zero(read_int(M))
    gaps = sizes.plus(count, -1)
    return taper((2 * positions(count) - gaps) / sizes.larger(gaps, 1))


implements(np.bartlett)(functools.partial(_window, lambda x: 1 - abs(x)))
implements(np.hanning)(functools.partial(_window, lambda x: 0.5 + 0.5 * np.cos(np.pi * x)))
implements(np.hamming)(functools.partial(_window, lambda x: 0.54 + 0.46 * np.cos(np.pi * x)))
implements(np.blackman)(
    functools.partial(_window, lambda x: 0.42 + 0.5 * np.cos(np.pi * x) + 0.08 * np.cos(2 * np.pi * x))
)


def _nested_sum(ratio: Callable[[Value], Value], terms: int, like: Value) -> Value:
    """The sum of a series that starts at 1, and whose term k is `ratio(k)` times the one before."""

    def add_term(i: Value, rest: Value) -> list[Value]:
        return [1 + ratio((terms - i).astype(like.dtype)) * rest]

    return for_loop(terms, add_term, [broadcast(like.dtype.type(1), like.shape)])[0]


@implements(np.i0)
def i0(x: Value) -> Value:
    x = inexact(x)
    if x.dtype.kind == "c":
        raise TypeError("i0 not supported for complex values")
    is_small = abs(x) < _SERIES_LIMIT
    small, large = where(is_small, x, 0), where(is_small, _SERIES_LIMIT, abs(x))
    series = _nested_sum(lambda k: (small / (2 * k)) ** 2, _SERIES_TERMS, x)
    asymptote = _nested_sum(lambda k: (2 * k - 1) ** 2 / (8 * k * large), _ASYMPTOTIC_TERMS, x)
    return np.where(is_small, series, asymptote * np.exp(large) / np.sqrt(2 * np.pi * large))


@implements(np.kaiser)
def kaiser(M: Value, beta: Value) -> Value:
    return _window(lambda x: i0(beta * np.sqrt(1 - x * x)) / i0(beta), M)
