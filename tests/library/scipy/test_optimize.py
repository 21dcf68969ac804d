"""`scipy.optimize`: values and reports against SciPy's, and derivatives against differences and closed forms."""

import functools
import warnings

import numpy as np
import pytest
from corpus.scipy_optimize import PROGRAMS, TIMES, decay
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize
from support import oracle
from support.gradients import ruled
from support.oracle import direction, native

import plaingrad as pg

wide_difference = functools.partial(oracle.wide_difference, size=1e-3)


def reference(f):
    return pg.jit(f, fallback="error", backend="vm")


@pytest.mark.parametrize("name", PROGRAMS)
def test_gradient_hvp_and_vmap(name):
    f, x = PROGRAMS[name]
    gradient = native(pg.value_and_grad(f))
    assert_allclose(gradient(x)[0], f(x), rtol=1e-6)
    assert_allclose(gradient(x)[1] @ direction(x), wide_difference(f, x), rtol=2e-4)
    expected = wide_difference(lambda x: gradient(x)[1], x)
    assert_allclose(reference(pg.hvp(f))(x, direction(x)), expected, rtol=2e-3, atol=1e-4 * np.abs(expected).max())
    batch = np.stack([x, x + 1e-3 * direction(x)])
    assert_allclose(reference(pg.vmap(f))(batch), [f(row) for row in batch], rtol=1e-6)


def wavy(x, level):
    return np.sin(3 * x) + 0.3 * x - level


@pytest.mark.parametrize("method", ["brentq", "brenth", "ridder", "bisect", "toms748"])
def test_a_bracket_with_many_roots_gives_scipys(method):
    def search(level, end, maxiter):
        return optimize.root_scalar(wavy, (level,), method, (-9, end), maxiter=maxiter)

    compiled, rng = native(search), np.random.default_rng(0)
    for case in zip(rng.uniform(-1, 1, 60), rng.uniform(8, 12, 60), [100, 100, 3] * 20):
        found, expected = compiled(*case[:2], case[2]), search(*case)
        assert type(found) is type(expected) and found.keys() == expected.keys()
        assert (found.converged, found.flag, found.method) == (expected.converged, expected.flag, expected.method)
        assert_allclose(found.root, expected.root, atol=1e-11)
        assert abs(found.function_calls - expected.function_calls) <= 2


def cubic(x):
    return x**3 - 2, 3 * x**2, 6 * x


OPEN_SEARCHES = {
    "secant": lambda x: optimize.newton(lambda x: x**3 - 2, x, full_output=True, disp=False)[1],
    "halley": lambda x: optimize.root_scalar(cubic, x0=x, fprime=True, fprime2=True),
    "newton": lambda x: optimize.root_scalar(lambda x: x**3 - 2, x0=x, fprime=lambda x: 3 * x**2, maxiter=7),
    "differences": lambda x: optimize.root_scalar(lambda x: x**3 - 2, x0=x, xtol=1e-3),
    "two points": lambda x: optimize.root_scalar(lambda x: x**3 - 2, x0=x, x1=5, options={"maxiter": 9}),
}


@pytest.mark.parametrize("search", OPEN_SEARCHES.values(), ids=OPEN_SEARCHES)
def test_open_methods_take_scipys_steps(search):
    compiled = reference(search)
    for start in 0.3, 1.0, -1.5, 40.0:
        found, expected = dict(compiled(start)), dict(search(start))
        assert_allclose(found.pop("root"), expected.pop("root"), rtol=1e-7)
        assert found == expected


