"""SciPy's functions on inputs at their edges, against the installed SciPy."""

import math

import numpy as np
import pytest
import scipy.fft
import scipy.linalg
from numpy.testing import assert_allclose, assert_array_equal
from scipy import integrate, ndimage, signal, special, stats

import plaingrad as pg

pytestmark = pytest.mark.filterwarnings("ignore")


def same(function, *args, rtol=1e-9):
    """Compiled code must give what Python gives."""
    expected, found = function(*args), pg.jit(function, fallback="error")(*args)
    assert np.shape(found) == np.shape(expected)
    assert np.asarray(found).dtype == np.asarray(expected).dtype
    if np.asarray(expected).dtype.kind in "fc":
        assert_allclose(found, expected, rtol=rtol)
    else:
        assert_array_equal(found, expected)


def with_item(x, index, value=np.nan):
    x[index] = value
    return x


def test_convolve_gives_the_same_answer_after_a_call_with_another_kernel_size():

    def smooth(x, kernel):
        return signal.convolve(x, kernel, "same")

    compiled, x = pg.jit(smooth), with_item(np.ones(300), 2)
    first = compiled(x, np.ones(3))
    compiled(x, np.ones(5))
    assert_allclose(compiled(x, np.ones(3)), first)


def test_convolve_is_direct_where_scipy_is():
    tail = 10.0 ** np.linspace(-40, 0, 60)
    assert signal.choose_conv_method(tail, tail) == "direct"
    same(lambda a, b: signal.convolve(a, b), tail, tail)


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_moving_average_recovers_after_a_missing_sample(value):
    same(lambda b, x: signal.lfilter(b, 1.0, x), np.ones(3) / 3, with_item(np.arange(10.0), 2, value))


@pytest.mark.parametrize("a", [np.array([[-1e17, 1e17], [0, -1.0]]), np.diag([-1e20, 1.0]), np.array([[-np.inf]])])
def test_expm_of_a_stiff_triangular_matrix(a):
    same(lambda a: scipy.linalg.expm(a), a)


@pytest.mark.parametrize("x", [np.array([0.0, -40]), np.float32([0, -20])])
def test_logsumexp_keeps_a_small_second_term(x):
    same(lambda x: special.logsumexp(x), x, rtol=1e-5)


def test_scipy_fft2_with_axes_none_takes_all_axes():
    same(lambda x: scipy.fft.fft2(x, axes=None), np.random.default_rng(0).normal(size=(2, 2, 3)))


def test_perm_is_exact_where_a_float_holds_it():
    same(lambda n, k: special.perm(n, k), np.array([18.0, 30]), np.array([18.0, 10]), rtol=0)
    assert special.perm(18, 18) == math.factorial(18)


@pytest.mark.parametrize("n", [1e9, 1e12])
def test_the_binomial_mass_at_many_trials(n):
    same(lambda k, n: stats.binom.pmf(k, n, 0.5), n / 2, n)


def test_fftconvolve_broadcasts_an_axis_of_size_one_in_valid_mode():
    rng = np.random.default_rng(0)
    same(lambda a, b: signal.fftconvolve(a, b, "valid"), rng.normal(size=(1, 10)), rng.normal(size=(3, 4)))


