"""Astropy: models, statistics, cosmology and periodograms."""

import numpy as np
from astropy import stats
from astropy.coordinates import angular_separation
from astropy.cosmology import FlatLambdaCDM
from astropy.modeling import models
from astropy.timeseries import LombScargle
from packages import at

RNG = np.random.default_rng(0)
T = np.sort(RNG.uniform(0, 10, 40))
FLUX = np.sin(2.2 * T) + 0.3 * RNG.normal(size=40)
ROWS, COLUMNS = np.mgrid[:8, :8].astype(float)


@at(0.3, 0.5, 1.1, -0.2)
def separation(p):
    return angular_separation(p[0], p[1], p[2], p[3])


@at(2.0, 3.0, 2.5, 0.3)
def sersic_profile(p):
    return models.Sersic2D.evaluate(COLUMNS, ROWS, p[0], p[1], p[2], 3.4, 3.7, p[3], 0.5).sum()


@at(2.0, 4.5, 1.5, 2.5)
def moffat_model(p):
    return np.sum((models.Moffat1D(p[0], p[1], p[2], p[3])(T) - FLUX) ** 2)


@at(0.8, 2.1)
def biweight_scale(p):
    return stats.biweight_scale(FLUX - p[0] * np.sin(p[1] * T))


@at(70.0, 0.3, 1.2)
def luminosity_distance(p):
    return FlatLambdaCDM(H0=p[0], Om0=p[1]).luminosity_distance(p[2]).value


@at(0.33, 0.1)
def lomb_scargle(p):
    return LombScargle(T, FLUX - p[1] * T).power(p[0] * np.array([1.0, 2.0]), method="slow").sum()
