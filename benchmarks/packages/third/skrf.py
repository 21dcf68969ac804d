"""scikit-rf: microwave networks and transmission lines."""

import numpy as np
import skrf
from packages import at
from skrf import network, tlineFunctions

BAND = skrf.Frequency(1, 3, 9, "GHz")
MEDIUM = skrf.media.DefinedGammaZ0(BAND, z0=50)


@at(3.0, 1.2)
def matching_network(p):
    return np.sum((MEDIUM.inductor(p[0] * 1e-9) ** MEDIUM.shunt_capacitor(p[1] * 1e-12)).s_mag[:, 1, 0])


@at(60.0, 20.0, 35.0)
def impedance_to_scattering(p):
    return np.abs(network.z2s(np.array([[[p[0] + 10j, p[1]], [p[1], p[2] - 5j]]]))).sum()


@at(50.0, 75.0, 0.7)
def input_impedance(p):
    return np.abs(tlineFunctions.zl_2_zin(p[0], p[1] + 20j, 0.02 + 1j * p[2])).sum()


@at(1.7e-8, 1.1)
def skin_depth(p):
    return tlineFunctions.skin_depth(BAND.f, p[0], p[1]).sum()
