"""A call on constants is made once only if it is declared pure. Clocks, draws and new objects come on every call."""

import datetime
import importlib
import inspect
import random
import re
import time
import warnings
from unittest import mock

import numpy as np
import pytest
import scipy.integrate
import scipy.optimize
import scipy.sparse
import scipy.stats
from corpus.notebook_cells import run_cell
from numpy.testing import assert_allclose
from support.behaviour import assert_alike, observe

import plaingrad as pg
from plaingrad.frontend.reflection import pure_names, purity

pytestmark = pytest.mark.filterwarnings("ignore")

HEAD = """
import cmath, collections, contextlib, copy, dataclasses, datetime, decimal, enum, functools, io, math, operator, os
import pathlib, random, string, sys, time, typing, uuid, warnings
import numpy as np, scipy.cluster.vq, scipy.constants, scipy.sparse.linalg
from datetime import datetime as Clock
from decimal import Decimal
from fractions import Fraction
from scipy import fft, integrate, interpolate, linalg, ndimage, optimize, signal, sparse, spatial, special, stats
@dataclasses.dataclass
class Point:
    x: float = 0.0
class Mode(enum.Enum):
    A, B = 1, 2
"""
GRID = "t = np.linspace(0, 1, 5); M = np.array([[2.0, 1, 0], [1, 3, 1], [0, 1, 4]])"


def function_of(body, head=""):
    """A new `f(x)`, whose last statement is its result."""
    *lines, last = body.split("; ")
    text = "\n    ".join([f"{HEAD}{head}\ndef f(x):", *GRID.split("; "), *lines, f"return {last}"])
    return run_cell(text + "\n", f"<cell {hash(text)}>")["f"]


def compiled(function, fallback="allow"):
    return pg.jit(function, fallback=fallback, backend="vm")


