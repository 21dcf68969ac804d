"""`np.emath`, whose results are complex only if an element is negative. Each case is staged separately."""

from __future__ import annotations

import functools

import numpy as np

from plaingrad.frontend import prelude
from plaingrad.library.support.operands import NDArray, strong
from plaingrad.staging.errors import Unsupported
from plaingrad.staging.hooks import implements
from plaingrad.staging.staged import ArrayLike


def _complex_if_negative(ufunc: np.ufunc, x: NDArray) -> object:
    return ufunc(x + 0j) if np.any(x < 0) else ufunc(x)


def _over_the_complex_plane(ufunc: np.ufunc, x: ArrayLike) -> object:
    x = strong(x)
    if x.dtype.kind in "biu" and x.dtype.itemsize < 4:
        raise Unsupported("np.emath is not compiled for short ints")
    return prelude.run(_complex_if_negative, ufunc, x) if x.dtype.kind != "c" else ufunc(x)


for _name in ("sqrt", "log", "log2", "log10"):
    implements(getattr(np.emath, _name))(functools.partial(_over_the_complex_plane, getattr(np, _name)))
