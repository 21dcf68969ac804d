"""Vector: Lorentz vectors for particle physics."""

import numpy as np
import vector
from packages import at

MOMENTA = np.random.default_rng(0).normal(0.0, 20.0, (3, 8))


@at(40.0, 0.5, 0.3, 35.0)
def invariant_mass(p):
    return (
        vector.obj(pt=p[0], eta=p[1], phi=p[2], mass=0.105) + vector.obj(pt=p[3], eta=-0.8, phi=2.9, mass=0.105)
    ).mass


@at(0.2, -0.1, 0.5)
def boost(p):
    return vector.obj(px=3.0, py=4.0, pz=10.0, E=15.0).boost_beta3(vector.obj(x=p[0], y=p[1], z=p[2])).rapidity


@at(10.0, 5.0, 20.0)
def angular_separation(p):
    return vector.obj(px=p[0], py=p[1], pz=p[2]).deltaR(vector.obj(pt=30.0, eta=0.2, phi=1.4))


@at(1.02, 4.2)
def array_of_particles(p):
    return vector.array(
        {"px": p[0] * MOMENTA[0], "py": p[0] * MOMENTA[1], "pz": MOMENTA[2], "mass": np.full(8, p[1])}
    ).energy.sum()
