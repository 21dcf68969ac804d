"""tmm: the optics of thin films."""

import numpy as np
import tmm
from packages import at


@at(100.0, 60.0, 1.38, 0.3)
def coating_reflectance(p):
    return tmm.coh_tmm("s", [1.0, p[2], 2.1 + 0.02j, 1.52], [np.inf, p[0], p[1], np.inf], p[3], 550.0)["R"]


@at(80.0, 1.46, 1.2)
def ellipsometry(p):
    return tmm.ellips([1.0, p[1], 3.87 + 0.02j], [np.inf, p[0], np.inf], p[2], 633.0)["psi"]


@at(1.52, 0.6)
def fresnel(p):
    return tmm.interface_R("p", 1.0, p[0], p[1], tmm.snell(1.0, p[0], p[1]))


@at(100.0, 1.38)
def thick_substrate(p):
    return tmm.inc_tmm("s", [1.0, p[1], 1.52, 1.0], [np.inf, p[0], 1e6, np.inf], ["i", "c", "i", "i"], 0.2, 550.0)["T"]
