"""Rematerialisation of recurrences: a backward loop that may run forwards carries cheap arrays again, with no tape.

    before:  for(n) { push(d);  s += x[i] * d;  d *= r };  for(n, reversed) { d = pop();  dx[i] += sum(ds * d) }
    after:   for(n) { s += x[i] * d;  d *= r };            for(n) { dx[i] += sum(ds * d);  d *= r }

No sum or product of matrices is repeated. It might round in another way, and a recurrence could amplify that.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from plaingrad.ir import Atom, Effect, Node, Region, Var
from plaingrad.passes.rewriting import is_small
from plaingrad.primitives.control import Carried, carried
from plaingrad.primitives.cost_model import recomputing_cost, tape_cost, taped_size
from plaingrad.staging.traits import Cost
from plaingrad.transforms.reverse.effects import uses_effects
from plaingrad.transforms.reverse.plan import TapePlan


def worth_repeating(plan: TapePlan, loop: Node, backward: Region, rents: Mapping[Var, int]) -> list[Carried]:
    """The carried values from which `backward` gets all that it needs more cheaply than from the tape, if any."""
    (body,), cut = loop.regions, plan.cuts[loop.regions[0]]
    taped = [var for group in cut.pops for var in group]
    if all(is_small(var.type) for var in taped) or any(node in plan.reversed for node in body.nodes):
        return []
    live = _with_sources(loop, backward.free)
    repeated = [each for each in carried(loop) if not live.isdisjoint(each.param.with_bound_sizes)]
    nodes = [node for node in body.nodes if not live.isdisjoint(plan.results(node))]
    if any(each.param.bound_sizes for each in repeated) or not all(map(_is_exact, nodes)) or uses_effects(body):
        return []
    cost = sum(recomputing_cost(node) or 0 for node in set(nodes).difference(cut.early, cut.late))
    cost += sum(taped_size(each.param.type) for each in repeated) + sum(rents[var] for var in rents if var in live)
    return repeated if cost < sum(map(tape_cost, taped)) and live.isdisjoint(plan.histories) else []


def _with_sources(loop: Node, needed: Iterable[Var]) -> set[Atom]:
    """The variables, and all that they are computed from in this iteration or an earlier one."""
    following = {each.param: each.following for each in carried(loop)}
    found: set[Atom] = set()
    pending: list[Atom] = list(needed)
    while pending:
        if isinstance(var := pending.pop(), Var) and var not in found:
            found.add(var)
            if var in loop.regions[0].defined:
                source = var.owner or following.get(var)
                pending += [source] if source else var.node.reads() if var.node else ()
    return found


def _is_exact(node: Node) -> bool:
    """Whether it gives the same bits wherever it is computed."""
    is_plain = not node.primitive.overrides and node.primitive.effect is not Effect.ORDERED
    return is_plain and node.primitive.cost_class in (Cost.FREE, Cost.COPY, Cost.ELEMENTWISE)
