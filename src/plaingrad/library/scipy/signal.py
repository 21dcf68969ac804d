"""The convolutions and the recursive filter of `scipy.signal`."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import scipy.signal

from plaingrad.library import sizes
from plaingrad.library.arguments import inexact, only, promoted, strong, with_elements
from plaingrad.library.results import agreed_size, fresh
from plaingrad.library.scipy.stencils import MOST_UNROLLED, correlation
from plaingrad.primitives import views
from plaingrad.primitives.checks import require
from plaingrad.primitives.control import cond, for_loop
from plaingrad.primitives.elementwise import less_equal
from plaingrad.primitives.errors import Unsupported
from plaingrad.primitives.hooks import implements
from plaingrad.primitives.indexing import read_item, write_item
from plaingrad.primitives.shapes import empty, reshape, zeros
from plaingrad.primitives.staged import Value

_BOUNDARIES = {"fill": "constant", "wrap": "wrap", "symm": "symmetric"}

# From two arrays, and how much to leave out at the start and at the end of each axis, their full convolution.
Method = Callable[[Value, Value, Sequence[tuple[Value, Value]]], Value]


def _directly(x: Value, kernel: Value, cuts: Sequence[tuple[Value, Value]], **padding: Any) -> Value:
    margins = [[sizes.minus(sizes.plus(k, -1), cut) for cut in pair] for k, pair in zip(kernel.shape, cuts)]
    return correlation(np.pad(x, margins, **padding), np.flip(kernel))


def _by_transforms(x: Value, kernel: Value, cuts: Sequence[tuple[Value, Value]]) -> Value:
    x, kernel, axes = inexact(x), inexact(kernel), range(x.ndim)
    full = [sizes.plus(sizes.plus(n, k), -1) for n, k in zip(x.shape, kernel.shape)]
    forward, backward = (np.fft.fftn, np.fft.ifftn) if x.dtype.kind == "c" else (np.fft.rfftn, np.fft.irfftn)
    points = list(map(_quick_length, full))
    whole: Value = backward(forward(x, points, axes) * forward(kernel, points, axes), points, axes)
    kept = [sizes.minus(size, sizes.plus(*pair)) for size, pair in zip(full, cuts)]
    return fresh(views.window(whole, [1] * x.ndim, [start for start, _ in cuts], kept))


def _quick_length(size: Value) -> Value:
    """A length from `size` on that is a power of two times a small number."""
    unit = 1 << np.maximum(np.frexp(strong(size).astype(float))[1].astype(int) - 4, 0)
    return sizes.normal((size + unit - 1) // unit * unit)


def _convolution(method: Method, in1: Value, in2: Value, mode: str, lean: int = 0) -> Value:
    """With a `lean` of 1, the middle of an even length is taken to lie to the right."""
    if mode not in ("full", "same", "valid"):
        raise ValueError("acceptable mode flags are 'valid', 'same', or 'full'")
    x, kernel = promoted(in1, in2)
    if x.ndim != kernel.ndim:
        raise ValueError("in1 and in2 should have the same dimensionality")
    if not x.ndim or x.dtype.kind == "b" or 0 in (*x.type.shape, *kernel.type.shape):
        raise Unsupported("a convolution is compiled for numbers in arrays that have elements")
    if mode != "valid":
        return _cut(method, x, kernel, mode, lean)
    covers, is_covered = (
        functools.reduce(operator.and_, map(less_equal, inner.shape, outer.shape))
        for inner, outer in ((kernel, x), (x, kernel))
    )
    message = "For 'valid' mode, one must be at least as large as the other in every dimension"
    require(covers | is_covered, ValueError, message)
    return cond(covers, lambda: [_cut(method, x, kernel, mode, 0)], lambda: [_cut(method, kernel, x, mode, 0)])[0]


def _cut(method: Method, x: Value, kernel: Value, mode: str, lean: int) -> Value:
    def cuts(reach: Value) -> tuple[Value, Value]:
        if mode != "same":
            return (reach, reach) if mode == "valid" else (0, 0)
        start = sizes.quotient(sizes.plus(reach, lean), 2)
        return start, sizes.minus(reach, start)

    return method(x, kernel, [cuts(sizes.plus(size, -1)) for size in kernel.shape])


def _reversed(kernel: Value) -> Value:
    return np.flip(strong(kernel)).conjugate()


@implements(scipy.signal.fftconvolve, scipy.signal.oaconvolve)
def fftconvolve(in1: Value, in2: Value, mode: str = "full") -> Value:
    return _convolution(_by_transforms, in1, in2, mode)


@implements(scipy.signal.convolve)
def convolve(in1: Value, in2: Value, mode: str = "full", method: str = "auto") -> Value:
    only("method", method, "auto", "direct", "fft")
    x, kernel = promoted(in1, in2)
    is_small = 0 < (kernel.type.size or 0) <= MOST_UNROLLED
    is_direct = method == "direct" or x.dtype.kind not in "fc" or (method == "auto" and is_small)
    return _convolution(_directly if is_direct else _by_transforms, x, kernel, mode)


@implements(scipy.signal.correlate)
def correlate(in1: Value, in2: Value, mode: str = "full", method: str = "auto") -> Value:
    return convolve(in1, _reversed(in2), mode, method)


def _in_a_plane(
    lean: int, in1: Value, in2: Value, mode: str = "full", boundary: str = "fill", fillvalue: Value = 0
) -> Value:
    only("boundary", boundary, *_BOUNDARIES)
    if strong(in1).ndim != 2 or strong(in2).ndim != 2:
        raise ValueError("the inputs must both be 2-D arrays")
    padding = {"constant_values": fillvalue} if boundary == "fill" else {"mode": _BOUNDARIES[boundary]}
    return _convolution(functools.partial(_directly, **padding), in1, _reversed(in2) if lean else in2, mode, lean)


implements(scipy.signal.convolve2d)(functools.partial(_in_a_plane, 0))
implements(scipy.signal.correlate2d)(functools.partial(_in_a_plane, 1))


@implements(scipy.signal.lfilter)
def lfilter(b: Value, a: Value, x: Value, axis: int = -1, zi: Value = None) -> Value:
    b, a, x, *given = promoted(*map(inexact, [b, a, x, *([] if zi is None else [zi])]))
    b, a = np.atleast_1d(b, a)
    if b.ndim != 1 or a.ndim != 1 or not x.ndim:
        raise ValueError("the coefficients must be vectors, and x must have an axis")
    b, a = with_elements(b), with_elements(a)
    require((b.shape[0] > 0) & (a.shape[0] > 0), ValueError, "the coefficients cannot be empty")
    require(a[0] != 0, ValueError, "the filter coefficient a[0] cannot be 0")
    # The state has a delayed sum for each coefficient but the first. The last of `delays` stays 0.
    order = sizes.plus(sizes.larger(b.shape[0], a.shape[0]), -1)
    samples = np.moveaxis(x, axis, 0)
    column = (sizes.plus(order, 1), *[1] * (x.ndim - 1))
    b, a = (reshape(np.pad(c / a[0], (0, sizes.minus(column[0], c.shape[0]))), column) for c in (b, a))
    delays = zeros((column[0], *samples.shape[1:]), x.dtype)
    if given:
        if given[0].ndim != x.ndim:
            raise ValueError("Dimensions of parameters x and zi must match")
        initial = np.moveaxis(given[0], axis, 0)
        agreed_size(initial.shape[0], order, ValueError, "Unexpected shape for parameter zi")
        delays[:-1] = initial

    def advance(i: Value, delays: Value, results: Value) -> list[Value]:
        sample = read_item(samples, i)
        y = delays[0] + b[0] * sample
        delays[:-1] = delays[1:] + b[1:] * sample - a[1:] * y
        return [delays, write_item(results, i, y)]

    delays, results = for_loop(samples.shape[0], advance, [delays, empty(samples.shape, x.dtype)])
    y = np.moveaxis(results, 0, axis)
    return (y, np.moveaxis(delays[:-1], 0, axis)) if given else y
