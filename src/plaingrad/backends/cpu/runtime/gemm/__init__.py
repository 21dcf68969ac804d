"""Matrix products in float32 and float64.

    void gemm(Product *)    C = A @ B, or C += A @ B, for each item of a batch

`multiply` emits the call. Strides count elements, and may be zero or negative. C overlaps neither A, B nor
itself, except that a batch stride of zero on C sums the products of all items, in order. The call cannot fail.
It uses the pool when the work is large, and the result does not depend on the number of threads.
"""

from __future__ import annotations

from functools import partial
from typing import NamedTuple

from plaingrad.backends.cpu.llvm.builder import FunctionBuilder
from plaingrad.backends.cpu.llvm.types import F32, F64, I8, I64, Type
from plaingrad.backends.cpu.llvm.values import Value
from plaingrad.backends.cpu.runtime.gemm import plan, shallow, thin
from plaingrad.backends.cpu.runtime.gemm.layout import PRODUCT, Tiling
from plaingrad.backends.cpu.runtime.runtime_module import RuntimeModule
from plaingrad.backends.cpu.symbolic_sizes import Count

MODULES, _THIN, _SHALLOW = (
    {element: RuntimeModule(partial(write, element=element), level=1) for element in (F32, F64)}
    for write in (plan.write, thin.write, shallow.write)
)


class Matrix(NamedTuple):
    """A batch of matrices in memory."""

    data: Value
    row_stride: Value | int
    column_stride: Value | int
    batch_stride: Value | int = 0


def multiply(
    f: FunctionBuilder,
    arena: Value,
    element: Type,
    c: Matrix,
    a: Matrix,
    b: Matrix,
    *,
    m: Value | int,
    n: Value | int,
    k: Value | int,
    batch: Value | int = 1,
    accumulate: Value | bool = False,
    scales: bool = False,
    is_strip: bool = False,
) -> None:
    """Emit C (m by n) = A (m by k) @ B (k by n), or `+=` if `accumulate`. `arena` is the running thread's.

    If it `scales`, zero times anything is zero. Then it must not add to C. If it `is_strip`, its rows are some of
    many, and get the same bits however few they are.
    """
    product = PRODUCT.at(f.alloca(I8, PRODUCT.size, align=8))
    for name, matrix in {"a": a, "b": b, "c": c}.items():
        for suffix, field in zip(("", "_row", "_column", "_batch"), matrix):
            product[name + suffix].value = field
    product.arena, product.m, product.n, product.k, product.batch = arena, m, n, k, batch
    product.scales, product.is_strip = scales, is_strip
    product.accumulate = f.cast("zext", accumulate, I64) if isinstance(accumulate, Value) else accumulate
    # The special methods are compiled only if the sizes allow the plan to pick them.
    if _may_be_within(thin.max_columns(Tiling.for_host(element)), m, n):
        product.thin_method = _THIN[element].address(f, thin.entry(element))
    if _may_be_within(shallow.MAX_DEPTH, k):
        product.shallow_method = _SHALLOW[element].address(f, shallow.entry(element))
    MODULES[element].call(f, plan.entry(element), product.address)


def _may_be_within(limit: int, *sizes: Value | int) -> bool:
    return any(isinstance(size, Value) or size <= limit for size in sizes)


def may_use_threads(element: Type, terms: Count) -> bool:
    return not isinstance(terms, int) or terms // Tiling.for_host(element).lanes >= plan.THREADED_FROM
