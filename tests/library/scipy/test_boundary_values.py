"""`solve_bvp`: values against SciPy, and derivatives against those of closed forms."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.integrate import solve_bvp
from support.oracle import direction, native

import plaingrad as pg

P = np.array([0.6, 1.2, 1.5])


def on_vm(function):
    return pg.jit(function, fallback="error", backend="vm")


def bratu(strength, **options):
    def rates(x, y):
        return np.vstack([y[1], -strength * np.exp(y[0]) * np.ones(x.size)])

    return solve_bvp(rates, lambda a, b: np.array([a[0], b[0]]), np.linspace(0, 1, 5), np.zeros((2, 5)), **options)


def test_the_result_is_scipys():
    def f(strength):
        def slopes(x, y):
            return np.array([[0 * x, 1 + 0 * x], [-strength * np.exp(y[0]), 0 * x]])

        return bratu(strength, tol=1e-5, fun_jac=slopes)

    found, expected = on_vm(f)(1.0), f(1.0)
    assert type(found) is type(expected) and found.keys() == expected.keys()
    assert (found.message, found.success, found.niter, found.p) == (expected.message, True, expected.niter, None)
    assert type(found.sol) is type(expected.sol)
    for name in ("x", "y", "yp"):
        assert_allclose(found[name], expected[name], atol=1e-12)
    assert_allclose(found.sol.c, expected.sol.c, atol=1e-8)
    assert_allclose(found.sol(P, 1), expected.sol(P, 1))


def fin(p):
    """The temperature along a cooling fin of length p[2], with an insulated tip."""
    x = np.linspace(0, p[2], 5)
    ends = lambda base, tip: [base[0] - p[1], tip[1]]
    found = solve_bvp(lambda x, y: [y[1], p[0] ** 2 * y[0]], ends, x, np.ones((2, len(x))), tol=1e-7)
    return found.sol(0.4)[0] + found.y[0, -1] + found.yp[0, 0]


def fin_exactly(p):
    return p[1] * ((np.cosh(p[0] * (p[2] - 0.4)) + 1) / np.cosh(p[0] * p[2]) - p[0] * np.tanh(p[0] * p[2]))


def eigenvalue(p):
    x = np.linspace(0, p[2], 7)
    found = solve_bvp(
        lambda x, y, k: np.vstack([y[1], (p[0] - k[0]) * y[0]]),
        lambda a, b, k: np.array([a[0], b[0], a[1] - p[1]]),
        x,
        np.array([np.sin(2 * x), np.cos(2 * x)]),
        p=[5],
        tol=1e-7,
    )
    return found.p[0]


def pellet(p):
    """Diffusion with a reaction in a sphere."""
    rates, ends = lambda r, y: np.array([y[1], p[0] ** 2 * y[0]]), lambda a, b: np.array([a[1], b[0] - p[1]])
    return solve_bvp(rates, ends, np.linspace(0, 1, 5), np.ones((2, 5)), S=[[0, 0], [0, -2]], tol=1e-7).y[0, 0]


def unloaded(p):
    """The solution is zero, so SciPy needs no more nodes. The conditions are periodic."""
    rates = lambda x, y: np.array([y[1], y[0] - (p[0] - 0.6) * np.cos(2 * np.pi * x)])
    return solve_bvp(rates, lambda a, b: a - b, np.linspace(0, 1, 3), np.zeros((2, 3)), tol=1e-8).sol(0.1)[0]


@pytest.mark.parametrize(
    ("f", "exact"),
    [
        (eigenvalue, lambda p: p[0] + (np.pi / p[2]) ** 2),
        (pellet, lambda p: p[1] * p[0] / np.sinh(p[0])),
        (unloaded, lambda p: (p[0] - 0.6) * np.cos(0.2 * np.pi) / (1 + 4 * np.pi**2)),
    ],
)
def test_a_gradient_is_that_of_the_closed_form(f, exact):
    assert_allclose(native(pg.grad(f))(P), on_vm(pg.grad(exact))(P), rtol=1e-6, atol=1e-7)


def test_transforms_compose():
    def transform(f):
        return lambda p: pg.vmap(pg.hvp(f), (0, None))(np.stack([p, p**2]), direction(P))

    assert_allclose(native(transform(fin))(P), on_vm(transform(fin_exactly))(P), rtol=1e-5)


def test_a_failure_has_no_derivative():
    def f(strength):
        found = bratu(strength, tol=1e-4, max_nodes=20)
        return found.y[1, 0], found.status

    (_, status), gradient = on_vm(pg.value_and_grad(f, has_aux=True))(5.0)
    assert status == f(5.0)[1] != 0 and np.isnan(gradient)


def slope_at_start(force, ends, tol):
    rates = lambda x, y: np.vstack([y[1], force(x, y[0])])
    conditions = lambda a, b: np.array([a[0] - ends[0], b[0] - ends[1]])
    return solve_bvp(rates, conditions, np.linspace(0, 1, 5), np.zeros((2, 5)), tol=tol).y[1, 0]


def test_a_derivative_with_a_layer_that_the_mesh_lacks_is_nan():
    f = lambda p: slope_at_start(lambda x, y: y + p * np.exp(-(((x - 0.3) / 0.004) ** 2)), (0, 0), 1e-3)
    assert np.isnan(on_vm(pg.grad(f))(0.0))


def test_a_kink_that_moves_leaves_only_the_first_derivative():
    f = lambda p: slope_at_start(lambda x, y: 5 * np.maximum(y, 0), (-1, p), 1e-2)
    first, second = on_vm(lambda p: pg.jvp(pg.grad(f), (p,), (1.0,)))(1.0)
    assert_allclose(first, (f(1.01) - f(0.99)) / 0.02, rtol=1e-2)
    assert np.isnan(second)
