"""iapws: the scientific equation of state of water."""

import iapws

from packages import at


@at(400.0, 970.0, spread=0.01)
def water_state(p):
    water = iapws.IAPWS95(T=p[0], rho=p[1])
    return water.P + water.cv + water.w + water.s
