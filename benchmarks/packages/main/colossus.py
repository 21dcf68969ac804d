"""Colossus: cosmology and the profiles of haloes."""

import numpy as np
from colossus.cosmology import cosmology, power_spectrum
from colossus.halo import profile_einasto, profile_nfw
from packages import at

UNIVERSE = cosmology.setCosmology("planck18", persistence="")
RADII = np.geomspace(10.0, 1000.0, 8)
WAVENUMBERS = np.geomspace(0.01, 1.0, 12)


@at(0.5, 1.5)
def expansion_rate(p):
    return UNIVERSE.Ez(p).sum()


@at(0.68, 0.31, 0.049)
def transfer_function(p):
    return np.log(power_spectrum.modelEisenstein98(WAVENUMBERS, p[0], p[1], p[2], 2.7255)).sum()


@at(1e14, 5.0)
def nfw_surface_density(p):
    return np.log(profile_nfw.NFWProfile(M=p[0], c=p[1], z=0.3, mdef="200c").surfaceDensity(RADII)).sum()


@at(1e6, 150.0, 0.18)
def einasto_mass(p):
    return np.log(profile_einasto.EinastoProfile(rhos=p[0], rs=p[1], alpha=p[2]).enclosedMass(RADII)).sum()