def with_nan(*shape):
    x = np.random.default_rng(shape).normal(size=shape)
    return with_item(x, tuple(n // 3 for n in shape)) if x.size else x


@pytest.mark.parametrize("mode", ["full", "same", "valid"])
@pytest.mark.parametrize(
    ("function", "shapes"),
    [
        (signal.convolve, [((300,), (3,)), ((9000,), (4000,)), ((7,), (60,)), ((300,), (70,)), ((1,), (1,))]),
        (signal.correlate, [((6, 5), (3, 2)), ((90, 80), (20, 30)), ((2, 3), (5, 7))]),
        (
            signal.fftconvolve,
            [((4, 9), (3, 4)), ((5, 8), (2, 3)), ((6, 9), (1, 4)), ((1, 9), (3, 4)), ((0, 3), (2, 2))],
        ),
        (signal.oaconvolve, [((900,), (5,)), ((8,), (700,))]),
    ],
)
def test_a_nan_spreads_as_in_scipy_whatever_the_sizes_were_before(function, shapes, mode):
    compiled = pg.jit(lambda a, b: function(a, b, mode), backend="vm")
    for first, second in shapes:
        for a, b in (with_nan(*first), np.ones(second)), (np.ones(first), with_nan(*second)):
            assert_allclose(compiled(a, b), function(a, b, mode), atol=1e-12, strict=True)


def test_a_filter_without_feedback_recovers_if_its_length_is_a_runtime_value():
    compiled, x = pg.jit(lambda a, x: signal.lfilter([1, 2.0], a, x), fallback="error"), with_nan(9)
    for a in np.ones(2), np.ones(3), np.ones(1):
        assert_allclose(compiled(a, x), signal.lfilter([1, 2.0], a, x))


def test_expm_of_a_stack_of_stiff_matrices_and_its_derivative():
    chain = np.array([[-1e12, 0, 0], [1e12, -1, 0], [0, 1, -1e-3]])
    same(lambda a: scipy.linalg.expm(a), np.array([chain, chain.T, np.diag([800, -np.inf, 0]), np.ones((3, 3))]))
    assert_allclose(pg.grad(lambda a: scipy.linalg.expm(a)[1, 1])(chain)[1, 1], math.exp(-1))


def test_binomial_coefficients_of_a_few_factors_are_exact():
    same(lambda n, k: special.comb(n, k), np.array([1e3, 1e5, 55, 9e4]), np.array([6.0, 3, 45, 89997]), rtol=0)


EDGES = {
    "nbinom.pmf": (lambda n: stats.nbinom.pmf(n + 1e5, n, 0.5), 1e12),
    "beta.pdf": (lambda a: stats.beta.pdf(0.25, a, 3 * a), 1e11),
    "certain": (lambda p: stats.binom.pmf(np.array([0, 7, 7]), 7, p) == 1, np.array([0.0, 0, 1])),
    "kv": (lambda x: special.kv(1000, x), np.array([600.0, 800])),
    "binom": (lambda n: special.binom(n, 3), np.array([1e-12, -1e-20, 1 + 2**-40])),
    "beta": (lambda a: special.beta(a[:, None], a), np.array([0, -1, -2, 1, 2, np.nan, -np.inf])),
    "betaln": (lambda a: special.betaln(a[:, None], a), np.array([0, -1, -3, 2, np.nan, -np.inf])),
    "gammasgn": (lambda x: special.gammasgn(x), np.array([-(2**31) - 0.5, -(2**32) - 1.5, -1e13 - 0.25])),
    "laplace": (lambda x: stats.laplace.logpdf(x), np.array([700, 745, 1e4])),
    "weights": (lambda a: special.logsumexp(a, b=0.5), np.float32([1, 2])),
    "softmax": (lambda n: special.softmax(n), np.array([2**62, 2**62 + 1])),
    "norm": (lambda x: [scipy.linalg.norm(x * 1e200), scipy.linalg.norm(x * 1e-200j)], np.array([3.0, 4])),
    "uniform_filter": (lambda x: ndimage.uniform_filter(x, (1, 3)), with_nan(4, 9)),
    "gaussian_filter": (lambda x: ndimage.gaussian_filter(x, (0, 1), radius=2), with_nan(4, 9)),
    "negligible": (lambda x: ndimage.correlate(x, [1e-17, 1, 0]), with_nan(9)),
    "correlate2d": (lambda x: signal.correlate2d(x[:1], x * 1j, "valid"), np.eye(2) + 1j),
    "zscore": (lambda x: stats.zscore(x, ddof=4), np.arange(3.0)),
    "simpson": (lambda dx: integrate.simpson([1.0, 2, 5], dx=dx), 1e-200),
    "trapezoid": (lambda y: integrate.trapezoid(y, np.arange(3.0)), np.float32([1, 2, 4])),
    "wrapping": (lambda y: integrate.cumulative_trapezoid(y), np.uint8([200, 100, 3])),
}


@pytest.mark.parametrize("name", EDGES)
def test_an_edge_has_the_result_of_scipy(name):
    same(*EDGES[name], rtol=1e-7 if name == "weights" else 1e-9)


def test_a_negative_variance_is_refused():
    with pytest.raises(ValueError, match="positive semidefinite"):
        pg.jit(lambda s: stats.multivariate_normal.logpdf(0.0, cov=s))(-1e-308)
