"""Range analysis: prove inequalities between int64 values, from their definitions and enclosing branches and loops.

A check that has passed says something only of the value that it returned. So whatever relies on a check still
depends on it, and may be moved as freely as any pure node.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from plaingrad.ir import INDEX, Atom, Const
from plaingrad.passes.affine import Affine
from plaingrad.passes.copying import definition
from plaingrad.passes.intervals import Ranges
from plaingrad.primitives import elementwise

_MOST_ELIMINATIONS = 48  # For one proof.

# For each order of x and y: the sign of y - x, and the least size of that difference.
ORDERS = {
    elementwise.less: (1, 1),
    elementwise.less_equal: (1, 0),
    elementwise.greater: (-1, 1),
    elementwise.greater_equal: (-1, 0),
}


def margin(order: elementwise.Ufunc, x: Affine, y: Affine) -> Affine:
    """A form that is not negative exactly when `order(x, y)` holds."""
    sign, gap = ORDERS[order]
    return (y - x) * sign - gap


def _eliminate(atom: Atom, goal: Affine, known: Affine) -> Affine:
    """A form without `atom` that, if it and `known` are not negative, shows that `goal` is not."""
    weight = abs(known.terms[atom])
    return goal * weight - known * abs(goal.terms[atom]) + (weight - 1)


class Facts(Ranges):
    def __init__(self) -> None:
        super().__init__()
        self.truths: dict[Atom, bool] = {}
        self._assumed: dict[Atom, tuple[Affine, ...]] = {}  # Each under its newest term.
        self._fuel = 0

    @contextmanager
    def scope(self) -> Iterator[None]:
        """What is assumed inside is forgotten on leaving."""
        outer = self.truths, self._assumed
        self.truths, self._assumed = dict(self.truths), dict(self._assumed)
        try:
            yield
        finally:
            self.truths, self._assumed = outer

    def holds(self, form: Affine) -> bool:
        """Whether the form is provably not negative."""
        self._fuel = _MOST_ELIMINATIONS
        return self._prove(form)

    def at_most(self, x: Atom, y: Atom) -> bool:
        return self.holds(self.form(y) - self.form(x))

    def decide(self, form: Affine) -> bool | None:
        """Whether the form is not negative, or None if that is unknown."""
        return True if self.holds(form) else False if self.holds(-form - 1) else None

    def truth(self, condition: Atom) -> bool | None:
        return bool(condition.value) if isinstance(condition, Const) else self.truths.get(condition)

    def assume(self, form: Affine) -> None:
        """Take it that the form is not negative."""
        if not form.terms:
            return
        self._assumed[form.newest] = (*self._assumed.get(form.newest, ()), form)
        # What follows for the operands of a term: if i < max(n, 0) and i is not negative, then i < n.
        for atom, factor in form.terms.items():
            for cases in self.constraints(atom):
                if cases[0].terms[atom] * factor < 0 and len(self._assumed.get(form.newest, ())) < 8:
                    implied = [form * abs(case.terms[atom]) + case * abs(factor) for case in cases]
                    possible = [case for case in implied if not self.holds(-case - 1)]
                    if len(possible) == 1:
                        self.assume(possible[0])

    def assume_condition(self, condition: Atom, truth: bool) -> None:
        """Take it that a scalar bool has this value."""
        if isinstance(condition, Const) or condition in self.truths:
            return
        self.truths[condition] = truth
        match definition(condition), truth:
            case (elementwise.invert, x), _:
                self.assume_condition(x, not truth)
            case ((elementwise.bitwise_and, x, y), True) | ((elementwise.bitwise_or, x, y), False):
                self.assume_condition(x, truth)
                self.assume_condition(y, truth)
            case (order, x, y), _ if order in ORDERS and x.type.dtype == y.type.dtype == INDEX:
                form = margin(order, self.form(x), self.form(y))
                self.assume(form if truth else -form - 1)
            case (elementwise.equal | elementwise.not_equal as test, x, y), _ if x.type.dtype == y.type.dtype == INDEX:
                for gap in self.form(x) - self.form(y), self.form(y) - self.form(x):
                    if truth == (test == elementwise.equal):
                        self.assume(gap)
                    elif self.holds(gap):
                        self.assume(gap - 1)

    def _prove(self, goal: Affine) -> bool:
        """Replaces the newest term by each of its bounds in turn, as Fourier-Motzkin elimination does."""
        low, high = self.span(goal)
        self._fuel -= 1
        if low >= 0 or high < 0 or self._fuel < 0:
            return low >= 0
        atom = goal.newest
        factor = goal.terms[atom]
        for cases in (*([form] for form in reversed(self._assumed.get(atom, ()))), *self.constraints(atom)):
            if cases[0].terms[atom] * factor > 0 and all(self._prove(_eliminate(atom, goal, case)) for case in cases):
                return True
        span = self.span(Affine({atom: 1}))
        return self._prove(goal.substitute(atom, Affine({}, span.low if factor > 0 else span.high)))