PURE = """
np.polynomial.legendre.leggauss(4); np.polynomial.hermite_e.hermegauss(3); special.roots_jacobi(3, 1, 2)
special.p_roots(3); integrate.newton_cotes(3); np.polynomial.chebyshev.chebpts1(4); np.polynomial.polynomial.polyx + 1
np.polynomial.Polynomial.fit(t, t**2, 2).convert().coef; (np.polynomial.Chebyshev([1, 2]) ** 2).deriv()(t)
np.poly1d([1, 2]).integ()(3.0); special.legendre(3)(t); special.hermite(3).weights; special.legendre_p(2, 0.5)
signal.get_window("hann", 8); signal.windows.dpss(8, 2); signal.butter(3, 0.2, output="sos"); signal.firwin(5, 0.2)
signal.lti([1], [1, 1]).to_discrete(0.1).num; signal.savgol_coeffs(5, 2); np.kaiser(5, 2.0)
special.jn_zeros(0, 3); special.airy(t); special.factorial(20, exact=True); special.hyp2f1(1, 2, 3, 0.5)
sparse.diags([1.0, -2.0, 1.0], [-1, 0, 1], shape=(4, 4)).toarray(); (sparse.eye(3) * 2 + sparse.csr_array(M)).T @ t[:3]
sparse.kron(sparse.eye(2), M).tocsr()[1, 1]; sparse.csr_array(M).nnz; sparse.csr_array(M).indptr
sparse.linalg.spsolve(sparse.csc_array(M), t[:3]); sparse.linalg.splu(sparse.csc_array(M)).solve(t[:3])
sparse.linalg.factorized(sparse.csc_array(M))(t[:3]); sparse.linalg.expm(sparse.csc_array(M)).toarray()
sparse.csgraph.dijkstra(M); sparse.linalg.LaplacianNd((2, 2)).eigenvalues()
interpolate.CubicSpline(t, t**2)(0.3); interpolate.make_interp_spline(t, t**3).derivative().c
interpolate.interp1d(t, t)(t / 2); interpolate.splev(t, interpolate.splrep(t, t**2)); interpolate.lagrange(t, t).c
interpolate.BSpline.basis_element(t)(0.5); interpolate.BarycentricInterpolator(t, t**2)(0.3)
stats.skewnorm(2).ppf(0.3); stats.skewnorm.pdf(t, 2); stats.norm.ppf(0.975); stats.chi2.interval(0.9, 3)
stats.t(3).interval(0.9); stats.beta(2, 3).moment(2); np.lib.NumpyVersion(np.__version__) > "2.0.0"
stats.Normal(mu=1.0, sigma=2.0).icdf(0.3); stats.gaussian_kde(t)(0.5); stats.hypergeom(20, 7, 12).var()
stats.multivariate_t([0, 0]).logpdf([1, 1]); stats.pearsonr(t, t**2).statistic; stats.linregress(t, t**2).slope
stats.rv_discrete(values=([0, 1], [0.25, 0.75])).mean(); stats.describe(t).mean; stats.ttest_1samp(t, 0).pvalue
np.finfo(np.float32).eps; np.iinfo("i2").max; np.dtype("f4").newbyteorder().itemsize; np.result_type(1).name
np.issubdtype(np.float32, np.floating); np.can_cast(int, float); np.promote_types("i4", "f4").kind
np.typecodes["Float"]
np.dtype(object).kind; np.min_scalar_type(300).char; np.float32(3).item(); np.add.identity; np.s_[1:2].stop
"a b".split(); "abc".startswith("a"); str.upper("a"); "ab".translate(str.maketrans("a", "b")); b"a".decode(); chr(97)
string.ascii_lowercase[:3]; int.from_bytes(b"a", "big"); (5).bit_length(); float.fromhex("0x1p2"); bin(5)
float(Fraction(1, 3) + Fraction("1/2")); Fraction(0.3).limit_denominator(10).numerator; Fraction.from_float(0.5) > 0
float(Decimal("1.5")); Decimal("1.5").as_integer_ratio(); Decimal("1.5") < 2; Fraction(Decimal("0.5")).denominator
math.lcm(4, 6); math.ulp(1.0); cmath.polar(1j); math.nextafter(0, 1); sys.float_info.epsilon; sys.maxsize
operator.itemgetter(1)((1, 2)); dict.fromkeys("ab", 1)["a"]; 3 in frozenset([1]).union([3])
isinstance(x, int | float); issubclass(Point, object); dataclasses.fields(Point)[0].name; Point.__name__
Mode["A"].value; len(Mode); Mode.A.name; str(Mode.B); "A" in Mode.__members__; [mode.value for mode in Mode]
datetime.date.fromisoformat("2020-01-03").weekday(); collections.namedtuple("P", "a b")(1, x).b
integrate.quad(np.cos, 0, 1)[0]; optimize.brentq(math.cos, 1, 2); optimize.minimize(optimize.rosen, [1.0, 1.1]).x
np.vectorize(math.erf)(t); optimize.linprog([1, 1], bounds=(1, 2))["x"]; np.multiply.outer(t, t); np.gcd.reduce([4, 6])
linalg.hadamard(4); linalg.logm(M); linalg.sqrtm(M); linalg.pascal(3); linalg.blas.dgemm(1.0, M, M); fft.dct(t)
spatial.transform.Rotation.from_euler("z", 1.0).inv().as_matrix(); spatial.KDTree(M).query(M)[1]
ndimage.generate_binary_structure(2, 1); ndimage.zoom(M, 2); np.ma.masked_less(t, 0.5).mean(); np.asmatrix(M).I.A
scipy.constants.physical_constants["electron mass"][0]; scipy.constants.value("electron mass"); scipy.constants.c
"""


@pytest.mark.parametrize("expression", PURE.strip().replace("\n", "; ").split("; "))
def test_a_pure_call_on_constants_compiles(expression):
    f = function_of(expression)
    found, expected = compiled(f, "error")(1.0), f(1.0)
    assert_alike(found, expected)


def history(function):
    """What three calls return and print, and where they leave the global generators."""

    def three_calls():
        random.seed(0)
        return [function(1.0) for _ in range(3)], np.random.random(), random.random()

    return observe(three_calls, (), ())


