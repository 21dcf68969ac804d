"""A call that raises has made the writes that Python would have made until then, and no others."""

import types

import numpy as np
import pytest
from support import snapshots
from support.scenarios import outcome

import plaingrad as pg

PROGRAMS = []
COUNT = 0


@pytest.fixture(autouse=True)
def compiled_at_once(monkeypatch):
    monkeypatch.setenv("PLAINGRAD_EAGER", "1")


class Model:
    def __init__(self, size):
        self.x, self.v, self.z = np.linspace(1, 2, size), np.ones(size), np.ones(size, complex)
        self.steps, self.total, self.phase, self.busy, self.log = 0, 0.0, 1j, False, [0.5]
        self.strided = np.arange(2.0 * size)[::2]
        self.options = {"rate": 1.0}
        self.index = np.arange(size)
        self.index[-2] = 10**6


def program(function):
    PROGRAMS.append(function)
    return function


@program
def always_raises(m, k):
    m.x += 1
    m.steps += 1
    raise ValueError


@program
def raises_between_writes(m, k):
    m.x *= 2
    m.strided += 1
    m.options["rate"] = 3.0
    if k > 0:
        raise KeyError
    m.x[0] = 7
    m.v[:] = 0


@program
def simulation(m, k):
    for _ in range(100):
        m.x = m.x + 0.1 * m.v
        m.steps += 1
        m.log[0] = float(m.x[0])
        assert m.x[0] < 1.55
        m.v *= 1.01


@program
def overwritten_afterwards(m, k):
    m.x[0] = 5
    m.v = m.x + 1
    m.total = m.x[k]
    m.x[0] = 6
    m.v = m.v * 2


@program
def independent_iterations(m, k):
    for i in range(len(m.x)):
        m.strided[i] = np.exp(m.v[m.index[i]])


@program
def fills_a_new_array(m, k):
    m.v = m.v * 2
    for i in range(len(m.x)):
        m.v[i] += np.exp(np.sin(m.x[m.index[i]]))
        m.total += 1


