"""How the derivative modes find and run the rules of users' primitives."""

import numpy as np
import pytest
from corpus.differentiable_graphs import build, compiled, derivative, gradient
from numpy.testing import assert_allclose

from plaingrad.ir import ArrayType, Location, at
from plaingrad.staging.errors import DifferentiationError
from plaingrad.staging.primitive import Primitive

X = np.array([0.5, 1.0, 2.0])


class Cube(Primitive):
    name = "cube"

    def infer(self, x):
        return x

    def compute(self, x):
        return x**3


class Flip(Primitive):
    """Linear, so its forward rule is itself."""

    name = "flip"

    def infer(self, x):
        return x

    def compute(self, x):
        return x[::-1] * np.arange(3)

    def jvp(self, primals, out, tangents):
        return self(tangents[0])

    def transpose(self, operands, cotangent):
        return [(cotangent * np.arange(3))[::-1]]


class Both(Primitive):
    name, inputs, outputs = "both", ("x", "y", "n"), ("product", "count")

    def infer(self, x, y, n):
        return x, ArrayType((), np.int64)

    def compute(self, x, y, n):
        return x * y * n, n

    def jvp(self, primals, out, tangents):
        x, y, n = primals
        return n * (tangents[0] * y + x * tangents[1]) + tangents[2], None


def derivatives(primitive, x=X):
    """The derivative of the sum in both modes, which must agree."""

    def f(x):
        return np.sum(primitive(x))

    found = compiled(gradient(f), 3)(x)
    assert_allclose(compiled(derivative(f, np.ones(3)), 3)(x), found.sum())
    return found


def test_one_jvp_rule_serves_both_modes():
    assert_allclose(derivatives(Cube().with_rules(jvp=lambda p, out, t: 3 * p[0] ** 2 * t[0])), 3 * X**2)


def test_a_jvp_rule_may_loop_over_its_tangent():
    def looping(primals, out, tangents):
        derivative = 3 * tangents[0]
        for _ in range(int(primals[0][2])):
            derivative = derivative * primals[0]
        return derivative

    assert_allclose(derivatives(Cube().with_rules(jvp=looping)), 3 * X**2)


def test_a_linear_primitive_is_transposed_by_its_own_rule():
    assert_allclose(derivatives(Flip()), [2.0, 1.0, 0.0])


def test_a_rule_gets_real_zeros():
    assert_allclose(derivatives(lambda x: Both()(x, X, 2)[0]), 2 * X)


def test_a_primitive_with_no_rule_is_expanded():
    assert_allclose(derivatives(Cube().with_rules(expand=lambda x: x * x * x)), 3 * X**2)


def test_a_jvp_rule_on_the_object_beats_a_vjp_rule_of_the_class():
    class Blunt(Cube):
        def vjp(self, primals, out, cotangent):
            return (cotangent,)

    assert_allclose(compiled(gradient(lambda x: np.sum(Blunt()(x))), 3)(X), 1.0)
    assert_allclose(derivatives(Blunt().with_rules(jvp=lambda p, out, t: 2 * t[0])), 2.0)


def test_zero_times_anything_is_zero_in_a_rule():
    steep = Cube().with_rules(jvp=lambda p, out, t: t[0] / (p[0] - 1), vjp=lambda p, out, c: (c * (1 / (p[0] - 1)),))
    assert_allclose(compiled(gradient(lambda x: steep(x)[2]), 3)(X), [0.0, 0.0, 1.0])
    assert_allclose(compiled(derivative(lambda x: np.sum(steep(x)), np.eye(3)[2]), 3)(X), 1.0)


def test_the_derived_vjp_rule_can_be_called():
    assert Cube().rule("vjp") is None
    assert_allclose(compiled(lambda x: Flip().rule("vjp")((x,), Flip()(x), x)[0], 3)(X), [4.0, 1.0, 0.0])


@pytest.mark.parametrize("rule", [np.sin, lambda t: t * t, lambda t: 1 / t, lambda t: t + 1, lambda t: t * (t > 0)])
def test_a_jvp_rule_that_is_not_linear_is_refused(rule):
    with pytest.raises(DifferentiationError, match="cube.*not linear"):
        build(gradient(lambda x: np.sum(Cube().with_rules(jvp=lambda p, out, t: rule(t[0]))(x))), 3)


@pytest.mark.parametrize("mode", [gradient, lambda f: derivative(f, X)])
def test_a_missing_rule_names_the_line_and_the_primitive(mode):
    def f(x):
        with at(Location("model.py", 12, "f")):
            y = Cube()(x)
        return np.sum(y)

    with pytest.raises(DifferentiationError, match="model.py:12.*cube"):
        build(mode(f), 3)


def test_a_missing_rule_off_the_path_is_harmless():
    assert_allclose(derivatives(lambda x: x * Cube()(np.floor(x))), [0.0, 1.0, 8.0])


@pytest.mark.parametrize("size", [3, None])
def test_a_derivative_of_the_wrong_shape_is_refused(size):
    short = Cube().with_rules(vjp=lambda p, out, c: (c[1:],))
    with pytest.raises(ValueError, match="vjp rule of 'cube'.*2"):
        compiled(gradient(lambda x: np.sum(short(x))), size)(X)
