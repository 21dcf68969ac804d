"""fluids: friction, drag, two-phase flow, tanks and the atmosphere."""

import fluids
from packages import at


@at(1e5, 1e-4)
def friction_factor(p):
    return fluids.friction_factor(Re=p[0], eD=p[1])


@at(1e-3, 2600.0, 1000.0, 1e-3)
def terminal_velocity(p):
    return fluids.v_terminal(D=p[0], rhop=p[1], rho=p[2], mu=p[3])


@at(0.6, 0.1, 0.05)
def two_phase_pressure_drop(p):
    return fluids.Friedel(m=p[0], x=p[1], rhol=915.0, rhog=2.67, mul=180e-6, mug=14e-6, sigma=0.0487, D=p[2], L=1.0)


@at(5000.0, 5.0)
def standard_atmosphere(p):
    air = fluids.ATMOSPHERE_1976(p[0], dT=p[1])
    return air.rho * air.v_sonic


@at(1.2, 4.0, 0.3, 0.5)
def tank_volume(p):
    tank = fluids.TANK(
        D=p[0], L=p[1], horizontal=True, sideA="ellipsoidal", sideB="conical", sideA_a=p[2], sideB_a=p[2]
    )
    return tank.V_from_h(p[3])
