"""The general method, a cache-blocked GEMM: tiles of C are summed in registers, from a panel of B in L1 and A in L2.

The kernel broadcasts single elements of A, so it takes A with any strides. B is copied unless it is small or is
read only a few times. The sum for one element of C has an order that depends on k alone.
"""

from __future__ import annotations

import operator
from dataclasses import replace
from functools import partial

from plaingrad.backends.cpu.arithmetic import any_lane
from plaingrad.backends.cpu.llvm import host
from plaingrad.backends.cpu.llvm.builder import FunctionBuilder, Module, Prototype
from plaingrad.backends.cpu.llvm.types import I1, I64, PTR, VOID
from plaingrad.backends.cpu.llvm.values import StructRef, Value, Variable
from plaingrad.backends.cpu.runtime import arena
from plaingrad.backends.cpu.runtime.gemm import layout, packing
from plaingrad.backends.cpu.runtime.gemm.layout import BLOCK, METHOD, PRODUCT, Block, Tiling
from plaingrad.backends.cpu.vectors import pairwise

_PANEL_BYTES = 24 << 10
_MAX_DEPTH = 256
_A_BLOCK_BYTES = 768 << 10
_COMPACT_B_BYTES = 16 << 10  # rows of B that span no more than this stay in the first cache where they are
# A block of A that spans more than this takes too many pages, or too few of the cache's sets, to be read in place.
_SCATTERED_COLUMNS_BYTES = 128 << 10
_SCATTERED_ROWS_BYTES = 512 << 10
_PANELS_TO_REPAY_PACKING = 4
_SHALLOW = 8  # up to this depth the time goes on writing C, which is quickest along its rows


def define(module: Module, tiling: Tiling) -> Prototype:
    return module.define(Prototype("tiled", VOID, METHOD), partial(_tiled, tiling))


def max_rows(tiling: Tiling) -> int:
    """The most rows of A that are worked on together."""
    return tiling.elements(_A_BLOCK_BYTES) // _max_depth(tiling)


