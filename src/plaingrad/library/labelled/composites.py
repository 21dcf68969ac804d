"""Methods of a Series that are made of others, in Python that the frontend compiles."""

# mypy: allow-untyped-defs, allow-untyped-calls, allow-incomplete-defs
from __future__ import annotations

from typing import Any

import numpy as np

from plaingrad.staging.errors import Unsupported


def pipe(series, func, /, *args, **kwargs):
    if isinstance(func, tuple):
        raise Unsupported("pipe into a named parameter is not compiled")
    return func(series.copy(deep=False), *args, **kwargs)


def between(series, left, right):
    return (series >= left) & (series <= right)


def apply(series, func, /):
    if isinstance(func, np.ufunc):
        return func(series)
    if not callable(func) or (series.dtype != np.float64 and len(series) == 0):
        raise Unsupported("apply with these arguments is not compiled")
    results = np.array([func(item) for item in series])
    if results.ndim != 1 or results.dtype != np.float64:
        raise Unsupported("apply is compiled for a function that gives a float")
    return type(series)(results.reshape(np.asarray(series).shape), index=series.index, name=series.name)


METHODS: dict[str, Any] = {"pipe": pipe, "between": between, "apply": apply}
