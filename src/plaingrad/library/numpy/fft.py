"""`numpy.fft`: padding, scaling and several axes, around primitives that transform one axis."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np

from plaingrad.library.support import sizes
from plaingrad.library.support.arguments import only, read_int, read_ints, read_size
from plaingrad.library.support.axes import Axes, part, read_axes, read_axis
from plaingrad.library.support.operands import Out, inexact, strong, with_elements
from plaingrad.library.support.results import deliver, fresh
from plaingrad.primitives.checks import require
from plaingrad.primitives.complexes import complex_dtype, part_dtype
from plaingrad.primitives.elementwise import less, where
from plaingrad.primitives.fft import Fft, Irfft, Rfft, zero_padded
from plaingrad.primitives.promotion import convert
from plaingrad.primitives.shapes import Iota, replaced
from plaingrad.staging.errors import Unsupported
from plaingrad.staging.hooks import implements
from plaingrad.staging.staged import ArrayLike, Int, Real, Staged

Transform: TypeAlias = Callable[..., Staged]

_OPPOSITE = {None: "forward", "backward": "forward", "ortho": "ortho", "forward": "backward"}


def _opposite(norm: str | None) -> str:
    """The norm under which a forward transform is scaled as the inverse one is under `norm`."""
    if norm not in _OPPOSITE:
        raise ValueError(f'Invalid norm value {norm}; should be "backward", "ortho" or "forward".')
    return _OPPOSITE[norm]


def _points(n: Int) -> Int:
    n = read_int(n)
    require(less(0, n), ValueError, "Invalid number of FFT data points ({}) specified.", n)
    return sizes.at_least_zero(n)


def _half(n: Int) -> Int:
    return sizes.plus(sizes.quotient(n, 2), 1)


def _fitted(a: Staged, axis: int, n: Int) -> Staged:
    """`a`, cut short or padded with zeros."""
    if sizes.same(a.shape[axis], n):
        return a
    kept = sizes.smaller(a.shape[axis], n)
    start = part(a, axis, 0, kept)
    return start if sizes.same(kept, n) else zero_padded(start, replaced(a.shape, axis, n))


def _finish(result: Staged, a: Staged, n: Int, norm: str | None, out: Out) -> Staged:
    """Scale the result as a forward transform of `n` points is scaled."""
    if _opposite(norm) != "forward":
        points = convert(n, part_dtype(result.dtype))
        result = result * (1 / (np.sqrt(points) if norm == "ortho" else points))
    return deliver(fresh(result), out)


def _read(a: ArrayLike, axis: Int) -> tuple[Staged, int]:
    a = inexact(a)
    return a, read_axis(axis, a.ndim)


def _as_complex(a: Staged) -> Staged:
    return convert(a, complex_dtype(a.dtype))


def _complex_transform(
    inverse: bool, a: ArrayLike, n: Int | None = None, axis: Int = -1, norm: str | None = None, out: Out = None
) -> Staged:
    a, axis = _read(a, axis)
    n = _points(a.shape[axis] if n is None else n)
    result = Fft(axis, inverse)(_as_complex(_fitted(a, axis, n)))
    return _finish(result, a, n, _opposite(norm) if inverse else norm, out)


fft = implements(np.fft.fft)(functools.partial(_complex_transform, False))
ifft = implements(np.fft.ifft)(functools.partial(_complex_transform, True))


@implements(np.fft.rfft)
def rfft(a: ArrayLike, n: Int | None = None, axis: Int = -1, norm: str | None = None, out: Out = None) -> Staged:
    a, axis = _read(a, axis)
    if a.dtype.kind == "c":
        raise TypeError("the transform of real numbers cannot take complex ones")
    n = _points(a.shape[axis] if n is None else n)
    return _finish(Rfft(axis)(_fitted(a, axis, n), _half(n)), a, n, norm, out)


@implements(np.fft.irfft)
def irfft(a: ArrayLike, n: Int | None = None, axis: Int = -1, norm: str | None = None, out: Out = None) -> Staged:
    a, axis = _read(a, axis)
    n = _points(sizes.times(2, sizes.minus(a.shape[axis], 1)) if n is None else n)
    return _finish(Irfft(axis)(_as_complex(_fitted(a, axis, _half(n))), n), a, n, _opposite(norm), out)


@implements(np.fft.hfft)
def hfft(a: ArrayLike, n: Int | None = None, axis: Int = -1, norm: str | None = None, out: Out = None) -> Staged:
    only("out", out, None)
    return irfft(strong(a).conjugate(), n, axis, _opposite(norm))


@implements(np.fft.ihfft)
def ihfft(a: ArrayLike, n: Int | None = None, axis: Int = -1, norm: str | None = None, out: Out = None) -> Staged:
    return deliver(np.conjugate(rfft(a, n, axis, _opposite(norm))), out)


def _plan(a: Staged, s: Sequence[Int] | None, axes: Axes) -> list[tuple[Int | None, int]]:
    """The number of points, or None for the default, and the axis of each transform."""
    if axes is None and s is not None:
        raise Unsupported("s= without axes= is deprecated")
    chosen = list(range(a.ndim)) if axes is None else [read_axis(axis, a.ndim) for axis in read_ints(axes)]
    if not chosen or len(set(chosen)) < len(chosen):
        raise Unsupported("a transform along no axis, or along one twice, is not compiled")
    if s is None:
        return [(None, axis) for axis in chosen]
    if len(s) != len(chosen):
        raise ValueError("Shape and axes have different lengths.")
    pairs = zip(read_ints(s), chosen)
    return [(_whole_if_asked(n, a.shape[axis]), axis) for n, axis in pairs]


def _whole_if_asked(n: Int, whole: Int) -> Int:
    if isinstance(n, int):
        return whole if n == -1 else n
    return n if sizes.is_natural(n) else sizes.normal(where(n == -1, whole, n))


def _along_axes(
    first: Transform,
    rest: Transform,
    a: ArrayLike,
    s: Sequence[Int] | None = None,
    axes: Axes = None,
    norm: str | None = None,
    out: Out = None,
) -> Staged:
    """Apply `first` along the last of the axes, and then `rest` along the others."""
    a = strong(a)
    for position, (n, axis) in enumerate(reversed(_plan(a, s, axes))):
        a = (rest if position else first)(a, n, axis, norm)
    return deliver(a, out)


@implements(np.fft.irfftn)
def irfftn(
    a: ArrayLike, s: Sequence[Int] | None = None, axes: Axes = None, norm: str | None = None, out: Out = None
) -> Staged:
    a = strong(a)
    *others, last = _plan(a, s, axes)
    for n, axis in others:
        a = ifft(a, n, axis, norm)
    return irfft(a, *last, norm, out)


def _in_a_plane(
    transform: Transform,
    a: ArrayLike,
    s: Sequence[Int] | None = None,
    axes: Axes = (-2, -1),
    norm: str | None = None,
    out: Out = None,
) -> Staged:
    only("out", out, None)
    return transform(a, s, axes, norm)


fftn = implements(np.fft.fftn)(functools.partial(_along_axes, fft, fft))
ifftn = implements(np.fft.ifftn)(functools.partial(_along_axes, ifft, ifft))
rfftn = implements(np.fft.rfftn)(functools.partial(_along_axes, rfft, fft))
implements(np.fft.fft2)(functools.partial(_in_a_plane, fftn))
implements(np.fft.ifft2)(functools.partial(_in_a_plane, ifftn))
implements(np.fft.rfft2)(functools.partial(_in_a_plane, rfftn))
implements(np.fft.irfft2)(functools.partial(_in_a_plane, irfftn))


def _shift(direction: int, x: ArrayLike, axes: Axes = None) -> Staged:
    x = with_elements(x)
    chosen = read_axes(None, x.ndim) if axes is None else [read_axis(axis, x.ndim) for axis in read_ints(axes)]
    return np.roll(x, [sizes.times(direction, sizes.quotient(x.shape[axis], 2)) for axis in chosen], chosen)


implements(np.fft.fftshift)(functools.partial(_shift, 1))
implements(np.fft.ifftshift)(functools.partial(_shift, -1))


def _resolution(n: Int, d: Real) -> tuple[Int, Real]:
    """The number of points, and the step from one frequency to the next."""
    if strong(n).dtype.kind not in "iu":
        raise ValueError("n should be an integer")
    return read_size(n), 1.0 / (n * d)


@implements(np.fft.fftfreq)
def fftfreq(n: Int, d: Real = 1.0, device: str | None = None) -> Staged:
    only("device", device, None, "cpu")
    n, step = _resolution(n, d)
    k = Iota()(n)
    return where(k * 2 < n, k, k - n) * step


@implements(np.fft.rfftfreq)
def rfftfreq(n: Int, d: Real = 1.0, device: str | None = None) -> Staged:
    only("device", device, None, "cpu")
    n, step = _resolution(n, d)
    return Iota()(_half(n)) * step
