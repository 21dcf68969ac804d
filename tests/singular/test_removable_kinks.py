"""Smooth functions whose formulas pass through a kink, a zero or an infinity."""

import numpy as np
import pytest
import scipy.special
import scipy.stats
from numpy.testing import assert_allclose

import plaingrad as pg

pytestmark = pytest.mark.filterwarnings("ignore")


def test_derivative_of_a_mixture_in_a_weight_of_zero():
    likelihoods = np.array([-1.0, -2.0])

    def mixture(w):
        return scipy.special.logsumexp(np.log(w) + likelihoods)

    assert_allclose(pg.grad(mixture)(np.array([1.0, 0.0])), [1, np.exp(-1)])


def test_derivative_of_a_two_part_mixture_has_the_right_sign():
    def mixture(w):
        return np.logaddexp(np.log(w) - 1, np.log(1 - w) - 2)

    assert_allclose(pg.grad(mixture)(0.0), np.e - 1)


def symmetric(p):
    return np.array([[p[0], p[1]], [p[1], p[2]]])


def test_derivative_of_a_matrix_logarithm_at_the_identity():
    def corner(p):
        values, vectors = np.linalg.eigh(symmetric(p))
        return ((vectors * np.log(values)) @ vectors.T)[0, 1]

    assert_allclose(pg.grad(corner)(np.array([1.0, 0.0, 1.0])), [0, 1, 0], atol=1e-9)


def test_hessian_of_a_log_determinant_at_repeated_eigenvalues():
    def log_det(p):
        return np.log(np.linalg.eigvalsh(symmetric(p))).sum()

    assert_allclose(pg.hessian(log_det)(np.array([1.0, 0.0, 1.0])), np.diag([-1.0, -2, -1]), atol=1e-9)


def test_derivative_of_a_float32_log_softmax_whose_value_is_exact():
    def log_share(z):
        return np.log(np.exp(z[0]) / np.exp(z).sum())

    value, derivatives = pg.value_and_grad(log_share)(np.array([0, 60], np.float32))
    assert_allclose(value, -60)
    assert_allclose(derivatives, [1, -1], rtol=1e-4)


def test_derivative_of_the_stable_sigmoid_at_zero():
    def sigmoid(x):
        e = np.exp(-np.abs(x))
        return np.where(x >= 0, 1 / (1 + e), e / (1 + e))

    assert_allclose(pg.grad(sigmoid)(0.0), 0.25)


def test_hessian_of_stable_logistic_regression_at_zero_weights():
    features = np.array([[1.0, 2.0], [1.0, -1.0]])

    def loss(w):
        z = features @ w
        return np.sum(np.maximum(z, 0) + np.log1p(np.exp(-np.abs(z))))

    assert_allclose(pg.hessian(loss)(np.zeros(2)), 0.25 * features.T @ features)


def test_hessian_of_a_spring_at_rest():
    def energy(x):
        r = np.linalg.norm(x)
        return 0.5 * 3.0 * r * r

    assert_allclose(pg.hessian(energy)(np.zeros(2)), 3 * np.eye(2))
