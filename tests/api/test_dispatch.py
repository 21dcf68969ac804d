"""Calling compiled code: when it recompiles and why, what it returns, and how it fails."""

import gc
import inspect
import json
import pickle
import traceback
import weakref

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support.native_code import run_python
from workloads import heat_misfit, rosenbrock

import plaingrad as pg
from plaingrad.api import dispatch
from plaingrad.frontend.runtime import recording


def test_new_sizes_and_iteration_counts_do_not_keep_recompiling():
    compiled = pg.jit(pg.grad(heat_misfit))
    for n in range(5, 30):
        assert compiled(np.full((n - 2, n - 2), 0.1), np.eye(n), np.ones((n, n)), n).shape == (n - 2, n - 2)
    assert 1 <= compiled.cache_info().misses <= 3


def test_results_are_not_overwritten_by_the_next_call():
    double = pg.jit(lambda x: 2.0 * x)
    first, second = double(np.ones(100_000)), double(np.zeros(100_000))
    assert first.sum() == 200_000 and second.sum() == 0 and first.flags.writeable


def test_returned_views_and_arguments_keep_their_identity():
    x = np.arange(4.0)
    same, tail = pg.jit(lambda x: (x, x[2:]))(x)
    assert same is x
    tail[0] = 9.0
    assert x[2] == 9.0


def test_swapped_arguments_are_written_back_to_their_owners():
    def leapfrog(old, new, steps):
        for _ in range(steps):
            new[:] = old[::-1] + 1.0
            old, new = new, old
        return old

    for steps in (3, 4):
        ours, theirs = ((np.arange(3.0), np.zeros(3)) for _ in range(2))
        last = pg.jit(leapfrog, fallback="error")(*ours, steps)
        leapfrog(*theirs, steps)
        assert_array_equal(ours, theirs)
        assert last is ours[steps % 2]


def test_an_error_points_at_the_users_line():
    def pick(x, i):
        y = x * 2.0
        return y[i]

    with pytest.raises(IndexError, match="7") as caught:
        pg.jit(pick)(np.ones(3), 7)
    assert "return y[i]" in "".join(traceback.format_exception(caught.value))


def frames_of(function, *args):
    with pytest.raises(Exception) as caught:
        function(*args)
    return [frame.name for frame in traceback.extract_tb(caught.value.__traceback__)][1:]


def test_a_traceback_leaves_out_the_compilers_frames(monkeypatch):
    def parse(x):
        return x + json.loads("{" * int(x))

    warm, refused = pg.jit(parse, fallback="allow"), pg.jit(parse, fallback="error")
    assert frames_of(warm, 1.0)[:3] == ["_call", "parse", "loads"]
    assert frames_of(refused, 1.0) == ["_call"]
    monkeypatch.setenv("PLAINGRAD_TRACEBACK", "1")
    assert "compile" in frames_of(refused, 1.0)


def test_a_fault_of_the_compilers_keeps_its_frames(monkeypatch):
    monkeypatch.setattr(dispatch, "stage_call", dispatch.Specialisation)
    assert "compile" in frames_of(pg.jit(rosenbrock), np.ones(2))


def test_a_fault_of_the_compilers_leaves_the_call_to_python(monkeypatch):
    monkeypatch.setattr(dispatch, "stage_call", lambda *_: dispatch.no_such_attribute)
    monkeypatch.delenv("PLAINGRAD_VERIFY")
    compiled = pg.jit(rosenbrock)
    with pytest.warns(pg.FallbackWarning, match="no_such_attribute.*Please report"):
        assert [compiled(np.zeros(2)) for _ in range(3)] == [rosenbrock(np.zeros(2))] * 3
    with pytest.raises(AttributeError):
        pg.jit(rosenbrock, fallback="error")(np.zeros(2))


def test_a_derivative_is_compiled_for_only_so_many_types_in_one_call(monkeypatch):
    monkeypatch.setattr(recording, "MOST_REWINDS", 2)
    pick = pg.opaque(lambda i: [1, 1.0, 1j, np.float32(1)][i])
    with pytest.raises(pg.DifferentiationError, match="changed its type 2 times"):
        pg.jit(pg.grad(lambda x, n: x * sum(abs(pick(i)) for i in range(n))), backend="vm")(1.0, 4)


def test_an_error_in_a_branch_not_taken_is_no_error():
    def f(x):
        if x[0] > 0:
            return x.sum()
        return (x + np.ones(5)).sum()

    assert pg.jit(f)(np.ones(3)) == 3.0
    with pytest.raises(ValueError, match="broadcast"):
        pg.jit(f)(-np.ones(3))


def test_transformed_functions_pickle():
    batch = np.arange(8.0).reshape(2, 4)
    gradients = pg.vmap(pg.grad(rosenbrock))
    for _ in range(3):
        expected = gradients(batch)
    assert_array_equal(pickle.loads(pickle.dumps(gradients))(batch), expected)


