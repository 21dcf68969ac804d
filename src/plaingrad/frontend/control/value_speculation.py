"""Value speculation: inside a package, an int that is needed at compile time is taken from the call being compiled.

    before:  n = len(np.unique(y));  columns = [f(k) for k in range(n)]
    after:   n = len(np.unique(y));  check n == 2;  columns = [f(0), f(1)]

A call that fails the check starts again, compiled for its own values.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Hashable

import numpy as np

from plaingrad.frontend.control import concrete
from plaingrad.frontend.state.hints import Decision, Hint, retry_with
from plaingrad.frontend.state.session import Attempt, session
from plaingrad.ir import Atom, Const, Var
from plaingrad.primitives.checks import SPECIALISED, Check
from plaingrad.staging.errors import NeedsValue
from plaingrad.staging.staged import atom_of, wrap

MOST_VALUES = 16  # The times that one statement is compiled for other values.
LONGEST_VALUE = 64


def run(statement: Hashable, stage: Callable[[], object]) -> None:
    """Stage a statement, and if it needs a value, stage it again with speculation."""
    state, start = session(), Attempt()
    subject = state.stack.calls, statement
    count = next(n for n in itertools.count() if not state.profile.has(Decision.VALUE, (subject, n)))
    if not count:
        try:
            with state.stack.using(specialising=None):
                stage()
            return
        except NeedsValue as error:
            if _value_of(error.atom) is None:
                raise
        start.abandon()
        state.profile.hints.add(Hint(Decision.VALUE, (subject, 0)))
    hint = Hint(Decision.VALUE, (subject, count or 1))
    with state.stack.using(specialising=hint if count < MOST_VALUES else None):
        stage()


def _value_of(atom: Atom) -> Const | None:
    value = concrete.value_of(atom) if atom.type.dtype.kind in "biu" else None
    return None if value is None or value.size > LONGEST_VALUE else Const(value, atom.type.dtype)


def constant_for(var: Var) -> Const | None:
    """The value that the variable has in this call, with a check, if the present statement is being specialised."""
    if (hint := session().stack.specialising) is None or (known := _value_of(var)) is None:
        return None
    is_same = np.array_equal(wrap(var), known.value) if var.type.shape else wrap(var) == known.value[()]
    Check(retry_with(frozenset([hint])), SPECIALISED).emit(Const(True), atom_of(is_same))
    return known
