"""Predicts the result types of random draws and of the clock, so that no run is needed to learn them."""

from __future__ import annotations

import random
import time
from types import BuiltinMethodType, MethodType
from typing import Any, NamedTuple

import numpy as np

from plaingrad.frontend.runtime import result_types
from plaingrad.frontend.runtime.result_types import ResultKind
from plaingrad.frontend.structures.dynamic_lists import Rows
from plaingrad.frontend.values.callables import Method
from plaingrad.frontend.values.objects import Arguments, Keywords, MutableObject, PyObject, Value
from plaingrad.frontend.values.queries import is_static
from plaingrad.ir import ArrayType
from plaingrad.staging.staged import Array, Scalar, Staged

# Each class of generator, and what makes one from a seed.
GENERATORS: dict[type | None, Any] = {
    np.random.Generator: np.random.default_rng,
    np.random.RandomState: np.random.RandomState,
    random.Random: random.Random,
}
_HARMLESS = (time.time, time.perf_counter, time.monotonic, time.process_time, *GENERATORS.values())
# What they give depends on the items of their argument, or on their state.
_PICKING = {"choice", "choices", "sample", "permutation", "permuted", "shuffle", "spawn", "getstate", "get_state"}


class Foreseen(NamedTuple):
    outcome: result_types.Outcome
    types: list[ArrayType]
    is_certain: bool


def is_harmless(function: Value) -> bool:
    return any(function is known for known in _HARMLESS)


def method_of(function: Value) -> tuple[type | None, str]:
    """The class and the name of a method of a Python object."""
    if isinstance(function, Method) and isinstance(function.receiver, PyObject):
        return function.receiver.kind, function.name
    if isinstance(function, MethodType | BuiltinMethodType):
        return type(function.__self__), function.__name__
    return None, ""


def _stand_in(function: Value) -> Any:
    """The same function, on a generator of its own."""
    if is_harmless(function):
        return function
    kind, name = method_of(function)
    return getattr(GENERATORS[kind](0), name, None) if kind in GENERATORS else None


def foresee(function: Value, args: Arguments, kwargs: Keywords) -> Foreseen | None:
    """What the call gives, found by making it on examples of its arguments."""
    if (stand_in := _stand_in(function)) is None or "out" in kwargs:
        return None
    runtime: list[Staged] = []
    try:
        examples = [_example(arg, runtime) for arg in args]
        options = {name: _example(value, runtime) for name, value in kwargs.items() if name != "p" or not examples}
        held = [stand_in(*examples, **options)]
    except (TypeError, ValueError, IndexError):
        return None
    outcome = result_types.describe_any(held, [])
    picks = stand_in.__name__ in _PICKING
    if picks and outcome.form not in (ResultKind.ARRAY, ResultKind.SCALAR, ResultKind.PYTHON):
        return None
    # An int may be a size, and a list's items may differ in type.
    is_fixed = not any(x.type.size is None or (x.dtype.kind in "iu" and not (picks and x.ndim)) for x in runtime)
    is_array = outcome.form is ResultKind.ARRAY
    types = [ArrayType(held[0].shape, held[0].dtype)] if is_array and is_fixed else list(outcome.types())
    has_lists = any(isinstance(arg, MutableObject | tuple) for arg in args[:1])
    is_large = outcome.detail is int and isinstance(stand_in.__self__, random.Random)
    return Foreseen(outcome, types, not ((picks and has_lists) or is_large or outcome.form is ResultKind.TUPLE))


def _example(value: Value, runtime: list[Staged]) -> Any:
    match value:
        case PyObject():
            raise TypeError
        case Scalar() | Array():
            runtime.append(value)
            shape = [size if isinstance(size, int) else 2 for size in value.type.shape]
            filled = np.full(shape, 0.5 if value.dtype.kind == "f" else len(runtime) + 1, value.dtype)
            return filled if isinstance(value, Array) else filled.item() if value.weak else filled[()]
        case tuple():
            return tuple(_example(item, runtime) for item in value)
        case MutableObject() if value.kind is list and not isinstance(value.load(), Rows):
            return [_example(item, runtime) for item in value.load()]
    if not is_static(value):
        raise TypeError
    return value
