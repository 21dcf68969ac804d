"""SciPy's own Python: distributions, statistics, signals, geometry and linear algebra."""

import numpy as np
from packages import at
from scipy import integrate, interpolate, linalg, optimize, signal, spatial, special, stats
from scipy.spatial.transform import Rotation, Slerp

RNG = np.random.default_rng(0)
X, Y = RNG.normal(size=(2, 40))
POSITIVE = RNG.gamma(3.0, 1.0, 40)
COUNTS = RNG.integers(0, 12, 30)
CLOUD = RNG.normal(size=(12, 3))
T = np.linspace(0.0, 4.0, 128)
WAVE = np.sin(9 * T) + 0.3 * RNG.normal(size=128)


@at(1.3, 0.7, 0.8, 1.9)
def rosen(p):
    return optimize.rosen(p)


@at(0.2, 2.5)
def genpareto_likelihood(p):
    return stats.genpareto.logpdf(POSITIVE, p[0], scale=p[1]).sum()


@at(2.0, -0.4, 1.3)
def skewnorm_frozen(p):
    return stats.skewnorm(p[0], loc=p[1], scale=p[2]).logpdf(X).sum()


@at(1.4, 1.8)
def rice_density(p):
    return np.log(stats.rice.pdf(POSITIVE, p[0], scale=p[1])).sum()


@at(0.4, 1.7, 0.1, 1.2)
def johnsonsu_quantile(p):
    return stats.johnsonsu.ppf(0.95, p[0], p[1], p[2], p[3])


@at(2.3, 3.1)
def betabinom_likelihood(p):
    return stats.betabinom.logpmf(COUNTS, 12, p[0], p[1]).sum()


@at(3.0, 2.5)
def burr12_moments(p):
    mean, variance = stats.burr12.stats(p[0], p[1], moments="mv")
    return np.sqrt(variance) / mean


@at(0.1, 0.3, 1.5, 5.0)
def multivariate_t_likelihood(p):
    shape = np.array([[p[2], p[1]], [p[1], 1.0]])
    return stats.multivariate_t(loc=[p[0], 0.0], shape=shape, df=p[3]).logpdf(CLOUD[:, :2]).sum()


@at(5.5, 1.2, 0.3)
def wishart_density(p):
    return stats.wishart.logpdf(np.array([[4.0, 1.0], [1.0, 3.0]]), p[0], np.array([[p[1], p[2]], [p[2], 0.8]]))


@at(0.6, 0.4)
def kurtosis(p):
    return stats.kurtosis(POSITIVE ** p[0] + p[1] * X, bias=False)


@at(0.5, 0.7)
def pearsonr(p):
    return stats.pearsonr(X, p[0] * X + Y + POSITIVE ** p[1]).statistic


@at(0.3, 1.4)
def welch_t_test(p):
    return stats.ttest_ind(X, p[0] + p[1] * Y, equal_var=False).pvalue


@at(0.4, 0.5)
def boxcox_likelihood(p):
    return stats.boxcox_llf(p[0], POSITIVE + p[1])


@at(0.4, 1.6)
def wasserstein(p):
    return stats.wasserstein_distance(X, p[0] + p[1] * Y)


@at(0.4, 0.3)
def kernel_density(p):
    return stats.gaussian_kde(X, bw_method=p[0]).evaluate(Y + p[1]).sum()


@at(1.0, 0.3)
def chebyshev_filter_response(p):
    b, a = signal.cheby1(4, p[0], p[1])
    return np.sum(np.abs(signal.freqz(b, a, worN=32)[1]) ** 2)


@at(0.8, 20.0)
def welch_spectrum(p):
    return np.log(signal.welch(WAVE + p[0] * np.sin(p[1] * T), fs=32.0, nperseg=32)[1]).sum()


@at(0.2, 0.7)
def zero_phase_filter(p):
    return np.sum((signal.sosfiltfilt(signal.butter(4, p[0], output="sos"), WAVE) - p[1] * np.sin(9 * T)) ** 2)


@at(0.4, 12.0)
def hilbert_envelope(p):
    return np.abs(signal.hilbert(np.exp(-p[0] * T) * np.cos(p[1] * T))).mean()


@at(4.0, 0.6)
def linear_system_response(p):
    return np.sum(signal.lsim(([p[0]], [1.0, p[1], p[0]]), WAVE, T)[1] ** 2)


@at(1.2, 0.7, 0.3)
def procrustes(p):
    return spatial.procrustes(CLOUD, CLOUD * p + 0.1 * CLOUD**2)[2]


@at(0.5, 1.1, -0.7)
def mahalanobis(p):
    return spatial.distance.mahalanobis(p, CLOUD.mean(0), np.linalg.inv(np.cov(CLOUD.T)))


@at(0.3, -0.5, 0.8)
def slerp(p):
    keys = Rotation.from_euler("zyx", np.array([[0.1, 0.2, 0.0], p]))
    return Slerp([0.0, 1.0], keys)(0.4).apply(CLOUD)[:, 0] @ CLOUD[:, 1]


@at(3.4, 0.6)
def multigammaln(p):
    return special.multigammaln(p[0], 3) + special.logsumexp(p[1] * X, b=POSITIVE)


@at(0.9, 0.5, 2.0)
def riccati(p):
    a, b = np.array([[1.0, 0.1], [-0.2, p[0]]]), np.array([[0.0], [p[1]]])
    return np.trace(linalg.solve_discrete_are(a, b, np.eye(2), np.array([[p[2]]])))


@at(1.2, 0.7, 0.3)
def polar_decomposition(p):
    return np.trace(linalg.polar(CLOUD[:3] + np.diag(p))[1])


@at(0.8, 0.05)
def radial_basis_interpolation(p):
    model = interpolate.RBFInterpolator(CLOUD, X[:12], kernel="gaussian", epsilon=p[0], smoothing=p[1])
    return np.sum(model(0.5 * CLOUD[:4]) ** 2)


@at(0.2, 0.9, 1.3, 1.1, 0.4, -0.5)
def akima_interpolation(p):
    return np.sum(interpolate.Akima1DInterpolator(np.linspace(0, 4, 6), p)(T) ** 2)


@at(0.5, 3.0)
def cumulative_simpson(p):
    return integrate.cumulative_simpson(np.exp(-p[0] * T) * np.cos(p[1] * T), x=T, initial=0).mean()
