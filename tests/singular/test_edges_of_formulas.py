"""Derivatives at repeated eigenvalues, zero lengths and the ends of ranges."""

import mpmath as mp
import numpy as np
import pytest
import scipy.linalg
from scipy import special
from support.agreement import agree, differences, exact, native

import plaingrad as pg


@pytest.fixture(autouse=True)
def many_digits():
    with mp.workdps(50):
        yield


def curvatures(f, x, h=1e-3):
    return differences(lambda y: differences(f, y, h), x, h)


WEIGHTS = np.array([[0.3, -1.1, 0.7], [0.9, 0.4, -0.2], [-0.6, 1.3, 0.8]])

TURN = scipy.linalg.expm(np.array([[0.0, 0.3, -0.5], [-0.3, 0.0, 0.8], [0.5, -0.8, 0.0]]))


def weighted_logarithm(a):
    values, vectors = np.linalg.eigh((a + a.T) / 2)
    return np.sum(WEIGHTS * ((vectors * np.log(values)) @ vectors.T))


def test_matrix_logarithm_by_eigh_at_repeated_eigenvalue():
    a = np.diag([2.0, 2.0, 5.0])
    agree(native(pg.grad(weighted_logarithm))(a), differences(weighted_logarithm, a))


def test_matrix_logarithm_by_eigh_at_identity():
    agree(native(pg.grad(weighted_logarithm))(np.eye(3)), differences(weighted_logarithm, np.eye(3)))


def test_matrix_logarithm_by_eigh_at_distinct_eigenvalues():
    a = TURN @ np.diag([2.0, 3.0, 5.0]) @ TURN.T
    agree(native(pg.grad(weighted_logarithm))(a), differences(weighted_logarithm, a))


def test_matrix_logarithm_by_eigh_at_identity_in_forward_mode():
    agree(native(pg.jacfwd(weighted_logarithm))(np.eye(3)), (WEIGHTS + WEIGHTS.T) / 2)


def test_sqrtm_at_identity():
    def f(a):
        return np.sum(WEIGHTS * scipy.linalg.sqrtm(a).real)

    agree(native(pg.grad(f))(np.eye(3)), WEIGHTS / 2)


def stretch_energy(c):
    return np.sum(np.linalg.eigvalsh((c + c.T) / 2) ** 1.3)


def test_stiffness_from_principal_stretches_at_rest():
    agree(native(pg.hessian(stretch_energy))(np.eye(3)), curvatures(stretch_energy, np.eye(3)), atol=1e-6)


def test_stress_from_principal_stretches_at_rest():
    agree(native(pg.grad(stretch_energy))(np.eye(3)), 1.3 * np.eye(3))


def test_gradient_of_rebuilt_svd_at_equal_singular_values():
    def f(a):
        u, s, vh = np.linalg.svd(a)
        return np.sum(WEIGHTS * ((u * s) @ vh))

    agree(native(pg.grad(f))(np.diag([4.0, 4.0, 1.0])), WEIGHTS)


def nearest_rotation(a):
    u, _, vh = np.linalg.svd(a)
    return np.sum(WEIGHTS * (u @ vh))


def test_polar_rotation_at_identity():
    agree(native(pg.grad(nearest_rotation))(np.eye(3)), (WEIGHTS - WEIGHTS.T) / 2)


def test_polar_rotation_near_a_rotation():
    a = TURN @ (np.eye(3) + 1e-14 * WEIGHTS)
    agree(native(pg.grad(nearest_rotation))(a), differences(nearest_rotation, a))


def test_hessian_of_determinant_at_low_rank():
    def f(a):
        return np.linalg.det(a)

    for a in (np.outer([1.0, 2, -1], [2.0, 1, 3]), np.diag([1.0, 2, 3, 0, 0]), np.arange(16.0).reshape(4, 4) / 8):
        agree(native(pg.hessian(f))(a), curvatures(f, a, 0.1), atol=1e-8)


def test_gradient_of_expm_at_multiples_of_identity():
    def f(a):
        return np.sum(WEIGHTS * scipy.linalg.expm(a))

    for a in (np.zeros((3, 3)), 1.5 * np.eye(3), np.eye(3, k=1), -30 * np.eye(3) + 9 * np.eye(3, k=1)):
        want = scipy.linalg.expm_frechet(a.T, WEIGHTS, compute_expm=False)
        agree(native(pg.grad(f))(a), want, rtol=1e-9, atol=1e-12 * abs(want).max())


def matern(x, y):
    r = np.sqrt(5.0) * np.linalg.norm(x - y)
    return (1 + r + r * r / 3) * np.exp(-r)


