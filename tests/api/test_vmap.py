"""`vmap`: axes in and out, writes, effects, errors and refusals."""

import dataclasses
import math
import random
from typing import NamedTuple

import numpy as np
import pytest
import scipy.optimize
from numpy.testing import assert_allclose, assert_array_equal

import plaingrad as pg

A = np.arange(24.0).reshape(2, 3, 4)


class Pair(NamedTuple):
    left: np.ndarray
    right: np.ndarray


@dataclasses.dataclass
class Layer:
    weights: np.ndarray
    bias: np.ndarray


def on_vm(function):
    return pg.jit(function, backend="vm", fallback="error")


def test_negative_and_unmapped_axes():
    assert_array_equal(pg.vmap(lambda m, v: m @ v, in_axes=(-1, None), out_axes=-1)(A, np.ones(3)), A.sum(axis=1))


def test_axes_follow_nested_containers_and_prefixes():
    def f(pair, named):
        return pair[0] + pair[1], {"k": (named["k"] * 2.0, named["j"]), "none": None}

    mapped = pg.vmap(f, in_axes=[1, {"j": None, "k": 0}], out_axes=(2, {"k": (0, None), "none": 0}))
    first, second = mapped((A, A), {"k": np.arange(3.0), "j": np.ones(5)})
    assert_array_equal(first, np.moveaxis(2 * A, 1, 2))
    assert_array_equal(second["k"][0], [0.0, 2.0, 4.0])
    assert_array_equal(second["k"][1], np.ones(5))
    assert second["none"] is None


@pytest.mark.parametrize("inside", [False, True])
def test_axes_may_be_named_tuples_and_dataclasses(inside):
    def run(layer, pair):
        f = lambda layer, pair: Pair(layer.weights @ pair.left, layer.bias * pair.right)
        return pg.vmap(f, (Layer(0, None), Pair(None, -1)), Pair(1, 0))(layer, pair)

    found = (on_vm(run) if inside else run)(Layer(A, np.ones(5)), Pair(np.ones(4), np.array([2.0, 3.0])))
    assert_array_equal(found.left, A.sum(2).T)
    assert_array_equal(found.right, [[2] * 5, [3] * 5])


def test_keywords_are_mapped_and_unmapped_arguments_may_be_anything():
    def f(x, how, function, *, shift):
        return function(x) + shift if how == "add" else x

    found = on_vm(pg.vmap(f, (0, None, None)))(A[0], "add", np.sum, shift=np.arange(3))
    assert_array_equal(found, A[0].sum(1) + np.arange(3))


def test_one_out_axis_serves_a_whole_tuple():
    left, right = on_vm(pg.vmap(lambda m: (m, m[0]), out_axes=1))(A)
    assert (left.shape, right.shape) == ((3, 2, 4), (4, 2))


def test_an_unmapped_result_is_repeated_into_an_array_of_its_own():
    c = np.arange(3.0)
    found, constant = pg.vmap(lambda _, c: (c, 7), in_axes=(0, None), out_axes=-1)(np.zeros(2), c)
    found[0, 0] = 9
    assert_array_equal(found, [[9, 0], [1, 1], [2, 2]])
    assert_array_equal(constant, [7, 7], strict=True)
    assert c[0] == 0


def test_nested():
    table = pg.vmap(pg.vmap(lambda a, b: a - b if a > b else 0.0, (None, 0)), (0, None))
    assert_array_equal(table(np.array([1.0, 5.0]), np.array([0.0, 2.0, 4.0])), [[1, 0, 0], [5, 3, 1]])


def halve(x):
    while x.sum() > 1.0:
        x = x / 2.0
    return x


@pytest.mark.parametrize("function", [lambda row: row * row.max(), halve, pg.grad(lambda row: halve(row).sum())])
def test_the_batch_may_change_its_size_or_be_empty(function):
    mapped = pg.vmap(function)
    for size in (0, 3, 1, 0, 5):
        rows = A.reshape(6, 4)[:size]
        assert_allclose(mapped(rows), np.array([function(row) for row in rows]).reshape(size, 4), strict=True)


def test_shapes_that_depend_on_the_item_must_come_out_equal():
    windows = pg.vmap(lambda x, i: x[i : i + 2], (None, 0))
    assert_array_equal(windows(A[0, 0], np.array([2, 0, 1])), [[2, 3], [0, 1], [1, 2]])
    assert windows(A[0, 0], np.zeros(0, int)).shape == (0, 0)
    with pytest.raises(ValueError, match="item 1 has a size 1 where the items before it have 2"):
        windows(A[0, 0], np.array([2, 3]))


def test_a_write_to_a_mapped_argument_reaches_the_caller():
    def scale(column, factor):
        column[1:] *= factor

    x = A[0].copy()
    assert pg.vmap(scale, (1, 0))(x, np.arange(4.0)) is None
    assert_array_equal(x, [A[0, 0], *(A[0, 1:] * np.arange(4))])
    x.flags.writeable = False
    with pytest.raises(ValueError, match="read-only"):
        pg.vmap(scale, (1, 0))(x, np.arange(4.0))


