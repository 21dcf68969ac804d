"""Series follow from forward rules of every shape, at a cost that stays polynomial in the order."""

import math
from dataclasses import dataclass

import mpmath
import numpy as np
import pytest
import scipy.special
from numpy.testing import assert_allclose

import plaingrad as pg
from plaingrad.backends import vm
from plaingrad.ir import FLOAT, ArrayType
from plaingrad.primitives.control import For, trace
from plaingrad.staging.staged import wrap
from plaingrad.transforms.taylor import PowerSeries, Stacked, dense, jet

X = 0.4


def exact(f, order):
    with mpmath.workdps(60):
        return [float(c) for c in mpmath.taylor(f, mpmath.mpf(X), order)]


def coefficients(f, order):
    series = np.eye(order)[0]
    value, found = pg.jit(lambda x: pg.jet(f, (x,), (series,), factorial_scaled=False), backend="vm")(X)
    return [value, *found]


class Scalar(pg.Primitive):
    def infer(self, x, *rest):
        return x


class Lambert(Scalar):
    """Its derivative is in terms of its own result."""

    name = "lambert"

    def compute(self, x):
        return scipy.special.lambertw(x).real

    def jvp(self, primals, out, tangents):
        return tangents[0] / (np.exp(out) * (1 + out))


@dataclass(frozen=True)
class InversePower(Scalar):
    """Each has the next as its derivative, so the rules never close."""

    name = "inverse_power"
    n: int

    def compute(self, x):
        return x**-self.n

    def jvp(self, primals, out, tangents):
        return -self.n * InversePower(self.n + 1)(primals[0]) * tangents[0]


class TimesExp(Scalar):
    """Its rule applies it to the tangent, as that of a solve does, and yet it is no solve."""

    name, inputs = "times_exp", ("x", "factor")

    def compute(self, x, factor):
        return np.exp(x) * factor

    def jvp(self, primals, out, tangents):
        return TimesExp()(primals[0], primals[1] * tangents[0] + tangents[1])


class Times(Scalar):
    name, inputs = "times", ("a", "b")

    def compute(self, a, b):
        return a * b

    def jvp(self, primals, out, tangents):
        return Times()(tangents[0], primals[1]) + Times()(primals[0], tangents[1])


@pg.custom_jvp
def tangent(x):
    return np.tan(pg.stop_gradient(x))


@tangent.defjvp
def _(primals, tangents):
    y = tangent(*primals)
    return y, (1 + y * y) * tangents[0]


@pg.custom_jvp
def branching_exp(x):
    return np.exp(pg.stop_gradient(x))


@branching_exp.defjvp
def _(primals, tangents):
    if primals[0] > 0:
        return branching_exp(*primals), branching_exp(*primals) * tangents[0]
    return branching_exp(*primals), tangents[0] * branching_exp(*primals)


@pg.custom_jvp
def looping_exp(x):
    return np.exp(pg.stop_gradient(x))


@looping_exp.defjvp
def _(primals, tangents):
    """The loop reads the input alone, and yet it leads back to the result."""
    derivative = 0.0
    while derivative < 1:
        derivative += looping_exp(*primals)
    return looping_exp(*primals), derivative * tangents[0]


class Compounding(Scalar):
    """exp(x⁴), whose derivative is its result times what a loop finds."""

    name = "compounding"

    def compute(self, x):
        return np.exp(x**4)

    def jvp(self, primals, out, tangents):
        cube = 1.0
        while cube > 0.1:
            cube *= primals[0]
        return 4 * cube * out * tangents[0]


@pg.custom_vjp
def sine(x):
    return np.sin(pg.stop_gradient(x))


sine.defvjp(lambda x: (sine(x), np.cos(x)), lambda derivative, cotangent: (derivative * cotangent,))

CASES = {
    "derivative of the result": (Lambert(), mpmath.lambertw),
    "endless chain": (InversePower(2), lambda x: x**-2),
    "bilinear": (lambda x: Times()(np.sin(x), np.exp(x)), lambda x: mpmath.sin(x) * mpmath.exp(x)),
    "custom_jvp": (tangent, mpmath.tan),
    "custom_vjp": (sine, mpmath.sin),
    "rule with a branch": (branching_exp, mpmath.exp),
    "loop that calls the function": (looping_exp, mpmath.exp),
    "loop beside the result": (Compounding(), lambda x: mpmath.exp(x**4)),
    "large whole power": (lambda x: (x - X) ** 70 + (x + 0.6) ** 70, lambda x: (x - X) ** 70 + (x + 0.6) ** 70),
    "rule with a loop": (lambda x: np.prod(x + np.array([-X, 1.0, 2.0])), lambda x: (x - X) * (x + 1) * (x + 2)),
}


@pytest.mark.parametrize("order", [1, 2, 6, 14])
@pytest.mark.parametrize("case", CASES)
def test_series_follow_from_the_forward_rule(case, order):
    ours, theirs = CASES[case]
    assert_allclose(coefficients(ours, order), exact(theirs, order), rtol=1e-9, atol=1e-15)


