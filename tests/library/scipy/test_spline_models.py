"""Models on splines in native code, under each transform, and the cost of their loops."""

import numpy as np
import pytest
from corpus.scipy_splines import PROGRAMS
from scipy.integrate import solve_ivp
from scipy.interpolate import CubicSpline, interp1d, make_interp_spline
from support import oracle

import plaingrad as pg
from plaingrad.ir import Const

IN_PLACE = {"accumulate", "push", "pop", "if"}


@pytest.mark.parametrize("f, x", PROGRAMS.values(), ids=PROGRAMS)
def test_gradient_vmap_and_second_order(f, x):
    fast, v = oracle.native(pg.value_and_grad(f)), oracle.direction(x)
    value, gradient = fast(x)
    np.testing.assert_allclose([value, gradient @ v], [f(x), oracle.difference(f, x, ())], rtol=1e-6)
    batch = np.stack([x, x + 1e-3 * v])
    np.testing.assert_allclose(oracle.native(pg.vmap(f))(batch), [f(row) for row in batch], rtol=1e-9)
    expected = oracle.difference(lambda x: fast(x)[1], x, ())
    np.testing.assert_allclose(oracle.native(pg.hvp(f))(x, v), expected, rtol=1e-4, atol=1e-6 * abs(expected).max())


@pytest.mark.parametrize("make", [CubicSpline, make_interp_spline, interp1d])
def test_the_gradient_of_a_scalar_evaluation_touches_no_whole_array(make):
    def orbit(y, x):
        spline, u = make(x, y), np.float64(0.3)
        for _ in range(777):
            u = spline(u)[()]
        return u

    x = np.linspace(0, 1, 5000)
    graph = pg.graph(pg.grad(orbit), x, x).region
    loops = [node for node in graph.walk() if node.primitive.name == "for" and node.inputs[0] == Const(777)]
    inner = [node for loop in loops for node in loop.regions[0].walk()]
    assert len(loops) == 2
    assert {node.primitive.name for node in inner if node.results and node.results[0].type.ndim} <= IN_PLACE


def test_a_reshaped_slice_and_its_base_are_both_read_in_loops_and_branches():
    def f(p):
        table, total = p[4:].reshape(6, 6), 0.0
        for i in range(40):
            row = p[i % 3 : i % 3 + 36].reshape(2, 18)
            for j in range(i % 4):
                total += table[j, i % 6] * p[i] * table.T[1, j] if p[j] > 0 else row[1, j] * row.sum()
        return total + np.sum(table**2)

    oracle.check_reverse_over_reverse(f, np.cos(np.arange(40.0)))


def test_a_spline_drives_an_initial_value_problem():
    def swing(controls):
        torque = CubicSpline(np.linspace(0, 3, len(controls)), controls)
        found = solve_ivp(lambda t, y: [y[1], torque(t) - np.sin(y[0])], (0, 3), [1.0, 0], rtol=1e-10, atol=1e-12)
        return found.y[0, -1]

    u = np.cos(np.linspace(0, 4, 6))
    expected = (swing(1.001 * u) - swing(0.999 * u)) / 2e-3
    np.testing.assert_allclose(oracle.native(pg.grad(swing))(u) @ u, expected, rtol=1e-5)
