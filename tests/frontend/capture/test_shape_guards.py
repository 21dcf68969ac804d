"""Runtime sizes that were equal are presumed to stay so, and a call in which they part is still right."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import plaingrad as pg


def weighted(x, weights, n):
    total = np.zeros(n)
    total += weights * (x[2:] - x[:-2])
    return np.sum(total**2)


def arguments(length, weights, n):
    return np.linspace(1.0, 2.0, length) ** 2, np.linspace(0.5, 1.0, weights), n


@pytest.mark.parametrize("backend", ["cpu", "vm"])
def test_sizes_that_agreed_may_later_broadcast_or_clash(backend):
    f = pg.jit(pg.value_and_grad(weighted, argnums=1), backend=backend)
    for sizes in [(6, 4, 4), (9, 7, 7), (30, 28, 28), (9, 1, 7), (3, 7, 7), (3, 1, 5), (2, 0, 0), (12, 10, 10)]:
        x, weights, n = arguments(*sizes)
        value, derivatives = f(x, weights, n)
        terms = np.broadcast_to(2 * weights * (x[2:] - x[:-2]) ** 2, n)
        assert_allclose(value, weighted(x, weights, n))
        assert_allclose(derivatives, terms if len(weights) == n else [terms.sum()])
    for sizes in [(9, 6, 7), (9, 7, 8), (9, 7, 1)]:
        with pytest.raises(ValueError, match="broadcast"):
            f(*arguments(*sizes))


def test_one_form_serves_all_sizes_that_agree():
    f = pg.jit(weighted, backend="vm")
    for length in range(5, 12):
        f(*arguments(length, length - 2, length - 2))
    assert f.cache_info().misses == 2


def test_an_int_that_equals_a_size_needs_no_decision_at_run_time():
    graph = pg.graph(pg.grad(weighted), *arguments(50, 48, 48))
    assert "if" not in [node.primitive.name for node in graph.region.walk()]
