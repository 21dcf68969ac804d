"""Python's numbers may leave their type: an int passes 64 bits, and a power becomes a float or a complex number."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose
from support.behaviour import assert_exact, observe

import plaingrad as pg


def exponential(x, terms):
    return sum(x**k / math.factorial(k) for k in range(terms))


def sine(x, terms):
    return sum((-1) ** k * x ** (2 * k + 1) / math.factorial(2 * k + 1) for k in range(terms + 1))


def running_factorial(x, terms):
    total, factorial = 1.0, 1
    for k in range(1, terms):
        factorial *= k
        total += x**k / factorial
    return total


def bessel(x, terms):
    total = 0
    for k in range(terms):
        total += (-1) ** k / (math.factorial(k) * math.factorial(k + 1)) * (x / 2) ** (2 * k + 1)
    return total


def binomial_mean(x, terms):
    n, p = 2 * terms, x / 3
    return sum(k * math.comb(n, k) * p**k * (1 - p) ** (n - k) for k in range(n + 1))


def arcsine(x, terms):
    return sum(math.comb(2 * k, k) / (4**k * (2 * k + 1)) * (x / 2) ** (2 * k + 1) for k in range(terms))


def normalised(x, terms):
    return sum(x * math.perm(terms, k) / math.sqrt(2**k * math.factorial(terms) ** 2) for k in range(terms))


def terms_in_an_array(x, terms):
    out = np.zeros(terms + 1)
    for k in range(terms):
        out[k + 1] = out[k] + np.exp(k * np.log(x) - math.log(math.factorial(k))) + math.factorial(k) * x / 10**k
    return out[-1]


SERIES = [exponential, sine, running_factorial, bessel, binomial_mean, arcsine, normalised, terms_in_an_array]


@pytest.mark.parametrize("series", SERIES)
def test_a_series_takes_any_number_of_terms(series):
    backend = "cpu" if series is exponential else "vm"
    value, derivative = (pg.jit(f, fallback="error", backend=backend) for f in (series, pg.grad(series)))
    for terms in (10, 15, 30, 4) if series is exponential else (30, 4):
        assert_allclose(value(1.3, terms), series(1.3, terms), rtol=1e-12)
        assert_allclose(derivative(1.3, terms), (series(1.300001, terms) - series(1.299999, terms)) / 2e-6, rtol=1e-7)


def test_a_series_of_large_ints_composes_with_the_other_transforms():
    xs = np.array([0.5, 1.0])
    assert_allclose(pg.vmap(pg.grad(pg.grad(exponential)), in_axes=(0, None))(xs, 40), np.exp(xs))


def fibonacci(n):
    a, b = 0, 1
    for _ in range(n):
        a, b = b, a + b
    return a, a % 1000, -a, a > 1e20, a / b


def partitions_in_three(n):
    return sum((-1) ** j * math.comb(3, j) * (3 - j) ** n for j in range(4)) // 6


@pytest.mark.parametrize("function", [fibonacci, partitions_in_three, lambda n: (1 << n, int(2.5**n), 10**30 * n)])
def test_large_ints_are_exact(function):
    assert_exact(function, [(5,), (100,), (7,)])


def test_a_float_cannot_hold_every_factorial():
    assert_exact(exponential, [(1.0, 200), (1.0, 3)])


def test_terms_that_are_written_to_an_argument_are_added_once():
    def add_terms(out):
        for k in range(len(out)):
            out[k] += 1 / math.factorial(k)

    assert_exact(add_terms, [(np.ones(5),), (np.ones(30),)], backend="cpu")


@pytest.mark.parametrize("backend", ["vm", "cpu"])
def test_an_overflow_after_a_write_goes_on_as_a_python_int(backend):
    def step(out, n):
        out[0] += 1
        return n + n

    assert_exact(step, [(np.zeros(1), 2), (np.zeros(1), 2**62), (np.zeros(1), 3)], backend=backend)


def test_a_negative_exponent_leaves_other_powers_ints():
    assert_exact(lambda a, n, m: (a**n, a**m), [(3, 2, 39), (3, -1, 39), (3, 39, 2), (0, -1, 1)])


@pytest.mark.parametrize("backend", ["vm", "cpu"])
def test_a_fractional_power_of_a_negative_float_is_complex(backend):
    assert_exact(lambda x, y: x**y + 1, [(4.0, 0.5), (-4.0, 0.5), (-4.0, 2.0), (9.0, 0.5)], backend=backend)


def test_a_complex_power_under_grad_spoils_no_later_call():
    derivative = pg.grad(lambda x: x**1.5)
    assert observe(derivative, (-4.0,))[0] is TypeError
    assert derivative(4.0) == 3
