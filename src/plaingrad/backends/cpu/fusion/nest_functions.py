"""Outlining: emit a nest as a function of its own, which all the nests of a module that do the same work share.

Layers of a network, copies and the checked version of a loop repeat nests, and LLVM's time grows faster than the
size of a function.
"""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Iterable
from dataclasses import replace

from plaingrad.backends.cpu.arrays import Pointer
from plaingrad.backends.cpu.fusion import serial
from plaingrad.backends.cpu.fusion.kernel import Kernel, Load, Loops, Stream
from plaingrad.backends.cpu.llvm import host
from plaingrad.backends.cpu.llvm.builder import FunctionBuilder, Prototype
from plaingrad.backends.cpu.llvm.types import VOID
from plaingrad.backends.cpu.llvm.values import Value
from plaingrad.backends.cpu.symbolic_sizes import Count, substituted

# Unless the stack is aligned, LLVM spills registers across cache lines and pages, which can double a kernel's time.
_ATTRIBUTES = f"nounwind noinline willreturn memory(argmem: readwrite) alignstack({host.CACHE_LINE})"
_LONG, _VERY_LONG = 500, 10_000  # Instructions.
_MOST_SPECIALISED = 96  # Definitions in a module. Past so many, nests that differ only in floats share one.


def is_crowded(f: FunctionBuilder, depth: int) -> bool:
    """Whether even a short nest, inside `depth` loops, had better stay out of the function."""
    return f.length > (_VERY_LONG if depth else _LONG)


def call(f: FunctionBuilder, loops: Loops) -> None:
    arguments: dict[str, Value] = {}
    shares = len(f.module) > _MOST_SPECIALISED

    def numbered(value: Value) -> Value:
        arguments.setdefault(value.name, value)
        return Value(f, value.type, f"%{list(arguments).index(value.name)}")

    pattern = _with_values(f, loops, numbered, shares)
    text = repr((_spelling(loops.kernel), pattern.extents, pattern.operands, loops.runs.bit_length()))
    name = f"nest.{hashlib.sha256(text.encode()).hexdigest()[:24]}"

    def body(own: FunctionBuilder, *parameters: Value) -> None:
        inside = dict(zip(arguments, parameters))
        serial.emit(own, _with_values(own, loops, lambda value: inside[value.name], shares))

    signature = Prototype(name, VOID, tuple(value.type for value in arguments.values()), _ATTRIBUTES)
    f.call(f.module.define(signature, body), *arguments.values())


def _with_values(f: FunctionBuilder, loops: Loops, instead: Callable[[Value], Value], floats_too: bool) -> Loops:
    """The loops as `f` sees them, with all but literal values replaced. Pointers lose their families."""

    def value(outer: Value) -> Value:
        is_passed = outer.name[0] in "%@" or (floats_too and outer.type.is_float)
        return instead(outer) if is_passed else Value(f, outer.type, outer.name)

    def counts(outer: Iterable[Count]) -> tuple[Count, ...]:
        return tuple(substituted(count, value) for count in outer)

    def stream(outer: Stream) -> Stream:
        start = outer.start
        own = Pointer(value(start.address), start.dtype) if isinstance(start, Pointer) else value(start)
        return Stream(own, counts(outer.strides), counts(outer.index_strides))

    return replace(loops, extents=counts(loops.extents), operands=tuple(map(stream, loops.operands)))


def _spelling(kernel: Kernel) -> list[object]:
    """All that the code depends on, with numbers in place of terms and stores."""
    number = {each: n for n, each in enumerate([*kernel.terms, *kernel.stores])}.__getitem__
    names = [term.operand if isinstance(term, Load) else term.primitive.name for term in kernel.terms]
    return [
        [(t.dtype.char, name, *map(number, t.inputs)) for t, name in zip(kernel.terms, names)],
        [(s.operand, number(s.term), s.combine and s.combine.name, *map(number, s.indices)) for s in kernel.stores],
        [(s.operand, number(s.term), s.reduction.name, s.is_dot, s.resumes, s.may_overflow) for s in kernel.reductions],
        [s.old and number(s.old) for s in kernel.stores],
        [list(map(number, bundle)) for bundle in kernel.bundles],
    ]
