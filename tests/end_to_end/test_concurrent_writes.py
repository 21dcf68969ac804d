"""A call stores only what it has written, so what another thread writes meanwhile stays."""

import copy
import math
import pickle
import threading
import types
from dataclasses import dataclass

import numpy as np
import pytest

import plaingrad as pg
from plaingrad.backends import BACKENDS, changes
from plaingrad.staging.primitive import Primitive


class Pause(Primitive):
    """Gives its input, once another thread has done some work. To the compiler it has no effect."""

    name = "pause"
    work = None

    def infer(self, x):
        return x

    def compute(self, x):
        thread = threading.Thread(target=Pause.work)
        thread.start()
        thread.join()
        return x


pause = Pause()


def one(out, k, x):
    out[k] = pause(x + out[k])


def constant(out, k, x):
    out[1] = pause(x + out[1])


def either(out, k, x):
    if k == 1:
        out[1] = pause(x + out[1])
    else:
        out[3] = x


def in_a_loop(out, k, x):
    for i in range(k, k + 2):
        out[i] = pause(x + out[i])


def a_slice(out, k, x):
    out[k : k + 2] = pause(x + out[k])


def a_mask(out, k, x):
    out[np.arange(len(out)) == k] = x
    out[k] = pause(out[k] + 1)


def beside_a_copy(out, k, x):
    old = out.copy()
    out[k] = x
    out[k + 1] = pause(out[k]) + old[k] + old[::k].sum() * 0


def beside_a_copy_in_a_loop(out, k, x):
    old = out.copy()
    for i in range(k, k + 2):
        out[i] = pause(x + old[i - 1])


def beside_a_copy_in_a_branch(out, k, x):
    old = out.copy()
    if k > 0:
        out[k] = x
    return pause(out[k]) + old[k]


def with_a_scratch_copy(out, k, x):
    scratch = out.copy()
    out[k] = x
    scratch[k + 2] = pause(out[k])
    return scratch[k + 2 :: k].max() * 0


def permuted(out, k, x):
    places = np.arange(k, k + 2)
    out[places] = out[places[::-1]]
    out[k] = pause(out[k] + x)


@dataclass
class Model:
    a: float = 1.0
    b: float = 2.0


ARRAYS = {
    "small": lambda: np.arange(5.0),
    "large": lambda: np.arange(100.0),
    "column": lambda: np.arange(300.0).reshape(100, 3)[:, 1],
    "swapped": lambda: np.arange(100.0).astype(">f8"),
    "complex": lambda: np.arange(100.0) + 0j,
}
LISTS = {
    "short list": lambda: [0.0, 1.0, 2.0, 3.0, 4.0],
    "mixed list": lambda: [0, 1.0, 2.0, 3, np.float32(4), math.nan],
    "long list": lambda: [float(n) for n in range(100)],
}
ON_ITEMS = [one, constant, either, in_a_loop]
ON_ARRAYS = [a_slice, a_mask, beside_a_copy, beside_a_copy_in_a_loop, beside_a_copy_in_a_branch, with_a_scratch_copy]


def _check(function, make, interfere, backend):
    found, expected = make(), make()
    Pause.work = lambda: interfere(found)
    pg.jit(function, backend=backend, fallback="error")(found, 1, 0.5)
    Pause.work = lambda: interfere(expected)
    function(expected, 1, 0.5)
    np.testing.assert_equal(found, expected)


def _set_item(out):
    out[3] = -7.0


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("kind", ARRAYS)
@pytest.mark.parametrize("function", [*ON_ITEMS, *ON_ARRAYS, permuted])
def test_other_elements_are_not_stored(function, kind, backend):
    _check(function, ARRAYS[kind], _set_item, backend)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("kind", LISTS)
@pytest.mark.parametrize("function", ON_ITEMS)
def test_other_items_are_not_stored(function, kind, backend):
    _check(function, LISTS[kind], _set_item, backend)


@pytest.mark.parametrize("function", [constant, either])
def test_other_entries_are_not_stored(function):
    _check(function, lambda: {1: 1.0, 3: 0.0}, _set_item, "cpu")


def test_other_attributes_are_not_stored():
    def update(model, k, x):
        if k == 1:
            model.a = pause(x + model.a)
        else:
            model.b = x

    _check(update, Model, lambda model: setattr(model, "b", -7.0), "cpu")


def test_other_variables_are_not_stored():
    a = b = None

    def update(k, x):
        nonlocal a, b
        if k == 1:
            a = pause(x)
        else:
            b = x

    def interfere():
        nonlocal b
        b = "theirs"

    Pause.work = interfere
    pg.jit(update, fallback="error")(1, 0.5)
    assert (a, b) == (0.5, "theirs")


