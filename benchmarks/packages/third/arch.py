"""arch: volatility models, error distributions and long-run covariance."""

import numpy as np
from arch.covariance.kernel import Bartlett
from arch.unitroot import VarianceRatio
from arch.univariate import GARCH, GeneralizedError, SkewStudent
from packages import at

RNG = np.random.default_rng(0)
SHOCKS, OTHER = RNG.standard_t(6, (2, 60))


@at(7.0, -0.2, 1.3)
def skewed_student_likelihood(p):
    return SkewStudent().loglikelihood(p[:2], SHOCKS, np.full(60, p[2]))


@at(1.4, 1.3)
def generalised_error_likelihood(p):
    return GeneralizedError().loglikelihood(p[:1], SHOCKS, np.full(60, p[1]))


@at(0.05, 0.1, 0.85)
def garch_simulation(p):
    return GARCH().simulate(p, 40, lambda size: SHOCKS[:size], burn=20)[1].mean()


@at(0.6, 0.3)
def long_run_variance(p):
    return Bartlett(p[0] * SHOCKS[1:] + p[1] * SHOCKS[:-1], bandwidth=4).cov.long_run[0, 0]


@at(0.6, 0.8)
def variance_ratio(p):
    return VarianceRatio(p[0] * SHOCKS.cumsum() + p[1] * OTHER, lags=4).stat
