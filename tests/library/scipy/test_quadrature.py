"""`quad` and its relatives: values against SciPy, and derivatives against those of closed forms."""

import math
import runpy
import warnings
from pathlib import Path

import numpy as np
import pytest
from corpus.scipy_integrals import PROGRAMS
from numpy.testing import assert_allclose
from scipy import integrate, interpolate, optimize, special, stats
from scipy.integrate import IntegrationWarning, quad
from support.gradients import ruled
from support.oracle import direction, native, wide_difference

import plaingrad as pg

P = np.array([0.6, 1.2, 1.5])


def on_vm(function):
    return pg.jit(function, fallback="error", backend="vm")


@pytest.mark.parametrize(("f", "x"), PROGRAMS.items())
def test_a_model_has_its_gradient_its_batch_and_its_second_derivative(f, x):
    both, batch = native(pg.value_and_grad(f)), np.stack([x, 1.01 * x])
    assert_allclose(both(x)[0], f(x), rtol=1e-9)
    assert_allclose(both(x)[1] @ direction(x), wide_difference(f, x), rtol=1e-7)
    assert_allclose(on_vm(pg.vmap(f))(batch), [f(row) for row in batch], rtol=1e-9)
    assert_allclose(native(pg.hvp(f))(x, direction(x)), wide_difference(lambda x: both(x)[1], x), rtol=1e-6)


VALUES = {
    "bessel": lambda p: quad(lambda x: special.j0(p[1] * x), 0, 4.5),
    "no parameters": lambda p: quad(np.cos, 0, p[0]),
    "backwards": lambda p: quad(lambda x, a: a * x, p[1], 0, args=p[0]),
    "empty": lambda p: quad(lambda x: 1 / x, 0 * p[0], 0),
    "whole line": lambda p: quad(lambda x: np.exp(-((x - p[0]) ** 2)), np.inf, -np.inf),
    "lower tail": lambda p: quad(lambda x: 1 / (1 + x * x), -np.inf, p[0]),
    "slow tail": lambda p: quad(lambda x: x ** -p[1], 1, np.inf),
    "logarithm": lambda p: quad(lambda x: math.log(x) / math.sqrt(x), 0, p[0]),
    "points": lambda p: quad(lambda x: abs(x - p[0]) ** -0.5, 0, 2, points=[1.5, p[0], 7, 1.5]),
    "complex": lambda p: quad(lambda x: np.exp(1j * p[0] * x), 2, 0, complex_func=True),
    "fast cosine": lambda p: quad(np.exp, 0, p[0], weight="cos", wvar=5000),
    "fourier": lambda p: quad(lambda x: 1 / (p[0] + x), 0, np.inf, weight="sin", wvar=2),
    "algebraic": lambda p: quad(np.cos, p[1], 0, weight="alg-log", wvar=(-0.5, p[0])),
    "principal value": lambda p: quad(np.exp, -1, 2, weight="cauchy", wvar=p[0]),
    "pole outside": lambda p: quad(np.exp, -1, 0, weight="cauchy", wvar=p[0]),
    "vector": lambda p: integrate.quad_vec(lambda x: x**p, 0, 2),
    "complex matrix": lambda p: integrate.quad_vec(lambda x: np.exp((1j - x) * np.outer(p, p)), 0, np.inf, norm="max"),
    "fixed": lambda p: integrate.fixed_quad(lambda x, a: np.cos(a * x), 0, p[1], args=(p[0],), n=4),
    "triple": lambda p: integrate.tplquad(
        lambda z, y, x, a: a * x * y**2 * z, 1, 2, 0, lambda x: x, lambda x, y: x - 2 * y, p[2], args=(p[0],)
    ),
    "ranges and options": lambda p: integrate.nquad(
        lambda x, y, a: a * abs(x - y),
        [lambda y, a: (0, a + y), [0, 1]],
        args=[p[0]],
        opts=[lambda y, a: {"points": [y]}, {"epsabs": 1e-10}],
    ),
}


@pytest.mark.parametrize("f", VALUES.values(), ids=VALUES)
def test_a_value_is_scipys(f):
    found, expected = (native if f is VALUES["triple"] else on_vm)(f)(P), f(P)
    assert list(map(type, found)) == list(map(type, expected))
    assert_allclose(found[0], expected[0], rtol=2e-8)
    assert found[1] is None or abs(found[1]) < 1e-6


def call(p):
    payoff = lambda z: max(p[1] * np.exp(p[0] * z - p[0] ** 2 / 2) - p[2], 0.0) * stats.norm.pdf(z)
    return quad(payoff, -12, 12)[0]


def black_scholes(p):
    d = np.log(p[1] / p[2]) / p[0] + p[0] / 2
    return p[1] * special.ndtr(d) - p[2] * special.ndtr(d - p[0])


