"""The derivatives of special functions and distributions: saturated, in far tails, and at the ends of their ranges."""

import re

import mpmath as mp
import numpy as np
import pytest
import scipy.stats
from numpy.testing import assert_allclose
from scipy import special, stats
from support.agreement import agree, differences, exact, native
from support.special_derivatives import checks
from support.special_derivatives.cases import METHODS, SPECIAL

import plaingrad as pg

pytestmark = pytest.mark.filterwarnings("ignore")

CASES = SPECIAL | METHODS
# The suite leaves out most of these, which are slow to compile or restate others.
# `python -m support.special_derivatives` takes every case, at more points.
LEFT_OUT = r".*inc.*|(ch|st)dtr.*|.*\.(sf|logcdf)|(t|gamma|chi2|invgamma|beta|nbinom)\.(?!.*p[dm]f).*"
SAMPLED = [name for name in CASES if not re.fullmatch(LEFT_OUT, name)]


@pytest.fixture(autouse=True)
def fifty_digits():
    with mp.workdps(50):
        yield


@pytest.mark.parametrize("name", [*SAMPLED, "gamma.cdf", "stdtr"])
def test_two_derivatives_in_every_mode_are_those_of_mpmath(name, monkeypatch):
    monkeypatch.delenv("PLAINGRAD_VERIFY")
    points = checks.sample(CASES[name], np.float64, 4, seed=0)
    backend = "vm" if name in SAMPLED else "cpu"  # The others sum long series at each point near an end.
    assert list(checks.faults(name, CASES[name], points, np.float64, backend)) == []


def test_incomplete_gamma_derivative_in_shape():
    def f(a, x):
        return np.log(special.gammaincc(a, x))

    derivative = native(pg.grad(f))
    cases = [(3.0, 40.0), (0.01, 1e-3), (150.0, 170.0), (2.5, 600.0), (1e4, 1.01e4), (40.0, 25.0)]
    want = [exact(lambda s: mp.log(mp.gammainc(s, x, mp.inf, regularized=True)), a) for a, x in cases]
    agree([derivative(a, x) for a, x in cases], want, 1e-8, 0)


def test_incomplete_beta_derivative_in_shapes():
    def f(a, b, x):
        return special.betainc(a, b, x)

    derivative = native(pg.grad(f, argnums=(0, 1)))
    for a, b, x in [(1.5, 4.0, 0.3), (0.02, 0.05, 0.999), (300.0, 500.0, 0.37), (60.0, 0.5, 0.1), (2.0, 2.0, 1e-30)]:
        in_a = exact(lambda s: mp.betainc(s, b, 0, x, regularized=True), a)
        in_b = exact(lambda s: mp.betainc(a, s, 0, x, regularized=True), b)
        agree(derivative(a, b, x), [in_a, in_b], 1e-8, 0)
    agree([derivative(2.0, 3.0, 0.0), derivative(2.0, 3.0, 1.0)], np.zeros((2, 2)))


def test_normal_logcdf_derivatives_in_far_tail():
    def f(x):
        return stats.norm.logcdf(x)

    first, second = native(pg.grad(f)), native(pg.grad(pg.grad(f)))
    points = [-15.0, -40.0, -1e3, -1e5, -1e8]
    agree([first(x) for x in points], [exact(lambda t: mp.log(mp.ncdf(t)), x) for x in points], 1e-9, 0)
    agree([second(x) for x in points], [exact(lambda t: mp.log(mp.ncdf(t)), x, 2) for x in points], 1e-6, 0)


def test_log_softmax_derivative_of_dominant_class():
    def f(z):
        return special.log_softmax(z)[0]

    small = float(1 / (1 + mp.exp(40)))
    agree(native(pg.grad(f))(np.array([40.0, 0.0])), [small, -small], 1e-9, 0)