def test_matern_kernel_curvature_at_zero_distance():
    x = np.array([0.4, -1.0])
    agree(native(pg.hessian(matern))(x, x.copy()), -5 / 3 * np.eye(2))


def test_matern_kernel_derivative_at_zero_distance():
    x = np.array([0.4, -1.0])
    agree(native(pg.grad(matern))(x, x.copy()), np.zeros(2))


def test_spring_energy_curvature_at_zero_length():
    def f(x):
        length = np.linalg.norm(x)
        return 0.5 * 4.0 * length * length

    agree(native(pg.hessian(f))(np.zeros(2)), 4 * np.eye(2))


def test_angle_loss_gradient_at_its_minimum():
    def f(v, target):
        return np.arccos(v @ target / np.linalg.norm(v)) ** 2

    target = np.array([0.0, 1.0, 0.0])
    agree(native(pg.grad(f))(target.copy(), target), np.zeros(3))


def test_angle_loss_curvature_at_its_minimum():
    def f(v, target):
        return np.arccos(v @ target / np.linalg.norm(v)) ** 2

    target = np.array([0.0, 1.0, 0.0])
    agree(native(pg.hessian(f))(target.copy(), target), np.diag([2.0, 0.0, 2.0]))


def test_std_gradient_of_constant_data():
    def f(x):
        return np.std(x) + np.sum(x)

    agree(native(pg.grad(f))(np.full(4, 2.0)), np.ones(4))


def test_sinc_derivatives_near_zero():
    def f(x):
        return np.sinc(x)

    first, second = native(pg.grad(f)), native(pg.grad(pg.grad(f)))
    for x in (1e-12, 1e-7, 1e-4, 0.02, 0.3):
        agree(first(x), exact(mp.sincpi, x), 1e-11, 0)
        agree(second(x), exact(mp.sincpi, x, 2), 1e-11, 0)


def test_sigmoid_family_derivatives_in_saturation():
    def f(x):
        return np.array([special.expit(x), np.tanh(x / 2) / 2, special.log_expit(x)])

    small = float(mp.exp(40) / (1 + mp.exp(40)) ** 2)
    agree(native(pg.jacfwd(f))(40.0), [small] * 3, 1e-9, 0)


def test_running_logaddexp_derivative_with_wide_spread():
    def f(x):
        return np.logaddexp.accumulate(x)

    x = np.array([-900.0, 800.0, 799.0, -5.0])
    for transform in (pg.jacfwd, pg.jacrev):
        agree(native(transform(f))(x), differences(f, x, 1e-2))


def test_arcsinh_derivative_at_huge_argument():
    def f(x):
        return np.arcsinh(x) + np.arccosh(x)

    agree(native(pg.grad(f))(np.float32(3e25)), 2 / 3e25, 1e-5, 0)
    agree(native(pg.grad(f))(3e200), 2 / 3e200, 1e-12, 0)


def test_complex_inverse_functions_in_every_quadrant():
    def f(z):
        return np.array([np.arccosh(z), np.arcsinh(z), np.arccos(z), np.arcsin(z), np.arctanh(z), np.arctan(z)])

    derivative = native(pg.jacfwd(f, holomorphic=True))
    for z in (-0.7 - 0.2j, -1.8 + 0.4j, 0.3 - 1.9j, 2.2 + 0.1j):
        agree(derivative(z), differences(lambda t: f(z + t), 0.0))


def test_complex_inverse_functions_along_their_cuts():
    def f(x):
        z = x + 0j
        return np.array([np.arccosh(z), np.arccos(z), np.arcsin(z), np.arctanh(z), np.sqrt(z), np.log(z)])

    derivative = native(pg.jacfwd(f))
    for x in (-2.5, -0.5, 0.5, 2.5):
        agree(derivative(x), differences(f, x))


def test_cumprod_second_derivatives_with_zeros():
    def f(x):
        return np.sum(np.cumprod(x) * np.arange(1.0, 6.0)) + np.prod(x)

    for x in (np.array([2.0, 0.0, 3.0, 0.5, -1.0]), np.array([2.0, 0.0, 3.0, 0.0, -1.0])):
        want = curvatures(f, x, 0.1)
        agree(native(pg.hessian(f))(x), want)
        agree(native(pg.jacfwd(pg.jacfwd(f)))(x), want)
        agree(native(pg.jacrev(pg.jacrev(f)))(x), want)


def test_gradient_through_real_fft_of_odd_and_padded_length():
    def f(x):
        spectrum = np.fft.rfft(x, 9) * np.array([1 + 1j, 0.5j, 0, 2, -1 + 1j])
        return (
            np.sum(np.fft.irfft(spectrum, 7) ** 3)
            + np.sum(np.fft.irfft(spectrum) ** 2)
            + np.sum(abs(np.fft.fft(x)[:2]) ** 2)
        )

    x = np.cos(np.arange(5.0))
    agree(native(pg.grad(f))(x), differences(f, x))


