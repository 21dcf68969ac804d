"""Custom rules and checkpoints, in the places and on the arguments that users put them."""

import functools
import math

import numpy as np
import pytest
import scipy.optimize
from numpy.testing import assert_allclose

import plaingrad as pg

X = np.array([0.3, -1.2, 0.8, 1.5])
GAIN = 2.0


@pg.custom_jvp
def hidden_sine(x):
    return np.sin(pg.stop_gradient(x))


@hidden_sine.defjvp
def _(primals, tangents):
    return hidden_sine(primals[0]), np.cos(primals[0]) * tangents[0]


@pg.custom_vjp
def hidden_exp(x):
    return np.exp(pg.stop_gradient(x))


def exp_forward(x):
    y = hidden_exp(x)
    return y, {"derivative": y, "note": "kept"}


hidden_exp.defvjp(exp_forward, lambda kept, cotangent: (kept["derivative"] * cotangent,))


def test_outside_a_transform_it_is_the_function_itself():
    assert_allclose([hidden_sine(X), hidden_exp(X), pg.checkpoint(np.cos)(X)], [np.sin(X), np.exp(X), np.cos(X)])
    assert hidden_sine.__name__ == "hidden_sine"


def test_rules_serve_every_mode_and_order_inside_control_flow():
    def f(x):
        y = x[0]
        for value in x:
            y = hidden_sine(y * value) if value > 0.5 else hidden_exp(y * value)
        return y

    pg.check_grads(f, (X,), order=2)


def test_a_rule_inside_recursion_reads_a_global_afresh(monkeypatch):
    scaled = pg.custom_jvp(lambda x: x)
    scaled.defjvp(lambda primals, tangents: (primals[0], GAIN * tangents[0]))

    def deep(x):
        return x if x > 3 else scaled(deep(x + 1))

    derivative = pg.grad(deep)
    assert derivative(0.5) == 8.0
    monkeypatch.setitem(globals(), "GAIN", 3.0)
    assert derivative(0.5) == 27.0


def test_a_rule_sees_its_closure_as_it_was_at_the_call():
    def f(x, limits):
        total = 0.0
        for i in range(len(x)):
            limit = limits[i] * 2

            @pg.custom_vjp
            def clipped(v):
                return v

            clipped.defvjp(lambda v: (v, None), lambda _, cotangent: (min(cotangent, limit),))
            total += 3 * clipped(x[i])
        return total

    assert_allclose(pg.grad(f)(X, np.array([1.0, 2.0, 0.5, 9.0])), [2.0, 3.0, 1.0, 3.0])


def test_a_closure_over_the_differentiated_value_is_refused():
    def f(x):
        times = pg.custom_jvp(lambda v: v * x)
        times.defjvp(lambda primals, tangents: (times(primals[0]), x * tangents[0]))
        return times(x)

    with pytest.raises(pg.DifferentiationError, match="closes over"):
        pg.grad(f)(2.0)


def test_containers_keywords_ints_and_held_arguments():
    @functools.partial(pg.custom_vjp, nondiff_argnums=(0,))
    def layer(activation, model, axis=0, shift=1.0):
        return {"out": activation(model["w"] * model["b"][0]).sum(axis) + shift}

    def forward(activation, model, axis, shift):
        return layer(activation, model, axis, shift), model["w"]

    def backward(activation, w, cotangent):
        return {"w": activation(w) * cotangent["out"], "b": None}, None, 5.0 * cotangent["out"]

    layer.defvjp(forward, backward)
    found = pg.grad(lambda model, s: layer(np.cos, model, shift=s)["out"], (0, 1))({"w": X, "b": [2.0]}, 0.5)
    assert_allclose(found[0]["w"], np.cos(X))
    assert (found[0]["b"], found[1]) == ([0.0], 5.0)


def test_a_python_number_keeps_an_arrays_dtype_in_a_rule():
    times = pg.custom_jvp(lambda x, k: x * k)
    times.defjvp(lambda p, t: (times(*p), t[0] * p[1] + p[0] * t[1]))
    value, tangent = pg.jvp(times, (X.astype(np.float32), 2.0), (np.ones(4, np.float32), 0.0))
    assert value.dtype == tangent.dtype == np.float32
    assert_allclose(tangent, 2.0)


def test_a_linear_function_may_apply_itself_to_its_tangent():
    flip = pg.custom_jvp(lambda x: x[::-1] * np.arange(4))
    flip.defjvp(lambda primals, tangents: (flip(primals[0]), flip(tangents[0])))
    assert_allclose(pg.grad(lambda x: flip(x).sum())(X), [3.0, 2.0, 1.0, 0.0])


def test_a_forward_rule_may_iterate_on_its_tangent():
    @pg.custom_jvp
    def fixed_point(a):
        y = 0.0
        for _ in range(60):
            y = math.cos(a * y)
        return y

    @fixed_point.defjvp
    def _(primals, tangents):
        (a,), (da,) = primals, tangents
        y, dy = fixed_point(a), 0.0
        for _ in range(60):
            dy = -math.sin(a * y) * (a * dy + y * da)
        return y, dy

    pg.check_grads(fixed_point, (0.7,))


@pytest.mark.filterwarnings("ignore::plaingrad.FallbackWarning")
@pytest.mark.parametrize("calls_itself", [True, False])
def test_a_rule_gives_python_code_a_derivative(calls_itself):
    def solve(a):
        return float(scipy.optimize.broyden1(lambda r: r**3 - a, 1.5, f_tol=1e-13))

    cube_root = pg.custom_vjp(solve)

    def forward(a):
        root = cube_root(a) if calls_itself else solve(a)
        return root, root

    cube_root.defvjp(forward, lambda root, cotangent: (cotangent / (3 * root**2),))
    assert_allclose(pg.grad(lambda a: cube_root(a) ** 2)(8.0), 1 / 3, rtol=1e-9)


