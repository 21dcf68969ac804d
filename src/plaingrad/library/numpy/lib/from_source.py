"""Functions that the frontend evaluates from source: they take an iterator, or values decide their result's type."""

from __future__ import annotations

import functools
import itertools
from typing import Any

import numpy as np

from plaingrad.frontend import prelude
from plaingrad.library.support import versions
from plaingrad.library.support.arguments import as_array, inexact, strong, with_elements
from plaingrad.staging.errors import Unsupported
from plaingrad.staging.hooks import implements
from plaingrad.staging.staged import Value


def _from_iterable(iter: Any, dtype: Any, count: Value = -1, *, like: Any = None) -> Value:
    items = list(iter if count < 0 else itertools.islice(iter, count))
    if len(items) < count:
        raise ValueError("iterator too short")
    result = np.array(items, dtype) if like is None else np.array(items, dtype, like=like)
    if result.ndim > 1 + np.dtype(dtype).ndim:
        raise ValueError("setting an array element with a sequence.")
    return result


prelude.FUNCTIONS[np.fromiter] = _from_iterable


def _without_noise(a: Value, tolerance: Value) -> Value:
    if np.all(abs(a.imag) < (tolerance * np.finfo(a.dtype).eps if tolerance > 1 else tolerance)):
        return a.real
    return a


@implements(np.real_if_close)
def real_if_close(a: Value, tol: Value = 100) -> Value:
    a = as_array(a)
    return prelude.run(_without_noise, a, tol) if a.dtype.kind == "c" else a


def _complex_if_negative(ufunc: np.ufunc, x: Value) -> Value:
    return ufunc(x + 0j) if np.any(x < 0) else ufunc(x)


def _over_the_complex_plane(ufunc: np.ufunc, x: Value) -> Value:
    x = with_elements(x)  # Two numbers of these dtypes would join as one complex number.
    if x.dtype.kind in "biu" and x.dtype.itemsize < 4:
        raise Unsupported("np.emath is not compiled for short ints")
    return prelude.run(_complex_if_negative, ufunc, x) if x.dtype.kind != "c" else ufunc(x)


for _name in ("sqrt", "log", "log2", "log10"):
    implements(getattr(np.emath, _name))(functools.partial(_over_the_complex_plane, getattr(np, _name)))


def _companion_roots(p: Value, zeros: Value) -> Value:
    """The roots of a polynomial whose first and last coefficients are not 0, and then that many zeros."""
    companion = np.eye(max(len(p) - 1, 0), k=-1, dtype=p.dtype)
    companion[:1] = -p[1:] / p[:1]
    found = np.linalg.eigvals(companion)
    if not versions.EIG_MAY_BE_REAL and np.isrealobj(p) and np.all(found.imag == 0):
        found = found.real
    return np.concatenate([found, np.zeros(zeros, found.dtype)])


@implements(np.roots)
def roots(p: Value) -> Value:
    p = inexact(with_elements(p))
    if p.ndim != 1:
        raise ValueError("Input must be a rank-1 array.")
    trimmed = np.trim_zeros(p)
    zeros = strong(np.trim_zeros(p, "f").shape[0]) - trimmed.shape[0]
    return prelude.run(_companion_roots, trimmed, zeros)
