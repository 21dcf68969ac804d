"""Failed checks, exhausted memory and stacks, and Ctrl-C all become exceptions, on any thread."""

import signal
import sys
import threading
import traceback
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support.native_calls import build, node_of, var

from plaingrad.backends.cpu.bridge import Context, task_signature
from plaingrad.backends.cpu.llvm.builder import Prototype
from plaingrad.backends.cpu.llvm.types import F32, I8, I32, I64, PTR
from plaingrad.primitives.checks import Check, CheckIndex

INDEX_CHECK = node_of(CheckIndex(0), [var(int), var(int)], [])


def serially(work):
    return lambda context: work(context, context.f.const(I64, 0)) or []


def in_chunks(work, chunks=8):
    def body(context):
        def task(f, address, env, chunk, worker):
            work(Context(context.bridge, f, address), chunk)
            return 0

        name = f"task{len(str(context.f.module))}"
        context.parallel(context.f.module.define(task_signature(name), task), context.f.const(PTR, 0), chunks)
        return []

    return body


def in_nested_chunks(work):
    return in_chunks(lambda context, chunk: in_chunks(work)(context))


def spin(context, chunk):
    with context.f.loop():
        context.poll(10)


def test_a_failed_check_raises_its_failure_at_its_line():
    node = node_of(Check(ValueError, "{} and {}"), [var(int), var(bool), var("f4"), var("i1")], [])

    def body(context, n):
        f = context.f
        with f.if_(n < 0):
            context.fail(node, [n, n >= 0, f.const(F32, 0.5), f.cast("trunc", n, I8)])
        return [n]

    run = build([var(int)], [var(int)], body)
    with pytest.raises(ValueError, match=r"^0\.5 and -3$") as caught:
        run(-3)
    assert traceback.extract_tb(caught.tb)[-1][:3] == ("model.py", 12, "model")
    assert run(3) == (3,)


@pytest.mark.parametrize("running", [in_chunks, in_nested_chunks])
def test_the_lowest_failing_chunk_wins_and_stops_later_ones(running):
    def work(context, chunk):
        with context.f.if_(chunk > 3):
            spin(context, chunk)
        with context.f.range(0, (4 - chunk) * 20_000):
            context.poll(1)
        with context.f.if_(chunk >= 2):
            context.fail(INDEX_CHECK, [chunk, chunk])

    run = build([], [], running(work))
    for _ in range(20):
        with pytest.raises(IndexError, match="index 2 is out"):
            run()


@pytest.mark.parametrize("running", [serially, in_chunks])
def test_too_large_a_block_is_a_memory_error(running):
    def work(context, chunk):
        context.alloc(1 << 60)

    with pytest.raises(MemoryError):
        build([], [], running(work))()


@pytest.mark.parametrize("running", [serially, in_chunks])
def test_endless_recursion_is_a_recursion_error(running):
    signature = Prototype("recurse", I32, (PTR,))

    def work(context, chunk):
        def recurse(f, address):
            inner = Context(context.bridge, f, address)
            inner.check_stack()
            inner.propagate(f.call(signature, address))
            return 0

        context.propagate(context.f.call(context.f.module.define(signature, recurse), context.address))

    run = build([], [], running(work))
    with pytest.raises(RecursionError):
        run()
    with ThreadPoolExecutor(1) as pool, pytest.raises(RecursionError):
        pool.submit(run).result()


def spin_in_the_last_chunk(context, chunk):
    with context.f.range(0, 1_000_000):
        context.poll(1)
    with context.f.if_(chunk.eq(1)):
        spin(context, chunk)


@pytest.mark.parametrize(
    "body", [serially(spin), in_chunks(spin), in_nested_chunks(spin), in_chunks(spin_in_the_last_chunk, 2)]
)
def test_ctrl_c_ends_an_endless_loop(body):
    """The timer's thread needs the GIL to send the signal, so this also shows that the loop drops it."""
    run = build([], [], body)
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            threading.Timer(0.05, signal.raise_signal, [signal.SIGINT]).start()
            run()
    finally:
        signal.signal(signal.SIGINT, previous)


def test_failing_calls_leak_nothing():
    run = build([], [], serially(lambda context, chunk: context.fail(INDEX_CHECK, [chunk, chunk])))

    def blocks():
        for _ in range(1000):
            try:
                run()
            except IndexError as error:
                assert error.__context__ is None
        return sys.getallocatedblocks()

    first = blocks()
    assert np.abs(blocks() - first) < 100
