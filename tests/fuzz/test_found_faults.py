"""Each fault that the fuzzer has found, as a small program."""

import contextlib
import math

import numpy as np
import pytest
from support.behaviour import X, as_a_transform, assert_right_derivative, assert_same_behaviour

import plaingrad as pg


def test_a_value_made_between_two_caught_checks_is_in_scope_after_them():
    def f(s, n):
        try:
            n = round(math.sin(s)) // n
        except Exception:
            pass
        return n

    assert_same_behaviour(f, (1.5, 3), (1.5, 0), (math.inf, 2), (math.nan, 2))


def test_a_checkpoint_returns_a_view_of_its_argument_as_a_view():
    def f(x):
        view = pg.checkpoint(lambda a: a[::-1])(x)
        x[1] = 1.0
        view[0] *= 2
        return view @ x

    assert_same_behaviour(f, (X,), fallback="allow")


def test_an_array_that_is_written_and_then_rebound_on_some_iterations_compiles():
    def f(x, s):
        y = x
        for _ in range(5):
            if s > 0:
                y[:] = 0.5
                y = y * s
        return x.sum() + y[0]

    assert_same_behaviour(f, (X, 2.0), (X, -1.0))


def test_a_view_of_a_view_on_every_iteration_compiles():
    def f(x, n):
        for _ in range(n):
            x = x[1:][::-1]
            x[0] += 1
        return x.sum()

    assert_same_behaviour(f, (X, 3), (X, 0))


def test_an_opaque_call_in_a_try_block_compiles():
    def f(n):
        try:
            return pg.opaque(math.factorial)(n)
        except ValueError:
            return 0

    assert_same_behaviour(f, (3,), (-1,))


def test_a_method_that_writes_an_array_in_a_list_held_by_python_writes_the_array():
    def f(x, y, n):
        held = [y, x]
        if n > 5:
            held.append(2)
        held[n].sort()
        return y

    assert_same_behaviour(f, (X, X, 0), fallback="allow")


class Holder:
    def __init__(self):
        self.array = np.ones(3)


def test_a_call_that_starts_again_can_replay_an_array_that_python_has_come_to_hold():
    def f(n):
        array = pg.opaque(Holder)().array
        array[n] += 1
        return array.sum()

    assert_same_behaviour(f, (2,), fallback="allow")


def test_python_writes_the_array_that_a_condition_chooses():
    def f(x, y, s):
        pg.opaque(np.copyto)(y if s > 1 else x, y + 1)
        return x + 10 * y

    assert_same_behaviour(f, (X, 2 * X, 0.0), (X, 2 * X, 2.0))


def test_python_writes_one_of_two_views_of_an_array():
    def f(x, n):
        pg.opaque(np.copyto)(x[::-1] if n != 1 else x, np.arange(6.0))
        return x * 2

    assert_same_behaviour(f, (X, 3), (X, 1), (X, 3))


def test_a_loop_writes_through_a_reshape_that_is_a_view_only_in_fortran_order():
    def f(m):
        for i in range(1, 4):
            m.T.reshape(-1)[i:7] *= 2

    mine, expected = (np.arange(15.0).reshape(5, 3).T for _ in range(2))
    pg.jit(f, fallback="allow")(mine)
    f(expected)
    assert mine.tolist() == expected.tolist()


@pytest.mark.filterwarnings("ignore::plaingrad.FallbackWarning")
def test_a_function_may_call_itself_through_vmap():
    def spread(x):
        if x < 1:
            return x
        return np.sum(pg.vmap(spread)(np.array([x / 2, x / 3])))

    def plain(x):
        return x if x < 1 else plain(x / 2) + plain(x / 3)

    assert math.isclose(pg.jit(spread, fallback="allow")(5.0), plain(5.0))


def test_a_recursion_may_exchange_written_arguments_that_share_memory():
    def swap(depth, first, second):
        if depth <= 0:
            return first
        first -= 0.5 * second
        swap(depth - 1, second, first)
        return first

    def f(x, y, n):
        return swap(n, swap(2, x, y), y) * 1

    assert_same_behaviour(f, (X, 2 * X, 3), (X, 2 * X, 0), fallback="allow")


def test_a_first_call_hands_python_what_it_has_written_through_an_overlapping_argument():
    def f(x, y):
        x[:] = y
        pg.opaque(np.copyto)(y, x)
        return y

    mine, expected = X.copy(), X.copy()
    assert pg.jit(f)(mine, mine[::-1]).tolist() == f(expected, expected[::-1]).tolist()


