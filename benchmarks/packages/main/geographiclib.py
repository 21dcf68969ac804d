"""GeographicLib: geodesics on the ellipsoid."""

from geographiclib.geodesic import Geodesic
from packages import at


@at(40.6, -73.8, 51.5, -0.5)
def inverse_problem(p):
    return Geodesic.WGS84.Inverse(p[0], p[1], p[2], p[3])["s12"]


@at(40.6, -73.8, 51.0, 5e6)
def direct_problem(p):
    end = Geodesic.WGS84.Direct(p[0], p[1], p[2], p[3])
    return end["lat2"] + end["lon2"]
