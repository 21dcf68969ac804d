"""Which loops go to lanes and to threads, and that they, and the rewrites before them, keep the VM's results."""

import math

import numpy as np
import pytest
from support.native_graphs import agree, eager_iterations, graph_of

import plaingrad as pg
from plaingrad.backends.cpu.program import Program
from plaingrad.backends.cpu.stencil_adjoints import gather_stencils
from plaingrad.backends.cpu.vectorize.scalar_promotion import promote_sums
from plaingrad.primitives.control import cond, for_loop
from plaingrad.primitives.indexing import POINT, Accumulate, read_item

RNG = np.random.default_rng(5)


@pytest.fixture
def kinds(monkeypatch):
    """Collects what becomes of the iterations of the loops that a test compiles."""
    found, link = set(), Program.link

    def noting(program):
        found.update(remark.kind for remark in program.remarks if "iterations" in remark.text)
        return link(program)

    monkeypatch.setattr(Program, "link", noting)
    with eager_iterations():
        yield found


def escape_times(c):
    times = np.zeros(len(c), np.int32)
    for i in range(len(c)):
        z = c[i] * 0
        while times[i] < 30 and abs(z) < 2:
            z = z * z + c[i]
            times[i] += 1
    return times


def red_cells(u):
    for i in range(1, len(u) - 1, 2):
        u[i] = (u[i - 1] + u[i + 1]) / 2


def running_mean(u):
    for i in range(1, len(u) - 1):
        u[i] = (u[i - 1] + u[i + 1]) / 2


def eliminate(a):
    for j in range(1, a.shape[1]):
        a[1, j] -= a[1, 0] * a[0, j]


def compensated_sum(x):
    total = error = x[0] * 0
    for value in x:
        term = value - error
        ahead = total + term
        total, error = ahead, (ahead - total) - term
    return total


def largest_change(x):
    change, lowest = x[0] * 0, 9
    x[[5, 40]] = np.nan
    for i in range(1, len(x)):
        change = max(change, abs(x[i] - x[i - 1]))
        lowest = min(lowest, (i - 20) * (i - 41) + (x[i] > 0))
    return change, lowest


def sum_into_one_cell(x):
    cells = np.zeros(20)
    for i in range(len(x)):
        root = np.sqrt(x[i] + 2)
        cells[3] += np.rint(root * root * 8)
    return cells


def last_nan_wins(x):
    x[9], change = np.nan, x[0]
    for i in range(len(x)):
        change = max(abs(x[i]), abs(change))
    return change


def place_of_largest(x):
    largest, place = x[0] * 0, 0
    for i in range(len(x)):
        if abs(x[i]) > largest:
            largest, place = abs(x[i]), i
    return place


def root_or_step(x):
    for i in range(len(x)):
        if i % 2:
            x[i] = math.sqrt(x[i]) * math.sqrt(i)
        else:
            x[i] += 1


def roots_in_place(x):
    for i in range(len(x)):
        x[i] = math.sqrt(x[i])


BOTH = {"vectorised", "threaded"}


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    ("function", "shape", "expected"),
    [
        (escape_times, 70, BOTH),
        (red_cells, 99, BOTH),
        (eliminate, (2, 70), BOTH),
        (largest_change, 70, BOTH),
        (sum_into_one_cell, 70, BOTH),
        (last_nan_wins, 70, set()),
        (place_of_largest, 70, set()),
        (running_mean, 70, set()),
        (compensated_sum, 70, set()),
    ],
)
def test_only_independent_iterations_run_side_by_side(function, shape, expected, dtype, kinds):
    ours = RNG.uniform(-1, 1, shape).astype(dtype)
    theirs = ours.copy()
    np.testing.assert_equal(pg.jit(function, fallback="error")(ours), function(theirs))
    np.testing.assert_array_equal(ours, theirs)
    assert kinds == expected