@pytest.mark.filterwarnings("ignore::plaingrad.FallbackWarning")
def test_a_backward_rule_may_record_the_cotangents():
    seen = []
    spy = pg.custom_vjp(lambda x: x)

    def backward(_, cotangent):
        seen.append(float(cotangent))
        return (cotangent,)

    def f(x):
        for _ in range(3):
            x = 2 * spy(x)
        return x

    spy.defvjp(lambda x: (x, None), backward)
    assert pg.grad(f)(1.0) == 8.0
    assert seen == [2.0, 4.0, 8.0]


@pytest.mark.parametrize(
    ("backward", "error", "cause"),
    [
        (lambda _, c: c, TypeError, "tuple"),
        (lambda _, c: (c, c), TypeError, "tuple"),
        (lambda _, c: (c[1:],), ValueError, r"shape \(3,\)"),
    ],
)
def test_a_malformed_backward_rule_is_refused(backward, error, cause):
    identity = pg.custom_vjp(lambda x: x)
    identity.defvjp(lambda x: (x, None), backward)
    with pytest.raises(error, match=cause):
        pg.grad(lambda x: identity(x).sum())(X)


def test_a_missing_rule_and_a_write_are_refused_only_by_derivatives():
    @pg.custom_jvp
    def doubled(x):
        x *= 2
        return x.sum()

    x = X.copy()
    assert_allclose([pg.jit(doubled)(x), x.sum()], 2 * X.sum())
    with pytest.raises(pg.DifferentiationError, match="doubled has no rule"):
        pg.grad(doubled)(x)
    doubled.defjvp(lambda p, t: (2 * p[0].sum(), 2 * t[0].sum()))
    with pytest.raises(pg.DifferentiationError, match="doubled writes"):
        pg.grad(doubled)(x)


def advance(u, rate, steps):
    for _ in range(steps):
        u[1:] += rate * np.sin(u[:-1])


def test_a_checkpoint_may_write_in_place_and_changes_no_derivative():
    def simulate(x, rate, block):
        u = x.copy()
        for _ in range(3):
            block(u, rate, 4)
        return np.sum(u * u)

    plain, saved = (pg.value_and_grad(simulate, (0, 1))(X, 0.1, block) for block in (advance, pg.checkpoint(advance)))
    assert_allclose(np.hstack([saved[0], *saved[1]]), np.hstack([plain[0], *plain[1]]), rtol=1e-12)
    pg.check_grads(lambda x: simulate(x, 0.1, pg.checkpoint(advance)), (X,), order=2)


def test_a_checkpoint_repeats_no_effect(capsys):
    def f(x, rng):
        def block(y):
            print("block")
            return y * y * rng.normal()

        return pg.checkpoint(block)(x)

    value, derivative = pg.jit(pg.value_and_grad(f), fallback="allow")(3.0, np.random.default_rng(1))
    assert_allclose([value, derivative], np.array([9.0, 6.0]) * np.random.default_rng(1).normal())
    assert capsys.readouterr().out == "block\n"


def test_nondiff_argnums_may_count_from_the_end():
    power = pg.custom_jvp(lambda x, n: x**n, nondiff_argnums=-1)
    power.defjvp(lambda n, primals, tangents: (primals[0] ** n, 10 * n * tangents[0]))
    assert pg.grad(power)(2.0, 3) == 30


def test_a_function_among_the_arguments_may_be_a_residual():
    apply = pg.custom_vjp(lambda f, x: f(x))
    apply.defvjp(lambda f, x: (f(x), (f, x)), lambda kept, c: (None, 2 * c * pg.grad(kept[0])(kept[1])))
    assert_allclose(pg.vmap(pg.grad(lambda x: apply(lambda y: y**3, x)))(X), 6 * X**2)


def test_a_pullback_may_be_a_residual():
    def grow(x):
        while abs(x) < 1:
            x = 2 * np.sin(x)
        return x

    flipped = pg.custom_vjp(grow)
    flipped.defvjp(lambda x: pg.vjp(grow, x), lambda pullback, cotangent: pullback(-cotangent))
    assert_allclose(pg.grad(lambda x: pg.vmap(flipped)(x).sum())(X), -pg.vmap(pg.grad(grow))(X))


def test_a_checkpoint_returns_the_very_arrays_and_containers_that_it_was_given():
    def step(state, u):
        u *= state["rate"]
        return state, [u]

    def f(rate):
        state, u = {"rate": rate}, X.copy()
        same_state, (same_u,) = pg.checkpoint(step)(state, u)
        same_state["rate"] = 3 * rate
        same_u[1:] = 0
        return state["rate"] * u.sum()

    assert_allclose(pg.value_and_grad(f)(2.0), [f(2.0), 12 * X[0]])


def test_a_backward_rule_sees_one_item_unless_the_call_reads_nothing_mapped():
    clipped = pg.custom_vjp(lambda w: w)
    clipped.defvjp(lambda w: (w, None), lambda _, cotangent: (np.clip(cotangent, -1.0, 1.0),))
    xs = np.full(5, 3.0)
    assert pg.vmap(pg.grad(lambda w, x: clipped(w) * x), (None, 0))(1.0, xs).sum() == 5
    assert pg.grad(lambda w: pg.vmap(lambda x: clipped(w) * x)(xs).sum())(1.0) == 1