def quarter_period(p):
    turning_point = optimize.brentq(lambda x: p[0] ** 2 - (p[1] * x) ** 2, 0, 9, xtol=1e-15)
    return quad(lambda x: 1 / math.sqrt(p[0] ** 2 - (p[1] * x) ** 2), 0, turning_point)[0]


def cumulative_hazard(p):
    return quad(lambda t: p[1 + np.searchsorted(p[:1], t)], 0, p[2])[0]


# An integral, its closed form, and the order to which they are compared.
CLOSED_FORMS = {
    "kink": (call, black_scholes, 2),
    "table": (cumulative_hazard, lambda p: p[0] * p[1] + p[2] * (p[2] - p[0]), 1),
    "ends of a support": (
        lambda p: quad(lambda x: x * stats.uniform.pdf(x, p[0], p[1]), 0, 3)[0],
        lambda p: p[0] + p[1] / 2,
        1,
    ),
    "steps of a table": (
        lambda p: quad(interpolate.interp1d([0, p[0], 2], p, "previous"), 0, p[2])[0],
        lambda p: p[0] ** 2 + p[1] * (p[2] - p[0]),
        1,
    ),
    "ends of a table": (
        lambda p: quad(interpolate.interp1d([0, p[0], p[1]], p, bounds_error=False, fill_value=0.0), 0, 2)[0],
        lambda p: (p[0] * (p[0] + p[1]) + (p[1] - p[0]) * (p[1] + p[2])) / 2,
        1,
    ),
    "start of a tail": (
        lambda p: quad(lambda x: x * stats.expon(p[0], p[1]).pdf(x), np.inf, 0)[0],
        lambda p: -p[0] - p[1],
        1,
    ),
    "jumps in one place": (
        lambda p: quad(lambda x: abs(x - 0.6) + (x > p[0]) + 3.0 * (2 * x > p[1]), 0, 1)[0],
        lambda p: 0.26 + (1 - p[0]) + 3 * (1 - p[1] / 2),
        1,
    ),
    "jump at a limit": (lambda p: quad(lambda x: x if x < p[0] else 5.0, 0, p[0])[0], lambda p: p[0] ** 2 / 2, 1),
    "staircase": (lambda p: quad(lambda x: np.floor(x / p[0]), 0, 1.5)[0], lambda p: 3 - 3 * p[0], 1),
    "half plane": (
        lambda p: integrate.dblquad(lambda y, x: y * (x < p[0]), 0, 1, 0, p[1], epsabs=1e-5)[0],
        lambda p: p[0] * p[1] ** 2 / 2,
        1,
    ),
    "singular ends": (
        lambda p: quad(lambda x: x ** (p[0] - 1) * (1 - x) ** (p[1] - 1.5), 0, 1)[0],
        lambda p: special.beta(p[0], p[1] - 0.5),
        1,
    ),
    "moving singular end": (
        quarter_period,
        lambda p: np.pi / 2 / p[1],
        2,
    ),
    "clipped disc": (
        lambda p: quad(lambda x: np.sqrt(max(p[1] ** 2 - x * x, 0.0)), -p[1], p[1])[0],
        lambda p: np.pi * p[1] ** 2 / 2,
        1,
    ),
    "derivative with finer detail": (
        lambda p: quad(lambda x: 1 + (p[0] - 0.6) * np.cos(80 * x), 0, 1)[0],
        lambda p: 1 + (p[0] - 0.6) * np.sin(80) / 80,
        1,
    ),
    "weight": (
        lambda p: quad(lambda x: 1.0, 0, p[2], weight="alg", wvar=(p[0] - 1, p[1]))[0],
        lambda p: special.beta(p[0], p[1] + 1) * p[2] ** (p[0] + p[1]),
        1,
    ),
    "principal value": (
        lambda p: quad(lambda x: x * x, 0, p[2], weight="cauchy", wvar=p[0])[0],
        lambda p: p[2] ** 2 / 2 + p[0] * p[2] + p[0] ** 2 * np.log(p[2] / p[0] - 1),
        1,
    ),
    "complex vector": (
        lambda p: np.sum(integrate.quad_vec(lambda x: np.exp((1j - p) * x), p[0], np.inf)[0]).imag,
        lambda p: np.sum(np.exp((1j - p) * p[0]) / (p - 1j)).imag,
        1,
    ),
}


@pytest.mark.parametrize(("f", "exact", "order"), CLOSED_FORMS.values(), ids=CLOSED_FORMS)
def test_a_derivative_is_that_of_the_closed_form(f, exact, order):
    assert_allclose(native(pg.grad(f))(P), on_vm(pg.grad(exact))(P), rtol=1e-7, atol=1e-9)
    if order == 2:
        assert_allclose(native(pg.hvp(f))(P, direction(P)), on_vm(pg.hvp(exact))(P, direction(P)), rtol=1e-6, atol=1e-7)


