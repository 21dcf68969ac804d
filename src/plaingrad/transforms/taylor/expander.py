"""Taylor-mode propagation: carry series through a region, by the cheapest method that is right for each node.

before:  y = exp(x)
after:   y0 = exp(x0);  y1 = y0 * x1;  y2 = y0 * x2 + y1 * x1 / 2
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import compress

from plaingrad.ir import ArrayType, Atom, Builder, Node, Region, at, is_inexact
from plaingrad.passes import simplify
from plaingrad.primitives.cloning import Cloner, inline
from plaingrad.primitives.control import conform, for_loop, trace
from plaingrad.primitives.elementwise import Elementwise
from plaingrad.staging.primitive import Primitive
from plaingrad.staging.staged import Staged, atom_of, wrap
from plaingrad.transforms import rules
from plaingrad.transforms.activity import Activity
from plaingrad.transforms.propagation import Propagation
from plaingrad.transforms.taylor.linearisation import Linearisation, source_of_rule
from plaingrad.transforms.taylor.powers import power_terms
from plaingrad.transforms.taylor.recurrence import solve
from plaingrad.transforms.taylor.series import UNROLLED_ORDER, PowerSeries, Stacked, Terms, dense, stacked_type
from plaingrad.transforms.taylor.system import NotClosed, endless_rule, is_general_power, linearise
from plaingrad.transforms.taylor.tiles import by_tiles, exceeds_a_tile

DEEPEST_NESTING = 24  # Of rules that need the series of other rules whole.


def jet(
    region: Region, arguments: Sequence[PowerSeries], order: int, useful: Sequence[bool] | None = None
) -> list[PowerSeries]:
    """Emit the region's results, with the terms of those that are `useful`. Its free variables are constants."""
    return _Expansion(order, needed=order).region(simplify(region), arguments, useful)


def derive_taylor(primitive: Primitive) -> Callable[..., tuple[Staged, Staged]] | None:
    """The `taylor` rule, on staged values, that follows from the primitive's other rules."""
    if source_of_rule(primitive) is None:
        return None

    def taylor(primals: Sequence[Staged], series: Sequence[Staged]) -> tuple[Staged, Staged]:
        inputs = list(map(atom_of, primals))
        terms = [None if array is None else Stacked(atom_of(array)) for array in series]
        order = next(filter(None, terms)).order
        with Builder.nested() as builder:
            operands = [builder.param(atom.type) if moving else atom for atom, moving in zip(inputs, terms)]
            region = builder.finish(primitive.emit(*operands))
        found = jet(region, [PowerSeries(atom, moving) for atom, moving in zip(inputs, terms) if moving], order)
        arrays = [wrap(dense(y.terms, y.value.type, order)) for y in found]
        return primitive.from_tuple([wrap(y.value) for y in found]), primitive.from_tuple(arrays)

    return taylor


