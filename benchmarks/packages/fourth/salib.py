"""SALib: sensitivity analysis."""

import numpy as np
from packages import at
from SALib.analyze import sobol
from SALib.test_functions import Ishigami, Sobol_G
from SALib.util import scale_samples

RNG = np.random.default_rng(0)
A, B = RNG.uniform(0.02, 0.98, (2, 32, 3))
MIXED = np.column_stack([B[:, 0], A[:, 1:]])


@at(7.0, 0.1)
def ishigami(p):
    return Ishigami.evaluate(np.pi * (2 * A - 1), p[0], p[1]).var()


@at(0.5, 1.0, 4.5)
def sobol_function(p):
    return Sobol_G.evaluate(A, a=p).var()


@at(1.0, 0.5, 0.2)
def total_order_index(p):
    return np.sum(sobol.total_order(np.exp(A @ p), np.exp(MIXED @ p), np.exp(B @ p)))


@at(1.0, 0.4, 2.0)
def scaled_samples(p):
    problem = {
        "num_vars": 3,
        "names": ["a", "b", "c"],
        "bounds": [[p[0], p[1]], [0.0, p[2]], [0.1, p[1]]],
        "dists": ["norm", "unif", "lognorm"],
    }
    return np.sum(scale_samples(A.copy(), problem) ** 2)
