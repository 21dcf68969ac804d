"""Limits inside loops, batches and other derivatives, and beside effects."""

import numpy as np
import pytest
from corpus.singular_programs import CASES, FEATURES, LABELS, matern, stable_sigmoid
from numpy.testing import assert_allclose
from scipy import special

import plaingrad as pg


def kernel(x, scale=1.0):
    return matern(np.linalg.norm(x) / scale)


def mixture(w, a=1.0):
    return np.logaddexp(np.log(w) + a, np.log(1 - w))


@pytest.mark.parametrize("backend", ["cpu", "vm"])
def test_each_item_of_a_batch_has_its_own_limit(backend, slow_paths):
    w = np.tile([0.0, 0.5, 1.0], 50)
    derivatives = pg.jit(pg.vmap(pg.grad(mixture)), backend=backend)(w)
    assert_allclose(derivatives, (np.e - 1) / (w * np.e + 1 - w), rtol=1e-9)
    assert len(slow_paths) == 1


def test_items_that_branch_share_one_slow_path(slow_paths):
    def sigmoid(x):
        e = np.exp(-abs(x))
        for _ in range(int(abs(x))):
            e = e * 1.0
        return 1 / (1 + e) if x >= 0 else e / (1 + e)

    x = np.tile([0.0, -2.5], 100)
    assert_allclose(pg.vmap(pg.grad(sigmoid))(x), special.expit(x) * special.expit(-x))
    assert len(slow_paths) == 1


def test_nested_batches():
    w, a = np.array([0.0, 0.25]), np.array([1.0, 2.0, 3.0])
    derivatives = pg.vmap(pg.vmap(pg.grad(mixture), (0, None)), (None, 0))(w, a)
    assert_allclose(derivatives, np.expm1(a)[:, None] / (1 + w * np.expm1(a)[:, None]))


def test_an_independent_loop_keeps_its_lanes_and_its_limits():
    def derivatives(w, out):
        for i in range(len(w)):
            out[i] = pg.grad(mixture)(w[i])

    w, out = np.linspace(0, 1, 100_000), np.zeros(100_000)
    pg.jit(derivatives)(w, out)
    assert_allclose(out, (np.e - 1) / (w * np.e + 1 - w), rtol=1e-9)
    assert {"vectorised", "threaded"} <= {note.kind for note in pg.explain(derivatives, w, out).notes}


def test_newtons_method_from_a_singular_start():
    def loss(w):
        z = FEATURES @ w
        return np.sum(np.maximum(z, 0) - z * LABELS + np.log1p(np.exp(-abs(z)))) + w @ w

    def fit(w):
        for _ in range(8):
            w = w - np.linalg.solve(pg.hessian(loss)(w) - np.eye(3) * 2 * (w @ w == 0), pg.grad(loss)(w))
        return w

    w = pg.jit(fit)(np.zeros(3))
    assert_allclose(FEATURES.T @ (special.expit(FEATURES @ w) - LABELS) + 2 * w, 0, atol=1e-8)


@pytest.mark.parametrize("outer", [pg.grad, pg.jacfwd, lambda f: lambda a: pg.derivative(f, (a,), 1)[1]])
def test_a_limit_has_derivatives_in_what_does_not_move_it(outer):
    def derivative(a):
        return pg.grad(mixture)(0.0, a)

    def curvature(scale):
        return pg.hessian(kernel)(np.zeros(2), scale)[0, 0]

    def derivatives(a):
        return np.sum(pg.vmap(pg.grad(mixture), (0, None))(np.array([0.0, 0.0]), a))

    assert_allclose(outer(derivative)(0.7), np.exp(0.7))
    assert_allclose(outer(derivatives)(0.7), 2 * np.exp(0.7))
    assert_allclose(outer(curvature)(2.0), 2 / 3 / 8, rtol=1e-6)


def test_a_limit_has_a_derivative_in_a_large_array():
    def derivative(table):
        return pg.grad(lambda w: mixture(w, table[7]))(0.0)

    assert_allclose(pg.grad(derivative)(np.zeros(5000)), np.arange(5000) == 7, atol=1e-9)


def test_a_simulation_from_rest_has_a_gradient():
    def final(start):
        x = start
        for _ in range(3):
            x = x + 0.5 * pg.grad(kernel)(x)
        return x[0]

    assert_allclose(pg.grad(final)(np.zeros(2)), [(1 - 0.5 / 3) ** 3, 0], atol=1e-8)


def test_hvp_and_a_third_order():
    assert_allclose(pg.hvp(kernel)(np.zeros(2), np.array([3.0, 6.0])), [-1, -2])
    assert_allclose(pg.derivative(stable_sigmoid, (0.0,), 3)[1], -1 / 8)
    assert_allclose(pg.grad(pg.grad(pg.grad(stable_sigmoid)))(0.0), -1 / 8)


@pytest.mark.parametrize("name", ["logarithm_at_identity", "polar_rotation", "mixture", "logistic_loss"])
def test_single_precision(name):
    case = CASES[name]

    def narrow(p):
        return case.function(p).astype(np.float32)

    found = pg.grad(narrow)(case.point.astype(np.float32))
    assert found.dtype == np.float32
    assert_allclose(found, pg.grad(case.function)(case.point), atol=2e-6)


def test_a_complex_argument():
    assert_allclose(pg.jacfwd(lambda z: np.cos(np.sqrt(z)), holomorphic=True)(0j), -0.5)


def test_changing_sizes():
    curvature = pg.hessian(kernel)
    for size in (2, 3, 5, 1):
        assert_allclose(curvature(np.zeros(size)), -np.eye(size) / 3, atol=1e-8)


def test_only_the_differentiated_name_of_an_array_moves():
    def both(x):
        return pg.hessian(lambda y: kernel(x - y))(x)

    assert_allclose(pg.jit(both)(np.ones(2)), -np.eye(2) / 3, atol=1e-8)


@pytest.mark.parametrize(
    "transform", [pg.grad, pg.jacfwd, lambda f: lambda *a: pg.vjp(lambda w: f(w, *a[1:]), a[0])[1](1.0)[0]]
)
def test_effects_and_writes_happen_once(transform, capsys):
    def noisy(w, calls, rng):
        print("called")
        calls[0] += 1
        return mixture(w, rng.normal())

    calls, rng, twin = np.zeros(1), np.random.default_rng(3), np.random.default_rng(3)
    assert_allclose(pg.jit(transform(noisy), fallback="allow")(0.0, calls, rng), np.expm1(twin.normal()))
    assert (capsys.readouterr().out, calls[0], rng.random()) == ("called\n", 1, twin.random())


def test_a_function_that_overwrites_its_argument():
    def in_place(x):
        x[:] = np.sqrt(x)
        return np.sum(x * x)

    x = np.array([0.0, 4.0])
    assert_allclose(pg.grad(in_place)(x), [1, 1])
    assert list(x) == [0, 2]


def test_checkpoints_and_rules_of_ones_own():
    @pg.custom_jvp
    def double(x):
        return 2 * x

    double.defjvp(lambda primals, tangents: (double(primals[0]), 2 * tangents[0]))

    def loss(w):
        return pg.checkpoint(mixture)(double(w))

    assert_allclose(pg.grad(loss)(0.0), 2 * (np.e - 1))
    assert_allclose(pg.hessian(loss)(0.0), -4 * (np.e - 1) ** 2)
