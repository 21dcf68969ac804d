"""The tapers of signal processing."""

from __future__ import annotations

import functools
from collections.abc import Callable

import numpy as np

from plaingrad.library import sizes
from plaingrad.library.arguments import as_array, inexact, read_int
from plaingrad.library.ranges import positions
from plaingrad.primitives.hooks import implements
from plaingrad.primitives.special.bessel import iv
from plaingrad.primitives.staged import Value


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


@implements(np.i0)
def i0(x: Value) -> Value:
    x = inexact(x)
    if x.dtype.kind == "c":
        raise TypeError("i0 not supported for complex values")
    return as_array(iv(0, x))


@implements(np.kaiser)
def kaiser(M: Value, beta: Value) -> Value:
    return _window(lambda x: i0(beta * np.sqrt(1 - x * x)) / i0(beta), M)
