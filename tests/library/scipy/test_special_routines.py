"""The special functions that compile as calls of SciPy's routines: their values, and derivatives in every argument."""

import mpmath as mp
import numpy as np
import pytest
import scipy.special as S
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import _ufuncs as U
from support.special_routines import CASES, HARMONICS

import plaingrad as pg
from plaingrad.library.scipy.special.differences import differentiate
from plaingrad.staging import hooks


def compiled(f, backend="vm"):
    return pg.jit(f, fallback="error", backend=backend)


def differences(f, h=5e-4):
    return (8 * (f(h) - f(-h)) - (f(2 * h) - f(-2 * h))) / (12 * h)


def speed(position, x):
    return 0 if type(x) is int or x == 1e-8 else (0.5 + 0.3 * position) * (1 - 0.6j if type(x) is complex else 1)


def test_every_public_ufunc_compiles():
    ufuncs = {name: f for name in S.__all__ if isinstance(f := getattr(S, name), np.ufunc)}
    assert [name for name, f in ufuncs.items() if not hooks.find_implementation(f)] == []


@pytest.mark.parametrize("name", CASES)
def test_values_are_scipys_and_derivatives_agree_with_differences(name):
    ufunc = getattr(U, name)
    lines = [[(x, speed(i, x)) for i, x in enumerate(point)] for point in CASES[name]]

    def f(t):
        return np.array([ufunc(*[x + rate * t if rate else x for x, rate in line]) for line in lines]) + 0 * t

    value, derivative = compiled(lambda t: pg.jvp(f, (t,), (1.0,)))(0.0)
    assert_allclose(value, f(0.0), 1e-14)
    assert_allclose(derivative, differences(f), 1e-3 if name.startswith("ncfdtri") else 1e-6, 1e-8)


def voigt(x, sigma, gamma):
    z = (x + 1j * gamma) / (sigma * mp.sqrt(2))
    return (mp.exp(-z * z) * mp.erfc(-1j * z)).real / (sigma * mp.sqrt(2 * mp.pi))


def faddeeva(z):
    return mp.exp(-z * z) * mp.erfc(-1j * z)


