"""Tiers of staging for a call into someone else's package.

It is first tried whole, with both sides of every branch. Where paths cannot be joined, it is tried with the branches
pruned to those that calls have taken. Only then is any of it left to Python.
"""

from __future__ import annotations

import sys
from collections.abc import Callable

from plaingrad.frontend.control.backtracking import attempt
from plaingrad.frontend.state.hints import Decision, Hint, Restage
from plaingrad.frontend.state.session import NEEDS_PYTHON, Attempt, NeedsPython, hint_here, session
from plaingrad.frontend.values.objects import Value
from plaingrad.ir import FrameState, current_builder, cursor
from plaingrad.staging.errors import NoRule, Unsupported

NOT_FROM_SOURCE = "is not compiled, since"


def stage(name: str, whole: Callable[[], Value], in_parts: Callable[[], Value] | None = None) -> Value:
    """Without `in_parts`, Python makes the call unless all of it compiles."""
    state = session()
    if in_parts is None and state.stack.state_at_entry is None:
        present = current_builder().frame_state
        with state.stack.using(state_at_entry=(present and present()) or FrameState(None)):
            return stage(name, whole)
    if state.stack.is_whole:
        return whole()
    subject = name, state.stack.position
    refusal, pruning = Hint(Decision.EXIT, subject), Hint(Decision.PRUNE, subject)
    entry = {"foreign_call": state.stack.position, "foreign_builder": current_builder()}
    entry = entry if state.stack.foreign_call is None else {}
    with state.stack.using(**entry):
        while not state.hints.has(*refusal):
            prunes, here = state.hints.has(*pruning), cursor.location
            if pruning in state.profile.tentative.get(state.stack.position, ()):  # A join has asked for it.
                _learn(pruning)
            try:
                return _try_whole(whole, pruning, prunes)
            except Unsupported as error:
                if state.stack.cold:  # The speculation around it may be what has kept Python out.
                    raise
                place = "" if error.location is here else f" (in {error.location.function}, at {error.location})"
                state.profile.reasons[refusal] = f"{name} {NOT_FROM_SOURCE} {error}{place}"
                _learn(refusal if prunes or isinstance(error, NoRule) else pruning)
        if in_parts is None and not state.profile.surveys:
            state.profile.has_left_a_library |= name.partition(".")[0] not in sys.stdlib_module_names
            raise NoRule(state.profile.reasons[refusal])
        return (in_parts or whole)()


def _try_whole(whole: Callable[[], Value], pruning: Hint, prunes: bool) -> Value:
    state, start = session(), Attempt()
    known, steps, own = set(state.profile.hints), state.work.steps, hint_here(Decision.EXIT)
    learnt = state.profile.tentative.setdefault(state.stack.position, set())
    try:
        with state.stack.using(is_whole=True, pruning=frozenset([pruning]), prunes=prunes, on_python=None):
            return attempt(whole)
    except (Unsupported, NeedsPython) as failure:
        start.abandon()
        state.work.steps = steps
        if isinstance(failure, Unsupported):
            raise
        raise NoRule(failure.site.reason or NEEDS_PYTHON, failure.site.location) from None
    finally:
        learnt |= state.profile.hints - known - {own}


def _learn(hint: Hint) -> None:
    """What the attempt has made staging specialise on, or leave to Python, is forgotten."""
    profile = session().profile
    forgotten = profile.tentative.pop(session().stack.position)
    profile.hints = profile.hints - forgotten | {hint}
    if forgotten:
        raise Restage(-1)