def _max_depth(tiling: Tiling) -> int:
    return min(_MAX_DEPTH, tiling.elements(_PANEL_BYTES) // tiling.columns)


def _step(f: FunctionBuilder, extent: Value, most: int, multiple: int) -> Value:
    step = f.variable(I64, extent)
    with f.if_(extent > most):
        step.value = layout.even_step(extent, layout.ceil_div(extent, most), multiple)
    return step.value


def _tiled(tiling: Tiling, f: FunctionBuilder, address: Value, worker: Value, *parameters: Value) -> None:
    *starts, rows, columns, accumulate, diagonal = parameters
    product, element = PRODUCT.at(address), tiling.element
    a, b, c = (Block.of(element, product, name, start) for name, start in zip("abc", starts))
    panel = f.alloca(element, _max_depth(tiling) * tiling.columns, align=host.CACHE_LINE)
    k = product.k
    depth_step = _step(f, k, _max_depth(tiling), 4)
    is_shallow = (k <= _SHALLOW) & product.b_column.eq(1) & (columns > _PANELS_TO_REPAY_PACKING * tiling.columns)
    row_step = f.select(is_shallow, 2 * tiling.rows, _step(f, rows, max_rows(tiling), tiling.rows))
    packed_a = _room_for_a(f, tiling, product, worker, row_step, depth_step, columns)
    with f.range(0, rows, row_step) as i, f.range(0, k, depth_step) as p:
        height, depth = f.min(row_step, rows - i), f.min(depth_step, k - p)
        left, tile_step = _prepare_a(f, tiling, packed_a, a.starting(i, p), height, depth)
        is_cheap = (height <= 2 * tiling.rows) | f.compare("ule", depth * b.row, tiling.elements(_COMPACT_B_BYTES))
        with f.range(0, f.min(columns, i + height - diagonal), tiling.columns) as j:
            width, right = f.min(tiling.columns, columns - j), b.starting(p, j)
            in_place = is_cheap & product.b_column.eq(1) & (width & (tiling.columns // 2 - 1)).eq(0)
            with f.if_(~in_place):
                packing.pack_b(f, tiling, panel, right, depth, width)
            wide, narrow = (_kernel(f.module, tiling, vectors) for vectors in (tiling.vectors, tiling.vectors // 2))
            kernel = f.select(width > tiling.columns // 2, f.address_of(wide), f.address_of(narrow))
            source = f.select(in_place, right.data, panel), f.select(in_place, b.row, tiling.columns)
            add = accumulate | (p > 0)
            tiles = f.max(j + diagonal - i, 0) // tiling.rows  # Those above the diagonal.
            lower, top = replace(left, data=f.gep(element, left.data, tiles * tile_step)), tiles * tiling.rows
            operands = *c.starting(i + top, j), *lower, tile_step, *source, height - top, width, depth, add
            with f.if_(f.call_pointer(kernel, wide, *operands), likely=False):
                product["may_hold_nan"].atomic_store(1, "monotonic")
    arena.free(f, packed_a)


def _room_for_a(
    f: FunctionBuilder, tiling: Tiling, product: StructRef, worker: Value, rows: Value, depth: Value, columns: Value
) -> Value:
    """A buffer for a block of A if a copy is worth making and there is memory for it, or else null."""
    room = f.variable(PTR, 0)
    span = f.select(product.a_row.eq(1), depth * product.a_column, rows * product.a_row)
    by_columns = product.a_row.eq(1) & f.compare("ugt", span, tiling.elements(_SCATTERED_COLUMNS_BYTES))
    by_rows = product.a_column.eq(1) & (product.a_row > 2 * depth) & (span > tiling.elements(_SCATTERED_ROWS_BYTES))
    with f.if_((by_columns | by_rows) & (columns >= _PANELS_TO_REPAY_PACKING * tiling.columns)):
        own = arena.for_worker(f, product.arena, worker)
        with f.if_(own.ne(0)):
            room.value = arena.alloc(f, own, (rows + tiling.rows) * depth * tiling.element.itemsize)
    return room.value


def _prepare_a(
    f: FunctionBuilder, tiling: Tiling, room: Value, a: Block, rows: Value, depth: Value
) -> tuple[Block, Value]:
    """The first tile of `a`, from a copy unless `room` is null, and the distance from one tile to the next."""
    is_packed, by_columns = room.ne(0), f.compare("eq", a.row, 1)
    with f.if_(is_packed), f.if_else(by_columns) as (columns_contiguous, rows_contiguous):
        with columns_contiguous:
            packing.pack_columns_of_a(f, tiling, room, a, rows, depth)
        with rows_contiguous:
            packing.pack_rows_of_a(f, tiling, room, a, rows, depth)
    row = f.select(is_packed & ~by_columns, depth, a.row)
    column = f.select(is_packed & by_columns, tiling.rows, a.column)
    first = Block(tiling.element, f.select(is_packed, room, a.data), row, column)
    return first, f.select(is_packed, depth, a.row) * tiling.rows


def _kernel(module: Module, tiling: Tiling, vectors: int) -> Prototype:
    signature = Prototype(f"tiles.{vectors}", I1, (*BLOCK, *BLOCK, I64, PTR, I64, I64, I64, I64, I1))
    return module.define(signature, partial(_column_of_tiles, tiling, vectors))


def _column_of_tiles(tiling: Tiling, vectors: int, f: FunctionBuilder, *parameters: Value) -> Value:
    """Gives whether some sum may be NaN."""
    element, width = tiling.element, vectors * tiling.lanes
    c, a = Block(element, *parameters[:3]), Block(element, *parameters[3:6])
    tile_step, panel, panel_row, rows, columns, depth, add = parameters[6:]
    b = Block(element, panel, panel_row, 1)
    edge = Block(element, f.alloca(element, tiling.rows * width, align=host.CACHE_LINE), width, 1)
    tile_of_a, checksum = f.variable(PTR, a.data), f.variable(tiling.vector, 0)
    with f.range(0, rows, tiling.rows) as i:
        height, tile = f.min(tiling.rows, rows - i), c.starting(i, 0)
        for row in range(tiling.rows):
            layout.prefetch(f, tiling, tile.at(row, 0), width)
        sums = _sum_tile(f, tiling, vectors, Block(element, tile_of_a.value, a.row, a.column), b, height, depth)
        tile_of_a.value = f.gep(element, tile_of_a.value, tile_step)
        checksum.value += pairwise([total.value for total in sums.values()], operator.add)
        # A tile at an edge of C goes by way of a buffer.
        is_whole = height.eq(tiling.rows) & columns.eq(width) & f.compare("eq", c.column, 1)
        target = Block(element, f.select(is_whole, tile.data, edge.data), f.select(is_whole, c.row, width), 1)
        places = [Variable(tiling.vector, target.at(row, vector * tiling.lanes)) for row, vector in sums]
        with f.if_(add & is_whole):
            for total, place in zip(sums.values(), places):
                total.value += place.value
        for total, place in zip(sums.values(), places):
            place.value = total.value
        with f.if_(~is_whole):
            layout.store_tile(f, tiling, tile, edge, height, columns, add)
    return any_lane(f, checksum.value.ne(checksum.value))


def _sum_tile(
    f: FunctionBuilder, tiling: Tiling, vectors: int, a: Block, b: Block, rows: Value, depth: Value
) -> dict[tuple[int, int], Variable]:
    """The registers of one tile, by row and vector. The last row of A stands in for those past it."""
    starts = [a.at(f.min(row, rows - 1), 0) for row in range(tiling.rows)]
    sums = {(row, vector): f.variable(tiling.vector, 0) for row in range(tiling.rows) for vector in range(vectors)}
    with f.range(0, depth) as p:
        right = [f.load(tiling.vector, b.at(p, vector * tiling.lanes)) for vector in range(vectors)]
        offset = p * a.column
        for row, start in enumerate(starts):
            left = f.splat(f.load(tiling.element, f.gep(tiling.element, start, offset)), tiling.lanes)
            for vector in range(vectors):
                total = sums[row, vector]
                total.value = f.math("fmuladd", left, right[vector], total.value)
    return sums
