"""Colour: colour spaces, differences, appearance and radiation."""

import colour
import numpy as np
from packages import at

WAVELENGTHS = np.linspace(400e-9, 700e-9, 16)


@at(0.7, 0.4, 0.2)
def srgb_to_lab(p):
    return colour.XYZ_to_Lab(colour.sRGB_to_XYZ(p)).sum()


@at(55.0, 20.0, -30.0)
def colour_difference(p):
    return colour.delta_E(p, np.array([50.0, 25.0, -20.0]), method="CIE 2000")


@at(25.0, 20.0, 12.0, 318.0)
def appearance_model(p):
    seen = colour.XYZ_to_CIECAM02(p[:3], np.array([95.05, 100.0, 108.88]), p[3], 20.0)
    return seen.J + seen.C


@at(5500.0)
def planck_law(p):
    return np.log(colour.colorimetry.planck_law(WAVELENGTHS, p[0])).sum()
