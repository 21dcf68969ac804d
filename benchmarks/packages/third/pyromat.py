"""PYroMat: the thermodynamic properties of working fluids."""

import numpy as np
import pyromat
from packages import at

AIR, NITROGEN, STEAM = (pyromat.get(name) for name in ("ig.air", "ig.N2", "mp.H2O"))


@at(650.0)
def heat_capacity(p):
    return NITROGEN.cp(T=p[0])[0]


@at(650.0, 8.0)
def entropy_of_air(p):
    return AIR.s(T=p[0], p=p[1])[0]


@at(420.0)
def saturation_pressure(p):
    return np.sum(STEAM.ps(T=p[0]))


@at(700.0, 10.0)
def steam_enthalpy(p):
    return STEAM.h(T=p[0], d=p[1])[0]
