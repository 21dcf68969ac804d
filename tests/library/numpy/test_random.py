"""Draws give NumPy's and SciPy's own numbers, types and errors, and leave the generator where they would."""

import copy
import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

import plaingrad as pg

X, V, COUNT = 1.5, np.array([0.2, 0.3, 0.5]), 4
M = np.array([[2.0, 0.3, 0.1], [0.3, 1.0, -0.2], [0.1, -0.2, 0.5]])
KINDS = {"Generator": np.random.default_rng, "RandomState": np.random.RandomState}
each_kind = pytest.mark.parametrize("kind", KINDS)
each_backend = pytest.mark.parametrize("backend", ["cpu", "vm"])

CONTINUOUS = (
    "g.normal(x, v), g.normal(), g.lognormal(v, x, (2, 3)), g.exponential(x), g.uniform(-x, v), g.laplace(x, v), "
    "g.logistic(v, x), g.gumbel(x, x, n), g.rayleigh(v), g.gamma(2.5, v), g.triangular(-x, v, 1.0, (n, 3)), "
    "g.weibull(x, n), g.pareto(v + 3), g.power(x), g.permutation(v), g.choice(v, n), g.choice(m[0], p=[0.5, 0, 0.5]), "
    "g.multivariate_normal(v, m * x + np.diag(v), n), g.multivariate_normal(v, m)"
)
SHAPES = (
    "g.standard_gamma(v), g.gamma(x, v), g.chisquare(x, n), g.beta(v, x), g.f(x, 9), g.standard_t(x), g.dirichlet(v, 2)"
)
OTHERS = (
    "g.random(), g.random(()), g.random((n, 0)), g.standard_normal((n, 20)), g.standard_exponential(2), "
    "g.standard_cauchy(), g.wald(x, v), g.vonmises(x, v), g.noncentral_chisquare(x, v), g.noncentral_f(x, 3, v), "
    "g.poisson(x), g.poisson(100 * v), g.binomial(n, v), g.binomial(1000, 0.7), g.binomial(0, v[0]), g.geometric(v), "
    "g.negative_binomial(n, v), g.hypergeometric(n, 5, 3), g.logseries(v), g.zipf(x + 1), g.multinomial(n, v, 2), "
    "g.permutation(n), g.permutation(m), g.permutation([1, 2, 3]), g.choice(n), g.choice(3, p=v), g.choice([1, 5]), "
    "g.choice(3, (n, 2), p=v), g.choice(9, n, replace=False), g.choice(v, 2, False, v), g.choice(v[:0], 0), "
    "g.choice(n, replace=False), g.normal(np.float32(x), np.array(2)), [g.shuffle(y := m.copy()), y][1]"
)
OWN = {
    "Generator": "g.integers(n), g.integers(-n, 2**40, 5), g.integers([1, 2], n, (3, 2), endpoint=True), "
    "g.integers(1), "
    "g.integers(n, dtype=int), g.integers(9, size=n, dtype=np.uint8), g.integers(2, dtype=bool), "
    "g.integers(0, size=0), "
    "g.random(n, np.float32), g.standard_normal(dtype='float32'), g.choice(m, 2, axis=1), g.choice(m), "
    "g.permutation(m, 1), g.choice(9, n, False, shuffle=False), g.multivariate_normal(v, m, method='cholesky')",
    "RandomState": "g.randint(n), g.randint(-n, 2**40, 5), g.randint([1, 2], n + 1), g.randint(1), g.rand(), "
    "g.randn(), "
    "g.randint(n, dtype=np.int32), g.rand(n, 2), g.randn(3), g.random_sample(2), g.uniform(x, 0), [g.seed(n), "
    "g.rand()][1]",
}
SCIPYS = ", ".join(
    f"stats.{call.replace(')', ', random_state=g)')}"
    for call in "norm.rvs(x, v); norm.rvs(x, 0); norm.rvs(v, x - 1.5); t.rvs(5, x, size=n); cauchy.rvs(v); "
    "laplace.rvs(x, x, 2); logistic.rvs(v); uniform.rvs(x, v); expon.rvs(scale=x); gamma.rvs(2, scale=v); "
    "chi2.rvs(3, x); "
    "lognorm.rvs(v, scale=x); halfnorm.rvs(0, v); halfcauchy.rvs(v); weibull_min.rvs(x); gumbel_r.rvs(v); "
    "invgamma.rvs(x, size=2); beta.rvs(2, 3, v); poisson.rvs(3, 1); binom.rvs(n, 0.3, size=[2, 2]); "
    "bernoulli.rvs(0.5); "
    "nbinom.rvs(n, 0.4); multivariate_normal.rvs(v, m); multivariate_normal.rvs(v, m, n)".split("; ")
)
SCIPYS += ", stats.norm(x, v).rvs((2, 3), g), stats.poisson(3).rvs(random_state=g), stats.expon.rvs(x, random_state=n)"
SCIPYS += ", stats.multivariate_normal(v, m).rvs(2, g)"


