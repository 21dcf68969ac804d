"""Stages a function of NumPy, SciPy, scikit-learn or the standard library from its source, when it has no rule."""

from __future__ import annotations

import ast
import inspect
from types import FunctionType, MethodType
from typing import Any, cast

import numpy as np

from plaingrad.frontend.capture.captures import captured
from plaingrad.frontend.state.session import evaluator
from plaingrad.frontend.syntax.source import is_readable
from plaingrad.frontend.values.objects import SUBSTITUTES, Arguments, Keywords, MutableObject, Value
from plaingrad.staging.errors import NoRule

_SOLVERS = ("scipy.differentiate", "scipy.integrate", "scipy.optimize", "scipy.sparse", "scipy._lib._elementwise")


def find(function: Any) -> tuple[FunctionType, Arguments] | None:
    """The Python function that does the work of a library's callable, and the arguments that are bound to it."""
    bound: Arguments = ()
    if type(function) is type(np.sum):
        function = cast(Any, function).__wrapped__
    if isinstance(function, MethodType):
        function, bound = function.__func__, (function.__self__,)
    elif not inspect.isroutine(function) and not isinstance(function, type):
        function, bound = inspect.getattr_static(type(function), "__call__", None), (function,)
    return (function, bound) if isinstance(function, FunctionType) and is_readable(function) else None


def knows_an_array_like(function: Any, values: Arguments) -> bool:
    """Whether its own module defines the `__array__` of one of them, which is then no mere array, as a `poly1d`."""
    converters = [getattr(value.kind, "__array__", None) for value in values if isinstance(value, MutableObject)]
    modules = [each.__globals__ for each in converters if isinstance(each, FunctionType)]
    return bool(modules and (source := find(function)) and any(source[0].__globals__ is each for each in modules))


def is_of_a_solver(function: FunctionType) -> bool:
    module = str(function.__globals__["__name__"])
    return module.startswith(_SOLVERS) and module != "scipy.integrate._quadrature"  # Its rules are fixed.


def call(function: FunctionType, args: Arguments, kwargs: Keywords) -> Value:
    if function in SUBSTITUTES:  # It was bound to its object.
        return evaluator().call(function, args, kwargs)
    closure = captured().read(function)
    if closure.node is not None and is_of_a_solver(function) and _iterates(closure.node):
        raise NoRule("it iterates to a solution, whose derivative is not that of its steps")
    return evaluator().invoke(closure, args, kwargs)


def _iterates(node: ast.AST) -> bool:
    loops = [each for each in ast.walk(node) if isinstance(each, ast.For)]
    exits = (each for loop in loops for each in ast.walk(loop) if isinstance(each, ast.Break | ast.Return))
    return any(isinstance(each, ast.While) for each in ast.walk(node)) or any(exits)
