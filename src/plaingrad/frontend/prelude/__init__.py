"""Builtins and the methods of containers, in Python that the frontend compiles like any other."""

from __future__ import annotations

from typing import Any, cast

from plaingrad.frontend.capture.captures import adopt
from plaingrad.frontend.prelude import arrays, functions, iterators, managers, methods, records
from plaingrad.frontend.state.session import evaluator
from plaingrad.frontend.values.callables import Closure
from plaingrad.frontend.values.objects import Value

__all__ = ["FUNCTIONS", "arrays", "functions", "iterators", "managers", "methods", "records", "run"]

# For a callable, the Python function that is compiled in its place.
FUNCTIONS: dict[Any, Any] = functions.FUNCTIONS | iterators.FUNCTIONS | methods.FUNCTIONS | records.FUNCTIONS


def run(function: Any, /, *args: Any, **kwargs: Any) -> Value:
    """Stage a call of one of these functions."""
    return evaluator().invoke(cast(Closure, adopt(function)), args, kwargs)
