"""An executable that fails a speculation leaves its written arguments as they were, and seldom pays for that."""

import copy

import numpy as np
import pytest

import plaingrad as pg
from plaingrad import backends
from plaingrad.backends.cpu import rollback
from plaingrad.backends.cpu.bridge import undo_log
from plaingrad.backends.cpu.program import Program
from plaingrad.backends.signature import Form, Signature
from plaingrad.frontend.driver import Request, stage_call
from plaingrad.frontend.state.hints import Profile
from plaingrad.ir import FLOAT, INDEX, ArrayType, Builder, Const
from plaingrad.primitives.checks import Check
from plaingrad.primitives.indexing import write_item
from plaingrad.primitives.slow_path import SlowPath
from plaingrad.staging.errors import FailedSpeculation, Retry
from plaingrad.staging.staged import atom_of

HUGE = 2**62


def one_element(a, k):
    a[3] = 1
    return k * 4


def one_element_twice(a, k):
    a[k % 7] = 1
    a[k % 5] += 2
    a[k % 7] += a[4]
    return k + k


def generator(a, seed):
    for i in range(len(a)):
        a[i] = seed % 1000
        seed = (3 * seed + 1) % (seed + 1000) + seed // 2 * (i == 150)


def counter(a, count):
    count += count - 100
    for i in range(len(a)):
        if a[i] >= 0:
            a[i] = -1
            count += 1
    return count


def many_scattered_writes(a, k):
    j = 1
    for _ in range(5000):
        j = j * 7 % len(a)
        a[j] += 1
    return k * 4


def lanes_and_threads(a, k):
    for i in range(2, len(a) - 3):
        a[i] = np.sin(a[i]) * np.exp(-a[i])
    return k * 4


def rows(a, k):
    for i in range(a.shape[0]):
        for j in range(a.shape[1]):
            a[i, j] += j
        k += k // 8
    return k


def slices(a, k):
    a[1:-1, ::-2] = 7
    a[:, 3] += a[:, 4]
    a[2] *= 3
    return k * 4


def whole(a, k):
    for _ in range(4):
        a += 1
        a[a > 5] = 0
        k += k // 3
    return k


def scattered(a, k):
    a[np.array([1, 50, 3])] = -1
    return k * 4


def in_a_branch(a, k):
    if a[1] > 0:
        while a[5] < 20:
            a[5] += 1
    return abs(-k - k)


def from_a_float(a, k):
    for i in range(len(a)):
        a[int(a[i] * k) % 7] += 1


