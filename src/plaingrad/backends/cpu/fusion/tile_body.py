"""The body of a vectorised nest: compute the terms of its kernel at the points of one tile, and make its stores."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace

from plaingrad.backends.cpu import arithmetic, vectors
from plaingrad.backends.cpu.arithmetic import type_of
from plaingrad.backends.cpu.arrays import Pointer
from plaingrad.backends.cpu.fusion.kernel import Apply, Load, Store, Term
from plaingrad.backends.cpu.fusion.tile_memory import Tile, TileAccess
from plaingrad.backends.cpu.fusion.tiling import TilePlan
from plaingrad.backends.cpu.llvm.builder import FunctionBuilder
from plaingrad.backends.cpu.llvm.types import I64
from plaingrad.backends.cpu.llvm.values import Value
from plaingrad.backends.cpu.symbolic_sizes import Count, count_of, value_of
from plaingrad.primitives.elementwise import multiply

Start = Pointer | Value
# A term has a value for each row, or one for all if it does not vary with them. So too with lanes.
Values = dict[Term, list[Value]]


def advance(f: FunctionBuilder, start: Start, elements: Count) -> Start:
    if isinstance(start, Pointer):
        return start.shifted(f, elements)
    return start if elements == 0 else start + value_of(f, elements)


@dataclass(frozen=True)
class Points:
    """A tile, and where each operand is at its first point."""

    f: FunctionBuilder
    plan: TilePlan
    tile: Tile
    starts: Sequence[Start]

    def access(self, operand: int, axes: frozenset[int] | None = None) -> TileAccess:
        """The operand's part of the tile. It varies along `axes`, which by default are those that it walks."""
        start, tile = self.starts[operand], self._tile_for(self.plan.loops.walked(operand) if axes is None else axes)
        assert isinstance(start, Pointer)
        return TileAccess(start, tile, *self._strides(operand))

    def _tile_for(self, axes: frozenset[int]) -> Tile:
        rows = self.tile.rows if self.plan.row_axis in axes else 1
        return replace(self.tile, rows=rows) if self.plan.lane_axis in axes else Tile(rows, 1)

    def _strides(self, operand: int) -> tuple[Count, Count]:
        strides, row_axis = self.plan.loops.operands[operand].strides, self.plan.row_axis
        is_guessed = self.tile.lanes > 1 and operand in self.plan.guessed
        return 0 if row_axis is None else strides[row_axis], 1 if is_guessed else strides[-1]

    def evaluate(self, terms: Iterable[Term], values: Values, plain: Collection[Term] = ()) -> None:
        """Add the terms to `values`, those in `plain` as ordinary products."""
        for term in terms:
            inputs = [values[each] for each in term.inputs]
            rows = [[each[row % len(each)] for each in inputs] for row in range(max(map(len, inputs), default=1))]
            if isinstance(term, Apply):
                primitive, dtypes = multiply if term in plain else term.primitive, [each.dtype for each in term.inputs]
                values[term] = [arithmetic.apply(self.f, primitive, dtypes, row) for row in rows]
            elif isinstance(start := self.starts[term.operand], Value):
                values[term] = self._count(term.operand, start)
            else:
                values[term] = self._gather(term, rows) if term.inputs else self.access(term.operand).load(self.f)

    def _count(self, operand: int, first: Value) -> list[Value]:
        f, loops = self.f, self.plan.loops
        tile, strides = self._tile_for(loops.walked(operand)), loops.operands[operand].strides
        if tile.lanes > 1:
            steps = f.const_vector(I64, range(tile.lanes)) * value_of(f, strides[-1])
            first += steps if tile.mask is None else f.select(tile.mask, steps, 0)
        return [first + value_of(f, self._strides(operand)[0] * row) if row else first for row in range(tile.rows)]

    def _gather(self, term: Load, indices: Sequence[Sequence[Value]]) -> list[Value]:
        access, rows = self.access(term.operand), []
        for number in range(max(access.tile.rows, len(indices))):
            start = access.start.shifted(self.f, access.row_stride * number)
            parts = self._parts(replace(access, start=start), term.operand, indices[number % len(indices)])
            row = vectors.join(self.f, [part.load(self.f)[0] for part in parts])
            rows.append(self.tile.pad(self.f, row) if len(parts) > 1 else row)
        return rows

    def _parts(self, row: TileAccess, operand: int, indices: Sequence[Value]) -> list[TileAccess]:
        """Where the lanes of a row lie: all from one pointer on, or each at its own if their indices differ."""
        f, count, parts = self.f, max(map(vectors.lanes_of, indices)), []
        for lane in range(min(count, self.tile.live or count)):
            start = row.start.shifted(f, row.lane_stride * lane)
            for index, stride in zip(indices, self.plan.loops.operands[operand].index_strides):
                start = start.shifted(f, count_of(vectors.pick(f, index, [lane if index.type.lanes else 0])) * stride)
            parts.append(replace(row, start=start, tile=replace(row.tile, rows=1) if count == 1 else Tile(1, 1)))
        return parts

    def in_full(self, term: Term, values: Values) -> list[Value]:
        """The term with a row for each of the tile's, and a lane for each."""
        rows = [self.f.coerce(row, vectors.of_lanes(type_of(term.dtype), self.tile.lanes)) for row in values[term]]
        return rows * (self.tile.rows // len(rows))

    def store(self, store: Store, rows: Sequence[Value], values: Values) -> None:
        if not store.indices:
            target = self.access(store.operand, frozenset(range(self.plan.lane_axis + 1)))
            if store.old is None:
                self._put(store, target, rows)
            else:
                target.store_changes(self.f, rows, self.in_full(store.old, values))
            return
        parts = self._parts(self.access(store.operand), store.operand, [values[index][0] for index in store.indices])
        if len(parts) == parts[0].tile.lanes == 1:  # All lanes go to one place, one after another.
            parts *= self.tile.live or self.tile.lanes
        for position, part in enumerate(parts):
            lanes = range(position * part.tile.lanes, (position + 1) * part.tile.lanes)
            self._put(store, part, [vectors.pick(self.f, rows[0], lanes)])

    def store_bundle(self, first: Store, members: Sequence[Sequence[Value]]) -> None:
        """The members take the place of a tile's rows, so that their lanes are interleaved in registers."""
        access = self.access(first.operand)
        for number, rows in enumerate(zip(*members)):
            start, tile = access.start.shifted(self.f, access.row_stride * number), replace(self.tile, rows=len(rows))
            self._put(first, TileAccess(start, tile, 1, access.lane_stride), rows)

    def _put(self, store: Store, target: TileAccess, rows: Sequence[Value]) -> None:
        if store.combine is not None:
            dtypes = [target.start.dtype] * 2
            rows = [arithmetic.apply(self.f, store.combine, dtypes, pair) for pair in zip(target.load(self.f), rows)]
        target.store(self.f, rows)
