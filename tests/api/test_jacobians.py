"""Jacobians and Hessians: their layout, their options, and their use by SciPy."""

import tracemalloc
from typing import NamedTuple

import numpy as np
import pytest
import scipy.integrate
import scipy.optimize
from numpy.testing import assert_allclose

import plaingrad as pg

X = np.array([0.3, -1.2, 0.8, 1.5])

each_mode = pytest.mark.parametrize("jacobian", [pg.jacfwd, pg.jacrev])


class Pair(NamedTuple):
    gain: float
    table: np.ndarray


@each_mode
def test_the_results_structure_and_axes_come_first(jacobian):
    def f(pair, offset):
        return {"rows": pair.gain * pair.table.sum(axis=1) + offset, "total": pair.table[0, 1] ** 2}

    table = np.arange(6.0).reshape(2, 3)
    found = jacobian(f, argnums=(0, 1))(Pair(2.0, table), np.ones(2))
    (rows, offset), (total, nothing) = found["rows"], found["total"]
    assert type(rows) is Pair
    assert_allclose(rows.gain, [3.0, 12.0])
    assert_allclose(rows.table, 2 * np.eye(2)[:, :, None] * np.ones(3), strict=True)
    assert_allclose(offset, np.eye(2))
    assert_allclose(total.table, [[0, 2, 0], [0, 0, 0]])
    assert total.gain == 0 and np.shape(total.gain) == () and nothing.shape == (2,)


@each_mode
def test_aux_keywords_writes_and_effects_happen_once(jacobian, capsys):
    def f(x, *, power):
        print("run")
        x **= power
        return x[:2], {"last": x[-1]}

    x = X.copy()
    found, aux = jacobian(f, has_aux=True)(x, power=2)
    assert_allclose(found, np.diag(2 * X)[:2])
    assert_allclose([*x, aux["last"]], [*X**2, 2.25])
    assert capsys.readouterr().out == "run\n"


@each_mode
def test_sizes_may_change_or_be_zero(jacobian):
    compiled = jacobian(lambda x: x[x > 0] ** 2)
    for x in (X, X[:3], X[1:2], X[:0]):
        assert_allclose(compiled(x), np.diag(2 * x)[x > 0], strict=True)


@each_mode
def test_complex_numbers_need_holomorphic(jacobian):
    z = X * (1 + 2j)
    assert_allclose(jacobian(np.sin, holomorphic=True)(z), np.diag(np.cos(z)))
    with pytest.raises(TypeError, match="holomorphic"):
        jacobian(np.sin)(z)


def test_every_order_of_modes_agrees_through_control_flow():
    def f(x):
        y = x.copy()
        while y[0] < 3:
            for i in range(1, len(y)):
                y[i] += np.sin(y[i - 1]) if y[i] > 0 else y[i - 1] * x[i] / 4
            y[0] += 1
        return np.sum(y**2)

    expected = scipy.optimize.approx_fprime(X, pg.grad(f))
    for outer in (pg.jacfwd, pg.jacrev):
        for inner in (pg.jacfwd, pg.jacrev):
            assert_allclose(outer(inner(f))(X), expected, rtol=1e-4, atol=1e-5)


def test_hessian_with_aux_and_hvp_with_more_arguments():
    hessian, aux = pg.hessian(lambda x: (np.sum(x**3), x[0]), has_aux=True)(X)
    assert_allclose(hessian, np.diag(6 * X))
    assert aux == X[0]
    product = pg.hvp(lambda model, k: k * np.sum(model["w"] ** 3))({"w": X}, {"w": np.arange(4)}, 2.0)
    assert_allclose(product["w"], 12 * X * np.arange(4))


def test_scipy_takes_them_as_they_are():
    t = np.linspace(0, 1, 9)

    def residuals(p, y):
        return p[0] * np.exp(p[1] * t) - y

    fit = scipy.optimize.least_squares(residuals, [1.0, 0.0], pg.jacfwd(residuals), args=(2 * np.exp(-t),))
    assert_allclose(fit.x, [2.0, -1.0], atol=1e-7)

    def stiff(_, y):
        return np.array([-y[0], 1e4 * (y[0] - y[1])])

    path = scipy.integrate.solve_ivp(stiff, (0, 1), [1.0, 0.0], "Radau", jac=pg.jacfwd(stiff, 1), rtol=1e-8)
    assert_allclose(path.y[:, -1], np.exp(-1), rtol=1e-3)


@each_mode
def test_many_unit_vectors_go_in_batches(jacobian):
    def f(x, shift):
        y = x.copy()
        for i in range(1, len(y)):
            y[i] += y[i - 1] * 0.5
        return y**2 + shift, shift * x[0]

    compiled = jacobian(f, (0, 1))
    for size in (70, 33, 5):
        x, lag = np.linspace(1, 2, size), np.subtract.outer(np.arange(size), np.arange(size))
        weights = np.tril(0.5**lag)
        (dx, dshift), (first, last) = compiled(x, 3.0)
        assert_allclose(dx, 2 * (weights @ x)[:, None] * weights)
        assert_allclose([dshift, first], [np.ones(size), 3 * np.eye(size)[0]])
        assert last == x[0]


@each_mode
def test_effects_happen_once_however_many_vectors_there_are(jacobian, capsys):
    def f(x):
        for i in range(len(x)):
            if x[i] == 1:
                print("one")
            x = x * 1.0
        return x**2

    x = np.arange(40.0)
    assert_allclose(pg.jit(jacobian(f), backend="vm")(x), np.diag(2 * x))
    assert capsys.readouterr().out == "one\n"


def test_memory_does_not_grow_as_the_square_of_the_inputs():
    x = np.linspace(0, 1, 3000)
    compiled = pg.jit(pg.jacfwd(lambda x: np.sum(np.sin(x) * x[::-1])), backend="vm")
    tracemalloc.start()
    try:
        found, peak = compiled(x), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert_allclose(found, np.cos(x) * x[::-1] + np.sin(x[::-1]))
    assert peak < x.nbytes * len(x) / 4


@each_mode
def test_a_hessian_goes_through_recursion_at_any_size(jacobian):
    def product(x):
        return x[0] if len(x) == 1 else product(x[: len(x) // 2]) * product(x[len(x) // 2 :])

    compiled = jacobian(jacobian(product))
    for x in (X, X[:3]):
        assert_allclose(compiled(x), x.prod() / np.outer(x, x) * (1 - np.eye(len(x))), atol=1e-14)


@each_mode
def test_dtypes_are_kept_and_an_int_result_has_no_derivative(jacobian):
    derivative, none = pg.jit(jacobian(lambda x: (x * x, np.argsort(x))), backend="vm")(X.astype(np.float32))
    assert_allclose(derivative, np.diag(2 * X).astype(np.float32), strict=True)
    assert none.shape == (4, 4) and not none.any()


def test_an_array_that_does_not_compile_is_not_taken_for_a_constant():
    with pytest.raises(TypeError, match="argument 0 holds an array of float16"):
        pg.jacfwd(lambda p: p["a"])({"a": X, "b": X.astype(np.float16)})


@each_mode
@pytest.mark.parametrize("size", [2, 40])
def test_the_jacobian_of_an_int_or_a_bool_is_float_zeros(jacobian, size):
    for block in jacobian(lambda x: (x > 0, np.argmax(x)))(np.ones(size)):
        assert block.dtype == float and block.shape[-1] == size and not block.any()
