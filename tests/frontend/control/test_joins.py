"""Two names for one array or container see each other's writes, however the program came by them."""

import contextlib
import math

import numpy as np
import pytest
from support.behaviour import X, Y, assert_alike, assert_same_behaviour

import plaingrad as pg


def name_is_rebound_on_some_iterations(x):
    y = x
    for i in range(5):
        if x[0] > i * 0.3:
            y[1:3] = 0.5
            y = y * x[4]
    return x.sum() + y.sum()


def view_shrinks_on_each_iteration(x):
    y = x
    while len(y):
        y[0] = len(y)
        y = y[::-1][1:]


def name_becomes_a_view_of_a_new_array_on_some_iterations(x):
    y = x
    for i in range(5):
        if x[0] > i * 0.3:
            y += 1
            y = np.convolve(y, y[:2])[1:] / 9
    return y


def list_of_none_is_partly_filled(x):
    items = [None] * 300
    for i in range(0, 300, 2):
        items[i] = (i, x * i)
    items[4] = None
    return items[:6], items[-2:]


def check_in_a_try_block_makes_a_value(x):
    n = 3
    with contextlib.suppress(Exception):
        n = round(math.sin(x[0])) // int(x[0])
    return n


@pytest.mark.parametrize(
    "f",
    [
        name_is_rebound_on_some_iterations,
        name_becomes_a_view_of_a_new_array_on_some_iterations,
        list_of_none_is_partly_filled,
        view_shrinks_on_each_iteration,
        check_in_a_try_block_makes_a_value,
    ],
)
def test_compiles_whole(f):
    assert_same_behaviour(f, (X,), (Y,))


def table_of(x):
    return [[x[i % 6] * j for j in range(3)] for i in range(int(20 + x[0]))]


def row_is_in_the_table_twice(x):
    row = [0.0] * 3
    table = [row for _ in range(int(20 + x[0]))]
    table[int(x[0])][1] = x[1]
    return table[5][1], row


def row_is_written_after_it_is_added(x):
    table, row = table_of(x), [1.0, 2.0, 3.0]
    table.append(row)
    row[0] = 7.0
    table[-1][1] = 8.0
    return table[-1], row


def rows_are_swapped(x):
    table = table_of(x)
    i = int(x[0]) + 1
    table[i], table[4] = table[4], table[i]
    table[4][1] += 1
    return table


def row_outlives_its_place(x):
    table = table_of(x)
    row = table[2]
    row[0] = 5.0
    table[2] = [9.0, 9.0, 9.0]
    row[1] = 6.0
    return row, table[2]


def table_is_copied(x):
    table = table_of(x)
    shallow, part = table.copy(), table[1:4]
    shallow[2][1] = -1.0
    part[0][2] = -2.0
    return table[:3]


def row_grows(x):
    table = table_of(x)
    table[1][0] = 2.0
    table[int(x[0])].append(1.0)
    return table[:3]


def two_references_may_be_to_one_row(x):
    table = table_of(x)
    a, b = table[int(x[0])], table[1]
    a[2] += 1
    b[2] *= 3
    return a[2], b[2], table


class Body:
    def __init__(self, place):
        self.place, self.before = place, place * 0


def array_of_an_object_is_replaced(x):
    bodies = [Body(x * i) for i in range(int(20 + x[0]))]
    old = bodies[2].place
    bodies[2].place = old + 1
    return old, bodies[2].place


def object_gets_an_array_twice(x):
    bodies = [Body(x * i) for i in range(int(20 + x[0]))]
    bodies[3].before = bodies[3].place
    bodies[3].place[0] = 5.0
    return bodies[3].before


def objects_share_an_array(x):
    bodies = [Body(x) for _ in range(int(20 + x[0]))]
    bodies[2].place[0] = 5.0
    return bodies[3].place


def array_that_python_holds_is_sorted(x):
    y = x * 1
    things = [y, y]
    if x[0] > 1:
        things.append(2)
    things[int(x[1])].sort()
    return y


def array_that_python_holds_is_a_destination(x):
    y = x * 1
    things = [y, y]
    if x[0] > 1:
        things.append(2)
    np.copyto(things[int(x[1])], 3.0)
    return y


def array_is_in_a_list_twice(x):
    states = []
    for _ in range(int(2 + x[0])):
        states.append(x)
    states[0][1] = 3.0
    return np.array(states)


@pytest.mark.parametrize(
    "f",
    [
        row_is_in_the_table_twice,
        row_is_written_after_it_is_added,
        rows_are_swapped,
        row_outlives_its_place,
        table_is_copied,
        row_grows,
        two_references_may_be_to_one_row,
        array_of_an_object_is_replaced,
        array_is_in_a_list_twice,
        array_that_python_holds_is_sorted,
        array_that_python_holds_is_a_destination,
    ],
)
def test_items_of_a_list_keep_their_identity(f):
    assert_same_behaviour(f, (X,), (Y,), fallback="allow")


@pytest.mark.parametrize("f", [object_gets_an_array_twice, objects_share_an_array])
def test_sharing_that_shows_only_after_an_effect_costs_at_most_a_refused_call(f):
    compiled = pg.jit(f, fallback="allow", backend="vm")
    with contextlib.suppress(pg.FallbackError):
        assert_alike(compiled(X.copy()), f(X.copy()))
    assert_alike(compiled(X.copy()), f(X.copy()))


def test_a_view_that_a_transformed_function_returns_is_never_a_stale_copy():
    def f(y):
        view = pg.checkpoint(lambda a: a[::-1])(y)
        y[1] = 1.0
        return view[4]

    with contextlib.suppress(pg.FallbackError):
        assert pg.jit(f, fallback="error", backend="vm")(X.copy()) == 1.0
