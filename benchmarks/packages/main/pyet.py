"""pyet: evaporation from series of weather data."""

import numpy as np
import pandas as pd
import pyet
from packages import at

DAYS = pd.date_range("2020-06-01", periods=10)
WARMTH = pd.Series(np.linspace(14.0, 23.0, 10), DAYS)
SUN = pd.Series(np.linspace(22.0, 15.0, 10), DAYS)
WIND = pd.Series(np.linspace(1.5, 3.5, 10), DAYS)
HUMIDITY = pd.Series(np.linspace(55.0, 80.0, 10), DAYS)


@at(1.1, 0.5)
def vapour_pressure_slope(p):
    return pyet.calc_vpc(p[0] * WARMTH.to_numpy() + p[1]).sum()


@at(0.65, 120.0)
def makkink(p):
    return pyet.makkink(WARMTH, SUN, elevation=p[1], k=p[0]).sum()


@at(0.5, 1.1)
def penman_monteith(p):
    return pyet.pm_fao56(WARMTH + p[0], p[1] * WIND, rs=SUN, rh=HUMIDITY, elevation=120.0, lat=0.9).sum()
