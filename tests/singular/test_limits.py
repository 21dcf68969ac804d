"""Every mode gives the exact first and second derivatives of a smooth function at a point where its formula is not."""

import functools

import numpy as np
import pytest
from corpus.singular_programs import CASES
from numpy.testing import assert_allclose

import plaingrad as pg


def differences(f, x, steps):
    """Sixth-order central differences, with the axis of `x` last."""
    weights = {1: 45 / 60, 2: -9 / 60, 3: 1 / 60}
    columns = [sum(w * (f(x + k * e) - f(x - k * e)) for k, w in weights.items()) / e.sum() for e in np.diag(steps)]
    return np.stack(columns, -1)


@functools.cache
def expected(name):
    """The gradient and the Hessian, in the units of the case. A third power of a distance leaves an error in h."""
    case = CASES[name]
    units = case.unit * np.ones(len(case.point))

    def both(step):
        gradient = functools.partial(differences, case.twin, steps=step * units)
        with np.errstate(all="ignore"):
            return gradient(case.point) * units, differences(gradient, case.point, step * units) * np.outer(
                units, units
            )

    return units, *both(2e-3)


def along(f, x, v):
    return pg.jet(f, (x,), ((v, 0 * v),))[1]


def pulled_back(f, x):
    return pg.vjp(f, x)[1](1.0)[0]


def in_a_batch(transform):
    def run(f, x, backend):
        batch = np.stack([x, x])
        first, second = pg.jit(pg.vmap(transform(f)), backend=backend)(batch)
        assert_allclose(first, second, rtol=1e-6, atol=1e-7 * np.abs(first).max())
        return first

    return run


def alone(transform):
    return lambda f, x, backend: pg.jit(transform(f), backend=backend, fallback="error")(x)


MODES = {
    "grad": (1, alone(pg.grad)),
    "jacfwd": (1, alone(pg.jacfwd)),
    "vjp": (1, lambda f, x, backend: pulled_back(f, x)),
    "vmap of grad": (1, in_a_batch(pg.grad)),
    "hessian": (2, alone(pg.hessian)),
    "reverse twice": (2, alone(lambda f: pg.jacrev(pg.grad(f)))),
    "forward twice": (2, alone(lambda f: pg.jacfwd(pg.jacfwd(f)))),
    "vmap of hessian": (2, in_a_batch(pg.hessian)),
    "jet": (2, None),
}


def check(name, mode, backend="cpu"):
    case, (order, run) = CASES[name], MODES[mode]
    units, gradient, hessian = expected(name)
    if run is None:
        v = np.cos(np.arange(len(units)))
        found = pg.jit(along, backend=backend)(case.function, case.point, v * units)
        want = [gradient @ v, v @ hessian @ v]
    else:
        found = run(case.function, case.point, backend) * (units if order == 1 else np.outer(units, units))
        want = gradient if order == 1 else hessian
    assert_allclose(found, want, rtol=1e-6, atol=1e-6 * max(1, np.abs(want).max()))


@pytest.mark.parametrize("name", CASES)
def test_exact_derivatives(name, request):
    """In one mode of each order, by turns, or with `--all-rows` in all of them."""
    turn = list(CASES).index(name)
    by_order = [[mode for mode in MODES if MODES[mode][0] == order] for order in (1, 2)]
    for mode in MODES if request.config.getoption("--all-rows") else [modes[turn % len(modes)] for modes in by_order]:
        check(name, mode)


@pytest.mark.parametrize("name", ["projector", "mixture", "huber_by_minimum", "guard_in_a_recursion"])
def test_the_reference_interpreter_finds_the_same(name):
    check(name, "hessian", "vm")
