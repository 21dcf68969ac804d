"""`vmap` on Dask arrays, in this process and on a cluster of two."""

import collections
import dataclasses
import gc
import os
import signal
import subprocess
import sys

import dask
import dask.array as da
import numpy as np
import pytest
import scipy.optimize
from corpus.notebook_cells import model_derivative, run_cell
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose, assert_array_equal

import plaingrad as pg
from plaingrad.api import dask_arrays

A = np.arange(60.0).reshape(10, 6)


@dataclasses.dataclass
class Sample:
    row: np.ndarray
    weight: float
    name: str


def fail(block):
    raise RuntimeError("computed")


def test_nothing_is_computed_until_it_is_asked_for():
    rows = da.from_array(A, chunks=(4, 6)).map_blocks(fail, meta=A[:0])
    found = pg.vmap(lambda row: np.outer(row, row[:2]).astype(np.float32), out_axes=1)(rows)
    assert (found.chunks, found.dtype) == (((6,), (4, 4, 2), (2,)), np.float32)
    with pytest.raises(RuntimeError, match="computed"):
        found.compute()


def test_containers_axes_and_numpy_arrays_mix():
    def f(sample, shared, how, *, shift):
        total = sample.row @ shared["vector"] * sample.weight + shift
        return {
            "total": total if how == "keep" else 0.0,
            "row": sample.row,
            "sum": shared["vector"].sum() * shared["k"],
        }

    mapped = pg.vmap(f, (Sample(-1, 0, None), None, None), {"total": 0, "row": -1, "sum": None})
    sample = Sample(da.from_array(A.T, chunks=(4, 3)), A[:, 0], "sample")
    lazy = mapped(sample, {"vector": da.ones(6, chunks=2), "k": 2}, "keep", shift=da.arange(10, chunks=5))
    assert all(isinstance(value, da.Array) for value in lazy.values())
    (found,) = dask.compute(lazy)
    assert_allclose(found["total"], A.sum(1) * A[:, 0] + np.arange(10))
    assert_array_equal(found["row"], A.T)
    assert found["sum"] == 12


def test_uneven_chunks_and_new_parameters_need_one_compile(monkeypatch):
    runners = []
    monkeypatch.setattr(
        dask_arrays, "_runner_for", lambda job, load=dask_arrays._runner_for: runners.append(load(job)) or runners[-1]
    )
    derivatives = pg.vmap(pg.grad(lambda w, row: np.sum(np.sin(w * row))), (None, 0))
    rows = da.from_array(A, chunks=((4, 1, 0, 5), 6))
    for w in (A[0], A[1]):
        assert_allclose(derivatives(w, rows).sum(0).compute(), np.sum(A * np.cos(w * A), 0))
    assert len(runners) == 8 and len(set(runners)) == 1
    assert runners[0].dispatcher.misses == 1


def test_a_batch_of_unknown_size():
    x = da.arange(10.0, chunks=4)
    assert_array_equal(pg.vmap(lambda v: v * np.ones(2))(x[x > 2]).compute(), np.arange(3, 10)[:, None] * [1, 1])


@pytest.mark.filterwarnings("ignore::plaingrad.FallbackWarning")
def test_the_first_item_tells_the_types_that_staging_cannot():
    roots = pg.vmap(lambda a: float(scipy.optimize.broyden1(lambda r: r * r - a, 2.5, f_tol=1e-12)))(
        da.arange(1.0, 6.0, chunks=2)
    )
    assert_allclose(roots.compute(), np.sqrt(np.arange(1, 6)))
    lengths = pg.vmap(lambda n: np.ones(n))(da.from_array(np.array([2, 2, 3, 3]), chunks=2))
    assert lengths.shape == (4, 2)
    with pytest.raises(ValueError, match=r"\(3,\).*the first item has.*\(2,\)"):
        lengths.compute()


def test_bad_calls_are_refused_at_once_and_writes_when_they_run():
    with pytest.raises(ValueError, match="argument 0 has 10 and argument 1 has 1"):
        pg.vmap(np.add)(da.ones(10, chunks=5), np.ones(1))

    def clear(row):
        row[:] = 0
        return row

    rows = A.copy()
    with pytest.raises(ValueError, match="read-only"):
        pg.vmap(clear)(da.from_array(rows, chunks=5)).compute()
    assert_array_equal(rows, A)


def test_dask_is_not_imported_for_those_who_do_not_use_it():
    script = "import sys, numpy, plaingrad; plaingrad.vmap(abs)(numpy.ones(2)); assert 'dask' not in sys.modules"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


def test_a_sweep_from_a_notebook_survives_the_death_of_a_worker(tmp_path):
    def die_once(block, marker=tmp_path / "died"):
        if block[0] > 20 and not marker.exists():
            marker.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return block

    def compiles():
        return sum(found.dispatcher.misses for found in gc.get_objects() if type(found) is dask_arrays._Runner)

    x = np.linspace(0.5, 40, 103)
    derivatives = pg.vmap(pg.grad(run_cell()["make_model"](3.0)))
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(**options, local_directory=tmp_path) as cluster, Client(cluster) as client:
        assert_allclose(derivatives(da.from_array(x, chunks=10)).compute(), model_derivative(x, 3.0))
        assert max(client.run(compiles).values()) == 1
        fragile = da.from_array(x, chunks=10).map_blocks(die_once, meta=x[:0])
        assert_allclose(derivatives(fragile).compute(), model_derivative(x, 3.0))
    assert (tmp_path / "died").exists()


def test_an_empty_chunk_takes_the_sizes_of_the_others():
    rows = da.from_array(A, chunks=((4, 0, 6), 6))
    assert_array_equal(pg.vmap(lambda row: row[row % 2 == 0], out_axes=-1)(rows).compute(), A[:, ::2].T)


def test_a_container_keeps_its_class():
    def f(row, counts):
        return row * isinstance(counts, collections.OrderedDict)

    assert_array_equal(pg.vmap(f, (0, None))(da.from_array(A), collections.OrderedDict(a=1)).compute(), A)
