"""Strength reduction: a gather at evenly spaced indices, as of a diagonal or a sliding window, becomes a strided load.

before:  index = 3 * iota(n) + 1;  y = gather(x, index)
after:   y = x[1::3][:n]
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from plaingrad.backends.cpu.arrays import Pointer
from plaingrad.backends.cpu.fusion.kernel import Kernel, Load, Loops, Stream, Term, live_terms
from plaingrad.backends.cpu.llvm.builder import FunctionBuilder
from plaingrad.backends.cpu.llvm.values import Value
from plaingrad.backends.cpu.symbolic_sizes import Count, count_of, plus, value_of
from plaingrad.ir import INDEX, Const
from plaingrad.primitives.elementwise import add, multiply, subtract


def steps_of(constant: Const) -> tuple[int, ...] | None:
    """The step along each axis, if the constant is an array of evenly spaced indices."""
    if constant.type.dtype != INDEX or constant.value.size < 2:
        return None
    steps = [np.unique(np.diff(constant.value, axis=axis)) for axis in range(constant.value.ndim)]
    return tuple(int(step.sum()) for step in steps) if all(len(step) <= 1 for step in steps) else None


def with_strides_for_gathers(f: FunctionBuilder, loops: Loops) -> Loops:
    if not any(isinstance(term, Load) and term.inputs for term in loops.kernel.terms):
        return loops
    operands = list(loops.operands)
    forms: dict[Term, Stream] = {}  # The integers that are a start plus a stride for each loop.
    new: dict[Term, Term] = {}
    for term in loops.kernel.terms:
        inputs = tuple(new[each] for each in term.inputs)
        if isinstance(term, Load):
            stream = operands[term.operand]
            for position in reversed([n for n, index in enumerate(term.inputs) if index in forms]):
                stream = _with_index(f, stream, position, forms[term.inputs[position]])
                inputs = inputs[:position] + inputs[position + 1 :]
            # A load that no longer varies along a loop would leave it, and that loop may have no iterations.
            if all(stream.strides[axis] != 0 for axis in loops.axes_of[term] if not inputs):
                operands[term.operand] = stream
            else:
                inputs = tuple(new[each] for each in term.inputs)
        new[term] = replace(term, inputs=inputs)
        if form := _form(f, term, loops, forms):
            forms[term] = form
    return replace(loops, kernel=_with_terms(loops.kernel, new), operands=tuple(operands))


def _form(f: FunctionBuilder, term: Term, loops: Loops, forms: dict[Term, Stream]) -> Stream | None:
    if term.dtype != INDEX or not all(each in forms for each in term.inputs):
        return None
    if isinstance(term, Load):
        return loops.operands[term.operand] if isinstance(loops.operands[term.operand].start, Value) else None
    parts = [forms[each] for each in term.inputs]
    if term.primitive in (add, subtract):
        return _added(f, parts[0], parts[1], 1 if term.primitive == add else -1)
    if term.primitive == multiply:
        for scaled, factor in parts, parts[::-1]:
            if isinstance(factor.start, Value) and not any(stride != 0 for stride in factor.strides):
                return _added(f, Stream(value_of(f, 0), (0,) * len(factor.strides)), scaled, count_of(factor.start))
    return None


def _with_index(f: FunctionBuilder, stream: Stream, position: int, index: Stream) -> Stream:
    others = stream.index_strides[:position] + stream.index_strides[position + 1 :]
    return replace(_added(f, stream, index, stream.index_strides[position]), index_strides=others)


def _added(f: FunctionBuilder, stream: Stream, number: Stream, factor: Count) -> Stream:
    assert isinstance(number.start, Value)
    start, offset = stream.start, count_of(number.start) * factor
    moved = start.shifted(f, offset) if isinstance(start, Pointer) else value_of(f, plus(f, count_of(start), offset))
    return Stream(moved, tuple(plus(f, own, other * factor) for own, other in zip(stream.strides, number.strides)))


def _with_terms(kernel: Kernel, new: dict[Term, Term]) -> Kernel:
    """The kernel with each term replaced, and without those that nothing needs then."""
    stores = {
        s: replace(s, term=new[s.term], indices=tuple(new[index] for index in s.indices), old=s.old and new[s.old])
        for s in kernel.stores
    }
    reductions = tuple(replace(sink, term=new[sink.term]) for sink in kernel.reductions)
    roots = [sink.term for sink in reductions]
    roots += [term for store in stores.values() for term in (store.term, *store.indices)]
    bundles = tuple(tuple(stores[store] for store in bundle) for bundle in kernel.bundles)
    return Kernel(live_terms(list(new.values()), roots), tuple(stores.values()), reductions, bundles)
