"""PyMeeus: positional astronomy."""

from packages import at
from pymeeus import Coordinates
from pymeeus.Angle import Angle
from pymeeus.Earth import Earth
from pymeeus.Epoch import Epoch
from pymeeus.Sun import Sun


@at(116.3, 28.0, 23.44)
def ecliptic_coordinates(p):
    longitude, latitude = Coordinates.equatorial2ecliptical(Angle(p[0]), Angle(p[1]), Angle(p[2]))
    return float(longitude) + float(latitude)


@at(2.3, 48.8, 77.1, 38.9)
def distance_on_earth(p):
    return Earth().distance(p[0], p[1], p[2], p[3])[0]


@at(1.0, 17.9)
def orbital_speed(p):
    return Coordinates.velocity(p[0], p[1])


@at(200.3)
def solar_longitude(p):
    return float(Sun.true_longitude_coarse(Epoch(2451545.0 + p[0]))[0])
