"""seawater: the equation of state of the ocean."""

import numpy as np
import seawater
from packages import at

PRESSURES = np.linspace(10.0, 2000.0, 10)
COOLING = np.exp(-PRESSURES / 800)


@at(35.0, 18.0)
def density(p):
    return seawater.dens(p[0], p[1] * COOLING, PRESSURES).mean()


@at(35.0, 18.0)
def potential_temperature(p):
    return seawater.ptmp(p[0], p[1] * COOLING, PRESSURES, 0).mean()


@at(35.0, 18.0, 500.0)
def speed_of_sound(p):
    return seawater.svel(p[0], p[1], p[2])


@at(35.0, 18.0)
def buoyancy_frequency(p):
    return seawater.bfrq(p[0] - COOLING[:, None], p[1] * COOLING[:, None], PRESSURES[:, None], lat=30.0)[0].sum()
