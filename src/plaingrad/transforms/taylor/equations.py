"""Taylor recurrences: the kinds of unknown in a system of series. Each gives coefficient k from the lower ones."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from plaingrad.ir import ArrayType, Atom
from plaingrad.primitives.complexes import part_dtype
from plaingrad.primitives.elementwise import Multiply, add, divide, multiply, total
from plaingrad.primitives.promotion import convert
from plaingrad.staging.primitive import Primitive
from plaingrad.staging.staged import Int, Tangent, atom_of, wrap
from plaingrad.transforms.taylor.linearisation import Linearisation
from plaingrad.transforms.taylor.series import Terms


class RecurrenceStep(Protocol):
    """The solver's state at order `k`, which is an int or a staged one. A coefficient that is zero may be None."""

    k: Int

    def now(self, unknown: Unknown) -> Tangent:
        """The coefficient of order k."""

    def past(self, unknown: Unknown, j: Int) -> Tangent:
        """A coefficient of an order from 1 to k - 1, of an unknown that is a factor of a `CauchyProduct`."""

    def sum(self, start: Int, stop: Int, term: Callable[[Int], Tangent], like: ArrayType) -> Tangent:
        """The sum of `term(j)` for j from `start` up to `stop`."""


@dataclass(eq=False)
class Unknown(ABC):
    """A series, with its `value` at time zero.

    One that is linear in a rule's tangents `vanishes`: its value is zero. Its product with a derivative then needs
    that derivative only to order k - 1, which is what lets the derivative depend on the result.
    """

    value: Atom
    vanishes: bool = field(default=False, kw_only=True)

    @abstractmethod
    def coefficient(self, step: RecurrenceStep) -> Tangent: ...


@dataclass(eq=False)
class Given(Unknown):
    terms: Terms

    def coefficient(self, step: RecurrenceStep) -> Tangent:
        atom = self.terms.at(step.k)
        return None if atom is None else wrap(atom)


@dataclass(eq=False)
class Increment(Unknown):
    """x(t) - x(0)."""

    of: Unknown

    def coefficient(self, step: RecurrenceStep) -> Tangent:
        return step.now(self.of)


@dataclass(eq=False)
class Rate(Unknown):
    """t x'(t), which unlike x'(t) keeps each coefficient at its order."""

    of: Unknown

    def coefficient(self, step: RecurrenceStep) -> Tangent:
        x = step.now(self.of)
        return None if x is None else multiply(x, convert(step.k, part_dtype(x.dtype)))


@dataclass(eq=False)
class Defined(Unknown):
    """A result of a nonlinear node. `by` is what its rule returns, and may lead back here. Without it, a constant."""

    by: Unknown | None = None


class Integral(Defined):
    """`by` is the `Rate` of this series."""

    def coefficient(self, step: RecurrenceStep) -> Tangent:
        rate = None if self.by is None else step.now(self.by)
        return None if rate is None else multiply(rate, divide(1, convert(step.k, part_dtype(rate.dtype))))


class Quotient(Defined):
    """`by` is the `Increment` of this series."""

    def coefficient(self, step: RecurrenceStep) -> Tangent:
        return None if self.by is None else step.now(self.by)


@dataclass(eq=False)
class Image(Unknown):
    """Result number `position` of a rule with constant derivatives."""

    rule: Linearisation
    operands: Sequence[Unknown]
    position: int

    def coefficient(self, step: RecurrenceStep) -> Tangent:
        tangents = [None if (x := step.now(operand)) is None else atom_of(x) for operand in self.operands]
        atom = self.rule.at(tangents)[self.position]
        return None if atom is None else wrap(atom)


@dataclass(eq=False)
class CauchyProduct(Unknown):
    """A bilinear function of two series, whose coefficients are the Cauchy product of theirs."""

    primitive: Primitive
    left: Unknown
    right: Unknown

    def coefficient(self, step: RecurrenceStep) -> Tangent:
        left, right, k = self.left, self.right, step.k

        def between(start: Int, stop: Int) -> Tangent:
            def term(j: Int) -> Tangent:
                return self._apply(step.past(left, j), step.past(right, k - j))

            return step.sum(start, stop, term, self.value.type)

        first = None if left.vanishes else self._apply(wrap(left.value), step.now(right))
        if left is right and isinstance(self.primitive, Multiply):
            half = total([between(1, (k + 1) // 2), first])
            return total([None if half is None else add(half, half), between((k + 1) // 2, k // 2 + 1)])
        last = None if right.vanishes else self._apply(step.now(left), wrap(right.value))
        return total([between(1, k), first, last])

    def _apply(self, x: Tangent, y: Tangent) -> Tangent:
        return None if x is None or y is None else self.primitive(x, y)
