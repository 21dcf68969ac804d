"""Finds the scale of each input: how far it can move before the function stops following one power of the distance.

A zero shows no scale, and a number may lie far from zero beside its own. Where rounding forces long steps, an input
that moved too fast would be out of the neighbourhood before the others had left their noise.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from plaingrad.singular.extrapolation import Floats
from plaingrad.singular.probes import Table
from plaingrad.singular.search import UNBIASED, Neighbourhood, as_columns, widths_of

_MOST_INPUTS = 12  # With more, the zeros of an array share a scale, as do its other elements.
_RATIO, _STEPS = 16.0, range(-14, 9)


def calibrated_units(around: Neighbourhood, like: Sequence[Table]) -> Floats:
    units, count = around.own_units, around.point.shape[1]
    arrays = np.repeat(np.arange(len(around.moved)), widths_of(around.moved))
    groups = (
        np.broadcast_to(np.arange(count), units.shape) if count <= _MOST_INPUTS else 2 * arrays + (around.point == 0)
    )
    for group in np.unique(groups):
        direction = np.where(groups == group, np.abs(around.generic) * around.own_units, 0)
        reach = np.fmax(_reach(around, direction, like), _reach(around, -direction, like))
        units = np.where((groups == group) & np.isfinite(reach)[:, None], reach[:, None] * units, units)
    return units


def _reach(around: Neighbourhood, direction: Floats, like: Sequence[Table]) -> Floats:
    """For each item, the step at which the growth of some result bends, or NaN if none does."""
    reach, biases = np.full(len(direction), np.nan), around.biases()
    samples: list[Floats] = []
    noises: list[Floats] = []
    for step in _RATIO ** np.array(_STEPS, float):
        plain = around.derivative(step * direction, UNBIASED, like)
        biased = around.derivative(around.jittered(step * direction), next(biases), like)
        samples.append(as_columns(plain.results))
        noises.append(np.abs(as_columns(biased.results) - samples[-1]))
        is_flat = np.zeros(len(direction), bool)
        if len(samples) >= 4:
            gaps, noise = np.diff(samples[-4:], axis=0), np.maximum.reduce(noises[-4:-1])
            before, after = np.log(gaps[1:] / gaps[:-1]) / np.log(_RATIO)
            is_clear = (np.abs(gaps[0]) > 100 * noise) & (before > 0.2)
            bends = (is_clear & ~((after > before - 0.3) & (after < before + 2))).any(axis=1)
            reach, is_flat = np.where(np.isnan(reach) & bends, step / _RATIO, reach), ~is_clear.any(axis=1)
        # Far from the point a function may take any time, so only a clear power is followed there.
        if (np.isfinite(reach) | (is_flat & (step > 1))).all():
            break
    return reach
