"""iapws: the properties of water and ice."""

import iapws
from packages import at


@at(700.0, 3.0)
def steam_enthalpy(p):
    return iapws.IAPWS97(T=p[0], P=p[1]).h


@at(998.0, 298.15)
def viscosity(p):
    return iapws._Viscosity(p[0], p[1])


@at(250.0, 10.0)
def ice_density(p):
    return iapws._Ice(p[0], p[1])["rho"]
