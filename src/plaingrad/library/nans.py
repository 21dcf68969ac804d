"""The reductions that pass over NaN."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from plaingrad.ir import is_inexact
from plaingrad.library import reductions, scans
from plaingrad.library.arguments import strong
from plaingrad.library.results import deliver, read_mask
from plaingrad.primitives.checks import require
from plaingrad.primitives.elementwise import where as choose
from plaingrad.primitives.hooks import implements
from plaingrad.primitives.reductions import everywhere
from plaingrad.primitives.staged import Value


def _replaced(a: Value, neutral: float) -> Value:
    a = strong(a)
    return choose(a != a, neutral, a) if is_inexact(a.dtype) else a


def _neutralising(function: Callable[..., Value], neutral: float) -> Callable[..., Value]:
    @functools.wraps(function, assigned=())
    def skipping(a: Value, *args: Any, **kwargs: Any) -> Value:
        return function(_replaced(a, neutral), *args, **kwargs)

    return skipping


implements(np.nansum)(_neutralising(reductions.sum_, 0))
implements(np.nanprod)(_neutralising(reductions.prod, 1))
implements(np.nancumsum)(_neutralising(scans.cumsum, 0))
implements(np.nancumprod)(_neutralising(scans.cumprod, 1))


def _extremum(
    function: Callable[..., Value],
    worst: float,
    a: Value,
    axis: Value = None,
    out: Value = None,
    keepdims: bool = False,
    initial: Value = None,
    where: Value = True,
) -> Value:
    a = strong(a)
    found = function(_replaced(a, worst), axis, None, keepdims, initial, where)
    if is_inexact(a.dtype) and initial is None:
        found = choose(np.all(a != a, axis, keepdims=keepdims), np.nan, found)
    return deliver(found, out)


def _position(
    function: Callable[..., Value],
    worst: float,
    a: Value,
    axis: int | None = None,
    out: Value = None,
    *,
    keepdims: bool = False,
) -> Value:
    a = strong(a)
    require(everywhere(np.any(a == a, axis)), ValueError, "All-NaN slice encountered")
    return function(_replaced(a, worst), axis, out, keepdims=keepdims)


implements(np.nanmax)(functools.partial(_extremum, reductions.max_, -np.inf))
implements(np.nanmin)(functools.partial(_extremum, reductions.min_, np.inf))
implements(np.nanargmax)(functools.partial(_position, reductions.argmax, -np.inf))
implements(np.nanargmin)(functools.partial(_position, reductions.argmin, np.inf))


@implements(np.nanmean)
def nanmean(
    a: Value, axis: Value = None, dtype: Any = None, out: Value = None, keepdims: bool = False, *, where: Value = True
) -> Value:
    a = strong(a)
    return reductions.mean(a, axis, dtype, out, keepdims, where=(a == a) & read_mask(where, a.shape))


@implements(np.nanvar)
def nanvar(
    a: Value,
    axis: Value = None,
    dtype: Any = None,
    out: Value = None,
    ddof: Value = 0,
    keepdims: bool = False,
    *,
    where: Value = True,
    mean: Value = None,
    correction: Value = None,
) -> Value:
    a, ddof = strong(a), reductions.read_ddof(ddof, correction)
    if not is_inexact(a.dtype):
        return reductions.var(a, axis, dtype, out, ddof, keepdims, where=where, mean=mean)
    counted = (a == a) & read_mask(where, a.shape)
    variance = reductions.var(a, axis, dtype, None, ddof, keepdims, where=counted, mean=mean)
    return deliver(choose(np.count_nonzero(counted, axis, keepdims=keepdims) > ddof, variance, np.nan), out)


@implements(np.nanstd)
def nanstd(
    a: Value,
    axis: Value = None,
    dtype: Any = None,
    out: Value = None,
    ddof: Value = 0,
    keepdims: bool = False,
    *,
    where: Value = True,
    mean: Value = None,
    correction: Value = None,
) -> Value:
    variance = nanvar(a, axis, dtype, None, ddof, keepdims, where=where, mean=mean, correction=correction)
    return deliver(np.sqrt(variance), out)
