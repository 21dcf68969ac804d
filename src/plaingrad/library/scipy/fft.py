"""`scipy.fft`, as `numpy.fft`. Its `overwrite_x` and `workers` ask only for speed."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.fft
from scipy.fft import _basic_backend, _fftlog_backend, _realtransforms_backend

from plaingrad.library.numpy import fft  # noqa: F401  # It implements the functions that these call.
from plaingrad.library.scipy import pocketfft  # noqa: F401
from plaingrad.library.support.arguments import ShapeLike, read_ints
from plaingrad.library.support.axes import Axes
from plaingrad.library.support.operands import strong
from plaingrad.library.support.replicas import substitutes
from plaingrad.staging.hooks import implementations, implements
from plaingrad.staging.staged import ArrayLike, Int


def _along_one_axis(
    original: Any,
    x: ArrayLike,
    n: Int | None = None,
    axis: Int = -1,
    norm: str | None = None,
    overwrite_x: bool = False,
    workers: Int | None = None,
) -> object:
    return implementations[original](x, n, axis, norm)


def _along_axes(original: Any, default: Axes) -> Callable[..., object]:
    def transform(
        x: ArrayLike,
        s: ShapeLike | None = None,
        axes: Axes = default,
        norm: str | None = None,
        overwrite_x: bool = False,
        workers: Int | None = None,
    ) -> object:
        rank, s = strong(x).ndim, s if s is None else read_ints(s)
        if axes is None and s is not None:
            axes = range(-len(s), 0)
        if axes is not None and not all(-rank <= operator.index(axis) < rank for axis in read_ints(axes)):
            raise ValueError("the input lacks one of the axes")
        return implementations[original](x, s, axes, norm)

    return transform


for _name in ("fft", "ifft", "rfft", "irfft", "hfft", "ihfft"):
    implements(getattr(scipy.fft, _name))(functools.partial(_along_one_axis, getattr(np.fft, _name)))
for _name in ("fft", "ifft", "rfft", "irfft"):
    for _suffix, _axes in ("n", None), ("2", (-2, -1)):
        implements(getattr(scipy.fft, _name + _suffix))(_along_axes(getattr(np.fft, f"{_name}n"), _axes))
for _name in ("fftshift", "ifftshift"):
    implements(getattr(scipy.fft, _name))(implementations[getattr(np.fft, _name)])
implements(scipy.fft.fftfreq)(lambda n, d=1.0: implementations[np.fft.fftfreq](n, d))
implements(scipy.fft.rfftfreq)(lambda n, d=1.0: implementations[np.fft.rfftfreq](n, d))

# The others are multimethods, each of which is staged from the source of SciPy's own backend.
for _backend in _basic_backend, _fftlog_backend, _realtransforms_backend:
    for _name in vars(_backend).keys() & scipy.fft.__all__:
        if (_method := getattr(scipy.fft, _name)) not in implementations and _method is not getattr(_backend, _name):
            substitutes(_method)(getattr(_backend, _name))
