"""Runs a single operation in Python if it does not compile, or if its result has to be an object of Python's.

before:  y = f(x)
after:   y = py_execute("f(x)")
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import ParamSpec

import numpy as np

from plaingrad.frontend.control.backtracking import attempt
from plaingrad.frontend.fallback import scripts
from plaingrad.frontend.fallback.scripts import Script
from plaingrad.frontend.operations import float_errors
from plaingrad.frontend.state.hints import Decision
from plaingrad.frontend.state.session import hint_here, session, undo_mark
from plaingrad.frontend.values.objects import MutableObject, Value
from plaingrad.ir import NOWHERE, at, cursor
from plaingrad.ir.graph import clock
from plaingrad.staging.errors import Unsupported
from plaingrad.staging.staged import Array

KEPT = "Python keeps this array, and it is written later"
P = ParamSpec("P")


def perform(stage: Callable[[], Value], script: Callable[[], Script]) -> Value:
    """The result of `stage`, or else of the script that does the same in Python."""
    start, mark, kept = next(clock), undo_mark(), session().heap.kept
    was_current = kept.value is None

    def in_python(error: Unsupported) -> Value:
        if (stack := session().stack).library_call is not None or stack.is_whole or stack.cold:
            raise error
        with at(error.location if cursor.location is NOWHERE else cursor.location):  # A transform's call has no line.
            return scripts.execute(script(), str(error))

    def natively() -> Value:
        float_errors.watch(result := stage(), script)
        return result

    result = attempt(natively, in_python)
    if was_current and kept.value is not None:
        scripts.update_kept(mark)
    if (
        isinstance(result, Array)
        and result.cell.created_at > start
        and result.cell not in (state := session()).heap.makers
    ):
        state.heap.makers[result.cell] = hint = hint_here(Decision.ESCAPE)
        if state.hints.has(*hint):
            return scripts.execute(Script.maker("{}", result, gives=np.ndarray, spares_arrays=True), KEPT)
    return made(result) if isinstance(result, MutableObject) and result.created_at > start else result


def operation(script: Callable[..., Script]) -> Callable[[Callable[P, Value]], Callable[P, Value]]:
    """Decorate a function that stages an operation with the script that Python runs if that fails."""

    def decorate(stage: Callable[P, Value]) -> Callable[P, Value]:
        @functools.wraps(stage)
        def operate(*args: P.args, **kwargs: P.kwargs) -> Value:
            return perform(functools.partial(stage, *args, **kwargs), functools.partial(script, *args, **kwargs))

        return operate

    return decorate


def made(box: MutableObject) -> Value:
    """A container that the present expression has made."""
    return scripts.make_in_python(box) if session().stack.position in box.origins else box
