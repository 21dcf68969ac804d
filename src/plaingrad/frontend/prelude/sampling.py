"""Random draws that NumPy computes by shifting and scaling a standard one, so that their parameters have derivatives.

Each takes the generator's own method, and calls it with its default parameters. The stream stays the same.
"""

# mypy: allow-untyped-defs, allow-untyped-calls, allow-incomplete-defs
from __future__ import annotations

from typing import Any

import numpy as np


def _shifted_and_scaled(draw, shift, scale, size):
    if size is None and np.ndim(shift) == np.ndim(scale) == 0:
        return float(shift) + float(scale) * draw()
    shape = np.broadcast_shapes(np.shape(shift), np.shape(scale)) if size is None else size
    standard = draw(size=shape)
    return np.broadcast_to(shift, standard.shape) + np.broadcast_to(scale, standard.shape) * standard


def normal(draw, /, loc=0.0, scale=1.0, size=None):
    if np.any(np.asarray(scale) < 0):
        raise ValueError("scale < 0")
    return _shifted_and_scaled(draw, loc, scale, size)


def exponential(draw, /, scale=1.0, size=None):
    return normal(draw, 0.0, scale, size)


def uniform(draw, /, low=0.0, high=1.0, size=None):
    return _shifted_and_scaled(draw, low, np.asarray(high, float) - np.asarray(low, float), size)


def ordered_uniform(draw, /, low=0.0, high=1.0, size=None):
    return normal(draw, low, np.asarray(high, float) - np.asarray(low, float), size)


METHODS: dict[tuple[type | None, str], Any] = {
    (np.random.Generator, "normal"): normal,
    (np.random.Generator, "exponential"): exponential,
    (np.random.Generator, "uniform"): ordered_uniform,
    (np.random.RandomState, "normal"): normal,
    (np.random.RandomState, "exponential"): exponential,
    (np.random.RandomState, "uniform"): uniform,
}
