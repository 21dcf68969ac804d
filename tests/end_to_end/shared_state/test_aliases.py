"""Arrays that are returned, stored or yielded are the caller's own where Python's are, and have NumPy's layout."""

import functools
import types

import numpy as np
from support.scenarios import as_in_python


@as_in_python
def test_best_candidate_is_one_of_the_callers_arrays(jit):
    def best(candidates):
        winner = candidates[0]
        for candidate in candidates:
            if candidate @ candidate < winner @ winner:
                winner = candidate
        return winner

    candidates, run = [np.full(3, 2.0), np.ones(3), np.full(3, 3.0)], jit(best)
    return candidates, run(candidates), run(candidates[::2])


@as_in_python
def test_time_levels_rotate_between_attributes(jit):
    def leapfrog(wave, steps):
        for _ in range(steps):
            wave.new[1:-1] = wave.now[2:] + wave.now[:-2] - wave.old[1:-1]
            wave.old, wave.now, wave.new = wave.now, wave.new, wave.old

    levels = [np.sin(np.arange(8.0)), np.cos(np.arange(8.0)), np.zeros(8)]
    wave, run = types.SimpleNamespace(**dict(zip(["old", "now", "new"], levels))), jit(leapfrog)
    run(wave, 4), run(wave, 7)
    return levels, wave


@as_in_python
def test_layers_are_views_of_one_vector_of_parameters(jit):
    def unpack(theta, layers):
        layers["weights"], layers["bias"] = theta[:6].reshape(2, 3), theta[6:]
        layers["bias"] += 1

    theta, layers = np.arange(8.0), {}
    jit(unpack)(theta, layers)
    theta *= 2
    return theta, layers


@as_in_python
def test_history_without_copies_holds_one_array_many_times(jit):
    def descend(x, steps):
        history = []
        for _ in range(steps):
            x *= 0.5
            history.append(x)
        return history

    x, run = np.ones(3), jit(descend)
    return x, run(x, 2), run(x, 3), run(x, 4)


@as_in_python
def test_array_is_copied_only_when_it_needs_clipping(jit):
    def bounded(x):
        if np.abs(x).max() > 1:
            x = np.clip(x, -1, 1)
        return x

    small, large, run = np.full(3, 0.5), np.full(3, 2.0), jit(bounded)
    return small, large, run(small), run(large)


@as_in_python
def test_window_found_at_run_time_is_a_view(jit):
    def around_peak(signal):
        peak = np.argmax(signal)
        return signal[peak - 1 : peak + 2]

    signal = np.array([0.0, 1.0, 2.0, 5.0, 1.0, 0.0])
    return signal, jit(around_peak)(signal)


@as_in_python
def test_results_keep_the_order_of_a_fortran_argument(jit):
    def forms(a):
        return 2 * a, np.zeros_like(a), a.copy(), a.T, np.exp(a.T), a.astype(np.float32)

    a = np.asfortranarray(np.arange(6.0).reshape(2, 3))
    return a, jit(forms)(a)


@as_in_python
def test_ravel_is_a_view_only_where_numpy_makes_one(jit):
    def clear_first(a):
        a.ravel()[0] = -1.0

    arrays, run = [np.ones((2, 3)), np.ones((2, 3), order="F"), np.ones((4, 4))[::2, :3]], jit(clear_first)
    return [run(a) for a in arrays], arrays


@as_in_python
def test_cached_workspace_is_shared_between_calls(jit):
    @functools.cache
    def workspace(size):
        return np.zeros(size)

    def accumulate(x):
        total = workspace(len(x))
        total += x
        return total

    run = jit(accumulate)
    return run(np.ones(3)), run(np.ones(3)), run(np.ones(2)), workspace(3)


@as_in_python
def test_generator_reads_the_state_that_its_consumer_writes(jit):
    def residuals(x):
        while True:
            yield np.cos(x) - x

    def iterate(x, stream, steps):
        for _, residual in zip(range(steps), stream):
            x += 0.5 * residual

    x, run = np.zeros(3), jit(iterate)
    stream = residuals(x)
    run(x, stream, 3), run(x, stream, 4)
    return x, next(stream)


@as_in_python
def test_compiled_generator_sees_writes_between_its_yields(jit):
    def steps(x):
        for _ in range(3):
            x *= 2
            yield x

    x, seen = np.ones(2), []
    for state in jit(steps)(x):
        seen.append(state.sum())
        state[0] += 1
    return x, seen


@as_in_python
def test_coroutine_is_sent_an_array_that_it_changes(jit):
    def running_mean():
        mean = 0.0
        while True:
            sample = yield mean
            mean = 0.5 * (mean + sample.sum())
            sample -= mean

    def feed(rows, sink):
        next(sink)
        return sum(sink.send(row) + row[0] for row in rows)

    rows = np.arange(6.0).reshape(3, 2)
    return jit(feed)(rows, running_mean()), rows


@as_in_python
def test_returned_closure_shares_the_functions_locals(jit):
    def make_filter(x):
        state = 2 * x

        def step(sample):
            state[:] = 0.5 * state + sample

        return state, step

    state, step = jit(make_filter)(np.ones(3))
    step(3.0)
    return state


@as_in_python
def test_observer_sees_each_assignment_in_order(jit):
    class Observed:
        def __setattr__(self, name, value):
            seen.append((name, value, x.sum()))
            super().__setattr__(name, value)

    def anneal(schedule):
        for step in range(3):
            x[step] += 1
            schedule.temperature = 1 / (1 + step)

    seen, x = [], np.zeros(3)
    jit(anneal)(Observed())
    return seen
