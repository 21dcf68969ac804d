"""The registry, inference, and primitives that users define. Built-in ones use the same class."""

from dataclasses import dataclass

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import plaingrad as pg

X = np.array([0.5, 1.0, 2.0])
computed = []


@pg.register
@dataclass(frozen=True)
class Growth(pg.Primitive):
    """exp(rate * x), with one derivative rule: all the other rules follow from it."""

    name = "growth"
    inputs = ("x",)
    outputs = ("y",)
    rate: float = 1.0

    def infer(self, x):
        return x

    def compute(self, x):
        computed.append(np.shape(x))
        return np.exp(self.rate * x)

    def jvp(self, primals, out, tangents):
        return self.rate * out * tangents[0]


@pg.register
class Halves(pg.Primitive):
    """No derivative rule, two results, and a shape that depends on an input's value."""

    name = "halves"
    inputs = ("x", "cut")
    outputs = ("head", "tail")
    value_depends = (1,)

    def infer(self, x, cut):
        sizes = (None, None) if cut.value is None else (cut.value, x.shape[0] - cut.value)
        return tuple(pg.ArrayType((size,), x.dtype) for size in sizes)

    def compute(self, x, cut):
        return x[:cut].copy(), x[cut:].copy()


def test_the_registry_builds_primitives_by_name():
    assert pg.primitives["growth"](rate=2.0) == Growth(2.0)
    assert_allclose(pg.primitives["sin"]()(X), np.sin(X))
    assert pg.primitives["py_execute"].inputs == ("script", "local_keys", "local_values")
    assert pg.primitives["py_execute"].outputs == ("result",)
    with pytest.raises(KeyError, match="growht.*growth"):
        pg.primitives["growht"]


def test_a_built_in_name_cannot_be_taken():
    with pytest.raises(ValueError, match="sin"):

        @pg.register
        class Impostor(Growth):
            name = "sin"


def test_inference_runs_nothing():
    computed.clear()
    rows = pg.ArrayType((None, 3), np.float32)
    got = pg.infer(lambda m, v: {"out": Growth()(m @ v) > 0}, rows, pg.ArrayType((3, 7), np.float64))
    assert (got["out"].shape[1:], got["out"].dtype) == ((7,), np.bool_)
    assert computed == []
    with pytest.raises(ValueError, match="3.*4"):
        pg.infer(np.matmul, rows, pg.ArrayType((4, 7), np.float64))


def test_a_shape_that_depends_on_a_value():
    assert [t.shape for t in pg.infer(lambda x: Halves()(x, 1), X)] == [(1,), (2,)]
    split = pg.jit(lambda x: Halves()(x, int(x[0]))[1] * 2.0)
    assert_array_equal(split(np.array([1.0, 5.0, 6.0])), [10.0, 12.0])
    assert_array_equal(split(np.array([2.0, 5.0, 6.0])), [12.0])


def test_constant_inputs_are_folded():
    f = pg.jit(lambda x: x + Growth()(np.zeros(3)))
    f(X)
    computed.clear()
    assert_array_equal(f(X), X + 1.0)
    assert computed == []


@pytest.mark.parametrize("backend", ["vm", "cpu"])
def test_one_jvp_rule_gives_reverse_and_taylor_mode(backend):
    def total(x):
        return np.sum(Growth(3.0)(x))

    assert_allclose(pg.jit(pg.grad(total), backend=backend)(X), 3 * np.exp(3 * X))
    fifth = pg.jit(lambda x: pg.derivative(Growth(3.0), (x,), 5)[1], backend=backend)
    assert_allclose(fifth(X), 3**5 * np.exp(3 * X))


def test_a_rule_on_the_object_beats_the_rule_of_its_name():
    clipped = Growth().with_rules(vjp=lambda primals, out, cotangent: (np.minimum(out, 2.0) * cotangent,))
    assert_allclose(pg.grad(lambda x: np.sum(clipped(x)))(X), np.minimum(np.exp(X), 2.0))
    assert_allclose(pg.grad(lambda x: np.sum(Growth()(x)))(X), np.exp(X))


