"""PyAstronomy: orbits, spectra and stars."""

import numpy as np
from packages import at
from PyAstronomy import pyasl

WAVELENGTHS = np.linspace(4999.0, 5001.0, 61)
LINE = 1 - 0.5 * np.exp(-(((WAVELENGTHS - 5000) / 0.15) ** 2))


@at(1.3, 2.0, 0.4, 30.0)
def kepler_ellipse(p):
    return pyasl.KeplerEllipse(p[0], p[1], e=p[2], i=p[3], Omega=70.0, w=110.0).xyzPos(np.array([0.2, 0.7, 1.5])).sum()


@at(0.5, 17.0)
def rotational_broadening(p):
    return np.sum((1 - pyasl.fastRotBroad(WAVELENGTHS, LINE, p[0], p[1])) ** 2)


@at(5000.0, 6563.0)
def air_to_vacuum(p):
    return np.sum(pyasl.airtovac2(p) - p)


@at(0.05, 1.2, 1.1, 88.0, 3.5, spread=0.005)
def transit_duration(p):
    return pyasl.transitDuration(p[0], p[1], p[2], p[3], p[4])


@at(30.0, 20.0, 45.0, -10.0)
def angular_distance(p):
    return pyasl.getAngDist(p[0], p[1], p[2], p[3])
