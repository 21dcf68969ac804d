"""periodictable: the scattering of neutrons and X-rays."""

import numpy as np
import periodictable
from packages import at
from periodictable import xsf

WATER = periodictable.formula("D2O")
Q = np.linspace(0.5, 6.0, 10)


@at(1.11, 4.75)
def neutron_scattering_density(p):
    return sum(periodictable.neutron_sld(WATER, density=p[0], wavelength=p[1]))


@at(2.2, 8.05, spread=0.002)
def xray_refraction(p):
    return 1 - xsf.index_of_refraction("SiO2", density=p[0], energy=p[1]).real


@at(1.1)
def magnetic_form_factor(p):
    return periodictable.Fe.magnetic_ff[2].j0_Q(p[0] * Q).sum()


@at(1.1)
def atomic_form_factor(p):
    return periodictable.Ni.xray.f0(p[0] * Q).sum()
