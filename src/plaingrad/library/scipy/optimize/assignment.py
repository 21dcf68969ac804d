"""`linear_sum_assignment`, whose results are indices."""

from __future__ import annotations

import scipy.optimize

from plaingrad.ir import INDEX, ArrayType
from plaingrad.library.support import sizes
from plaingrad.library.support.operands import strong
from plaingrad.library.support.pure_calls import declare
from plaingrad.staging.staged import ArrayLike, size_of


def _pairs(cost_matrix: ArrayLike, maximize: bool = False) -> list[ArrayType] | None:
    shape = strong(cost_matrix).shape
    return [ArrayType([size_of(sizes.smaller(*shape))], INDEX)] * 2 if len(shape) == 2 else None


declare(scipy.optimize.linear_sum_assignment, _pairs)
