"""Packing: copies of blocks of A and B in the order in which the tile kernel reads them."""

from __future__ import annotations

from functools import partial

from plaingrad.backends.cpu.llvm.builder import FunctionBuilder, Prototype
from plaingrad.backends.cpu.llvm.types import I64, PTR, VOID
from plaingrad.backends.cpu.llvm.values import Value
from plaingrad.backends.cpu.runtime.gemm.layout import BLOCK, Block, Tiling, prefetch
from plaingrad.backends.cpu.vectors import join

_SHUFFLE_BYTES = 16  # shuffles are cheapest within this part of a register


def pack_rows_of_a(f: FunctionBuilder, tiling: Tiling, packed: Value, a: Block, rows: Value, depth: Value) -> None:
    """Copy `a`, whose rows are contiguous, with no gaps between them."""
    with f.range(0, rows) as i:
        f.memcpy(f.gep(tiling.element, packed, i * depth), a.at(i, 0), depth * tiling.element.itemsize)


def pack_columns_of_a(f: FunctionBuilder, tiling: Tiling, packed: Value, a: Block, rows: Value, depth: Value) -> None:
    """Copy `a`, whose columns are contiguous, tile after tile, and each tile column after column."""
    element, height = tiling.element, tiling.rows
    whole = rows - f.binary("urem", rows, height)
    with f.range(0, depth) as p:
        source, target = a.at(0, p), f.gep(element, packed, p * height)
        with f.range(0, whole, height) as i:
            f.memcpy(f.gep(element, target, i * depth), f.gep(element, source, i), height * element.itemsize)
        with f.range(whole, rows) as i:
            f.store(f.load(element, f.gep(element, source, i)), f.gep(element, target, whole * depth + (i - whole)))


def pack_b(f: FunctionBuilder, tiling: Tiling, panel: Value, b: Block, depth: Value, columns: Value) -> None:
    """Copy at most a tile's width of `b` to `panel`, row after row."""
    signature = Prototype("pack_b", VOID, (PTR, *BLOCK, I64, I64))
    f.call(f.module.define(signature, partial(_pack_b, tiling)), panel, *b, depth, columns)


def _pack_b(tiling: Tiling, f: FunctionBuilder, *parameters: Value) -> None:
    packed, data, b_row, b_column, depth, columns = parameters
    panel, b = Block(tiling.element, packed, tiling.columns, 1), Block(tiling.element, data, b_row, b_column)
    with f.if_(b_column.eq(1) & columns.eq(tiling.columns)):
        with f.range(0, depth) as p:
            row = f.load(tiling.element.vector(tiling.columns), b.at(p, 0))
            prefetch(f, tiling, f.gep(tiling.element, b.at(p, 0), tiling.columns), tiling.columns)  # the next panel
            f.store(row, panel.at(p, 0))
        f.ret()
    # The kernel reads whole vectors, and half a tile's or all of them. Stale bytes could be slow subnormals.
    half = tiling.columns // 2
    with f.range(0, f.select(columns > half, tiling.columns, half), tiling.lanes) as j:
        source, target = b.starting(0, f.min(j, columns - 1)), panel.starting(0, j)
        count = f.max(columns - j, 1)
        with f.if_else(b_column.eq(1)) as (by_rows, by_columns):
            with by_rows:
                mask = f.first_lanes(count, tiling.lanes)
                with f.range(0, depth) as p:
                    f.store(f.masked_load(tiling.vector, source.at(p, 0), mask), target.at(p, 0))
            with by_columns:
                _pack_columns(f, tiling, target, source, depth, count)


def _pack_columns(f: FunctionBuilder, tiling: Tiling, panel: Block, b: Block, depth: Value, columns: Value) -> None:
    """One vector's width of a panel. The last column stands in for those past it."""
    element, side = tiling.element, tiling.elements(_SHUFFLE_BYTES)
    starts = [b.at(0, f.min(lane, columns - 1)) for lane in range(tiling.lanes)]
    in_squares = f.select(f.compare("eq", b.row, 1), depth & -side, 0)
    with f.range(0, in_squares, side) as p:
        pieces = [f.load(element.vector(side), f.gep(element, start, p)) for start in starts]
        rows = _transpose_squares(f, [join(f, pieces[first::side]) for first in range(side)])
        for offset, row in enumerate(rows):
            f.store(row, f.gep(element, panel.at(p, 0), offset * tiling.columns))
    with f.range(in_squares, depth) as p, f.range(0, tiling.lanes) as j:
        f.store(f.load(element, b.at(p, f.min(j, columns - 1))), panel.at(p, j))


def _transpose_squares(f: FunctionBuilder, vectors: list[Value]) -> list[Value]:
    """Transpose each of the squares that lie side by side in `vectors`, by repeated interleaving."""
    side, lanes = len(vectors), vectors[0].type.lanes or 1
    half = side // 2
    low = [start + i // 2 + i % 2 * lanes for start in range(0, lanes, side) for i in range(side)]
    high = [lane + half for lane in low]
    for _ in range(side.bit_length() - 1):
        vectors = [f.shuffle(x, y, part) for x, y in zip(vectors[:half], vectors[half:]) for part in (low, high)]
    return vectors
