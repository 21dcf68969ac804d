"""prysm: physical optics."""

import numpy as np
from packages import at
from prysm import polynomials, propagation, thinfilm
from prysm.psf import airydisk

AXIS = np.linspace(-1.0, 1.0, 16)
RADIUS, ANGLE = np.hypot(AXIS, AXIS[:, None]), np.arctan2(AXIS[:, None], AXIS)
PUPIL = (RADIUS < 1).astype(float)


@at(0.9, 0.2)
def zernike(p):
    return np.sum(PUPIL * polynomials.zernike_nm(5, 1, p[0] * RADIUS, ANGLE + p[1]) ** 2)


@at(0.8, 0.4)
def focused_intensity(p):
    field = PUPIL * np.exp(1j * (p[0] * RADIUS**2 + p[1] * RADIUS**3 * np.cos(ANGLE)))
    return np.abs(propagation.focus(field, 2)[16, 16]) ** 2


@at(0.633, 20.0)
def angular_spectrum(p):
    return np.sum(np.abs(propagation.angular_spectrum(PUPIL, p[0], 0.05, p[1])) ** 4)


@at(4.0, 0.55)
def airy_pattern(p):
    return airydisk(3 * RADIUS, p[0], p[1]).sum()


@at(1.38, 0.1, 0.55)
def multilayer(p):
    return np.abs(thinfilm.multilayer_stack_rt([(p[0], p[1]), (2.1, 0.06), (1.52, 1.0)], p[2], "s", aoi=10.0)[0]) ** 2
