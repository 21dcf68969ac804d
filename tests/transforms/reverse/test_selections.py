"""A loop that keeps one of its candidates has the derivative of that one, and no tape."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from support.behaviour import assert_right_derivative

import plaingrad as pg

POINTS = np.random.default_rng(0).normal(size=(9, 2))
X = np.array([0.7, 1.3])


def has_tape(f):
    return any(node.primitive.name == "push" for node in pg.graph(pg.grad(f), X).region.walk())


def farthest(x):
    best = 3 * x[0] ** 2
    for point in POINTS:
        best = max(best, np.sum(np.sin(x * point)))
    return best**2


def nearest_with_payload(x):
    least, payload = np.inf, x * x
    for i in range(len(POINTS)):
        distance, candidate = 0.0, x * POINTS[i]
        for j in range(len(x)):
            distance += (x[j] - POINTS[i, j]) ** 2
        payload = np.where(distance >= least, payload, candidate)
        least = min(least, distance)
    return least * np.sum(payload)


def running_maxima(x):
    best, total = x[1], 0.0
    for point in POINTS:
        best = max(best, np.sum(x * point) ** 2)
        total += best
    return total


def depends_on_the_best(x):
    best = x[1]
    for point in POINTS:
        best = max(best, np.sum(x * point) + 0.5 * best)
    return best


@pytest.mark.parametrize("f", [farthest, nearest_with_payload, running_maxima, depends_on_the_best])
def test_only_a_winner_that_nothing_else_reads_is_differentiated_alone(f):
    assert has_tape(f) == (f in (running_maxima, depends_on_the_best))
    assert_right_derivative(f, X, np.array([0.1, 0.9]), np.array([-3.0, 0.2]))


def test_second_derivatives_and_batches_follow_the_winner():
    points = np.array([X, [0.1, 0.9]])
    found = pg.jit(pg.vmap(pg.jacrev(pg.grad(farthest))), fallback="error")(points)
    assert_allclose(found, pg.jit(pg.vmap(pg.jacfwd(pg.jacfwd(farthest))), backend="vm")(points))


def test_an_empty_loop_keeps_its_start():
    def f(x, n):
        best = 2 * x[0]
        for i in range(n):
            best = max(best, x[i + 1] ** 2)
        return best

    gradient = pg.jit(pg.grad(f), fallback="error")
    assert_allclose([gradient(X, 0), gradient(X, 1)], [[2, 0], [0, 2.6]])
