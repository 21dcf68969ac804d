"""Every row of `tables/`, against plain NumPy."""

import runpy
import sys
from datetime import date
from pathlib import Path

import numpy as np
import pytest
from support import numpy_table as table
from support import special_routines

from plaingrad.staging import hooks

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning", "ignore:Arrays of 2-dimensional vectors")

ROWS = table.read_rows(Path(__file__).parent / "tables")
ROTATION = 23  # The days in which each result has its turn in the slowest test.
LISTING = runpy.run_path(str(Path(__file__).parents[2] / "tools" / "list_functions.py"))


def has_arrays(row):
    return any(map(np.ndim, row.inputs))


def rows_where(condition=lambda row: True):
    return pytest.mark.parametrize("row", list(filter(condition, ROWS)), ids=lambda row: row.place)


@rows_where()
@pytest.mark.parametrize("backend", ["vm", "cpu"])
def test_results_views_and_errors_are_numpys(row, backend):
    table.check_values(row, backend)


@rows_where(lambda row: not row.raises)
def test_results_are_laid_out_as_numpys_are(row):
    rank = max(map(np.ndim, row.inputs), default=0)
    for lay_out in list(table.LAYOUTS.values())[: max(rank, 1)]:
        table.check_layouts(row, lay_out, "vm")


@rows_where(has_arrays)
def test_sizes_may_be_runtime_values(row):
    table.check_runtime_sizes(row, "vm")


@rows_where(lambda row: has_arrays(row) and not row.raises)
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("backend", ["vm", "cpu"])
def test_nan_and_inputs_without_elements_or_axes(row, backend):
    for replaced in table.WITH_NAN, table.EMPTY, table.WITHOUT_AXES:
        table.check_awkward(row, replaced, backend)


@rows_where(table.is_differentiable)
def test_grad_vmap_and_jet(row):
    table.check_transforms(row, "vm", has_runtime_sizes=False)


def pytest_generate_tests(metafunc):
    """Each result is compiled by itself, since LLVM's time grows faster than the size of a function."""
    if "part" in metafunc.fixturenames:
        parts = [part for row in ROWS if not row.raises for part in row.parts() if table.is_differentiable(part)]
        if not metafunc.config.getoption("--all-rows"):
            parts = parts[date.today().toordinal() % ROTATION :: ROTATION]
        metafunc.parametrize("part", parts, ids=lambda part: part.place)


def test_grad_vmap_and_jet_natively_with_runtime_sizes(part):
    table.check_transforms(part, "cpu", has_runtime_sizes=True)


def test_the_rows_name_all_that_compiles():
    named = {id(thing) for row in ROWS + table.read_leaves() if not row.raises for thing in row.callables}
    # The builtins are the frontend's, and `test_complexes.py` has `cmath`.
    modules = [name for name in LISTING["MODULES"] if name not in ("builtins", "cmath", "scipy.stats")]
    compiled = {
        f"{module}.{name}": getattr(sys.modules[module], name)
        for module in modules
        for name in LISTING["compiled_names"](module)
    }
    named |= {
        id(compiled.get(f"scipy.special.{name}")) for name in (*special_routines.CASES, *special_routines.HARMONICS)
    }
    # A solver, which takes a function, has tests of its own.
    named |= {id(f) for f in compiled.values() if hasattr(hooks.find_implementation(f), "callback_parameters")}
    assert [name for name, thing in compiled.items() if id(thing) not in named] == []
    assert len({id(thing) for name, thing in compiled.items() if name.startswith("numpy.")}) >= 300
