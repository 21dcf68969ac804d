"""`scipy.signal`: the recursive filter `lfilter`, and convolutions by direct sums or by Fourier transforms.

The two differ in how far a NaN spreads and in the digits of small results, so each call takes the one that SciPy would.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.signal

from plaingrad.ir import BOOL, ArrayType, Atom
from plaingrad.library.numpy import fft
from plaingrad.library.numpy.core import convolution
from plaingrad.library.scipy.correlation import correlation
from plaingrad.library.support import sizes
from plaingrad.library.support.arguments import only
from plaingrad.library.support.axes import read_axis
from plaingrad.library.support.operands import as_array, filled, inexact, promoted, strong
from plaingrad.library.support.results import Results, agreed_size, fresh
from plaingrad.primitives import views
from plaingrad.primitives.checks import require
from plaingrad.primitives.control import cond, for_loop
from plaingrad.primitives.elementwise import equal, less, less_equal, where
from plaingrad.primitives.indexing import read_item, write_item
from plaingrad.primitives.promotion import convert
from plaingrad.primitives.shapes import broadcast, element_count, empty, reshape, zeros
from plaingrad.primitives.surrogates import held, surrogate
from plaingrad.staging.errors import Unsupported
from plaingrad.staging.hooks import implements
from plaingrad.staging.primitive import Builtin
from plaingrad.staging.staged import ArrayLike, Int, Staged

_BOUNDARIES = {"fill": "constant", "wrap": "wrap", "symm": "symmetric"}


@dataclass(frozen=True)
class PrefersTransforms(Builtin):
    """Whether SciPy convolves floats of two shapes by transforms. With static sizes, it folds to a constant."""

    name, inputs = "prefers_transforms", ("*sizes",)
    mode: str

    def infer(self, *lengths: Atom) -> ArrayType:
        return ArrayType((), BOOL)

    def compute(self, *lengths: Any) -> Any:
        return np.bool_(_chosen_method(self.mode, *map(int, lengths)) == "fft")


@functools.lru_cache
def _chosen_method(mode: str, *lengths: int) -> Any:
    rank = len(lengths) // 2
    return scipy.signal.choose_conv_method(*(np.broadcast_to(0.0, s) for s in (lengths[:rank], lengths[rank:])), mode)


@dataclass(frozen=True)
class OverlapAdd(Builtin):
    """SciPy's own `oaconvolve`, in which a NaN spreads through the blocks that it chooses."""

    name, inputs = "overlap_add", ("like", "x", "kernel")
    mode: str

    def infer(self, like: Atom, x: Atom, kernel: Atom) -> ArrayType:
        return like.type

    def compute(self, like: Any, x: Any, kernel: Any) -> Any:
        return scipy.signal.oaconvolve(x, kernel, self.mode)


def _read(in1: ArrayLike, in2: ArrayLike, mode: str) -> list[Staged]:
    if mode not in ("full", "same", "valid"):
        raise ValueError("acceptable mode flags are 'valid', 'same', or 'full'")
    x, kernel = strong(in1), strong(in2)
    if x.ndim != kernel.ndim:
        raise ValueError("in1 and in2 should have the same dimensionality")
    if "b" in (x.dtype.kind, kernel.dtype.kind):
        raise Unsupported("a convolution of bools is not compiled")
    for array in map(filled, (x, kernel)):
        require(less(0, array.size), ValueError, "a compiled convolution needs arrays that have elements")
    return [x, kernel]


def _covers(outer: Sequence[Int], inner: Sequence[Int]) -> Staged:
    """Whether the first shape is the larger, as one of them must be for a valid convolution."""
    first = functools.reduce(operator.and_, map(less_equal, inner, outer))
    second = functools.reduce(operator.and_, map(less_equal, outer, inner))
    message = "For 'valid' mode, one must be at least as large as the other in every dimension"
    require(first | second, ValueError, message)
    return first


def _extent(n: Int, k: Int, mode: str) -> Int:
    if mode == "valid":
        return sizes.at_least_zero(sizes.plus(sizes.minus(sizes.larger(n, k), sizes.smaller(n, k)), 1))
    return n if mode == "same" else sizes.at_least_zero(sizes.plus(sizes.plus(n, k), -1))


def _either(
    condition: Staged | bool, then: Callable[[], Staged], otherwise: Callable[[], Staged], shape: Sequence[Int]
) -> Staged:
    return fresh(cond(condition, lambda: [reshape(then(), shape)], lambda: [reshape(otherwise(), shape)])[0])


