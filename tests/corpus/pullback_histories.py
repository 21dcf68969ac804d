"""Calls of `vjp` in turn, in a module that a new process can import."""

import operator

import numpy as np
from numpy.testing import assert_allclose
from scipy import stats

import plaingrad as pg


def product(a, b):
    return a * b


HISTORIES = {
    "an internal TypeError": [
        (product, [(1, 4), (3, 4)]),
        (product, [(3, 4), (1,)]),
        (product, [(3, 4), (3, 4)]),
        (product, [(1,), (1, 4)]),
        (product, [(3, 4), (1, 4)]),
    ],
    "a wrong cotangent": [
        (np.outer, [(3,), (3,)]),
        (np.fmax, [(3, 4), (3, 4)]),
        (np.fmax, [(1,), (1,)]),
        (stats.norm.pdf, [(4, 3), (1, 3), (4, 1)]),
    ],
}


def pull_back_in_turn(name, apply=operator.call):
    rng = np.random.default_rng(0)
    for f, shapes in HISTORIES[name]:
        point = [rng.random(shape) + 0.5 for shape in shapes]
        steps = [1e-6 * rng.normal(size=shape) for shape in shapes]
        value, pullback = pg.vjp(f if f is product else lambda *args: f(*args), *point)
        weights = rng.normal(size=value.shape)
        change = f(*map(np.add, point, steps)) - f(*map(np.subtract, point, steps))
        assert_allclose(2 * sum(map(np.vdot, apply(pullback, weights), steps)), np.vdot(weights, change), rtol=1e-5)
