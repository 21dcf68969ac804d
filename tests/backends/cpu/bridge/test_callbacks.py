"""Native code calls a primitive's `compute` as the VM does."""

import sys
import threading
import traceback
import weakref

import numpy as np
import pytest
from support.native_calls import build, node_of, var

from plaingrad.backends.cpu.bridge import Context, task_signature
from plaingrad.backends.cpu.llvm.types import PTR
from plaingrad.staging.primitive import Primitive


class One(Primitive):
    name = "one"


class Many(Primitive):
    name, outputs = "many", ("*results",)


def calling(compute, params, results, kind=One):
    node = node_of(kind().with_rules(compute=compute), params, results)

    def body(context, *arguments):
        sizes = {n: found for p, x in zip(params, arguments) if p.type.shape for n, found in zip(p.type.shape, x.sizes)}
        return context.callback(node, arguments, sizes.__getitem__)

    return build(params, results, body)


def test_inputs_are_numpy_scalars_own_arrays_and_holders():
    seen, array, thing = [], np.arange(6).reshape(2, 3), [1, 2]
    params = [var(bool), var(float), var(int, None, 3), var(object)]
    calling(lambda *inputs: seen.extend(inputs) or (), params, [], Many)(True, 2.5, array, thing)
    assert list(map(type, seen)) == [np.bool_, np.float64, np.ndarray, np.ndarray]
    assert seen[:2] == [True, 2.5]
    assert seen[2].flags.owndata and seen[2].tolist() == array.tolist()
    assert seen[3].shape == () and seen[3][()] is thing


@pytest.mark.parametrize("container", [tuple, list])
def test_results_of_any_form_bind_their_sizes(container):
    def compute(x):
        return container([x[x > 1], float(x[0]), np.array(7), x[1] > 0, np.outer(x, [1, 2]).T])

    x = var(float, None)
    results = [var(float, None), var(float), var(int), var(bool), var(float, 2, *x.type.shape)]
    kept, first, seven, truth, table = calling(compute, [x], results, Many)(np.array([1.0, 2.0, 3.0]))
    assert (kept.tolist(), first, seven, truth) == ([2, 3], 1.0, 7, True)
    assert table.tolist() == [[1, 2, 3], [2, 4, 6]]


@pytest.mark.parametrize("compute", [lambda x: x[1:], lambda x: x.astype("f4"), lambda x: 1.0, lambda x: None])
def test_a_result_of_another_type_is_an_error(compute):
    x = var(float, None)
    with pytest.raises(TypeError, match=r"'one' computed .*inferred type is float64\[3\]"):
        calling(compute, [x], [var(float, *x.type.shape)])(np.ones(3))


def test_an_object_lives_until_the_call_ends():
    watches = []

    def make():
        thing = {1}
        watches.append(weakref.ref(thing))
        return np.array(thing)

    held = var(object)
    maker = node_of(One().with_rules(compute=make), [], [held])
    reader = node_of(One().with_rules(compute=lambda x: x[()] is watches[0]()), [held], [var(bool)])
    run = build([], reader.results, lambda c: c.callback(reader, c.callback(maker, [], int), int))
    assert run() == (True,)
    assert watches[0]() is None


def test_a_null_object_is_none():
    node = node_of(One().with_rules(compute=lambda x: x[()] is None), [var(object)], [var(bool)])
    assert build([], node.results, lambda c: c.callback(node, [c.f.const(PTR, 0)], int))() == (True,)


@pytest.mark.parametrize("kind", [ValueError, KeyboardInterrupt, StopIteration])
def test_any_exception_passes_through_with_the_users_line(kind):
    def compute(x):
        raise kind("stop")

    with pytest.raises(kind, match="stop") as caught:
        calling(compute, [var(float)], [var(float)])(1.0)
    frames = traceback.extract_tb(caught.tb)
    assert [frame.name for frame in frames[-2:]] == ["model", "compute"]
    assert frames[-2].lineno == 12


def test_floating_point_errors_are_ignored_during_the_call_only():
    with np.errstate(all="raise"):
        assert calling(np.log, [var(float)], [var(float)])(0.0) == (-np.inf,)
        assert np.geterr()["divide"] == "raise"


def test_a_callback_can_call_compiled_code():
    factorial = calling(lambda n: n * factorial(int(n) - 1)[0] if n else 1, [var(int)], [var(int)])
    assert factorial(10) == (3628800,)
    with pytest.raises(RecursionError):
        factorial(-1)


def test_a_job_that_needs_python_runs_in_order_on_the_calling_thread():
    calls = []
    node = node_of(Many().with_rules(compute=lambda n: calls.append((n, threading.get_ident())) or ()), [var(int)], [])

    def body(context):
        def task(f, address, env, chunk, worker):
            Context(context.bridge, f, address).callback(node, [chunk], int)
            return 0

        context.parallel(context.f.module.define(task_signature("task"), task), context.f.const(PTR, 0), 500)
        return []

    build([], [], body)()
    assert calls == [(n, threading.get_ident()) for n in range(500)]


def test_callbacks_leak_nothing_even_when_they_fail():
    def compute(n, x, thing):
        return [(x, thing), [x[::-1], thing], (x, 1), None][n]

    x, thing = var(float, 3), {1}
    run = calling(compute, [var(int), x, var(object)], [x, var(object)], Many)

    def counts():
        for n in list(range(5)) * 300:
            try:
                assert run(n, np.ones(3), thing)[1] is thing
            except (TypeError, IndexError):
                assert n > 1
        return np.array([sys.getallocatedblocks(), sys.getrefcount(thing)])

    first = counts()
    assert np.abs(counts() - first).max() < 100