def test_negative_binomial_score_near_poisson_limit():
    def f(n, p):
        return stats.nbinom.logpmf(9, n, p)

    derivative = native(pg.grad(f))
    cases = [(n, n / (n + 4)) for n in (7.0, 1e4, 1e8, 1e11)]
    want = [float(mp.digamma(n + 9) - mp.digamma(n) + mp.log(p)) for n, p in cases]
    agree([derivative(n, p) for n, p in cases], want, 1e-3, 0)


def test_student_t_score_near_normal_limit():
    def f(df):
        return stats.t.logpdf(0.5, df)

    def true(df):
        return mp.loggamma((df + 1) / 2) - mp.loggamma(df / 2) - mp.log(df) / 2 - (df + 1) / 2 * mp.log1p(0.25 / df)

    derivative = native(pg.grad(f))
    agree([derivative(df) for df in (5.0, 1e4, 1e8)], [exact(true, df) for df in (5.0, 1e4, 1e8)], 1e-3, 0)


def test_betaln_derivative_with_one_huge_shape():
    def f(a):
        return special.betaln(a, 0.5)

    derivative = native(pg.grad(f))
    agree(
        [derivative(a) for a in (1e4, 1e9, 1e15)],
        [float(mp.digamma(a) - mp.digamma(mp.mpf(a) + 0.5)) for a in (1e4, 1e9, 1e15)],
        1e-3,
        0,
    )


def test_bessel_derivatives_in_argument_at_zero():
    def f(x):
        return np.array(
            [special.i1(x), special.j1(x), special.iv(1, x), special.jv(1, x), special.jv(2, x), special.i1e(x)]
        )

    agree(native(pg.jacfwd(f))(0.0), [0.5, 0.5, 0.5, 0.5, 0.0, 0.5])


def test_xlogy_derivative_at_zero_factor():
    def f(x, y):
        return special.xlogy(x, y) + special.xlog1py(x, y)

    agree(native(pg.grad(f, argnums=(0, 1)))(0.0, 3.0), [np.log(12.0), 0.0])


def test_count_log_likelihoods_at_edge_of_parameter_range():
    def f(p):
        return stats.poisson.logpmf(0, p[0]) + stats.binom.logpmf(0, 5, p[1]) + stats.binom.logpmf(5, 5, p[2])

    agree(native(pg.grad(f))(np.array([0.0, 0.0, 1.0])), [-1.0, -5.0, 5.0])


def test_count_probabilities_at_edge_of_parameter_range():
    """The probability of one event is rate * exp(-rate), or 5 p (1 - p)^4, or p, each smooth at zero."""

    def f(p):
        return stats.poisson.pmf(1, p[0]) + stats.binom.pmf(1, 5, p[1]) + stats.bernoulli.pmf(1, p[2])

    agree(native(pg.grad(f))(np.zeros(3)), [1.0, 5.0, 1.0])


def test_log_space_recursion_with_unreachable_states():
    def f(emission):
        with np.errstate(divide="ignore"):
            moves = np.log(0.6 * np.eye(4) + 0.4 * np.eye(4, k=1))
        score = np.array([0.0, -np.inf, -np.inf, -np.inf])
        for row in emission:
            score = special.logsumexp(score[:, None] + moves, axis=0) + row
        return score[-1]

    emission = np.sin(np.arange(20.0)).reshape(5, 4)
    agree(native(pg.grad(f))(emission), differences(f, emission))
    agree(native(pg.jacfwd(f))(emission), differences(f, emission))


def test_censored_weibull_likelihood_far_in_tail():
    def f(p, t):
        return stats.weibull_min.logsf(t, p[0], scale=p[1])

    for t in (0.0, 3.0, 400.0):
        p = np.array([2.5, 1.5])
        agree(native(pg.grad(f))(p, t), differences(lambda q: -((t / q[1]) ** q[0]), p))