@pytest.fixture
def define(tmp_path):
    numbers = itertools.count()

    def make(results):
        source = f"def f(g, x, v, m, n):\n    return {results},\n"
        (path := tmp_path / f"draws{next(numbers)}.py").write_text(source)
        exec(compile(source, path, "exec"), scope := {"np": np, "stats": stats})
        return scope["f"]

    return make


def assert_same_stream(ours, theirs):
    assert_array_equal(copy.deepcopy(ours).standard_normal(3), copy.deepcopy(theirs).standard_normal(3))


def assert_same_results(found, expected, rtol=0):
    for n, (ours, theirs) in enumerate(zip(found, expected, strict=True)):
        assert type(ours) is type(theirs), n
        assert_allclose(ours, theirs, rtol=rtol, strict=True, err_msg=str(n))


@each_kind
@each_backend
def test_draws_are_numpys_to_the_last_bit(define, kind, backend):
    f = define(f"{CONTINUOUS}, {SHAPES}, {OTHERS}, {OWN[kind]}")
    compiled, ours, theirs = pg.jit(f, fallback="error", backend=backend), KINDS[kind](1), KINDS[kind](1)
    for _ in range(20):
        assert_same_results(compiled(ours, X, V, M, COUNT), f(theirs, X, V, M, COUNT))
        assert_same_stream(ours, theirs)


@pytest.mark.parametrize("kind, backend", [("Generator", "cpu"), ("RandomState", "vm")])
def test_rvs_takes_the_draws_that_scipy_does(define, kind, backend):
    f, ours, theirs = define(SCIPYS), KINDS[kind](1), KINDS[kind](1)
    found = pg.jit(f, fallback="error", backend=backend)(ours, X, V, M, COUNT)
    assert_same_results(found, f(theirs, X, V, M, COUNT), 1e-12)
    assert_same_stream(ours, theirs)


@pytest.mark.parametrize("kind, backend", [("Generator", "cpu"), ("RandomState", "vm")])
@pytest.mark.parametrize("results", [CONTINUOUS, SCIPYS.replace("x - 1.5", "x")], ids=["numpy", "scipy"])
def test_derivatives_are_those_on_a_fixed_stream(define, results, kind, backend):
    f, make, point, along = define(results), KINDS[kind], np.array([X, *V]), np.array([0.3, -1.0, 0.5, 0.7])

    def drawn(p):
        return np.concatenate([np.ravel(y) for y in f(make(2), p[0], p[1:], M, COUNT)])

    value, derivative = pg.jit(lambda p: pg.jvp(drawn, (p,), (along,)), fallback="error", backend=backend)(point)
    assert_allclose(value, drawn(point), rtol=1e-11)
    assert_allclose(derivative, (drawn(point + 1e-6 * along) - drawn(point - 1e-6 * along)) / 2e-6, 1e-5, 1e-7)


