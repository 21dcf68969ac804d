"""NaN speculation: replace zero-absorbing products by plain ones, and test the result once.

    before:  y = scale(a, b) + scale(c, d)
    after:   y = a * b + c * d;  if isnan(y): y = scale(a, b) + scale(c, d)

A plain product differs only by being NaN. Where NaN would reach every result that depends on it, one test of the
results stands for all the tests of the factors, and the rare iteration that fails it is computed again with `scale`.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from plaingrad.backends.cpu.fusion.kernel import Apply, Kernel, Term
from plaingrad.primitives import cost_model
from plaingrad.primitives.elementwise import add, divide, multiply, negative, scale, subtract, where

_KEEP_NAN = (add, subtract, multiply, scale, negative, divide, where)


class NanSpeculation(NamedTuple):
    products: frozenset[Term] = frozenset()
    doubtful: tuple[Term, ...] = ()  # Those and all that depend on them, in the kernel's order.


def speculate_products(kernel: Kernel, terms: Sequence[Term], registers: int) -> NanSpeculation:
    """`terms` are those that each iteration computes, for so many registers of points."""
    exact = {index for store in kernel.stores for index in store.indices}
    for term in reversed(terms):
        if term in exact or not (isinstance(term, Apply) and term.primitive in _KEEP_NAN and term.dtype.kind == "f"):
            exact.update((term, *term.inputs))
    products = frozenset(t for t in terms if t not in exact and isinstance(t, Apply) and t.primitive == scale)
    doubtful: dict[Term, None] = {}
    for term in terms:
        if term in products or not doubtful.keys().isdisjoint(term.inputs):
            doubtful[term] = None
    tested = sum(term in doubtful for term in kernel.results)
    saved = (cost_model.ZERO_TEST * len(products) - tested) * registers
    return NanSpeculation(products, tuple(doubtful)) if saved > cost_model.NAN_TEST else NanSpeculation()
