"""The compiled routines under `find_peaks`. SciPy finds the places, and heights get their derivatives from those."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy.signal import _peak_finding_utils as routines

from plaingrad.ir import BOOL, FLOAT, INDEX, ArrayType
from plaingrad.library.support.pure_calls import declare, modelled, pure_call
from plaingrad.primitives.elementwise import where
from plaingrad.primitives.promotion import convert
from plaingrad.primitives.shapes import reshape
from plaingrad.staging.hooks import implements
from plaingrad.staging.staged import Int, Staged

declare(routines._select_by_peak_distance, lambda peaks, priority, distance: [ArrayType(peaks.type.shape, BOOL)])


@implements(routines._local_maxima_1d)
def local_maxima(x: Staged) -> tuple[Staged, ...]:
    found = pure_call(routines._local_maxima_1d, [ArrayType([None], INDEX)] * 3, x)
    return tuple(reshape(places, found[0].shape) for places in found)


@implements(routines._peak_prominences)
def prominences(x: Staged, peaks: Staged, wlen: Int) -> tuple[Staged, ...]:
    types = [ArrayType(peaks.type.shape, dtype) for dtype in (FLOAT, INDEX, INDEX)]
    heights, left, right = pure_call(routines._peak_prominences, types, x, peaks, wlen)
    return modelled(heights, x[peaks] - np.maximum(x[left], x[right])), left, right


@implements(routines._peak_widths)
def widths(x: Staged, peaks: Staged, rel_height: Any, prominences: Staged, *bases: Staged) -> tuple[Staged, ...]:
    types = [ArrayType(peaks.type.shape, FLOAT)] * 4
    found = pure_call(routines._peak_widths, types, x, peaks, rel_height, prominences, *bases)
    level = x[peaks] - reshape(prominences, peaks.shape) * rel_height

    def crossing(place: Staged) -> Staged:
        """On a sample, it has either stopped at a base or lies at a kink."""
        low = convert(np.floor(place), INDEX)
        rise = x[np.minimum(low + 1, x.shape[0] - 1)] - x[low]
        return where(place > low, (level - x[low]) / rise, where(level < x[low], 0, level * np.nan))

    left, right = map(crossing, found[2:])
    return tuple(map(modelled, found, [right - left, level, left, right]))