@dataclass(frozen=True)
class _Expansion:
    """Series have `order` terms, of which the first `needed` must be right.

    The expansion of a rule may meet the very node whose rule it is. `assumed` holds the present estimate for each node
    whose series is being found by iteration, and `closing` the nodes whose systems are waiting for this expansion.
    """

    order: int
    needed: int
    assumed: Mapping[Hashable, Sequence[PowerSeries]] = field(default_factory=dict)
    closing: frozenset[Hashable] = frozenset()

    def region(
        self, region: Region, arguments: Sequence[PowerSeries], useful: Sequence[bool] | None = None
    ) -> list[PowerSeries]:
        seeds = {param: x.terms for param, x in zip(region.params, arguments, strict=True) if x.terms is not None}
        sinks = region.results if useful is None else compress(region.results, useful)
        taylor = _Taylor(Activity(region, seeds, sinks), self)
        taylor.derivatives.update(seeds.items())
        taylor.inline(region, [x.value for x in arguments])
        return list(map(taylor.series, region.results))

    def to_order(self, region: Region, arguments: Sequence[PowerSeries], needed: int) -> list[PowerSeries]:
        return replace(self, needed=needed).region(region, arguments)

    def from_jvp(
        self, primitive: Primitive, operands: Sequence[PowerSeries], results: Sequence[Atom]
    ) -> list[Terms | None]:
        inputs = [x.value for x in operands]
        moving = {i: x.terms for i, x in enumerate(operands) if x.terms is not None}
        rule = linearise(primitive, inputs, results, list(moving))
        if self.needed <= 1 or rule.is_linear:
            return rule.of_terms(list(moving.values()))
        if self.order > UNROLLED_ORDER and _is_elementwise(primitive) and exceeds_a_tile(results[0].type):
            return [by_tiles(lambda xs, y: self.from_jvp(primitive, xs, [y])[0], operands, results[0], self.order)]
        if is_general_power(primitive, inputs, rule.moving):
            return [power_terms(operands[0], operands[1], results[0], self.order, self.to_order)]
        if len(self.assumed) + len(self.closing) > DEEPEST_NESTING:
            raise endless_rule(primitive, self.order)
        if (key := (primitive, *operands)) in self.closing:
            raise NotClosed
        with suppress(NotClosed):
            return solve(rule, operands, self.needed, replace(self, closing=self.closing | {key}).to_order)
        return self._by_iteration(rule, operands)

    def _by_iteration(self, rule: Linearisation, operands: Sequence[PowerSeries]) -> list[Terms | None]:
        """Integrate the series of the whole rule. If that needs the results' own series, each pass gains an order."""
        moving = [operands[i] for i in rule.moving]
        rates = [x.derivative() for x in moving if x.terms is not None]
        types = [stacked_type(rule.results[i].type, self.order) for i in rule.moved]

        def improve(*estimates: Staged) -> list[Atom]:
            results = list(map(PowerSeries, rule.results, rule.spread([Stacked(atom_of(x)) for x in estimates])))
            assumed = {**self.assumed, (rule.primitive, *operands): results}
            inner = replace(self, needed=self.needed - 1, assumed=assumed)
            found = inner.region(rule.region, [*moving, *results, *rates])
            return [conform(rate.integral(self.order).stacked().along(0), like) for rate, like in zip(found, types)]

        step, arrays = trace(improve, types), list(map(rules.zeros_like, types))
        if Activity(step, step.params, step.results).among(step.params):
            looped = for_loop(self.needed, lambda _, *xs: inline(step, list(map(atom_of, xs))), arrays, types)
            arrays = list(map(atom_of, looped))
        else:
            arrays = inline(step, arrays)
        return [*rule.spread(list(map(Stacked, arrays)))]

    def from_written_rule(
        self, node: Node, operands: Sequence[PowerSeries], types: Sequence[ArrayType]
    ) -> list[PowerSeries]:
        primitive, name = node.primitive, f"the taylor rule of {node.primitive.name!r}"
        given = tuple(wrap(dense(x.terms, x.value.type, self.order)) for x in operands)
        primals = tuple(wrap(x.value) for x in operands)
        outs, series = map(primitive.as_tuple, primitive.run_rule("taylor", primals, given))
        values = [rules.checked(out, like, name) for out, like in zip(outs, types, strict=True)]
        arrays = rules.all_checked(series, [stacked_type(value.type, self.order) for value in values], name)
        return [PowerSeries(v, Stacked(a) if is_inexact(v.type.dtype) else None) for v, a in zip(values, arrays)]


class _Taylor(Propagation[Terms]):
    def __init__(self, activity: Activity, expansion: _Expansion) -> None:
        super().__init__(activity)
        self.expansion = expansion

    def series(self, atom: Atom) -> PowerSeries:
        terms = self.derivatives.get(atom)
        return PowerSeries(self[atom], terms and terms.conformed(self[atom].type))

    def packed_type(self, primal: ArrayType, slot: ArrayType) -> ArrayType:
        return stacked_type(primal, self.expansion.order, _packed_axis(slot))

    def pack(self, derivative: Terms | None, primal: ArrayType, slot: ArrayType, outer: int = 0) -> Atom:
        return dense(derivative, primal, self.expansion.order, outer + _packed_axis(slot))

    def unpack(self, packed: Atom, slot: ArrayType, outer: int = 0) -> Terms:
        return Stacked(packed, outer + _packed_axis(slot))

    def derive(self, node: Node) -> tuple[Sequence[Atom], Sequence[Terms | None]]:
        primitive, source = node.primitive, source_of_rule(node.primitive)
        if source is None:
            raise rules.missing_rule(node)
        if primitive.is_stack_operation:
            operands = [PowerSeries(self[atom], self.derivatives.get(atom)) for atom in node.inputs]
        else:
            operands = list(map(self.series, node.inputs))
        if not any(x.terms for x in operands):
            return Cloner.node(self, node), []
        found = self.expansion.assumed.get((primitive, *operands)) or self._by_rule(node, source, operands)
        return [conform(y.value, self.type_of(old)) for y, old in zip(found, node.results)], [y.terms for y in found]

    def _by_rule(self, node: Node, source: str, operands: Sequence[PowerSeries]) -> Sequence[PowerSeries]:
        if source == "expand":
            return self.expansion.region(rules.expansion(node.primitive, [x.value for x in operands]), operands)
        if source == "taylor":
            return self.expansion.from_written_rule(node, operands, list(map(self.type_of, node.results)))
        results = Cloner.node(self, node)
        with at(node.location.derived()):
            return list(map(PowerSeries, results, self.expansion.from_jvp(node.primitive, operands, results)))


def _is_elementwise(primitive: Primitive) -> bool:
    return isinstance(primitive, Elementwise) and not primitive.overrides


def _packed_axis(slot: ArrayType) -> int:
    """The orders go first, except in what may be a stack, which grows along its first axis."""
    return slot.ndim if slot.shape and type(slot.shape[0]) is not int else 0
