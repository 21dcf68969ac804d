"""pybaselines: the baselines of spectra."""

import numpy as np
from packages import at
from pybaselines import Baseline, utils

X = np.linspace(0.0, 10.0, 60)
SPECTRUM = 2 + 0.3 * X + 4 * np.exp(-4 * (X - 4) ** 2) + 0.05 * np.random.default_rng(0).normal(size=60)


@at(100.0, 0.05)
def asymmetric_least_squares(p):
    return Baseline(X).asls(SPECTRUM, lam=p[0], p=p[1])[0].sum()


@at(0.5, 1.1)
def modified_polynomial(p):
    return Baseline(X).modpoly(SPECTRUM ** p[1] + p[0] * np.sin(X), poly_order=2)[0].sum()


@at(20.0)
def whittaker_smoothing(p):
    return np.sum((utils.whittaker_smooth(SPECTRUM, lam=p[0]) - SPECTRUM) ** 2)


@at(3.5, 4.2, 0.4)
def gaussian_peak(p):
    return np.sum((utils.gaussian(X, p[0], p[1], p[2]) - SPECTRUM) ** 2)
