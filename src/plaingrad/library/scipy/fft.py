"""`scipy.fft`, as `numpy.fft`. Its `overwrite_x` and `workers` ask only for speed."""

from __future__ import annotations

import functools
import operator
from typing import Any

import numpy as np
import scipy.fft

from plaingrad.library.support.arguments import read_ints
from plaingrad.library.support.operands import strong
from plaingrad.staging.hooks import implementations, implements
from plaingrad.staging.staged import Value


def _along_one_axis(
    original: Any,
    x: Value,
    n: Value = None,
    axis: Value = -1,
    norm: Any = None,
    overwrite_x: bool = False,
    workers: Value = None,
) -> Value:
    return implementations[original](x, n, axis, norm)


def _along_axes(
    original: Any,
    x: Value,
    s: Value = None,
    axes: Value = None,
    norm: Any = None,
    overwrite_x: bool = False,
    workers: Value = None,
) -> Value:
    rank, s = strong(x).ndim, s if s is None else read_ints(s)
    if axes is None and s is not None:
        axes = range(-len(s), 0)
    if axes is not None and not all(-rank <= operator.index(axis) < rank for axis in read_ints(axes)):
        raise ValueError("the input lacks one of the axes")
    return implementations[original](x, s, axes, norm)


def _in_a_plane(
    original: Any,
    x: Value,
    s: Value = None,
    axes: Value = (-2, -1),
    norm: Any = None,
    overwrite_x: bool = False,
    workers: Value = None,
) -> Value:
    return _along_axes(original, x, s, axes, norm)


for _name in ("fft", "ifft", "rfft", "irfft", "hfft", "ihfft"):
    implements(getattr(scipy.fft, _name))(functools.partial(_along_one_axis, getattr(np.fft, _name)))
for _name in ("fft", "ifft", "rfft", "irfft"):
    for _suffix, _transform in ("n", _along_axes), ("2", _in_a_plane):
        implements(getattr(scipy.fft, _name + _suffix))(functools.partial(_transform, getattr(np.fft, f"{_name}n")))
for _name in ("fftshift", "ifftshift"):
    implements(getattr(scipy.fft, _name))(implementations[getattr(np.fft, _name)])
implements(scipy.fft.fftfreq)(lambda n, d=1.0: implementations[np.fft.fftfreq](n, d))
implements(scipy.fft.rfftfreq)(lambda n, d=1.0: implementations[np.fft.rfftfreq](n, d))
