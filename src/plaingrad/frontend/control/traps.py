"""Uncommon traps: a path in someone else's package that needs Python is presumed never to be taken.

    before:  if np.any(x < 0): warnings.warn(describe(x))
    after:   if np.any(x < 0): retry

Most such paths report bad input. A call that does take one starts again, and that path is then staged in full.
A very long call is left out in the same way, if the data at hand does not lead to it.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable, Sequence
from typing import NoReturn

from plaingrad.frontend.control import branches, concrete, exceptions, value_speculation
from plaingrad.frontend.state.hints import Decision, Hint, Position
from plaingrad.frontend.state.session import NEEDS_PYTHON, Attempt, narrowed, session
from plaingrad.frontend.structures.mixed_numbers import options_of
from plaingrad.frontend.values.objects import Value
from plaingrad.frontend.values.queries import class_name, is_numeric
from plaingrad.ir import current_builder
from plaingrad.primitives.checks import LEFT_OUT
from plaingrad.staging.errors import Unsupported

MOST_TAKEN = 4  # Each costs a compilation. After this many, a function has no more traps.


def unless_cold(subject: Hashable, stage: Callable[[], object]) -> None:
    """Stage a statement, or a trap in its place."""
    state = session()
    stack, hint = state.stack, Hint(Decision.COLD, (state.stack.calls, subject))
    if stack.foreign_call is not None:
        stage = functools.partial(value_speculation.run, subject, stage)
    is_conditional = current_builder() not in (stack.foreign_builder, stack.loop_body)
    if stack.foreign_call is None or not is_conditional or _is_ruled_out(hint):
        stage()
        return
    start, around = Attempt(), (*stack.cold, hint)
    try:
        with stack.using(cold=around):
            stage()
    except Unsupported as error:
        start.abandon()
        if not concrete.is_taken(current_builder()):
            state.profile.has_traps = True
            _trap(around, str(error), LEFT_OUT)
        if stack.cold or (stack.is_whole and str(error) != NEEDS_PYTHON):
            raise
        stage()


def defer_if_not_reached(start: Attempt, position: Position) -> None:
    """Put a trap in the place of all that has been staged since `start`, if this call will not get there."""
    hint = Hint(Decision.COLD, position)
    if session().stack.is_dry_run or _is_ruled_out(hint) or current_builder() is not start.builder:
        return
    if concrete.is_avoided(current_builder()):
        start.abandon()
        _trap([hint], LEFT_OUT, LEFT_OUT)


def unless_none(value: Value) -> Value:
    """A number that is None or masked on some paths, for a use that needs one type. Those paths end in a trap."""
    hint, options = Hint(Decision.COLD, (session().stack.position, None)), options_of(narrowed(value))
    numbers = [option for option in options if not _is_missing(option)]
    if 0 < len(numbers) < len(options) and all(map(is_numeric, numbers)) and not _is_ruled_out(hint):
        branches.branch(branches.has_option(value, _is_missing), lambda: _trap([hint], "the result is None"))
        return narrowed(value, lambda x: not _is_missing(x))
    return value


def _is_missing(value: Value) -> bool:
    return class_name(value) in ("NoneType", "MaskedConstant")


def _is_ruled_out(hint: Hint) -> bool:
    return session().profile.has(*hint) or session().profile.has(Decision.COLD, MOST_TAKEN - 1)


def _trap(hints: Sequence[Hint], reason: str, message: str = "") -> NoReturn:
    taken = sum(session().profile.has(Decision.COLD, count) for count in range(MOST_TAKEN))
    exceptions.throw_retry([*hints, Hint(Decision.COLD, taken)], reason, message)
