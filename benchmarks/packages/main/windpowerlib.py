"""windpowerlib: wind profiles, air density and turbine output."""

import numpy as np
from packages import at
from windpowerlib import density, power_output, wind_speed

WIND = np.linspace(3.3, 11.7, 16)
SPEEDS = np.arange(0.0, 26.0)
COEFFICIENTS = 0.45 * np.exp(-(((SPEEDS - 8) / 6) ** 2))


@at(100.0, 0.15, 2.0)
def logarithmic_profile(p):
    return wind_speed.logarithmic_profile(WIND, 10.0, p[0], p[1], p[2]).mean()


@at(101000.0, 100.0, 283.0)
def barometric_density(p):
    return density.barometric(p[0], 2.0, p[1], p[2])


@at(1.1, 82.0, 1.2)
def power_coefficient_curve(p):
    return power_output.power_coefficient_curve(p[0] * WIND, SPEEDS, COEFFICIENTS, p[1], p[2]).sum()
