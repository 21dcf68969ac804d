"""The method for an outer product, or a sum of a few: the time goes on writing C, so it writes row after row."""

from __future__ import annotations

from functools import partial

from plaingrad.backends.cpu.llvm.builder import FunctionBuilder, Module, Prototype
from plaingrad.backends.cpu.llvm.types import VOID, Type
from plaingrad.backends.cpu.llvm.values import StructRef, Value
from plaingrad.backends.cpu.runtime.gemm.layout import METHOD, PRODUCT, Block, Tiling

MAX_DEPTH = 3


def entry(element: Type) -> Prototype:
    return Prototype(f"plaingrad_gemm_shallow_{element.suffix}", VOID, METHOD)


def write(module: Module, element: Type) -> None:
    module.export(entry(element), partial(_shallow, Tiling.for_host(element)))


def suits(product: StructRef) -> Value:
    return (product.k <= MAX_DEPTH) & product.b_column.eq(1) & product.c_column.eq(1)


def _shallow(tiling: Tiling, f: FunctionBuilder, address: Value, _worker: Value, *parameters: Value) -> None:
    a_data, b_data, c_data, rows, columns, add, _ = parameters
    product, element = PRODUCT.at(address), tiling.element
    a = Block.of(element, product, "a", a_data)
    b, c = Block(element, b_data, product.b_row, 1), Block(element, c_data, product.c_row, 1)
    in_vectors = columns & -tiling.lanes
    for depth in range(1, MAX_DEPTH + 1):
        with f.if_(product.k.eq(depth)), f.range(0, rows) as i:
            weights = [f.load(element, a.at(i, p)) for p in range(depth)]
            for type, start, stop in ((tiling.vector, 0, in_vectors), (element, in_vectors, columns)):
                with f.range(start, stop, type.lanes or 1) as j:
                    total = f.variable(type, 0)
                    for p, weight in enumerate(weights):
                        total.value = f.math("fmuladd", weight, f.load(type, b.at(p, j)), total.value)
                    with f.if_(add):
                        total.value += f.load(type, c.at(i, j))
                    f.store(total.value, c.at(i, j))
