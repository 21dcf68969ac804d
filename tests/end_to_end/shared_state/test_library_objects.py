"""Writes reach the objects of libraries that hold the same memory, and theirs reach compiled code."""

import array
import collections
import ctypes
import heapq
import io
import types

import numpy as np
import pandas as pd
from scipy import integrate, interpolate, linalg, ndimage, optimize, sparse
from scipy.sparse import linalg as sparse_linalg
from support.scenarios import as_in_python


@as_in_python
def test_controller_sets_the_input_of_a_stepping_integrator(jit):
    plant = types.SimpleNamespace(force=0.0)
    solver = integrate.RK45(lambda t, y: [y[1], plant.force - y[0]], 0.0, [1.0, 0.0], 50.0, max_step=0.1)

    def control(gain, steps):
        effort = 0.0
        for _ in range(steps):
            plant.force = -gain * solver.y[1]
            solver.step()
            effort += plant.force**2
        return effort

    run = jit(control)
    return run(0.5, 10), run(1.5, 7), plant, solver.y


@as_in_python
def test_continuation_moves_the_parameter_of_a_root_finder(jit):
    parameters = {"load": 0.0}

    def residual(u):
        return u**3 + u - parameters["load"]

    def branch(loads):
        roots = np.empty_like(loads)
        for i in range(len(loads)):
            parameters["load"] = 2 * loads[i]
            roots[i] = optimize.brentq(residual, -5, 5)
        return roots

    return jit(branch)(np.linspace(0.1, 2, 5)), parameters


@as_in_python
def test_penalty_method_raises_its_weight_between_solves(jit):
    class Problem:
        weight, evaluations = 1.0, 0

        def __call__(self, v):
            self.evaluations += 1
            return (v - 2) ** 2 + self.weight * (v - 1) ** 2

    def solve(problem):
        counts = []
        while problem.weight < 200:
            best = optimize.minimize_scalar(problem).x
            counts.append(problem.evaluations)
            problem.weight *= 10
        return best, counts

    problem = Problem()
    return jit(solve)(problem), vars(problem)


@as_in_python
def test_newton_refills_the_entries_of_a_sparse_jacobian(jit):
    jacobian = sparse.csr_array(np.eye(5))
    entries = jacobian.data

    def newton(u, target):
        for _ in range(6):
            entries[:] = 3 * u**2 + 1
            u -= sparse_linalg.spsolve(jacobian, u**3 + u - target)
        return u

    u = np.ones(5)
    return jit(newton)(u, np.arange(5.0)), u, entries


@as_in_python
def test_spline_follows_its_coefficients(jit):
    spline = interpolate.BSpline(np.arange(8.0), np.zeros(5), 2)
    coefficients = spline.c

    def design_row(at):
        row = np.zeros(5)
        for j in range(5):
            coefficients[j] = 1.0
            row[j] = spline(at)
            coefficients[j] = 0.0
        return row

    run = jit(design_row)
    return run(2.5), run(4.25), coefficients


@as_in_python
def test_quadrature_reads_a_closure_variable_that_the_loop_rebinds(jit):
    def moments(count):
        power, found = 0, []

        def integrand(t):
            return t**power * np.exp(-t)

        while power < count:
            found.append(integrate.quad(integrand, 0, 1)[0])
            power += 1
        return found

    run = jit(moments)
    return run(3), run(4)


@as_in_python
def test_callback_of_a_krylov_solver_counts_in_a_local(jit):
    def iterations(matrix, b):
        count = 0

        def tick(_):
            nonlocal count
            count += 1

        x = sparse_linalg.cg(matrix, 2 * b, callback=tick)[0]
        return x / count, count

    return jit(iterations)(np.diag([1.0, 2.0, 3.0]), np.ones(3))


@as_in_python
def test_filter_writes_into_a_buffer_that_the_loop_swaps(jit):
    def smooth(field, spare, steps):
        for _ in range(steps):
            field[0] = 1.0
            ndimage.uniform_filter1d(field, 3, output=spare)
            field, spare = spare, field
        return field

    a, b, run = np.zeros(50), np.zeros(50), jit(smooth)
    return a, b, run(a, b, 3), run(a, b, 4)


