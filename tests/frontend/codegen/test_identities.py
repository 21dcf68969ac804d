"""What a call hands over is the same object, or shares memory, just where it does in Python."""

import copy
import dataclasses
import itertools

import numpy as np
import pytest
from support.behaviour import assert_alike

import plaingrad as pg

pytestmark = pytest.mark.parametrize("backend", ["vm", "cpu"])


@dataclasses.dataclass
class Point:
    x: float


def mutable_parts(value):
    if isinstance(value, np.ndarray | list | dict | set | Point):
        yield value
    items = vars(value) if isinstance(value, Point) else value
    for item in items.values() if isinstance(items, dict) else items if isinstance(items, list | tuple) else ():
        yield from mutable_parts(item)


def sharing(*values):
    parts = list(mutable_parts(values))
    are_arrays = lambda a, b: isinstance(a, np.ndarray) and isinstance(b, np.ndarray)
    return [(a is b, are_arrays(a, b) and np.shares_memory(a, b)) for a, b in itertools.combinations(parts, 2)]


def arguments(n):
    state = {"points": [Point(1.0), Point(-1.0), Point(2.0)], "a": {"w": 1.0}, "b": {"w": 2.0}}
    return np.arange(6.0).reshape(3, 2) - 1, np.ones((3, 2)) * (1 + 2j), state, n


def assert_same_sharing(f, backend, fallback):
    compiled = pg.jit(f, fallback=fallback, backend=backend)
    for n in 0, 1, 3:
        mine, theirs = arguments(n), arguments(n)
        before = [list(mutable_parts(each)) for each in (mine, theirs)]
        got, expected = compiled(*mine), f(*theirs)
        assert_alike((got, mine), (expected, theirs))
        assert sharing(got, mine, *before[0]) == sharing(expected, theirs, *before[1]), n


def chosen_array(x, z, state, n):
    y = x * 2
    return (x if n > 1 else y)[1:], y


def carried_array(x, z, state, n):
    for _ in range(n):
        x = x * 2
    return x, x.T


def chosen_view(x, z, state, n):
    return x[0] if n > 1 else x[:, 0] if n else x[1] * 2


def one_view_twice(x, z, state, n):
    row, column = x[1], (x * 2)[:, 0]
    return row, row, x[1], [column, column]


def chosen_container(x, z, state, n):
    return state["a"] if n > 1 else state["b"]


def chosen_new_container(x, z, state, n):
    first, second = [x[0, 0]], [x[0, 1]]
    return first if n > 1 else second, first


def stored_container(x, z, state, n):
    state["b"] = state["a"] if n > 1 else {"w": 3.0}


def parts_of_a_complex_array(x, z, state, n):
    w = z * 2
    return z.real, z.imag[0], w, w.imag


def reshapings(x, z, state, n):
    y = x * 2
    return y, y[:n].reshape(-1), y[:, :n].reshape(-1), x[:, :n].ravel()


def already_in_fortran_order(x, z, state, n):
    y = x.T * 2
    return y, np.asfortranarray(y)


def list_that_starts_with_the_argument(x, z, state, n):
    steps = [x]
    for _ in range(n):
        steps.append(steps[-1] * 2)
    return steps


def last_of_that_list(x, z, state, n):
    return list_that_starts_with_the_argument(x, z, state, n)[-1]


def records_that_start_with_the_argument(x, z, state, n):
    steps, t = [], 0
    for _ in range(n):
        steps.append((t, x))
        t, x = t + 0.5, x * 2
    return steps[::-1]


def slots_that_start_with_the_argument(x, z, state, n):
    steps = [None] * 20
    for i in range(n):
        steps[i], x = x, x * 2
    return steps


def new_records(x, z, state, n):
    return [{"step": i, "x": x * i} for i in range(n)], [[0.0] * 2 for _ in range(n)]


def last_state_and_history(x, z, state, n):
    steps = []
    for _ in range(n):
        x = x * 2
        steps.append(x)
    return x, steps, x[0]


def first_state_and_history(x, z, state, n):
    y = start = x + 1
    steps = [y]
    for _ in range(n):
        y = y * 2
        steps.append(y)
    return start, steps, y


def chain_that_repeats_its_state(x, z, state, n):
    y, chain = x + 1, []
    for _ in range(n):
        for j in range(n + 1):
            if j % 2:
                y = y + 0  # The same values in another array.
            chain.append((j, y))
    return chain, y


def two_lists_of_the_same_arrays(x, z, state, n):
    steps = [x.T * i for i in range(n + 1)]
    return steps, [y for y in steps if y[0, 0] < 0], steps[-1]