def joined_again(x, c, d):
    view = x[::-1] if c else None
    if d:
        view = x * 2
    return 0.0 if view is None else view.sum()


def returned_from_a_loop(x, c, d):
    for _ in range(d + 1):
        if c:
            return x[::-1]
        if d:
            break
    else:
        return x[7:] * 2
    return x + 1


def written_by_python(x, c, d):
    y, z = x * 2, x * 3
    pg.opaque(np.copyto)(y[::-1] if c else y if d else z, x)
    return y - z


def printed(x, c, d):
    print(x.reshape(-1, 1)[d] if c and len(x) > d else None)


def referred_to(x, c, d):
    records = [{"value": v} for v in x]
    found = None
    if c and len(records) > d:
        found = records[d]
        found["value"] += 1.0
    return found, [record["value"] for record in records]


@pytest.mark.parametrize("backend", ["vm", "cpu"])
@pytest.mark.parametrize("f", [joined_again, returned_from_a_loop, written_by_python, printed, referred_to])
def test_a_view_that_the_path_taken_has_not_made_is_neither_read_nor_written(f, backend):
    calls = [(np.arange(float(n)), c, d) for n in (30, 40, 1, 0) for c in (0, 1) for d in (0, 1)]
    assert_same_behaviour(f, *calls, backend=backend)


@pytest.mark.parametrize("backend", ["vm", "cpu"])
def test_a_checkpoint_replays_the_sites_of_a_recursive_function(backend):
    def power(x, n):
        return x if n <= 0 else np.sin(power(x, n - 1)) * pg.opaque(math.sqrt)(n + 1.0)

    def f(x):
        return pg.checkpoint(lambda x: power(x, int(2 * x[0]) + 1).sum())(x)

    assert_right_derivative(f, X, 2 * X, backend=backend)


def test_a_recursion_may_return_lists_of_views_of_what_it_writes():
    def rows(depth, m, row):
        if depth:
            return list(m)
        row *= 2
        rows(1, m, row)
        return [row, row, row]

    def f(x, n):
        m = x.reshape(2, 3)
        return len(rows(n, m, m[1]))

    assert_same_behaviour(f, (X, 0), (X, 1))


def aliased_in_the_loop(x, y, n):
    for _ in range(n):
        x = y
        y[3] += 0.3
    return x


def copied_after_the_sum(x, y, n):
    for _ in range(n):
        y[3] += 0.3
        x = y.copy()
    return x


def copied_before_the_sum(x, y, n):
    for _ in range(n):
        x = y.copy()
        y[3] += 0.3
    return x


def copied_on_some_iterations(x, y, n):
    for i in range(n):
        y[3] += 0.3
        if i % 4 == 1:
            x = y.copy()
    return x


@pytest.mark.parametrize(
    "f", [aliased_in_the_loop, copied_after_the_sum, copied_before_the_sum, copied_on_some_iterations]
)
def test_a_copy_that_a_loop_keeps_shows_what_it_has_added_so_far(f):
    assert_same_behaviour(f, *[(np.zeros(20), np.ones(20), n) for n in (0, 1, 39)], backend="cpu")


def queens(columns, row):
    if row == len(columns):
        return 1
    count = 0
    for column in range(len(columns)):
        if all(abs(columns[earlier] - column) not in (0, row - earlier) for earlier in range(row)):
            columns[row] = column
            count += queens(columns, row + 1)
    return count


def branches(x, depth):
    if depth <= 0:
        return np.sin(x)
    total, child = 0.0, 0
    while child < depth:
        child += 1
        total += np.cos(branches(x * 0.9, depth - child))
    return total


@pytest.mark.parametrize("backend", ["vm", "cpu"])
def test_a_function_may_call_itself_in_a_loop(backend):
    assert_same_behaviour(queens, (np.zeros(6, int), 0), (np.zeros(5, int), 0), backend=backend)
    assert_right_derivative(lambda x: branches(x[0], int(3 * x[2])), X, X / 2, backend=backend)


def tally(x, depth):
    totals = x * 1.0
    for i in range(depth):
        totals[1] += x[0] * np.sin(i + x[2])
        totals[1] += tally(x * 0.5, depth - 1)
    return np.sum(totals**2)


def test_a_loop_that_adds_to_one_element_may_call_its_own_function():
    x = np.linspace(0.1, 0.9, 40)
    assert_same_behaviour(tally, (x, 0), (x, 3), backend="cpu")
    assert_right_derivative(lambda x: tally(x, int(4 * x[-1])), x, x / 2, backend="cpu")