def _padded_sums(x: Staged, kernel: Staged, mode: str, lean: int = 0, /, **padding: Any) -> Staged:
    """With a `lean` of 1, the middle of an even length is taken to lie to the right."""

    def margins(reach: Int) -> tuple[Int, Int]:
        if mode != "same":
            return (0, 0) if mode == "valid" else (reach, reach)
        after = sizes.quotient(sizes.plus(reach, lean), 2)
        return sizes.minus(reach, after), after

    padded = np.pad(x, [margins(sizes.plus(size, -1)) for size in kernel.shape], **padding)
    return correlation(padded, np.flip(kernel))


def _in_order(keeps: Staged, method: Callable[..., Staged], x: Staged, kernel: Staged, mode: str) -> Staged:
    """The method on the two arrays, which change places unless `keeps` holds."""
    shape = [_extent(n, k, mode) for n, k in zip(x.shape, kernel.shape)]
    return _either(keeps, lambda: method(x, kernel, mode), lambda: method(kernel, x, mode), shape)


def _directly(x: Staged, kernel: Staged, mode: str) -> Staged:
    """Vectors are summed where they overlap. Elsewhere the zeros that pad one array meet the other's NaNs."""
    is_longer = less_equal(element_count(kernel.shape), element_count(x.shape))
    if x.ndim == 1:
        overlapping = functools.partial(convolution.convolve, x, kernel, mode)
        padded = functools.partial(_padded_sums, x, kernel, mode)
        return _either(is_longer, overlapping, padded, x.shape) if mode == "same" else overlapping()
    return _padded_sums(x, kernel, mode) if mode == "same" else _in_order(is_longer, _padded_sums, x, kernel, mode)


