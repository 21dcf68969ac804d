"""POT: optimal transport."""

import numpy as np
import ot
from packages import at

RNG = np.random.default_rng(0)
SOURCE, TARGET = RNG.normal(size=(2, 10, 2))
WEIGHTS = np.full(10, 0.1)


@at(0.4, -0.3, 1.0)
def sinkhorn(p):
    return ot.sinkhorn2(WEIGHTS, WEIGHTS, ot.dist(SOURCE + p[:2], TARGET), p[2])


@at(0.4, 1.3)
def wasserstein_on_a_line(p):
    return ot.wasserstein_1d(p[0] + p[1] * SOURCE[:, 0], TARGET[:, 0], p=2)


@at(0.4, 1.3, 0.2)
def bures_distance(p):
    covariance = np.array([[p[1], p[2]], [p[2], 0.8]])
    return ot.gaussian.bures_wasserstein_distance(np.array([p[0], 0.0]), TARGET.mean(0), covariance, np.cov(TARGET.T))


@at(0.6, 0.5, -0.4, 0.3)
def simplex_projection(p):
    return np.sum(ot.utils.proj_simplex(p) ** 2)