EFFECTS = [
    "sparse.rand(3, 3, 0.9).toarray()",
    "sparse.random(3, 3, density=0.9).toarray()",
    "scipy.cluster.vq.kmeans2(t, 2, minit='points')[0]",
    "optimize.differential_evolution(optimize.rosen, [(0, 2)] * 2, maxiter=1, polish=False).x",
    "stats.skewnorm(2).rvs(2)",
    "stats.norm(0, 1).rvs(2)",
    "stats.gaussian_kde(t).resample(2)",
    "stats.multivariate_normal.cdf([0, 0, 0], cov=M)",
    "stats.bootstrap((t,), np.mean, n_resamples=9).standard_error",
    "stats.ortho_group(2).rvs()",
    "stats.skewnorm.random_state.rand()",
    "spatial.transform.Rotation.random().as_quat()",
    "linalg.clarkson_woodruff_transform(M, 2)",
    "linalg.logm(M + 5)",
    "np.vectorize(np.random.poisson)(t + 9)",
    "integrate.fixed_quad(np.random.normal, 0, 1)[0]",
    "np.piecewise(t, [t > 0], [np.random.normal])",
    "operator.call(random.random)",
    "operator.methodcaller('rvs')(stats.skewnorm(1))",
    "np.random.mtrand._rand.get_state()[2] + np.random.rand()",
    "optimize.fmin(optimize.rosen, [1.0, 1.0])",
    "optimize.minimize(optimize.rosen, [1.0, 1.0], options={'disp': True}).x",
    "integrate.romb(t, 1.0, -1, True)",
    "scipy.constants.find('Boltzmann', disp=True)",
    "A = sparse.lil_array((2, 2)); done = A.setdiag(A.diagonal() + 1); A.toarray()",
    "A = sparse.eye(2).todok(); A.pop((0, 0), 5.0)",
    "A = sparse.eye(2).tocsr(); B = A.tocsr(); B[0, 0] += x; A.toarray()",
    "A = sparse.csr_array(M); B = A.T; B.data[0] += x; A.toarray()",
    "A = sparse.csr_array(M) + sparse.eye(3); A *= 2; A.toarray()",
    "A = sparse.csr_array(M); B = A.asformat('csr' if x > 0 else str(x)); B.data[0] += 1; A.toarray()",
    "r = optimize.OptimizeResult(a=t); r['a'][0] += x; r.a",
    "r = optimize.OptimizeResult(a=[1]); r.a.append(2); len(r.a)",
    "s = interpolate.UnivariateSpline(t, t**4); s.set_smoothing_factor(0) or s(0.3)",
    "p = np.poly1d([1.0, 2.0]); c = p.c; c[0] += x; p(1.0)",
    "p = np.polynomial.Polynomial([1.0]); q = copy.copy(p); q.coef = q.coef + 1; p(0.0)",
    "line = interpolate.interp1d(t, t, copy=False, assume_sorted=True); t[-1] = 2 * x; line(0.9)",
    "ndimage.zoom(t, 1, output=(u := np.zeros(5))); u",
    "linalg.cho_solve((np.eye(5) * 2, True), t, overwrite_b=False) + special.cbrt(t + 1, t); t",
    "u = np.require(t); u[0] = x; t",
    "stats.linregress(t, t**2).intercept_stderr",
]


@pytest.mark.parametrize("body", EFFECTS)
def test_draws_output_and_changes_come_on_every_call(body):
    assert_alike(history(compiled(function_of(body))), history(function_of(body)))


@pytest.mark.parametrize(
    "expression",
    [
        "Clock.now().isoformat()",
        "datetime.datetime.today().microsecond",
        "uuid.uuid4().hex",
        "stats.qmc.Sobol(1).random(1)[0, 0]",
        "sparse.random_array((1, 1), density=1).sum()",
    ],
)
@pytest.mark.parametrize("has_source", [True, False])
def test_a_clock_or_fresh_entropy_is_read_on_every_call(expression, has_source):
    f = function_of(expression)
    if not has_source:
        f.__code__ = f.__code__.replace(co_filename="<none>")
    f = compiled(f)
    assert len({f(1.0) for _ in range(3)}) == 3


