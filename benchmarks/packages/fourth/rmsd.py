"""rmsd: the alignment of molecules."""

import numpy as np
import rmsd
from packages import at

RNG = np.random.default_rng(0)
MOLECULE = RNG.normal(size=(8, 3))
OTHER = MOLECULE[:, [1, 2, 0]] + 0.2 * RNG.normal(size=(8, 3))
WEIGHTS = RNG.uniform(1.0, 16.0, 8)


@at(1.1, 0.9, 1.2)
def kabsch(p):
    return rmsd.kabsch_rmsd(MOLECULE * p, OTHER, translate=True)


@at(1.1, 0.9, 1.2)
def quaternion(p):
    return rmsd.quaternion_rmsd(MOLECULE * p, OTHER)


@at(1.1, 0.9, 1.2)
def weighted_kabsch(p):
    return rmsd.kabsch_weighted_rmsd(MOLECULE * p, OTHER, WEIGHTS)


@at(1.1, 0.9, 1.2)
def inertia(p):
    return np.trace(rmsd.get_inertia_tensor(np.array([6, 6, 8, 7, 1, 1, 1, 1]), MOLECULE * p))
