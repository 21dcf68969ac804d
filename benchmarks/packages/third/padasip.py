"""Padasip: adaptive filters."""

import numpy as np
import padasip
from packages import at

RNG = np.random.default_rng(0)
INPUTS = RNG.normal(size=(30, 3))
DESIRED = INPUTS @ [1.0, -0.5, 0.3] + 0.1 * RNG.normal(size=30)


@at(0.5, 0.1)
def normalised_least_mean_squares(p):
    return np.sum(padasip.filters.FilterNLMS(3, mu=p[0], eps=p[1], w="zeros").run(DESIRED, INPUTS)[1] ** 2)


@at(0.95, 0.1)
def recursive_least_squares(p):
    return np.sum(padasip.filters.FilterRLS(3, mu=p[0], eps=p[1], w="zeros").run(DESIRED, INPUTS)[1] ** 2)


@at(0.5, 0.1)
def affine_projection(p):
    return np.sum(padasip.filters.FilterAP(3, order=2, mu=p[0], ifc=p[1], w="zeros").run(DESIRED, INPUTS)[1] ** 2)


@at(0.8, -0.4, 0.2)
def logarithmic_error(p):
    return padasip.misc.logSE(DESIRED, INPUTS @ p).mean()
