"""Magpylib: the fields of magnets and currents."""

import magpylib
import numpy as np
from packages import at

OBSERVERS = np.array([[0.02, 0.01, 0.03], [-0.015, 0.02, 0.025], [0.01, -0.03, 0.02]])


@at(0.01, 0.02, 0.015, 1.2)
def cuboid(p):
    return magpylib.magnet.Cuboid(dimension=p[:3], polarization=(0.0, 0.0, p[3])).getB(OBSERVERS)[:, 2].sum()


@at(0.3, -0.2, 1.0)
def dipole(p):
    return np.sum(magpylib.core.dipole_Hfield(observers=OBSERVERS, moments=np.tile(p, (3, 1))) ** 2)


@at(0.025, 2.0)
def current_loop(p):
    return magpylib.core.current_circle_Hfield(
        r0=np.full(3, p[0]), r=np.array([0.005, 0.01, 0.04]), z=OBSERVERS[:, 2], i0=np.full(3, p[1])
    ).sum()


@at(0.05, 0.01, 0.004)
def straight_wire(p):
    return magpylib.core.current_polyline_Hfield(OBSERVERS, np.zeros((3, 3)), np.tile(p, (3, 1)), np.ones(3)).sum()
