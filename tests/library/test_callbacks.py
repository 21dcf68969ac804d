"""Closure conversion and the implicit-function rule, through a small solver of the tests' own."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import plaingrad as pg
from plaingrad.library.support.callbacks import CustomFunction, convert, jacobian, takes_callbacks
from plaingrad.library.support.implicit import implicit
from plaingrad.staging import hooks


def iterate(f, parameters, x):
    for _ in range(30):
        y, slope = jacobian(lambda x: f(parameters, x), x)
        x = x - (np.linalg.solve(slope, y) if slope.ndim else y / slope)
    return x


def solve(func, x0, args=()):
    return func(x0, *args)


@hooks.implements(solve)
@takes_callbacks("func", "args")
def _solve(func, x0, args=()):
    f, parameters = convert(func, [x0], args)
    return implicit(f, parameters, hooks.stage(iterate, f, parameters, x0))


def doubled(x):
    return 2 * x


@hooks.implements(doubled)
def _doubled(x):
    def forward(primals):
        return twice(*primals), [], lambda _, cotangents: [5 * cotangents[0]]

    twice = CustomFunction(lambda x: [2 * x], lambda xs, dxs: (twice(*xs), [3 * dxs[0]]), forward)
    return twice(x)[0]


class Gap:
    def __init__(self, target):
        self.target = target

    def __call__(self, x, power):
        return x**power - self.target


def native(f, backend="cpu"):
    return pg.jit(f, fallback="error", backend=backend)


def test_a_scalar_root_has_derivatives_of_every_order():
    f = lambda p: solve(Gap(p), 1.0, args=(2,))
    assert_allclose(native(pg.grad(f))(4.0), 0.25)
    assert_allclose(native(pg.grad(pg.grad(f)))(4.0), -1 / 32)
    assert_allclose(native(lambda p: pg.derivative(f, (p,), 3)[1])(4.0), 3 / 8 / 32)
    assert_allclose(native(pg.vmap(pg.grad(f)))(np.array([1.0, 4.0])), [0.5, 0.25])


def test_a_system_of_runtime_size():
    f = lambda p: np.sum(solve(lambda x, gap: gap(x, 2), np.ones(len(p)), args=(Gap(p),)))
    gradient, hessian = native(pg.grad(f), "vm"), native(pg.hessian(f), "vm")
    for p in np.arange(1.0, 3), np.arange(1.0, 4):
        assert_allclose(gradient(p), 0.5 / np.sqrt(p))
        assert_allclose(hessian(p), np.diag(-0.25 * p**-1.5), atol=1e-14)


def test_each_mode_takes_its_own_rule():
    assert native(pg.jacfwd(lambda x: doubled(x)))(1.0) == 3
    assert native(pg.grad(lambda x: pg.vmap(lambda y: doubled(y))(x).sum()))(np.ones(1)) == 5


@pytest.mark.parametrize("effect", ["append", "print", "python"])
def test_a_callback_with_an_effect_is_refused(effect):
    def f(p):
        seen = []

        def gap(x):
            if effect == "append":
                seen.append(x)
            elif effect == "print":
                print(x)
            else:
                x = float(x.hex() and x)
            return x - p

        return solve(gap, 1.0)

    with pytest.raises(pg.FallbackError, match="its callback"):
        native(f)(2.0)
