"""Privatisation of a stack that lives within one iteration: a row for each depth, with an element for each lane."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence

from plaingrad.backends.cpu import arithmetic, vectors
from plaingrad.backends.cpu.arithmetic import DType, type_of
from plaingrad.backends.cpu.arrays import MemRef, Pointer, stored_type
from plaingrad.backends.cpu.bridge import Context
from plaingrad.backends.cpu.llvm.builder import FunctionBuilder
from plaingrad.backends.cpu.llvm.types import I64, PTR
from plaingrad.backends.cpu.llvm.values import Value
from plaingrad.backends.cpu.runtime import arena
from plaingrad.backends.cpu.symbolic_sizes import count_of
from plaingrad.backends.cpu.vectorize.vector_memory import LaneAddress, VectorAccess
from plaingrad.ir import Node


def greatest(f: FunctionBuilder, natural: Value, mask: Value | None) -> Value:
    """Among the lanes that run. A scalar stands for all lanes."""
    if natural.type.lanes is None:
        return natural
    return vectors.fold(f, natural if mask is None else f.select(mask, natural, 0), 1, f.max, 0)


class LaneStack:
    """All groups of a loop use it in turn. A depth is a vector, or a scalar if it is the same in all lanes."""

    def __init__(self, context: Context, dtype: DType, lanes: int, limited_push: Node | None) -> None:
        self.context, self.f, self.dtype, self.lanes = context, context.f, dtype, lanes
        self._limited_push = limited_push
        self._block, self._rows = self.f.variable(PTR, 0), self.f.variable(I64, 0)

    def free(self) -> None:
        arena.free(self.f, self._block.value)

    def write(self, depth: Value, elements: Sequence[Value], mask: Value | None) -> None:
        f, deepest, row = self.f, greatest(self.f, depth, mask), self.lanes * stored_type(self.dtype).itemsize
        with f.if_((needed := deepest + len(elements)) > self._rows.value, likely=False):
            block, size = self._block.value, needed * row
            attempt = functools.partial(arena.grow, f, self.context.arena, block, self._rows.value * row, size)
            self._block.value, room = self.context.grow(block, size, attempt, self._limited_push, self.lanes)
            self._rows.value = room // row
        self._at(depth, deepest, len(elements), mask, lambda access: access.store(elements))

    def read(self, depth: Value, count: int, mask: Value | None) -> list[Value]:
        elements = [self.f.variable(type_of(self.dtype).vector(self.lanes)) for _ in range(count)]

        def load(access: VectorAccess) -> None:
            for variable, element in zip(elements, access.load()):
                variable.value = element

        self._at(depth, greatest(self.f, depth, mask), count, mask, load)
        return [variable.value for variable in elements]

    def _at(
        self, depth: Value, deepest: Value, count: int, mask: Value | None, use: Callable[[VectorAccess], None]
    ) -> None:
        """The lanes that run are mostly at one depth, and then need no gather or scatter."""
        f, lanes = self.f, self.lanes
        bottom = MemRef(Pointer(self._block.value, self.dtype), (count,), (lanes,))
        row = VectorAccess(f, LaneAddress(bottom, 1).moved(f, count_of(deepest) * lanes), lanes, mask)
        if depth.type.lanes is None:
            use(row)
            return
        differs = depth.ne(deepest) if mask is None else depth.ne(deepest) & mask
        with f.if_else(arithmetic.any_lane(f, differs)) as (ragged, level):
            with ragged:
                use(VectorAccess(f, LaneAddress(bottom, 1, depth * lanes), lanes, mask))
            with level:
                use(row)