FAILURES = {
    "same signs": lambda p: optimize.brentq(lambda x: x * x + p, -1, 1),
    "nan": lambda p: optimize.bisect(lambda x: np.where(x == 0.5, np.nan, x - p / 3), 0, 1),
    "iterations": lambda p: optimize.brentq(lambda x: x**3 - p, 0, 9, maxiter=2),
    "tolerance": lambda p: optimize.ridder(lambda x: x - p, 0, 9, xtol=p - 1),
    "callback": lambda p: optimize.brentq(lambda x: 1 / x - p, 0, 9),
    "flat": lambda p: optimize.newton(lambda x: x * x + p, 0.0, lambda x: 2 * x),
    "flat, quietly": lambda p: optimize.newton(lambda x: x * x + p, 0.0, lambda x: 2 * x, disp=False),
    "diverges": lambda p: optimize.fixed_point(lambda x: x + p, 1.0, maxiter=5, method="iteration"),
    "no root": lambda p: optimize.fsolve(lambda x: x * x + p, 1.0),
    "evaluations": lambda p: optimize.curve_fit(decay, TIMES, p + TIMES, maxfev=2),
    "outside": lambda p: optimize.least_squares(lambda x: x - 1, p, bounds=(2, 3)).x,
}


@pytest.mark.parametrize("f", FAILURES.values(), ids=FAILURES)
def test_failures_raise_and_warn_as_scipys_do(f):
    def outcome(f):
        with warnings.catch_warnings(action="error"), pytest.raises(Exception) as caught:
            f(1.0)
        return caught.type

    assert outcome(native(f)) is outcome(f)


def by_simplex(cost, **options):
    return optimize.minimize(cost, [0.5], method="Nelder-Mead", **options)


def solved(s):
    return optimize.brentq(lambda z: z - (1.0 if s > 0 else 0.0), -1, 2)


NO_DERIVATIVE = {
    "jump": lambda p: optimize.brentq(lambda x: x / 9 + p + np.where(x > p, 1, -3), -5, 5),
    "triple root": lambda p: optimize.brentq(lambda x: x**3 - (p - 1) ** 3 - (p - 1), -1, 2, maxiter=500),
    "unfinished": lambda p: optimize.root_scalar(lambda x: x**3 - 5 * p, bracket=(0, 9), maxiter=3).root,
    "no root": lambda p: optimize.root(lambda x: x * x + p, [1.0]).x[0],
    "dependent": lambda p: optimize.root(lambda x: [x[0] + x[1] - p, 3 * (x[0] + x[1] - p)], [0, 0]).x[0],
    "coupled": lambda p: optimize.newton(lambda x: x + x[::-1] / 9 - p, np.zeros(2), lambda x: 1 + 0 * x)[0],
    "stopped": lambda p: optimize.minimize(lambda x: np.cosh(x[0] - 4 * p), [0.0], options={"maxiter": 1}).x[0],
    "kink": lambda p: optimize.minimize_scalar(lambda x: 3 * abs(x - p) + x * x).x,
    "value at a kink": lambda p: optimize.minimize(lambda x: 3 * abs(x[0] - p) + x @ x, [0.0], method="Powell").fun,
    "wall": lambda p: by_simplex(lambda x: (x[0] - 3 * p) ** 2 + 50 * (x[0] > p)).x[0],
    "low wall": lambda p: by_simplex(lambda x: 1e6 + (x[0] - 3 * p) ** 2 + 50 * (x[0] > p)).x[0],
    "near wall": lambda p: by_simplex(lambda x: (x[0] - 1.0005) ** 2 + (x[0] > p)).x[0],
    "low wall in a rule": lambda p: by_simplex(lambda x: 1e6 + (x[0] - 3 * p) ** 2 + 50 * ruled(x[0] - p)).x[0],
    "near wall in a solver": lambda p: by_simplex(lambda x: (x[0] - 1.0005) ** 2 + solved(x[0] - p)).x[0],
    "value at a low wall": lambda p: by_simplex(lambda x: 1e6 + (x[0] - 3) ** 2 + 50 * (x[0] > p)).fun,
    "wall in bounds": lambda p: by_simplex(lambda x: (x[0] - 3 * p) ** 2 + 50 * (x[0] > p), bounds=[(0, 9)]).x[0],
    "value at a wall": lambda p: by_simplex(lambda x: np.inf if x[0] > p else (x[0] - 3) ** 2).fun,
}


