"""A loop that pushes on a stack runs on threads, and leaves the stack that it would on one."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import plaingrad as pg


def settle(c):
    x = 1.0
    for _ in range(30):
        x = np.cos(c * x)
    return x


def appended(x):
    found = [-1.0]
    for c in x:
        found.append(settle(c))
    return np.array(found)


def total(x):
    return sum(np.sin(c * settle(pg.stop_gradient(c))) for c in x)


@pytest.mark.parametrize("count", [0, 5, 20_003])
def test_a_list_is_filled_in_order(count):
    x = np.linspace(0, 1, count)
    assert_allclose(pg.jit(appended, fallback="error")(x), [-1, *np.broadcast_to(settle(x), count)])


def test_a_tape_is_filled_on_threads():
    x = np.linspace(0, 1, 20_003)
    assert "threaded" in {note.kind for note in pg.explain(appended, x).notes}
    assert_allclose(pg.grad(total)(x), np.cos(x * settle(x)) * settle(x))


def test_the_first_failure_is_raised():
    def looked_up(x, places):
        found = []
        for place in places:
            found.append(settle(x[place]))
        return np.array(found)

    places = np.concatenate([np.zeros(15_000, int), np.arange(777, 9_777)])
    with pytest.raises(IndexError, match="777"):
        pg.jit(looked_up, fallback="error")(np.ones(3), places)
