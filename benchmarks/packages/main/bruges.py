"""bruges: seismic reflection and rock physics."""

import numpy as np
from bruges import filters, reflection, rockphysics
from packages import at

ANGLES = np.linspace(0.0, 30.0, 7)


@at(2700.0, 1400.0, 2300.0)
def zoeppritz(p):
    return np.sum(np.real(reflection.zoeppritz_rpp(2400.0, 1100.0, 2200.0, p[0], p[1], p[2], ANGLES)) ** 2)


@at(25.0)
def ricker_wavelet(p):
    return np.sum(filters.ricker(0.128, 0.004, p[0])[0] ** 2)


@at(3000.0, 1600.0, 2250.0, 0.22)
def fluid_substitution(p):
    return rockphysics.avseth_fluidsub(p[0], p[1], p[2], p[3], 1000.0, 250.0, 37e9, 2.3e9, 0.2e9)[0]