def test_gradient_through_nested_runtime_loops_that_overwrite():
    def f(angles, counts):
        scale, pose, k = np.exp(angles[0]), np.array([1.0, 0.0]), 0
        for count in counts:
            for _ in range(count):
                c, s = np.cos(angles[k]), np.sin(angles[k])
                pose[0], pose[1] = c * pose[0] - s * pose[1], s * pose[0] + c * pose[1]
                k += 1
            pose *= 1 + pose[1] ** 2
        return scale * np.tanh(pose[0] / 4)

    angles, counts = np.linspace(0.1, 0.6, 6), np.array([2, 0, 3, 1])
    agree(native(pg.grad(f))(angles, counts), differences(lambda a: f(a, counts), angles))


def test_interp_derivatives_at_end_knots_and_repeated_knots():
    def f(values, x, knots):
        return np.interp(x, knots, values)

    values, x, knots = np.array([1.0, 2.0, 5.0, 3.0]), np.array([0.0, 0.5, 1.0, 2.0]), np.array([0.0, 1.0, 1.0, 2.0])
    agree(native(pg.jacrev(f))(values, x, knots), differences(lambda v: f(v, x, knots), values))


def test_median_gradient_with_ties_sums_to_one():
    def f(x):
        return np.nanmedian(x)

    x = np.array([4.0, np.nan, 1.0, 4.0, 1.0, 1.0, 4.0])
    gradient = native(pg.grad(f))(x)
    agree([gradient[x == 1].sum(), gradient[x == 4].sum(), gradient[1]], [0.5, 0.5, 0.0])


@pytest.mark.parametrize("scale", [1e-5, 1e-7, 1e-9])
def test_a_guarded_zero_beside_a_small_parameter(scale):
    def extreme_value_loss(p, y):
        z = y / p[1]
        if p[0] == 0:
            return np.sum(np.log(p[1]) + z + np.exp(-z))
        t = 1 + p[0] * z
        return np.sum(np.log(p[1]) + (1 + 1 / p[0]) * np.log(t) + t ** (-1 / p[0]))

    z = np.array([0.3, -0.5, 2.0])
    first = np.sum(z - z**2 / 2 + np.exp(-z) * z**2 / 2)
    second = np.sum(2 * z**3 / 3 - z**2 + np.exp(-z) * (z**4 / 4 - 2 * z**3 / 3))
    args = np.array([0, scale]), z * scale
    found = pg.grad(extreme_value_loss)(*args)[0], pg.hessian(extreme_value_loss)(*args)[0, 0]
    agree(found, [first, second], 1e-5)


@pytest.mark.parametrize("shape", [(3, 3), (4, 2), (2, 4)])
def test_complex_singular_vectors_keep_lapacks_phases(shape):
    a, b = np.random.default_rng(0).normal(size=(2, *shape, 2)) @ [1, 1j]

    def f(t):
        u, _, vh = np.linalg.svd(a + t * b)
        return (u[1, 1] + vh[1, 1] * u[0, 0]).imag

    np.testing.assert_allclose(pg.jit(pg.grad(f), backend="vm")(0.2), (f(0.2 + 1e-6) - f(0.2 - 1e-6)) / 2e-6, rtol=1e-6)


def least_eigenvalue(p):
    a = np.array([[1, 0.5], [0.5 + p, 3]])
    return np.linalg.eigvalsh(a)[0] if scipy.linalg.issymmetric(a) else np.linalg.eigvals(a).real.min()


def first_unknown(p):
    a, b = np.array([[1, 0.5], [p, 3]]), np.ones(2)
    return (np.linalg.solve(a, b) if scipy.linalg.bandwidth(a)[0] else scipy.linalg.solve_triangular(a, b))[0]


SPECIAL_CASES = {
    "issymmetric": least_eigenvalue,
    "bandwidth": first_unknown,
    "polydiv": lambda p: np.polyval(np.polydiv(np.array([1 + p, 2, 1, 3]), [1.0, 0, 1])[1], 1.5),
    "real_if_close": lambda p: abs(np.real_if_close(1 + 1j * p) + 1j),
}


@pytest.mark.parametrize("f", SPECIAL_CASES.values(), ids=SPECIAL_CASES)
def test_a_librarys_special_case_has_the_derivative_of_the_general_one(f):
    np.testing.assert_allclose(pg.jit(pg.grad(f), backend="vm")(0.0), (f(1e-4) - f(-1e-4)) / 2e-4, rtol=1e-6)
