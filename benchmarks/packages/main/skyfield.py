"""Skyfield: orbits, nutation and refraction."""

import numpy as np
from packages import at
from skyfield import earthlib, keplerlib, nutationlib


@at(1.0, 0.2, 0.1, -0.15, 0.95, 0.2)
def kepler_propagation(p):
    return keplerlib.propagate(p[:3], p[3:], 0.0, np.array([0.7, 2.0]), 1.0)[0].sum()


@at(20.3, spread=0.01)
def nutation(p):
    return np.sum(nutationlib.iau2000b(2451545.0 + 10 * p[0]))


@at(12.0, 10.0, 1010.0)
def refraction(p):
    return earthlib.refraction(p[0], p[1], p[2])
