"""Affine access analysis: the range of each index in the body of a `for`, to prove that two accesses cannot meet."""

from __future__ import annotations

import itertools
from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from plaingrad.ir import Atom, Node, size_atom
from plaingrad.passes.affine import Affine, age
from plaingrad.passes.copying import definition
from plaingrad.primitives import elementwise
from plaingrad.primitives.checks import CheckIndex, ExactAdd, ExactMultiply, ExactSubtract
from plaingrad.primitives.control import For
from plaingrad.primitives.indexing import POINT

MOST_ACCESSES = 100  # To one array, since they are compared in pairs.
_UNKNOWN: tuple[Any, ...] = (None,)  # The definition of a parameter or a constant.
_DEEPEST = 12  # How many operations back a value is followed.
# With factors below this, two indices that differ as integers do not wrap round to the same one.
_LARGEST_FACTOR = 1 << 20


@dataclass(frozen=True)
class AccessRange:
    """The lowest and the highest index that an access reaches along one axis."""

    low: Affine
    high: Affine


def updates_and_accesses(accesses: Sequence[Node]) -> Iterable[tuple[Node, Node]]:
    """Every pair whose order matters if they meet."""
    return itertools.product((node for node in accesses if not node.primitive.reads_by_index), accesses)


class Indices:
    """The integers of a loop's body, as sums over counters and values that are not understood.

    `counters` are those of the loops around it, as far as they are known.
    """

    def __init__(self, loop: Node, counters: Container[Atom] = ()) -> None:
        self._counters = counters
        (self.body,) = loop.regions
        self.counter = self.body.params[0]
        nodes = [loop, *self.body.walk()]
        self.inner: set[Atom] = {var for node in nodes for region in node.regions for var in region.defined}
        self._counts: dict[Atom, Atom] = {
            node.regions[0].params[0]: node.inputs[0] for node in nodes if isinstance(node.primitive, For)
        }
        self._forms: dict[Atom, Affine] = {}
        self._spans: dict[Node, list[AccessRange]] = {}

    def spans(self, access: Node) -> list[AccessRange]:
        """One for each axis."""
        if access not in self._spans:
            steps, spans = access.primitive.steps, self._spans.setdefault(access, [])
            window = access.primitive.index_operands(access.inputs)
            sizes = iter(window[len(steps) :])
            for first, step in zip(map(self._form, window), steps):
                last = first if step == POINT else first + (self._form(next(sizes)) - 1) * step
                spans.append(AccessRange(first, last) if step >= 0 else AccessRange(last, first))
        return self._spans[access]

    def hull(self, access: Node) -> list[AccessRange | None]:
        """For each axis, what the access may reach on all iterations together, if values from outside tell that."""
        ends = [(self._greatest(-span.low), self._greatest(span.high)) for span in self.spans(access)]
        return [AccessRange(-minus_low, high) if minus_low and high else None for minus_low, high in ends]

    def are_apart(self, first: Node, second: Node) -> bool:
        """Whether two accesses to one array never meet on different iterations, nor on one if either stays put."""
        return any(
            self._is_below(a.high, b.low) or self._is_below(b.high, a.low) or self._interleave(a, b)
            for a, b in zip(self.spans(first), self.spans(second))
        )

    def is_always_in_bounds(self, access: Node) -> bool:
        """Whether the access would be in bounds on any iteration, also on one that does not come to it."""
        for span, size in zip(self.spans(access), access.inputs[0].type.shape):
            if not self.inner.intersection([*span.low.terms, *span.high.terms]) <= {self.counter}:
                return False
            if not self._is_below(Affine({}, -1), span.low):
                return False
            if not self._is_below(span.high, self._form(size_atom(size))):
                return False
        return True

    def _form(self, atom: Atom, depth: int = 0) -> Affine:
        if atom not in self._forms:
            form = self._expanded(atom, depth + 1) if depth < _DEEPEST else None
            is_modest = form is not None and all(abs(k) < _LARGEST_FACTOR for k in form.terms.values())
            self._forms[atom] = form if form is not None and is_modest else Affine.of(atom)
        return self._forms[atom]

    def _expanded(self, atom: Atom, depth: int) -> Affine | None:
        primitive, *inputs = definition(atom) or _UNKNOWN
        if any(each.type != self.counter.type for each in inputs):
            return None
        match primitive, [self._form(each, depth) for each in inputs]:
            case elementwise.add | ExactAdd(), [x, y]:
                return x + y
            case elementwise.subtract | ExactSubtract(), [x, y]:
                return x - y
            case elementwise.multiply | ExactMultiply(), [x, y] if not x.terms or not y.terms:
                return x * y.constant if x.terms else y * x.constant
            case elementwise.negative, [x]:
                return -x
            case CheckIndex(), [index, _] if self._is_below(Affine({}, -1), index):
                return index
        return None

    def _greatest(self, form: Affine) -> Affine | None:
        """A bound on the form over all iterations, in values from outside the loop."""
        while inside := self.inner.intersection(form.terms):
            if (counter := max(inside, key=age)) not in self._counts:
                return None
            last = self._form(self._counts[counter]) - 1
            form = form.substitute(counter, last if form.terms[counter] > 0 else Affine({}))
        return form

    def _is_below(self, lower: Affine, upper: Affine) -> bool:
        """On any two iterations."""
        most, minus_least = self._greatest(lower), self._greatest(-upper)
        if most is None or minus_least is None:
            return False
        excess = most + minus_least
        return excess.constant < 0 and all(k < 0 and atom in self._counters for atom, k in excess.terms.items())

    def _interleave(self, first: AccessRange, second: AccessRange) -> bool:
        """Whether both move by one stride on each iteration, and no multiple of it but zero brings them together."""
        terms = first.low.terms
        if any(form.terms != terms for form in (first.high, second.low, second.high)):
            return False
        if self.inner.intersection(terms) != {self.counter}:
            return False
        stride = abs(terms[self.counter])
        least, most = first.low.constant - second.high.constant, first.high.constant - second.low.constant
        return range(-(-least // stride), most // stride + 1) in (range(0), range(1))
