"""Normalisation for reverse mode: replace the active nodes that the backward sweep cannot take as they are.

before:  y = softplus(x);    z = map(n, ks) { yield large[k] }
after:   y = log1p(exp(x));  for i in range(n): z[i] = large[ks[i]]
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import chain, compress

from plaingrad.ir import Atom, Effect, Node, Region
from plaingrad.primitives import control
from plaingrad.primitives.cloning import Cloner, inline
from plaingrad.primitives.elementwise import add
from plaingrad.primitives.indexing import read_item, write_item
from plaingrad.primitives.shapes import empty
from plaingrad.staging.staged import Input, Staged, atom_of, wrap
from plaingrad.transforms import rules
from plaingrad.transforms.activity import Activity
from plaingrad.transforms.carrying import Carrying
from plaingrad.transforms.reverse.effects import Logging, uses_effects
from plaingrad.transforms.reverse.linear import linear_region
from plaingrad.transforms.reverse.override_gradient import OverrideGradient

# Elements. Up to this size, each item of a `map` may have a whole cotangent of an array that it only reads from.
DENSE_LIMIT = 1024

ActivityOf = Callable[[Region], Activity]


def replace_unsupported(region: Region, activity_of: ActivityOf) -> Region:
    """A region that computes the same, in which every active node is control flow or has a derivative rule."""
    activity = activity_of(region)
    active = [node for node in region.all_nodes() if activity.reaches(node)]
    if replaced := {node for node in active if _needs_replacing(node, activity)}:
        return replace_unsupported(_Replacing(replaced, activity).region(region), activity_of)
    for node in active:
        if not isinstance(node.primitive, control.Control) and reverse_rule(node) is None:
            raise rules.missing_rule(node)
    return region


def reverse_rule(node: Node) -> str | None:
    return rules.choose_rule(node.primitive, "vjp", "jvp")


def _needs_replacing(node: Node, activity: Activity) -> bool:
    match node.primitive:
        case control.CustomRule():
            return True
        case control.CheckpointCall():
            # What is inside goes first, since only then is it known which effects stay.
            inside = (inner for inner in node.regions[0].all_nodes() if activity.reaches(inner))
            return uses_effects(node.regions[0]) and not any(_needs_replacing(inner, activity) for inner in inside)
        case control.Map():
            return uses_effects(node.regions[0]) or _reads_large_free_array(node.regions[0], activity)
        case control.Control():
            return False
    return reverse_rule(node) is None and node.primitive.own_rule("expand") is not None


def _reads_large_free_array(body: Region, activity: Activity) -> bool:
    large = {var for var in activity.among(body.free) if var.type.size is None or var.type.size > DENSE_LIMIT}
    readers = (node for node in body.walk() if node.primitive.reads_by_index or node.primitive.callee)
    return any(not large.isdisjoint(node.inputs) for node in readers)


class _Replacing(Carrying):
    def __init__(self, replaced: set[Node], activity: Activity) -> None:
        super().__init__()
        self.replaced = replaced
        self.activity = activity

    def node(self, node: Node) -> Sequence[Atom]:
        if node not in self.replaced:
            return super().node(node)
        inputs = self.inputs(node)
        match node.primitive:
            case control.CustomJvpCall(forward=None):
                results = self._custom_jvp(node, inputs)
            case control.CustomRule():
                results = self._custom_vjp(node, inputs)
            case control.CheckpointCall():
                results = self._checkpoint(node, inputs)
            case control.Map():
                results = map_as_loop(node, self)
            case _:
                results = inline(rules.expansion(node.primitive, inputs), inputs)
        return [control.conform(atom, self.type_of(old)) for atom, old in zip(results, node.results, strict=True)]

    def _held(self, node: Node) -> list[Staged]:
        """The inputs for a custom rule, whose own calls of its function must not be differentiated."""
        rules.require_explicit_inputs(node, self.activity)
        varied = self.activity.varied
        return [wrap(OverrideGradient(1).emit(self[a])[0] if a in varied else self[a]) for a in node.inputs]

    def _custom_jvp(self, node: Node, inputs: list[Atom]) -> Sequence[Atom]:
        """The rule is linear in the tangents, so its derivative at zero is its transpose."""
        primals, count = self._held(node), len(node.results)
        active, types = [atom in self.activity for atom in node.inputs], [atom.type for atom in inputs]
        region = rules.trace_rule(lambda given: [*chain(*node.primitive.derivative(primals, given))], types, active)
        seeds = [OverrideGradient(1, 1).emit(rules.zeros_like(atom.type), atom)[0] for atom in compress(inputs, active)]
        both = inline(linear_region(region, "the rule of a custom_jvp function", count), seeds)
        return [OverrideGradient(1, 1).emit(result, tangent)[0] for result, tangent in zip(both[:count], both[count:])]

    def _custom_vjp(self, node: Node, inputs: list[Atom]) -> Sequence[Atom]:
        active = (
            [[x in self.activity for x in node.inputs]] if isinstance(node.primitive, control.CustomJvpCall) else []
        )
        returned, residuals, backward = node.primitive.forward(self._held(node), *active)
        count = len(returned)

        def pull(kept: list[Staged], cotangents: list[Staged]) -> list[Atom]:
            results, sources, residuals = kept[:count], kept[count : count + len(inputs)], kept[count + len(inputs) :]

            def rule(given: list[Staged]) -> list[Atom]:
                return rules.all_checked(backward(residuals, given), [x.type for x in sources], "the backward rule")

            given = [None if cotangent is None else atom_of(cotangent) for cotangent in cotangents]
            return rules.run_rule(rule, [result.type for result in results], given)

        values = list(map(atom_of, returned))
        # The values and the sources are residuals too, for their types alone.
        kept = *values, *inputs, *map(atom_of, residuals)
        return OverrideGradient(count, len(inputs), pull).emit(*values, *inputs, *kept)

    def _checkpoint(self, node: Node, inputs: list[Atom]) -> Sequence[Atom]:
        (body,) = node.regions
        if any(inner.primitive.effect is Effect.ORDERED and self.activity.reaches(inner) for inner in body.all_nodes()):
            return self.inline(body, inputs)  # A log would hide that the effect needs a derivative.
        log = Logging(body := self.region(body))
        return log.checkpoint(body, inputs, log.inline(body, inputs))


def map_as_loop(node: Node, replay: Cloner) -> list[Atom]:
    """A loop has one tape and one total for all its items, which a `map` cannot."""
    inputs, stacked = replay.inputs(node), len(node.results) - node.primitive.summed
    types = [replay.type_of(result) for result in node.results]

    def item(i: Staged, *outputs: Staged) -> list[Input]:
        results = replay.inline(node.regions[0], [atom_of(read_item(mapped, i)) for mapped in inputs[1:]])
        written = [write_item(output, i, result) for output, result in zip(outputs[:stacked], results)]
        sums = [add.emit(t.atom, control.conform(x, t.type))[0] for t, x in zip(outputs[stacked:], results[stacked:])]
        return [*written, *sums]

    initial = [*(empty(t.shape, t.dtype) for t in types[:stacked]), *map(rules.zeros_like, types[stacked:])]
    return list(map(atom_of, control.for_loop(inputs[0], item, initial, types)))
