"""Stages a function of NumPy, SciPy, scikit-learn or the standard library from its source, when it has no rule.

It compiles whole or not at all: where any part is left over, Python does better to make the one call.
"""

from __future__ import annotations

import ast
import inspect
from collections.abc import Callable
from types import FunctionType, MethodType
from typing import Any

import numpy as np

from plaingrad.frontend.capture.captures import captured
from plaingrad.frontend.control.backtracking import attempt
from plaingrad.frontend.state.hints import Decision, Hint, Restage
from plaingrad.frontend.state.session import Attempt, NeedsPython, evaluator, hint_here, session
from plaingrad.frontend.syntax.source import is_readable
from plaingrad.frontend.values.objects import Arguments, Keywords, Value
from plaingrad.ir import cursor
from plaingrad.staging.errors import Unsupported

_SOLVERS = ("scipy.differentiate", "scipy.integrate", "scipy.optimize", "scipy.sparse", "scipy._lib._elementwise")


def find(function: Any) -> tuple[FunctionType, Arguments] | None:
    """The Python function that does the work of a library's callable, and the arguments that are bound to it."""
    if isinstance(function, type(np.sum)):
        function = function.__wrapped__
    if isinstance(function, MethodType):
        function, bound = function.__func__, (function.__self__,)
    elif not inspect.isroutine(function) and not isinstance(function, type):
        function, bound = inspect.getattr_static(type(function), "__call__", None), (function,)
    else:
        bound = ()
    return (function, bound) if isinstance(function, FunctionType) and is_readable(function) else None


def is_of_a_solver(function: FunctionType) -> bool:
    return function.__globals__["__name__"].startswith(_SOLVERS)


def call(function: FunctionType, args: Arguments, kwargs: Keywords) -> Value:
    closure = captured().read(function)
    if closure.node is not None and is_of_a_solver(function) and _iterates(closure.node):
        raise Unsupported("it iterates to a solution, whose derivative is not that of its steps")
    return evaluator().invoke(closure, args, kwargs)


def _iterates(node: ast.AST) -> bool:
    loops = [each for each in ast.walk(node) if isinstance(each, ast.For)]
    exits = (each for loop in loops for each in ast.walk(loop) if isinstance(each, ast.Break | ast.Return))
    return any(isinstance(each, ast.While) for each in ast.walk(node)) or any(exits)


def whole(name: str, stage: Callable[[], Value]) -> Value:
    """Stage a call into a library's source. If that fails, what it has made staging specialise on is forgotten."""
    state = session()
    if state.stack.is_whole:
        return stage()
    profile, refusal, start = state.profile, Hint(Decision.EXIT, (name, state.stack.position)), Attempt()
    if state.hints.has(*refusal):
        raise Unsupported(profile.reasons[refusal])
    known, learnt = set(profile.hints), profile.tentative.setdefault(state.stack.position, set())
    try:
        with state.stack.using(is_whole=True, on_python=None):
            return attempt(stage)
    except Restage:
        learnt |= profile.hints - known - {hint_here(Decision.EXIT)}
        raise
    except (Unsupported, NeedsPython) as failure:
        start.abandon()
        where = failure.location if isinstance(failure, Unsupported) else failure.site.location
        cause = failure if isinstance(failure, Unsupported) else failure.site.reason or "it needs Python"
        is_inside = where is not cursor.location
        error = Unsupported(
            f"{name} is not compiled, since {cause}" + f" (in {where.function}, at {where})" * is_inside
        )
    if state.stack.cold:  # The speculation around it may be what has kept Python out.
        raise error
    profile.hints, profile.reasons[refusal] = profile.hints - learnt | {refusal}, str(error)
    raise Restage(-1) if learnt else error
