"""Conditional last values: where a loop keeps one of its candidates, only that one is differentiated.

    before:  for i in range(n): v = f(i);  best = where(v > best, v, best)
    after:   for i in range(n): v = f(i);  at = where(v > best, i, at);  best = where(v > best, v, best)
             best = surrogate(best, f(at) if at >= 0 else initial)

The loop's own value is then inactive, so that it needs no tape and no backward pass.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from plaingrad.ir import INDEX, Atom, Builder, Const, Effect, Node, Region, is_inexact
from plaingrad.passes.copying import definition
from plaingrad.primitives.control import COUNTER, Carried, CustomRule, For, carried, cond, conform
from plaingrad.primitives.elementwise import Surrogate, Where, less, where
from plaingrad.staging.primitive import Builtin
from plaingrad.staging.staged import wrap
from plaingrad.transforms.activity import Activity
from plaingrad.transforms.carrying import Carrying
from plaingrad.transforms.reverse.tape import Again


class _Selection(NamedTuple):
    """The value at `slot` becomes the result of `candidate`, a function of the counter, if `condition` is `truth`."""

    slot: int
    condition: Atom
    truth: bool
    candidate: Region


def differentiate_winners(region: Region, activity: Activity) -> Region:
    """A region that computes the same, or this one if no loop selects."""
    loops = (node for node in region.all_nodes() if isinstance(node.primitive, For) and activity.reaches(node))
    found = {loop: selections for loop in loops if (selections := list(_selections(loop, activity)))}
    return _Selecting(found).region(region) if found else region


def _selections(loop: Node, activity: Activity) -> Iterator[_Selection]:
    (body,) = loop.regions
    for slot, value in enumerate(carried(loop)):
        match definition(value.following):
            case (Where(), condition, x, y) if value.param in (x, y) and x.type == y.type and not condition.type.shape:
                if _is_only_kept(value, body, activity) and (candidate := _slice(body, y if x is value.param else x)):
                    yield _Selection(slot, condition, y is value.param, candidate)


def _is_only_kept(value: Carried, body: Region, activity: Activity) -> bool:
    """Whether its derivative goes nowhere but through the choice, to the next iteration."""
    if value.param not in activity or value.param.bound_sizes or not is_inexact(value.param.type.dtype):
        return False
    uses = [*(var for node in body.nodes if activity.reaches(node) for var in node.reads()), *body.results]
    return uses.count(value.param) == uses.count(value.following) == 1


def _slice(body: Region, result: Atom) -> Region | None:
    """The program slice of a value, if it needs nothing from earlier iterations and may be repeated."""
    needed, nodes = {result}, []
    for node in reversed(body.nodes):
        if any(var in needed for each in node.results for var in each.with_bound_sizes):
            nodes.append(node)
            needed.update(node.reads())
    found = Region(body.params[:1], tuple(reversed(nodes)), (result,))
    is_free = needed.isdisjoint(var for param in body.params[1:] for var in param.with_bound_sizes)
    return found if is_free and all(map(_may_repeat, found.all_nodes())) else None


def _may_repeat(node: Node) -> bool:
    """A user's rule need not be linear, so it must still get the zero cotangents of the other candidates."""
    primitive = node.primitive
    is_ours = isinstance(primitive, Builtin) and not (isinstance(primitive, CustomRule) or primitive.overrides)
    return is_ours and primitive.effect is not Effect.ORDERED


class _Selecting(Carrying):
    def __init__(self, selections: dict[Node, list[_Selection]]) -> None:
        super().__init__()
        self.selections = selections

    def node(self, node: Node) -> Sequence[Atom]:
        if node not in self.selections:
            return super().node(node)
        selections, (old,), (count, *initial) = self.selections[node], node.regions, self.inputs(node)
        with Builder.nested() as builder:
            results = self.inline(old, arguments := self.new_params(old, builder))
            for each in selections:
                choices = [arguments[0], builder.param(COUNTER)]
                results += where.emit(self[each.condition], *(choices if each.truth else choices[::-1]))
            body = builder.finish(results)
        finals = list(For().emit(count, *initial, *[Const(-1, INDEX)] * len(selections), regions=(body,)))
        for each, winner in zip(selections, finals[len(initial) :]):
            model = self._winning(each.candidate, winner, initial[each.slot])
            (finals[each.slot],) = Surrogate().emit(finals[each.slot], model)
        return self.restate(node, finals[: len(initial)])

    def _winning(self, candidate: Region, winner: Atom, initial: Atom) -> Atom:
        again = Again()
        again.atoms.update((var, self[var]) for var in candidate.read)
        (model,) = cond(less(wrap(winner), 0), lambda: [initial], lambda: again.inline(candidate, [winner]))
        return conform(model, initial.type)