@pytest.mark.parametrize("backend", BACKENDS)
def test_elements_between_overlapping_arguments_are_not_stored(backend):
    def update(a, b, x):
        a[0] = pause(x + b[0])

    memory = np.arange(8.0)
    Pause.work = lambda: _set_item(memory)
    pg.jit(update, backend=backend, fallback="error")(memory[::2], memory[2::2], 0.5)
    np.testing.assert_equal(memory, [2.5, 1, 2, -7, 4, 5, 6, 7])


def test_a_copy_is_not_written_in_the_callers_memory_before_an_exception():
    def update(a, k):
        if k > 0:
            scratch = a.copy()
            scratch[k] = -1
            raise ValueError(scratch.sum())
        a[k] = 5

    with pytest.raises(ValueError):
        pg.jit(update, fallback="error")(a := np.ones(100), 1)
    np.testing.assert_equal(a, 1)


@pytest.mark.parametrize(
    "make",
    [
        *LISTS.values(),
        lambda: [(1.0, 2.0)] * 40,
        lambda: [np.ones(2) for _ in range(20)],
        lambda: [[1.0], [2.0], [3.0]],
    ],
)
def test_untouched_items_keep_their_identity(make):
    def replace(items, k, new):
        items[k] = new

    items = make()
    before, new = list(items), copy.deepcopy(items[2])
    pg.jit(replace, fallback="allow")(items, 1, new)
    assert [n for n, (item, old) in enumerate(zip(items, before)) if item is not old] in ([1], [])
    np.testing.assert_equal(items[1], new)


@pytest.mark.parametrize(("old", "new"), [(0.0, -0.0), (1, 1.0), (1, True), (0j, -0j), ((0.0,), (-0.0,)), ([], [])])
def test_equal_values_may_differ(old, new):
    assert changes.differs(new, old)


@pytest.mark.parametrize("value", [0.0, math.nan, 10**30, np.float32(2), 1j, (math.nan, 1)])
def test_a_copy_does_not_differ(value):
    assert not changes.differs(pickle.loads(pickle.dumps(value)), value)


@pytest.mark.parametrize("dtype", [float, np.int8])
@pytest.mark.parametrize("is_whole", [True, False])
def test_a_mask_stores_only_where_it_holds(dtype, is_whole):
    """The other thread counts in an element that the mask leaves out."""

    def clear(a, mask, times):
        for time in range(times):
            if is_whole:
                a[mask] = time % 100
            else:
                a[1:][mask[1:]] = time % 100

    a, mask, compiled = np.zeros(40, dtype), np.arange(40) % 2 == 0, pg.jit(clear, fallback="error")
    compiled(a, mask, 1)
    thread = threading.Thread(target=compiled, args=(a, mask, 5_000_000))
    thread.start()
    lost = 0
    while thread.is_alive():
        a[3] = value = 1 - a[3]
        lost += any(a[3] != value for _ in range(3))
    assert not lost and a[2] == 99


def test_a_count_without_a_lock_does_not_recompile():
    def count(state, holder):
        state["n"] += 1
        holder.total += 0.5

    state, holder, compiled = {"n": 0}, types.SimpleNamespace(total=0.0), pg.jit(count, fallback="error")

    def work():
        for _ in range(20_000):
            compiled(state, holder)

    threads = [threading.Thread(target=work) for _ in range(3)]
    for step in threading.Thread.start, threading.Thread.join:
        list(map(step, threads))
    assert type(state["n"]) is int and 20_000 <= state["n"] <= 60_000
    assert compiled.cache_info().misses <= 3


@pytest.mark.parametrize("dtype", [bool, np.int8, np.int16, np.float32, float, complex])
@pytest.mark.parametrize("shape", [(3, 2), (7, 5), (9, 150)])
def test_masks_on_views_agree_with_numpy(shape, dtype):
    def update(a, mask):
        a[mask] = 1
        a[1:, ::2][mask[:-1, ::2]] = 0
        a.T[::-1][mask.T] = 1
        a[1][mask[0]] = 0
        np.copyto(a, False, where=~mask & mask[::-1])

    rng = np.random.default_rng(0)
    a, mask = rng.integers(-1, 2, shape).astype(dtype), rng.random(shape) < 0.3
    update(expected := a.copy(), mask)
    pg.jit(update, fallback="error")(a, mask)
    np.testing.assert_equal(a, expected)