def test_a_missing_rule_is_named():
    assert Halves().rule("vjp") is None and Growth().rule("vjp") is not None
    with pytest.raises(pg.DifferentiationError, match="halves"):
        pg.grad(lambda x: np.sum(Halves()(x, 1)[0]))(X)


def test_the_general_vmap_rule_maps_item_by_item():
    computed.clear()
    batch = np.stack([X, 2 * X])
    assert_allclose(pg.vmap(Growth(), in_axes=1)(batch), np.exp(batch.T))
    assert computed == [(2,)] * 3
    head, tail = pg.vmap(lambda row: Halves()(row, 2))(batch)
    assert_array_equal(np.hstack([head, tail]), batch)


def test_vmap_calls_once_where_nothing_is_mapped():
    computed.clear()
    assert_allclose(pg.vmap(lambda a, b: a * Growth()(b), (0, None))(X, X), np.outer(X, np.exp(X)))
    assert computed == [(3,)]


def test_a_vmap_rule_replaces_the_general_one():
    computed.clear()
    whole = Growth().with_rules(vmap=lambda args, axes, size: (Growth()(args[0]), axes[0]))
    assert_allclose(pg.vmap(whole)(np.ones((4, 3))), np.full((4, 3), np.e))
    assert computed == [(4, 3)]


def test_a_primitive_that_expands_needs_no_kernel_and_no_rules():
    @pg.register
    class Softplus(pg.Primitive):
        name = "softplus"
        inputs = ("x",)
        outputs = ("y",)

        def expand(self, x):
            return np.log1p(np.exp(x))

    derivative = pg.jit(pg.vmap(pg.grad(Softplus())), fallback="error")
    assert_allclose(derivative(X), 1 / (1 + np.exp(-X)))


def test_a_kernel_that_breaks_its_inferred_type_is_caught():
    short = Growth().with_rules(compute=lambda x: x[:2])
    with pytest.raises((TypeError, ValueError), match="growth"):
        pg.jit(lambda x: short(x) + 1.0)(X)


def test_a_vmap_rule_may_branch_on_its_axes_and_name_one_axis_for_all_results():
    def rule(args, axes, size):
        x, cut = args
        if axes[0] == 0:
            x = x.T
        return (x[:cut], x[cut:]), -1

    batch, halves = np.stack([X, 2 * X]), Halves().with_rules(vmap=rule)
    for axis in (0, 1):
        split = pg.jit(pg.vmap(lambda row: halves(row, 2), axis), fallback="error")
        assert_array_equal(np.hstack(split(np.moveaxis(batch, 0, axis))), batch)


@pytest.mark.parametrize(
    ("rule", "error", "cause"),
    [
        (lambda args, axes, size: args[0], TypeError, "must return a pair"),
        (lambda args, axes, size: (args[0], 2), ValueError, "axis 2"),
        (lambda args, axes, size: (args[0], 1), ValueError, r"shape \(4, 3\) where \(3, 4\)"),
    ],
)
def test_a_faulty_vmap_rule_is_named(rule, error, cause):
    with pytest.raises(error, match=f"vmap rule of 'growth'.*{cause}"):
        pg.vmap(Growth().with_rules(vmap=rule))(np.ones((4, 3)))


def test_the_general_rule_can_be_named():
    general = Growth().with_rules(vmap=Growth().rule("vmap"))
    assert_allclose(pg.vmap(general, 1)(np.eye(2, 3)), np.exp(np.eye(3, 2)))


def test_sizes_that_a_kernel_decides_are_mapped():
    tails = pg.vmap(lambda row, cut: np.sum(Halves()(row, cut)[1]))
    assert_array_equal(tails(np.stack([X, X]), np.array([1, 2])), [3.0, 2.0])


def test_a_replaced_rule_of_a_built_in_sees_one_item():
    centred = pg.primitives["sin"]().with_rules(jvp=lambda primals, out, tangents: tangents[0] - np.mean(tangents[0]))
    derivatives = pg.grad(lambda x: np.sum(pg.vmap(centred)(x)[0] * X))(np.ones((2, 3)))
    assert_allclose(derivatives, [X - X.mean(), 0 * X])
