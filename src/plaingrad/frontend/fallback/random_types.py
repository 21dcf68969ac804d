"""Predicts the result types of the `random` module's draws and of the clock, so that no run is needed to learn them."""

from __future__ import annotations

import random
import time
from types import BuiltinMethodType, MethodType

import numpy as np

from plaingrad.frontend.values.callables import Method
from plaingrad.frontend.values.objects import PyObject, Value
from plaingrad.primitives import draws

GENERATORS = (*draws.GENERATORS, random.Random)
_CLOCKS = (time.time, time.perf_counter, time.monotonic, time.process_time)
_HARMLESS = (*_CLOCKS, np.random.default_rng, np.random.RandomState, random.Random)
_FLOATS = {"random", "uniform", "triangular", "gauss", *(name for name in vars(random.Random) if "variate" in name)}
_RESULTS: dict[str, type] = dict.fromkeys(_FLOATS, float) | {"randint": int, "randrange": int}


def is_harmless(function: Value) -> bool:
    return any(function is known for known in _HARMLESS)


def foresee(function: Value) -> type | None:
    """The class of what the call is likely to give."""
    if isinstance(function, Method) and isinstance(function.receiver, PyObject):
        kind, name = function.receiver.kind, function.name
    elif isinstance(function, MethodType | BuiltinMethodType) and not is_harmless(function):
        kind, name = type(function.__self__), function.__name__
    else:
        return float if any(function is clock for clock in _CLOCKS) else None
    return _RESULTS.get(name) if kind is random.Random else None
