"""A `try` around a solver: it has a derivative while there is nothing to catch, and catches what Python would."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize

import plaingrad as pg


def best_or_minus_one(c):
    try:
        return optimize.minimize_scalar(lambda x: (x - 1 / c) ** 2, bounds=(c, 8)).x
    except ValueError:
        return -1.0


@pytest.mark.filterwarnings("ignore::plaingrad.FallbackWarning")
def test_a_failure_does_not_spoil_later_calls():
    both = pg.value_and_grad(best_or_minus_one)
    assert_allclose([both(c) for c in (0.5, 27.0, 0.5, 27.0)], [(2, -4), (-1, 0)] * 2)


@pytest.mark.filterwarnings("ignore::plaingrad.FallbackWarning")
def test_a_call_in_which_a_solver_both_fails_and_succeeds_has_no_derivative():
    gradient = pg.grad(lambda c: sum(best_or_minus_one(each) for each in c))
    with pytest.raises(pg.DifferentiationError, match="a try block"):
        gradient(np.linspace(0.5, 27, 50))
    assert_allclose(gradient(np.full(50, 0.5)), -4)


@pytest.mark.filterwarnings("ignore::plaingrad.FallbackWarning")
def test_the_handler_runs_where_no_derivative_is_needed():
    assert_allclose(pg.vmap(best_or_minus_one)(np.array([0.5, 27.0, 0.25])), [2.0, -1.0, 4.0])
    assert pg.jit(best_or_minus_one)(27.0) == -1.0


@pytest.mark.filterwarnings("ignore::plaingrad.FallbackWarning")
def test_effects_before_a_failure_happen_once(capsys):
    def scaled(x, c, counts, rng):
        print("begun")
        counts[0] += 1
        return x * rng.random() * best_or_minus_one(c)

    counts, ours, theirs = np.zeros(1), np.random.default_rng(0), np.random.default_rng(0)
    assert_allclose(pg.grad(scaled)(2.0, 27.0, counts, ours), -theirs.random())
    assert counts[0] == 1 and ours.random() == theirs.random()
    assert capsys.readouterr().out == "begun\n"


def test_an_error_outside_the_block_is_raised():
    def twice(c):
        return best_or_minus_one(c) + optimize.brentq(lambda x: x - c, 0, 1)

    with pytest.raises(ValueError, match="different signs"):
        pg.grad(twice)(2.0)


def test_a_fit_that_may_not_converge_has_a_derivative():
    t = np.linspace(0, 1, 10)

    def slope(data):
        try:
            return optimize.curve_fit(lambda t, a: a * t, t, data)[0][0]
        except RuntimeError:
            return np.nan

    assert_allclose(pg.grad(slope)(np.sin(t)), t / (t @ t), atol=1e-9)


def test_a_bracket_that_fails_is_caught_in_compiled_code():
    def root_or_zero(c):
        try:
            return optimize.brentq(lambda x: x**3 - c, 0, 2)
        except ValueError:
            return 0.0

    assert_allclose(pg.jit(pg.vmap(pg.grad(root_or_zero)), fallback="error")(np.array([1.0, 27.0])), [1 / 3, 0])