def test_items_write_to_what_they_share_in_turn():
    def count(kind, seen):
        seen[kind] += 1
        return seen[kind], seen

    mapped = pg.vmap(count, (0, None))
    for kinds, ranks in [([1, 0, 1, 1], [1, 1, 2, 3]), ([0, 0], [1, 2]), ([], [])]:
        seen = np.zeros(2)
        found, history = mapped(np.array(kinds, int), seen)
        assert_array_equal(found, ranks)
        assert_array_equal(history, np.cumsum(np.eye(2)[kinds], axis=0))
        assert_array_equal(seen, np.bincount(kinds, minlength=2))


def test_state_that_the_items_change_is_differentiated():
    def f(xs):
        total = 0

        def running(x):
            nonlocal total
            total += x
            return total

        return np.sum(pg.vmap(running)(xs) ** 2) + total

    assert_allclose(on_vm(pg.grad(f))(np.array([0.5, 1.0])), [5.0, 4.0])


@pytest.mark.parametrize("axes", [(0, None), (0, 1)])
def test_an_item_sees_earlier_writes_through_another_name(axes):
    def spread(row, other):
        row += other.sum()

    x, expected = A[0, :, :3].copy(), A[0, :, :3].copy()
    for i in range(3):
        spread(expected[i], expected if axes[1] is None else expected[:, i])
    on_vm(pg.vmap(spread, axes))(x, x)
    assert_array_equal(x, expected)


def test_effects_happen_for_each_item_in_order(capsys):
    def f(x):
        print("start")
        print(x * 2)
        return x

    pg.vmap(f)(np.arange(3))
    assert capsys.readouterr().out.split() == ["start", "0", "start", "2", "start", "4"]


def test_each_item_calls_python():
    def f(a):
        return float(scipy.optimize.broyden1(lambda r: r * r - a, 2.5, f_tol=1e-12)), random.random()

    random.seed(0)
    roots, draws = pg.jit(pg.vmap(f), fallback="allow")(np.array([4.0, 9.0, 16.0]))
    random.seed(0)
    assert_allclose(roots, [2, 3, 4])
    assert list(draws) == [random.random() for _ in range(3)]


def refuse_negative(x):
    if x < 0:
        raise ValueError(f"{x} is negative")
    return x


def refuse_all(x):
    raise ValueError(f"{x} is refused")


@pytest.mark.parametrize(
    ("function", "error", "message"),
    [
        (refuse_negative, ValueError, "-7 is negative"),
        (refuse_all, ValueError, "1 is refused"),
        (lambda i: A[0, 0][i], IndexError, "index -7 is out of bounds"),
        (math.sqrt, ValueError, "math domain error|nonnegative"),
    ],
)
def test_the_first_item_that_fails_raises(function, error, message):
    with pytest.raises(error, match=message):
        pg.vmap(function)(np.array([1, -7, -9, 2]))


def test_a_check_that_every_item_passes_changes_nothing():
    assert_array_equal(pg.vmap(math.sqrt)(np.array([1.0, 4.0])), [1, 2])


@pytest.mark.parametrize(
    ("options", "args", "cause"),
    [
        ({}, (np.ones(2), np.ones(3)), "argument 0 has 2 and argument 1 has 3"),
        ({}, (np.ones(2), {"{k}": np.ones(3)}), r"argument 1\['{k}'\] has 3"),
        ({"in_axes": None}, (np.ones(2), np.ones(2)), "in_axes gives no argument an axis"),
        ({"in_axes": (0,)}, (np.ones(2), np.ones(2)), "in_axes must have one entry for each of the 2"),
        ({"in_axes": (0, 1)}, (np.ones(2), np.ones(2)), r"axis 1 of argument 1, which has the type float64\[2\]"),
        ({"in_axes": (0, (0, 0))}, (np.ones(2), np.ones(2)), "for argument 1, which is no container"),
        ({}, (np.ones(2), 1.0), "axis 0 of argument 1"),
        ({}, (np.ones(2), "text"), "axis 0 of argument 1, which is a str"),
        ({}, (np.ones(2), [np.ones(2, np.float16)]), "argument 1, which holds an array of float16"),
        ({"out_axes": None}, (np.ones(2), np.ones(2)), "out_axes is None for the result"),
        ({"out_axes": 2}, (np.ones(2), np.ones(2)), "out_axes asks for axis 2"),
        ({"out_axes": (0, 0)}, (np.ones(2), np.ones(2)), "out_axes has the entries"),
    ],
)
def test_refusals_name_the_cause(options, args, cause):
    with pytest.raises(ValueError, match=cause):
        pg.vmap(lambda a, b: a + b, **options)(*args)


def test_sizes_that_are_runtime_values_are_compared_too():
    mapped = on_vm(pg.vmap(lambda a, b: a + b))
    for size in (2, 3):
        assert_array_equal(mapped(np.ones(size), np.ones(size)), np.full(size, 2))
    with pytest.raises(ValueError, match="argument 0 has 4 and argument 1 has 1"):
        mapped(np.ones(4), np.ones(1))


@pytest.mark.parametrize("axes", ["0", 1.0, True, (0, "1")])
def test_an_axis_is_an_int(axes):
    with pytest.raises(TypeError, match="in_axes must be an int, None, or a container"):
        pg.vmap(np.sin, axes)