def history_stored_beside_the_state(x, z, state, n):
    slots, y = [None] * 20, x + 1
    for i in range(n):
        slots[i] = y = y + 1
    state["a"], state["b"] = y, slots


def descending(y, depth):
    return y if depth <= 0 else descending(y + 1, depth - 1)


def results_of_a_recursion(x, z, state, n):
    y, found = x + 1, []
    for i in range(n):
        y = descending(y, i % 2)
        found.append(y)
    return y, found


def history_of_views(x, z, state, n):
    y, steps = x + 1, []
    for _ in range(n):
        y = y * 2
        steps.append(y[0])
    return y, steps


def overlapping_windows(x, z, state, n):
    y = np.arange(6.0) + n
    return [y[i : i + 2] for i in range(n)]


EXACT = [
    chosen_array,
    carried_array,
    chosen_view,
    one_view_twice,
    chosen_container,
    chosen_new_container,
    stored_container,
    parts_of_a_complex_array,
    reshapings,
    already_in_fortran_order,
    list_that_starts_with_the_argument,
    last_of_that_list,
    records_that_start_with_the_argument,
    slots_that_start_with_the_argument,
    new_records,
    last_state_and_history,
    first_state_and_history,
    chain_that_repeats_its_state,
    two_lists_of_the_same_arrays,
    history_stored_beside_the_state,
]


def selected_rows(x, z, state, n):
    return [row for row in x if row[0] < n]


def selected_objects(x, z, state, n):
    return [point for point in state["points"] if point.x < n]


def one_list_many_times(x, z, state, n):
    row = [1.0, 2.0]
    return [row for _ in range(n)]


def record_in_a_list_and_by_itself(x, z, state, n):
    best, history = {"step": -1}, []
    for i in range(n):
        best = {"step": i}
        history.append(best)
    return best, history


def changed_record_of_a_list(x, z, state, n):
    history = [{"step": i} for i in range(n + 1)]
    history[n]["step"] += 1
    return history[n], history


def chosen_reshaping(x, z, state, n):
    return x[:, :n].reshape(-1) if n > 1 else x[0] * 2


def chosen_containers_that_may_be_one(x, z, state, n):
    if n > 1:
        first = second = [1.0]
    else:
        first, second = [2.0], [3.0]
    return first, second


def key_put_back(x, z, state, n):
    state["points"] = state.pop("points")


def attribute_deleted(x, z, state, n):
    del state["points"][0].x
    state["points"][0].y = 2.0


INEXACT = [
    selected_rows,
    selected_objects,
    one_list_many_times,
    record_in_a_list_and_by_itself,
    changed_record_of_a_list,
    chosen_reshaping,
    chosen_containers_that_may_be_one,
    key_put_back,
    attribute_deleted,
    results_of_a_recursion,
    history_of_views,
    overlapping_windows,
]


@pytest.mark.parametrize("f", EXACT)
def test_compiled_results_share_what_pythons_do(f, backend):
    assert_same_sharing(f, backend, "error")


@pytest.mark.parametrize("f", INEXACT)
def test_python_makes_what_could_only_be_copied(f, backend):
    assert_same_sharing(f, backend, "allow")


def test_a_set_from_outside_is_changed_in_place(backend):
    def f(seen, n):
        seen.add(n)
        seen.discard(0)
        return seen

    assert pg.jit(f, fallback="allow", backend=backend)(seen := {0, 1}, 2) is seen
    assert seen == {1, 2}


def test_a_row_of_a_table_from_outside_is_that_row(backend):
    table = [[float(i + j) for j in range(10)] for i in range(10)]
    assert pg.jit(lambda table, n: table[n], fallback="allow", backend=backend)(table, 3) is table[3]


def test_an_array_made_from_a_list_is_not_that_list(backend):
    def f(numbers, n):
        squares = [float(i * i) for i in range(n)]
        for array in np.asarray(numbers), np.asarray(squares):
            array[0] = 7.0
        return numbers[0], squares

    numbers = [float(i) for i in range(100)]
    assert pg.jit(f, fallback="error", backend=backend)(numbers, 3) == f(copy.copy(numbers), 3)


def test_a_strided_view_that_a_branch_chooses_keeps_its_strides(backend):
    def f(x, n):
        y = x * 2
        for _ in range(n // 3):
            x = y[::3]
        return y[::n] if n == 2 else x

    compiled = pg.jit(f, fallback="error", backend=backend)
    for n in 0, 2, 3:
        assert compiled(np.ones(6), n).strides == f(np.ones(6), n).strides
