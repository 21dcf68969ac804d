"""Seeded differential test: each expression on labelled data compiles whole, and agrees with the library."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from support.labelled import OF_DATASETS, OF_FRAMES, assert_same, dataset, frame, function_of, total

import plaingrad as pg

CASES = [*((source, frame) for source in OF_FRAMES), *((source, dataset) for source in OF_DATASETS)]
IDS = [f"{make.__name__}-{n}" for n, (_, make) in enumerate(CASES)]
P = np.array([0.7, 1.3])


@pytest.mark.parametrize(("source", "make"), CASES, ids=IDS)
def test_values_labels_and_dtypes_are_the_librarys(source, make):
    compiled = pg.jit(f := function_of(source), fallback="error", backend="vm")
    for seed in (0, 1, 3):  # The length changes, and then only the labels and the numbers.
        assert_same(compiled(P + seed / 10, make(seed)), f(P + seed / 10, make(seed)))


@pytest.mark.parametrize(("source", "make"), CASES, ids=IDS)
def test_the_gradient_agrees_with_differences(source, make):
    f, data = function_of(source), make(2)

    def loss(p, d):
        return total(f(p, d)) + p[0]

    expected = [(loss(P + step, data) - loss(P - step, data)) / 2e-6 for step in 1e-6 * np.eye(2)]
    assert_allclose(pg.jit(pg.grad(loss), fallback="error", backend="vm")(P, data), expected, rtol=1e-4, atol=1e-5)
