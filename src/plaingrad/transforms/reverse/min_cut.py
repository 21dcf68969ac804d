"""Rematerialisation: chooses which of a region's values to tape and which to compute again, as a minimum cut."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from plaingrad.ir import OBJECT, Atom, Effect, Node, Region, Var
from plaingrad.primitives.control import If, Wrapper
from plaingrad.primitives.cost_model import BRANCH_CYCLES, recomputing_cost, tape_cost
from plaingrad.transforms.reverse.max_flow import SINK, SOURCE, Network
from plaingrad.transforms.reverse.override_gradient import OverrideGradient
from plaingrad.transforms.reverse.plan import Cut, TapePlan
from plaingrad.transforms.reverse.stable_ties import comparisons_to_tape, extrema_to_find_again


def operands(node: Node) -> list[Var]:
    """The variables that computing the node's results again reads."""
    if isinstance(node.primitive, OverrideGradient):
        return [atom for atom in node.inputs[: node.primitive.values] if isinstance(atom, Var)]
    return list(dict.fromkeys(node.reads()))


def sizes_of(var: Var) -> list[Var]:
    return [size for size in var.type.shape if isinstance(size, Var)]


def choose_cut(
    plan: TapePlan, region: Region, needed: Sequence[Var], own: Container[Var], rents: Mapping[Var, int]
) -> Cut:
    """The cheapest way to restore `needed`.

    The region can tape its `own` variables. The others are at hand. `rents` is what an outer region pays to tape some.
    """
    makers = {var: node for node in region.nodes for var in plan.results(node) if var not in plan.notes(node)}
    again = _worth_computing(needed, makers, own, rents, lambda atom: plan.is_costly(atom, region))

    taped: dict[Var, None] = {}
    computed: set[Node] = set()
    pending, seen = list(needed), set()
    while pending:
        var = pending.pop()
        if var in own and var not in seen:
            seen.add(var)
            pending += sizes_of(var)
            if makers.get(var) in again:
                computed.add(makers[var])
                pending += operands(makers[var])
            else:
                taped[var] = None

    for node in extrema_to_find_again(filter(makers.__contains__, taped), seen.union(needed), own):
        del taped[node.results[0]]
        computed.add(node)
    for node in list(comparisons_to_tape(region, computed)):
        taped[node.results[0]] = None
        computed.remove(node)

    late_values: set[Var] = set(taped)
    early, late = [], []
    for node in region.nodes:
        if node in computed and late_values.isdisjoint(operands(node)):
            early.append(node)
        elif node in computed:
            late.append(node)
            late_values.update(plan.results(node))
    return Cut(tuple(early), _pops(reversed(taped), late_values), tuple(late))


def _pops(taped: Iterable[Var], late_values: set[Var]) -> tuple[tuple[Var, ...], ...]:
    """Group the values by dtype. An array can be popped only after its sizes, which may have to be taped for it."""
    groups: dict[tuple[int, np.dtype[Any]], dict[Var, None]] = defaultdict(dict)
    for var in taped:
        sizes = [size for size in sizes_of(var) if size in late_values]
        for size in sizes:
            groups[0, size.type.dtype][size] = None
        is_index = var.type.dtype.kind == "i"
        groups[0 if is_index and not sizes else 1, var.type.dtype][var] = None
    return tuple(tuple(groups[key]) for key in sorted(groups, key=lambda key: (key[0], str(key[1]))))


def _worth_computing(
    needed: Sequence[Var],
    makers: Mapping[Var, Node],
    own: Container[Var],
    rents: Mapping[Var, int],
    is_costly: Callable[[Atom], bool],
) -> Container[object]:
    """The nodes to compute again. A value or a node is on the sink's side if the backward pass has or runs it."""
    network = Network()
    costs: dict[Node, int | None] = {}
    has_state = False
    pending: list[tuple[Var, object]] = [(var, SINK) for var in needed]
    seen: set[Var] = set()
    while pending:
        var, user = pending.pop()
        if var not in own and var not in rents:
            continue
        network.link(var, user)
        if var in seen:
            continue
        seen.add(var)
        pending += [(size, var) for size in sizes_of(var)]
        node = makers.get(var)
        if node is not None and node not in costs:
            cost = costs[node] = _computing_cost(node, is_costly)
            if cost is not None:
                network.link(SOURCE, node, cost)
                pending += [(operand, node) for operand in operands(node)]
        if node is None or costs[node] is None:
            has_state = True
            network.link(SOURCE, var, rents.get(var, tape_cost(var)))
        else:
            network.link(node, var, tape_cost(var))
    # Where nothing depends on an earlier iteration, running the body again frees the loop of its tape altogether.
    return network.sink_side() if has_state else set(costs)


def _computing_cost(node: Node, is_costly: Callable[[Atom], bool]) -> int | None:
    """The cost of computing the node again, or None if it must not be."""
    primitive = node.primitive
    if primitive.overrides or any(result.type.dtype == OBJECT for result in node.results):
        return None
    if primitive.effect is Effect.ORDERED:
        return None if node.results else 0
    takes_part = primitive.takes_indices and is_costly(node.inputs[0])
    if takes_part and any(atom.type.size is None for atom in (*node.inputs, *node.results)):
        return None  # With a runtime size on either side, the whole may be any amount larger than the part.
    if isinstance(primitive, If | Wrapper):
        costs = [_computing_cost(inner, is_costly) for region in node.regions for inner in region.nodes]
        return None if None in costs else BRANCH_CYCLES + sum(filter(None, costs))
    return recomputing_cost(node)
