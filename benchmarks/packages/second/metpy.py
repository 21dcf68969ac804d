"""MetPy: the thermodynamics of the atmosphere."""

import numpy as np
from metpy import calc, interpolate
from metpy.units import units
from packages import at

HEIGHTS = np.linspace(0.0, 5000.0, 11)


@at(850.0, 285.0)
def potential_temperature(p):
    return calc.potential_temperature(p[0] * units.hPa, p[1] * units.K).magnitude


@at(295.0, 0.6)
def dewpoint(p):
    return calc.dewpoint_from_relative_humidity(p[0] * units.K, p[1]).magnitude


@at(1230.0, 8000.0)
def vertical_interpolation(p):
    return interpolate.interpolate_1d(p[0] * np.array([1.0, 2.3]), HEIGHTS, np.exp(-HEIGHTS / p[1])).sum()


@at(2.0, 0.8)
def barnes_weights(p):
    return interpolate.points.barnes_point(np.linspace(0.1, 3.0, 11), np.sin(HEIGHTS / 2000), p[0], p[1])
