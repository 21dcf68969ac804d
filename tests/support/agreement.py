"""Compiles a derivative whole, and holds it to differences or to mpmath."""

import mpmath as mp
import numpy as np
from numpy.testing import assert_allclose

import plaingrad as pg


def native(f):
    return pg.jit(f, fallback="error")


def agree(got, want, rtol=1e-6, atol=1e-7):
    assert np.shape(got) == np.shape(want)
    assert_allclose(got, want, rtol, atol)


def differences(f, x, h=1e-4):
    """Fourth-order central differences in plain Python, with the axes of the result first."""
    x = np.asarray(x, float)
    columns = []
    for step in h * np.eye(x.size):
        at = [np.asarray(f((x + k * step.reshape(x.shape))[()])) for k in (-2, -1, 1, 2)]
        columns.append((at[0] - 8 * at[1] + 8 * at[2] - at[3]) / (12 * h))
    return np.stack(columns, -1).reshape(columns[0].shape + x.shape)


def exact(f, x, order=1):
    return float(mp.diff(f, mp.mpf(float(x)), order))