def test_a_rule_that_only_looks_like_a_solve():
    assert_allclose(coefficients(lambda x: TimesExp()(x, 3.0), 4), exact(lambda x: 3 * mpmath.exp(x), 4))


def test_a_taylor_rule_replaces_the_derived_one():
    def doubled(primals, series):
        return primals[0], 2 * series[0]

    class Steep(Lambert):
        def taylor(self, primals, series):
            return primals[0], [3 * term for term in series[0]]

    assert coefficients(Steep(), 2) == [X, 3, 0]
    assert coefficients(Steep().with_rules(taylor=doubled), 2) == [X, 2, 0]
    assert coefficients(Steep().with_rules(jvp=lambda primals, out, tangents: 5 * tangents[0]), 2)[1:] == [5, 0]


def test_a_taylor_rule_with_the_wrong_shape_is_named():
    short = Lambert().with_rules(taylor=lambda primals, series: (primals[0], series[0][1:]))
    with pytest.raises(ValueError, match="taylor rule of 'lambert'"):
        coefficients(short, 3)


def test_the_derived_rule_can_be_called_from_another():
    derived = Lambert().rule("taylor")
    assert_allclose(coefficients(Lambert().with_rules(taylor=derived), 5), exact(mpmath.lambertw, 5))


def test_a_missing_rule_is_named_at_the_order_that_needs_it():
    class Cosine(Scalar):
        name, compute = "ruleless_cosine", staticmethod(np.cos)

    once = Lambert().with_rules(compute=np.sin, jvp=lambda primals, out, tangents: Cosine()(*primals) * tangents[0])
    assert Cosine().rule("taylor") is None
    assert_allclose(coefficients(once, 1), [math.sin(X), math.cos(X)])
    with pytest.raises(pg.DifferentiationError, match="ruleless_cosine"):
        coefficients(once, 2)


def graph_of(f, shape, order):
    def expand(x, series):
        (y,) = jet(trace(lambda x: [f(x)], [x.type]), [PowerSeries(x.atom, Stacked(series.atom))], order)
        return [wrap(dense(y.terms, y.value.type, order))]

    return trace(expand, [ArrayType(shape, FLOAT), ArrayType((order, *shape), FLOAT)])


def loop_depth(region):
    return max((isinstance(n.primitive, For) + loop_depth(r) for n in region.nodes for r in n.regions), default=0)


CLOSED = {
    "tan": np.tan,
    "arcsin": np.arcsin,
    "power": lambda x: x**2.5 + x**-1.5 + 2.0**x + x**13,
    "logaddexp": lambda x: np.logaddexp(x, x.T),
    "erf": scipy.special.erf,
    "solve": lambda a: np.linalg.solve(a, a.T),
    "cholesky": np.linalg.cholesky,
    "eigh": lambda a: np.linalg.eigh(a)[1],
    "primitive": Lambert(),
}


@pytest.mark.parametrize("name", CLOSED)
def test_closed_rules_are_two_loops_whatever_the_order(name):
    low, high = (graph_of(CLOSED[name], (3, 3), order) for order in (100, 300))
    assert len(list(low.walk())) == len(list(high.walk()))
    assert loop_depth(high) == 2


def test_an_endless_chain_grows_with_the_order_alone():
    low, high = (len(list(graph_of(InversePower(1), (), order).walk())) for order in (20, 40))
    assert high < 2.2 * low


def test_a_loop_that_reads_only_the_inputs_runs_once():
    graph = pg.graph(lambda x: pg.derivative(Compounding(), (x,), 20), X)
    assert [line.index("%") for line in str(graph).splitlines() if "= while" in line] == [2]


def test_a_chain_that_doubles_back_grows_with_the_order_alone():
    def size(order):
        expand = lambda v, x: pg.derivative(lambda x: scipy.special.jv(v, x), (x,), order)
        return len(str(pg.graph(expand, 0.3, X)).splitlines())

    assert size(20) < 2.2 * size(10)


def test_an_endless_chain_is_refused_past_its_limit():
    assert loop_depth(graph_of(InversePower(1), (), 64)) == 2
    with pytest.raises(pg.DifferentiationError, match="'inverse_power'.*order 65"):
        coefficients(InversePower(1), 65)


def test_rules_that_multiply_with_each_order_are_refused():
    class Forking(InversePower):
        def jvp(self, primals, out, tangents):
            return (Forking(2 * self.n)(*primals) + Forking(2 * self.n + 1)(*primals)) * tangents[0]

    with pytest.raises(pg.DifferentiationError, match="lower order"):
        coefficients(Forking(1), 30)


@pytest.mark.parametrize("order", [8, 32])
def test_all_coefficients_go_through_one_matrix_product(order):
    weights = np.random.default_rng(0).normal(size=(5, 4))
    graph = graph_of(lambda x: np.tanh(x) @ weights, (3, 5), order)
    (product,) = [node for node in graph.walk() if node.primitive.name == "scale_matmul"]
    assert product.results[0].type.size == order * 3 * 4
    series = np.zeros((order, 3, 5))
    series[0] = 1
    assert_allclose(vm.run(graph, np.zeros((3, 5)), series)[0][2], np.tile(-weights.sum(0) / 3, (3, 1)))
