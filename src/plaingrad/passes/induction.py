"""Finds what holds of a loop's integer parameters on every trip."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

from plaingrad.ir import INDEX, ArrayType, Atom, Const, Region, Var
from plaingrad.passes.affine import Affine
from plaingrad.passes.copying import definition
from plaingrad.passes.facts import ORDERS, Facts, margin
from plaingrad.passes.ranges import ANY, MOST_STEPS, Span
from plaingrad.primitives import elementwise
from plaingrad.primitives.checks import ExactAdd, ExactSubtract

_INTEGER = ArrayType((), INDEX)


def assume_counter(facts: Facts, counter: Var, count: Atom) -> None:
    facts.declare(counter, Span(0, max(min(facts.span_of(count).high, MOST_STEPS) - 1, 0)))
    facts.assume(facts.form(count) - Affine.of(counter) - 1)


def assume_direction(facts: Facts, param: Var, initial: Atom, step: int) -> None:
    """The new parameter `param` moves by `step` on each trip, and so does not come back past its initial value."""
    start = facts.span_of(initial)
    reach = Span(start.low + min(step, 0) * MOST_STEPS, start.high + max(step, 0) * MOST_STEPS)
    if reach.fits:
        facts.declare(param, reach)
        facts.assume((Affine.of(param) - facts.form(initial)) * (1 if step > 0 else -1))


def step_of(param: Var, following: Atom) -> int | None:
    """The constant that each trip adds to an integer parameter."""
    if param.type == _INTEGER:
        match definition(following):
            case (elementwise.add | ExactAdd(), x, Const() as step) if x is param:
                return int(step.value)
            case (elementwise.subtract | ExactSubtract(), x, Const() as step) if x is param and step.value != ANY.low:
                return -int(step.value)
    return None


def _conjuncts(condition: Atom) -> Iterator[Atom]:
    match definition(condition):
        case (elementwise.bitwise_and, x, y):
            yield from _conjuncts(x)
            yield from _conjuncts(y)
        case _:
            yield condition


def assume_condition_of_while(
    facts: Facts, old: Region, copy_of: Callable[[Atom], Atom], go: Atom, initial: Sequence[Atom]
) -> None:
    """A comparison that must hold for each further trip, and for the first, holds of the parameters.

    `old` is the body being copied, whose parameters `copy_of` already maps. `go` and `initial` are new atoms.
    """
    carried = {result: n for n, result in enumerate(old.results[1:]) if result in old.defined}
    for conjunct in _conjuncts(old.results[0]):
        match definition(conjunct):
            case (order, *operands) if order in ORDERS and all(
                x.type == _INTEGER and (x in carried or x not in old.defined) for x in operands
            ):
                first = [initial[carried[x]] if x in carried else copy_of(x) for x in operands]
                with facts.scope():
                    facts.assume_condition(go, True)
                    holds_at_first = facts.holds(margin(order, *map(facts.form, first)))
                if holds_at_first:
                    later = [copy_of(old.params[carried[x]] if x in carried else x) for x in operands]
                    facts.assume(margin(order, *map(facts.form, later)))
