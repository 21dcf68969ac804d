"""What was written before an exception, a `finally` or Ctrl-C is kept."""

import _thread
import contextlib
import dataclasses
import signal
import threading

import numpy as np
import pytest
from scipy import integrate, linalg
from support.scenarios import as_in_python, outcome

import plaingrad as pg


class Diverged(Exception):
    pass


@dataclasses.dataclass
class Simulation:
    u: np.ndarray
    steps: int = 0
    time: float = 0.0
    peaks: list = dataclasses.field(default_factory=list)

    def advance(self, dt):
        self.u += dt * self.u**2
        self.steps += 1
        self.time += dt
        self.peaks.append(self.u.max())


def simulation():
    return Simulation(np.linspace(0.5, 1, 20))


@as_in_python
def test_simulation_that_diverges_stays_at_its_last_step(jit):
    def run(model, dt):
        for _ in range(100):
            model.advance(dt)
            if model.u.max() > 5:
                raise Diverged(model.steps)

    model, compiled = simulation(), jit(run)
    return outcome(compiled, model, 0.1), outcome(compiled, model, 0.01), model


@as_in_python
def test_exception_carries_the_array_itself(jit):
    def run(u):
        while True:
            u *= 2
            if u[0] > 9:
                raise Diverged(u, u.sum())

    u = np.ones(3)
    with pytest.raises(Diverged) as caught:
        jit(run)(u)
    return u, caught.value.args


@as_in_python
def test_histogram_keeps_the_counts_before_a_bad_index(jit):
    def fill(counts, samples):
        for sample in samples:
            counts[int(sample * 4)] += 1

    counts = np.zeros(4, int)
    return outcome(jit(fill), counts, np.array([0.1, 0.6, 0.7, 1.3, 0.2])), counts


@as_in_python
def test_elimination_keeps_the_rows_before_a_zero_pivot(jit):
    def eliminate(rows):
        for i in range(3):
            for j in range(i + 1, 3):
                factor = rows[j][i] / rows[i][i]
                for column in range(3):
                    rows[j][column] -= factor * rows[i][column]

    rows = [[1.0, 2.0, 3.0], [2.0, 4.0, 7.0], [1.0, 1.0, 1.0]]
    return outcome(jit(eliminate), rows), rows


@as_in_python
def test_failed_assertion_keeps_the_transfers(jit):
    def drain(tanks, rate):
        for step in range(50):
            tanks["upper"] -= rate
            tanks["lower"] += rate
            assert tanks["upper"] >= 0, step

    tanks = {"upper": 1.0, "lower": 0.0}
    return outcome(jit(drain), tanks, 0.3), tanks


@as_in_python
def test_mismatch_of_shapes_keeps_the_earlier_update(jit):
    def update(weights, bias, step):
        weights -= 0.1
        bias -= step

    weights, bias, run = np.ones(4), np.ones(3), jit(update)
    return [outcome(run, weights, bias, np.ones(size)) for size in (3, 2, 3, 5)], weights, bias


@as_in_python
def test_write_to_a_read_only_array_keeps_the_one_before(jit):
    def update(velocity, position):
        velocity += 1
        position += velocity

    velocity, position = np.zeros(3), np.zeros(3)
    position.flags.writeable = False
    return outcome(jit(update), velocity, position), velocity


@as_in_python
def test_jitter_grows_until_cholesky_succeeds(jit):
    def factor(gram, attempts):
        while True:
            try:
                return np.linalg.cholesky(gram)
            except np.linalg.LinAlgError:
                gram += 0.3 * np.eye(2)
            finally:
                attempts[0] += 1

    gram, attempts = np.array([[1.0, 2.0], [2.0, 1.0]]), [0]
    return jit(factor)(gram, attempts), gram, attempts


@as_in_python
def test_error_of_scipy_keeps_the_solved_cases(jit):
    def solve_all(shifts, out):
        for i, shift in enumerate(shifts):
            out[i] = -1.0
            out[i] = linalg.solve(np.diag([1.0, 2.0]) - shift * np.eye(2), np.ones(2)).sum()

    out = np.zeros(4)
    return outcome(jit(solve_all), np.array([0.0, 0.5, 2.0, 3.0]), out), out


@as_in_python
def test_callback_stops_a_solver_by_raising(jit):
    def first_crossing(level, last):
        def slope(t, y):
            last[:] = t, y[0]
            if y[0] > level:
                raise Diverged
            return y

        try:
            integrate.solve_ivp(slope, (0, 5), [1.0], max_step=0.25)
        except Diverged:
            last[1] -= level
        return last[0]

    last = np.zeros(2)
    return jit(first_crossing)(3.0, last), last


