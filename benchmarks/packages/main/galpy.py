"""galpy: galactic potentials and coordinates."""

import numpy as np
from galpy import potential
from galpy.util import coords
from packages import at


@at(0.5, 0.04, 1.1, 0.1)
def disc_potential(p):
    return potential.MiyamotoNagaiPotential(amp=1.0, a=p[0], b=p[1])(p[2], p[3])


@at(0.6, 1.4)
def milky_way_rotation(p):
    return potential.vcirc(potential.MWPotential2014, p[0]) + potential.vcirc(potential.MWPotential2014, p[1])


@at(2.0, 4.0, 1.1, 0.2)
def halo_force(p):
    return potential.NFWPotential(amp=p[0], a=p[1]).Rforce(p[2], p[3])


@at(1.2, 0.4)
def galactic_coordinates(p):
    return np.sum(coords.radec_to_lb(p[0], p[1]))
