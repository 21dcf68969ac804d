"""Programs as their fields write them, which mix the library's functions with each other and with control flow."""

import cmath

import numpy as np
import pytest
import scipy.linalg
from numpy.testing import assert_allclose
from scipy import ndimage, signal, special, stats
from scipy.spatial.distance import pdist, squareform

import plaingrad as pg

_random = np.random.default_rng(0)
POINTS, IMAGE, COUNTS = _random.normal(size=(30, 3)), _random.random((8, 8)), _random.poisson(3, 30)
SERIES = np.sin(POINTS[:, 0]) + 0.1 * _random.normal(size=30)
PRIOR, JOINT_PRIOR = stats.norm(0, scale=2), stats.multivariate_normal(np.zeros(3), np.eye(3) + 0.2)
RECTIFY = np.vectorize(lambda x: x if x > 0 else 0.0)


def gaussian_process(theta):
    distances = squareform(pdist(POINTS / np.exp(theta)))
    covariance = (1 + distances) * np.exp(-distances)
    covariance.flat[:: len(covariance) + 1] += 0.1
    factor = scipy.linalg.cho_factor(covariance, lower=True)
    return SERIES @ scipy.linalg.cho_solve(factor, SERIES) / 2 + np.log(np.diag(factor[0])).sum()


def kalman_filter(theta):
    motion, sensor = np.array([[1, 0.1], [0, theta[0]]]), np.array([[1.0, 0]])
    state, spread, total = np.zeros((2, 1)), scipy.linalg.solve_discrete_lyapunov(motion / 2, np.eye(2)), 0
    for measured in SERIES:
        state, spread = motion @ state, motion @ spread @ motion.T + np.diag(theta[1:])
        surprise, noise = measured - sensor @ state, sensor @ spread @ sensor.T + 0.1
        gain = spread @ sensor.T @ np.linalg.inv(noise)
        state, spread = state + gain @ surprise, spread - gain @ sensor @ spread
        total += stats.norm(0, np.sqrt(noise.item())).logpdf(surprise.item())
    return total


def burgers_equation(theta):
    x, k = np.linspace(0, 2 * np.pi, 32, endpoint=False), np.fft.fftfreq(32, 1 / 32)
    spectrum = np.zeros(32, complex)
    spectrum.real, spectrum.imag = theta[0] * np.sin(x), theta[1]
    for _ in range(10):
        u = np.fft.ifft(spectrum).real
        spectrum = np.exp(-0.01 * theta[2] * k**2) * (spectrum - 0.005j * k * np.fft.fft(u * u))
        spectrum[abs(k) > 10] = 0
    return np.sum(abs(spectrum) ** 2)


def poisson_regression(theta):
    rates = np.exp(RECTIFY(POINTS @ theta))
    return stats.poisson(rates).logpmf(COUNTS).sum() + PRIOR.logpdf(theta).sum() + JOINT_PRIOR.logpdf(theta)


def hidden_markov_model(theta):
    transitions, forward = special.log_softmax(np.outer(theta, theta), axis=1), np.log(np.full(3, 1 / 3))
    for measured in SERIES:
        forward = special.logsumexp(forward[:, None] + transitions, axis=0) + stats.t(4, theta).logpdf(measured)
    return np.logaddexp.reduce(forward)


def edge_detector(theta):
    blurred = ndimage.gaussian_filter(IMAGE, theta[0] + 0.2)
    edges = signal.convolve2d(ndimage.sobel(blurred), np.outer(theta[1:], theta[1:]), "same", "symm")
    return np.lib.stride_tricks.sliding_window_view(edges, (2, 2))[::2, ::2].max(axis=(-1, -2)).mean()


def stability_margin(theta):
    values, vectors = np.linalg.eig([[theta[0], 1, 0], [-2, theta[1], 1], [0, 0.3, theta[2]]])
    return np.max(values.real) + abs(vectors).sum()


def thin_film(theta):
    transfer = np.eye(2, dtype=complex)
    for index, depth in zip([1.5, 2.1 + 0.1j, 1.3], theta):
        cosine, sine = cmath.cos(index * depth), -1j * cmath.sin(index * depth)
        transfer = transfer @ np.array([[cosine, sine / index], [sine * index, cosine]])
    return abs(transfer[1, 0] / transfer[0, 0]) ** 2


@pytest.mark.parametrize(
    "program",
    [
        gaussian_process,
        kalman_filter,
        burgers_equation,
        poisson_regression,
        hidden_markov_model,
        edge_detector,
        stability_margin,
        thin_film,
    ],
)
def test_value_and_gradient(program):
    theta = np.array([0.3, 0.5, 0.7])
    value, gradient = pg.jit(pg.value_and_grad(program), fallback="error")(theta)
    assert_allclose(value, program(theta), 1e-11)
    derivatives = [(program(theta + step) - program(theta - step)) / 2e-6 for step in 1e-6 * np.eye(3)]
    assert_allclose(gradient, derivatives, 1e-5, 1e-7)


def test_a_captured_distribution_is_never_stale():
    compiled = pg.jit(lambda x: distribution.logpdf(x), fallback="error")
    for distribution in stats.norm(0.0, 1.0), stats.norm(2.0, 3.0), stats.gamma(2.0):
        assert_allclose(compiled(1.5), distribution.logpdf(1.5))


def test_a_distribution_keeps_its_own_random_state():
    seeded = stats.norm()

    def draw():
        return seeded.logpdf(0.5) + seeded.rvs()

    seeded.random_state = 3
    expected = draw()
    seeded.random_state = 3
    assert pg.jit(draw, fallback="allow")() == expected


def test_a_frozen_distribution_may_be_returned():
    frozen = pg.jit(lambda scale: stats.gamma(2, scale=scale), fallback="error")(3.0)
    assert frozen.mean() == 6


@pytest.mark.parametrize(
    "call",
    [
        lambda x: np.histogram(x, "auto")[1],
        lambda x: ndimage.gaussian_filter1d(x, 1, order=1),
        lambda x: stats.zscore(x, nan_policy="omit"),
    ],
)
def test_an_option_that_a_rule_lacks_is_compiled_from_source(call):
    assert_allclose(pg.jit(call, fallback="error")(SERIES), call(SERIES))


def test_an_option_that_is_not_compiled_falls_back():
    with pytest.warns(pg.FallbackWarning):
        assert_allclose(pg.jit(lambda x: np.r_["0,2", x, x])(SERIES), [SERIES, SERIES])
