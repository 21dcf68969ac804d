"""The runtime's matrix product as a function of NumPy arrays, and a sweep that holds it to NumPy."""

import hashlib
from functools import cache

import numpy as np

from plaingrad.backends.cpu.llvm import linker
from plaingrad.backends.cpu.llvm.builder import Module, Prototype
from plaingrad.backends.cpu.llvm.types import F32, F64, I64, PTR, VOID
from plaingrad.backends.cpu.runtime import arena, gemm


@cache
def native(dtype):
    def body(f, *parameters):
        c, a, b = (gemm.Matrix(*parameters[start : start + 4]) for start in (0, 4, 8))
        m, n, k, batch, add = parameters[12:]
        memory, element = arena.acquire(f), F32 if dtype == np.float32 else F64
        gemm.multiply(f, memory, element, c, a, b, m=m, n=n, k=k, batch=batch, accumulate=add.ne(0))
        arena.release(f, memory)

    module = Module()
    signature = module.export(Prototype("product", VOID, (PTR, I64, I64, I64) * 3 + (I64,) * 5), body)
    return linker.link(module, linker.LinkOptions(0)).function(signature)


def arguments(c, a, b, accumulate=False):
    described = [(x.ctypes.data, *(x.strides[axis] // x.itemsize for axis in (1, 2, 0))) for x in (c, a, b)]
    return *described[0], *described[1], *described[2], *c.shape[1:], a.shape[2], len(a), accumulate


def multiply(c, a, b, accumulate=False):
    native(c.dtype.type)(*arguments(c, a, b, accumulate))


LAYOUTS = {
    "rows": lambda make, b, m, n: make(b, m, n),
    "columns": lambda make, b, m, n: make(b, n, m).transpose(0, 2, 1),
    "padded": lambda make, b, m, n: make(b, m + 2, n + 3)[:, 1:-1, 1:-2],
    "spaced": lambda make, b, m, n: make(b, 2 * m, 2 * n)[:, ::2, ::2],
    "reversed": lambda make, b, m, n: make(b, m, n)[::-1, ::-1],
    "shared": lambda make, b, m, n: np.broadcast_to(make(1, m, n), (b, m, n)),
    "repeated": lambda make, b, m, n: np.broadcast_to(make(b, 1, n), (b, m, n)),
}
WRITABLE = ["rows", "rows", "rows", "columns", "padded", "spaced", "reversed"]
SIZES = [0, 1, 1, 1, 2, 3, 4, 5, 6, 7, 8, 10, 13, 16, 17, 24, 31, 32, 33, 48, 65, 130, 270, 1100]


def check(rng, dtype, batch, m, k, n, layouts, accumulate):
    """Small whole numbers make every order of summing exact, and the whole of C's buffer is compared."""

    def make(*shape):
        return rng.integers(-3, 4, shape).astype(dtype)

    c, a, b = (LAYOUTS[name](make, batch, *shape) for name, shape in zip(layouts, [(m, n), (m, k), (k, n)]))
    buffer, before = c if c.base is None else c.base, c.copy()
    c[...] = np.ascontiguousarray(a) @ np.ascontiguousarray(b) + (before if accumulate else 0)
    expected = buffer.copy()
    c[...] = before if accumulate else np.nan
    multiply(c, a, b, accumulate)
    assert np.array_equal(buffer, expected), (dtype, batch, m, k, n, layouts, accumulate)


def sweep(dtype, count, seed=0):
    rng = np.random.default_rng(seed)
    readable = [*LAYOUTS, "rows", "rows", "columns", "columns"]
    while count:
        batch, (m, k, n) = rng.choice([1, 1, 1, 2, 5]), rng.choice(SIZES, 3)
        if batch * m * k * n < 3e7:
            layouts = rng.choice(WRITABLE), *rng.choice(readable, 2)
            check(rng, dtype, batch, m, k, n, layouts, bool(rng.integers(2)))
            count -= 1


def fingerprint():
    """A hash of the bits of products that are large enough for threads, by each method."""
    rng, digest = np.random.default_rng(0), hashlib.sha256()
    for batch, m, k, n in [(1, 130, 600, 250), (7, 65, 70, 90), (1, 2001, 700, 1), (1, 2, 900, 1501), (1, 700, 3, 901)]:
        for layout in "rows", "columns":
            a, b = (LAYOUTS[layout](lambda *s: rng.normal(size=s), batch, *shape) for shape in [(m, k), (k, n)])
            c = np.empty((batch, m, n))
            multiply(c, a, b)
            digest.update(c.tobytes())
    return digest.hexdigest()
