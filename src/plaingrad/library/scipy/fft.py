"""`scipy.fft`, as `numpy.fft`. Its `overwrite_x` and `workers` ask only for speed."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np
import scipy.fft

from plaingrad.library.arguments import read_ints
from plaingrad.primitives.hooks import implementations, implements
from plaingrad.primitives.staged import Value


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
    default: Any,
    x: Value,
    s: Value = None,
    axes: Value = None,
    norm: Any = None,
    overwrite_x: bool = False,
    workers: Value = None,
) -> Value:
    if axes is None:
        axes = default if default or s is None else range(-len(read_ints(s)), 0)
    return implementations[original](x, s, axes, norm)


for _name in ("fft", "ifft", "rfft", "irfft", "hfft", "ihfft"):
    implements(getattr(scipy.fft, _name))(functools.partial(_along_one_axis, getattr(np.fft, _name)))
for _name in ("fft", "ifft", "rfft", "irfft"):
    for _suffix, _default in ("n", None), ("2", (-2, -1)):
        _general = getattr(np.fft, f"{_name}n")
        implements(getattr(scipy.fft, _name + _suffix))(functools.partial(_along_axes, _general, _default))
for _name in ("fftshift", "ifftshift", "fftfreq", "rfftfreq"):
    implements(getattr(scipy.fft, _name))(implementations[getattr(np.fft, _name)])
