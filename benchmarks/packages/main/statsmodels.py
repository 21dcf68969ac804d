"""statsmodels: likelihoods, time series and robust norms."""

import numpy as np
import statsmodels.api as sm
from packages import at
from statsmodels.distributions.copula.api import ClaytonCopula
from statsmodels.tsa import arima_process, stattools

RNG = np.random.default_rng(0)
X = sm.add_constant(RNG.normal(size=(50, 2)))
Y = X @ [0.3, 0.8, -0.5] + RNG.normal(size=50)
UNIFORM = RNG.uniform(0.05, 0.95, (20, 2))
LOGIT = sm.Logit((Y > 0).astype(float), X)
NEGATIVE_BINOMIAL = sm.NegativeBinomial(RNG.poisson(np.exp(0.6 * Y)), X)
GAMMA = sm.GLM(np.exp(0.5 * Y), X, family=sm.families.Gamma(sm.families.links.Log()))


@at(0.2, 0.9, -0.4)
def logit_likelihood(p):
    return LOGIT.loglike(p)


@at(0.2, 0.5, -0.3, 0.4)
def negative_binomial_likelihood(p):
    return NEGATIVE_BINOMIAL.loglike(p)


@at(0.2, 0.4, -0.3)
def gamma_glm_likelihood(p):
    return GAMMA.loglike(p)


@at(0.3, -0.2)
def weighted_least_squares(p):
    return sm.WLS(Y, X, weights=np.exp(X[:, 1:] @ p)).fit().llf


@at(0.5, -0.2, 0.4)
def arma_autocovariance(p):
    return arima_process.arma_acovf(np.array([1, -p[0], -p[1]]), np.array([1, p[2]]), nobs=8).sum()


@at(0.5, -0.2)
def autocorrelation(p):
    return np.sum(stattools.acf(Y - X[:, 1:] @ p, nlags=5)[1:] ** 2)


@at(0.2, 0.9, -0.4)
def tukey_biweight(p):
    return sm.robust.norms.TukeyBiweight().rho(Y - X @ p).sum()


@at(1.5)
def clayton_copula(p):
    return ClaytonCopula().logpdf(UNIFORM, args=(p[0],)).sum()
