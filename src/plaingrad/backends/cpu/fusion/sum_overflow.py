"""Recovery from the overflow of a reordered sum: one that is not finite is taken again, with its terms scaled down.

A lane takes every eighth term, so on h, -h, h, -h, ... it overflows although NumPy's sum does not.

    before:  total = sum(x)
    after:   total = sum(x);  if not isfinite(total): total = sum(x * 2**-40) * 2**40
"""

from __future__ import annotations

import math
from dataclasses import replace

from plaingrad.backends.cpu import arithmetic, vectors
from plaingrad.backends.cpu.arrays import Pointer
from plaingrad.backends.cpu.fusion.kernel import Apply, Kernel, Load, Loops, Reduce, Stream, Term, live_terms
from plaingrad.backends.cpu.fusion.tile_body import Points, advance
from plaingrad.backends.cpu.llvm.values import Value
from plaingrad.backends.cpu.maths.simd import rarely
from plaingrad.backends.cpu.symbolic_sizes import count_of
from plaingrad.primitives.elementwise import add, divide, multiply, scale
from plaingrad.primitives.reductions import HEADROOM

_NEVER_NEGATIVE = frozenset(["absolute", "cosh", "exp", "exp2", "hypot", "sqrt"])
_NEVER_HUGE = frozenset(["arctan", "cos", "log", "log1p", "log2", "log10", "sign", "sin", "tanh"])


def with_recovery(loops: Loops) -> Loops:
    """Mark the sums that may need it, and whose operands the nest does not overwrite."""
    kernel, starts = loops.kernel, [stream.start for stream in loops.operands]
    families = [start.family if isinstance(start, Pointer) else None for start in starts]
    written = {families[store.operand] for store in kernel.stores} - {None}

    def may_overflow(sink: Reduce) -> bool:
        if sink.is_dot or not arithmetic.rounds(sink.reduction, sink.term.dtype) or _is_harmless(sink.term):
            return False
        # A derivative has no order of NumPy's to keep to.
        terms = live_terms(kernel.terms, [sink.term])
        return not any(families[t.operand] in written if isinstance(t, Load) else t.primitive == scale for t in terms)

    sinks = tuple(replace(sink, may_overflow=may_overflow(sink)) for sink in kernel.reductions)
    return replace(loops, kernel=replace(kernel, reductions=sinks))


def _is_harmless(term: Term) -> bool:
    return _is_never_negative(term) or (isinstance(term, Apply) and term.primitive.name in _NEVER_HUGE)


def _is_never_negative(term: Term, depth: int = 4) -> bool:
    if isinstance(term, Load) or not depth:
        return False
    if term.primitive.name in _NEVER_NEGATIVE or (term.primitive == multiply and term.inputs[0] is term.inputs[1]):
        return True
    return term.primitive in (add, multiply, divide) and all(_is_never_negative(x, depth - 1) for x in term.inputs)


def recovered(points: Points, sink: Reduce, level: int, sums: Value) -> Value:
    """`sums` has a lane for each row that the sink keeps, over the loops from `level` inwards."""
    from plaingrad.backends.cpu.fusion import nest_functions  # It emits the nests that call this.

    f, plan, rows = points.f, points.plan, vectors.lanes_of(sums)
    extents = [1 if axis in plan.looped[:level] else n for axis, n in enumerate(plan.loops.extents)]
    if plan.row_axis is not None and plan.row_axis not in plan.looped[level:]:
        extents[plan.row_axis] = points.tile.rows // rows

    def from_scaled_terms() -> Value:
        results, nowhere = Pointer(f.alloca(sums.type.element, rows), sink.term.dtype), (0,) * len(extents)
        with f.range(0, rows, is_final=True) as row:
            operands = [
                replace(x, start=advance(f, start, count_of(row) * x.strides[plan.row_axis or 0]))
                for x, start in zip(plan.loops.operands, points.starts)
            ]
            operands[sink.operand] = Stream(results.shifted(f, count_of(row)), nowhere)
            operands.append(Stream(f.const(sums.type.element, 1 / HEADROOM), nowhere))
            kernel = _scaled(plan.loops.kernel, sink, len(operands) - 1)
            nest_functions.call(f, Loops(kernel, tuple(extents), tuple(operands), 0))
        return results.load(f, sums.type.lanes) * HEADROOM

    return rarely(~(f.math("fabs", sums) < math.inf), from_scaled_terms, sums)


def _scaled(kernel: Kernel, sink: Reduce, operand: int) -> Kernel:
    factor = Load(sink.term.dtype, operand)
    term = Apply(sink.term.dtype, multiply, (sink.term, factor))
    terms = (*live_terms(kernel.terms, [sink.term]), factor, term)
    return Kernel(terms, (), (Reduce(sink.operand, term, sink.reduction),))
