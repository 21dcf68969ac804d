"""What the parts of a matrix product share: its description, its strided blocks, and the sizes that suit the CPU."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Self

from plaingrad.backends.cpu.llvm import host
from plaingrad.backends.cpu.llvm.builder import FunctionBuilder, Prototype
from plaingrad.backends.cpu.llvm.types import I1, I32, I64, PTR, VOID, Type
from plaingrad.backends.cpu.llvm.values import Struct, StructRef, Value, ValueLike

PRODUCT = Struct(
    **dict.fromkeys(["arena", "a", "b", "c", "thin_method", "shallow_method"], PTR),
    **dict.fromkeys([f"{matrix}_{stride}" for matrix in "abc" for stride in ("row", "column", "batch")], I64),
    **dict.fromkeys(["m", "n", "k", "batch", "accumulate", "scales", "is_strip"], I64),
    # The caller leaves the rest to the plan: the method, and the extents of one thread's chunk.
    **dict.fromkeys(["is_thin", "is_symmetric", "chunk_items", "chunk_rows", "chunk_columns", "chunks", "taken"], I64),
    may_hold_nan=I64,
)

# A method computes part of one item's C. Its parameters: product, worker, a, b, c, rows, columns, accumulate, and a
# diagonal. It may leave out the element in row i and column j of its part where i < j + diagonal.
METHOD = (PTR, I64, PTR, PTR, PTR, I64, I64, I1, I64)


@dataclass(frozen=True)
class Tiling:
    """A tile of C is `rows` by `vectors` registers, which leaves enough of them for a row of B and an element of A."""

    element: Type
    lanes: int
    rows: int
    vectors: int

    @classmethod
    def for_host(cls, element: Type) -> Self:
        cpu = host.cpu()
        rows = 8 if cpu.vector_bytes == 64 else 6
        vectors = 4 if (cpu.vector_registers, cpu.vector_bytes) == (32, 16) else 2
        return cls(element, cpu.vector_bytes // element.itemsize, rows, vectors)

    @property
    def vector(self) -> Type:
        return self.element.vector(self.lanes)

    @property
    def columns(self) -> int:
        return self.vectors * self.lanes

    def elements(self, size: int) -> int:
        """How many elements fill `size` bytes."""
        return size // self.element.itemsize


@dataclass(frozen=True)
class Block:
    """A matrix, or the part of one that starts at `data`."""

    element: Type
    data: Value
    row: Value | int
    column: Value | int

    @classmethod
    def of(cls, element: Type, product: StructRef, name: str, data: Value) -> Self:
        return cls(element, data, product[f"{name}_row"].value, product[f"{name}_column"].value)

    @classmethod
    def of_item(cls, element: Type, product: StructRef, name: str, item: Value) -> Self:
        start = item.function.gep(element, product[name].value, item * product[f"{name}_batch"].value)
        return cls.of(element, product, name, start)

    def at(self, i: Value | int, j: Value | int) -> Value:
        address = self.data
        for index, stride in ((i, self.row), (j, self.column)):
            if isinstance(index, Value) or index != 0:
                address = address.function.gep(self.element, address, index * stride)
        return address

    def starting(self, i: Value | int, j: Value | int) -> Block:
        return Block(self.element, self.at(i, j), self.row, self.column)

    def __iter__(self) -> Iterator[ValueLike]:
        """The block as three arguments of a call."""
        return iter((self.data, self.row, self.column))


BLOCK = (PTR, I64, I64)


def ceil_div(dividend: Value, divisor: Value | int) -> Value:
    return dividend.function.binary("udiv", dividend + (divisor - 1), divisor)


def even_step(extent: Value, parts: Value, multiple: int) -> Value:
    """The least step, a multiple of `multiple`, that covers a positive `extent` in at most `parts` steps."""
    return ceil_div(extent, parts * multiple) * multiple


def prefetch(f: FunctionBuilder, tiling: Tiling, start: Value, count: int) -> None:
    """Ask for the lines of `count` elements, but for one that they share with those before them."""
    read, keep, data = (f.const(I32, flag) for flag in (0, 3, 1))
    for last in range(count - 1, -1, -tiling.elements(host.CACHE_LINE)):
        f.intrinsic("prefetch.p0", VOID, f.gep(tiling.element, start, last), read, keep, data)


def store_tile(
    f: FunctionBuilder, tiling: Tiling, c: Block, source: Block, rows: ValueLike, columns: ValueLike, add: Value
) -> None:
    """Store in `c`, or add to it, a block of results whose rows are contiguous."""
    signature = Prototype("deliver", VOID, (*BLOCK, PTR, I64, I64, I64, I1))
    f.call(f.module.define(signature, partial(_deliver, tiling)), *c, source.data, source.row, rows, columns, add)


def _deliver(tiling: Tiling, f: FunctionBuilder, *parameters: Value) -> None:
    data, c_row, c_column, results, results_row, rows, columns, add = parameters
    c, source = Block(tiling.element, data, c_row, c_column), Block(tiling.element, results, results_row, 1)
    in_vectors = f.select(c_column.eq(1), columns & -tiling.lanes, 0)
    with f.range(0, rows) as i:
        for type, start, stop in ((tiling.vector, 0, in_vectors), (tiling.element, in_vectors, columns)):
            with f.range(start, stop, type.lanes or 1) as j:
                result, target = f.load(type, source.at(i, j)), c.at(i, j)
                f.store(f.select(add, f.load(type, target) + result, result), target)
