"""The derivative of a result that was remembered: one that a cache returns, or that a solver has converged to before.

Inside its tolerance such a function does no work for the chain rule to follow. A step well outside makes it do the work
again, on every side. So the derivative is that of opposite steps, by Richardson's extrapolation, if they agree.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from plaingrad.singular.extrapolation import Flags, Floats
from plaingrad.singular.probes import Table
from plaingrad.singular.search import UNBIASED, Neighbourhood, as_columns, largest_by_array, widths_of

_STEPS = (2.0**-7, 2.0**-9, 2.0**-11)
_AGREEMENT = 1e-5


def does_more_nearby(around: Neighbourhood, is_tolerance: Flags, is_abrupt: Flags) -> Flags:
    """For each item, whether a step to either side fails most of the tests that it passes, or iterates much longer.

    After an abrupt end, any further iteration may do as much as those before it.
    """
    passes, iterations = around.base.counts[:, :-1] * is_tolerance, around.base.counts[:, -1]
    found, most = passes.any(axis=1), iterations * np.where((passes * is_abrupt).any(axis=1), 1, 1.5)
    for sign in (1, -1):
        if found.any():
            counts = around.census(sign * _STEPS[0] * around.own_units * around.generic).counts
            found &= (counts[:, 0] < 0) | (2 * counts[:, :-1] < passes).any(axis=1) | (counts[:, -1] > most)
    return found


def derivative_outside(around: Neighbourhood, fast: Sequence[Table]) -> Floats | None:
    """The derivatives, as columns. They are the fast path's if those are as good, and None if steps disagree."""
    like, direction = [*fast, *around.base.results], around.own_units * around.generic

    def at(step: float) -> Floats:
        return as_columns(around.derivative(step * direction, UNBIASED, like).results[: len(fast)])

    means = np.array([at(step) + at(-step) for step in _STEPS]) / 2
    far, near = means[1:] + (means[1:] - means[:-1]) / 15
    given, largest = as_columns(fast), largest_by_array(np.abs(near), widths_of(fast))
    spread = np.abs(far - near)
    if (np.abs(given - near) <= np.clip(4 * spread, _AGREEMENT * largest, 1e-2 * largest)).all():
        return given
    return near if (spread <= _AGREEMENT * largest).all() else None
