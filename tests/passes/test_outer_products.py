"""Sums of outer products over a loop run as matrix products."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from support.native_graphs import after_passes

import plaingrad as pg

ROWS = np.random.default_rng(0).normal(size=(700, 80))


def has_product(f, *args):
    products = (node for node in after_passes(f, *args).walk() if "matmul" in node.primitive.name)
    return any(node.results[0].type.shape[1] != 1 != node.inputs[0].type.shape[1] for node in products)


def gram(rows):
    total = np.eye(rows.shape[1])
    for row in rows:
        total += np.outer(row, row)
    return total


def with_a_recurrence(rows):
    state, total = np.ones(rows.shape[1]), np.ones((rows.shape[1], rows.shape[1]))
    for row in rows:
        state = np.tanh(state + row)
        total -= state[:, None] * row
    return total + state


def with_a_running_total(rows):
    total, trace = np.zeros((80, 80)), 0.0
    for row in rows:
        total += np.outer(row, row)
        trace += total[3, 4]
    return total + trace


@pytest.mark.parametrize("f", [gram, with_a_recurrence])
def test_any_number_of_strips_gives_the_sum(f):
    assert has_product(f, ROWS) and has_product(f, pg.ArrayType((None, None), float))
    compiled = pg.jit(f, fallback="error")
    for rows in ROWS, ROWS[:37, :9].copy(), ROWS[:0], ROWS[:256], ROWS[:1, :1], ROWS[:5, :0]:
        assert_allclose(compiled(rows), f(rows), atol=1e-10)


def test_a_total_that_the_loop_reads_stays():
    assert not has_product(with_a_running_total, ROWS)


@pytest.mark.parametrize("shape", [(2000, 3), (70, 90)])
def test_zero_tangents_absorb_infinities(shape):
    def mixture(amounts, spectra):
        total = np.zeros(spectra.shape[1:])
        for k in range(len(spectra)):
            total += amounts[k] * spectra[k]
        return total

    spectra = np.random.default_rng(0).random((30, *shape))
    spectra[4, 5, 1] = np.inf
    assert has_product(pg.jacfwd(mixture), np.ones(30), spectra)
    assert_allclose(pg.jacfwd(mixture)(np.ones(30), spectra), np.moveaxis(spectra, 0, 2))