def _fill(a, low, high, k):
    if high - low == 1:
        a[low] = -1
        return k // 64
    return _fill(a, low, (low + high) // 2, k) + _fill(a, (low + high) // 2, high, k)


def recursive(a, k):
    return _fill(a, 0, len(a), k)


def two_arrays(a, k, b):
    for i in range(len(b)):
        a[i], b[i] = b[i], a[i]
        k += k // 64
    return k


def _vector(size=200, dtype=float):
    return np.arange(size).astype(dtype)


CASES = [
    *((function, [_vector()]) for function in (one_element, one_element_twice, generator, counter, whole, scattered)),
    *((function, [_vector()]) for function in (many_scattered_writes, in_a_branch, from_a_float, recursive)),
    *((function, [_vector(600).reshape(20, 30)]) for function in (rows, slices)),
    *((one_element_twice, [_vector(8, dtype)]) for dtype in (float, np.int8, complex)),
    (one_element, [_vector(4)]),
    (lanes_and_threads, [_vector(100_000)]),
    (two_arrays, [_vector(), -_vector(100, np.float32)]),
]


def _staged(function, *arguments):
    program = stage_call(Request(function, arguments, {}), Profile())
    assert program.signature.written
    return program.graph, program.signature


def _objects(graph, *written):
    """Frame states take the written arrays as objects too."""
    return written[: sum(param.type.dtype == object for param in graph.params)]


@pytest.mark.parametrize("backend", backends.BACKENDS)
@pytest.mark.parametrize(("function", "arrays"), CASES, ids=lambda value: getattr(value, "__name__", ""))
def test_a_failed_speculation_has_written_nothing(function, arrays, backend):
    if backend == "vm" and arrays[0].size > 1000:
        arrays = [arrays[0][:100]]
    (a, *others), expected = copy.deepcopy(arrays), copy.deepcopy(arrays)
    graph, signature = _staged(function, a, 2, *others)
    executable, objects = backends.compile_graph(backend, graph, signature), _objects(graph, a, *others)
    with pytest.raises(FailedSpeculation):
        executable(a, HUGE, *others, *objects)
    np.testing.assert_equal([a, *others], expected)
    executable(a, 2, *others, *objects)
    function(expected[0], 2, *expected[1:])
    for found, wanted in zip([a, *others], expected):
        np.testing.assert_allclose(found, wanted, atol=1e-300)


def _retry(backend, hits, values, operands):
    raise Retry


@pytest.mark.parametrize("backend", backends.BACKENDS)
@pytest.mark.parametrize("is_slow_path", [False, True])
def test_a_retry_has_written_nothing(is_slow_path, backend):
    with Builder() as builder:
        a, hits = builder.param(ArrayType((100,), FLOAT)), builder.param(ArrayType((), INDEX))
        written = write_item(a, 3, 1.0)
        if is_slow_path:
            _, total = SlowPath(1, _retry).emit(hits, atom_of(written.sum()))
        else:
            (total,) = Check(Retry, "").emit(atom_of(written.sum()), Const(False))
        graph = builder.finish([total, atom_of(write_item(written, 4, total))])
    executable = backends.compile_graph(backend, graph, Signature((Form.ARRAY, Form.PYTHON), (Form.SCALAR,), (0,)))
    with pytest.raises(Retry):
        executable(array := np.zeros(100), 1)
    assert not array.any()


def checked_first(a, k):
    a[k] = k * k


def provable(a, k):
    count = 0
    for i in range(len(a)):
        a[i] = count * 3
        count += (i * i) % 5
    return count


@pytest.mark.parametrize("function", [checked_first, provable])
def test_there_is_no_log_where_no_failure_can_follow_a_write(function):
    assert undo_log.SAVE.name not in str(Program(*_staged(function, _vector(), 2)).module)


def flattened(a, n):
    for i in range(n):
        for j in range(n):
            a[i * n + j] = i - j


def counting(a, count):
    for i in range(len(a)):
        if a[i] > 5:
            a[i] = count
            count += 1


def sift_down(heap, at):
    while (child := 2 * at + 1) < len(heap):
        heap[at], heap[child] = heap[child], heap[at]
        at = child


def short_run(a, k):
    for i in range(k, k + 20):
        a[i] = int(a[i]) * k


def short_tape(a, n):
    def last(rate):
        for _ in range(n // 100):
            for i in range(n):
                a[i] = np.sin(rate * a[i])
        return a[n - 1]

    return pg.grad(last)(0.5)


@pytest.mark.parametrize(
    ("function", "most"), [(flattened, 0), (counting, 0), (sift_down, 1000), (short_run, 200), (short_tape, 0)]
)
def test_a_large_array_is_not_copied(function, most, monkeypatch):
    """The code is made to fail if it has logged more bytes than that."""

    def close(self, context):
        if self._has_log:
            context.f.ret_if(rollback._call_of(context).undo_bytes > most, undo_log.Status.NO_MEMORY)

    monkeypatch.setattr(rollback.Rollback, "close", close)
    a, expected = _vector(250_000), _vector(250_000)
    graph, signature = _staged(function, a, 500)
    Program(graph, signature).link()(a, 500, *_objects(graph, a))
    function(expected, 500)
    np.testing.assert_equal(a, expected)
