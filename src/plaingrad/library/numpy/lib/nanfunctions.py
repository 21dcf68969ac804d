"""The reductions that ignore NaN: `nansum`, `nanmax`, `nanvar` and their like."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from plaingrad.ir import is_inexact
from plaingrad.library.numpy.core import reductions, scans
from plaingrad.library.support.arguments import DTypeLike, read_dtype
from plaingrad.library.support.axes import Axes
from plaingrad.library.support.operands import Out, operand, strong, target
from plaingrad.library.support.results import deliver, fit, read_mask
from plaingrad.primitives.checks import require
from plaingrad.primitives.elementwise import where as choose
from plaingrad.primitives.promotion import convert
from plaingrad.primitives.reductions import everywhere
from plaingrad.staging.hooks import implements
from plaingrad.staging.staged import ArrayLike, Real, Staged


def _replaced(a: ArrayLike, neutral: float) -> Staged:
    a = strong(a)
    return choose(a != a, neutral, a) if is_inexact(a.dtype) else a


def _neutralising(function: Callable[..., Staged], neutral: float) -> Callable[..., Staged]:
    @functools.wraps(function, assigned=())
    def skipping(a: ArrayLike, *args: Any, **kwargs: Any) -> Staged:
        return function(_replaced(a, neutral), *args, **kwargs)

    return skipping


implements(np.nansum)(_neutralising(reductions.sum_, 0))
implements(np.nanprod)(_neutralising(reductions.prod, 1))
implements(np.nancumsum)(_neutralising(scans.cumsum, 0))
implements(np.nancumprod)(_neutralising(scans.cumprod, 1))


def _extremum(
    function: Callable[..., Staged],
    worst: float,
    a: ArrayLike,
    axis: Axes = None,
    out: Out = None,
    keepdims: bool = False,
    initial: ArrayLike | None = None,
    where: ArrayLike = True,
) -> Staged:
    a = strong(a)
    if not is_inexact(a.dtype):
        return function(a, axis, out, keepdims, initial, where)
    start = None if initial is None else reductions.read_initial(initial, a.dtype)
    found = function(
        _replaced(a, worst), axis, None, keepdims, None if start is None else _replaced(start, worst), where
    )
    is_missing = (a != a).all(axis, keepdims=keepdims, where=where) & (start is None or start != start)
    return deliver(choose(is_missing, np.nan, found), out)


def _position(function: Callable[..., Staged], worst: float) -> Callable[..., Staged]:
    @functools.wraps(function, assigned=())
    def position(a: ArrayLike, axis: int | None = None, *args: Any, **kwargs: Any) -> Staged:
        a = strong(a)
        require(everywhere(np.any(a == a, axis)), ValueError, "All-NaN slice encountered")
        return function(_replaced(a, worst), axis, *args, **kwargs)

    return position


implements(np.nanmax)(functools.partial(_extremum, reductions.max_, -np.inf))
implements(np.nanmin)(functools.partial(_extremum, reductions.min_, np.inf))
implements(np.nanargmax)(_position(reductions.argmax, -np.inf))
implements(np.nanargmin)(_position(reductions.argmin, np.inf))


@implements(np.nanmean)
def nanmean(
    a: ArrayLike,
    axis: Axes = None,
    dtype: DTypeLike = None,
    out: Out = None,
    keepdims: bool = False,
    *,
    where: ArrayLike = True,
) -> Staged:
    a = strong(a)
    return reductions.mean(a, axis, dtype, out, keepdims, where=_counted(a, dtype, out, where))


def _counted(a: Staged, dtype: DTypeLike, out: Out, where: ArrayLike) -> ArrayLike:
    if not is_inexact(a.dtype):
        return where
    if not is_inexact(read_dtype(dtype)) or (out is not None and not is_inexact(target(out).dtype)):
        raise TypeError("If a is inexact, then dtype and out must be inexact")
    return (a == a) & read_mask(where, a.shape)


@implements(np.nanvar)
def nanvar(
    a: ArrayLike,
    axis: Axes = None,
    dtype: DTypeLike = None,
    out: Out = None,
    ddof: Real = 0,
    keepdims: bool = False,
    *,
    where: ArrayLike = True,
    mean: ArrayLike | None = None,
    correction: Real | None = None,
) -> Staged:
    a, ddof = strong(a), reductions.read_ddof(ddof, correction)
    if not is_inexact(a.dtype):
        return reductions.var(a, axis, dtype, out, ddof, keepdims, where=where, mean=mean)
    counted = _counted(a, dtype, out, where)
    if mean is None:
        mean = reductions.mean(a, axis, dtype, keepdims=True, where=counted)
    gaps = convert(fit(a - operand(mean), a.shape), a.dtype)
    variance = reductions.var(gaps, axis, dtype, None, ddof, keepdims, where=counted, mean=0)
    return deliver(choose(reductions.count_nonzero(counted, axis, keepdims=keepdims) > ddof, variance, np.nan), out)


implements(np.nanstd)(reductions.root_of(nanvar, shares_out=True))