# A function, the same in mpmath, a point, and the order to which the derivatives have nine digits.
SERIES = {
    "wofz": (lambda x: S.wofz(x + 0.4j), lambda x: faddeeva(x + 0.4j), 0.7, 8),
    "wofz far out": (lambda x: S.wofz(x + 2j), lambda x: faddeeva(x + 2j), 3e4, 4),
    "wofz on the axis": (lambda x: S.wofz(x + 0j).real, lambda x: mp.exp(-x * x), 11.0, 2),
    "dawsn far out": (S.dawsn, lambda x: mp.sqrt(mp.pi) / 2 * mp.exp(-x * x) * mp.erfi(x), 1e3, 4),
    "voigt in the wings": (lambda s: S.voigt_profile(50.0, s, 0.3), lambda s: voigt(50, s, 0.3), 0.01, 2),
    "complex psi": (lambda x: S.psi(x + 0.3j), lambda x: mp.psi(0, x + 0.3j), -2.4, 4),
    "jv in its order": (lambda v: S.jv(v, 0.9), lambda v: mp.besselj(v, 0.9), 1.7, 3),
    "kv in its order": (lambda v: S.kv(v, 0.9), lambda v: mp.besselk(v, 0.9), 1.7, 3),
    "iv in both": (lambda v: S.iv(v, 2 * v), lambda v: mp.besseli(v, 2 * v), 1.3, 3),
    "jv in a large order": (lambda v: S.jv(v, 300.0), lambda v: mp.besselj(v, 300), 280.5, 1),
    "airy": (lambda x: S.airy(x)[0], mp.airyai, -1.3, 6),
    "ellipk at 0": (S.ellipk, mp.ellipk, 0.0, 6),
    "ellipk near 1": (S.ellipk, mp.ellipk, 1 - 2.0**-30, 3),
    "ellipe": (S.ellipe, mp.ellipe, -7.0, 6),
    "ellipkinc in both": (lambda m: S.ellipkinc(np.pi / 2 + m, m), lambda m: mp.ellipf(mp.pi / 2 + m, m), 0.0, 3),
    "ellipj in m at 0": (lambda m: S.ellipj(0.8, m)[0], lambda m: mp.ellipfun("sn", 0.8, m=m), 0.0, 2),
    "elliprj": (lambda x: S.elliprj(x, 1.0, 2.0, 3.0), lambda x: mp.elliprj(x, 1, 2, 3), 1e-3, 2),
    "hyp2f1": (lambda x: S.hyp2f1(0.5, 1.2, 2.1, x), lambda x: mp.hyp2f1(0.5, 1.2, 2.1, x), 0.0, 8),
    "hyp1f1 in all": (lambda t: S.hyp1f1(t, 1 + t, -t), lambda t: mp.hyp1f1(t, 1 + t, -t), 0.6, 2),
    "hyp2f1 as a polynomial": (lambda x: S.hyp2f1(-2, 1.5, 2, x), lambda x: mp.hyp2f1(-2, 1.5, 2, x), 3.0, 4),
    "sici at 0": (lambda x: S.sici(x)[0], mp.si, 0.0, 6),
    "spence at 1": (S.spence, lambda x: mp.polylog(2, 1 - x), 1.0, 5),
    "struve at 0": (lambda x: S.struve(0, x), lambda x: mp.struveh(0, x), 0.0, 3),
    "ber at 0": (lambda x: S.ber(x) + S.bei(x), lambda x: mp.ber(0, x) + mp.bei(0, x), 0.0, 4),
    "lambertw at 0": (lambda x: U._lambertw(x, 0, 1e-8), mp.lambertw, 0.0, 8),
    "zeta near its pole": (U._riemann_zeta, mp.zeta, 1.01, 2),
    "zeta far out": (U._riemann_zeta, mp.zeta, 60.0, 2),
    "poch at a zero": (lambda z: S.poch(z, 3.0), lambda z: z * (z + 1) * (z + 2), -1.0, 2),
    "legendre at 1": (lambda x: S.eval_legendre(4, x), lambda x: mp.legendre(4, x), 1.0, 6),
    "legendre of a float degree": (lambda x: S.eval_legendre(2.0, x), lambda x: 1.5 * x * x - 0.5, -1.0, 5),
    "jacobi": (lambda x: S.eval_jacobi(2, 1.0, 0.5, x), lambda x: mp.jacobi(2, 1, 0.5, x), -3.0, 5),
    "lpmv at 1": (lambda x: S.lpmv(2, 3, x), lambda x: 15 * x * (1 - x * x), 1.0, 1),
    "binomial at p = 0": (lambda p: U._binom_pmf(1, 5, p), lambda p: 5 * p * (1 - p) ** 4, 0.0, 2),
    "chndtr at 0": (lambda x: S.chndtr(x, 2.0, 1.0), lambda x: x / 2 * mp.exp(-0.5), 0.0, 1),
    "chndtr in its tail": (lambda n: S.chndtr(90, n, 0), lambda n: -mp.gammainc(n / 2, 45, regularized=True), 3.0, 2),
}  # fmt: skip


@pytest.mark.parametrize("name", SERIES)
def test_series_agree_with_mpmath(name):
    f, precise, x, order = SERIES[name]
    _, found = compiled(lambda x: pg.jet(f, (x,), ([1.0] + [0.0] * (order - 1),), factorial_scaled=False))(x)
    with mp.workdps(40):
        expected = np.array(mp.taylor(precise, mp.mpf(x), order, chop=False)[1:], complex)
    assert_allclose(found, expected, 1e-9, 1e-10 if x in (0, 1, -1, 3, -3) and "tail" not in name else 0)


def test_gradients_are_mapped_in_native_code():
    def f(p):
        return S.wofz(p[0] + 1j * p[1]).real + S.kv(p[0], p[1]) * S.jv(p[1], p[0]) + S.airy(p[0])[1] * S.yn(2, p[1])

    points = np.random.default_rng(0).uniform(0.5, 3, (20, 2))
    expected = [differences(lambda t, e=e: f((points + t * e).T)) for e in np.eye(2)]
    assert_allclose(compiled(pg.vmap(pg.grad(f)), "cpu")(points), np.transpose(expected), 1e-8)


@pytest.mark.parametrize("name", ["eval_legendre", "yn", "struve", "hankel1", "pbdv"])
def test_dtypes_and_broadcasting_are_scipys(name):
    f, x = getattr(S, name), np.array([[0.3], [np.nan]], np.float32)
    for n in 2, np.arange(3), np.ones(3, np.float32), np.ones(0):
        assert_array_equal(compiled(f)(n, x), f(n, x), strict=True)
    gradient = compiled(pg.grad(lambda n, x: np.sum(np.real(f(n, x))), (0, 1)))(np.ones(3, np.float32), x[:1])
    assert [g.dtype for g in gradient] == [np.float32] * 2 and np.isfinite(gradient[0]).all()