@program
def nested_sum(m, k):
    for i in range(len(m.x)):
        for _ in range(k // 10**5):
            m.total += np.sin(m.v[m.index[i]])


@program
def fails_before_the_sum_changes_type(m, k):
    for i in range(len(m.x)):
        m.total += m.v[m.index[-2 - i]]


@program
def sum_of_lookups(m, k):
    for i in range(len(m.x)):
        m.total += np.sin(m.v[m.index[i]])


@program
def invariant_check_after_a_write(m, k):
    for i in range(len(m.x)):
        m.x[i] = 9
        m.steps += 1
        m.v[i] = m.strided[k]


@program
def invariant_check_in_a_nest(m, k):
    for _ in range(7):
        m.total += 1
        for i in range(len(m.x)):
            m.x[i] += 1
            m.v[i] = 1 / (k - 10**6)


@program
def invariant_inner_loop(m, k):
    for _ in range(7):
        m.total += 1
        found = 0.0
        for j in range(len(m.x)):
            found += m.v[m.index[j]]
        m.total += found


@program
def sum_into_one_element(m, k):
    for i in range(len(m.x)):
        m.x[k - 10**6] += m.v[m.index[i]]


@program
def complex_state(m, k):
    for i in range(len(m.x)):
        m.z *= 1j
        m.phase *= 1 + 0.0001j
        m.total += m.v[m.index[i * (len(m.x) - 2)]]


@program
def singular_matrix(m, k):
    for i in range(10):
        m.steps += 1
        m.x[:2] = np.linalg.solve(np.eye(2) * (3 - i), m.x[:2])


@program
def flag_reset_by_finally(m, k):
    m.busy = True
    try:
        m.x[1] = 0
        m.x[k] = 1
    finally:
        m.busy = False


@program
def only_a_flag_reset_by_finally(m, k):
    m.busy = True
    try:
        return m.x[k]
    finally:
        m.busy = False


@program
def local_copy_is_not_seen(m, k):
    m.x += 1
    trial = m.x.copy()
    for i in range(len(trial)):
        trial[i] = m.v[m.index[i]]
    m.x[:] = trial


@program
def first_write_is_a_copy(m, k):
    trial = m.x.copy()
    trial[0] = -1
    trial[1] = m.v[k]
    m.x[:] = trial


@program
def exchanged_arrays(m, k):
    for i in range(10):
        m.v[:] = m.x + 1
        m.x, m.v = m.v, m.x
        if m.x[0] > 3.5:
            raise ValueError(i)


def descend(m, depth):
    m.steps += 1
    m.x[0] += 1
    if depth > 0:
        descend(m, depth - 1)
    m.total = m.v[m.index[-2]]


@program
def recursion(m, k):
    descend(m, k // 10**5)


@program
def write_before_a_transform(m, k):
    m.x += 1
    m.steps += 1
    return pg.grad(lambda v: v[k] ** 2)(m.v)


@pytest.mark.parametrize("function", PROGRAMS, ids=lambda function: function.__name__)
@pytest.mark.parametrize(("backend", "size"), [("vm", 5), ("cpu", 5), ("cpu", 40_000)])
def test_state_is_as_python_leaves_it(function, backend, size):
    expected, found = Model(size), Model(size)
    error = outcome(function, expected, 10**6)
    assert error.endswith("Error")
    assert outcome(pg.jit(function, backend=backend, fallback="error"), found, 10**6) == error
    assert snapshots.difference(snapshots.snapshot(vars(expected)), snapshots.snapshot(vars(found)), 1e-9) is None


@pytest.mark.parametrize("backend", ["cpu", "vm"])
def test_globals_and_closure_cells(backend):
    seen = 0.0

    def count(x):
        global COUNT
        nonlocal seen
        for value in x:
            COUNT += 1
            seen += 1 / float(value)

    start = COUNT
    with pytest.raises(ZeroDivisionError):
        pg.jit(count, backend=backend)(np.array([1.0, 2, 0, 4, 5, 6]))
    assert (COUNT - start, seen) == (3, 1.5)


@pytest.mark.parametrize("function", [independent_iterations, fills_a_new_array, sum_of_lookups, nested_sum])
def test_a_loop_that_may_fail_still_runs_on_threads(function):
    assert "threaded" in {
        note.kind for note in pg.explain(function, Model(400_000), 10**6).notes if "chunks" in note.text
    }


def test_endless_recursion_keeps_its_count():
    def dive(state, n):
        state.depth += 1
        return dive(state, n + 1) + 1 if n >= 0 else 0

    state = types.SimpleNamespace(depth=0)
    with pytest.raises(RecursionError):
        pg.jit(dive)(state, 0)
    assert state.depth > 100


@pytest.mark.parametrize("backend", ["cpu", "vm"])
def test_failed_speculation_writes_nothing(backend):
    def grow(m, k):
        m.total += 1
        return pg.vmap(lambda v: v + k * k)(m.v)

    model = Model(5)
    outcome(pg.jit(grow, backend=backend), model, 2**40)
    assert model.total == 1


@pytest.mark.parametrize("wrap", [pg.checkpoint, pg.custom_jvp, lambda f: pg.jit(f, debug_nans=True)])
@pytest.mark.parametrize("backend", ["vm", "cpu"])
def test_writes_before_an_exception_inside_a_wrapped_function_are_kept(wrap, backend):
    state = {"steps": 0, "seen": np.zeros(5)}

    @wrap
    def advance(limit):
        for i in range(5):
            state["steps"] += 1
            state["seen"][i] = 1
            if state["steps"] > limit:
                raise ValueError("too far")
        return limit

    with pytest.raises(ValueError, match="too far"):
        pg.jit(pg.grad(lambda x, limit: x * advance(limit)), backend=backend)(1.0, 2.0)
    assert (state["steps"], state["seen"].tolist()) == (3, [1, 1, 1, 0, 0])


@pytest.mark.parametrize("backend", ["vm", "cpu"])
@pytest.mark.parametrize("derivative", [pg.grad, pg.jacrev])
def test_an_exception_in_a_backward_rule_keeps_the_writes_of_the_forward_pass(derivative, backend):
    state = {"calls": 0, "work": np.zeros(2)}

    def backward(x, cotangent):
        if x > 0:
            raise ValueError("no derivative")
        return (cotangent,)

    same = pg.custom_vjp(lambda x: x)
    same.defvjp(lambda x: (x, x), backward)

    def loss(x):
        state["calls"] += 1
        y = same(x)
        state["work"][1] = y
        return y * y

    with pytest.raises(ValueError, match="no derivative"):
        pg.jit(derivative(loss), backend=backend)(4.0)
    assert (state["calls"], state["work"].tolist()) == (1, [0, 4])


@pytest.mark.parametrize("backend", ["vm", "cpu"])
def test_an_exception_in_a_mapped_function_keeps_the_writes_of_earlier_items(backend):
    def mark(row):
        row[0] = 1
        if row[1] > 1:
            raise ValueError("too large")
        row[2] = 1

    rows = np.array([[0.0, 0, 0], [0, 2, 0], [0, 0, 0]])
    with pytest.raises(ValueError, match="too large"):
        pg.jit(pg.vmap(mark), backend=backend)(rows)
    assert rows.tolist() == [[1, 0, 1], [1, 2, 0], [0, 0, 0]]