@pytest.mark.parametrize("call", ["np.datetime64('now')", "np.is_busday('today')", "datetime.date.today()"])
def test_the_date_is_no_constant(call):
    with pytest.raises(pg.FallbackError):
        compiled(function_of(call), "error")(1.0)


SETTINGS = [
    ("np.array2string(t / 3)", "np.printoptions(precision=2)"),
    ("np.get_printoptions()['precision']", "np.printoptions(precision=2)"),
    ("fft.get_workers()", "fft.set_workers(3)"),
    ("special.geterr()['singular']", "special.errstate(singular='raise')"),
    ("float(Decimal(1) / Decimal(3))", "decimal.localcontext(prec=3)"),
    ("float(Decimal(2).sqrt())", "decimal.localcontext(prec=3)"),
    ("float(-Decimal('1.2345'))", "decimal.localcontext(prec=3)"),
    ("str(pathlib.Path.cwd())", "contextlib.chdir(os.pardir)"),
    ("os.environ.get('A_SETTING', 'a')", "mock.patch.dict(os.environ, A_SETTING='b')"),
    ("len(warnings.filters)", "warnings.catch_warnings(action='ignore', category=ImportWarning, lineno=7)"),
    ("decimal.DefaultContext.prec", "mock.patch.object(decimal, 'DefaultContext', decimal.Context(3))"),
]


@pytest.mark.parametrize(("expression", "setting"), SETTINGS)
def test_a_setting_is_read_on_every_call(expression, setting):
    f = function_of(expression)
    fast = compiled(f)
    before = fast(1.0)
    with eval(setting, f.__globals__ | {"mock": mock}):
        assert fast(1.0) == f(1.0) != before
    assert fast(1.0) == before


@pytest.mark.parametrize(
    "expression",
    [
        "sparse.eye(2).tocsr() * 2",
        "sparse.csr_array(M).T",
        "[optimize.OptimizeResult()][0]",
        "optimize.OptimizeResult(a=np.poly1d([1.0])).a",
        "dict.fromkeys('a', np.poly1d([1.0]))['a']",
        "-np.poly1d([1.0])",
        "stats.skewnorm(1).dist",
    ],
)
def test_each_call_returns_its_own_object(expression):
    f = compiled(function_of(expression))
    f(1.0)
    assert f(1.0) is not f(1.0)


def test_a_constant_call_warns_each_time_and_only_on_its_path():
    f = compiled(function_of("integrate.quad(np.reciprocal, 0, 1)[0] if x > 0 else 0.0"), "error")
    with warnings.catch_warnings(action="error"):
        assert f(-1.0) == 0
        with pytest.raises(scipy.integrate.IntegrationWarning):
            f(1.0)
    for _ in range(2):
        with pytest.warns(scipy.integrate.IntegrationWarning):
            assert f(1.0) > 0


OWN_CODE = """
state = [0]
def tick():
    state[0] += 1
    return state[0]
class Ticking(enum.Enum):
    A = 1
    now = property(lambda self: tick())
    def __add__(self, other): return tick()
    def __str__(self): return str(tick())
class Meta(type):
    now = property(lambda cls: tick())
    def __len__(cls): return tick()
    def __getitem__(cls, key): return tick()
    def __iter__(cls): return iter([tick()])
class Getter:
    def __get__(self, instance, owner): return tick()
    def __set__(self, instance, value): pass
class Odd(metaclass=Meta):
    pass
class Described:
    got = Getter()
class Special(dict):
    count = 0
class Base:
    def __init_subclass__(cls): cls.number = tick()
class Stamped(collections.namedtuple("Stamped", "a b")):
    def __new__(cls, a): return super().__new__(cls, a, tick())
odd = Described()
vars(odd)["got"] = -1
ticks = np.frompyfunc(lambda a: tick(), 1, 1)
lazy = type(sys)("lazy")
lazy.__getattr__ = lambda name: tick()
"""