@pytest.mark.parametrize("f", NO_DERIVATIVE.values(), ids=NO_DERIVATIVE)
def test_the_derivative_is_nan_without_a_simple_root(f):
    assert np.isnan(reference(pg.grad(f))(1.0))


def test_the_error_of_an_inner_solver_is_no_wall():
    def best(p):
        inner = lambda x: optimize.bisect(lambda z: z - x, -9, 9, xtol=1e-7)
        return optimize.minimize_scalar(lambda x: (x - p) ** 2 + inner(x), bounds=(0, 3)).x

    assert_allclose(list(map(reference(pg.grad(best)), [1.1, 1.3, 1.7])), 1)


def test_a_decision_that_makes_no_jump_is_no_wall():
    cost = lambda r: np.where(r > 0, r * r, r * r + r**4)
    assert_allclose(reference(pg.grad(lambda p: by_simplex(lambda x: 5 + cost(x[0] - p)).x[0]))(1.0123), 1, rtol=1e-4)


@pytest.mark.filterwarnings("ignore:delta_grad")
@pytest.mark.parametrize("method", ["Nelder-Mead", "Powell", "L-BFGS-B", "TNC", "SLSQP", "COBYQA", "trust-constr"])
def test_every_method_finds_the_active_bounds(method):
    def best(p):
        cost = lambda x: np.sum((x - p) ** 2 * np.array([1, 1, 50]))
        return optimize.minimize(cost, [0.5, 0.5, 0.5], method=method, bounds=[(0, 1), (0, 2), (0, None)], tol=1e-9).x

    assert_allclose(reference(pg.jacfwd(best))(np.array([1.5, 0.7, 2e-3])), np.diag([0, 1, 1]), atol=1e-9)


def test_more_limits_may_meet_at_a_corner_than_there_are_unknowns():
    def best(p):
        total = {"type": "eq", "fun": lambda w: w.sum() - 1}
        return optimize.minimize(lambda w: w @ w - p @ w, np.ones(3) / 3, bounds=[(0, 1)] * 3, constraints=total).fun

    assert_allclose(reference(pg.grad(best))(np.array([9.0, 1.0, 2.0])), [-1, 0, 0], atol=1e-7)


def test_results_leave_with_all_of_scipys_fields():
    box, curve = optimize.Bounds(0, 9), optimize.NonlinearConstraint(lambda x: x[0] * x[1], 2, np.inf)

    def results(p):
        cost = lambda x: np.sum((x - p) ** 2)
        return (
            optimize.minimize(cost, [3, 3], bounds=box),
            optimize.minimize(cost, [3, 3], method="trust-constr", constraints=curve),
            optimize.root(lambda x: x**3 - p, [1, 1], method="broyden1"),
            optimize.least_squares(lambda x: x**3 - p, [1, 1], bounds=box),
            optimize.fsolve(lambda x: x**3 - p, [1, 1], full_output=True)[1],
            optimize.curve_fit(decay, TIMES, np.exp(-p[0] * TIMES), full_output=True)[2],
        )

    p = np.array([0.5, 2.0])
    for found, expected in zip(reference(results)(p), results(p), strict=True):
        assert type(found) is type(expected)
        assert {name: type(x) for name, x in found.items()} == {name: type(x) for name, x in expected.items()}
        assert_allclose(found.get("x", 0), expected.get("x", 0), rtol=1e-6)
        assert found.get("message") == expected.get("message")


