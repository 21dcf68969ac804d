"""State that an object of a library holds, and calls that must work the first time."""

import json

import numpy as np
import pytest
from scipy import integrate, interpolate, sparse
from scipy.sparse import linalg as sparse_linalg
from support.behaviour import differences, right_or_refused

import plaingrad as pg

P = np.array([0.7, 1.3])


pytestmark = pytest.mark.filterwarnings("ignore")


def check(f, x=P):
    np.testing.assert_allclose(pg.jit(f, fallback="allow")(x), f(x), rtol=1e-6)
    slopes = pg.jit(pg.grad(f), fallback="allow")(x)
    np.testing.assert_allclose(slopes, differences(f, x), rtol=1e-3, atol=1e-7)


def through_operator():
    diagonal = np.ones(2)
    operator = sparse_linalg.LinearOperator((2, 2), matvec=lambda v: diagonal * v)

    def f(p):
        diagonal[:] = p
        return sparse_linalg.cg(operator, np.ones(2), rtol=1e-12)[0].sum()

    return f


def through_table():
    values = np.ones(2)
    table = interpolate.RegularGridInterpolator((np.array([0.0, 1.0]),), values)

    def f(p):
        values[:] = p
        return table([0.3])[0]

    return f


def through_sparse_matrix():
    entries = np.ones(2)
    matrix = sparse.csr_matrix((entries, [0, 1], [0, 1, 2]))

    def f(p):
        entries[:] = p
        return (matrix @ np.array([1.0, 2.0])).sum()

    return f


class Decay:
    def __init__(self):
        self.rate = 1.0

    def slope(self, t, y):
        return -self.rate * y


def through_integrator():
    model = Decay()
    solver = integrate.ode(model.slope).set_integrator("dopri5", rtol=1e-10, atol=1e-12)

    def f(p):
        model.rate = p[0] * p[1]
        solver.set_initial_value([1.0], 0.0)
        return solver.integrate(1.0)[0]

    return f


SHARED = [through_operator, through_table, through_sparse_matrix, through_integrator]


@pytest.mark.parametrize("make", SHARED)
def test_an_object_sees_the_write_of_this_call(make):
    np.testing.assert_allclose(pg.jit(make())(P), make()(P))


@pytest.mark.parametrize("make", SHARED)
def test_a_gradient_through_an_object_is_right_or_refused(make):
    right_or_refused(make())


def test_asarray_with_a_dtype_class_on_a_list_of_python_objects():
    def f(p):
        rows = [json.loads("[1, 2]"), json.loads("[3, 4]")]
        return np.sum(np.asarray(rows, np.float64) @ p)

    check(f)


def test_first_call_works_with_seterr_and_globals():
    def f(p):
        before = np.seterr(invalid="ignore")
        y = np.sum(np.sqrt(p))
        np.seterr(**before)
        if y > 100 and "told_the_user" not in globals():
            print("large")
        return y

    check(f)