@pytest.mark.parametrize(
    "body",
    [
        *"Ticking.A.now; Ticking.A + 1; f'{Ticking.A}'; Odd.now; len(Odd); Odd[0]; sum(Odd); Described.got".split("; "),
        *"odd.got; ticks(0); lazy.anything; Stamped(1).b".split("; "),
        "Special.count += 1; Special.count",
        "class Inner(Base): pass; Inner.number",
        "np.a_count = getattr(np, 'a_count', 0) % 3 + 1; n = np.a_count; n",
        "out = io.StringIO(); with contextlib.redirect_stdout(out): sys.stdout.write('a'); out.getvalue()",
    ],
)
def test_the_programs_own_code_runs_on_every_call(body, monkeypatch):
    monkeypatch.setattr(np, "a_count", 0, raising=False)
    assert_alike(history(compiled(function_of(body, OWN_CODE))), history(function_of(body, OWN_CODE)))


@pytest.mark.parametrize(
    ("size", "body"),
    [
        (0, "draw(1) + draw(1)"),
        (1, "draw(1), draw(2), draw(1)"),
        (None, "np.random.rand(), draw(1), draw(1)"),
        (None, "a = draw(1); draw.cache_clear(); a, draw(1)"),
        (None, "global gain; gain = 2 * x; scaled(3)"),
    ],
)
def test_a_cached_function_runs_when_python_would_run_it(size, body):
    head = f"gain = 1.0\ndraw = functools.lru_cache({size})(lambda n: np.random.rand() + n)\n"
    head += "scaled = functools.cache(lambda n: gain * n)"
    assert_alike(history(compiled(function_of(body, head))), history(function_of(body, head)))


@pytest.mark.parametrize("module", pure_names.NAMES)
def test_what_is_declared_is_recognised_and_takes_no_generator(module):
    found = [getattr(importlib.import_module(module), name, None) for name in pure_names.NAMES[module].split()]
    functions = [function for function in found if callable(function)]
    assert len(functions) > 0.7 * len(found)
    for function in functions:
        assert purity.is_pure(function), function
        if inspect.isfunction(function) and function.__name__ not in [*pure_names.DRAW_IN_PASSING.split(), "iqr"]:
            assert not inspect.signature(function).parameters.keys() & {"rng", "seed", "random_state"}, function


def same_draws(f, *args):
    """Three calls of the compiled function use the global random stream as three plain calls do."""
    np.random.seed(0)
    expected = [f(*args) for _ in range(3)]
    np.random.seed(0)
    compiled = pg.jit(f)
    assert_allclose([compiled(*args) for _ in range(3)], expected)


def test_datetime_now_is_read_on_every_call():
    def stamp(x):
        return datetime.datetime.now().isoformat()

    compiled = pg.jit(stamp)
    compiled(1.0)
    earlier = compiled(1.0)
    time.sleep(0.01)
    assert compiled(1.0) != earlier


def test_sparse_rand_draws_anew_on_every_iteration_of_a_loop():
    def monte_carlo(x):
        samples = np.zeros(4)
        for i in range(4):
            samples[i] = (scipy.sparse.rand(3, 3, 0.5) @ x).sum()
        return samples

    same_draws(monte_carlo, np.ones(3))


def test_normal_sample_draws_anew_on_every_call():
    def noisy(x):
        return x + scipy.stats.Normal(mu=0.0, sigma=1.0).sample(2)

    compiled = pg.jit(noisy)
    compiled(1.0)
    assert not np.array_equal(compiled(1.0), compiled(1.0))


def test_result_object_made_of_constants_is_new_on_every_call():
    def solve(x):
        return scipy.optimize.OptimizeResult(success=True)

    compiled = pg.jit(solve)
    compiled(1.0).success = False
    assert compiled(1.0).success


def test_the_matches_in_a_constant_are_an_iterator():
    def f(x):
        matches = re.finditer("a+", "aaba")
        return x * next(matches).end(), [match.start() for match in matches]

    assert pg.jit(f, fallback="error", backend="vm")(1.5) == f(1.5)
