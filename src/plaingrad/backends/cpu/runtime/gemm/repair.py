"""The slow path of a zero-absorbing product: compute each NaN in C again, now with zero times anything as zero."""

from __future__ import annotations

from functools import partial

from plaingrad.backends.cpu.llvm.builder import FunctionBuilder, Module, Prototype
from plaingrad.backends.cpu.llvm.types import PTR, VOID, Type
from plaingrad.backends.cpu.llvm.values import Value
from plaingrad.backends.cpu.runtime.gemm.layout import PRODUCT, Block


def define(module: Module, element: Type) -> Prototype:
    return module.define(Prototype("repair", VOID, (PTR,)), partial(_repair, element))


def _repair(element: Type, f: FunctionBuilder, address: Value) -> None:
    product = PRODUCT.at(address)
    with f.range(0, product.batch) as item:
        a, b, c = (Block.of_item(element, product, name, item) for name in "abc")
        with f.range(0, product.m) as i, f.range(0, product.n) as j:
            found = f.load(element, c.at(i, j))
            with f.if_(found.ne(found), likely=False):
                total = f.variable(element, 0)
                with f.range(0, product.k) as term:
                    x, y = f.load(element, a.at(i, term)), f.load(element, b.at(term, j))
                    total.value += f.select(x.eq(0) | y.eq(0), 0, x * y)
                f.store(total.value, c.at(i, j))
