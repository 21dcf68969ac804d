"""Runs a single operation in Python if it does not compile, or if its result has to be an object of Python's.

before:  y = f(x)
after:   y = py_execute("f(x)")
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from plaingrad.frontend.control.backtracking import attempt
from plaingrad.frontend.fallback import scripts
from plaingrad.frontend.operations import float_errors
from plaingrad.frontend.runtime.sites import Changes
from plaingrad.frontend.state.hints import Decision
from plaingrad.frontend.state.session import hint_here, session
from plaingrad.frontend.values.objects import MutableObject
from plaingrad.ir import NOWHERE, at, cursor
from plaingrad.ir.graph import clock
from plaingrad.staging.errors import Unsupported
from plaingrad.staging.staged import Array, Value

KEPT = "Python keeps this array, and it is written later"


def perform(stage: Callable[[], Value], script: Callable[[], scripts.Script]) -> Value:
    """The result of `stage`, or else of the script that does the same in Python."""
    start = next(clock)

    def in_python(error: Unsupported) -> Value:
        with at(error.location if cursor.location is NOWHERE else cursor.location):  # A transform's call has no line.
            return scripts.execute(script(), str(error))

    def natively() -> Value:
        float_errors.watch(result := stage(), script)
        return result

    result = attempt(natively, in_python)
    if isinstance(result, Array) and result.cell.born > start and result.cell not in (state := session()).heap.makers:
        state.heap.makers[result.cell] = hint = hint_here(Decision.ESCAPE)
        if state.hints.has(*hint):
            return scripts.execute(
                scripts.Script(
                    "{}",
                    (result,),
                    gives=np.ndarray,
                    spares_arrays=True,
                    changes=Changes.NEW_OBJECTS,
                    makes_object=True,
                ),
                KEPT,
            )
    return made(result) if isinstance(result, MutableObject) and result.born > start else result


def made(box: MutableObject) -> Value:
    """A container that the present expression has made."""
    return scripts.make_in_python(box) if session().stack.position in box.origins else box
