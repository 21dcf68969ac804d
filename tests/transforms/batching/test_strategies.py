"""Which code runs together, in tiles or item by item, and that each way gives the numbers of a loop."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from support.vmap_oracle import check_against_loop, loop

import plaingrad as pg
from plaingrad.api.dispatch import Dispatcher
from plaingrad.frontend.driver import Request
from plaingrad.passes import prune
from plaingrad.primitives.control import Map
from plaingrad.primitives.products import MatMul

RANDOM = np.random.default_rng(0)


def graph(function, *args):
    return prune(Dispatcher(is_fixed=True).stage(Request(function, args, {})).graph)


def nodes(region, kind):
    return [node for node in region.walk() if isinstance(node.primitive, kind)]


def iterations_of_maps(function, *args):
    return [int(node.inputs[0].value) for node in nodes(graph(function, *args), Map)]


def pendulum(rate, steps=40):
    angle, speed = 1.0, 0.0
    for _ in range(steps):
        speed -= 0.1 * rate * np.sin(angle)
        angle += 0.1 * speed
    return angle


def diffuse(u):
    for _ in range(40):
        u = u + 0.1 * np.sin(u[::-1])
    return u


def halve(x):
    while x > 1.0:
        x = x / 2.0
    return x


def test_a_loop_on_scalars_runs_in_tiles_unless_the_batch_is_one():
    assert iterations_of_maps(pg.vmap(pendulum), np.ones(100)) == [7]
    assert iterations_of_maps(pg.vmap(pendulum), np.ones(16)) == []


def test_loops_on_long_vectors_and_divergent_code_run_item_by_item():
    assert iterations_of_maps(pg.vmap(diffuse), np.ones((100, 50))) == [100]
    assert iterations_of_maps(pg.vmap(lambda x: np.sin(halve(np.exp(x)))), np.ones(100)) == [100]


def test_the_graph_does_not_grow_with_the_batch():
    small, large = (list(graph(pg.vmap(halve), np.ones(n)).walk()) for n in (50, 5000))
    assert len(small) == len(large) > 3


def test_tiles_of_any_number_of_items_give_values_and_gradients():
    inside = pg.vmap(pg.value_and_grad(pendulum))
    outside = pg.grad(lambda rates: np.sum(pg.vmap(pendulum)(rates)))
    for size in (35, 32, 1, 0, 17):
        rates = RANDOM.uniform(size=size)
        derivatives = (pendulum(rates + 1e-6) - pendulum(rates - 1e-6)) / 2e-6
        assert_allclose(inside(rates), [pendulum(rates), derivatives], rtol=1e-6)
        assert_allclose(outside(rates), derivatives, rtol=1e-6)


def huber_of_layers(w, x):
    miss = np.sum(np.tanh(w @ np.tanh(w @ x)))
    return miss**2 / 2 if abs(miss) < 1 else abs(miss) - np.sum(x[x > 0])


@pytest.mark.parametrize("axis", [0, 1])
def test_the_items_share_products_around_code_that_diverges(axis):
    w, xs = RANDOM.normal(size=(10, 10)), np.moveaxis(RANDOM.normal(size=(30, 10)), 0, axis)
    derivative = pg.grad(huber_of_layers, 1)
    region = graph(pg.vmap(derivative, (None, axis)), w, xs)
    assert [node.results[0].type.size for node in nodes(region, MatMul)] == [300] * 4
    assert all(node.results[0].type.ndim == 2 for node in nodes(region, MatMul))
    assert_allclose(
        pg.vmap(derivative, (None, axis))(w, xs), loop(pg.jit(derivative, backend="vm"), (w, xs), (None, axis))
    )


def test_a_result_that_the_items_share_stays_shared_whatever_is_quicker():
    u, directions = RANDOM.normal(size=20), RANDOM.normal(size=(3, 20))
    pushes = pg.vmap(lambda v: pg.jvp(diffuse, (u,), (v,)), out_axes=(None, 0))
    value, derivatives = pg.jit(pushes, backend="vm")(directions)
    assert_allclose(value, diffuse(u))
    assert_allclose(
        derivatives, [(diffuse(u + 1e-6 * v) - diffuse(u - 1e-6 * v)) / 2e-6 for v in directions], rtol=1e-5
    )


def test_tiles_nest():
    rates = RANDOM.uniform(size=(18, 20))
    assert_allclose(pg.vmap(pg.vmap(pendulum), 1, 1)(rates), pendulum(rates))


def test_a_loop_of_a_shared_length_may_change_its_sizes():
    def grow(x, n):
        terms = [x]
        for _ in range(n):
            terms.append(terms[-1] * x)
        return np.array(terms)

    check_against_loop(grow, (RANDOM.uniform(size=20), np.int64(3)), (0, None), "cpu")
