"""Smooth functions of a vector, each with a point at which its formula is singular.

`twin` is the same function in a form that has differences on both sides, and `unit` the scale on which it varies.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import scipy.linalg
from scipy import special


@dataclass(frozen=True)
class Case:
    function: Callable
    point: np.ndarray
    twin: Callable
    unit: object


CASES = {}


def at(*point, twin=None, unit=1.0):
    def record(function):
        CASES[function.__name__] = Case(function, np.array(point, float), twin or function, unit)
        return function

    return record


WEIGHTS = np.array([[0.3, -1.1, 0.7], [0.9, 0.4, -0.2], [-0.6, 1.3, 0.8]])
TURN = scipy.linalg.expm(np.array([[0.0, 0.3, -0.5], [-0.3, 0.0, 0.8], [0.5, -0.8, 0.0]]))
FEATURES = np.random.default_rng(0).normal(size=(40, 3))
LABELS = (FEATURES[:, 0] > 0.2).astype(float)


def symmetric(p):
    return np.array([[p[0], p[3], p[4]], [p[3], p[1], p[5]], [p[4], p[5], p[2]]])


def packed(a):
    return a[0, 0], a[1, 1], a[2, 2], a[0, 1], a[0, 2], a[1, 2]


def of_matrix(f, a):
    values, vectors = np.linalg.eigh(a)
    return (vectors * f(values)) @ vectors.T


# Spectra.


@at(1, 1, 1, 0, 0, 0)
def logarithm_at_identity(p):
    return np.sum(WEIGHTS * of_matrix(np.log, symmetric(p)))


@at(*packed(TURN @ np.diag([2.0, 2.0, 5.0]) @ TURN.T))
def root_at_rounded_repeat(p):
    return np.sum(WEIGHTS * of_matrix(np.sqrt, symmetric(p)))


@at(*packed(TURN @ np.diag([2.0, 2.0 + 1e-11, 5.0]) @ TURN.T))
def root_at_near_repeat(p):
    return np.sum(WEIGHTS * of_matrix(np.sqrt, symmetric(p)))


@at(*packed(TURN @ np.diag([2.0, 2.0 + 1e-7, 5.0]) @ TURN.T))
def inverse_at_small_gap(p):
    return np.sum(WEIGHTS * of_matrix(np.reciprocal, symmetric(p)))


@at(0, 0, 0, 0, 0, 0)
def exponential_at_zero(p):
    return np.sum(WEIGHTS * of_matrix(np.exp, symmetric(p)))


@at(2e9, 2e9, 2e9, 0, 0, 0, unit=1e9)
def logarithm_of_moduli(p):
    return np.sum(WEIGHTS * of_matrix(np.log, symmetric(p)))


@at(3e-9, 3e-9, 7e-9, 0, 0, 0, unit=1e-9)
def logarithm_of_diffusivities(p):
    return np.sum(WEIGHTS * of_matrix(np.log, symmetric(p)))


@at(0, 0, 0, 0, 0, 0, unit=1e11)
def strain_from_stress(p):
    return np.sum(WEIGHTS * of_matrix(np.log, np.eye(3) + symmetric(p) / 2e11))


@at(1e-15, -2e-15, 0, 3e-16, 0, -1e-15)
def logarithm_at_rounded_strain(p):
    return np.sum(WEIGHTS * of_matrix(np.log, np.eye(3) + symmetric(p)))


@at(1, 1, 4, 0, 0, 0)
def projector(p):
    basis = np.linalg.eigh(symmetric(p))[1][:, :2]
    return np.sum(WEIGHTS * (basis @ basis.T))


@at(*packed(np.eye(3) + np.outer([1, 2, 3], [1, 2, 3]) / 7))
def isolated_vector(p):
    vector = np.linalg.eigh(symmetric(p))[1][:, -1]
    return (vector * np.sign(vector[2]))[0]


@at(1, 1, 1, 0, 0, 0, twin=lambda p: np.sum(WEIGHTS * of_matrix(np.log, symmetric(p))))
def clipped_logarithm(p):
    return np.sum(WEIGHTS * of_matrix(lambda w: np.log(np.maximum(w, 1e-12)), symmetric(p)))


@at(*np.eye(3).ravel())
def ogden_energy(p):
    f = p.reshape(3, 3)
    stretches = np.sqrt(np.linalg.eigvalsh(f.T @ f))
    return np.sum(stretches**1.3 - 1) + 0.1 * np.sum(stretches**-2.0) + (np.prod(stretches) - 1) ** 2


@at(*TURN.ravel())
def polar_rotation(p):
    u, _, vh = np.linalg.svd(p.reshape(3, 3))
    return np.sum(WEIGHTS * (u @ vh))


@at(*np.eye(3).ravel())
def corotated_energy(p):
    f = p.reshape(3, 3)
    u, s, vh = np.linalg.svd(f)
    if np.linalg.det(u) < 0:
        u[:, 2], s[2] = -u[:, 2], -s[2]
    if np.linalg.det(vh) < 0:
        vh[2], s[2] = -vh[2], -s[2]
    return np.sum((f - u @ vh) ** 2) + np.sum(np.log(s)) ** 2 + np.sum(WEIGHTS * (u @ vh))


@at(2, 0, 0, 2, 0, 0)
def singular_values_of_tall(p):
    return np.sum(np.linalg.svd(p.reshape(3, 2), compute_uv=False) ** 3)


@at(1, 2, 2, 4, 3, 6)
def rebuilt_at_low_rank(p):
    u, s, vh = np.linalg.svd(p.reshape(3, 2), full_matrices=False)
    return np.sum(WEIGHTS[:, :2] * ((u * s**3) @ vh))


@at(1, 0, 0, 1, twin=lambda p: np.sum(WEIGHTS[:2, :2] * scipy.linalg.expm(p.reshape(2, 2))))
def exponential_by_eig(p):
    values, vectors = np.linalg.eig(p.reshape(2, 2))
    return np.sum(WEIGHTS[:2, :2] * ((vectors * np.exp(values)) @ np.linalg.inv(vectors)).real)


@at(1, 1, 0, 1)
def trace_at_a_jordan_block(p):
    return np.sum(np.exp(np.linalg.eigvals(p.reshape(2, 2)))).real


@at(1.5, 0.5)
def repeated_by_symmetry(p):
    return np.sum(WEIGHTS * of_matrix(np.log, p[0] * np.eye(3) + p[1] * np.outer(TURN[0], TURN[0])))


# The ends of ranges.

LIKELIHOODS = np.array([-1.0, -2.0, 0.5])


@at(1, 0, 0, twin=lambda w: np.log(w @ np.exp(LIKELIHOODS)))
def mixture(w):
    return special.logsumexp(np.log(w) + LIKELIHOODS)


@at(1, 0, twin=lambda w: np.log(np.array([w[0], w[1], 1 - w[0] - w[1]]) @ np.exp(LIKELIHOODS)))
def mixture_at_a_corner_of_the_simplex(w):
    return special.logsumexp(np.log(np.array([w[0], w[1], 1 - w[0] - w[1]])) + LIKELIHOODS)


@at(0, 1, twin=lambda w: np.sum(np.log(w / math.e + (1 - w) * math.exp(-2))))
def mixtures_at_both_ends(w):
    return np.sum(np.logaddexp(np.log(w) - 1, np.log1p(-w) - 2))


@at(0, 0.3, twin=lambda p: np.sum(np.log(p[0] / 20 + (1 - p[0]) * np.exp(-((FEATURES - p[1]) ** 2)))), unit=0.02)
def outliers_in_a_loop(p):
    total = 0.0
    for x in FEATURES.ravel():
        total += np.logaddexp(np.log(p[0]) - math.log(20), np.log(1 - p[0]) - (x - p[1]) ** 2)
    return total


@at(0, 2, twin=lambda p: p[0] * np.cos(p[1]))
def square_of_root(p):
    return np.sqrt(p[0]) ** 2 * np.cos(p[1])


@at(0, twin=lambda p: 1 - p[0] / 2 + p[0] ** 2 / 24 - p[0] ** 3 / 720)
def cosine_of_root(p):
    return math.cos(math.sqrt(p[0]))


@at(0, 3, twin=lambda p: p[0] * p[1] / (p[0] + p[1]))
def resistors_in_parallel(p):
    return 1 / (1 / p[0] + 1 / p[1])


@at(0, 2, twin=lambda p: p[0] ** 2 / (p[0] ** 2 + p[1] ** 2))
def hill_function(p):
    return 1 / (1 + (p[1] / p[0]) ** 2)


# Kinks that cancel.


def stable_sigmoid(x):
    e = np.exp(-np.abs(x))
    return np.where(x >= 0, 1 / (1 + e), e / (1 + e))


@at(0, 0, 0)
def squared_error_of_sigmoids(w):
    return np.sum((stable_sigmoid(FEATURES @ w) - LABELS) ** 2)


@at(0, 1)
def sigmoid_with_if(p):
    e = math.exp(-abs(p[0] * p[1]))
    if p[0] * p[1] < 0:
        return e / (1 + e)
    return 1 / (1 + e)


@at(0, 0, 0)
def logistic_loss(w):
    z = FEATURES @ w
    return np.mean(np.maximum(z, 0) - z * LABELS + np.log1p(np.exp(-np.abs(z))))


@at(0, 0.5)
def softplus_with_pythons_max(p):
    return p[1] * (max(p[0], 0) + math.log1p(math.exp(-abs(p[0]))))


@at(1.5, 1.5)
def log_of_two_exponentials(p):
    return np.maximum(p[0], p[1]) + np.log1p(np.exp(-np.abs(p[0] - p[1])))


@at(0.2, 0.2, 0.2)
def softmax_at_a_tie(p):
    shares = np.exp(p - np.max(p))
    return shares[0] / np.sum(shares)


@at(1, 2, 5)
def huber_by_where(p):
    r = np.abs(p - np.array([1.0, 2.0, 3.0]))
    return np.sum(np.where(r <= 1, 0.5 * r * r, r - 0.5))


@at(1, 2, 5)
def huber_by_minimum(p):
    r = np.abs(p - np.array([1.0, 2.0, 3.0]))
    inner = np.minimum(r, 1.0)
    return np.sum(0.5 * inner**2 + (r - inner))


@at(0, 0)
def tanh_by_sign(p):
    e = np.exp(-2 * np.abs(p))
    return np.sum(np.sign(p) * (1 - e) / (1 + e)) ** 2 + np.copysign((1 - e[0]) / (1 + e[0]), p[0])


@at(0, 3)
def log_cosh(p):
    a = np.abs(p)
    return np.sum(a + np.log1p(np.exp(-2 * a)))


@at(0, 0)
def both_rectifiers(p):
    return np.sum(np.exp(np.maximum(p, 0) + np.minimum(p, 0))) + np.where(p[0] > 0, p[0], 0) + (p[0] < 0) * p[0]


# Zero distance.


def matern(r):
    return (1 + r + r * r / 3) * np.exp(-r)


@at(0.4, -1)
def matern_at_zero_distance(x):
    return matern(math.sqrt(5) * np.linalg.norm(x - np.array([0.4, -1])))


@at(0, 0, unit=1e6)
def matern_of_a_long_range(x):
    return matern(np.linalg.norm(x) / 1e6)


@at(0, 0, unit=1e-10)
def matern_of_a_short_range(x):
    return matern(np.hypot(x[0], x[1]) / 1e-10)


@at(5e5, 2e-6, unit=np.array([1.0, 1e-6]))
def matern_with_mixed_scales(p):
    return matern(abs(p[0] - 5e5)) * np.log(p[1])


@at(0, 0, twin=lambda x: matern(np.linalg.norm(x)) - 2 * x[0] + (x[1] + 1e-7))
def matern_beside_other_kinks(x):
    return matern(np.linalg.norm(x)) + 2 * abs(x[0] - 1e-4) + np.maximum(x[1] + 1e-7, 0)


@at(0, 1, 0.3, 2, 0.3, 2)
def kernel_matrix_with_twins(p):
    x = p.reshape(3, 2)
    return np.sum(WEIGHTS * matern(np.sqrt(((x[:, None] - x[None]) ** 2).sum(-1))))


@at(0, 1, 0.3, 2, 0.3, 2)
def kernel_matrix_by_inner_products(p):
    x = p.reshape(3, 2)
    squares = np.sum(x * x, 1)
    return np.sum(WEIGHTS * matern(np.sqrt(np.maximum(squares[:, None] + squares - 2 * x @ x.T, 0))))


@at(0, 1, 0.3, 2, -1, 0.5)
def distances_with_a_zero_diagonal(p):
    x = p.reshape(3, 2)
    r = np.sqrt(((x[:, None] - x[None]) ** 2).sum(-1))
    return np.sum(np.where(r > 0, 1 / r, 0)) + np.sum(WEIGHTS * r)


@at(0, 0, 0)
def spring_in_a_loop(x):
    square = 0.0
    for _ in range(2):
        for k in range(len(x)):
            square += x[k] * x[k]
    length = math.sqrt(square)
    return 1.5 * length * length + math.cos(length)


@at(0, 0)
def mahalanobis(x):
    return np.cos(np.sqrt(x @ (WEIGHTS[:2] @ WEIGHTS[:2].T) @ x)) + x[0]


@at(1, 0)
def nearest_centre(x):
    return np.min(np.linalg.norm(x - np.array([[1.0, 0.0], [3.0, 1.0]]), axis=1)) ** 2


@at(0, 0)
def complex_magnitude(p):
    return np.cosh(abs(p[0] + 1j * p[1]))


@at(0, 0, twin=lambda p: p[0] + 2 * p[1])
def through_polar_coordinates(p):
    r, angle = np.hypot(p[0], p[1]), np.arctan2(p[1], p[0])
    return r * np.cos(angle) + 2 * r * np.sin(angle)


# Zero angle, and other guards.


def cross_matrix(w):
    return np.array([[0, -w[2], w[1]], [w[2], 0, -w[0]], [-w[1], w[0], 0]])


def turned(w):
    return np.sum(WEIGHTS * scipy.linalg.expm(cross_matrix(w)))


@at(0, 0, 0, twin=turned)
def rodrigues_with_if(w):
    angle = np.linalg.norm(w)
    if angle == 0:
        return np.sum(WEIGHTS * np.eye(3))
    k = cross_matrix(w / angle)
    return np.sum(WEIGHTS * (np.eye(3) + np.sin(angle) * k + (1 - np.cos(angle)) * k @ k))


@at(0, 0, 0, twin=turned)
def rodrigues_with_where(w):
    angle, k = np.sqrt(w @ w), cross_matrix(w)
    safe = np.where(angle > 0, angle, 1.0)
    a, b = np.where(angle > 0, np.sin(safe) / safe, 1.0), np.where(angle > 0, (1 - np.cos(safe)) / safe**2, 0.5)
    return np.sum(WEIGHTS * (np.eye(3) + a * k + b * k @ k))


@at(0, 0, 0)
def quaternion(w):
    angle = np.linalg.norm(w)
    return np.cos(angle / 2) + WEIGHTS[0] @ w * np.sinc(angle / (2 * np.pi)) / 2


@at(0, 2, 0)
def squared_angle(v):
    return np.arccos(np.clip(v[1] / np.linalg.norm(v), -1, 1)) ** 2


@at(0, 1.5)
def bernoulli_function(p):
    return p[1] if p[0] == 0 else p[1] * p[0] / (math.exp(p[0]) - 1)


@at(0)
def difference_of_exponentials(p):
    return np.where(p[0] != 0, (np.exp(p[0]) - np.exp(-2 * p[0])) / p[0], 3.0)


@at(0.7, 0.7)
def decay_chain(k):
    if k[0] == k[1]:
        return 2 * k[0] * np.exp(-2 * k[0])
    return k[0] * (np.exp(-2 * k[0]) - np.exp(-2 * k[1])) / (k[1] - k[0])


@at(0, 2)
def box_cox(p):
    return (p[1] ** p[0] - 1) / p[0] if p[0] else np.log(p[1])


@at(0, 1, 0)
def skipping_zeros(w):
    total = 0.0
    for i in range(len(w)):
        if w[i] != 0:
            total += w[i] * np.exp(i * w[1])
    return total


def halving(x, depth):
    if x == 0:
        return 0.0
    return np.sin(x) if depth == 0 or abs(x) > 5 else 2 * halving(x / 2, depth - 1)


@at(0)
def guard_in_a_recursion(p):
    return np.exp(halving(p[0], int(3 + p[0] ** 2)))


@at(0, 0, 0, twin=lambda v: 0.5 * v @ v)
def huber_loss_of_a_vector(v):
    size = np.linalg.norm(v)
    return 0.5 * size * size if size < 1 else size - 0.5


@at(0, 0, twin=lambda v: 1 - v @ v / 6)
def softened_matern(v):
    r = np.sqrt(v @ v + 1e-36)
    return (1 + r + r * r / 3) * np.exp(-r)


@at(0, 1, 0, twin=lambda w: np.log(w @ np.exp(WEIGHTS[0])))
def mixture_of_positive_weights(w):
    return special.logsumexp(WEIGHTS[0][w > 0] + np.log(w[w > 0]))
