"""A recursion that enumerates the orders of a list becomes a call, where inlining it would never end."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import plaingrad as pg

GAINS = np.random.default_rng(0).random((7, 7))


def by_a_loop(gains, jobs):
    total = 0.0 if jobs else 1.0
    for j, job in enumerate(jobs):
        total += gains[len(jobs) - 1, job] * by_a_loop(gains, jobs[:j] + jobs[j + 1 :])
    return total


def by_a_generator(gains, jobs):
    if not jobs:
        return 1.0
    return sum(
        gains[len(jobs) - 1, job] * by_a_generator(gains, jobs[:j] + jobs[j + 1 :]) for j, job in enumerate(jobs)
    )


def by_tuples(gains, jobs):
    if not jobs:
        return 1.0
    return gains[0, jobs[0]] * by_tuples(gains, jobs[1:]) + by_tuples(gains, jobs[1:])


@pytest.mark.parametrize("permanent", [by_a_loop, by_a_generator])
def test_the_orders_of_seven_items_compile(permanent):
    def f(gains):
        return permanent(gains, list(range(len(gains))))

    value, gradient = pg.jit(pg.value_and_grad(f), fallback="error")(GAINS)
    assert_allclose([value, gradient[0] @ GAINS[0]], f(GAINS))


def test_a_recursion_whose_lengths_must_be_static_is_inlined_all_the_same():
    def f(gains):
        return by_tuples(gains, (0, 1, 2, 3, 4, 5, 6, 0))

    assert_allclose(pg.jit(f, fallback="error", backend="vm")(GAINS), f(GAINS))
