"""Decides whether a call is compiled so that it can start again when a speculation fails.

That costs a copy of each written argument and a log of each effect, which a rare cause is not worth.
"""

from __future__ import annotations

from typing import NamedTuple

from plaingrad.frontend.runtime.sites import Changes
from plaingrad.frontend.state.hints import Hint, promotion_hint
from plaingrad.frontend.state.session import session
from plaingrad.ir import Effect, Node
from plaingrad.primitives.checks import Exact
from plaingrad.primitives.python import PyExecute, Raise
from plaingrad.staging.errors import ComplexPower, IntOverflow, NegativeExponent, Outgrown, Retry


class RestartPlan(NamedTuple):
    may_restart: bool
    is_repeatable: bool  # Whether the graph can simply be run twice.
    remedies: frozenset[Hint]  # The untried hints against each `Outgrown` that it may raise.


def plan(nodes: list[Node], writes_arguments: bool) -> RestartPlan:
    effects = [
        n.primitive for n in nodes if n.primitive.effect is Effect.ORDERED and not isinstance(n.primitive, Raise)
    ]
    runners = [effect.run for effect in effects if isinstance(effect, PyExecute)]
    is_pure = sum(runner.site.changes is Changes.NOTHING for runner in runners) == len(effects)
    causes: tuple[type, ...] = (Retry, Outgrown)
    if not session().hints.must_restart and (writes_arguments or not is_pure):
        causes = (Retry, NegativeExponent) if writes_arguments else (Retry, NegativeExponent, ComplexPower)
    failures = [(node.location, _error_of(node)) for node in nodes]
    is_certain = all(runner.duties.is_certain for runner in runners)
    remedies = {
        promotion_hint(place.file, place.line, error) for place, error in failures if issubclass(error, Outgrown)
    }
    return RestartPlan(
        not is_certain or any(issubclass(error, causes) for _, error in failures),
        not effects,
        frozenset(remedies - session().profile.hints),
    )


def _error_of(node: Node) -> type:
    return IntOverflow if isinstance(node.primitive, Exact) else getattr(node.primitive, "error", object)
