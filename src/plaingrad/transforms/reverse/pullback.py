"""The entry to reverse mode: it runs the steps in order."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import compress

from plaingrad.ir import Atom, Builder, Region, Var
from plaingrad.passes import inline_base_cases, simplify
from plaingrad.primitives.control import conform
from plaingrad.transforms.activity import Activity
from plaingrad.transforms.reverse.checkpointing import push_for, with_checkpoints
from plaingrad.transforms.reverse.plan import TapePlan
from plaingrad.transforms.reverse.prepare import ActivityOf, replace_unsupported
from plaingrad.transforms.reverse.selections import differentiate_winners
from plaingrad.transforms.reverse.sinking import sink_into_branches
from plaingrad.transforms.reverse.sweep import Sweep, without_dead_nodes
from plaingrad.transforms.reverse.tape import Recorder, Rewinder
from plaingrad.transforms.rules import zeros_like

# From region to region, in order. `Sweep` then builds the backward pass and its cuts, and `Recorder` the forward pass.
PASSES: Sequence[Callable[[Region, ActivityOf], Region]] = (
    lambda region, _: inline_base_cases(simplify(region)),
    lambda region, activity_of: differentiate_winners(region, activity_of(region)),
    replace_unsupported,
    lambda region, activity_of: sink_into_branches(region, activity_of(region)),
)


@dataclass(frozen=True)
class PullbackEmitter:
    """Emits the backward pass, from a cotangent for each result to one for each parameter. None is zero.

    It may be called many times, wherever the forward pass is in scope.
    """

    backward: Region
    recorder: Recorder
    taken: Sequence[bool]  # The results whose cotangents `backward` takes.
    given: Sequence[bool]  # The parameters whose cotangents it gives.

    def __call__(self, cotangents: Sequence[Atom | None]) -> list[Atom | None]:
        rewinder = Rewinder(self.recorder.plan)
        rewinder.resume(self.recorder, self.backward.free)
        arguments = [
            zeros_like(rewinder.type_of(param)) if cotangent is None else conform(cotangent, rewinder.type_of(param))
            for param, cotangent in zip(self.backward.params, compress(cotangents, self.taken), strict=True)
        ]
        results = iter(rewinder.inline(self.backward, arguments))
        return [next(results) if given else None for given in self.given]


def vjp(
    region: Region, primals: Sequence[Atom], wanted: Sequence[bool], useful: Sequence[bool]
) -> tuple[list[Atom], PullbackEmitter]:
    """Emit the region's results, and return them with their pullback. The region's free variables are constants.

    `wanted` marks the parameters that need a cotangent, and `useful` the results that may get one.
    """
    activity_of = lru_cache(1)(lambda r: Activity(r, compress(r.params, wanted), compress(r.results, useful)))
    for run in PASSES:
        region = run(region, activity_of)
    plan = TapePlan(region, activity_of(region))
    backward, taken, given = _sweep(plan, useful)
    if checkpointed := with_checkpoints(plan):
        region, segmented = checkpointed
        region = sink_into_branches(region, activity_of(region))
        backward, taken, given = _sweep(plan := TapePlan(region, activity_of(region), segmented), useful)
    recorder = Recorder(plan, push_for(plan, region))
    return recorder.inline(region, primals), PullbackEmitter(backward, recorder, taken, given)


def _sweep(plan: TapePlan, useful: Sequence[bool]) -> tuple[Region, list[bool], list[bool]]:
    """Fill in the plan. Returns the backward pass, and which cotangents it takes and gives."""
    region = plan.region
    taken = [use and atom in plan.activity for atom, use in zip(region.results, useful, strict=True)]
    with Builder() as builder:
        sweep = Sweep(plan, region)
        results = list(compress(region.results, taken))
        sweep.run(results, [builder.param(atom.type) for atom in results])
        found: list[tuple[Var, Atom | None]] = [(param, sweep.totals.take(param)) for param in region.params]
        backward = builder.finish(conform(total, param.type) for param, total in found if total is not None)
    return without_dead_nodes(backward), taken, [total is not None for _, total in found]