@as_in_python
def test_rejected_step_is_rolled_back_by_its_handler(jit):
    def run(model, dt):
        while model.time < 0.7:
            before = model.u.copy()
            try:
                model.advance(dt)
                if np.abs(model.u - before).max() > 0.2:
                    raise Diverged
            except Diverged:
                model.u[:] = before
                model.time -= dt
                dt /= 2
        return dt

    model = simulation()
    return jit(run)(model, 0.37), model


@as_in_python
def test_context_manager_restores_what_it_changed(jit):
    @contextlib.contextmanager
    def perturbed(x, i):
        x[i] += 0.5
        try:
            yield
        finally:
            x[i] -= 0.25

    def probe(x, out):
        for i in range(4):
            with perturbed(x, i):
                out[i] = x @ x

    x, out = np.arange(4.0), np.zeros(2)
    return outcome(jit(probe), x, out), x, out


@as_in_python
def test_floating_point_error_keeps_the_steps_before_it(jit):
    def square(x, count):
        with np.errstate(over="raise"):
            for _ in range(20):
                count[0] += 1
                x[:] = x * x

    x, count = np.array([10.0, 1.0]), [0]
    return outcome(jit(square), x, count), x, count


@as_in_python
def test_exhausted_iterator_keeps_the_batches_that_it_gave(jit):
    def train(w, batches):
        while True:
            w += 0.5 * (next(batches) - w)
            print(f"{w[0]:.3f}")

    w = np.zeros(2)
    return outcome(jit(train), w, iter([np.ones(2), np.full(2, 3.0)])), w


@as_in_python
def test_exit_runs_the_finally_of_every_frame(jit):
    def inner(x, log):
        try:
            x += 1
            if x[0] > 2:
                raise SystemExit(1)
        finally:
            log.append(x[0])

    def outer(x, log):
        try:
            for _ in range(5):
                inner(x, log)
        finally:
            x *= 10

    x, log = np.zeros(2), []
    return outcome(jit(outer), x, log), x, log


@pytest.fixture
def ctrl_c():
    """A function that presses Ctrl-C a little later."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    timer = threading.Timer(0.3, _thread.interrupt_main)
    yield timer.start
    timer.cancel()
    signal.signal(signal.SIGINT, before)


def test_ctrl_c_leaves_an_object_between_two_statements(ctrl_c):
    def run(model, steps):
        for _ in range(steps):
            model.u += 1
            model.steps += 1

    compiled, model = pg.jit(run), Simulation(np.zeros(50))
    compiled(model, 1), compiled(model, 2), compiled(model, 3)
    with pytest.raises(KeyboardInterrupt):
        ctrl_c()
        compiled(model, 10**11)
    assert model.steps > 6 and np.all(model.u == model.u[0]) and model.u[0] - model.steps in (0, 1)


def test_handler_of_ctrl_c_sees_the_progress(ctrl_c):
    def search(best, limit):
        tried = 0
        try:
            while tried < limit:
                tried += 1
                best[0] = max(best[0], np.sin(tried))
        except KeyboardInterrupt:
            best[1] = tried
        return tried

    compiled, best = pg.jit(search), np.zeros(2)
    compiled(best, 1), compiled(best, 2), compiled(best, 3)
    ctrl_c()
    assert 3 < compiled(best, 10**11) == best[1] and best[0] > 0.99


def test_signal_handler_sets_a_flag_that_a_python_call_reaches():
    def run(control):
        steps = 0
        while not control["stop"] and steps < 100:
            steps += 1
            if steps == 5:
                signal.raise_signal(signal.SIGUSR1)
        return steps

    control = {"stop": False}
    before = signal.signal(signal.SIGUSR1, lambda *_: control.update(stop=True))
    try:
        assert pg.jit(run, fallback="allow")(control) == 5
    finally:
        signal.signal(signal.SIGUSR1, before)


def marks_its_slice(v):
    if v[0] < 0:
        v[1] = 100
        raise Diverged
    return v[0] + marks_its_slice(v[1:]) if len(v) > 1 else 0.0


def marks_the_whole(v, k=0):
    if v[k] < 0:
        v[k + 1] = 100
        raise Diverged
    return v[k] + marks_the_whole(v, k + 1) if k < len(v) - 1 else 0.0


@pytest.mark.parametrize("backend", ["vm", "cpu"])
@pytest.mark.parametrize("f", [marks_its_slice, marks_the_whole])
def test_a_recursive_function_that_writes_only_on_its_way_to_raising(f, backend):
    x = np.where(np.arange(40) == 30, -1.0, 0.0)
    with pytest.raises(Diverged):
        pg.jit(f, fallback="error", backend=backend)(x)
    assert np.flatnonzero(x).tolist() == [30, 31]
