"""Emits a nest for one thread: scalar outer loops around an innermost loop of explicit vectors."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

import numpy as np

from plaingrad.backends.cpu import arithmetic, vectors
from plaingrad.backends.cpu.arithmetic import DType, type_of
from plaingrad.backends.cpu.arrays import Array, Pointer
from plaingrad.backends.cpu.counts import Count, count_of, product, value_of
from plaingrad.backends.cpu.llvm.builder import Function
from plaingrad.backends.cpu.llvm.types import I64
from plaingrad.backends.cpu.llvm.values import Value, Variable
from plaingrad.backends.cpu.nests import order
from plaingrad.backends.cpu.nests.kernel import Apply, Load, Loops, Reduce, Store, Stream, Term, transfer
from plaingrad.ir import FLOAT
from plaingrad.primitives.elementwise import Ufunc, multiply
from plaingrad.primitives.reductions import Sum

_LONG_SUM = 4096  # A float32 sum that may have more terms than this is kept in float64, so that it does not drift.

Start = Pointer | Value


def emit(f: Function, loops: Loops) -> None:
    """Emit loops that `order.arrange` has been through."""
    _Emitter(f, loops).emit()


def advance(f: Function, start: Start, elements: Count) -> Start:
    if isinstance(start, Pointer):
        return start.shifted(f, elements)
    return start if elements == 0 else start + value_of(f, elements)


@dataclass
class _Accumulator:
    """The registers in which a reduction runs through the loops from `level` inwards: one vector for each width."""

    sink: Reduce
    level: int
    dtype: DType
    is_complete: bool  # Whether no loop further out reduces too, so that each element is stored just once.
    partials: dict[int, Variable]


class _Emitter:
    def __init__(self, f: Function, loops: Loops) -> None:
        self.f, self.kernel, self.extents, self.operands = f, loops.kernel, loops.extents, loops.operands
        self.inner = len(self.extents) - 1
        self.values: dict[Term, Value] = {}
        self.depths: dict[Term, int] = {}  # The innermost loop with which each term varies.
        for term in self.kernel.terms:
            inputs = term.inputs if isinstance(term, Apply) else term.indices
            walked = self._walked(term.operand) if isinstance(term, Load) else []
            self.depths[term] = max([-1, *walked, *map(self.depths.__getitem__, inputs)])
        self.widths = self._choose_widths()
        self.accumulators = {sink: self._accumulator(sink) for sink in self.kernel.reductions}

    def _walked(self, operand: int) -> list[int]:
        return [axis for axis, stride in enumerate(self.operands[operand].strides) if stride != 0]

    def _choose_widths(self) -> list[int]:
        """The lanes of each copy of the innermost loop. Each takes what the one before it left over."""
        extent, widest = self.extents[-1], order.unrolled_lanes(self.kernel)
        if isinstance(extent, int) and not self._guessed_strides():
            return [lanes for lanes in (widest if extent >= widest else 0, extent % widest) if lanes]
        return list(dict.fromkeys([widest, order.register_lanes(self.kernel), 1]))

    def _guessed_strides(self) -> list[Count]:
        return [stream.strides[-1] for stream in self.operands if order.may_be_unit(stream, self.inner)]

    def _accumulator(self, sink: Reduce) -> _Accumulator:
        walked = self._walked(sink.operand)
        level, dtype = max(walked, default=-1) + 1, sink.term.dtype
        length = product(self.extents[level:])
        if dtype == np.float32 and isinstance(sink.reduction, Sum) and not (type(length) is int and length < _LONG_SUM):
            dtype = FLOAT
        return _Accumulator(sink, level, dtype, len(walked) == level, {})

    def emit(self) -> None:
        for accumulator in self.accumulators.values():
            if not accumulator.is_complete:
                self._fill_with_identity(accumulator.sink)
        self._level(0, [stream.start for stream in self.operands])

    def _identity(self, sink: Reduce) -> Value:
        return self.f.const(type_of(sink.term.dtype), sink.reduction.identity(sink.term.dtype).value.item())

    def _fill_with_identity(self, sink: Reduce) -> None:
        stream, axes = self.operands[sink.operand], self._walked(sink.operand)
        assert isinstance(stream.start, Pointer)
        target = Array(stream.start, tuple(self.extents[a] for a in axes), tuple(stream.strides[a] for a in axes))
        emit(self.f, order.arrange(transfer(Stream(self._identity(sink), (0,) * len(axes)), target)))

    def _advanced(self, starts: Sequence[Start], axis: int, index: Count) -> list[Start]:
        return [advance(self.f, start, stream.strides[axis] * index) for start, stream in zip(starts, self.operands)]

    def _level(self, level: int, starts: list[Start]) -> None:
        """Emit the loop of that level and all inside it, given where the operands are when it starts."""
        self._evaluate(level - 1, starts, 1)
        with self._accumulating(level, starts):
            if level == self.inner:
                self._innermost(starts)
                return
            with self.f.range(0, value_of(self.f, self.extents[level]), is_final=True) as index:
                self._level(level + 1, self._advanced(starts, level, count_of(index)))

    def _innermost(self, starts: list[Start]) -> None:
        f, extent, guessed = self.f, self.extents[-1], self._guessed_strides()
        if isinstance(extent, int) and not guessed:
            ends = [f.const(I64, end) for end in [0, *(extent - extent % lanes for lanes in self.widths[:-1]), extent]]
        else:
            total = by_vectors = value_of(f, extent)
            for stride in dict.fromkeys(guessed):
                by_vectors = f.select(value_of(f, stride).eq(1), by_vectors, 0)
            ends = [f.const(I64, 0), *(by_vectors & -lanes for lanes in self.widths[:-1]), total]
        for lanes, (begin, end) in zip(self.widths, itertools.pairwise(ends)):
            first, last = count_of(begin), count_of(end)
            if isinstance(first, int) and last == first + lanes:
                self._points(starts, first, lanes)
                continue
            with f.range(begin, end, lanes, is_final=True) as index:
                self._points(starts, count_of(index), lanes)

    def _lane_stride(self, operand: int, lanes: int) -> Count:
        stream = self.operands[operand]
        return 1 if lanes > 1 and order.may_be_unit(stream, self.inner) else stream.strides[-1]

    def _points(self, row: list[Start], index: Count, lanes: int) -> None:
        starts = [advance(self.f, start, self._lane_stride(n, lanes) * index) for n, start in enumerate(row)]
        self._evaluate(self.inner, starts, lanes)
        for store in self.kernel.stores:
            self._store(store, starts[store.operand], lanes)
        for sink, accumulator in self.accumulators.items():
            if accumulator.level <= self.inner:
                self._accumulate(accumulator, lanes)
            else:
                combine = None if accumulator.is_complete else sink.reduction.combine
                self._store(Store(sink.operand, sink.term, combine), starts[sink.operand], lanes)

    # Terms.

    def _evaluate(self, depth: int, starts: Sequence[Start], lanes: int) -> None:
        for term in self.kernel.terms:
            if self.depths[term] != depth:
                continue
            if isinstance(term, Load):
                self.values[term] = self._load(term, starts[term.operand], lanes)
            else:
                dtypes, inputs = [each.dtype for each in term.inputs], [self.values[each] for each in term.inputs]
                self.values[term] = arithmetic.apply(self.f, term.primitive, dtypes, inputs)

    def _in_lanes(self, term: Term, lanes: int) -> Value:
        return self.f.coerce(self.values[term], vectors.of_lanes(type_of(term.dtype), lanes))

    def _places(self, access: Load | Store, start: Pointer, lanes: int) -> list[tuple[Pointer, int]]:
        """Where the lanes of an access lie: all from one pointer on, or each at its own if the indices differ."""
        f, indices = self.f, [self.values[term] for term in access.indices]
        strides = self.operands[access.operand].index_strides
        places = []
        for lane in range(max(map(vectors.lanes_of, indices), default=1)):
            place = start.shifted(f, self._lane_stride(access.operand, lanes) * lane)
            for index, stride in zip(indices, strides):
                place = place.shifted(f, count_of(vectors.pick(f, index, [lane if index.type.lanes else 0])) * stride)
            places.append(place)
        return [(place, lanes // len(places)) for place in places]

    def _load(self, term: Load, start: Start, lanes: int) -> Value:
        f, stride = self.f, self._lane_stride(term.operand, lanes)
        if isinstance(start, Value):
            return start if lanes == 1 else start + f.const_vector(I64, range(lanes)) * value_of(f, stride)
        places = self._places(term, start, lanes)
        return vectors.join(f, [vectors.load(f, place, [count], [stride]) for place, count in places])

    def _store(self, store: Store, start: Start, lanes: int) -> None:
        assert isinstance(start, Pointer)
        f, stride, value = self.f, self._lane_stride(store.operand, lanes), self._in_lanes(store.term, lanes)
        places = self._places(store, start, lanes)
        if stride == 0 and len(places) < lanes:  # Every lane goes to one place, and each must see the one before.
            places = [(places[0][0], 1)] * lanes
        for position, (place, count) in enumerate(places):
            part = vectors.pick(f, value, range(position * count, (position + 1) * count))
            if store.combine is not None:
                part = self._combine(store.combine, start.dtype, vectors.load(f, place, [count], [stride]), part)
            vectors.store(f, part, place, [count], [stride])

    def _combine(self, combine: Ufunc, dtype: DType, left: Value, right: Value) -> Value:
        return arithmetic.apply(self.f, combine, (dtype, dtype), (left, right))

    # Reductions.

    @contextmanager
    def _accumulating(self, level: int, starts: Sequence[Start]) -> Iterator[None]:
        starting = [accumulator for accumulator in self.accumulators.values() if accumulator.level == level]
        for each in starting:
            neutral = arithmetic.neutral(each.sink.reduction, each.dtype)
            for lanes in self.widths:
                each.partials[lanes] = self.f.variable(vectors.of_lanes(type_of(each.dtype), lanes), neutral)
        yield
        for each in starting:
            self._flush(each, starts[each.sink.operand])

    def _accumulate(self, accumulator: _Accumulator, lanes: int) -> None:
        sink, running = accumulator.sink, accumulator.partials[lanes]
        match sink.term, sink.reduction:
            case Apply(dtype, primitive, factors), Sum() if (
                primitive == multiply and dtype == accumulator.dtype == FLOAT
            ):
                running.value = self.f.math("fmuladd", *map(self.values.__getitem__, factors), running.value)
            case _:
                term = arithmetic.convert(self.f, self._in_lanes(sink.term, lanes), sink.term.dtype, accumulator.dtype)
                running.value = self._combine(sink.reduction.combine, accumulator.dtype, running.value, term)

    def _flush(self, accumulator: _Accumulator, target: Start) -> None:
        assert isinstance(target, Pointer)
        f, sink = self.f, accumulator.sink
        combine = partial(self._combine, sink.reduction.combine, accumulator.dtype)
        fold = partial(vectors.fold, f, combine=combine, neutral=arithmetic.neutral(sink.reduction, accumulator.dtype))
        total = self._identity(sink) if accumulator.is_complete else target.load(f)
        partials = [running.value for running in accumulator.partials.values()]
        parts = [part for part in partials if part.type.lanes is None]
        if wide := [part for part in partials if part.type.lanes is not None]:
            lanes = min(order.register_lanes(self.kernel), 1 << (vectors.lanes_of(wide[0]) - 1).bit_length())
            parts.append(fold(vectors.pairwise([fold(part, lanes) for part in wide], combine), 1))
        total = vectors.pairwise([arithmetic.convert(f, total, target.dtype, accumulator.dtype), *parts], combine)
        target.store(f, arithmetic.convert(f, total, accumulator.dtype, target.dtype))
