"""SciPy's compiled routines, against SciPy itself."""

from datetime import date

import numpy as np
import pytest
import scipy
from numpy.testing import assert_allclose, assert_array_equal
from support import numpy_table as table

import plaingrad as pg

ROWS = table.read_leaves()
ROTATION = 3  # The days in which each row has its turn under the transforms.


def native(function, backend="vm"):
    return pg.jit(function, fallback="error", backend=backend)


@pytest.mark.parametrize("row", ROWS, ids=lambda row: row.place)
def test_values_and_layouts_are_scipys(row):
    table.check_values(row, "vm")
    table.check_layouts(row, np.ascontiguousarray, "vm")


def pytest_generate_tests(metafunc):
    if "sampled" in metafunc.fixturenames:
        rows = (
            ROWS if metafunc.config.getoption("--all-rows") else ROWS[date.today().toordinal() % ROTATION :: ROTATION]
        )
        metafunc.parametrize("sampled", rows, ids=lambda row: row.place)


def test_grad_vmap_and_jet(sampled):
    table.check_transforms(sampled, "vm", has_runtime_sizes=False)


def test_lapack_runs_natively_on_runtime_sizes():
    def log_determinant(a):
        factor, info = scipy.linalg.lapack.dpotrf(a)
        return 2 * np.log(np.diag(factor)).sum() + info

    slope = native(pg.grad(log_determinant), "cpu")
    for n in 2, 3, 4:
        assert_allclose(slope(2 * np.eye(n)), np.eye(n) / 2)


def test_a_failed_factorisation_is_lapacks_and_has_no_derivative():
    def factor(a):
        return scipy.linalg.lapack.dpotrf(a)

    a = np.array([[1.0, 2.0], [2.0, 1.0]])
    table.assert_same(native(factor)(a), factor(a))
    assert np.isnan(native(pg.grad(lambda a: factor(a)[0][1, 1]))(a)).any()


def test_a_result_without_a_model_has_a_derivative_of_nan():
    assert np.isnan(native(pg.grad(lambda a: scipy.linalg.lapack.dgecon(a, 1.0)[0]))(np.eye(2))).all()


@pytest.mark.parametrize("order", "CF")
def test_only_an_array_in_fortran_order_is_overwritten(order):
    def factor(a):
        return scipy.linalg.lapack.dpotrf(a, overwrite_a=True)[0] is a

    mine, theirs = (np.array([[4.0, 2.0], [2.0, 5.0]], order=order) for _ in range(2))
    assert native(factor)(mine) == factor(theirs)
    assert_array_equal(mine, theirs)


def test_a_tree_from_outside_is_searched_natively():
    def gaps(x, tree):
        return tree.query(x)[0]

    slopes = native(pg.vmap(pg.grad(gaps), (0, None)), "cpu")
    points = np.array([[0.0, 1.0], [3.0, 4.0]])
    assert_allclose(slopes(points, scipy.spatial.KDTree([[0.0, 0.0], [9.0, 9.0]])), [[0, 1], [0.6, 0.8]])
    assert_allclose(slopes(points, scipy.spatial.KDTree([[0.0, 4.0], [9.0, 9.0]])), [[0, -1], [1, 0]])


def test_a_routine_raises_its_own_error():
    with pytest.raises(ValueError, match="invalid numeric entries"):
        native(lambda cost: scipy.optimize.linear_sum_assignment(cost)[1], "cpu")(np.full((2, 2), np.nan))


@pytest.mark.parametrize("backend", ["vm", "cpu"])
def test_logm_moves_the_global_generator_as_scipy_does(backend):
    def between_draws(a):
        return np.random.normal() + scipy.linalg.logm(a)[0, 0].real + np.random.normal() + np.random.random()

    found = []
    for function in between_draws, native(between_draws, backend):
        np.random.seed(0)
        found.append([function(np.eye(4) + 0.1), function(np.eye(4) + 0.2), np.random.random()])
    assert_allclose(*found)