def test_a_view_of_a_whole_array_is_another_object():
    def f(x):
        views = x[:], x[...], x[0:6], x.T, x.view(), x[::-1][::-1]
        return [view is x for view in views], x[1:] is x[:-1], np.asarray(x) is x

    assert_same_behaviour(f, (X,))
    assert_same_behaviour(lambda x, y: x is y, (X, X))
    x = X.copy()
    assert not pg.jit(lambda x, y: x.fill(0) or x is y, fallback="allow")(x, x[:])
    assert pg.jit(lambda x: x[:])(X) is not X


def chosen_from_equal_views(x, n):
    view = x[1:]
    other = view if n else x[1:]
    return view is other


def viewed_in_a_loop(x, n):
    y, count = x, 0
    for _ in range(n):
        count += y is x
        y = x[:]
    return count


@pytest.mark.parametrize("f", [chosen_from_equal_views, viewed_in_a_loop])
def test_views_keep_their_identity_where_paths_meet(f):
    assert_same_behaviour(f, (X, 0), (X, 1), (X, 3), fallback="allow")


@pytest.mark.parametrize(
    "use",
    [
        pg.vmap(np.sin),
        pg.grad(lambda t: np.sum(t**3)),
        lambda y: pg.jvp(np.sin, (X,), (y,)),
        lambda y: pg.jet(np.sin, (X,), ([y, y],)),
    ],
)
def test_a_transform_takes_an_array_that_python_holds(use):
    def f(x):
        y = x * 2
        memoryview(y)[0] = 1.0
        return use(y)

    assert_same_behaviour(f, (X,), fallback="allow")


def bound_in_a_loop_that_raises(x, y, n):
    try:
        for i in range(n):
            x[i * i] = 2
            y = x = x.copy()
            assert any(item > 0.7 for item in y)
    except Exception:
        pass
    return 3 * y


def bound_under_suppress(x, y, n):
    with contextlib.suppress(IndexError, AssertionError):
        for i in range(n):
            x[i * i] = 2
            y = x = x.copy()
            assert any(item > 0.7 for item in y)
    return 3 * y


@pytest.mark.parametrize("f", [bound_in_a_loop_that_raises, bound_under_suppress])
def test_a_handler_sees_what_python_assigned_before_it_raised(f):
    x = np.array([0.5, 0.75])
    assert_same_behaviour(f, *((x, -x, n) for n in range(5)), fallback="allow")


def descend(depth, v, label, report):
    if depth <= 0:
        return 1
    for i in range(depth):
        v[i] += 1.0
        descend(depth - 1, v, i, report)
        v = np.cumsum(v)
    report(label)
    return label


@pytest.mark.parametrize("backend", ["vm", "cpu"])
def test_an_effect_is_not_repeated_when_python_takes_over_a_recursive_call(backend):
    seen, expected = [], []
    report = pg.opaque(lambda label: seen.append(label))
    descend(3, X.copy(), 3, expected.append)
    pg.jit(lambda x, n: descend(n % 4, x, n, report), fallback="allow", backend=backend)(X.copy(), 3)
    assert seen == expected
    seen.clear()
    compiled = as_a_transform(lambda x, n: descend(n % 4, x, n, report), backend=backend)
    with pytest.raises(pg.FallbackError, match="would run it again"):
        compiled(X.copy(), 3)
    assert seen == expected[:1]
    seen.clear()
    compiled(X.copy(), 3)
    assert seen == expected


def test_a_read_is_made_again_when_python_takes_over_a_recursive_call():
    table = np.array([1, 2.5, 4, 8], object)

    def climb(depth, v, label):
        if depth <= 0:
            return 1.0
        total = 0.0
        for i in range(depth):
            v[i] += 1.0
            total += climb(depth - 1, v, i)
            v = np.cumsum(v)
        return total + float(table[label])

    assert_same_behaviour(lambda x, n: climb(n % 4, x, n), (X, 3), (X, 2), fallback="allow")


def test_an_index_out_of_bounds_does_no_harm_on_a_path_not_taken():
    def f(p):
        row = p[-15:].reshape(5, 3).copy()[1]
        if p[0] > 2:
            for i in range(divmod(-1, 3)[1] % 3, 4):
                for _ in range(2):
                    row[i] += float(p[0])
        return np.sum(row**3)

    p = np.linspace(-1, 1, 22)
    curvature = pg.jit(pg.grad(lambda p: np.sum(pg.grad(f)(p))), backend="cpu")
    np.testing.assert_allclose(curvature(p), np.where((np.arange(22) - 1) // 3 == 3, 6 * p, 0))
    with pytest.raises(IndexError):
        curvature(p + 4)
