"""Results, views of dicts and exceptions refer to the very objects that they do in Python."""

import itertools
import math

import numpy as np
import pytest
from support.behaviour import X, Y, assert_exact, observe

import plaingrad as pg


def on_one_branch(x, y, n):
    return x if n > 2 else y if n > 1 else -x


def after_no_iterations(x, y, n):
    for _ in range(n):
        x = x * 0.5
    return x, x[1:]


def a_view_on_one_branch(x, y, n):
    return x[1:] if n else x[1:] * 2


def the_same_result_twice(x, y, n):
    best = current = x + y
    for _ in range(n):
        current = current * 0.5
        if current[0] > 0.5:
            best = current
    return best, current


def exchanged(x, y, n):
    for _ in range(n):
        x, y = y, x
    return x, y


@pytest.mark.parametrize(
    "function", [on_one_branch, after_no_iterations, a_view_on_one_branch, the_same_result_twice, exchanged]
)
def test_a_result_shares_memory_just_where_it_does_in_python(function):
    def sharing(call, n):
        result = call(x := X.copy(), y := Y.copy(), n)
        arrays = x, y, *(result if isinstance(result, tuple) else [result])
        return [(np.shares_memory(a, b), a is b) for a, b in itertools.combinations(arrays, 2)]

    compiled = pg.jit(function, fallback="error")
    for n in 3, 0, 1, 2:
        assert sharing(compiled, n) == sharing(function, n)
    assert_exact(function, [(X, Y, n) for n in range(4)])


def views_follow_their_dict(x):
    entries = {"a": x[0]}
    keys, values, items = entries.keys(), entries.values(), entries.items()
    before = f"{len(values)} {keys}"
    entries["b"] = x[1]
    return before, list(keys), math.fsum(values), dict(items), "b" in keys, x[1] in values, keys & {"a"}, type(values)


def a_loop_sees_new_values(x):
    entries, total = {"a": x[0], "b": x[1]}, 0
    for value in entries.values():
        entries["b"] = total = total + value
    return total


def a_loop_refuses_new_keys(x):
    entries = {"a": x[0]}
    for key in entries:
        entries[key + key] = x[1]
    return entries


def containers_test_identity_first(x):
    y, nan = x * 2, x[0] * math.nan
    return x in [x, y], [y, x] == [y, x], [y, x].index(y), nan in (1.0, nan)


def containers_then_compare(x):
    return x in [x * 1, x]


def arguments_of_an_exception_are_not_copies(x):
    y = x * 2
    error = ValueError(y)
    y[0] = 7.0
    return error.args


@pytest.mark.parametrize(
    "function",
    [
        views_follow_their_dict,
        a_loop_sees_new_values,
        a_loop_refuses_new_keys,
        containers_test_identity_first,
        containers_then_compare,
    ],
)
def test_containers_do_what_they_do_in_python(function):
    assert_exact(function, [(X,), (Y,)])


def test_the_arguments_of_an_exception_are_not_copies():
    assert_exact(arguments_of_an_exception_are_not_copies, [(X,)], fallback="allow")


def test_an_exception_has_its_cause():
    def first(x):
        try:
            return x[int(x[0] * 9)]
        except IndexError as error:
            raise KeyError("none") from error

    with pytest.raises(KeyError) as raised:
        pg.jit(first, fallback="error")(X)
    assert isinstance(raised.value.__cause__, IndexError)


def test_a_sort_with_nan_has_pythons_order_and_its_derivatives():
    def second(x):
        return sorted(x)[1] * 2

    x = np.array([3.0, np.nan, 1.0, 0.5])
    assert_exact(lambda x: (sorted(x), sorted(zip(x, range(4)), reverse=True)), [(X[:4],), (x,), (X[:4],)])
    assert list(observe(pg.grad(second), (x,))[0]) == [
        2.0 * (item is sorted(items)[1]) for items in [list(x)] for item in items
    ]
