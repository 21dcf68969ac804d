"""Feature detection: how the installed version of NumPy behaves where the supported versions differ."""

from __future__ import annotations

import inspect
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np


def _accepts(function: Callable[..., object], *args: Any, **kwargs: Any) -> bool:
    with warnings.catch_warnings(action="ignore"):
        try:
            function(*args, **kwargs)
        except (TypeError, ValueError, OverflowError):
            return False
    return True


_INTS = np.arange(2)

ROUND_COPIES_INTS = np.round(_INTS) is not _INTS
TOTAL_COUNT_IS_WEAK = isinstance(np.count_nonzero(_INTS), int)
EMPTY_IS_FALSE = _accepts(bool, np.zeros(0))
EMPTY_HAS_A_MAX_NORM = _accepts(np.linalg.norm, np.zeros(0), np.inf)
EMPTY_HAS_A_RANK = _accepts(np.linalg.matrix_rank, np.zeros((0, 0)))
TRIM_ZEROS_TAKES_AXES = _accepts(np.trim_zeros, _INTS, axis=0)
EIG_MAY_BE_REAL = np.isrealobj(np.linalg.eigvals(np.eye(1)))
COND_TAKES_NAN = _accepts(np.linalg.cond, np.full((2, 2), np.nan))
WHERE_WRAPS_INTS = _accepts(np.where, True, -1, np.uint8(0))
UNIQUE_VALUES_ARE_SORTED = "sorted" not in inspect.signature(np.unique).parameters
BINS_NEED_A_WIDTH = not _accepts(np.histogram_bin_edges, [1, 1 + 2e-16])
CROSS_TAKES_PAIRS = _accepts(np.cross, _INTS, _INTS)
