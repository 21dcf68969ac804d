"""Induction variable substitution: a carried value that follows from the number of iterations is computed from that.

    before:  for i in range(n): { for j in range(i): { s += x[at];  at += 1 } }
    after:   for i in range(n): { for j in range(i): { s += x[at + i * (i - 1) // 2 + j] } }

Iterations then do not depend on each other through it, it needs no tape, and range analysis sees an affine index.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from plaingrad.ir import INDEX, OBJECT, Atom, Const, Node, Region, Var
from plaingrad.passes.affine import Affine
from plaingrad.passes.intervals import Ranges
from plaingrad.passes.rewriting import Rewriter
from plaingrad.primitives.control import COUNTER, For, carried
from plaingrad.primitives.elementwise import add, bitwise_or, less, multiply, where
from plaingrad.primitives.safepoints import head_of
from plaingrad.primitives.ufuncs import right_shift

# Emits the value after a number of iterations, from the initial value and that number.
ClosedForm = Callable[[Rewriter, Atom, Atom], Atom]


def closed_forms(loop: Node) -> dict[int, ClosedForm]:
    """By position among the carried values."""
    if not isinstance(loop.primitive, For):
        return {}
    (body,) = loop.regions
    sums = {slot: partial(_sum_of_steps, step, body.params[0]) for slot, step in affine_steps(body).items()}
    return {**sums, **{slot: partial(_once_set, value) for slot, value in _settled_values(loop).items()}}


def affine_steps(body: Region) -> dict[int, Affine]:
    """What an iteration of a `for` adds to each integer, where that is affine in the counter and in outer values."""
    counter, *params = body.params
    ranges, steps = Ranges(), {}
    for slot, (param, following) in enumerate(zip(params, body.results)):
        if param.type == COUNTER and following is not param:
            step = ranges.wrapping_form(following) - Affine.of(param)
            if param not in step.terms and body.defined.isdisjoint(step.terms.keys() - {counter}):
                steps[slot] = step
    return steps


def _sum_of_steps(step: Affine, counter: Var, r: Rewriter, initial: Atom, count: Atom) -> Atom:
    """It wraps around as the additions would."""
    total = r.apply(add, initial, r.apply(multiply, count, Const(step.constant, INDEX)))
    for atom, factor in step.terms.items():
        terms = _triangular(r, count) if atom is counter else r.apply(multiply, count, r[atom])
        total = r.apply(add, total, r.apply(multiply, terms, Const(factor, INDEX)))
    return total


def _triangular(r: Rewriter, n: Atom) -> Atom:
    """n (n - 1) / 2. The even factor is halved first, since the product may wrap around."""
    odd = r.apply(bitwise_or, r.apply(add, n, Const(-1, INDEX)), Const(1, INDEX))
    return r.apply(multiply, r.apply(right_shift, n, Const(1, INDEX)), odd)


def _settled_values(loop: Node) -> dict[int, Atom]:
    """The numbers in the head's frame state that every iteration sets alike.

    Such is the tag of a sum that starts as a Python float.
    """
    (body,), head = loop.regions, head_of(loop.regions[0])
    seen = head.state.operands if head and head.state else ()
    return {
        slot: following
        for slot, (_, param, following, _) in enumerate(carried(loop))
        if param in seen and not param.type.shape and param.type.dtype != OBJECT and following not in body.defined
    }


def _once_set(value: Atom, r: Rewriter, initial: Atom, count: Atom) -> Atom:
    return r.apply(where, r.apply(less, Const(0, INDEX), count), r[value], initial)
