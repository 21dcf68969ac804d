"""Backtracking and case splitting: an operation that fails is undone, and tried for each option of a variant.

before:  op(v), where v is a if tag == 0 else b
after:   op(a) if tag == 0 else op(b)
"""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import NoReturn, TypeVar, cast

from plaingrad.frontend.control import branches
from plaingrad.frontend.state.hints import Decision, Hint, Reason
from plaingrad.frontend.state.session import Attempt, Decide, Split, session
from plaingrad.frontend.structures import mixed_numbers
from plaingrad.frontend.values.objects import Value
from plaingrad.primitives.views import UNKNOWN_LAYOUT
from plaingrad.staging.errors import Unsupported, WholeFunctionFallback
from plaingrad.staging.places import AliasConflict

T = TypeVar("T")
MOST_STEPS = 100_000
MOST_WASTED = 4.0  # Seconds in abandoned attempts, beyond a few times what the longest attempt has needed.
PATIENCE = 15  # How many times as long it may take where Python cannot stand in.
TOO_SLOW = "the search for a form of it that compiles has got nowhere for several seconds"
MOST_SPLITS = 2000
DEPENDS_ON_PATH = "the type of a value depends on the path taken"
MAY_BE_VIEW = "an array is written that may or may not be a view of another, as their layout decides"
SHARED_MEMORY = "an array or a container is written while another name may refer to it"


def _give_up(error: Unsupported) -> NoReturn:
    raise error


def attempt(stage: Callable[[], T], recover: Callable[[Unsupported], T] = _give_up) -> T:
    """The result of `stage`. If that is unsupported, all that it did is undone, and `recover` stands in."""
    state, start = session(), Attempt()
    state.work.steps += 1
    try:
        if state.work.steps > MOST_STEPS:
            raise WholeFunctionFallback(f"with its calls inlined, the function has more than {MOST_STEPS} steps")
        _keep_to_the_budget()
        return stage()
    except Split as split:
        start.abandon()
        variant, state.work.splits = split.variant, state.work.splits + (not mixed_numbers.is_mixed(split.variant))
        if state.work.splits > MOST_SPLITS:
            raise WholeFunctionFallback(f"more than {MOST_SPLITS} operations meet a value of several forms") from None
        if variant.created_at < start.start:
            return cast(T, branches.switch(variant, lambda _: cast(Value, attempt(stage, recover))))
        error = Unsupported(DEPENDS_ON_PATH)
    except Decide as decide:
        start.abandon()
        if decide.created_at < start.start:
            return cast(T, _both_ways(decide, lambda: cast(Value, attempt(stage, recover))))
        error = Unsupported(DEPENDS_ON_PATH)
    except AliasConflict as conflict:
        start.abandon()
        error = _learn_from(conflict)
    except WholeFunctionFallback:
        raise
    except RecursionError:
        raise WholeFunctionFallback("its calls or its values are nested too deeply") from None
    except Unsupported as unsupported:
        state.hints.remedy(unsupported)
        start.abandon()
        error = unsupported
    try:
        return recover(error)
    except AliasConflict as conflict:
        _learn_from(conflict)
        raise error from None


def _keep_to_the_budget() -> None:
    """Past it, Python makes the call into another package that is being staged, or else runs the whole."""
    state = session()
    if not state.work.steps % 64:
        state.profile.longest = max(state.profile.longest, time.thread_time() - state.work.began - state.work.wasted)
    patience = PATIENCE if state.profile.must_compile or state.stack.is_transformed else 1
    if state.work.wasted > patience * MOST_WASTED + 3 * state.profile.longest:
        if state.stack.foreign_call is not None:
            state.work.began, state.work.wasted = state.work.began + state.work.wasted, 0.0
            state.hints.learn([Hint(Decision.EXIT, state.stack.foreign_call)])
        raise WholeFunctionFallback(TOO_SLOW)


def _both_ways(decide: Decide, stage: Callable[[], Value]) -> Value:
    def knowing(outcome: bool) -> Value:
        session().flow.known.store({**session().flow.known.value, decide.key: outcome})
        return stage()

    return branches.choose(decide.condition(), lambda: knowing(True), lambda: knowing(False))


def _learn_from(conflict: AliasConflict) -> Unsupported:
    reason = min((str(cause) for cause in conflict.causes if isinstance(cause, Reason)), default=SHARED_MEMORY)
    session().hints.learn(conflict.causes, reason)
    if UNKNOWN_LAYOUT in conflict.causes:
        # A smaller part would get copies, whose layout is not the one that decides between a view and a copy.
        raise WholeFunctionFallback(MAY_BE_VIEW)
    return Unsupported(reason)
