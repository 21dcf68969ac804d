"""Rewrites that keep a graph's meaning. Each takes a region, which may have free variables, and returns a new one."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence

from plaingrad.ir import Region, verify
from plaingrad.passes.copying import Copy
from plaingrad.passes.expansion import Expander
from plaingrad.passes.inlining import inline_shared
from plaingrad.passes.liveness import without_dead_code
from plaingrad.passes.outer_products import StripProducts, outer_sums
from plaingrad.passes.partial_inlining import PartialInliner, base_case
from plaingrad.passes.simplifier import Simplifier
from plaingrad.passes.versioning import Versioner, may_gain
from plaingrad.staging.primitive import Primitive

LONG = 3000  # Nodes. A longer graph gets a second round only if there is a sign that it will gain.


def prune(region: Region) -> Region:
    """Without dead code, and otherwise as it was."""
    return _run(region, [Copy()])


def simplify(region: Region, *, is_lowered: bool = False) -> Region:
    """Simplified in ways that no transform can tell. The second round sees loops that the first has cleaned up."""
    before, region = _length(region), _run(region, [Simplifier(is_lowered=is_lowered)])
    is_settled = _length(region) > max(LONG, 0.9 * before)
    return region if is_settled else _run(region, [Simplifier(is_lowered=is_lowered)])


def lower(graph: Region, runs: Callable[[Primitive], bool]) -> Region:
    """Simplified for a backend. Whatever it has no code for, as `runs` tells, is expanded if it can be."""
    graph = _run(graph, [Expander(runs)])
    is_settled = _length(graph) > LONG and not any(map(may_gain, graph.all_nodes()))
    return graph if is_settled else _run(graph, [Versioner(is_lowered=True)])


def form_matrix_products(graph: Region) -> Region:
    """A lowered graph in which no loop sums large outer products one at a time."""
    if not any(any(outer_sums(node)) for node in graph.all_nodes()):
        return graph
    return _run(graph, [StripProducts(), Simplifier(is_lowered=True)])


def inline_base_cases(graph: Region, *, is_lowered: bool = False) -> Region:
    """A simplified graph in which the leaves of branching recursions make no calls."""
    if not any(map(base_case, graph.functions)):
        return graph
    return _run(graph, [PartialInliner(), Simplifier(is_lowered=is_lowered)])


def _run(region: Region, passes: Sequence[Copy]) -> Region:
    """Dead code goes after each pass."""
    region = inline_shared(region)
    for each in passes:
        _verify_on_request(region)
        region = without_dead_code(each.apart(region))
    _verify_on_request(region)
    return region


def _length(region: Region) -> int:
    return sum(1 for _ in region.all_nodes())


def _verify_on_request(region: Region) -> None:
    if os.environ.get("PLAINGRAD_VERIFY"):
        verify(region, region.free)
