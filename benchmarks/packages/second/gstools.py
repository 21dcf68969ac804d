"""GSTools: covariance models and normalisers for geostatistics."""

import gstools
import numpy as np
from packages import at

LAGS = np.linspace(0.3, 9.0, 14)
SAMPLE = np.random.default_rng(0).gamma(3.0, 1.0, 30)


@at(1.5, 3.0, 0.1)
def exponential_variogram(p):
    return gstools.Exponential(dim=2, var=p[0], len_scale=p[1], nugget=p[2]).variogram(LAGS).sum()


@at(1.5, 3.0, 1.3)
def matern_covariance(p):
    return gstools.Matern(dim=2, var=p[0], len_scale=p[1], nu=p[2]).covariance(LAGS).sum()


@at(0.4, 1.0)
def yeo_johnson_likelihood(p):
    return gstools.normalizer.YeoJohnson(lmbda=p[0]).loglikelihood(SAMPLE - p[1])


@at(0.3, 0.5, -0.4)
def rotated_axes(p):
    return gstools.rotated_main_axes(3, p).sum()


@at(0.3, 0.6)
def anisotropy(p):
    return np.sum(gstools.tools.geometric.matrix_isometrize(2, p[0], p[1]) @ SAMPLE.reshape(2, -1))


@at(0.4, 1.1)
def great_circle(p):
    return gstools.tools.geometric.chordal_to_great_circle(p[0] * LAGS / 9, p[1]).sum()
