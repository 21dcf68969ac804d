"""What later layers give to this one: the meanings of NumPy's names, and the staging of Python source."""

from __future__ import annotations

import importlib
import operator
import sys
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

from plaingrad.staging.errors import Unsupported

F = TypeVar("F", bound=Callable[..., Any])

# A callable of NumPy, SciPy, `math`, `operator` or the builtins, and the same on staged values.
implementations: dict[Any, Callable[..., Any]] = {}
# The methods and the properties of a staged value, each a function of that value.
methods: dict[str, Callable[..., Any]] = {}
properties: dict[str, Callable[[Any], Any]] = {}
# A module that is slow to import, and our module that implements it, which loads once the user has the first.
deferred: dict[str, str] = {}
# The name of a rule, and how to derive that rule for a primitive that lacks it.
derivations: dict[str, Callable[[Any], Callable[..., Any] | None]] = {}


def _trace(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    return function(*args, **kwargs)


# Calls a Python function on staged values. The frontend puts its evaluator here, so that the function may
# branch and loop on them.
stage: Callable[..., Any] = _trace


# Whether two sizes may be taken to be equal, although they are not one variable. The frontend knows the arguments.
are_equal: Callable[[Any, Any], bool] = operator.eq


def implements(*originals: Any) -> Callable[[F], F]:
    """Make the decorated function the meaning of each of `originals` on staged values."""

    def record(function: F) -> F:
        implementations.update(dict.fromkeys(originals, function))
        return function

    return record


def find_implementation(original: Any) -> Callable[..., Any] | None:
    if not isinstance(original, Hashable):
        return None
    if original not in implementations:
        for name in [name for name in deferred if name in sys.modules]:
            importlib.import_module(deferred[name])
            deferred.pop(name, None)
    return implementations.get(original)


def dispatch(original: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Call the meaning of `original` on staged values."""
    implementation = find_implementation(original)
    if implementation is None:
        raise Unsupported(f"{getattr(original, '__name__', original)} has no compiled form")
    return implementation(*args, **kwargs)
