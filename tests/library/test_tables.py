"""Every row of `tables/`, against plain NumPy."""

from pathlib import Path

import pytest
from numpy.testing import assert_allclose
from numpy_table import along_a_line, check_runtime_sizes, check_values, differences, is_differentiable, read_rows

import plaingrad as pg

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning", "ignore:Arrays of 2-dimensional vectors")

ROWS = read_rows(Path(__file__).parent / "tables")
every_row = pytest.mark.parametrize("row", ROWS, ids=lambda row: row.place)
differentiable_rows = pytest.mark.parametrize("row", list(filter(is_differentiable, ROWS)), ids=lambda row: row.place)


@every_row
@pytest.mark.parametrize("backend", ["vm", "cpu"])
def test_results_views_and_errors_are_numpys(row, backend):
    check_values(row, backend)


@every_row
def test_sizes_may_be_runtime_values(row):
    check_runtime_sizes(row, "vm")


@differentiable_rows
def test_gradient_matches_differences(row):
    function = along_a_line(row)
    slope = pg.jit(pg.grad(function), fallback="error", backend="vm")(0.0)
    assert_allclose(slope, differences(function)[0], rtol=1e-4, atol=1e-6)
