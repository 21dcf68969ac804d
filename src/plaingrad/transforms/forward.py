"""Forward-mode differentiation (JVP): each active value gets a tangent, which is computed and carried beside it.

before:  y = sin(x)
after:   y = sin(x);  dy = scale(dx, cos(x))
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import compress

from plaingrad.ir import Atom, Node, Region
from plaingrad.passes import simplify
from plaingrad.primitives.control import CustomRule
from plaingrad.transforms import rules
from plaingrad.transforms.activity import Activity
from plaingrad.transforms.propagation import ArrayPropagation, Derivatives, apply_custom, apply_jvp


def jvp(
    region: Region, primals: Sequence[Atom], tangents: Sequence[Atom | None], useful: Sequence[bool] | None = None
) -> Derivatives:
    """Emit the region's results, and the tangents of those that are `useful`. None is zero.

    The region's free variables are constants.
    """
    region = simplify(region)
    seeds = {param: tangent for param, tangent in zip(region.params, tangents, strict=True) if tangent is not None}
    forward = _Forward(Activity(region, seeds, region.results if useful is None else compress(region.results, useful)))
    forward.derivatives.update(seeds.items())
    results = forward.inline(region, primals)
    return results, [forward.tangent(atom) for atom in region.results]


class _Forward(ArrayPropagation):
    def derive(self, node: Node) -> Derivatives:
        primitive, inputs = node.primitive, self.inputs(node)
        find = self.derivatives.get if primitive.is_stack_operation else self.tangent
        tangents = [find(atom) for atom in node.inputs]
        if isinstance(primitive, CustomRule):
            results, derived = apply_custom(primitive, inputs, tangents)
            return list(self.restate(node, results)), derived
        rule = rules.choose_rule(primitive, "jvp") or rules.choose_rule(primitive, "expand")
        if rule is None:
            raise rules.missing_rule(node)
        if rule == "expand":
            expanded, derived = jvp(rules.expansion(primitive, inputs), inputs, tangents)
            return self.conformed(node, expanded), derived
        results = list(primitive.emit(*inputs))
        return results, apply_jvp(primitive, inputs, results, tangents) if any(tangents) else []
