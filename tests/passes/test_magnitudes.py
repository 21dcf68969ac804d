"""The square of a magnitude is smooth at zero, and keeps its value everywhere."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import plaingrad as pg

# Each is v[0]² + v[1]².
SQUARES = {
    "abs": lambda v: np.sum(np.abs(v) ** 2),
    "abs times abs": lambda v: np.sum(abs(v) * abs(v)),
    "abs of a square": lambda v: np.sum(abs(v * v)),
    "abs in units": lambda v: 9 * np.sum((abs(v) / 3) ** 2),
    "complex abs": lambda v: abs(v[0] + 1j * v[1]) ** 2,
    "hypot": lambda v: np.hypot(v[0], v[1]) ** 2,
    "norm": lambda v: np.linalg.norm(v) ** 2,
    "norm in units": lambda v: (3 * np.linalg.norm(v)) ** 2 / 9,
    "norm of each row": lambda v: np.sum(np.square(np.linalg.norm(v[:, None], axis=1, keepdims=True))),
    "root of a dot product": lambda v: np.sqrt(v @ v) ** 2,
    "root mean square": lambda v: 2 * np.sqrt(np.mean(v**2)) ** 2,
}


def in_vm(f):
    return pg.jit(f, backend="vm", fallback="error")


@pytest.mark.parametrize("name", SQUARES)
def test_second_derivatives_at_zero(name):
    f, origin = SQUARES[name], np.zeros(2)
    assert_allclose(in_vm(pg.hessian(f))(origin), 2 * np.eye(2))
    assert_allclose(in_vm(lambda v: pg.derivative(f, (v,), 2))(origin), (0, 4))


@pytest.mark.parametrize("magnitude", [abs, np.linalg.norm, lambda x: abs(1j * x)])
def test_even_powers_at_zero(magnitude):
    assert in_vm(lambda x: pg.derivative(lambda x: magnitude(x) ** 4, (x,), 4)[1])(0.0) == pytest.approx(24)


@pytest.mark.parametrize("magnitude", [abs, np.linalg.norm])
def test_runtime_exponents(magnitude):
    def f(x, p):
        return magnitude(x) ** p

    assert in_vm(pg.hessian(f))(0.0, 2.0) == 2
    assert in_vm(pg.grad(f))(0.0, 1.0) == 0
    assert in_vm(lambda x, p: pg.derivative(lambda x: f(x, p), (x,), 4)[1])(0.0, 4) == pytest.approx(24)
    assert_allclose(in_vm(pg.grad(f, (0, 1)))(-3.0, 2.0), (-6, 9 * np.log(3)))


@pytest.mark.parametrize("name", SQUARES)
def test_values_are_kept(name):
    f, compiled = SQUARES[name], in_vm(SQUARES[name])
    with np.errstate(all="ignore"):
        for v in map(np.array, itertools.product([0.0, -0.3, 1e-200, 1e200, -np.inf, np.nan], repeat=2)):
            assert_allclose(compiled(v), f(v), rtol=1e-15)


def test_scaling_still_prevents_overflow():
    def f(x, unit):
        return (abs(x) / unit) ** 2 + (np.hypot(x, x) / unit) ** 2

    assert in_vm(f)(-1e200, 1e200) == pytest.approx(3)


def test_other_roots_keep_their_rounding_and_their_domain():
    x = np.array([2.0, -1.0])
    with np.errstate(invalid="ignore"):
        assert_array_equal(in_vm(lambda x: np.sqrt(x) ** 2)(x), np.sqrt(x) ** 2)


@pytest.mark.parametrize("backend", ["vm", "cpu"])
def test_no_square_exceeds_that_of_the_greatest_magnitude(backend):
    def room(x, y):
        total = 0.0
        for r in np.sqrt(x**2 + y**2), np.hypot(x, y), abs(x + 1j * y):
            most = r.max(axis=1, keepdims=True)
            total += abs((most**2 - r**2).min(axis=1)).sum() + abs((1 - (r / most) ** 2).min(axis=1)).sum()
        return total

    x, y = np.random.default_rng(0).random((2, 40, 3))
    assert pg.jit(room, backend=backend)(x, y) == 0
    assert pg.jit(pg.value_and_grad(room), backend=backend)(x, y)[0] == 0
