"""Results that an earlier call has cached or converged to, and inputs that only decide comparisons."""

import math
import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose

import plaingrad as pg

P = np.array([0.7, 1.3])

TESTS = {
    "equal": np.array_equal,
    "close": np.allclose,
    "norm": lambda p, q: np.linalg.norm(p - q) < 1e-10,
    "isclose": lambda p, q: math.isclose(p[0], q[0]) and math.isclose(p[1], q[1]),
    "rounded": lambda p, q: np.all(np.round(p, 9) == np.round(q, 9)),
}


@pytest.mark.parametrize("name", TESTS)
@pytest.mark.parametrize("transform", [pg.grad, pg.jacfwd])
def test_a_cached_result_has_its_derivative(name, transform):
    last = {"p": np.zeros(2), "energy": 0.0}

    def energy(p):
        if not TESTS[name](p, last["p"]):
            last["p"], last["energy"] = p.copy(), np.sum(p**3)
        return last["energy"] + p[0]

    energy(P)
    assert_allclose(transform(energy)(P), 3 * P**2 + [1, 0], rtol=1e-7)
    assert np.array_equal(last["p"], P)


class Solver:
    def __init__(self):
        self.x = 1.0

    def by_newton(self, a):
        while abs(self.x**3 - a) > 1e-13:
            self.x -= (self.x**3 - a) / (3 * self.x**2)
        return self.x

    def by_relaxation(self, a):
        for _ in range(500):
            step = 0.1 * (a - self.x**3)
            self.x += step
            if abs(step) < 1e-14:
                break
        return self.x

    def loosely(self, a):
        while abs(a - self.x**3) > 1e-3:
            self.x += 0.1 * (a - self.x**3)
        return self.x


@pytest.mark.parametrize("method", ["by_newton", "by_relaxation"])
def test_a_warm_start_has_the_derivative_of_the_solution(method):
    solve = getattr(Solver(), method)
    root = solve(2.0)
    assert_allclose(pg.grad(solve)(2.0), 1 / (3 * root**2), rtol=1e-7)
    assert_allclose(pg.hessian(solve)(2.0), -2 / (9 * root**5), rtol=1e-6)


def test_a_warm_start_with_no_clear_derivative_is_an_error_at_its_test():
    solver = Solver()
    solver.loosely(2.0)
    with pytest.raises(pg.DifferentiationError, match=r"found before.*\n.*while abs"):
        pg.grad(solver.loosely)(2.0)


def test_a_first_guess_that_is_the_answer():
    def root(a, x):
        while abs(x * x - a) > 1e-13:
            x = (x + a / x) / 2
        return x

    assert_allclose(pg.vmap(pg.grad(root))(np.array([1.0, 4.0, 9.0]), np.array([1.0, 1.0, 3.0])), [1 / 2, 1 / 4, 1 / 6])


def test_state_that_is_carried_on_purpose_is_a_constant(slow_paths):
    state = {"mean": 1.0, "peak": 5.0}

    def smoothed(x):
        state["mean"] = 0.9 * state["mean"] + 0.1 * x * x
        if x > state["peak"]:
            state["peak"] = x
        return state["mean"] + x / state["peak"]

    assert_allclose([pg.grad(smoothed)(2.0) for _ in range(3)], 0.4 + 0.2)
    assert not slow_paths


def test_a_yield_surface_is_no_tolerance():
    state = {"plastic": 0.0}

    def stress(strain):
        trial = 2 * (strain - state["plastic"])
        if abs(trial) > 1:
            state["plastic"] += (trial - np.sign(trial)) / 2
        return 2 * (strain - state["plastic"])

    assert [pg.grad(stress)(strain) for strain in (0.2, 0.8, 0.7)] == [2, 0, 2]


def bisect(a):
    low, high = 0.0, 2.0
    for _ in range(5):
        middle = (low + high) / 2
        if middle**2 < a:
            low = middle
        else:
            high = middle
    return low


@pytest.mark.parametrize(
    ("function", "argument"), [(lambda a: bisect(a), 2.0), (lambda p: bisect(p[0]) * p[1], P)], ids=["whole", "part"]
)
def test_a_short_bisection_warns_once_at_its_comparison(function, argument):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        derivatives = [np.ravel(pg.grad(function)(argument))[0] for _ in range(3)]
    assert derivatives == [0, 0, 0]
    assert [(w.category, w.filename) for w in caught] == [(pg.ZeroDerivativeWarning, __file__)]
    assert caught[0].lineno == bisect.__code__.co_firstlineno + 4


@pytest.mark.filterwarnings("error")
def test_no_warning_where_an_input_has_a_derivative_or_is_held():
    assert pg.grad(lambda x: x if x > 0 else -x)(2.0) == 1
    assert pg.grad(lambda a: bisect(pg.stop_gradient(a)))(2.0) == 0
    assert pg.grad(lambda a: 1.0)(2.0) == 0
    assert pg.hessian(lambda x: np.where(x > 0, x, 2 * x))(2.0) == 0


