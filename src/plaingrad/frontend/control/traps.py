"""Uncommon traps: a path in someone else's package that needs Python is presumed never to be taken.

    before:  if np.any(x < 0): warnings.warn(describe(x))
    after:   if np.any(x < 0): retry

Most such paths report bad input. A call that does take one starts again, and that path is then staged in full.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable

from plaingrad.frontend.control import exceptions
from plaingrad.frontend.state.hints import Decision, Hint
from plaingrad.frontend.state.session import Attempt, session
from plaingrad.ir import current_builder
from plaingrad.staging.errors import Unsupported

MOST_TAKEN = 4  # Each costs a compilation. After this many, a function has no more traps.


def unless_cold(subject: Hashable, stage: Callable[[], object]) -> None:
    """Stage a statement, or a trap in its place."""
    state = session()
    stack, hint = state.stack, Hint(Decision.COLD, (state.stack.calls, subject))
    is_conditional = stack.foreign_call is not None and current_builder() not in (
        stack.foreign_builder,
        stack.loop_body,
    )
    if not is_conditional or state.profile.has(*hint) or state.profile.has(Decision.COLD, MOST_TAKEN - 1):
        stage()
        return
    start, around = Attempt(), (*stack.cold, hint)
    try:
        with stack.using(cold=around):
            stage()
    except Unsupported as error:
        start.abandon()
        taken = sum(state.profile.has(Decision.COLD, count) for count in range(MOST_TAKEN))
        exceptions.throw_retry([*around, Hint(Decision.COLD, taken)], str(error))