def test_sizes_may_change_between_calls():
    def smooth(data):
        cost = lambda x: np.sum((x - data) ** 2) + np.sum(np.diff(x) ** 2)
        return optimize.minimize(cost, np.zeros(len(data)), bounds=optimize.Bounds(-9, 9), tol=1e-14).x[0]

    gradient = reference(pg.grad(smooth))
    for n in 2, 3, 40:
        steps = np.diff(np.eye(n), axis=0)
        assert_allclose(gradient(np.cos(np.arange(n))), np.linalg.inv(np.eye(n) + steps.T @ steps)[0], atol=1e-12)


@pytest.mark.parametrize("solver", ["brentq", "fsolve", "minimize"])
def test_taylor_mode(solver):
    def logarithm(p):
        if solver == "minimize":
            return optimize.minimize(lambda x: np.exp(x[0]) - p * x[0], [0.0], bounds=[(-5, 5)], tol=1e-14).x[0]
        gap = lambda x: np.exp(x) - p
        return optimize.brentq(gap, 0, 9) if solver == "brentq" else optimize.fsolve(gap, 1.0)[0]

    assert_allclose(reference(lambda p: pg.derivative(logarithm, (p,), 3)[1])(2.0), 0.25, rtol=1e-6)


@pytest.mark.filterwarnings("ignore::plaingrad.FallbackWarning")
def test_effects_happen_at_scipys_own_points(capsys):
    def f(p):
        seen = []
        root = optimize.ridder(lambda x: seen.append(x) or x * x - p, 0, 9)
        optimize.minimize(lambda x: (x[0] - p) ** 2, [0.0], options={"disp": True})
        return np.array([root, *seen])

    expected, printed = f(2.0), capsys.readouterr().out
    assert_array_equal(pg.jit(f)(2.0), expected)
    assert capsys.readouterr().out == printed


@pytest.mark.filterwarnings("ignore:The (iteration|number)")
def test_fsolve_finds_scipys_root_among_many():
    def solve(a, b, start):
        return optimize.fsolve(lambda x: a @ x + 2 * np.sin(b @ x) - 0.5, start)

    compiled, rng = native(solve), np.random.default_rng(0)
    for _ in range(300):
        a, b, start = *rng.normal(size=(2, 2, 2)), rng.normal(size=2)
        x, _, status, _ = optimize.fsolve(lambda x: a @ x + 2 * np.sin(b @ x) - 0.5, start, full_output=True)
        if status == 1:
            assert_allclose(compiled(a, b, start), x, rtol=1e-6)


def test_the_least_value_needs_no_unique_minimiser():
    def least(p):
        cost = lambda x: np.cosh(x[0] + x[1] - 1) * p[0] + (x[2] - 3) ** 2
        return optimize.minimize(cost, np.zeros(3), bounds=[(None, None), (-9, 9), (0, p[1])], tol=1e-12).fun

    assert_allclose(reference(pg.grad(least))(np.array([2.0, 1.0])), [1, -4], rtol=1e-6)


def test_callbacks_may_be_transforms_or_return_ints_on_some_paths():
    def f(p):
        loss = lambda x, shift: optimize.rosen(x) + shift * x[0]
        best = optimize.minimize(pg.value_and_grad(loss), [1, 1], p, "trust-exact", True, pg.hessian(loss), tol=1e-12)
        clipped = optimize.brentq(lambda x: -1 if x < 0.5 else x * x - p, 0, 9)
        return best.x[0] + clipped + optimize.fsolve(lambda x: x[0] - p, 1, full_output=True)[0][0]

    assert_allclose(reference(pg.grad(f))(1.0), -0.5 + 0.5 + 1, rtol=1e-7)
    assert_allclose(reference(lambda x: optimize.rosen_der(x))(TIMES), optimize.rosen_der(TIMES))


class Line:
    def __call__(self, t, slope, level):
        return slope * t + level


def test_curve_fit_counts_the_parameters_of_a_callable_object():
    fit = lambda p: optimize.curve_fit(Line(), TIMES, 3 * p * TIMES + 1)[0]
    assert_allclose(reference(pg.jacfwd(fit))(1.0), [3, 0], atol=1e-7)
