"""Matrix products match NumPy's for any shape and strides, and stay inside their operands."""

import ctypes
import itertools
import mmap

import numpy as np
import pytest
from support.native_code import native, run_python
from support.native_products import check, fingerprint, multiply, sweep

from plaingrad.backends.cpu.llvm.types import F64, PTR, VOID
from plaingrad.backends.cpu.runtime import arena, gemm

both_dtypes = pytest.mark.parametrize("dtype", [np.float32, np.float64])


@both_dtypes
def test_any_shape_and_strides_match_numpy(dtype):
    sweep(dtype, 1200)


@both_dtypes
@pytest.mark.parametrize("layout", ["rows", "columns"])
@pytest.mark.parametrize("shape", [(605, 1300, 530), (3, 2500, 2100), (2100, 2500, 2)])
def test_products_of_many_blocks_match_numpy(dtype, layout, shape):
    check(np.random.default_rng(0), dtype, 1, *shape, ("padded", layout, layout), accumulate=True)


@pytest.mark.parametrize("batch", [0, 1, 9])
@pytest.mark.parametrize("accumulate", [False, True])
def test_a_shared_result_sums_the_batch(batch, accumulate):
    rng = np.random.default_rng(0)
    a, b, c = rng.normal(size=(batch, 70, 80)), rng.normal(size=(batch, 80, 90)), np.ones((70, 90))
    multiply(np.lib.stride_tricks.as_strided(c, (batch, 70, 90), (0, *c.strides)), a, b, accumulate)
    np.testing.assert_allclose(c, (a @ b).sum(axis=0) + accumulate, atol=1e-11)


@pytest.mark.parametrize("shape", [(7, 9, 11), (9, 21, 1), (1, 9, 21), (7, 2, 11)])
def test_infinities_reach_only_their_own_row_and_column(shape):
    m, k, n = shape
    a, b, c = np.ones((1, m, k)), np.ones((1, k, n)), np.empty((1, m, n))
    a[0, -1, -1], b[0, 0, -1] = np.inf, -np.inf
    multiply(c, a, b)
    with np.errstate(invalid="ignore"):
        np.testing.assert_array_equal(c, (a[..., None] * b[:, None]).sum(axis=2))


@both_dtypes
def test_nothing_past_the_end_of_a_matrix_is_touched(dtype):
    def fenced():
        room = 16 * mmap.PAGESIZE
        pages = np.frombuffer(mmap.mmap(-1, room + mmap.PAGESIZE), np.uint8)
        assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(pages.ctypes.data + room), mmap.PAGESIZE, 0) == 0
        return pages[:room].view(dtype)

    def last(buffer, rows, columns, order):
        return buffer[-rows * columns :].reshape((rows, columns), order=order)[None]

    buffers, sizes = [fenced() for _ in range(3)], [1, 2, 7, 8, 19, 45]
    buffers[0][:] = buffers[1][:] = 1
    for m, k, n, first, second in itertools.product(sizes, sizes, sizes, "CF", "CF"):
        c = last(buffers[2], m, n, "C")
        multiply(c, last(buffers[0], m, k, first), last(buffers[1], k, n, second))
        assert (c == k).all()


@pytest.mark.parametrize(
    "shape", [(40, 50, 1), (1, 50, 40), (2, 50, 40), (3, 50, 40), (40, 50, 3), (40, 3, 30), (40, 4, 30)]
)
def test_sizes_may_be_static(shape):
    m, k, n = shape

    @native(VOID, PTR, PTR, PTR)
    def product(f, c, a, b):
        memory = arena.acquire(f)
        gemm.multiply(f, memory, F64, gemm.Matrix(c, n, 1), gemm.Matrix(a, k, 1), gemm.Matrix(b, n, 1), m=m, n=n, k=k)
        arena.release(f, memory)

    rng = np.random.default_rng(0)
    a, b, c = rng.normal(size=(m, k)), rng.normal(size=(k, n)), np.empty((m, n))
    product(c.ctypes.data, a.ctypes.data, b.ctypes.data)
    np.testing.assert_allclose(c, a @ b, atol=1e-12)


@pytest.mark.parametrize("threads", ["1", "5"])
def test_the_bits_do_not_depend_on_the_number_of_threads(threads):
    script = "from support import native_products; print(native_products.fingerprint())"
    assert run_python(script, PLAINGRAD_NUM_THREADS=threads) == fingerprint()


@pytest.mark.parametrize("shape", ["16, 16", "16, 32", "32, 16", "64, 32"])
def test_the_tiles_of_other_processors_match_numpy(shape):
    """LLVM splits vectors that are too wide, so the baseline processor can run the code for any width."""
    script = f"""
        import numpy as np
        from support import native_products
        from plaingrad.backends.cpu.llvm import host
        pretended = host.Cpu(host.cpu().name, "", {shape}, has_fma=False, has_masked_memory=False)
        host.cpu = lambda: pretended
        for dtype in np.float32, np.float64:
            native_products.sweep(dtype, 300)
        print("passed")
    """
    assert run_python(script, PLAINGRAD_CPU="generic") == "passed"
