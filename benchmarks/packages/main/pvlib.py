"""pvlib: irradiance, cell temperature and the single-diode model."""

import numpy as np
from packages import at
from pvlib import atmosphere, iam, irradiance, pvsystem, temperature

ZENITH, AZIMUTH = np.linspace(25.0, 75.0, 12), np.linspace(110.0, 250.0, 12)
DIRECT, DIFFUSE = np.linspace(850.0, 400.0, 12), np.linspace(120.0, 70.0, 12)
GLOBAL = DIRECT * np.cos(np.radians(ZENITH)) + DIFFUSE


@at(30.0, 175.0, 0.25)
def perez_irradiance(p):
    airmass = atmosphere.get_relative_airmass(ZENITH)
    parts = irradiance.get_total_irradiance(
        p[0],
        p[1],
        ZENITH,
        AZIMUTH,
        DIRECT,
        GLOBAL,
        DIFFUSE,
        dni_extra=1367.0,
        airmass=airmass,
        albedo=p[2],
        model="perez",
    )
    return parts["poa_global"].sum()


@at(1.526, 4.0, 0.002)
def incidence_angle_modifier(p):
    return iam.physical(ZENITH, n=p[0], K=p[1], L=p[2]).sum()


@at(-3.47, -0.0594, -0.004)
def cell_temperature_and_power(p):
    cell = temperature.sapm_cell(GLOBAL, 22.0, 3.0, p[0], p[1], 3.0)
    return pvsystem.pvwatts_dc(GLOBAL, cell, 300.0, p[2]).sum()


@at(6.0, 1e-9, 0.3, 300.0, 1.6)
def diode_current(p):
    return pvsystem.i_from_v(np.linspace(0.0, 34.0, 12), p[0], p[1], p[2], p[3], p[4]).sum()


@at(800.0, 40.0, 0.3)
def maximum_power(p):
    diode = pvsystem.calcparams_desoto(p[0], p[1], 0.004, 1.6, 6.0, 1e-9, 300.0, p[2])
    return pvsystem.max_power_point(*diode, method="newton")["p_mp"]
