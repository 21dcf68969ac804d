"""Interval analysis: the affine form, the range and the inequalities of an int64 value, from its definition alone.

For an array, each statement is about every element. All of it holds wherever the value exists.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from plaingrad.ir import INDEX, Atom, Const, Var
from plaingrad.passes.affine import Affine
from plaingrad.passes.copying import definition
from plaingrad.primitives import elementwise, ufuncs
from plaingrad.primitives.checks import Check, CheckIndex, ExactAdd, ExactMultiply, ExactSubtract
from plaingrad.primitives.control import If, Loop, flows
from plaingrad.primitives.elementwise import Cast, Where
from plaingrad.primitives.shapes import Iota


class Interval(NamedTuple):
    low: int
    high: int

    @property
    def fits(self) -> bool:
        return ANY.low <= self.low and self.high <= ANY.high


ANY = Interval(-(2**63), 2**63 - 1)
MOST_STEPS = 2**56  # No array is this long, and no loop lives to make this many iterations.

_MOST_TERMS = 4
_DEEPEST = 40

# Forms of which at least one is not negative.
Cases = Sequence[Affine]


def origins(result: Var) -> list[Atom]:
    """What a result of a branch is in each arm, or the parameter that carries a result of a loop."""
    assert result.node is not None
    return [source for source, target in flows(result.node) if target is result]


class Ranges:
    def __init__(self) -> None:
        self._wrapping: dict[Atom, Affine] = {}
        self._spans: dict[Atom, Interval] = {}
        self._constraints: dict[Atom, list[Cases]] = {}
        self._depth = 0

    def wrapping_form(self, atom: Atom) -> Affine:
        """A form that equals the atom modulo 2**64."""
        if (form := self._wrapping.get(atom)) is None:
            self._depth += 1
            form = self.combine(*definition(atom)) if definition(atom) and self._depth < _DEEPEST else None
            self._depth -= 1
            form = self._wrapping[atom] = form or Affine.of(atom)
        return form

    def combine(self, primitive: Any, *inputs: Atom) -> Affine | None:
        """The wrapping form of the primitive's result, if it has a short one."""
        match primitive, *inputs:
            case (elementwise.add, x, y):
                form = self.wrapping_form(x) + self.wrapping_form(y)
            case (elementwise.subtract, x, y):
                form = self.wrapping_form(x) - self.wrapping_form(y)
            case (elementwise.negative, x):
                form = -self.wrapping_form(x)
            case (elementwise.multiply, x, Const() as k) | (elementwise.multiply, Const() as k, x) if not k.type.shape:
                form = self.wrapping_form(x) * int(k.value)
            case _:
                return None
        is_short = len(form.terms) <= _MOST_TERMS
        return form if is_short and max(map(abs, [form.constant, *form.terms.values()])) < MOST_STEPS else None

    def form(self, atom: Atom) -> Affine:
        """A form that equals the atom."""
        form = self.wrapping_form(atom)
        return form if self.span(form).fits else Affine.of(atom)

    def span(self, form: Affine) -> Interval:
        low = high = form.constant
        for atom, factor in form.terms.items():
            least, most = self._span_of_term(atom)
            low += factor * (least if factor > 0 else most)
            high += factor * (most if factor > 0 else least)
        return Interval(low, high)

    def span_of(self, atom: Atom) -> Interval:
        return self.span(self.form(atom))

    def span_of_product(self, x: Atom, y: Atom) -> Interval:
        corners = [a * b for a in self.span_of(x) for b in self.span_of(y)]
        return Interval(min(corners), max(corners))

    def declare(self, param: Atom, span: Interval) -> None:
        """Give the range of a new parameter."""
        self._spans[param] = span

    def constraints(self, atom: Atom) -> list[Cases]:
        """Inequalities between the atom and older ones."""
        if (found := self._constraints.get(atom)) is None:
            found = self._constraints[atom] = self._find_constraints(atom)
        return found

    def _span_of_term(self, atom: Atom) -> Interval:
        if (span := self._spans.get(atom)) is None:
            self._depth += 1
            low, high = self._find_span(atom) if self._depth < _DEEPEST else ANY
            self._depth -= 1
            span = self._spans[atom] = Interval(max(low, ANY.low), min(high, ANY.high))
        return span

    def _find_span(self, atom: Atom) -> Interval:
        if isinstance(atom, Const):
            return Interval(int(atom.value.min()), int(atom.value.max())) if atom.value.size else Interval(0, 0)
        if atom.owner is not None:
            return Interval(0, MOST_STEPS)
        match definition(atom):
            case (If() | Loop(), *_):
                spans = list(map(self.span_of, origins(atom)))
                return Interval(min(span.low for span in spans), max(span.high for span in spans))
            case (Cast(), x) if x.type.dtype.kind == "b":
                return Interval(0, 1)
            case (Cast(), x) if x.type.dtype.kind in "iu" and np.can_cast(x.type.dtype, INDEX):
                return Interval(int(np.iinfo(x.type.dtype).min), int(np.iinfo(x.type.dtype).max))
            case (primitive, x, *_) if primitive.selects_elements:
                return self.span_of(x)
            case (CheckIndex(), _, size) | (Iota(), size):
                return Interval(0, max(min(self.span_of(size).high, MOST_STEPS) - 1, 0))
            case (ExactMultiply(), x, y):
                return self.span_of_product(x, y)
            case (elementwise.multiply, x, y) if (span := self.span_of_product(x, y)).fits:
                return span
            case (elementwise.bitwise_and, x, y) if highs := [s.high for s in map(self.span_of, (x, y)) if s.low >= 0]:
                return Interval(0, min(highs))
            case (ufuncs.right_shift | ufuncs.floor_divide, x, y) if min(self.span_of(x).low, self.span_of(y).low) >= 0:
                return self._narrowed(atom, Interval(0, self.span_of(x).high))
        return self._narrowed(atom, ANY)

    def _narrowed(self, atom: Atom, span: Interval) -> Interval:
        low, high = span
        for cases in self.constraints(atom):
            factor = cases[0].terms[atom]
            slack = max(self.span(case.substitute(atom, Affine({}))).high for case in cases) // abs(factor)
            low, high = (max(low, -slack), high) if factor > 0 else (low, min(high, slack))
        return Interval(low, max(low, high))

    def _find_constraints(self, atom: Atom) -> list[Cases]:
        own, form = Affine.of(atom), self.form

        def one_of(*values: Affine) -> list[Cases]:
            return [[own - value for value in values], [value - own for value in values]]

        match definition(atom):
            case (ExactAdd(), x, y):
                return one_of(form(x) + form(y))
            case (ExactSubtract(), x, y):
                return one_of(form(x) - form(y))
            case (ExactMultiply(), x, Const() as k) | (ExactMultiply(), Const() as k, x):
                return one_of(form(x) * int(k.value))
            case (Check(), x, *_):
                return one_of(form(x))
            case (Where(), _, x, y):
                return one_of(form(x), form(y))
            case (ufuncs.maximum, x, y):
                return [[own - form(x)], [own - form(y)], [form(x) - own, form(y) - own]]
            case (ufuncs.minimum, x, y):
                return [[form(x) - own], [form(y) - own], [own - form(x), own - form(y)]]
            case (CheckIndex(), _, size) | (Iota(), size):
                return [[form(size) - own - 1]]
            case (ufuncs.floor_divide, x, Const() as k) if not k.type.shape and (step := int(k.value)) > 0:
                return [[form(x) - own * step], [own * step + (step - 1) - form(x)]]
            case (ufuncs.remainder, _, y) if self.span_of(y).low >= 0:
                # The remainder of a division by zero is zero.
                return [[own], [form(y) - own - 1, *([] if self.span_of(y).low else [-own])]]
        return []
