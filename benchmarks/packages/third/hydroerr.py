"""HydroErr: the goodness of fit of simulated river flows."""

import HydroErr
import numpy as np
from packages import at

RNG = np.random.default_rng(0)
RAIN = RNG.gamma(2.0, 2.0, 40)
OBSERVED = 0.7 * RAIN**1.1 * RNG.lognormal(0.0, 0.2, 40)


def _simulated(p):
    return p[0] * RAIN ** p[1]


@at(0.8, 0.9)
def nash_sutcliffe(p):
    return HydroErr.nse(_simulated(p), OBSERVED)


@at(0.8, 0.9)
def kling_gupta(p):
    return HydroErr.kge_2012(_simulated(p), OBSERVED)


@at(0.8, 0.9)
def spectral_angle(p):
    return HydroErr.sga(_simulated(p), OBSERVED)


@at(0.8, 0.9)
def median_error(p):
    return HydroErr.mdae(_simulated(p), OBSERVED)


@at(0.8, 0.9)
def watterson(p):
    return HydroErr.watt_m(_simulated(p), OBSERVED)
