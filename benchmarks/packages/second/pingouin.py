"""Pingouin: effect sizes, circular statistics and regression."""

import numpy as np
import pingouin
from packages import at

RNG = np.random.default_rng(0)
X, Y, Z = RNG.normal(size=(3, 30))


@at(0.5, 1.3)
def hedges_g(p):
    return pingouin.compute_effsize(X, p[0] + p[1] * Y, eftype="hedges")


@at(0.5, 0.4)
def circular_correlation(p):
    return pingouin.circ_corrcc(0.6 * X, p[0] * X + p[1] * Y)[0]


@at(0.4, 0.05)
def power_of_a_correlation(p):
    return pingouin.power_corr(r=p[0], n=30, alpha=p[1])


@at(0.5, 0.8)
def distance_correlation(p):
    return pingouin.distance_corr(X, p[0] * X**2 + p[1] * Y + Z, n_boot=None)
