"""dust_extinction: the reddening of starlight."""

import numpy as np
from astropy import units
from dust_extinction import parameter_averages, shapes
from packages import at

WAVENUMBERS = np.linspace(0.5, 8.5, 12) / units.micron
ULTRAVIOLET = np.linspace(3.5, 8.5, 12)


@at(3.1, 0.8)
def cardelli(p):
    return parameter_averages.CCM89(Rv=p[0]).extinguish(WAVENUMBERS, Av=p[1]).sum()


@at(3.1)
def fitzpatrick(p):
    return parameter_averages.F99(Rv=p[0])(WAVENUMBERS).sum()


@at(0.1, 0.7, 3.2, 0.4, 4.6, 0.95)
def ultraviolet_shape(p):
    return np.sum(shapes.FM90.evaluate(ULTRAVIOLET, *p) ** 2)


@at(3.1, 0.7)
def mixture_of_galaxies(p):
    return parameter_averages.G16(RvA=p[0], fA=p[1])(WAVENUMBERS).sum()
