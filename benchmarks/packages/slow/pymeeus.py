"""PyMeeus: series of thousands of terms."""

from pymeeus.Epoch import Epoch
from pymeeus.Saturn import Saturn
from pymeeus.Venus import Venus

from packages import at


@at(20.3, spread=0.01)
def position_of_venus(p):
    longitude, latitude, radius = Venus.geometric_heliocentric_position(Epoch(1992, 12, p[0]))
    return float(longitude) + float(latitude) + radius


@at(16.3, spread=0.01)
def rings_of_saturn(p):
    return sum(map(float, Saturn.ring_parameters(Epoch(1992, 12, p[0]))))