def test_a_whole_argument_does_not_block_a_derivative():
    assert_allclose(compiled(pg.grad(lambda x: S.kn(x, x)))(2.0), S.kvp(2, 2.0))
    assert_allclose(compiled(pg.grad(lambda p: p * U._binom_ppf(p, 9, p)))(0.4), U._binom_ppf(0.4, 9, 0.4))


@pytest.mark.parametrize(
    ("f", "x"),
    [
        (S.ellipk, 2.0),
        (lambda v: S.jv(v, -1.0), 2.0),
        (lambda x: S.gdtr(-1.0, 2.0, x), -1.0),
        (lambda p: S.pdtrik(p, 1.0), 0.0),
        (lambda x: S.elliprd(x, 1.0, 2.0), 0.0),
    ],
)
def test_there_is_no_derivative_outside_the_domain_or_where_a_search_fails(f, x):
    assert np.isnan(compiled(pg.grad(f))(x))


def test_an_infinite_derivative_is_not_hidden_by_a_zero():
    assert_allclose(compiled(pg.grad(lambda x: S.jv(0.5 + 0 * x, x) ** 2))(0.0), 2 / np.pi, 1e-6)


@pytest.mark.parametrize(
    ("f", "x", "expected"),
    [
        (np.log, 1e-20, 1e20),
        (np.sin, 1e5, np.cos(1e5)),
        (lambda x: np.where(x < 0, np.nan, np.exp(x)), 0.0, 1),
        (lambda x: np.where(x > 1, np.nan, np.exp(x)), 1 - 1e-13, np.e),
        (lambda x: np.abs(x - 1e-3), 0.0, -1),
        (lambda x: np.exp(x) + 1e-7 * np.log(x), 1e-7, np.exp(1e-7) + 1),
        (np.abs, 0.0, np.nan),
        (np.sqrt, 0.0, np.nan),
        (np.floor, 2.0, np.nan),
        (lambda x: np.round(np.exp(x), 4), 0.3, np.nan),
    ],
)
def test_an_estimate_is_right_or_nan(f, x, expected):
    with np.errstate(all="ignore"):
        assert_allclose(differentiate(f, [1], np.array(x)), expected, 1e-6)


@pytest.mark.parametrize("name", HARMONICS)
def test_legendre_functions_and_harmonics(name):
    function, (whole, angles, keywords) = getattr(S, name), HARMONICS[name]

    def f(t):
        parts = [function(*whole, *[x + t for x in angles], diff_n=k, **keywords) for k in (0, 2)]
        return [parts[0], *parts[1]]

    values, derivatives = compiled(lambda t: pg.jvp(f, (t,), (1.0,)))(0.0)
    for i, (value, derivative) in enumerate(zip(values, derivatives, strict=True)):
        assert_allclose(value, f(0.0)[i], 1e-12, 1e-14, strict=True)
        assert_allclose(derivative, differences(lambda t, i=i: f(t)[i]), 1e-7, 1e-8)


@pytest.mark.parametrize(
    "function",
    [
        lambda t: S.riccati_jn(3, 1.3 + t),
        lambda t: S.riccati_yn(0, 1.3 + t),
        lambda t: S.lqn(3, np.array([0.3, 2.0]) + t),
        lambda t: S.lqmn(2, 3, np.array([0.3, 2.0]) + t),
        lambda t: S.lqmn(1, 2, 0.3 + 0.2j + t),
        lambda t: S.lambertw(0.4 + t, -1),
        lambda t: (S.zeta(2.5 + t), S.zeta(2.5 + t, 1.5 - t), S.jvp(1.2 + t, 2 - t, 2)),
        lambda t: [f(np.arange(3), t - 1.3) for f in (S.spherical_jn, S.spherical_yn, S.spherical_in)],
    ],
)
def test_functions_that_scipy_writes_in_python_reach_their_routines(function):
    def f(t):
        return np.array(function(t))

    value, derivative = compiled(lambda t: pg.jvp(f, (t,), (1.0,)))(0.0)
    assert_allclose(value, f(0.0), 1e-13)
    assert_allclose(derivative, differences(f), 1e-7, 1e-9)


def test_a_routine_that_may_raise_stays_under_its_condition():
    def f(p, n):
        return sum(U._cauchy_ppf(p, 0.0, 1.0) for _ in range(n) if p > 0)

    assert compiled(f)(0.0, 3) == 0
