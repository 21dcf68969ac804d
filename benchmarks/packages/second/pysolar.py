"""Pysolar: the position and radiation of the sun."""

import datetime

from packages import at
from pysolar import radiation, solar, util

WHEN = datetime.datetime(2020, 6, 10, 15, 30, tzinfo=datetime.UTC)


@at(42.2, -71.4)
def altitude(p):
    return solar.get_altitude(p[0], p[1], WHEN)


@at(42.2, -71.4)
def azimuth_fast(p):
    return solar.get_azimuth_fast(p[0], p[1], WHEN)


@at(50.0)
def direct_radiation(p):
    return radiation.get_radiation_direct(WHEN, p[0])


@at(42.2, -71.4)
def extraterrestrial_irradiance(p):
    return util.extraterrestrial_irrad(p[0], p[1], WHEN)
