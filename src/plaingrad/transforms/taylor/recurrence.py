"""Solves a system of series order by order: written out at low orders, and in a loop at high ones."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from plaingrad.ir import ArrayType
from plaingrad.primitives.control import for_loop
from plaingrad.primitives.elementwise import add, total
from plaingrad.primitives.indexing import read_item, write_item
from plaingrad.primitives.shapes import or_zeros, zeros
from plaingrad.staging.staged import Int, Staged, Tangent, atom_of
from plaingrad.transforms.taylor.equations import Given, Unknown
from plaingrad.transforms.taylor.linearisation import Linearisation
from plaingrad.transforms.taylor.series import UNROLLED_ORDER, PowerSeries, Stacked, Terms, collect, stacked_type
from plaingrad.transforms.taylor.system import Expand, System

# Matrix products do not fuse, so writing their recurrences out buys nothing once a loop is the smaller graph.
UNROLLED_MATRIX_ORDER = 2


def solve(rule: Linearisation, operands: Sequence[PowerSeries], needed: int, expand: Expand) -> list[Terms | None]:
    """Emit the terms of the rule's results, of which the first `needed` are right. Raises `NotClosed`."""
    system = System(needed, expand)
    results = system.close(rule, operands)
    if not system.products:
        return rule.of_terms([x.terms for x in operands if x.terms is not None])
    order = system.given[0].terms.order
    wanted = [x for x in results if isinstance(x, Unknown)]
    factors = [x for product in system.products for x in (product.left, product.right)]
    kept = list(dict.fromkeys([*wanted, *factors]))
    if order <= (UNROLLED_ORDER if system.is_elementwise else UNROLLED_MATRIX_ORDER):
        found = _write_out(kept, order)
    else:
        for x in system.given:
            x.terms = Stacked(x.terms.stacked().along(0))
        found = _loop(kept, order)
    return [found[x] if isinstance(x, Unknown) else None for x in results]


class _Order:
    """Computes each coefficient of order k once, when it is first asked for."""

    def __init__(self, k: Int) -> None:
        self.k = k
        self._found: dict[Unknown, Tangent] = {}

    def now(self, unknown: Unknown) -> Tangent:
        if unknown not in self._found:
            self._found[unknown] = unknown.coefficient(self)  # type: ignore[arg-type]
        return self._found[unknown]


class _WrittenOrder(_Order):
    def __init__(self, lower: Sequence[_WrittenOrder]) -> None:
        super().__init__(len(lower) + 1)
        self.lower = lower

    def past(self, unknown: Unknown, j: int) -> Tangent:
        return self.lower[j - 1].now(unknown)

    def sum(self, start: int, stop: int, term: Callable[[Int], Tangent], like: ArrayType) -> Tangent:
        return total([term(j) for j in range(start, stop)])


def _write_out(kept: Sequence[Unknown], order: int) -> dict[Unknown, Terms | None]:
    steps: list[_WrittenOrder] = []
    rows = []
    for _ in range(order):
        steps.append(_WrittenOrder(tuple(steps)))
        rows.append([None if (c := steps[-1].now(x)) is None else atom_of(c) for x in kept])
    return dict(zip(kept, map(collect, zip(*rows))))


class _LoopedOrder(_Order):
    def __init__(self, k: Int, histories: dict[Unknown, Staged]) -> None:
        super().__init__(k)
        self.histories = histories

    def past(self, unknown: Unknown, j: Int) -> Tangent:
        if isinstance(unknown, Given):
            return unknown.coefficient(_LoopedOrder(j, {}))
        return read_item(self.histories[unknown], j - 1)

    def sum(self, start: Int, stop: Int, term: Callable[[Int], Tangent], like: ArrayType) -> Tangent:
        initial, count = zeros(like.shape, like.dtype), stop - start
        return for_loop(count, lambda i, partial: [add(partial, or_zeros(term(i + start), like))], [initial], [like])[0]


def _loop(kept: Sequence[Unknown], order: int) -> dict[Unknown, Terms | None]:
    carried = [x for x in kept if not isinstance(x, Given)]
    types = [stacked_type(x.value.type, order) for x in carried]

    def extend(row: Staged, *histories: Staged) -> list[Staged]:
        step = _LoopedOrder(row + 1, dict(zip(carried, histories)))
        found = [step.now(x) for x in carried]
        return [history if c is None else write_item(history, row, c) for history, c in zip(histories, found)]

    arrays = for_loop(order, extend, [zeros(t.shape, t.dtype) for t in types], types)
    return {x: Stacked(atom_of(array)) for x, array in zip(carried, arrays)}
