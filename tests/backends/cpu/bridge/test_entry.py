"""The builtin keeps the contract of `Executable`."""

import gc
import pickle
import sys
import weakref

import numpy as np
import pytest
from support.native_calls import address, build, identity, var

from plaingrad.backends.cpu.bridge import Buffer, PairedSignature
from plaingrad.backends.signature import Form, Signature
from plaingrad.ir import DTYPES

REAL = sorted((dtype for dtype in DTYPES if dtype.kind != "c"), key=str)
LARGE = 100_000


def test_python_numbers_make_the_round_trip():
    run = identity(Form.PYTHON, var(bool), var(int), var(float))
    for given in [(True, -(2**63), -0.5), (False, -1, np.inf)]:
        assert run(*given) == given
        assert list(map(type, run(*given))) == [bool, int, float]


def test_python_numbers_must_be_exact_and_fit():
    run = identity(Form.PYTHON, var(int), var(float))
    for given in [(True, 1.0), (2**63, 1.0), (1, 1), (1, np.float64(1)), (np.int64(1), 1.0), (1,), (1, 1.0, 1)]:
        assert run(*given) is NotImplemented


def test_a_narrow_result_can_be_a_python_number():
    x = var(np.float32)
    (result,) = build([x], [x], lambda context, x: [x], Signature((Form.SCALAR,), (Form.PYTHON,)))(np.float32(1.5))
    assert (type(result), result) == (float, 1.5)


@pytest.mark.parametrize(("form", "shape"), [(Form.SCALAR, ()), (Form.ARRAY, ()), (Form.ARRAY, (2, 3))])
def test_every_dtype_makes_the_round_trip(form, shape):
    run = identity(form, *(var(dtype, *shape) for dtype in REAL))
    given = [np.full(shape, -3).astype(dtype) for dtype in REAL]
    given = [x[()] for x in given] if form is Form.SCALAR else given
    for result, x in zip(run(*given), given, strict=True):
        assert type(result) is type(x)
        np.testing.assert_array_equal(result, x, strict=True)
        assert not np.shares_memory(result, x)


def test_both_names_of_a_64_bit_integer_fit():
    assert identity(Form.SCALAR, var("l"), var("Q"))(np.longlong(4), np.ulong(5)) == (4, 5)
    assert identity(Form.ARRAY, var("l", 1))(np.array([4], "q"))[0] == 4


def test_arrays_that_would_be_misread_are_refused():
    run, good = identity(Form.ARRAY, var(float, None, 2)), np.ones((3, 2))
    unaligned = np.zeros(49, np.uint8)[1:].view(float).reshape(3, 2)
    others = [np.ones((3, 3)), np.ones(2), np.ones((6, 2))[::2], np.ones((2, 3)).T, good.tolist(), np.ma.array(good)]
    for bad in [*others, unaligned, good.astype(good.dtype.newbyteorder()), good.astype("f4"), good.astype("m8[s]")]:
        assert run(bad) is NotImplemented
    assert run(pickle.loads(pickle.dumps(good)))[0].shape == (3, 2)
    assert run(np.ones((0, 2)))[0].shape == (0, 2)


def test_shared_sizes_must_be_equal():
    x, n = var(float, None), var(int)
    run = build([x, var(float, *x.type.shape), n, var(float, n)], [], lambda *_: [])
    assert run(np.ones(3), np.ones(3), 2, np.ones(2)) == ()
    assert run(np.ones(3), np.ones(4), 2, np.ones(2)) is NotImplemented
    assert run(np.ones(3), np.ones(3), 1, np.ones(2)) is NotImplemented


def test_objects_pass_as_they_are_and_null_is_none():
    x, thing, kept = var(object), np.ones(2), []
    run = build([x], [x, x, x], lambda c, x: [x, c.f.const(x.type, 0), c.constant(kept)])
    first, second, third = run(thing)
    assert first is thing and second is None and third is kept


def test_complex_values_are_pairs_of_reals():
    params = [var(float, 2), var(np.float32, 2), var(float, None, 2)]
    forms, every = (Form.PYTHON, Form.SCALAR, Form.ARRAY), frozenset(range(3))
    run = build(
        params, params, lambda c, *data: data, PairedSignature(forms, forms, paired_params=every, paired_results=every)
    )
    given = (1 - 2j, np.complex64(3 + 4j), np.array([1j, 2, 3 - 1j]))
    for result, x in zip(run(*given), given, strict=True):
        assert type(result) is type(x)
        np.testing.assert_array_equal(result, x, strict=True)


@pytest.fixture(scope="module")
def swap():
    a, b = var(float, 3), var(float, 3)
    signature = Signature((Form.ARRAY, Form.ARRAY), (Form.ARRAY,), written=(0, 1))
    return build([a, b], [a, b, a], lambda context, a, b: [a, b, a], signature)


def test_written_parameters_can_trade_contents(swap):
    a, b = np.zeros(3), np.ones(3)
    (old,) = swap(a, b)
    assert (old.tolist(), a.tolist(), b.tolist()) == ([0] * 3, [1] * 3, [0] * 3)


def test_a_written_array_is_writeable_and_overlaps_nothing(swap):
    both = np.arange(6.0)
    assert swap(both[:3], both[2:5]) is NotImplemented
    assert swap(np.frombuffer(bytes(24)), np.ones(3)) is NotImplemented
    assert swap(both[:3], both[3:]) is not NotImplemented
    assert both.tolist() == [3, 4, 5, 0, 1, 2]


def test_a_0d_array_can_be_written():
    x, given = var(float), np.array(1.0)
    build([x], [x], lambda context, x: [x + 1], Signature((Form.ARRAY,), (), written=(0,)))(given)
    assert given == 2


@pytest.fixture(scope="module")
def copy_twice():
    """Returns one block as two results, then the argument, then the block's address."""

    def body(context, x):
        block = context.alloc(x.sizes[0] * 8)
        context.f.memcpy(block, x.data, x.sizes[0] * 8)
        copy = Buffer(block, x.sizes, block)
        return [copy, copy, x, context.f.cast("ptrtoint", block, x.sizes[0].type)]

    x = var(float, None)
    return build([x], [x, x, x, var(int)], body)


def test_a_large_block_becomes_an_ordinary_array_without_a_copy(copy_twice):
    x = np.arange(float(LARGE))
    *results, block = copy_twice(x)
    copy_twice(-x)
    assert address(results[0]) == block
    assert len({address(array) for array in (*results, x)}) == 4
    for result in results:
        assert result.flags.owndata and result.flags.writeable and result.base is None
        result.resize(2 * LARGE, refcheck=False)
        np.testing.assert_array_equal(result, np.concatenate([x, np.zeros(LARGE)]))


def test_the_memory_of_dropped_results_is_used_again(copy_twice):
    x = np.ones(LARGE)
    assert len({address(array) for _ in range(20) for array in copy_twice(x)[:3]}) <= 6


def test_calls_leak_nothing(swap, copy_twice):
    a, b, large = np.zeros(3), np.ones(3), np.ones(4096)

    def counts():
        for _ in range(1000):
            swap(a, b), swap(a, a), copy_twice(large)
        return np.array([sys.getallocatedblocks(), *map(sys.getrefcount, (a, a.dtype, NotImplemented))])

    first = counts()
    assert np.abs(counts() - first).max() < 100


def test_a_builtin_keeps_its_objects_until_it_is_dropped():
    thing = {1}
    run, watch = build([], [var(object)], lambda context, held=thing: [context.constant(held)]), weakref.ref(thing)
    del thing
    gc.collect()
    assert run() == ({1},)
    del run
    gc.collect()
    assert watch() is None
