"""An object keeps its identity through a deep copy, a transform's result, and a call that starts again."""

import copy

import numpy as np
import pytest
from support.behaviour import X, Y, assert_alike, assert_right_derivative, assert_same_behaviour

import plaingrad as pg


def array_under_two_keys(x):
    u = x * 2
    state = copy.deepcopy({"u": u, "v": u})
    state["u"] += 1
    return np.sum(state["v"] ** 2 + u)


def list_under_two_keys(x):
    row = [x[0]]
    first, second = copy.deepcopy((row, row))
    first.append(x[1])
    return sum(second) + 2 * sum(row)


def views_of_one_array(x):
    first, second, whole = copy.deepcopy([x[:2], x[:2], x])
    first += 1
    return second.sum() + whole.sum()


def list_that_holds_itself(x):
    ring = [x[0]]
    ring.append(ring)
    copied = copy.deepcopy(ring)
    copied[1][0] = x[1]
    return copied[0] * ring[0]


@pytest.mark.parametrize("f", [array_under_two_keys, list_under_two_keys, views_of_one_array, list_that_holds_itself])
def test_a_deep_copy_shares_what_the_original_shares(f):
    assert_same_behaviour(f, (X,))
    assert_right_derivative(f, X)


def test_a_deep_copy_shares_on_just_the_paths_on_which_the_original_does():
    def f(x):
        u = x * 2
        first, second = copy.deepcopy([u, u if x[0] > 1 else x * 3])
        first += 1
        return second

    assert_same_behaviour(f, (X,), (Y,), fallback="allow")


@pytest.mark.parametrize("transform", [pg.grad, pg.jacfwd])
def test_a_transform_returns_outer_containers_themselves(transform):
    def f(x):
        history, state = [1.0], {"a": 1.0}

        def loss(y):
            return np.sum(y**2), (history, {"state": state})

        _, (same, holder) = transform(loss, has_aux=True)(x)
        same.append(x[0])
        holder["state"]["a"] = x[1]
        return history, state

    assert_alike(pg.jit(f, fallback="error", backend="vm")(X), ([1.0, X[0]], {"a": X[1]}))


def test_a_write_by_python_reaches_an_array_that_python_comes_to_hold():
    def f(x, rng):
        chain = [x]
        while chain[-1][0] < 2:
            chain.append(chain[-1] * 1.3)
        rng.shuffle(x)
        return np.array(chain)

    assert_same_behaviour(f, *[(X, np.random.default_rng(0))] * 2, fallback="allow")


def test_python_writes_the_view_that_a_condition_chooses():
    def f(x, n):
        pg.opaque(np.copyto)(x[::-1] if n != 1 else x, np.arange(6.0))
        return x * 2

    assert_same_behaviour(f, (X, 3), (X, 1), (X, 3), (X, 1))


def test_python_writes_either_of_two_views_that_overlap():
    fill = pg.opaque(lambda a, b, n: (a, b)[n].fill(7.0))

    def f(x, n):
        fill(x[:3], x[1:], n)
        return x * 2

    assert_same_behaviour(f, (X, 0), (X, 1), (X, 0), (X * np.nan, 0), (X, 1))