@pytest.mark.parametrize(
    "transform",
    [
        lambda f: pg.grad(lambda p: np.sum(pg.vmap(f)(np.stack([p, p**2])))),
        lambda f: pg.grad(lambda p: pg.grad(f)(p) @ P),
        lambda f: lambda p: pg.jet(f, (p,), ((P**2, 0 * P),))[1],
    ],
    ids=["grad of vmap", "grad of grad", "jet"],
)
def test_transforms_compose_through_a_kink_and_a_moving_limit(transform):
    def f(p):
        return quad(lambda x: p[1] * abs(x * x - p[0]), 0, p[2])[0]

    def exact(p):
        return p[1] * (4 / 3 * p[0] ** 1.5 + p[2] ** 3 / 3 - p[0] * p[2])

    assert_allclose(native(transform(f))(P), on_vm(transform(exact))(P), rtol=1e-7)


def test_a_derivative_in_the_values_of_a_spline_is_cut_at_every_knot():
    knots = np.linspace(0, 1, 40)
    found = native(pg.grad(lambda y: quad(interpolate.CubicSpline(knots, y), 0, 1)[0]))(np.sin(knots))
    assert_allclose(found, interpolate.CubicSpline(knots, np.eye(40)).integrate(0, 1), rtol=1e-9)


def test_an_empty_range_has_the_derivative_in_its_limit():
    assert_allclose(on_vm(pg.grad(lambda b: quad(lambda x: 2 + math.sqrt(x), 0, b)[0]))(0.0), 2)


def test_many_parameters_of_any_number_take_one_more_integral():
    gradient = native(pg.grad(lambda w: quad(lambda x: np.sum(np.exp(-w * x)), 0, 1)[0]))
    for size in (3, 5000):
        w = np.geomspace(0.1, 100, size)
        assert_allclose(gradient(w), (np.exp(-w) * (1 + w) - 1) / w**2, rtol=1e-9)


@pytest.mark.parametrize(
    "f",
    [
        lambda p: quad(lambda x: (x + p) ** -0.5, 0, 1)[0],
        lambda p: quad(lambda x: x**-0.5, p, 1)[0],
        lambda p: quad(lambda x: np.log(x + p), 0, 1)[0],
        lambda p: quad(lambda x: np.sin(p * x) / (1 + x), 0, np.inf)[0],
    ],
)
def test_a_derivative_that_diverges_is_not_finite(f):
    assert not np.isfinite(native(pg.grad(f))(0.0))


@pytest.mark.parametrize("transform", [pg.grad, pg.jacfwd])
def test_a_jump_that_no_comparison_shows_has_no_derivative_if_it_moves(transform):
    area = lambda p, edge: quad(lambda x: p * x * ruled(x - edge), 0, 2)[0]
    assert np.isnan(pg.jit(transform(area, 1), backend="vm")(1.0, 1.0))
    assert_allclose(pg.jit(transform(area, 0), backend="vm")(1.0, 1.0), 1.5)


def test_a_pole_just_beyond_an_end_is_not_taken_for_one_at_it():
    gradient = native(pg.grad(lambda p: quad(lambda x: np.sqrt(x + p), 0, 1)[0]))
    assert_allclose(gradient(1e-9), np.sqrt(1 + 1e-9) - np.sqrt(1e-9), rtol=1e-7)


def test_a_failure_has_scipys_value_and_warning_and_no_derivative():
    def f(p):
        return quad(lambda x: np.sin(p * x * x), 0, 10, limit=5)[0]

    both = native(pg.value_and_grad(f))
    with warnings.catch_warnings(action="ignore"):
        expected = f(30.0)
    with pytest.warns(IntegrationWarning, match="maximum number of subdivisions"):
        assert_allclose(both(30.0), (expected, np.nan))
    assert np.isfinite(both(0.1)[1])


@pytest.mark.parametrize(
    ("f", "error"),
    [
        (lambda a: quad(lambda x: 1 / x, -a, a), ZeroDivisionError),
        (lambda a: quad(np.exp, 0, a, epsabs=0, epsrel=0), ValueError),
        (lambda a: quad(np.exp, -np.inf, a, points=[0]), ValueError),
    ],
)
def test_an_error_is_scipys(f, error):
    for function in (f, on_vm(f)):
        with pytest.raises(error):
            function(1.0)


def test_what_is_not_compiled_runs_in_scipy():
    def f(a):
        return quad(np.exp, 0, a, full_output=True)[2]["neval"]

    assert pg.jit(f, fallback="allow")(1.0) == 21


def test_the_rules_are_those_that_the_tool_derives():
    tool = runpy.run_path(str(Path(__file__).parents[3] / "tools" / "derive_kronrod.py"))
    assert tool["TARGET"].read_text(encoding="utf-8") == tool["source"]()


def test_the_ranges_of_nquad_may_be_an_array():
    volume = lambda p: integrate.nquad(lambda x, y: x * y, np.array([[0, 1], [0, p]]))[0]
    assert np.isclose(pg.jit(volume, fallback="error", backend="vm")(2.0), 1.0)
