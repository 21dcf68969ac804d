"""The vector loop: iterations in groups that fill the SIMD lanes. Scalar code takes the rest, and any that fail."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterator, Mapping
from contextlib import contextmanager, nullcontext

from plaingrad.backends.cpu import arithmetic, vectors
from plaingrad.backends.cpu.arithmetic import type_of
from plaingrad.backends.cpu.llvm.builder import FunctionBuilder
from plaingrad.backends.cpu.llvm.types import I64
from plaingrad.backends.cpu.llvm.values import Value
from plaingrad.backends.cpu.polling import AtHead, strip_length
from plaingrad.backends.cpu.region_frames import RegionFrame
from plaingrad.backends.cpu.symbolic_sizes import Count, value_of
from plaingrad.backends.cpu.vectorize.lane_stacks import LaneStack
from plaingrad.backends.cpu.vectorize.profitability import VectorPlan
from plaingrad.backends.cpu.vectorize.small_arrays import Elements, elements_of
from plaingrad.backends.cpu.vectorize.vector_memory import LaneAddress
from plaingrad.backends.cpu.vectorize.widen import LaneGroup
from plaingrad.backends.remarks import RemarkKind
from plaingrad.ir import ArrayType, Node
from plaingrad.primitives import cost_model
from plaingrad.primitives.reductions import Reduction


class VectorLoop:
    """Emits the loops. A caller writes, inside `with schedule.strips():`, first `groups` and then `leftovers`."""

    def __init__(self, frame: RegionFrame, loop: Node, plan: VectorPlan, first: Count, count: Count) -> None:
        self.frame, self.f, self.plan, self.body = frame, frame.f, plan, loop.regions[0]
        self._next = self.f.variable(I64, value_of(self.f, first))
        self._stop = self.f.binary("add nuw nsw", value_of(self.f, first), value_of(self.f, count))
        self._strip_end = self._stop
        self._most_left: Value | int = plan.lanes
        stacks = {key: stack for stack, key in plan.stacks.items()}
        self._stacks = {
            key: LaneStack(frame.context, stack.type.dtype, plan.lanes, frame.aliasing.limited_push(stack))
            for key, stack in stacks.items()
        }
        manner = ", as a wave" if plan.wave else ""
        frame.remark(loop.location, RemarkKind.VECTORISED, f"{plan.lanes} iterations at a time{manner}")

    @property
    def next(self) -> Value:
        """The first iteration that is yet to be made."""
        return self._next.value

    @contextmanager
    def strips(self, at_head: AtHead = nullcontext) -> Iterator[Value]:
        """Repeat until all iterations are made, and give the most that one round makes."""
        f, lanes = self.f, self.plan.lanes
        with f.while_(lambda: self.next < self._stop):
            length = f.min(self._stop - self.next, -(-strip_length(self.body) // lanes) * lanes)
            self._strip_end = f.binary("add nuw nsw", self.next, length)
            with at_head(self.next):
                self.frame.context.poll(length * cost_model.of_region(self.body))
            yield length
        for stack in self._stacks.values():
            stack.free()

    @contextmanager
    def groups(self) -> Iterator[tuple[Value, str]]:
        """Give the first iteration of each group, and the label at which scalar code takes it over."""
        f, lanes = self.f, self.plan.lanes
        with f.loop() as loop:
            first = self.next
            loop.exit_if(first > self._strip_end - lanes)
            yield first, loop.end
            self._next.value = f.binary("add nuw nsw", first, lanes)

    def group(self, places: Mapping[Hashable, LaneAddress], failed: str) -> LaneGroup:
        return LaneGroup(self.frame, self.plan, places, self._stacks, failed)

    def abandon_if(self, condition: Value, first: Value) -> None:
        """Leave the rest of the strip to scalar code, from an iteration that the groups have made already."""
        self._next.value = self.f.select(condition, first, self.next)
        self._most_left = self.f.select(condition, self._strip_end - first, self.plan.lanes)

    @contextmanager
    def leftovers(self) -> Iterator[Value]:
        f, first = self.f, self.next
        self._next.value = end = f.binary("add nuw nsw", first, f.min(self._strip_end - first, self._most_left))
        with f.range(first, end, is_final=True) as index:
            yield index


class LaneAccumulator:
    """A reduction of small values, which each lane keeps for itself."""

    def __init__(self, f: FunctionBuilder, reduction: Reduction, of: ArrayType, lanes: int) -> None:
        self.f, self.reduction, self.type = f, reduction, of
        self._neutral = arithmetic.neutral(reduction, of.dtype)
        self._variables = [f.variable(type_of(of.dtype).vector(lanes), self._neutral) for _ in range(of.size or 1)]

    @property
    def elements(self) -> Elements:
        return elements_of([variable.value for variable in self._variables], self.type.shape)

    @elements.setter
    def elements(self, new: Elements) -> None:
        for variable, element in zip(self._variables, new.flat, strict=True):
            variable.value = element

    def combine(self, left: Value, right: Value) -> Value:
        return arithmetic.apply(self.f, self.reduction.combine, [self.type.dtype] * 2, (left, right))

    def total(self, before: Value) -> Value:
        """Over the lanes and a value from before, which is held as scalar code holds it. So is the result."""
        totals = [vectors.fold(self.f, part, 1, self.combine, self._neutral) for part in self.elements.flat]
        return self.combine(vectors.join(self.f, totals), before)

    def overflows(self, before: Value, total: Value) -> list[Value]:
        """For a sum of floats, whether it has ceased to be finite."""
        if not arithmetic.rounds(self.reduction, self.type.dtype):
            return []
        was_finite, is_finite = (self.f.math("fabs", each) < math.inf for each in (before, total))
        return [arithmetic.any_lane(self.f, was_finite & ~is_finite)]
