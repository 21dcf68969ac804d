"""The GEMV method, for a B of few columns: A times each column, with the SIMD lanes along A's unit stride."""

from __future__ import annotations

from functools import partial

from plaingrad.backends.cpu.llvm import host
from plaingrad.backends.cpu.llvm.builder import FunctionBuilder, Module, Prototype
from plaingrad.backends.cpu.llvm.types import VOID, Type
from plaingrad.backends.cpu.llvm.values import Value, Variable
from plaingrad.backends.cpu.runtime.gemm.layout import METHOD, PRODUCT, Block, Tiling, store_tile

_STREAMS = 4  # rows or columns of A that are read together
_ALONG_BYTES = 8 << 10  # a block of A, along its unit stride
_ACROSS = 64  # and across it, so that the block stays in cache from one column of B to the next


def entry(element: Type) -> Prototype:
    return Prototype(f"plaingrad_gemm_thin_{element.suffix}", VOID, METHOD)


def write(module: Module, element: Type) -> None:
    module.export(entry(element), partial(_thin, Tiling.for_host(element)))


def max_columns(tiling: Tiling) -> int:
    return max(tiling.lanes // 2, 2)


def suits(f: FunctionBuilder, tiling: Tiling, a: Block, rows: Value, depth: Value, columns: Value) -> Value:
    """Whether `a` has a unit stride, along which it is long enough to repay a pass for each column."""
    length = f.select(_has_contiguous_rows(f, a, depth), depth, f.select(f.compare("eq", a.row, 1), rows, 0))
    return (columns <= max_columns(tiling)) & (length >= (2 * columns - 1) * tiling.lanes)


def _has_contiguous_rows(f: FunctionBuilder, a: Block, depth: Value) -> Value:
    return f.compare("eq", a.column, 1) & (depth > 1)


def _thin(tiling: Tiling, f: FunctionBuilder, address: Value, _worker: Value, *parameters: Value) -> None:
    *starts, rows, columns, accumulate, _ = parameters
    product, element, along = PRODUCT.at(address), tiling.element, tiling.elements(_ALONG_BYTES)
    a, b, c = (Block.of(element, product, name, start) for name, start in zip("abc", starts))
    results, copy = (f.alloca(element, along, align=host.CACHE_LINE) for _ in range(2))
    by_rows = _has_contiguous_rows(f, a, product.k)
    row_step, depth_step = f.select(by_rows, _ACROSS, along), f.select(by_rows, along, _ACROSS)
    with f.range(0, rows, row_step) as i, f.range(0, product.k, depth_step) as p, f.range(0, columns) as j:
        height, depth = f.min(row_step, rows - i), f.min(depth_step, product.k - p)
        left, right = a.starting(i, p), b.starting(p, j)
        is_strided = product.b_row.ne(1)
        with f.if_(is_strided), f.range(0, depth) as q:
            f.store(f.load(element, right.at(q, 0)), f.gep(element, copy, q))
        x = f.select(is_strided, copy, right.data)
        with f.if_else(by_rows) as (rows_contiguous, columns_contiguous):
            with rows_contiguous:
                _dot_rows(f, tiling, results, left, x, height, depth)
            with columns_contiguous:
                _sum_columns(f, tiling, results, left, x, height, depth)
        column = Block(element, c.at(i, j), 0, c.row)
        store_tile(f, tiling, column, Block(element, results, 0, 1), 1, height, accumulate | (p > 0))


def _dot_rows(
    f: FunctionBuilder, tiling: Tiling, results: Value, a: Block, x: Value, rows: Value, depth: Value
) -> None:
    element, vector, lanes = tiling.element, tiling.vector, tiling.lanes
    in_pairs = depth & (-2 * lanes)
    with f.range(0, rows, _STREAMS) as i:
        starts = [a.at(f.min(i + row, rows - 1), 0) for row in range(_STREAMS)]
        even, odd = ([f.variable(vector, 0) for _ in starts] for _ in range(2))
        with f.range(0, in_pairs, 2 * lanes) as p:
            for sums, q in ((even, p), (odd, p + lanes)):
                right = f.load(vector, f.gep(element, x, q))
                for total, start in zip(sums, starts):
                    total.value = f.math("fmuladd", f.load(vector, f.gep(element, start, q)), right, total.value)
        with f.range(in_pairs, depth, lanes) as p:
            mask = f.first_lanes(depth - p, lanes)
            right, *lefts = (f.masked_load(vector, f.gep(element, start, p), mask) for start in (x, *starts))
            for total, left in zip(even, lefts):
                total.value = f.math("fmuladd", left, right, total.value)
        for row, (first, second) in enumerate(zip(even, odd)):
            f.store(f.reduce("fadd", first.value + second.value), f.gep(element, results, i + row))


def _sum_columns(
    f: FunctionBuilder, tiling: Tiling, results: Value, a: Block, x: Value, rows: Value, depth: Value
) -> None:
    element, vector, lanes = tiling.element, tiling.vector, tiling.lanes
    in_vectors, in_groups = rows & -lanes, depth & -_STREAMS
    f.memzero(results, in_vectors * element.itemsize)
    for streams, start, stop in ((_STREAMS, 0, in_groups), (1, in_groups, depth)):
        with f.range(start, stop, streams) as p:
            weights = [f.splat(f.load(element, f.gep(element, x, p + q)), lanes) for q in range(streams)]
            starts = [a.at(0, p + q) for q in range(streams)]
            with f.range(0, in_vectors, lanes) as i:
                place = Variable(vector, f.gep(element, results, i))
                total = place.value
                for column, weight in zip(starts, weights):
                    total = f.math("fmuladd", f.load(vector, f.gep(element, column, i)), weight, total)
                place.value = total
    with f.if_(in_vectors < rows):
        mask, rest = f.first_lanes(rows - in_vectors, lanes), f.variable(vector, 0)
        with f.range(0, depth) as p:
            left = f.masked_load(vector, a.at(in_vectors, p), mask)
            rest.value = f.math("fmuladd", left, f.load(element, f.gep(element, x, p)), rest.value)
        f.store(rest.value, f.gep(element, results, in_vectors))