@pytest.mark.parametrize(
    ("density", "at", "derivative"),
    [
        pytest.param(lambda p: scipy.stats.bernoulli.pmf(1, p), 0.0, 1, id="bernoulli"),
        pytest.param(lambda p: scipy.stats.binom.pmf(4, 5, p), 1.0, -5, id="binom"),
        pytest.param(lambda m: scipy.stats.poisson.pmf(1, m), 0.0, 1, id="poisson"),
        pytest.param(lambda x: scipy.stats.beta.pdf(x, 2.0, 2.0), 0.0, 6, id="beta"),
    ],
)
def test_derivative_of_a_density_at_the_end_of_its_range(density, at, derivative):
    assert_allclose(pg.grad(density)(at), derivative)


def both_orders(f, x):
    """The gradients and the Hessians of every mode."""

    def everything(x):
        modes = pg.jacfwd, pg.jacrev
        return [mode(f)(x) for mode in modes], [outer(inner(f))(x) for outer in modes for inner in modes]

    return pg.jit(everything, fallback="error", backend="vm")(np.asarray(x, float))


@pytest.mark.parametrize(
    ("function", "precise"),
    [
        (lambda z: special.logsumexp(z), lambda a, b: mp.log(mp.exp(a) + mp.exp(b))),
        (lambda z: special.logsumexp(z, b=[3, 2]), lambda a, b: mp.log(3 * mp.exp(a) + 2 * mp.exp(b))),
        (lambda z: special.softmax(z)[0], lambda a, b: mp.sigmoid(a - b)),
        (lambda z: special.log_softmax(z)[0], lambda a, b: mp.log(mp.sigmoid(a - b))),
    ],
)
@pytest.mark.parametrize("point", [(40, 0), (1, 1)])
def test_shares_that_dominate_or_tie(function, precise, point):
    first, second = both_orders(function, point)
    assert_allclose(first, [[float(mp.diff(precise, point, n)) for n in ((1, 0), (0, 1))]] * 2, 1e-13)
    hessian = [[float(mp.diff(precise, point, (2 - i - j, i + j))) for j in (0, 1)] for i in (0, 1)]
    assert_allclose(second, [hessian] * 4, 1e-13, 1e-50)


@pytest.mark.parametrize(
    "f",
    [
        lambda p: stats.norm.cdf(np.array([-np.inf, np.inf]), *p) + stats.norm.pdf(np.inf, *p),
        lambda p: stats.logistic.sf(-np.inf, *p) + stats.gumbel_r.cdf(-np.inf, *p) + stats.norm.logcdf(np.inf, *p),
        lambda p: stats.weibull_min.cdf(np.array([0, np.inf]), p[0], scale=p[1]),
        lambda p: stats.lognorm.cdf(np.array([0, np.inf]), p[0], scale=p[1]),
        lambda p: stats.gamma.cdf(np.array([0, np.inf]), p[0], scale=p[1]),
        lambda p: special.erf(p - np.inf) + special.expit(p - np.inf) + special.i0e(p + np.inf),
    ],
)
def test_a_function_is_flat_at_the_open_ends_of_bins(f):
    for found in both_orders(lambda p: f(p).sum(), [0.5, 2.0]):
        assert_allclose(found, 0, atol=1e-40)


def test_the_dirichlet_density_on_a_face_of_the_simplex():
    first, second = both_orders(lambda x: stats.dirichlet.pdf(np.array([x[0], 0.5, 0.5 - x[0]]), [2, 1, 2]), [0])
    assert_allclose(np.ravel(first), 12)
    assert_allclose(np.ravel(second), -48)


def test_an_empty_bin_leaves_the_other_derivatives_of_the_entropy():
    assert_allclose(pg.grad(lambda p: stats.entropy(p))(np.array([0.0, 1, 1])), [np.inf, 0, 0], atol=1e-15)


def test_a_bad_parameter_has_a_derivative_of_nan_unless_it_is_masked():
    scales = np.array([-1.0, 1.0])
    assert_allclose(pg.grad(lambda s: stats.norm.logpdf(0, 0, s).sum())(scales), [np.nan, -1])
    assert_allclose(pg.grad(lambda s: np.where(s > 0, stats.norm.logpdf(0, 0, s), 0).sum())(scales), [0, -1])
