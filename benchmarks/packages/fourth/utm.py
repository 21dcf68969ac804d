"""utm: the Universal Transverse Mercator projection."""

import numpy as np
import utm
from packages import at

OFFSETS = np.linspace(-0.3, 0.3, 6)


@at(51.2, 7.5, spread=0.01)
def projection(p):
    easting, northing, _, _ = utm.from_latlon(p[0], p[1])
    return easting + northing


@at(395000.0, 5673000.0)
def inverse_projection(p):
    return sum(utm.to_latlon(p[0], p[1], 32, "U"))


@at(51.2, 8.5, spread=0.01)
def length_of_a_track(p):
    easting, northing, _, _ = utm.from_latlon(p[0] + OFFSETS, p[1] + OFFSETS**2)
    return np.hypot(np.diff(easting), np.diff(northing)).sum()
