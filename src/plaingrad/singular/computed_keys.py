"""Refuses the derivative of a remembered result whose key Python computes, since no point nearby can be tried.

before:  key = hash(x.tobytes());  if key != last: last, value = key, f(x)
after:   key = hash(x.tobytes());  require(key != last, DifferentiationError);  last, value = key, f(x)
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence

from plaingrad.ir import Atom, Const, Node, Region, is_inexact
from plaingrad.passes.copying import Copy
from plaingrad.primitives.checks import require
from plaingrad.primitives.control import If
from plaingrad.primitives.elementwise import Where
from plaingrad.singular.watchpoints import Analysis
from plaingrad.staging.errors import DifferentiationError
from plaingrad.staging.staged import wrap

_MESSAGE = (
    "a remembered result is looked up by a key that Python computes, and so has no derivative. "
    "Compare the arrays themselves, as with np.array_equal."
)


def refusing_hits(analysis: Analysis, count: int) -> Region:
    """The region itself, unless a test of such a key decides whether to do the work and store it with the key.

    The results after the first `count` are the state that the function leaves.
    """
    region, activity = analysis.region, analysis.activity
    sites = [n for n in region.all_nodes() if n.primitive.opaque_flow and not activity.varied.isdisjoint(n.inputs)]
    if not sites:
        return region
    dependence = analysis.dependence
    keyed, stored = dependence.forward_slice(sites), dependence.backward_slice(region.results[count:])
    answers = (var for node in keyed if isinstance(node, Node) and node.primitive.opaque_flow for var in node.results)
    keys = {var for var in answers if not is_inexact(var.type.dtype)}
    remembered = dependence.forward_slice(region.free) - activity.varied
    choices: dict[Atom, list[Node]] = defaultdict(list)
    for node in region.all_nodes():
        if isinstance(node.primitive, If | Where) and node.inputs[0] in keyed and not node.inputs[0].type.shape:
            choices[node.inputs[0]].append(node)
    misses: dict[Node, bool] = {}
    for nodes in choices.values():
        found = [pair for node in nodes for y, pair in zip(node.results, _alternatives(node)) if y in stored]
        for truth, pairs in (True, found), (False, [pair[::-1] for pair in found]):
            works = any(new in activity and old in remembered for new, old in pairs)
            # Where the new key is of another type than the old, only a constant tag tells that it has been stored.
            marks = (new for new, old in pairs if new != old and not is_inexact(new.type.dtype))
            if works and any(new in keys or isinstance(new, Const) for new in marks):
                misses[nodes[0]] = truth
    return _Refusing(misses).region(region) if misses else region


def _alternatives(node: Node) -> Iterator[Sequence[Atom]]:
    """For each result, what it is if the condition holds, and if not."""
    return zip(*(branch.results for branch in node.regions)) if node.regions else iter([node.inputs[1:]])


class _Refusing(Copy):
    def __init__(self, misses: dict[Node, bool]) -> None:
        super().__init__()
        self.misses = misses

    def node(self, node: Node) -> Sequence[Atom]:
        if node in self.misses:
            require(wrap(self[node.inputs[0]]) == self.misses[node], DifferentiationError, _MESSAGE)
        return super().node(node)
