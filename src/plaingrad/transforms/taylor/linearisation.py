"""A node's forward rule as a region, from which its Taylor rule is derived."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

from plaingrad.ir import Atom, Builder, Node, Region, is_inexact
from plaingrad.primitives.cloning import Cloner, inline
from plaingrad.primitives.control import CustomRule, conform
from plaingrad.primitives.elementwise import Elementwise
from plaingrad.primitives.reductions import Reduction
from plaingrad.primitives.shapes import Linear
from plaingrad.staging.primitive import Primitive
from plaingrad.transforms import rules
from plaingrad.transforms.activity import Activity
from plaingrad.transforms.batching import batch
from plaingrad.transforms.propagation import apply_custom, apply_jvp
from plaingrad.transforms.taylor.series import Listed, Stacked, Terms, collect

T = TypeVar("T")


def source_of_rule(primitive: Primitive) -> str | None:
    """The name of the rule from which the primitive's series come, if any."""
    if isinstance(primitive, CustomRule):
        return "jvp"
    return rules.choose_rule(primitive, "taylor", "jvp") or rules.choose_rule(primitive, "expand")


@dataclass(frozen=True)
class Linearisation:
    """The forward rule of one application, whose inputs at the positions `moving` have series.

    The region takes those inputs, the results, and those inputs' tangents. It returns the tangents of the
    results at the positions `moved`; the other results are constant.
    """

    primitive: Primitive
    inputs: tuple[Atom, ...]
    results: tuple[Atom, ...]
    moving: tuple[int, ...]
    moved: tuple[int, ...]
    region: Region

    @staticmethod
    def of(
        primitive: Primitive, inputs: Sequence[Atom], results: Sequence[Atom], moving: Sequence[int]
    ) -> Linearisation:
        with Builder.nested() as builder:
            primals = [builder.param(atom.type) if i in moving else atom for i, atom in enumerate(inputs)]
            outs = [builder.param(atom.type) for atom in results]
            tangents = [builder.param(atom.type) if i in moving else None for i, atom in enumerate(inputs)]
            if isinstance(primitive, CustomRule):
                with Builder.nested() as rule:
                    found = apply_custom(primitive, primals, tangents)[1]
                replay = _SparingSelfCalls(primitive, primals, outs)
                replay.inline(rule.finish([]))
                found = [atom and conform(replay[atom], out.type) for atom, out in zip(found, outs)]
            else:
                found = apply_jvp(primitive, primals, outs, tangents)
            moved = {i: atom for i, atom in enumerate(found) if atom and is_inexact(results[i].type.dtype)}
            region = builder.finish(moved.values())
        return Linearisation(primitive, tuple(inputs), tuple(results), tuple(moving), tuple(moved), region)

    @property
    def point(self) -> list[Atom]:
        """The arguments of the region before the tangents."""
        return [*(self.inputs[i] for i in self.moving), *self.results]

    def spread(self, found: Sequence[T]) -> list[T | None]:
        """One entry for each result of the primitive, from one for each result of the region."""
        by_position = dict(zip(self.moved, found, strict=True))
        return [by_position.get(i) for i in range(len(self.results))]

    @cached_property
    def is_linear(self) -> bool:
        """Whether the derivatives are constant, at least piecewise."""
        point = self.region.params[: len(self.point)]
        return not Activity(self.region, point, self.region.results).among(point)

    def at(self, tangents: Sequence[Atom | None]) -> list[Atom | None]:
        """Emit the tangents of the region's results, for one tangent of each moving input."""
        if not any(tangents):
            return [None] * len(self.moved)
        given = [atom or rules.zeros_like(self.inputs[i].type) for atom, i in zip(tangents, self.moving)]
        return [*inline(self.region, [*self.point, *given])]

    def of_terms(self, operands: Sequence[Terms]) -> list[Terms | None]:
        """Emit the rule for every order, at constant derivatives. That is the whole series if it `is_linear`."""
        order = operands[0].order
        listed = [terms for terms in operands if isinstance(terms, Listed)]
        if self._goes_term_by_term(len(listed)):
            rows = [self.at([terms.at(k) for terms in operands]) for k in range(1, order + 1)]
            return self.spread([collect(column) for column in zip(*rows)])
        degree = order if len(listed) < len(operands) else max(map(_degree, listed))
        if degree == order:
            return [*self.spread(self._batched(operands))]
        found = self._batched([Listed(terms.coefficients[:degree]) for terms in listed])
        return self.spread([collect([*map(t.at, range(1, degree + 1)), *[None] * (order - degree)]) for t in found])

    def _goes_term_by_term(self, listed: int) -> bool:
        """Stacking pays for a matrix product. Elsewhere it would end fusion, or copy an array to read a part of it."""
        if isinstance(self.primitive, Elementwise):
            return listed > 0
        light = isinstance(self.primitive, Linear | Reduction)
        return light and listed == len(self.moving) and not self.primitive.is_stack_operation

    def _batched(self, operands: Sequence[Terms]) -> list[Stacked]:
        stacks = [terms.stacked() for terms in operands]
        arguments = [*self.point, *(terms.array for terms in stacks)]
        axes = [*[None] * len(self.point), *(terms.axis for terms in stacks)]
        order = stacks[0].order
        return [
            Listed((array,) * order).stacked() if axis is None else Stacked(array, axis)
            for array, axis in zip(*batch(self.region, arguments, axes, order))
        ]


def _degree(terms: Listed) -> int:
    return max(k for k, atom in enumerate(terms.coefficients, 1) if atom)


class _SparingSelfCalls(Cloner):
    """A custom rule usually calls its own function for the results, which are known already."""

    def __init__(self, primitive: Primitive, inputs: Sequence[Atom], results: Sequence[Atom]) -> None:
        super().__init__()
        self.call, self.results = (primitive, list(inputs)), results

    def node(self, node: Node) -> Sequence[Atom]:
        return self.results if (node.primitive, self.inputs(node)) == self.call else super().node(node)
