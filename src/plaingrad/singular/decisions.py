"""Finds the inputs that reach a result through comparisons alone, as in a grid search, and so get no derivative."""

from __future__ import annotations

from collections.abc import Iterator

from plaingrad.ir import INDEX, Const, Location, Node, Region, Var
from plaingrad.primitives.elementwise import Elementwise
from plaingrad.primitives.indexing import Read
from plaingrad.singular.watchpoints import Analysis
from plaingrad.staging.loci import Kind


def flat_decisions(analysis: Analysis) -> Iterator[Location]:
    """For each such input, the last comparison that it reaches of those that the results need."""
    region, activity = analysis.region, analysis.activity
    for source in _inputs(region):
        if source not in activity:
            varied = activity.downstream([source])
            tests = [
                node
                for node in region.all_nodes()
                if not varied.isdisjoint(node.inputs) and not node.location.is_derived and node in analysis.needed
                if _decides(node)
            ]
            yield from (node.location for node in tests[-1:])


def _decides(node: Node) -> bool:
    """Whether it is a comparison, a sign, or a search such as `searchsorted`."""
    if isinstance(node.primitive, Elementwise):
        return any(locus.kind in (Kind.INEQUALITY, Kind.EQUALITY, Kind.JUMP) for locus in node.primitive.loci)
    return not node.primitive.effect and [result.type.dtype for result in node.results] == [INDEX] and not node.regions


def _inputs(region: Region) -> Iterator[Var]:
    """The parameters or, of one that is only taken apart at constant indices, the parts."""
    for param in region.params:
        users = [node for node in region.nodes if param in node.uses()] if param.type.ndim else []
        if users and all(isinstance(n.primitive, Read) and all(type(x) is Const for x in n.inputs[1:]) for n in users):
            yield from (node.results[0] for node in users)
        else:
            yield param