@pytest.mark.parametrize(
    "method, law, point",
    [
        ("standard_gamma", stats.gamma, [0.4]),
        ("chisquare", stats.chi2, [7.0]),
        ("standard_t", stats.t, [3.0]),
        ("beta", stats.beta, [0.6, 2.5]),
        ("f", stats.f, [4.0, 7.0]),
    ],
)
def test_a_shape_moves_a_draw_as_it_moves_its_quantile(method, law, point):
    def drawn(t):
        return getattr(np.random.default_rng(3), method)(*[a + (n + 1) * t for n, a in enumerate(point)], 12)

    levels, step = law.cdf(drawn(0.0), *point), 1e-4
    before, at, after = (law.ppf(levels, *[a + (n + 1) * t for n, a in enumerate(point)]) for t in (-step, 0, step))
    second = pg.jit(
        lambda t: pg.jvp(lambda t: pg.jvp(drawn, (t,), (1.0,)), (t,), (1.0,)), fallback="error", backend="vm"
    )
    (value, first), (_, curvature) = second(0.0)
    assert_array_equal(value, drawn(0.0))
    assert_allclose(first, (after - before) / (2 * step), rtol=1e-4)
    assert_allclose(curvature, (after - 2 * at + before) / step**2, rtol=1e-3, atol=1e-4)


def test_gradients_in_shapes_are_unbiased():
    def moments(a):
        rng = np.random.default_rng(0)
        return np.mean(np.log(rng.dirichlet(a[:3], 4000)[:, 1])) + np.mean(rng.gamma(a[3], 2.0, 4000))

    a = np.array([1.0, 2.0, 3.0, 0.7])
    exact = [*(special.polygamma(1, 2.0) * np.array([0, 1, 0]) - special.polygamma(1, 6.0)), 2.0]
    assert_allclose(pg.jit(pg.grad(moments), fallback="error")(a), exact, rtol=0.05)


@each_kind
def test_a_covariance_with_a_repeated_eigenvalue_has_a_derivative(kind):
    def draws(rho):
        return KINDS[kind](0).multivariate_normal(np.zeros(2), np.array([[1, rho], [rho, 1]]), 3)

    assert_allclose(pg.jit(pg.jacrev(draws), fallback="error", backend="vm")(0.0), draws(0.0)[:, ::-1] / 2)


def test_a_parameter_with_no_derivative_is_an_error():
    with pytest.raises(pg.DifferentiationError, match="draw from vonmises"):
        pg.grad(lambda kappa: np.random.default_rng(0).vonmises(0.0, kappa))(1.0)


@each_kind
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "call",
    "normal(0, x); lognormal(0, [1, x]); uniform(0, x); gamma(x, 1); beta(1, x); weibull(x); triangular(0, x, 1); "
    "poisson(x); binomial(3, x); geometric(x); logseries(x); standard_t(x); choice(2, p=[x, 1 - x]); "
    "choice(2, p=[x, 0.5]); choice(int(np.clip(np.nan_to_num(x), -1, 9))); "
    "normal(v, 1, int(np.nan_to_num(x) > 0) + 2); "
    "choice(1, 1 + int(x > 0), False)".split("; "),
)
def test_bad_parameters_raise_as_in_numpy_and_draw_nothing(define, kind, call):
    f = define(f"g.random(), g.{call}")
    compiled = pg.jit(f, fallback="error", backend="vm" if kind == "RandomState" else "cpu")
    for x in [0.5, 0.0, -0.0, -1.0, 1.0, 2.0, np.nan, 1e300]:
        ours, theirs = KINDS[kind](1), KINDS[kind](1)
        try:
            expected = f(theirs, x, V, M, COUNT)
        except (ValueError, OverflowError) as error:
            with pytest.raises(type(error)):
                compiled(ours, x, V, M, COUNT)
        else:
            assert_same_results(compiled(ours, x, V, M, COUNT), expected)
        assert_same_stream(ours, theirs)


@pytest.mark.parametrize("bits", [np.random.PCG64, np.random.MT19937, np.random.Philox, np.random.SFC64])
def test_normals_are_numpys_in_the_wedges_and_the_tail_too(bits):
    normals = pg.jit(lambda rng: (rng.standard_normal(500_000), rng.random()), fallback="error")
    for found, expected in zip(*(f(np.random.Generator(bits(9))) for f in (normals, normals.__wrapped__))):
        assert_array_equal(found, expected)
