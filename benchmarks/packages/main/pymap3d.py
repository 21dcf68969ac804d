"""pymap3d: geodetic and local coordinates."""

import pymap3d
from packages import at
from pymap3d import vincenty


@at(42.5, -81.5, 9000.0)
def look_angles(p):
    azimuth, elevation, distance = pymap3d.geodetic2aer(p[0], p[1], p[2], 41.0, -80.0, 200.0)
    return azimuth + elevation + distance / 1e4


@at(660e3, -4700e3, 4250e3)
def geodetic_from_cartesian(p):
    latitude, longitude, height = pymap3d.ecef2geodetic(p[0], p[1], p[2])
    return latitude + longitude + height / 1e5


@at(40.6, -73.8, 51.5, -0.5)
def vincenty_distance(p):
    return vincenty.vdist(p[0], p[1], p[2], p[3])[0]
