"""A small sample of all that native code does, for a process with other settings or under valgrind."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose
from support.oracle import check_grad, check_jit

import plaingrad as pg


def network(x, weights):
    hidden = np.tanh(x @ weights)
    shifted = hidden - hidden.max(axis=1, keepdims=True)
    return np.sum(np.log(np.exp(shifted).sum(axis=0))) + np.sum(np.sin(x)[x > 0])


def diffuse(x, steps):
    x, history = x.copy(), []
    while len(history) < steps:
        x[1:-1] += 0.01 * np.sqrt(1 + (x[2:] - x[:-2]) ** 2)
        for i in range(1, len(x)):
            x[i] += 0.001 * x[i - 1] * math.cos(x[i])
        history.append(x.sum())
    return np.array(history).var()


def subdivide(x, depth):
    return np.sum(x * x) if depth == 0 else subdivide(np.sin(x), depth - 1) * subdivide(x[1:], depth - 1)


def exchange(a, b, i):
    a[...], b[...] = b * 2, a + a[i]
    return np.abs(np.exp(1j * a)), pg.opaque(np.sort)(b)


def run():
    rng = np.random.default_rng(0)
    check_grad(network, rng.normal(size=(37, 29)), rng.normal(size=(29, 43)) / 5)
    check_grad(diffuse, rng.normal(size=13), 90)
    check_grad(subdivide, rng.normal(size=11), 3)
    check_jit(lambda x: np.cumsum(np.exp(x) * x), rng.random(200_003))
    compiled = pg.jit(exchange, fallback="error")
    for length in (5, 4099, 1):
        a, b = np.ones(length), np.ones(2 * length)[::2]
        assert_allclose([*compiled(a, b, 0), a, b], np.outer([1, 2, 2, 2], np.ones(length)))
        with pytest.raises(IndexError):
            compiled(a, b, length)
    print("passed")