@as_in_python
def test_lapack_factors_a_fortran_matrix_in_place(jit):
    def factor(points):
        gram = np.asfortranarray(np.exp(-((points[:, None] - points) ** 2)))
        linalg.lapack.dpotrf(gram, overwrite_a=1)
        return gram, np.log(np.diag(gram)).sum()

    return jit(factor)(np.arange(4.0))


@as_in_python
def test_data_frame_over_an_array_sees_each_step(jit):
    values = np.ones((4, 2))
    frame = pd.DataFrame(values, columns=["prey", "hunters"], copy=False)

    def history(steps):
        medians = []
        for _ in range(steps):
            values[:, 0] *= 1.1
            medians.append(float(frame["prey"].median()))
        return medians

    return jit(history)(3), values


@as_in_python
def test_buffers_of_the_standard_library_share_memory_with_arrays(jit):
    samples, block = array.array("d", [1, 2, 3]), (ctypes.c_double * 3)()
    first, second = np.frombuffer(samples), np.ctypeslib.as_array(block)

    def relay(count):
        for i in range(count):
            first[i] *= 2
            block[i] = samples[i] + 1
            first[0] += second[i]

    jit(relay)(3)
    return list(samples), list(block)


@as_in_python
def test_checkpoints_hold_the_state_of_their_own_step(jit):
    def simulate(u, file):
        for step in range(9):
            u[1:] += 0.1 * u[:-1]
            if step % 4 == 0:
                np.save(file, u)

    file = io.BytesIO()
    jit(simulate)(np.ones(6), file)
    file.seek(0)
    return [np.load(file) for _ in range(3)]


@as_in_python
def test_event_queue_is_a_heap_that_both_sides_change(jit):
    def simulate(queue, busy, rng):
        while queue[0][0] < 5:
            now, server = heapq.heappop(queue)
            wait = rng.exponential()
            busy[server] += wait
            heapq.heappush(queue, (now + wait, server))
        return len(queue)

    queue, busy, rng = [(0.0, 0), (0.5, 1)], np.zeros(2), np.random.default_rng(0)
    return jit(simulate)(queue, busy, rng), queue, busy, rng


@as_in_python
def test_window_keeps_rows_that_are_written_later(jit):
    def relax(rows, window):
        for row in rows:
            window.append(row)
            row += window[0].mean()
            window[0][0] = 0.0

    rows, window = np.arange(12.0).reshape(4, 3), collections.deque(maxlen=2)
    jit(relax)(rows, window)
    return rows, window


@as_in_python
def test_masked_array_sees_writes_to_its_data(jit):
    base = np.arange(4.0)
    masked = np.ma.masked_array(base, [0, 1, 0, 0], copy=False)

    def centre():
        for _ in range(2):
            base[0] += 3.0
            base[:] -= masked.mean()

    jit(centre)()
    return base


@as_in_python
def test_first_call_edits_the_result_of_solve_ivp(jit):
    def normalised(y0):
        result = integrate.solve_ivp(lambda t, y: -y, (0, 1), y0, t_eval=[0.0, 0.5, 1.0])
        result.y /= result.y[:, :1]
        result.t[0] = -1.0
        return result.t, result.y.copy()

    run = jit(normalised)
    return run(np.array([1.0, 2.0])), run(np.array([3.0, 1.0, 2.0]))


@as_in_python
def test_first_call_sorts_the_result_of_a_fit_in_place(jit):
    def rates(t, y):
        fit = optimize.least_squares(lambda p: np.exp(-p[0] * t) + p[1] - y, [1.0, 0.0])
        best = fit.x
        best *= 2
        fit.x.sort()
        return best, fit["x"]

    t = np.linspace(0, 1, 8)
    return jit(rates)(t, np.exp(-2 * t) + 0.5)
