"""PsychroLib: moist air."""

import psychrolib
from packages import at

psychrolib.SetUnitSystem(psychrolib.SI)


@at(25.0, 0.6, 101325.0)
def enthalpy(p):
    return psychrolib.GetMoistAirEnthalpy(p[0], psychrolib.GetHumRatioFromRelHum(p[0], p[1], p[2]))


@at(25.0, 0.6)
def dew_point(p):
    return psychrolib.GetTDewPointFromRelHum(p[0], p[1])


@at(25.0, 18.0, 101325.0)
def density(p):
    return psychrolib.GetMoistAirDensity(p[0], psychrolib.GetHumRatioFromTWetBulb(p[0], p[1], p[2]), p[2])
