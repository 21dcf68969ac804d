"""Loads and stores of a tile: a vector of points along the innermost axis, for each of a few rows."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from plaingrad.backends.cpu import vectors
from plaingrad.backends.cpu.arrays import Pointer, stored_type
from plaingrad.backends.cpu.llvm.builder import FunctionBuilder
from plaingrad.backends.cpu.llvm.types import I1
from plaingrad.backends.cpu.llvm.values import Value
from plaingrad.backends.cpu.symbolic_sizes import Count

SPANNED = 4  # Up to this stride it is quicker to load all that lies between the lanes too, and to drop it.


@dataclass(frozen=True)
class Tile:
    """The points of one iteration. The lanes that `mask` leaves out are past the end, and the first never is.

    `lanes` is a power of two, since LLVM takes any other vector from block to block one element at a time.
    """

    rows: int
    lanes: int
    mask: Value | None = None
    live: int | None = None  # How many lanes the mask has, if that is static.

    @staticmethod
    def of(f: FunctionBuilder, rows: int, live: int) -> Tile:
        lanes = vectors.padded(live)
        if lanes == live:
            return Tile(rows, lanes)
        return Tile(rows, lanes, f.const_vector(I1, [lane < live for lane in range(lanes)]), live)

    def pad(self, f: FunctionBuilder, row: Value) -> Value:
        """Lanes past the end repeat the first, so that they take no rare path of their own."""
        return vectors.pick(f, row, [lane if lane < vectors.lanes_of(row) else 0 for lane in range(self.lanes)])


@dataclass(frozen=True)
class TileAccess:
    """Where a tile lies in memory. Under a mask that is not static, its lanes are contiguous."""

    start: Pointer
    tile: Tile
    row_stride: Count
    lane_stride: Count

    def load(self, f: FunctionBuilder) -> list[Value]:
        """A value for each row."""
        if exact := self._without_mask:
            return [self.tile.pad(f, row) for row in exact.load(f)]
        if self._is_by_columns:
            return vectors.deal(f, vectors.load(f, self.start, *self._columns), self.tile.rows)
        return [self._load_row(f, start) for start in self._row_starts(f)]

    def store(self, f: FunctionBuilder, rows: Sequence[Value]) -> None:
        if exact := self._without_mask:
            exact.store(f, [vectors.pick(f, row, range(exact.tile.lanes)) for row in rows])
        elif self._is_by_columns:
            vectors.store(f, vectors.interleave(f, rows), self.start, *self._columns)
        else:
            for start, row in zip(self._row_starts(f), rows, strict=True):
                self._store_row(f, start, row)

    def store_changes(self, f: FunctionBuilder, rows: Sequence[Value], old_rows: Sequence[Value]) -> None:
        for start, row, old in zip(self._row_starts(f), rows, old_rows, strict=True):
            vectors.store_changes(f, row, old, start, self.lane_stride, self.tile.mask)

    @property
    def _without_mask(self) -> TileAccess | None:
        """The lanes of a static mask alone, unless the processor does better with the mask."""
        if self.tile.live is None or (self.lane_stride == 1 and vectors.has_masks(self.start.dtype)):
            return None
        return replace(self, tile=Tile(self.tile.rows, self.tile.live))

    @property
    def _is_by_columns(self) -> bool:
        return self.tile.rows > 1 and self.row_stride == 1 and self.lane_stride != 1

    @property
    def _columns(self) -> tuple[list[int], list[Count]]:
        return [self.tile.lanes, self.tile.rows], [self.lane_stride, 1]

    def _row_starts(self, f: FunctionBuilder) -> list[Pointer]:
        return [self.start.shifted(f, self.row_stride * row) for row in range(self.tile.rows)]

    def _load_row(self, f: FunctionBuilder, start: Pointer) -> Value:
        lanes, stride = self.tile.lanes, self.lane_stride
        if self.tile.mask is not None:
            element = stored_type(start.dtype)
            row = f.masked_load(element.vector(lanes), start.address, self.tile.mask, f.load(element, start.address))
            return row.ne(0) if start.dtype.kind == "b" else row
        if lanes > 1 and isinstance(stride, int) and abs(stride) <= SPANNED:
            lowest, span = min(stride * (lanes - 1), 0), abs(stride) * (lanes - 1) + 1
            between = vectors.load(f, start.shifted(f, lowest), [span], [1])
            return vectors.pick(f, between, [stride * lane - lowest for lane in range(lanes)])
        return vectors.load(f, start, [lanes], [stride])

    def _store_row(self, f: FunctionBuilder, start: Pointer, row: Value) -> None:
        lanes, stride = self.tile.lanes, self.lane_stride
        if self.tile.mask is not None:
            f.masked_store(f.cast("zext", row, stored_type(start.dtype)), start.address, self.tile.mask)
        elif stride == -1:
            start.shifted(f, 1 - lanes).store(f, vectors.pick(f, row, range(lanes - 1, -1, -1)))
        else:
            vectors.store(f, row, start, [lanes], [stride])
