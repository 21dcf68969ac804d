"""The generalised ufuncs under `riccati_jn`, `riccati_yn`, `lqn` and `lqmn`, which fill tables over their degrees.

Each gives a function and its derivative. The second derivative comes from the function's differential equation.
"""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np
from scipy.special import _gufuncs

from plaingrad.library.scipy.special.routines import ENTRIES, Entry, Formula, Guarded, Routine
from plaingrad.library.support.operands import inexact, target
from plaingrad.primitives import views
from plaingrad.staging.hooks import dispatch, implements
from plaingrad.staging.staged import Array, ArrayLike, Staged


def _elements(gufunc: np.ufunc, rank: int, rows: Any, columns: Any, m: Any, n: Any, z: Any) -> list[Any]:
    """Those of order `m` and degree `n`, in tables of this size. The size changes their last digits."""
    height, width = int(np.max(rows, initial=rank)), int(np.max(columns, initial=2))
    tables = gufunc(z, out=tuple(np.empty((2, *z.shape, *(height, width)[-rank:]), z.dtype)))
    start = np.arange(z.size).reshape(z.shape) * (height * width)
    return [np.take(table, start + m * width + n) for table in tables]


def _slopes(name: str, curvature: Formula, *operands: Staged) -> tuple[Staged, Staged]:
    y, dy = (Routine(name, result)(*operands) for result in range(2))
    return dy, curvature(*operands[2:], y, dy)


def _fill(name: str, rank: int, z: ArrayLike, /, *, out: tuple[Array, Array]) -> tuple[Array, Array]:
    rows, columns = (1, *target(out[0]).shape[-rank:])[-2:]
    orders = dispatch(np.arange, rows)[:, None] if rank == 2 else 0
    point = inexact(z)[(..., *[None] * rank)]
    for result, table in enumerate(out):
        found = Routine(name, result)(rows, columns, orders, dispatch(np.arange, columns), point)
        views.assign(target(table), found.astype(table.dtype))
    return out


def _riccati(m: Staged, n: Staged, x: Staged, y: Staged, dy: Staged) -> Staged:
    return (n * (n + 1) / (x * x) - 1) * y


def _legendre(m: Staged, n: Staged, z: Staged, y: Staged, dy: Staged) -> Staged:
    gap = (1 - z) * (1 + z)
    return (2 * z * dy + (m * m / gap - n * (n + 1)) * y) / gap


for _name, _rank, _curvature in (
    ("_rctj", 1, _riccati),
    ("_rcty", 1, _riccati),
    ("_lqn", 1, _legendre),
    ("_lqmn", 2, _legendre),
):
    if _gufunc := getattr(_gufuncs, _name, None):
        _rule = Guarded(
            partial(_slopes, _name, _curvature), lambda *xs, name=_name: (abs(xs[-1]) < 0.01) & (name == "_rctj")
        )
        ENTRIES[_name] = Entry(partial(_elements, _gufunc, _rank), (None, None, None, None, _rule))
        implements(_gufunc)(partial(_fill, _name, _rank))
