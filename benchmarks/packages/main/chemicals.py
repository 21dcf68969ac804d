"""chemicals: properties of pure substances, and flash calculations."""

import chemicals
from packages import at


@at(347.0, 617.1, 36e5, 0.302)
def vapour_pressure(p):
    return chemicals.Ambrose_Walton(p[0], p[1], p[2], p[3])


@at(1.685, 0.742, 0.532, 0.2)
def rachford_rice(p):
    return chemicals.flash_inner_loop([0.55, 0.25, 0.15, 0.05], [p[0], p[1], p[2], p[3]])[0]


@at(330.0, 2e6)
def water_density(p):
    return chemicals.iapws95_rho(p[0], p[1])


@at(0.3, 1.34e-5, 9.5e-6)
def gas_mixture_viscosity(p):
    return chemicals.Wilke([p[0], 1 - p[0]], [p[1], p[2]], [64.06, 46.07])
