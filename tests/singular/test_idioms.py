"""Idioms of real packages whose derivatives came out finite and wrong."""

import functools

import numpy as np
import pytest
from support.behaviour import differences, right_or_refused

import plaingrad as pg

P = np.array([0.7, 1.3])

pytestmark = pytest.mark.filterwarnings("ignore")


def check(f, *rest, fallback, x=P):
    np.testing.assert_allclose(pg.jit(f, fallback=fallback)(x, *rest), f(x, *rest), rtol=1e-6)
    derivatives = pg.jit(pg.grad(f), fallback=fallback)(x, *rest)
    np.testing.assert_allclose(derivatives, differences(f, x, *rest), rtol=1e-3, atol=1e-7)


loose = functools.partial(check, fallback="allow")


def test_wrong_second_derivative_of_an_isolated_eigenvector():
    u = np.arange(1.0, 5.0)
    start, change = np.eye(4) + np.outer(u, u) / 7, np.cos(np.add.outer(u, u)) + np.diag(u)

    def f(t):
        return np.linalg.eigh(start + t * change)[1][0, -1] ** 2

    curvature = (f(1e-3) - 2 * f(0.0) + f(-1e-3)) / 1e-6
    np.testing.assert_allclose([pg.hessian(f)(0.0), pg.derivative(f, (0.0,), 2)[1]], curvature, rtol=1e-4)


def test_zero_gradient_after_a_call_filled_the_cache():
    last = {"p": np.zeros(2), "energy": 0.0}

    def f(p):
        if not np.array_equal(p, last["p"]):
            last["p"], last["energy"] = p.copy(), np.sum(p**3)
        return last["energy"]

    f(P)  # as minimize(f, jac=pg.grad(f)) does
    right_or_refused(f)


def test_fault_int_that_starts_as_inf_becomes_a_float():
    def f(p):
        size = float("inf")
        for candidate in (16, 8, 4):
            if candidate > 4 * p[1]:
                size = min(size, candidate)
        return np.sum(np.abs(np.fft.rfft(p, size)) ** 2)

    loose(f)