@pytest.mark.filterwarnings("ignore::plaingrad.FallbackWarning")
def test_a_dict_with_rounded_keys_is_refused():
    cache = {}

    def cube(a):
        if (key := round(float(a), 10)) not in cache:
            cache[key] = a**3
        return cache[key] + a

    cube(1.3)
    with pytest.raises(pg.DifferentiationError):
        pg.grad(cube)(1.3)


def test_a_warm_start_that_stops_when_the_loss_does():
    state = {"x": 0.0}

    def minimiser(a):
        old = (state["x"] - a) ** 2
        for _ in range(1000):
            state["x"] -= 0.2 * (state["x"] - a)
            if old - (new := (state["x"] - a) ** 2) < 1e-20:
                break
            old = new
        return state["x"]

    minimiser(0.7)
    assert_allclose(pg.grad(minimiser)(0.7), 1, rtol=1e-5)


@pytest.mark.parametrize("search", [lambda a: 1 - 0.5 * np.sign(1 - a), lambda a: P[np.argmin((P - a) ** 2)]])
def test_a_sign_or_a_grid_search_warns(search):
    with pytest.warns(pg.ZeroDerivativeWarning):
        assert pg.grad(search)(2.0) == 0


def recursive_root(a, x=2.0):
    step = (x * x - a) / (2 * x)
    return x - step if abs(step) < 1e-12 else recursive_root(a, x - step)


def relaxed_root(a, x=2 + 1e-11):
    while abs(x * x - a) > 1e-12:
        x += 0.1 * (a - x * x)
    return x


def steady_root(a):
    """Long implicit steps from the equilibrium."""
    y = 2.0
    for _ in range(4):
        old = y
        while abs(residual := (y - old) / 1e3 + y * y - a) > 1e-12:
            y -= residual / (1e-3 + 2 * y)
    return y


@pytest.mark.parametrize("root", [recursive_root, relaxed_root, steady_root])
def test_an_iteration_that_starts_at_its_answer(root):
    assert_allclose(pg.jit(pg.grad(root), backend="vm")(4.0), 1 / 4, rtol=1e-6)
    assert_allclose(pg.jit(pg.hessian(root), backend="vm")(4.0), -1 / 32, rtol=1e-6)


@pytest.mark.parametrize("root", [recursive_root, relaxed_root])
def test_an_iteration_that_does_its_work_takes_no_slow_path(root, slow_paths):
    assert_allclose(pg.jit(pg.grad(root), backend="vm")(9.0), 1 / 6)
    assert not slow_paths


def conjugate_gradients(diagonal):
    x, residual, direction = np.zeros(4), np.ones(4), np.ones(4)
    while (size := residual @ residual) > 1e-24:
        step = size / (direction @ (diagonal * direction))
        x, residual = x + step * direction, residual - step * diagonal * direction
        direction = residual + residual @ residual / size * direction
    return x[0]


def test_an_error_that_vanishes_early_has_spared_iterations():
    gradient = pg.jit(pg.grad(conjugate_gradients), backend="vm")
    for last in (2.0, 3.0, 5.0):
        assert_allclose(gradient(np.array([2.0, 2.0, 5.0, last])), [-0.25, 0, 0, 0], atol=1e-7)


def test_a_series_that_terminates_has_the_derivative_of_those_that_do_not():
    def power(a):
        term, total, k = 1.0, 1.0, 0
        while abs(term) > 1e-16:
            term *= 0.5 * (a - k) / (k + 1)
            total, k = total + term, k + 1
        return total

    assert_allclose(pg.jit(pg.grad(power), backend="vm")(2.0), 2.25 * np.log(1.5), rtol=1e-7)


@pytest.mark.filterwarnings("ignore::plaingrad.FallbackWarning")
@pytest.mark.parametrize("key_of", [lambda x: x.tobytes(), lambda x: hash(x.tobytes()), lambda x: str(x)])
def test_a_hit_on_a_key_that_python_computes_is_refused(key_of):
    last = {"key": None, "value": 0.0}

    def square(x):
        if (key := key_of(x)) != last["key"]:
            last["key"], last["value"] = key, np.sum(x**2)
        return last["value"]

    x, gradient = np.array([1.0, 2.0]), pg.jit(pg.grad(square), backend="vm")
    square(x + 1)
    assert_allclose(gradient(x), 2 * x)
    with pytest.raises(pg.DifferentiationError, match="looked up by a key"):
        gradient(x)


def test_a_penalty_that_python_decides_on_is_no_remembered_result():
    state, is_valid = {"calls": 0, "penalty": 1e6}, pg.opaque(lambda x: bool(x[0] > 0))

    def loss(x):
        state["calls"] += 1
        if not is_valid(x):
            return state["penalty"]
        return np.sum(x**2)

    gradient = pg.jit(pg.grad(loss), backend="vm")
    assert [gradient(np.array([x])).item() for x in (1.5, -1.5)] == [3, 0]
