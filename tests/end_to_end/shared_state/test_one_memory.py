"""Compiled code, Python and other threads see one memory, also after an exception."""

import concurrent.futures
import dataclasses
import math
import subprocess
import sys
import threading
import types

import numpy as np
import pytest
import scipy.integrate
import scipy.linalg
import scipy.optimize
import scipy.sparse
import scipy.sparse.linalg
from numpy.testing import assert_allclose, assert_array_equal

import plaingrad as pg

pytestmark = pytest.mark.filterwarnings("ignore")


def test_ode_solver_sees_the_parameter_that_the_loop_sets():
    rate = np.ones(1)
    solver = scipy.integrate.ode(lambda t, y: -rate[0] * y).set_integrator("dopri5")

    def sweep(rates):
        ends = np.zeros(len(rates))
        for i, k in enumerate(rates):
            rate[0] = k
            solver.set_initial_value([1.0], 0.0)
            ends[i] = solver.integrate(1.0)[0]
        return ends

    rates = np.array([1.0, 2.0, 3.0])
    assert_allclose(pg.jit(sweep)(rates), np.exp(-rates), rtol=1e-4)


def test_linear_operator_sees_the_diagonal_that_the_loop_sets():
    diagonal = np.ones(3)
    operator = scipy.sparse.linalg.LinearOperator((3, 3), matvec=lambda v: diagonal * v, dtype=float)

    def total(b):
        s = 0.0
        for k in range(3):
            diagonal[:] = k + 1
            s += scipy.sparse.linalg.cg(operator, b)[0].sum()
        return s

    assert_allclose(pg.jit(total)(np.ones(3)), 5.5)


def test_sparse_matrix_sees_a_write_to_its_data():
    def step(matrix, data, x):
        data *= 2
        return matrix @ x

    matrix = scipy.sparse.csr_array(np.eye(3))
    assert_allclose(pg.jit(step)(matrix, matrix.data, np.ones(3)), 2)


def test_work_array_filled_by_a_helper_of_a_callback_is_seen():
    work = np.zeros(2)

    def fill(out, y):
        out[:] = -y

    def rhs(t, y):
        fill(work, y)
        return work.copy()

    def last_slope(y0):
        scipy.integrate.solve_ivp(rhs, (0, 1), y0)
        return work.copy()

    assert_allclose(pg.jit(last_slope)(np.ones(2)), -np.exp(-1), rtol=1e-2)


def test_history_appended_by_a_helper_of_a_callback_is_seen():
    history = []

    def record(items, value):
        items.append(value)

    def objective(v):
        record(history, 1.0)
        return ((v - 1) ** 2).sum()

    def evaluations(x):
        scipy.optimize.minimize(objective, x)
        return len(history)

    assert pg.jit(evaluations)(np.zeros(2)) == len(history)


def test_array_returned_on_one_path_is_the_callers_own():
    def larger(a, b):
        return a if a.sum() > b.sum() else b

    a = np.ones(3)
    pg.jit(larger)(a, np.zeros(3))[:] = 9
    assert_array_equal(a, 9)


def test_selected_rows_are_views_of_the_argument():
    def positive_rows(matrix):
        return [row for row in matrix if row[0] > 0]

    matrix = np.arange(6.0).reshape(3, 2)
    for row in pg.jit(positive_rows)(matrix):
        row *= 2
    assert_array_equal(matrix, [[0, 1], [4, 6], [8, 10]])


def test_attribute_set_under_grad_is_seen():
    @dataclasses.dataclass
    class Model:
        w: np.ndarray
        last: float = 0.0

    def loss(model):
        model.last = float(model.w.sum())
        return (model.w**2).sum()

    model = Model(np.ones(3))
    pg.grad(loss)(model)
    assert model.last == 3


def in_two_threads(f):
    with concurrent.futures.ThreadPoolExecutor(2) as pool:
        list(pool.map(f, [0, 1]))


def test_counter_under_a_lock_counts_every_thread():
    lock, both_started, state = threading.Lock(), threading.Barrier(2, timeout=60), {"calls": 0.0}

    def work(k):
        both_started.wait()
        with lock:
            state["calls"] += 1

    compiled = pg.jit(work)
    for _ in range(5):
        in_two_threads(compiled)
    assert state["calls"] == 10


@pytest.mark.parametrize(
    "make",
    [
        pytest.param(lambda: [0.0, 0.0], id="list"),
        pytest.param(lambda: np.zeros((40, 3))[:, 0], id="column"),
    ],
)
def test_threads_that_write_separate_items_keep_both(make):
    """All native. The loop only makes the two calls overlap."""

    def work(out, k, steps):
        s = 0.0
        for _ in range(steps):
            s = math.sin(s) + 1
        out[k] = s

    compiled = pg.jit(work, fallback="error")
    for k in (0, 1):
        compiled(make(), k, k + 1)
    out = make()
    in_two_threads(lambda k: compiled(out, k, 20_000_000))
    assert out[0] == out[1] > 0


def test_loop_sees_a_stop_flag_that_another_thread_sets():
    control = types.SimpleNamespace(stop=False)
    running, stopped = threading.Event(), threading.Event()

    def supervisor():
        running.wait(60)
        control.stop = True
        stopped.set()

    def run(limit):
        trips = 0
        while not control.stop and trips < limit:
            running.set()
            stopped.wait(60)
            trips += 1
        return trips

    threading.Thread(target=supervisor).start()
    assert pg.jit(run)(100) == 1


def test_write_before_raise_reaches_the_argument():
    def step(x):
        x += 1
        if x[0] > 0:
            raise ValueError("bad")

    x = np.ones(40)
    with pytest.raises(ValueError):
        pg.jit(step)(x)
    assert_array_equal(x, 2)


def test_write_in_finally_is_kept():
    state = {"closed": 0}

    def run(x):
        try:
            if x < 0:
                raise ValueError("negative")
            return x
        finally:
            state["closed"] += 1

    with pytest.raises(ValueError):
        pg.jit(run)(-1.0)
    assert state["closed"] == 1


def run_script(tmp_path, text):
    (script := tmp_path / "script.py").write_text(text)
    done = subprocess.run([sys.executable, str(script)], capture_output=True, text=True, timeout=120, check=True)
    return done.stdout.strip()


def test_training_keeps_its_progress_after_ctrl_c(tmp_path):
    text = """
import os, signal, threading, numpy as np, plaingrad as pg
signal.signal(signal.SIGINT, signal.default_int_handler)
def train(w, target):
    while w[0] < target:
        w += 1
compiled, w = pg.jit(train), np.zeros(5)
compiled(w, 0.0)
threading.Timer(0.5, os.kill, (os.getpid(), signal.SIGINT)).start()
try:
    compiled(w, np.inf)
except KeyboardInterrupt:
    print(w[0] > 0)
"""
    assert run_script(tmp_path, text) == "True"


def test_blas_updates_a_fortran_array_in_place():
    def outer(x):
        a = np.zeros((3, 3), order="F")
        scipy.linalg.blas.dger(1.0, x, x, a=a, overwrite_a=1)
        return a

    x = np.arange(3.0)
    assert_array_equal(pg.jit(outer)(x), np.outer(x, x))


def test_first_call_may_normalise_the_result_of_minimize():
    def weights(target):
        result = scipy.optimize.minimize(lambda v: ((v - target) ** 2).sum(), np.zeros(3))
        result.x /= result.x.sum()
        return result.x

    target = np.array([1.0, 2.0, 4.0])
    assert_allclose(pg.jit(weights)(target), weights(target))
