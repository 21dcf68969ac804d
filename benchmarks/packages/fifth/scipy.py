"""SciPy's own Python: tests and summaries, spectra and filters, matrices, geometry and approximation."""

import numpy as np
from packages import at
from scipy import interpolate, linalg, optimize, signal, spatial, special, stats
from scipy.spatial.transform import Rotation, RotationSpline

RNG = np.random.default_rng(5)
X, Y, Z = RNG.normal(size=(3, 30))
CLOUD = RNG.normal(size=(10, 3))
DIRECTIONS = CLOUD / np.linalg.norm(CLOUD, axis=1, keepdims=True)
T = np.linspace(0.0, 4.0, 128)
WAVE = np.sin(9 * T) + 0.3 * RNG.normal(size=128)
TIMES = np.sort(RNG.uniform(0, 10, 30))


@at(0.4, 1.3)
def analysis_of_variance(p):
    return stats.f_oneway(X, Y + p[0], p[1] * Z).pvalue


@at(1.6, 0.3)
def levene(p):
    return stats.levene(p[0] * X, Y + p[1] * Z).statistic


@at(0.4, 0.2)
def jarque_bera(p):
    return stats.jarque_bera(np.exp(p[0] * X) + p[1] * Y).statistic


@at(0.5, 1.4)
def energy_distance(p):
    return stats.energy_distance(X, p[0] + p[1] * Y)


@at(1.3, 0.2)
def differential_entropy(p):
    return stats.differential_entropy(p[0] * X + p[1] * X**3)


@at(0.5, 0.3)
def l_moments(p):
    return stats.lmoment(np.exp(p[0] * X) + p[1] * X).sum()


@at(1.5, 0.4)
def theil_sen(p):
    fit = stats.theilslopes(p[0] * TIMES + p[1] * Y, TIMES)
    return fit.slope + fit.intercept


@at(1.2, 2.5, 0.7)
def dirichlet_multinomial(p):
    return stats.dirichlet_multinomial.logpmf([[3, 5, 2], [1, 8, 1]], p, 10).sum()


@at(0.3, 0.5, 0.8, 4.0)
def von_mises_fisher(p):
    return stats.vonmises_fisher(p[:3] / np.linalg.norm(p[:3]), p[3]).logpdf(DIRECTIONS).sum()


@at(0.3, 1.4)
def cramer_von_mises(p):
    return stats.cramervonmises(X, "norm", args=(p[0], p[1])).statistic


@at(12.0, 30.0, 21.0)
def contingency_table(p):
    return stats.chi2_contingency(np.array([p, [20.0, 18.0, 25.0]])).pvalue


@at(1.3, 0.4)
def lomb_scargle(p):
    return signal.lombscargle(TIMES, np.sin(p[0] * TIMES) + p[1] * X, np.linspace(0.5, 2.5, 12)).max()


@at(0.7, 14.0)
def coherence(p):
    return signal.coherence(WAVE, p[0] * WAVE + np.sin(p[1] * T**2), fs=32.0, nperseg=32)[1].mean()


@at(0.4, -0.5, 0.2)
def group_delay(p):
    return np.var(signal.group_delay(([1.0, p[0]], [1.0, p[1], p[2]]), w=32)[1])


@at(0.5, 3.0)
def decimate(p):
    return np.sum(signal.decimate(np.exp(-p[0] * T) * np.cos(p[1] * T), 4) ** 2)


@at(1.0, 40.0, 0.3)
def elliptic_filter(p):
    return np.sum(signal.lfilter(*signal.ellip(4, p[0], p[1], p[2]), WAVE) ** 2)


@at(4.0, 0.6)
def bode(p):
    _, magnitude, phase = signal.bode(signal.TransferFunction([p[0]], [1.0, p[1], p[0]]), w=np.logspace(-1, 1, 20))
    return magnitude.mean() + 0.01 * phase.mean()


@at(0.8, 0.05)
def wiener_filter(p):
    return np.sum((signal.wiener(p[0] * WAVE, 5, noise=p[1]) - np.sin(9 * T)) ** 2)


@at(1.2, 0.7, 0.3)
def null_space(p):
    basis = linalg.null_space(np.array([p, CLOUD[0]]))
    return np.sum((CLOUD @ basis) ** 2)


@at(3.0, 0.7, 0.3, -0.4)
def circulant_system(p):
    return linalg.solve_circulant(p, X[:4]) @ Y[:4]


@at(1.2, 0.7, 0.3)
def symmetric_pseudoinverse(p):
    return np.trace(linalg.pinvh(np.cov((CLOUD * p).T)))


@at(1.5, 0.4)
def tridiagonal_eigenproblem(p):
    x = np.linspace(-2, 2, 16)
    energies, states = linalg.eigh_tridiagonal(2 + p[0] * x**2 + p[1] * x**4, -np.ones(15))
    return energies[0] + states[:, 0] ** 2 @ x**2


@at(0.3, 0.5, 0.8)
def geometric_slerp(p):
    return spatial.geometric_slerp(DIRECTIONS[0], p / np.linalg.norm(p), np.linspace(0, 1, 5))[:, 2].sum()


@at(0.3, -0.5, 0.8)
def rotation_spline(p):
    keys = Rotation.from_rotvec(np.array([[0.0, 0.0, 0.1], p, [0.9, 0.1, 0.4]]))
    return RotationSpline([0.0, 1.0, 2.0], keys)(0.6).apply(CLOUD[0]) @ CLOUD[1]


@at(1.2, 0.9, 0.7)
def spherical_voronoi(p):
    points = CLOUD * p / np.linalg.norm(CLOUD * p, axis=1, keepdims=True)
    return np.var(spatial.SphericalVoronoi(points).calculate_areas())


@at(0.2, 0.9, 1.3, 1.1)
def krogh_interpolation(p):
    return np.sum(interpolate.KroghInterpolator([0.0, 1.0, 2.5, 4.0], p)(T) ** 2)


@at(0.8, 0.5)
def smoothing_spline(p):
    spline = interpolate.make_smoothing_spline(TIMES, np.sin(p[0] * TIMES) + 0.2 * X, lam=p[1])
    return np.sum(spline(np.linspace(1, 9, 7)) ** 2)


@at(0.8, 0.5)
def pade_approximant(p):
    top, bottom = interpolate.pade(p[0] ** np.arange(5) / special.factorial(np.arange(5)), 2)
    return top(p[1]) / bottom(p[1])


@at(1.3, 0.7, 0.8, 1.9)
def rosen_hessian_product(p):
    return optimize.rosen_hess_prod(p, X[:4]) @ Y[:4]


@at(1.2, 0.7, -0.6)
def bounded_least_squares(p):
    return np.sum(optimize.lsq_linear(CLOUD, CLOUD @ p + 0.1 * X[:10], bounds=(0, 1)).x ** 2)


@at(0.7, 0.3)
def dirichlet_kernel(p):
    return np.sum(special.diric(p[0] * T + p[1], 7) ** 2)


@at(0.7, 0.9)
def spherical_bessel(p):
    return np.log(special.spherical_kn(2, p[0] * TIMES + p[1])).sum()


@at(0.7, 1.5)
def associated_laguerre(p):
    return np.sum(np.exp(-p[0] * T) * special.assoc_laguerre(p[0] * T, 3, p[1]) ** 2)
