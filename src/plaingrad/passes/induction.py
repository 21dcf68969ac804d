"""Induction variable analysis: bounds on a loop's counter and integer parameters that hold on every iteration."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence

from plaingrad.ir import INDEX, ArrayType, Atom, Const, Node, Region, Var
from plaingrad.passes.affine import Affine
from plaingrad.passes.copying import definition
from plaingrad.passes.intervals import MOST_STEPS, Interval, origins
from plaingrad.passes.range_analysis import ORDERS, Facts, margin
from plaingrad.passes.rewriting import number
from plaingrad.primitives import elementwise
from plaingrad.primitives.checks import ExactAdd, ExactSubtract
from plaingrad.primitives.control import For, If, Loop, carried
from plaingrad.primitives.elementwise import Where

_INTEGER = ArrayType((), INDEX)


def assume_counter(facts: Facts, counter: Var, count: Atom) -> None:
    facts.declare(counter, Interval(0, max(min(facts.span_of(count).high, MOST_STEPS) - 1, 0)))
    facts.assume(facts.form(count) - 1)
    facts.assume(facts.form(count) - Affine.of(counter) - 1)


def assume_steps(facts: Facts, param: Var, initial: Atom, steps: Interval) -> None:
    """The new parameter `param` moves only by such steps. Each takes time, so it cannot get very far."""
    start = facts.span_of(initial)
    reach = Interval(start.low + steps.low * MOST_STEPS, start.high + steps.high * MOST_STEPS)
    if reach.fits:
        facts.declare(param, reach)
        if 0 in steps:
            facts.assume((Affine.of(param) - facts.form(initial)) * (1 if steps.high else -1))


def steps_between(param: Var, following: Atom) -> Interval | None:
    """If an iteration only adds constants to an integer parameter: the range of those, widened to hold zero."""
    steps, seen, pending = [0], {param}, [following]
    while pending and param.type == _INTEGER:
        if not isinstance(atom := pending.pop(), Var):
            return None
        if atom in seen:
            continue
        seen.add(atom)
        match definition(atom):
            case (elementwise.add | ExactAdd(), x, Const() as step):
                steps.append(int(step.value))
                pending.append(x)
            case (elementwise.subtract | ExactSubtract(), x, Const() as step):
                steps.append(-int(step.value))
                pending.append(x)
            case (Where(), _, *choices):
                pending += choices
            case (If(), _):
                pending += origins(atom)
            case (Loop(), *_) if atom.node:
                inner = carried(atom.node)[atom.node.results.index(atom)]
                seen.add(inner.param)
                pending += [inner.initial, inner.following]
            case _:
                return None
    return Interval(min(steps), max(steps)) if any(steps) else None


def most_iterations(loop: Node) -> int | None:
    """A constant bound: the count of a `for`, or that of a counter which a `while` tests before it goes on."""
    if isinstance(loop.primitive, For):
        return number(loop.inputs[0])  # type: ignore[no-any-return]
    known = dict(_implied(loop.regions[0].results[0], True))
    tests = [definition(test) for test, value in known.items() if value is True]
    limits = {_chosen(x[1], known): number(x[2]) for x in tests if x[:1] == (elementwise.less,)}
    for each in carried(loop):
        start, limit = number(each.initial), limits.get(following := _chosen(each.following, known))
        match definition(following):
            case (elementwise.add | ExactAdd(), x, step) if (
                x is each.param and x.type == _INTEGER and number(step) == 1
            ):
                if start is not None and limit is not None:
                    return int(max(limit - start, 1))
    return None


def _choice(atom: Atom) -> Sequence[Atom]:
    """The condition of a scalar `where` or `if`, and the atom's value if that is true and if it is false."""
    match definition(atom):
        case (Where(), *operands) if not atom.type.shape:
            return operands
        case (If(), condition) if isinstance(atom, Var):
            return condition, *origins(atom)
    return ()


def _implied(atom: Atom, value: int) -> Iterator[tuple[Atom, int]]:
    """The values that scalar bools and ints must have, for this one to have that value."""
    yield atom, value
    match definition(atom):
        case (elementwise.bitwise_and, x, y) if value is True:
            yield from (*_implied(x, True), *_implied(y, True))
        case (elementwise.invert, x) if isinstance(value, bool):
            yield from _implied(x, not value)
        case (elementwise.equal, x, Const() as y) if value is True and x.type == _INTEGER:
            yield from _implied(x, number(y))
    if choice := _choice(atom):
        sides = [(truth, x) for truth, x in zip((True, False), choice[1:]) if number(x) in (None, value)]
        for truth, x in sides if len(sides) == 1 else ():
            yield from (*_implied(choice[0], truth), *_implied(x, value))


def _chosen(atom: Atom, known: Mapping[Atom, int]) -> Atom:
    while (choice := _choice(atom)) and choice[0] in known:
        atom = choice[1 if known[choice[0]] else 2]
    return atom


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
    """A comparison that must hold for each further iteration, and for the first, holds of the parameters.

    `old` is the body being copied, whose parameters `copy_of` already maps. `go` and `initial` are new atoms.
    """
    facts.assume_condition(go, True)
    slots = {result: n for n, result in enumerate(old.results[1:]) if result in old.defined}
    for conjunct in _conjuncts(old.results[0]):
        match definition(conjunct):
            case (order, *operands) if order in ORDERS and all(
                x.type == _INTEGER and (x in slots or x not in old.defined) for x in operands
            ):
                first = [initial[slots[x]] if x in slots else copy_of(x) for x in operands]
                if facts.holds(margin(order, *map(facts.form, first))):
                    later = [copy_of(old.params[slots[x]] if x in slots else x) for x in operands]
                    facts.assume(margin(order, *map(facts.form, later)))
