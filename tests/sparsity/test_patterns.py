"""The kernels that find and colour a pattern, in Python and compiled."""

import numpy as np
import pytest
import scipy.sparse

from plaingrad.sparsity import patterns


@pytest.fixture(autouse=True, params=[np.inf, 0], ids=["interpreted", "compiled"])
def both_ways(request, monkeypatch):
    monkeypatch.setattr(patterns, "_INTERPRETED", request.param)


@pytest.mark.parametrize("seeds, unions, outputs", [(0, 0, 0), (0, 0, 2), (3, 0, 0), (1, 1, 1), (30, 200, 40)])
def test_a_row_has_the_seeds_that_its_output_reaches(seeds, unions, outputs):
    rng, reach = np.random.default_rng(0), list(np.eye(seeds + 1, dtype=bool)[:, 1:])
    left, right = np.zeros((2, 1 + seeds + unions), np.int32)
    for vertex in range(1 + seeds, len(left)):
        left[vertex], right[vertex] = rng.integers(vertex, size=2)
        reach.append(reach[left[vertex]] | reach[right[vertex]])
    chosen = rng.integers(len(left), size=outputs)
    assert np.array_equal(patterns.find_pattern(left, right, chosen, seeds).toarray(), np.array(reach)[chosen])


@pytest.mark.parametrize("shape, density", [((0, 3), 0), ((3, 0), 0), ((40, 50), 0.05), ((5, 200), 0.8)])
def test_no_row_has_a_colour_twice(shape, density):
    pattern = np.random.default_rng(0).random(shape) < density
    colours = patterns.colour_columns(scipy.sparse.csr_array(pattern))
    assert len(colours) == shape[1] and all(len(set(colours[row])) == row.sum() for row in pattern)