def _quick_length(size: Int) -> Int:
    """A length from `size` on that is a power of two times a small number."""
    unit = 1 << np.maximum(np.frexp(strong(size).astype(float))[1].astype(int) - 4, 0)
    return sizes.normal((size + unit - 1) // unit * unit)


def _by_transforms(x: ArrayLike, kernel: ArrayLike, mode: str) -> Staged:
    """Along an axis where either has one element, it is repeated. So each axis becomes two: copies, and points."""
    x, kernel = promoted(inexact(x), inexact(kernel))
    repeats = [equal(n, 1) | equal(k, 1) for n, k in zip(x.shape, kernel.shape)]

    def split(shape: Sequence[Int], other: Int) -> tuple[list[Int], list[Int]]:
        pairs = [(where(flag, n, other), where(flag, other, n)) for flag, n in zip(repeats, shape)]
        return [sizes.normal(pair[0]) for pair in pairs], [sizes.normal(pair[1]) for pair in pairs]

    def interleaved(copies: Sequence[Int], points: Sequence[Int]) -> list[Int]:
        return [size for pair in zip(copies, points) for size in pair]

    full = [_extent(n, k, "full") for n, k in zip(x.shape, kernel.shape)]
    (copies, lengths), own = split(full, 1), [split(a.shape, 1) for a in (x, kernel)]
    if mode == "valid":
        _covers(own[0][1], own[1][1])
    forward, backward = (fft.fftn, fft.ifftn) if x.dtype.kind == "c" else (fft.rfftn, fft.irfftn)
    points, axes = list(map(_quick_length, lengths)), range(1, 2 * x.ndim, 2)
    spectra = [forward(reshape(a, interleaved(*parts)), points, axes) for a, parts in zip((x, kernel), own)]
    left, right = (broadcast(each, interleaved(copies, spectra[0].shape[1::2])) for each in spectra)
    whole = reshape(backward(left * right, points, axes), list(map(sizes.times, copies, points)))
    kept = [_extent(n, k, mode) for n, k in zip(x.shape, kernel.shape)]
    starts = [sizes.quotient(sizes.minus(*pair), 2) for pair in zip(full, kept)]
    return fresh(views.window(as_array(whole), [1] * x.ndim, starts, kept))


@implements(scipy.signal.fftconvolve)
def fftconvolve(in1: ArrayLike, in2: ArrayLike, mode: str = "full") -> Staged:
    x, kernel = _read(in1, in2, mode)
    if x.dtype.kind in "iu" or kernel.dtype.kind in "iu":
        overlap = functools.reduce(sizes.larger, map(sizes.smaller, x.shape, kernel.shape))
        sizes.presume_above(overlap, 1, "ints that are transformed along no axis keep their dtype")
    return _by_transforms(x, kernel, mode)


@implements(scipy.signal.oaconvolve)
def oaconvolve(in1: ArrayLike, in2: ArrayLike, mode: str = "full") -> Staged:
    result = fftconvolve(in1, in2, mode)

    def by_blocks() -> Staged:
        constants = [held(convert(strong(a), result.dtype)) for a in (result, in1, in2)]
        return surrogate(OverlapAdd(mode)(*constants), result)

    return _either(np.isfinite(result).all(), lambda: result, by_blocks, result.shape)


@implements(scipy.signal.convolve)
def convolve(in1: ArrayLike, in2: ArrayLike, mode: str = "full", method: str = "auto") -> Staged:
    only("method", method, "auto", "direct", "fft")
    x, kernel = promoted(*_read(in1, in2, mode))
    keeps = _covers(x.shape, kernel.shape) if mode == "valid" else True
    # SciPy takes transforms of ints only where rounding them gives the sums.
    if method == "direct" or (method == "auto" and x.dtype.kind in "iu"):
        return fresh(_directly(x, kernel, mode))
    if x.dtype.kind in "iu":
        return fresh(convert(np.rint(_by_transforms(x, kernel, mode)), x.dtype))
    shapes = [sizes.normal(where(keeps, *pair)) for pair in zip(x.shape + kernel.shape, kernel.shape + x.shape)]
    by_transforms = method == "fft" or PrefersTransforms(mode)(*shapes)
    shape = [_extent(n, k, mode) for n, k in zip(x.shape, kernel.shape)]
    return _either(by_transforms, lambda: _by_transforms(x, kernel, mode), lambda: _directly(x, kernel, mode), shape)


def _reversed(kernel: ArrayLike) -> Staged:
    return np.flip(strong(kernel)).conjugate()


@implements(scipy.signal.correlate)
def correlate(in1: ArrayLike, in2: ArrayLike, mode: str = "full", method: str = "auto") -> Staged:
    return convolve(in1, _reversed(in2), mode, method)


def _in_a_plane(
    lean: int, in1: ArrayLike, in2: ArrayLike, mode: str = "full", boundary: str = "fill", fillvalue: ArrayLike = 0
) -> Staged:
    only("boundary", boundary, *_BOUNDARIES)
    if strong(in1).ndim != 2 or strong(in2).ndim != 2:
        raise ValueError("the inputs must both be 2-D arrays")
    x, kernel = promoted(*_read(in1, _reversed(in2) if lean else in2, mode))
    if mode == "valid":
        keeps = _covers(x.shape, kernel.shape)
        result = _in_order(keeps, _padded_sums, x, kernel, mode)
        # A correlation conjugates the smaller array, whichever that is.
        return fresh(where(keeps, result, result.conjugate())) if lean and result.dtype.kind == "c" else result
    padding = {"constant_values": fillvalue} if boundary == "fill" else {"mode": _BOUNDARIES[boundary]}
    return fresh(_padded_sums(x, kernel, mode, lean, **padding))


implements(scipy.signal.convolve2d)(functools.partial(_in_a_plane, 0))
implements(scipy.signal.correlate2d)(functools.partial(_in_a_plane, 1))


@implements(scipy.signal.lfilter)
def lfilter(b: ArrayLike, a: ArrayLike, x: ArrayLike, axis: int = -1, zi: ArrayLike | None = None) -> Results:
    """In the transposed direct form."""
    b, a, x, *given = promoted(b, a, x, *([] if zi is None else [zi]))
    if x.dtype.kind not in "fc":
        raise Unsupported("lfilter is compiled for floats and complex numbers")
    b, a = np.atleast_1d(b, a)
    if b.ndim != 1 or a.ndim != 1 or not x.ndim:
        raise ValueError("the coefficients must be vectors, and x must have an axis")
    b, a, axis = filled(b), filled(a), read_axis(axis, filled(x).ndim)
    require((b.shape[0] > 0) & (a.shape[0] > 0), ValueError, "the coefficients cannot be empty")
    is_recursive = strong(a.shape[0]) > 1
    require((a[0] != 0) | ~is_recursive, ValueError, "the filter coefficient a[0] cannot be 0")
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

    def advance(i: Staged, delays: Staged, results: Staged) -> list[Staged]:
        sample = read_item(samples, i)
        y = delays[0] + b[0] * sample
        # Without feedback, a sample that is not finite leaves the state again.
        delays[:-1] = delays[1:] + b[1:] * sample - where(is_recursive, a[1:] * y, 0)
        return [delays, write_item(results, i, y)]

    delays, results = for_loop(samples.shape[0], advance, [delays, empty(samples.shape, x.dtype)])
    y = np.moveaxis(results, 0, axis)
    return (y, np.moveaxis(delays[:-1], 0, axis)) if given else y
