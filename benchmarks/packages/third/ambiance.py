"""Ambiance: the standard atmosphere."""

from ambiance import Atmosphere
from packages import at


@at(3000.0, 15000.0)
def density(p):
    return Atmosphere(p).density.sum()


@at(3000.0, 25000.0)
def viscosity(p):
    return Atmosphere(p).kinematic_viscosity.sum()


@at(70000.0)
def pressure_altitude(p):
    return Atmosphere.from_pressure(p[0]).h[0]