@pytest.mark.parametrize("backend", ["cpu", "vm"])
def test_a_warm_function_takes_its_arguments_in_any_way(backend):
    compiled = pg.jit(lambda x, scale=2.0, self=0.0: x * scale + self, backend=backend)
    for _ in range(3):
        assert [compiled(1.0), compiled(1.0, 3.0), compiled(scale=4.0, x=1.0), compiled(1.0, self=3.0)] == [2, 3, 4, 5]
    assert compiled.cache_info().misses == 4
    with pytest.raises(TypeError, match="missing"):
        compiled()


OFFSET = 1.0


def test_a_warm_function_is_inlined_into_its_caller_even_on_constants(monkeypatch):
    inner = pg.jit(lambda: OFFSET * 2)
    assert [inner() for _ in range(3)] == [2.0] * 3
    outer = pg.jit(lambda x: np.piecewise(x, [x > 0], [lambda x: x + inner(), 0.0]), fallback="error", backend="vm")
    assert outer(np.ones(1)) == 3.0
    monkeypatch.setitem(globals(), "OFFSET", 5.0)
    assert outer(np.ones(1)) == 11.0


def test_a_function_dies_with_its_last_reference():
    data = np.ones(3)
    derivative, died = pg.grad(lambda x, data=data: np.sum(x * data)), weakref.ref(data)
    for _ in range(3):
        assert derivative(1.0) == 3.0
    gc.collect()  # Staging leaves cycles.
    del derivative, data
    assert died() is None


def test_a_transformed_function_has_a_signature():
    assert inspect.signature(pg.grad(rosenbrock)) == inspect.signature(rosenbrock)


def test_a_new_transform_of_the_same_code_does_not_recompile():
    derivatives = [pg.grad(lambda x, scale=scale: scale * x * x) for scale in (1.0, 2.0, 3.0)]
    assert [derivative(1.0) for derivative in derivatives] == [2.0, 4.0, 6.0]
    assert derivatives[-1].dispatcher.misses == 1


def test_the_oldest_compiled_form_makes_way(monkeypatch):
    monkeypatch.setattr(dispatch, "MOST_SPECIALISATIONS", 3)
    compiled = pg.jit(lambda n: n + 1, static_argnums=0, backend="vm")
    assert [compiled(n) for n in (0, 1, 2, 3, 1, 0)] == [1, 2, 3, 4, 2, 1]
    assert compiled.cache_info() == (5, 3)


def scaled(x, mode="double", weights=None):
    if weights is not None:
        x = x * weights["w"]
    return x * 2 if mode == "double" else x


@pytest.mark.parametrize(
    ("before", "after", "reason"),
    [
        ((np.ones(3),), (np.ones(4),), "argument x was float64[3], and is now float64[4]"),
        ((np.ones(3),), (np.ones(3, "f4"),), "argument x was float64[3], and is now float32[3]"),
        ((np.ones(3),), (np.ones(6)[::2],), "argument x is no longer an ndarray in C order"),
        ((1.0,), (1,), "argument x was of type float, and is now of type int"),
        ((1.0,), (1.0, "same"), "the length of the positional arguments was 1, and is now 2"),
        ((1.0, "double"), (1.0, "same"), "argument mode was 'double', and is now 'same'"),
        ((1.0, "", {"w": 1.0}), (1.0, "", {"w": 1}), "argument weights['w'] was of type float, and is now of type int"),
        ((1.0, "", {"w": 1.0}), (1.0, "", {"w": 1.0, "b": 0.0}), "keys of argument weights was ['w'], and is now"),
    ],
)
def test_a_recompile_says_why(before, after, reason):
    compiled = pg.jit(scaled, backend="vm")
    compiled(*before), compiled(*after)
    [given] = compiled.dispatcher.recompilations
    assert reason in given


def test_a_recompile_names_the_global_that_changed(monkeypatch):
    compiled = pg.jit(lambda x: scaled(x), backend="vm")
    compiled(1.0)
    monkeypatch.setitem(globals(), "scaled", lambda x: x)
    compiled(1.0)
    assert list(compiled.dispatcher.recompilations) == ["the global scaled has other code"]


def test_each_layer_loads_only_when_it_is_needed():
    script = """
        import sys, numpy as np, plaingrad as pg
        def loaded():
            return [name in sys.modules for name in ("plaingrad.frontend", "llvmlite", "scipy")]
        print(loaded())
        derivative = pg.grad(lambda x: np.sum(np.tanh(x)))
        print(loaded())
        derivative(np.ones(3))
        print(loaded(), all(hasattr(pg, name) for name in pg.__all__))
    """
    assert run_python(script).splitlines() == [
        "[False, False, False]",
        "[True, False, False]",
        "[True, True, False] True",
    ]


def test_a_derived_rule_loads_its_transform():
    script = "import plaingrad as pg; print([pg.primitives['sin']().rule(n) is None for n in ('vjp', 'taylor')])"
    assert run_python(script) == "[False, False]"
