"""A derivative that raises has made the writes that the function makes before it raises."""

import types

import numpy as np
import pytest
from numpy.testing import assert_allclose
from support.behaviour import assert_alike, differences

import plaingrad as pg

P = np.array([0.7, 1.3])
TRANSFORMS = {
    "grad": pg.grad,
    "jvp": lambda f: lambda p, *rest: pg.jvp(lambda p: f(p, *rest), (p,), (P,)),
    "vjp": lambda f: lambda p, *rest: pg.vjp(lambda p: f(p, *rest), p)[1](1.0),
    "jet": lambda f: lambda p, *rest: pg.jet(lambda p: f(p, *rest), (p,), ([P, P],)),
    "jacfwd": pg.jacfwd,
    "jacrev": pg.jacrev,
    "hessian": pg.hessian,
    "sparse": lambda f: pg.hessian(f, sparse=True),
    "vmap": lambda f: lambda p, *rest: pg.vmap(lambda p: pg.grad(f)(p, *rest))(p[None]),
}


def new_model():
    return types.SimpleNamespace(steps=0, path=np.zeros(4), last=None)


def simulate(p, model, n):
    total = 0.0
    for i in range(n):
        model.steps += 1
        model.last = np.abs(p - 0.9) * i
        model.path[i] = np.sin(total + p[0]) * p[1]
        total += model.path[i] ** 2
    return total


@pytest.mark.parametrize(("name", "backend"), [*((name, "vm") for name in TRANSFORMS), ("grad", "cpu")])
def test_the_writes_before_a_failed_check_are_kept(name, backend):
    compiled = pg.jit(TRANSFORMS[name](simulate), fallback="error", backend=backend)
    compiled(P, new_model(), 3)
    for function, model in (compiled, mine := new_model()), (simulate, theirs := new_model()):
        with pytest.raises(IndexError):
            function(P, model, 9)
    assert_alike(mine, theirs)


def test_the_derivative_is_right_when_nothing_is_raised():
    assert_allclose(pg.grad(simulate)(P, new_model(), 4), differences(simulate, P, new_model(), 4))


def test_a_write_to_the_differentiated_argument_is_kept():
    def f(p, limit):
        p *= 2
        if p[0] > limit:
            raise ValueError
        p *= 2
        return p @ p

    with pytest.raises(ValueError):
        pg.grad(f)(p := P.copy(), 1.0)
    assert_allclose(p, 2 * P)


def test_what_python_writes_before_it_raises_is_kept():
    model = new_model()

    @pg.opaque
    def fail():
        model.path[0] += 10
        raise KeyError

    def f(p):
        model.path[0] = 1
        fail()
        return p @ p

    with pytest.raises(KeyError):
        pg.grad(f)(P)
    assert model.path[0] == 11
