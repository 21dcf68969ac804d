"""Loops, calls and maps: their failures, their objects, and the updates that must cost no more than they change.

Where a test writes a million times to a million elements, a copy for each write would take hours.
"""

import numpy as np
import pytest
from support.native_graphs import agree, graph_of, native

from plaingrad.backends import vm
from plaingrad.ir import FLOAT, INDEX, OBJECT, ArrayType, Builder, Const, Function
from plaingrad.primitives.checks import CheckIndex, ExactMultiply
from plaingrad.primitives.control import Call, Map, cond, conform, for_loop, trace
from plaingrad.primitives.indexing import read_item, write_item
from plaingrad.primitives.python import Raise
from plaingrad.primitives.shapes import empty, permute, reshape, zeros
from plaingrad.primitives.stacks import Push, new_stack, pop
from plaingrad.staging.primitive import Primitive
from plaingrad.staging.staged import atom_of, wrap

MANY = 1_000_000
VECTOR, COUNTER = ArrayType([None], FLOAT), ArrayType([], INDEX)


def run(function, *args):
    return native(graph_of(function, args, runtime_sizes=True))(*args)


def test_writes_under_a_branch_and_swaps_copy_nothing():
    def alternate(x):
        def step(i, old, new):
            return [cond(i % 2 == 0, lambda: [write_item(new, i, 1.0)], lambda: [new])[0], old]

        return for_loop(MANY, step, [x, x])

    old, new = run(alternate, np.zeros(MANY))
    assert (old.sum(), new.sum()) == (0, MANY // 2)


def test_a_write_through_a_reshape_and_a_transpose_copies_nothing():
    def fill(x):
        def step(i, x):
            column = permute(reshape(x, [1, MANY]), [1, 0])
            return [reshape(permute(write_item(column, i, 2.0), [1, 0]), x.shape)]

        return for_loop(MANY, step, [x])

    assert run(fill, np.zeros((1000, 1000)))[0].min() == 2


def test_a_view_that_outlives_a_write_is_copied_and_its_base_is_not():
    def rotate(x):
        def swap(i, x):
            first, second = read_item(x, i), read_item(x, i + 1)
            return [write_item(write_item(x, i, second), i + 1, first)]

        return for_loop(x.shape[0] - 1, swap, [x])

    x = np.arange(2.0 * MANY).reshape(-1, 2)
    np.testing.assert_array_equal(run(rotate, x)[0], np.roll(x, -1, axis=0))


def test_a_tape_that_is_still_needed_is_popped_without_a_copy():
    def peek(x):
        (tape,) = for_loop(MANY, lambda i, tape: [Push()(tape, read_item(x, i))], [new_stack(FLOAT)])

        def add_last_two(i, total):
            def take(j, rest, total):
                rest, top = pop(rest, [()])
                return [rest, total + top]

            return for_loop(2, take, [tape, total])[1:]

        return for_loop(MANY, add_last_two, [0.0])

    assert run(peek, np.ones(MANY))[0] == 2 * MANY


def recursive(body, params, results):
    function = Function("walk", tuple(results))

    def call(*arguments):
        return list(map(wrap, Call(function).emit(*map(atom_of, arguments))))

    with Builder():
        function.body = trace(lambda *values: body(call, *values), params)
    return call


def test_recursion_hands_on_what_it_writes_and_borrows_what_it_reads():
    def halves(call, low, high, source, target, tape):
        def split():
            middle = (low + high) // 2
            return call(middle, high, source, *call(low, middle, source, target, tape))

        item = read_item(source, low)
        return cond(high - low == 1, lambda: [write_item(target, low, 2 * item), Push()(tape, item)], split)

    call = recursive(halves, [COUNTER, COUNTER, VECTOR, VECTOR, VECTOR], [VECTOR, VECTOR])
    x = np.arange(float(MANY))
    doubled, tape = run(lambda x: call(0, MANY, x, x, new_stack(FLOAT)), x)
    np.testing.assert_array_equal([doubled, tape], [2 * x, x])


def test_endless_recursion_raises():
    call = recursive(lambda call, n: [call(n + 1)[0] * n + call(n)[0]], [COUNTER], [COUNTER])
    with pytest.raises(RecursionError):
        run(call, 0)


def test_a_size_may_change_from_iteration_to_iteration():
    def shrink(x):
        return for_loop(5, lambda i, y: [conform(y[1:] * y[:-1], VECTOR)], [x], [VECTOR])

    agree(shrink, np.linspace(1, 2, 9))


def mapped(body, x, summed=0):
    region = trace(body, [ArrayType(x.type.shape[1:], x.dtype)])
    return Map(summed).emit(atom_of(x.shape[0]), x.atom, regions=(region,))


@pytest.mark.parametrize("count", [0, 3, 3000])
def test_a_map_stacks_and_sums(count):
    rows = np.random.default_rng(0).normal(size=(count, 20))
    agree(lambda x: mapped(lambda row: [np.sin(row), np.sum(row), np.exp(row)], x, 2), rows, runtime_sizes=True)


@pytest.mark.parametrize(
    "fail", [lambda i: CheckIndex(0)(i, 5), lambda i: Raise(IndexError)(i)], ids=["check", "raise"]
)
def test_a_threaded_map_fails_at_its_first_bad_item(fail):
    def item(i):
        cond(i > 5, lambda: [fail(i), 0][1:], lambda: [0])
        return [np.exp(i)]

    indices = np.concatenate([np.zeros(60_000, int), np.arange(777, 40_777)])
    with pytest.raises(IndexError, match="777"):
        run(lambda x: mapped(item, x), indices)


def test_a_map_calls_python_in_order():
    seen = []

    class Note(Primitive):
        name = "note"

        def infer(self, x):
            return x

        def compute(self, x):
            seen.append(int(x))
            return x

    run(lambda x: mapped(lambda i: [np.exp(np.sin(Note()(i)))], x), np.arange(20_000))
    assert seen == list(range(20_000))


def test_checks_raise_numpys_errors():
    with pytest.raises(IndexError, match="index -4 is out of bounds for axis 0 with size 3"):
        run(lambda x, i: [x[i]], np.ones(3), np.array([2, -3, -4, 9]))
    with pytest.raises(OverflowError):
        run(lambda n: [ExactMultiply()(n, n)], 2**32)
    with pytest.raises(MemoryError):
        run(lambda n: [zeros([n, n], FLOAT) + 1], 2**32)


def test_objects_pass_through_loops_and_stacks():
    def collect(n):
        def step(i, stack):
            return [Push()(stack, cond(i == 1, lambda: [Const("one", OBJECT)], lambda: [Const(None, OBJECT)])[0])]

        return for_loop(n, step, [empty([1], OBJECT)])

    graph = graph_of(collect, [3])
    assert native(graph)(3)[0].tolist() == vm.run(graph, 3)[0].tolist() == [None, None, "one", None]
