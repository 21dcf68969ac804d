"""Loop peeling: the first and last iterations of a loop run apart, if only they meet a boundary.

before:  for(n) { y[i] = x[check_index(i - 1, n)] + x[(i + 1) % n] }
after:   y[0] = x[n - 1] + x[1];  for(n - 2) { y[i + 1] = x[i] + x[i + 2] };  y[n - 1] = x[n - 2] + x[0]
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from plaingrad.ir import Atom, Builder, Node, Region
from plaingrad.passes.affine import Affine
from plaingrad.passes.range_analysis import ORDERS, Facts, margin
from plaingrad.primitives import elementwise, ufuncs
from plaingrad.primitives.checks import CheckIndex
from plaingrad.primitives.cloning import Cloner
from plaingrad.primitives.control import COUNTER

MOST_PEELED = 4  # At each end.
FEWEST_ITERATIONS = 16


class Margins(NamedTuple):
    """The numbers of iterations to take off each end."""

    head: int = 0
    tail: int = 0


def margins_of(facts: Facts, count: Atom, body: Region) -> Margins:
    """Between them, no test of the counter against an end of its range changes its outcome."""
    counter, head, tail = body.params[0], 0, 0
    if facts.span_of(count).high < FEWEST_ITERATIONS:
        return Margins()
    for form in (form for node in body.walk() for form in _tested(facts, node)):
        if abs(slope := form.terms.get(counter, 0)) == 1:
            turn = Affine.of(counter) - (form if slope > 0 else -form - 1)  # The first iteration with the other sign.
            head, tail = max(head, _if_few(turn)), max(tail, _if_few(facts.form(count) - turn))
    return Margins(head, tail)


def _if_few(iterations: Affine) -> int:
    return iterations.constant if not iterations.terms and iterations.constant <= MOST_PEELED else 0


def _tested(facts: Facts, node: Node) -> Iterator[Affine]:
    """The forms on whose signs it depends what the node does."""
    if len(node.inputs) != 2 or node.primitive.overrides or any(atom.type != COUNTER for atom in node.inputs):
        return
    x, y = map(facts.form, node.inputs)
    match node.primitive:
        case CheckIndex():
            yield x
        case ufuncs.remainder:
            yield from (x, y - x - 1)
        case elementwise.equal | elementwise.not_equal:
            yield from (x - y, y - x)
        case ufuncs.maximum | ufuncs.minimum:
            yield x - y
        case order if order in ORDERS:
            yield margin(order, x, y)


def starting_at(first: Atom, body: Region) -> Region:
    """The body, for a loop whose iteration 0 is iteration `first` of its own."""
    cloner = Cloner()
    with Builder.nested() as builder:
        counter, *carried = cloner.new_params(body, builder)
        return builder.finish(cloner.inline(body, [*elementwise.add.emit(counter, first), *carried]))
