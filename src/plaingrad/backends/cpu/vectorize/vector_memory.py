"""SIMD loads and stores, with an address for each lane: wide accesses and shuffles, or else gathers and scatters."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from plaingrad.backends.cpu import arithmetic, vectors
from plaingrad.backends.cpu.arrays import MemRef, Pointer, stored_type
from plaingrad.backends.cpu.llvm.builder import FunctionBuilder
from plaingrad.backends.cpu.llvm.types import I1, I8, I64
from plaingrad.backends.cpu.llvm.values import Value
from plaingrad.backends.cpu.symbolic_sizes import Count, count_of, plus, value_of
from plaingrad.primitives.elementwise import add
from plaingrad.primitives.reductions import Sum


def is_shuffled(step: int, elements: int) -> bool:
    """Whether lanes this far apart, with this many elements each, are best moved as one wide vector."""
    return abs(step) <= max(4, 2 * elements)


@dataclass(frozen=True)
class LaneAddress:
    """An array for each lane. The first lane's is `array`, and each next one's is `step` elements further.

    Each lane is then moved by its own `offsets`. A lane that is masked off may lie outside all memory.
    """

    array: MemRef
    step: Count = 0
    offsets: Value | None = None

    def moved(self, f: FunctionBuilder, elements: Count) -> LaneAddress:
        return replace(self, array=replace(self.array, data=_shifted(f, self.array.data, elements)))

    def seen_as(self, shape: Sequence[Count], strides: Sequence[Count]) -> LaneAddress:
        return replace(self, array=MemRef(self.array.data, tuple(shape), tuple(strides)))


def _shifted(f: FunctionBuilder, data: Pointer, elements: Count) -> Pointer:
    """As `Pointer.shifted`, but with no promise to stay in bounds."""
    return data.at(f.gep(stored_type(data.dtype), data.address, value_of(f, elements)))


class VectorAccess:
    """To all elements of a small place, by the lanes in `mask`, of which there is at least one. None means all.

    Each element is one vector, and the elements are listed in C order.
    """

    def __init__(self, f: FunctionBuilder, place: LaneAddress, lanes: int, mask: Value | None) -> None:
        self.f, self.place, self.lanes, self.mask = f, place, lanes, mask
        self.data, self.stored = place.array.data, stored_type(place.array.dtype)
        self.positions: list[Count] = [0]
        for size, stride in zip(place.array.static_shape, place.array.strides):
            self.positions = [plus(f, start, stride * k) for start in self.positions for k in range(size)]

    @property
    def _is_shared(self) -> bool:
        return self.place.step == 0 and self.place.offsets is None

    def load(self) -> list[Value]:
        """Where all lanes share one address, the elements are scalars."""
        if self._is_shared:
            return [_shifted(self.f, self.data, position).load(self.f) for position in self.positions]
        return [element for run in self._runs() for element in self._load(run)]

    def store(self, elements: Sequence[Value]) -> None:
        """No two lanes may write one element."""
        remaining = iter(elements)
        for run in self._runs():
            self._store(run, list(itertools.islice(remaining, len(run))))

    def accumulate(self, elements: Sequence[Value]) -> None:
        """Any lanes may add to one element."""
        remaining = iter(elements)
        if self._is_shared:
            for position, element in zip(self.positions, elements):
                self._add_at(_shifted(self.f, self.data, position), self._total(element))
        elif self.place.offsets is not None:
            self._accumulate_in_turn(elements)
        else:
            for run in self._runs():
                self._store(run, [self._sum(old, next(remaining)) for old in self._load(run)])

    def _sum(self, left: Value, right: Value) -> Value:
        return arithmetic.apply(self.f, add, [self.data.dtype] * 2, (left, right))

    def _add_at(self, target: Pointer, term: Value) -> None:
        target.store(self.f, self._sum(target.load(self.f), term))

    def _total(self, element: Value) -> Value:
        neutral = arithmetic.neutral(Sum(()), self.data.dtype)
        terms = element if self.mask is None else self.f.select(self.mask, element, neutral)
        return vectors.fold(self.f, terms, 1, self._sum, neutral)

    def _accumulate_in_turn(self, elements: Sequence[Value]) -> None:
        f, offsets = self.f, self._lane_offsets()
        with f.range(0, self.lanes, is_final=True) as lane, f.if_(f.extract(self._full_mask, lane)):
            start = _shifted(f, self.data, count_of(f.extract(offsets, lane)))
            for position, element in zip(self.positions, elements):
                self._add_at(_shifted(f, start, position), f.extract(element, lane))

    def _runs(self) -> Iterator[list[Count]]:
        """The positions, together if one wide vector holds them all with no overlap, and otherwise one by one."""
        step, static = self.place.step, [position for position in self.positions if isinstance(position, int)]
        if isinstance(step, int) and len(set(static)) == len(self.positions) and max(static) - min(static) < abs(step):
            yield self.positions
        else:
            yield from ([position] for position in self.positions)

    def _layout(self, run: Sequence[Count]) -> tuple[Pointer, list[list[int]]] | None:
        """Where the wide vector starts, and the place in it of each lane of each element. None if it does not pay."""
        step = self.place.step
        if self.place.offsets is not None or not isinstance(step, int) or not is_shuffled(step, len(run)):
            return None
        within = [position for position in run if isinstance(position, int)] if len(run) > 1 else [0]
        lowest = min(within) + min(step * (self.lanes - 1), 0)
        start = _shifted(self.f, self.data, lowest if len(run) > 1 else plus(self.f, run[0], lowest))
        return start, [[position + lane * step - lowest for lane in range(self.lanes)] for position in within]

    def _wide_mask(self, slots: Sequence[Sequence[int]]) -> Value | None:
        """Which parts of the wide vector are to be touched, or None for all."""
        lanes = {slot: lane for element in slots for lane, slot in enumerate(element)}
        width = -(-(max(lanes) + 1) // self.lanes) * self.lanes
        if self.mask is None:
            return None if len(lanes) == width else self.f.const_vector(I1, [slot in lanes for slot in range(width)])
        none = self.f.const(self.mask.type, 0)
        return self.f.shuffle(self.mask, none, [lanes.get(slot, self.lanes) for slot in range(width)])

    def _lane_offsets(self) -> Value:
        offsets = self.f.const_vector(I64, range(self.lanes)) * value_of(self.f, self.place.step)
        return offsets if self.place.offsets is None else offsets + self.place.offsets

    def _addresses(self, position: Count) -> Value:
        return self.f.gep(self.stored, _shifted(self.f, self.data, position).address, self._lane_offsets())

    @property
    def _full_mask(self) -> Value:
        return self.f.const(I1.vector(self.lanes), 1) if self.mask is None else self.mask

    def _masked_load(self, address: Value, mask: Value) -> Value:
        loaded = self.f.masked_load(self.stored.vector(mask.type.lanes), address, mask)
        return loaded.ne(0) if self.data.dtype.kind == "b" else loaded

    def _masked_store(self, value: Value, address: Value, mask: Value) -> None:
        self.f.masked_store(self.f.cast("zext", value, I8) if value.type.element == I1 else value, address, mask)

    def _load(self, run: Sequence[Count]) -> list[Value]:
        if (layout := self._layout(run)) is None:
            return [self._masked_load(self._addresses(position), self._full_mask) for position in run]
        start, slots = layout
        # If all lanes are in bounds, so is what lies between them.
        length = max(map(max, slots)) + 1
        mask = self._wide_mask(slots if self.mask is not None else [range(length)])
        wide = start.load(self.f, length) if mask is None else self._masked_load(start.address, mask)
        return [vectors.pick(self.f, wide, element) for element in slots]

    def _store(self, run: Sequence[Count], elements: Sequence[Value]) -> None:
        if (layout := self._layout(run)) is None:
            for position, element in zip(run, elements):
                self._masked_store(element, self._addresses(position), self._full_mask)
            return
        start, slots = layout
        mask, sources = self._wide_mask(slots), {slot: k for k, slot in enumerate(itertools.chain(*slots))}
        width = len(sources) if mask is None else vectors.lanes_of(mask)
        wide = vectors.pick(self.f, vectors.join(self.f, elements), [sources.get(slot, 0) for slot in range(width)])
        if mask is None:
            start.store(self.f, wide)
        else:
            self._masked_store(wide, start.address, mask)
