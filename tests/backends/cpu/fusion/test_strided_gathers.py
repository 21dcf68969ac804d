"""Gathers at evenly spaced indices become strided loads, and other gathers stay as they are."""

import numpy as np
import pytest
from support.native_graphs import agree, graph_of, program_of

from plaingrad.backends.cpu.fusion import tiling
from plaingrad.backends.cpu.fusion.kernel import Load
from plaingrad.primitives.indexing import Gather
from plaingrad.primitives.shapes import Iota

rng = np.random.default_rng(0)
both_ways = pytest.mark.parametrize("runtime_sizes", [False, True], ids=["static", "runtime"])


def evenly_spaced(x, square, step):
    rows, count = Iota()(square.shape[0]), square.shape[0]
    return [
        np.sum(Gather()(x, rows[:, None] + np.arange(19)), 1),
        Gather()(square, rows, count - 1 - rows) + 1,
        Gather()(x, 3 + rows * step) + 1,
        Gather()(square, np.arange(40, 0, -2)) + 1,
    ]


@both_ways
def test_windows_diagonals_and_runtime_steps(runtime_sizes):
    agree(evenly_spaced, rng.normal(size=200), rng.normal(size=(45, 45)), 4, runtime_sizes=runtime_sizes)


def test_they_need_no_indices(monkeypatch):
    kernels, plan = [], tiling.plan
    monkeypatch.setattr(tiling, "plan", lambda loops: kernels.append(loops.kernel) or plan(loops))
    program_of(graph_of(evenly_spaced, [np.ones(200), np.ones((45, 45)), 4]))
    loads = [term for kernel in kernels for term in kernel.terms if isinstance(term, Load)]
    assert loads and not any(load.inputs for load in loads)


@both_ways
def test_indices_that_are_only_partly_even(runtime_sizes):
    def picked(square, columns):
        rows = Iota()(columns.shape[0])
        uneven = np.arange(20) ** 2 % 45
        return [
            Gather()(square, rows, columns) + rows,
            Gather()(square, columns, rows - rows) + 1,
            Gather()(square, rows * rows % 45) + 1,
            Gather()(square, uneven, np.arange(20)) + 1,
        ]

    agree(picked, rng.normal(size=(45, 45)), rng.integers(45, size=37), runtime_sizes=runtime_sizes)