def test_a_failing_iteration_leaves_the_writes_of_all_before_it_and_of_none_after(kinds):
    x = np.full(5000, 4.0)
    x[[1237, 3000]] = -1
    with pytest.raises(ValueError, match=r"domain|nonnegative"):
        pg.jit(roots_in_place)(x)
    assert (x[:1237] == 2).all() and set(x[1237:]) == {4, -1}
    assert kinds == {"vectorised"}


def test_no_write_is_made_twice_when_another_lane_fails(kinds):
    x = np.zeros(64)
    x[21] = -1
    with pytest.raises(ValueError, match=r"domain|nonnegative"):
        pg.jit(root_or_step)(x)
    assert x[::2].tolist() == [1] * 11 + [0] * 21


def test_an_item_has_the_same_bits_in_a_lane_and_in_scalar_code(kinds):
    def item(m):
        while m[0, 0] < 9:
            m = m + 1
        return np.sum(np.exp(m)), np.sum(m[:, :2] @ m[:2], axis=0)

    for results in pg.vmap(item)(np.tile(RNG.normal(size=(3, 3)), (21, 1, 1))):
        assert (results == results[0]).all()
    assert kinds == {"vectorised"}


def add_to_one_place(total, x, place):
    def step(i, total):
        return cond(read_item(x, i) > 0, lambda: [Accumulate((POINT,))(total, read_item(x, i), place)], lambda: [total])

    return for_loop(x.shape[0], step, [total])


def test_a_sum_at_one_place_leaves_the_loop():
    graph = promote_sums(graph_of(add_to_one_place, [np.ones(30), np.ones(50), 3]))
    loop = next(node for node in graph.nodes if node.primitive.name == "for")
    assert [result.type.shape for result in loop.results] == [()]


@pytest.mark.parametrize(("x", "place"), [(RNG.normal(size=50), 3), (-np.ones(50), 10**12)])
def test_a_sum_at_one_place_touches_it_only_if_an_iteration_does(x, place):
    agree(add_to_one_place, np.ones(30), x, place)


def shifted_sums(total, x, look):
    for position, (i, j, factor) in enumerate([(0, 1, 1), (2, 1, -1), (1, 0, 1), (1, 3, 0.5), (1, 1, -4)]):
        total = Accumulate((1, 1))(total, x if factor == 1 else x * factor, i, j, *x.shape)
        if position == look:
            seen = np.sum(total * total)
    return [total, seen]


@pytest.mark.parametrize(("look", "passes"), [(4, 1), (0, 2), (1, 3)])
def test_shifted_sums_of_one_array_are_one_pass_unless_the_total_is_needed_between(look, passes):
    args = RNG.normal(size=(33, 44)), RNG.normal(size=(30, 40))
    args[1][0, 0] = np.inf

    def function(total, x):
        return shifted_sums(total, x, look)

    assert (
        sum(node.primitive.name == "accumulate" for node in gather_stencils(graph_of(function, args)).nodes) == passes
    )
    agree(function, *args)


@pytest.mark.parametrize(("whole", "part"), [((9, 12), (6, 8)), ((2, 12), (0, 8)), ((1, 1), (0, 0))])
def test_shifted_sums_of_runtime_sizes_may_be_empty(whole, part):
    agree(lambda *args: shifted_sums(*args, 4), RNG.normal(size=whole), RNG.normal(size=part), runtime_sizes=True)


@pytest.mark.parametrize("weights", [np.arange(66.0) * (1 + 2j), np.arange(66.0)], ids=["complex", "real"])
@pytest.mark.parametrize("view", [slice(33), slice(None, None, 2), slice(None, 32, -1)], ids=str)
def test_a_stack_that_is_a_strided_view_is_popped_by_its_stride(weights, view):
    def pulled_back(x, weights):
        return pg.vjp(lambda x: np.array([2 * item for item in x]), x)[1](weights[view])[0]

    found = pg.jit(pulled_back, fallback="error")(np.ones(33, weights.dtype), weights)
    np.testing.assert_array_equal(found, 2 * weights[view])
