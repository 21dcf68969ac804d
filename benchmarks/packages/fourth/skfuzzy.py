"""scikit-fuzzy: memberships, defuzzification and clustering."""

import numpy as np
import skfuzzy
from packages import at

RNG = np.random.default_rng(0)
UNIVERSE = np.linspace(0.0, 10.0, 21)
POINTS = RNG.normal(size=(2, 20)) + 3 * (np.arange(20) % 2)
START = RNG.dirichlet([1.0, 1.0], 20).T


@at(2.0, 1.5, 4.2)
def bell_membership(p):
    return skfuzzy.gbellmf(UNIVERSE, p[0], p[1], p[2]).sum()


@at(1.2, 3.2, 8.25, spread=0.01)
def centroid(p):
    return skfuzzy.defuzz(UNIVERSE, skfuzzy.trimf(UNIVERSE, p), "centroid")


@at(4.2, 1.5, 5.2)
def membership_at_a_point(p):
    return skfuzzy.interp_membership(UNIVERSE, skfuzzy.gaussmf(UNIVERSE, p[0], p[1]), p[2])


@at(2.0, 1.2)
def c_means(p):
    return skfuzzy.cmeans(POINTS * p[1], 2, p[0], error=1e-9, maxiter=15, init=START)[4][-1]
